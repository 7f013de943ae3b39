"""The search for the form of a flow's equations, by how well their simulated paths follow the record.

About the path of one fitted system, the likelihood of any other weights of any terms is a linear regression. A beam
search in that regression proposes other right-hand sides, the most promising are fitted by shooting, and the best
system that has not yet been looked at is the next to be linearised.
"""

import dataclasses
import itertools
import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..symbolic._edits import simplifications
from ..symbolic._tree import SUM, Node, add, is_polynomial, sites, terms_of, variable
from ._path_prior import system_penalty
from ._path_proposals import proposals
from ._paths import SLACKS, STILL, PathFit, Paths, System

# For each equation of a linearised system, the most proposals that are fitted.
PROPOSALS = 6
# Systems up to this many nats worse than the best are its rivals.
RIVAL = 4.0
# The work of a round, in linearised systems times values.
WORK, MOST_EXPANSIONS = 6000, 10


class Ranked(NamedTuple):
    length: float  # of the description of the system and the record, in nats
    fit: PathFit


class PathSearch:
    """Call `begin`, then `refine`, and read `ranking`.

    Args:
        terms: The terms from which equations are made, besides those of the seeds.
        admits: Whether an equation, given by its place, may have a right-hand side or a term.
        deadline: On `time.perf_counter`.
        budget: The most work, as `PathFit` counts it, of each phase of the search.
    """

    def __init__(
        self,
        paths: Paths,
        terms: Sequence[Node],
        admits: Callable[[int, Node], bool] = lambda *_: True,
        deadline: float = math.inf,
        budget: float = 1.4e6,
    ) -> None:
        self.paths, self.terms, self.admits = paths, list(terms), admits
        self.expansions, self.deadline = int(np.clip(WORK // paths.count, 2, MOST_EXPANSIONS)), deadline
        self.budget, self.work, self.limit = budget, 0.0, budget
        self.fits: dict[tuple[str, ...], Ranked | None] = {}

    @property
    def ranking(self) -> list[Ranked]:
        """Every form that was fitted, the best first."""
        distinct = {
            _key(own.fit.trees): own for own in sorted(filter(None, self.fits.values()), key=lambda own: -own.length)
        }
        return sorted(distinct.values(), key=lambda own: own.length)

    def begin(self, seeds: Iterable[System] = ()) -> None:
        """A first search, with some noise in the dynamics, which keeps a poor system's path near the record."""
        self.offer(seeds)
        # About a field of zero and the smoothed rows, the regression is that of integral matching.
        still = self.paths.fit([STILL] * len(self.paths.frame.gains), steps=0)
        if still and (offered := self._proposals(still.trees, still.shot.nodes, 1)):
            self._try([own[0] for own in offered])
        self.explore((self.expansions + 1) // 2)

    def refine(self, seeds: Sequence[System] = (), rounds: int = 2) -> None:
        """Fit the noise to the best system's residuals and search again, until the best form stays."""
        for turn in range(rounds if self.ranking else 0):
            paths = self.paths.refitted(self.ranking[0].fit)
            hopeful = turn < rounds - 1 and paths.slack < 0.1  # better equations may need no slack at all
            self.move_to(dataclasses.replace(paths, slack=SLACKS[0]) if hopeful else paths, seeds)
            before = self.ranking[0]
            if turn < rounds - 1 and self.expansions > 2:
                self._from_quadratics(before.fit)
            self.explore(self.expansions)
            if self.ranking[0] is before and self.paths.slack == paths.slack:
                break

    def offer(self, systems: Iterable[System]) -> None:
        self.limit = self.work + self.budget
        for system in systems:
            self._try(system)

    def move_to(self, paths: Paths, seeds: Iterable[System] = (), leaders: int = 8) -> None:
        """Fit the best systems again to other rows, or under other noise. If none can be, nothing changes."""
        before, same_rows = (self.paths, self.fits), len(paths.values) == len(self.paths.values)
        ranking, self.paths, self.fits = self.ranking[:leaders], paths, {}
        self.limit = self.work + self.budget / 2
        for own in ranking:
            self._try(own.fit.trees, own.fit.path if same_rows else None)
        self.offer(seeds)
        if not self.ranking:
            self.paths, self.fits = before

    def explore(self, expansions: int) -> None:
        """Linearise the best systems in turn, while they are rivals of the very best."""
        expanded: set[tuple[str, ...]] = set()
        self.limit = self.work + self.budget
        while len(expanded) < expansions and not self._late:
            ranking = self.ranking
            fresh = [own for own in ranking if _key(own.fit.trees) not in expanded]
            if not fresh or fresh[0].length > ranking[0].length + RIVAL:
                return
            expanded.add(_key(fresh[0].fit.trees))
            self._expand(fresh[0].fit)

    @property
    def _late(self) -> bool:
        return self.work > self.limit or time.perf_counter() > self.deadline

    def _try(self, system: Sequence[Node], path: np.ndarray | None = None) -> Ranked | None:
        late = self._late and any(self.fits.values())
        if (
            (key := _key(system)) not in self.fits
            and not late
            and all(itertools.starmap(self.admits, enumerate(system)))
        ):
            fit = self.paths.fit(system, path)
            self.work += fit.work if fit else 0
            self.fits[key] = fit and Ranked(fit.misfit + system_penalty(fit.trees, self.paths), fit)
        return self.fits.get(key)

    def _expand(self, fit: PathFit) -> None:
        """Fit the proposals for each equation, those for all of them together, and the simpler forms of its curves."""
        offered = self._proposals(fit.trees, fit.path, fit.substeps)
        if offered:
            self._try([own[0] for own in offered], fit.path)
        systems = ([changed(fit.trees, at, tree) for tree in trees] for at, trees in enumerate(offered))
        fresh = [[own for own in queue if _key(own) not in self.fits][:PROPOSALS] for queue in systems]
        for system in filter(None, itertools.chain(*itertools.zip_longest(*fresh))):
            self._try(system, fit.path)
        penalty = system_penalty(fit.trees, self.paths)
        for at, tree in enumerate(fit.trees):
            if not is_polynomial(tree) or any(term.constants for _, term in terms_of(tree)):
                simpler = [changed(fit.trees, at, own) for own in simplifications(tree) if _reshapes(own, tree)]
                for system in [own for own in simpler if system_penalty(own, self.paths) < penalty][: 2 * PROPOSALS]:
                    self._try(system, fit.path)

    def _from_quadratics(self, fit: PathFit) -> None:
        """Linearise about each equation as a full quadratic. A sparse one may have the right values along the path and
        quite the wrong slopes across it, and then its proposals mislead."""
        low = [
            term for term in self.terms if is_polynomial(term) and term.size <= 3 and max(term.numbers, default=0) < 3
        ]
        for at in range(len(fit.trees) * (len(low) <= 15)):
            full = add(
                [
                    (-0.5 / self.paths.frame.stretches[at] if term == variable(at) else 1e-9, term)
                    for term in low
                    if self.admits(at, term)
                ]
            )
            self.limit = self.work + self.budget / 2 / len(fit.trees)
            if not self._late and (rich := self.paths.fit(changed(fit.trees, at, full), fit.path, 20)):
                offered = [self._proposals(rich.trees, rich.path, rich.substeps, pinned) for pinned in (False, True)]
                queues = itertools.zip_longest(*(own[at][:PROPOSALS] for own in offered if own))
                for tree in filter(None, itertools.chain(*queues)):
                    self._try(changed(rich.trees, at, tree), rich.path)

    def _proposals(self, trees: System, path: np.ndarray, substeps: int, pinned: bool = False) -> list[list[Node]]:
        library = list(dict.fromkeys([*self.terms, *(term for tree in trees for _, term in terms_of(tree))]))
        shot = self.paths.with_terms(trees, path, substeps, library)
        return [] if shot is None else list(proposals(self.paths, trees, shot, library, self.admits, pinned))


def changed(system: System, at: int, tree: Node) -> System:
    return (*system[:at], tree, *system[at + 1 :])


def _reshapes(simpler: Node, tree: Node) -> bool:
    """Whether it has new curves. The regression has already tried fewer terms, and other polynomials."""
    new = [term for _, term in terms_of(simpler) if term.key not in _terms(tree)]
    return bool(new) and not any(
        is_polynomial(term) and any(node.kind == SUM for _, node in sites(term)) for term in new
    )


def _terms(tree: Node) -> set[str]:
    return {term.key for _, term in terms_of(tree)}


def _key(system: Iterable[Node]) -> tuple[str, ...]:
    return tuple(" ".join(sorted(term.key for _, term in terms_of(tree))) for tree in system)
