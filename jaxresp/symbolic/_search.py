"""The search as a whole: runs of evolution on small samples, judged on the rows, until nothing is left to find."""

import functools
import itertools
import math
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .. import arguments
from ._constants import FLOOR
from ._edits import allowed
from ._machine import ROWS
from ._operators import Grammar, Operator
from ._polish import EXACT, ROUNDED, Polished, polish, prune
from ._population import Population, first_guesses
from ._problem import RegressionProblem
from ._sampling import condensed, neighbour_correlation, neighbour_pairs, normalised, scales_of
from ._tree import Node, constant, is_polynomial, rescaled

GENERATIONS = 400
SHORT, MOST_NODES = 17, 200
MOST_JUDGED = 5000
# Generations without progress before a run ends.
PATIENCE = 8


class Settings(NamedTuple):
    grammar: Grammar
    deadline: float  # on `time.perf_counter`
    generations: float
    largest: int | None

    @classmethod
    def of(
        cls,
        seconds: float | None,
        generations: int | None,
        operators: Iterable[str | Operator] | None,
        extra_operators: Iterable[Operator],
        max_size: int | None,
    ) -> "Settings":
        """The user's arguments, checked. The clock starts now."""
        deadline = math.inf if seconds is None else time.perf_counter() + arguments.positive("seconds", seconds)
        most = GENERATIONS if seconds is None else math.inf
        return cls(
            Grammar.of(operators, extra_operators),
            deadline,
            most if generations is None else arguments.count("generations", generations),
            None if max_size is None else arguments.count("max_size", max_size, 1, MOST_NODES),
        )


class SymbolicSearch:
    """Call `run`, and then `ranking`."""

    def __init__(self, whole: RegressionProblem, settings: Settings, generator: np.random.Generator) -> None:
        self.places = generator.permutation(whole.rows)[:MOST_JUDGED]
        self.whole, self.problem, self.settings, self.generator = whole, whole.take(self.places), settings, generator
        self.largest = settings.largest or min(max(50, 4 * len(whole.inputs) + 10), MOST_NODES)
        self.scales, self.magnitude = scales_of(self.problem.inputs), self.problem.magnitude
        self.archive: dict[int, Polished] = {}  # the best of each size
        self.polished: dict[Node, Polished | None] = {}
        self.run_winners: list[Node] = []  # the best of each run, which all the rows may prefer to the archive's
        self.generations = self.fitted = self.evaluations = self.screened = 0
        self.generation_seconds = 0.0  # the seconds of the last generation

    @property
    def best(self) -> Polished:
        return min(self.archive.values(), key=lambda fit: fit.length)

    def run(self, start: Sequence[Node]) -> str:
        """Search from these trees, the likeliest first, and from scratch, and say why it stopped."""
        if np.ptp(self.whole.target) <= 1e-15 * np.abs(self.whole.target).max() or not len(self.scales):
            self._judge(constant(1.0))
            return "exact" if self.best.error <= EXACT * self.magnitude else "noise"
        self.run_winners = [fit.tree for tree in [constant(1.0), *start] if (fit := self._judge(tree))][:3]
        unimproved = 0
        for number in itertools.count():
            before = self.best.length
            self._evolve(number, [self._scaled(tree) for tree in start] if number % 3 != 1 else [])
            unimproved = 0 if self.best.length < before - 2 else unimproved + 1
            if self.best.error <= EXACT * self.magnitude:
                return "exact"
            if self._out_of_budget():
                break
            if self._explained(self.best) and unimproved >= self._confirmations(self.best):
                return "noise"
        return "time" if self.generations < self.settings.generations else "generations"

    def ranking(self) -> list[Polished]:
        """The shortest description first. Where there are more rows than were judged on, all choose the winner."""
        fits = sorted(self.archive.values(), key=lambda fit: fit.length)
        if self.whole.rows == self.problem.rows:
            return fits
        leaders: list[Polished] = []
        for tree in {tree.key: tree for tree in [fits[0].tree, *self.run_winners[::-1]]}.values():
            if self._admissible(tree) and not self._late(tree) and (fit := polish(tree, self.whole, 2)):
                leaders.append(fit)
        if not leaders:
            return fits
        best = min(leaders, key=lambda fit: fit.length)
        if best.tree.key != fits[0].tree.key:
            late = functools.partial(self._late, best.tree)
            best = min(prune(best, self.whole, self.settings.grammar, late), key=lambda fit: fit.length)
        return [best, *fits]

    def _evolve(self, number: int, start: list[Node]) -> None:
        """One run on a fresh sample. If noise, and not the model, is what limits it, it goes on with all the rows."""
        largest = self.largest if number % 3 != 0 or self.largest > 50 else math.ceil(0.7 * self.largest)
        if number % 4 == 2:
            start = start + [self._scaled(fit.tree) for fit in self.archive.values()]
        sample = self.problem.take(self.generator.permutation(self.problem.rows)[:ROWS])
        population, noisy = self._converge(sample, start, largest, tempered=number % 2 == 1, final=False)
        if noisy and sample.rows < self.whole.rows and not self._out_of_budget():
            start = start + [member.tree for member in population.members]
            sample = condensed(self.whole, self.best.tree, self.generator)
            population, _ = self._converge(sample, start, self.largest, tempered=False, final=True)
        ordered = [
            self._unscaled(member.tree) for member in sorted(population.front, key=population.description_length)
        ]
        for tree in ordered:
            self._judge(tree, steps=3)
            if self._late():
                break
        self.run_winners += ordered[:1]
        for fit in prune(self.best, self.problem, self.settings.grammar, self._late):
            self._keep(fit)

    def _converge(
        self, sample: RegressionProblem, start: list[Node], largest: int, tempered: bool, final: bool
    ) -> tuple[Population, bool]:
        """Evolve until progress stops. Also returns whether what is left is mostly noise."""
        sample = normalised(sample, self.scales, self.magnitude, tempered)
        population = Population(sample, self.settings.grammar, largest, self.generator)
        population.begin([*start, *first_guesses(sample)])
        record, stalled, noisy = math.inf, 0, False
        while stalled < PATIENCE and not self._out_of_budget():
            began = time.perf_counter()
            population.advance()
            self.generations, self.generation_seconds = self.generations + 1, time.perf_counter() - began
            best = population.best
            length = population.description_length(best)
            record, stalled = (length, 0) if length < record - (2 if final or noisy else 10) else (record, stalled + 1)
            if stalled and best.simplified and best.error < max(10 * FLOOR, sample.resolution / 3) ** 2:
                noisy = False
                break
            if stalled >= 2 and not final and (fit := self._judge(self._unscaled(best.tree))):
                noisy = neighbour_correlation(fit.residuals, self._pairs)[0] < 0.3
                if noisy and sample.rows < self.whole.rows:
                    break
        self.fitted, self.evaluations = self.fitted + population.fitted, self.evaluations + population.evaluations
        self.screened += population.library.screened
        return population, noisy

    def _explained(self, fit: Polished) -> bool:
        """Whether only noise or rounding is left. A long expression can come as close as rounding, and be wrong."""
        rounding = ROUNDED * self.magnitude * (fit.tree.size <= SHORT)
        chance = 3.5 * math.sqrt(1 + self.problem.overlap / 2)  # rows that overlap are fewer than they seem
        return (
            fit.error < max(self.problem.resolution, rounding)
            or neighbour_correlation(fit.residuals, self._pairs)[1] < chance
        )

    def _confirmations(self, fit: Polished) -> int:
        """The runs that must fail to beat a fit. A long one, or a curved one in noise, may have a shorter rival."""
        hidden = fit.error > max(ROUNDED * self.magnitude, self.problem.resolution) and not is_polynomial(fit.tree)
        return min((fit.tree.size - 8) // 10, 3) if fit.tree.size >= 18 else int(hidden and fit.tree.size > 8)

    def _scaled(self, tree: Node) -> Node:
        return rescaled(tree, self.scales, 1 / self.magnitude)

    def _unscaled(self, tree: Node) -> Node:
        return rescaled(tree, 1 / self.scales, self.magnitude)

    def _judge(self, tree: Node, steps: int = 12) -> Polished | None:
        if tree not in self.polished:
            self.polished[tree] = fit = polish(tree, self.problem, steps)
            if fit:
                self._keep(fit)
        return self.polished[tree]

    def _keep(self, fit: Polished) -> None:
        size = fit.tree.size
        if self._admissible(fit.tree):
            self.archive[size] = min(self.archive.get(size, fit), fit, key=lambda fit: fit.length)

    def _admissible(self, tree: Node) -> bool:
        return tree.size <= self.largest and allowed(tree, self.settings.grammar)

    @functools.cached_property
    def _pairs(self) -> np.ndarray:
        return neighbour_pairs(self.problem, self.places)

    def _late(self, polishing: Node | None = None) -> bool:
        """Whether there is only time for the front's errors on all the rows, and not for polishing a tree on them."""
        nodes = sum(self.archive) / 15 + (0 if polishing is None else polishing.size)
        return time.perf_counter() + 5e-8 * nodes * self.whole.rows > self.settings.deadline

    def _out_of_budget(self) -> bool:
        """Whether there is no time for another generation and the polish that follows it."""
        reserve = 2 * self.generation_seconds + 1e-5 * self.problem.rows + 2e-6 * self.whole.rows
        return self.generations >= self.settings.generations or time.perf_counter() + reserve > self.settings.deadline
