"""Other right-hand sides for a flow's equations, from the regression that is their likelihood about one path."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..fitting import Shot, ridge
from ..symbolic._tree import Node, add, terms_of, variable
from ._path_prior import term_penalty
from ._paths import Paths, System

BEAM, MOST_TERMS, MOST_PROPOSALS = 24, 8, 24
# A proposal is within so many nats of the best one.
PROMISING = 10.0
# A term that the others explain to within this share of its sum of squares adds nothing.
COLLINEAR = 1e-11


class Sums(NamedTuple):
    """A regression's sum of squares is `square - 2 weights @ cross + weights @ gram @ weights`."""

    gram: np.ndarray
    cross: np.ndarray
    square: float

    def about(self, places: np.ndarray, weights: np.ndarray) -> "Sums":
        """The sums for changes from these weights."""
        cross = self.cross - self.gram[:, places] @ weights
        return Sums(self.gram, cross, self.square - float(weights @ (self.cross + cross)[places]))

    def among(self, kept: np.ndarray, free: np.ndarray) -> "Sums":
        """The sums for the `kept` columns, if the weights of the `free` ones adjust."""
        shared = self.gram[np.ix_(free, kept)]
        taken = ridge(self.gram[np.ix_(free, free)], np.column_stack([self.cross[free], shared]))
        gram = self.gram[np.ix_(kept, kept)] - shared.T @ taken[:, 1:]
        return Sums(gram, self.cross[kept] - shared.T @ taken[:, 0], self.square - self.cross[free] @ taken[:, 0])


def proposals(
    paths: Paths, trees: System, shot: Shot, library: Sequence[Node], admits: Callable[[int, Node], bool], pinned: bool
) -> Iterator[list[Node]]:
    """For each equation, right-hand sides in the order of their promise.

    Args:
        shot: From `paths.with_terms`.
        pinned: Keep the weight of each variable in its own equation. A fast variable follows the others so closely
            that its rate is near zero, and the regression would otherwise explain that by no terms at all.
    """
    ends = np.cumsum([0, *(len(tree.constants) for tree in trees)])
    for at, tree in enumerate(trees):
        fixed = [pair for pair in terms_of(tree) if pinned and pair[1] == variable(at)]
        own = [(ends[at] + k, *pair) for k, pair in enumerate(terms_of(tree)) if pair not in fixed]
        present = [term for _, term in terms_of(tree)]
        new = [k for k, term in enumerate(library) if term not in present and admits(at, term)]
        terms, outer = [*(term for *_, term in own), *(library[k] for k in new)], np.array([k for k, *_ in own], int)
        sums = Sums(shot.gram, shot.pull, shot.floor).about(outer, -np.array([weight for _, weight, _ in own]))
        columns = np.append(outer, ends[-1] + at * len(library) + np.array(new, int))
        sums = sums.among(columns, np.r_[: ends[at], ends[at + 1] : ends[-1]])
        elsewhere = {term.key for other in (*trees[:at], *trees[at + 1 :]) for _, term in terms_of(other)}
        penalties = np.array([term_penalty(term, paths, term.key in elsewhere) for term in terms])
        found = []
        for kept in _best_subsets(sums, penalties, len(own), paths) if terms else []:
            weights = ridge(sums.gram[np.ix_(kept, kept)], sums.cross[kept]).tolist()
            found.append(add([*fixed, *zip(weights, [terms[k] for k in kept], strict=True)]))
        yield found or [tree]


def _best_subsets(sums: Sums, penalties: np.ndarray, own: int, paths: Paths) -> list[list[int]]:
    """Sets of terms, built from none, or a few changes from the equation's present ones, which are the first `own`."""
    nats = lambda squares: paths.count / paths.lasting / 2 * np.log(paths.scale(np.maximum(squares, 0)))
    norms = np.sqrt(np.diag(sums.gram).clip(1e-300))
    sums = Sums(sums.gram / np.outer(norms, norms), sums.cross / norms, sums.square)
    found = _beam(sums, penalties, [], min(max(own + 2, 5), MOST_TERMS), nats)
    for out in range(own + 1) if own <= MOST_TERMS else ():
        found |= _beam(sums, penalties, [k for k in range(own) if k != out], 1 + (out == own), nats)
    # Other equations may still fit badly. What they leave is not noise, and must not hide this one's gains.
    excess = max(min(found.values(), default=0.0) - paths.count, 0)
    lengths = {kept: nats(left - excess) + penalties[list(kept)].sum() for kept, left in found.items()}
    ordered = sorted(lengths, key=lengths.__getitem__)[:MOST_PROPOSALS]
    return [list(kept) for kept in ordered if lengths[kept] < lengths[ordered[0]] + PROMISING]


def _beam(
    sums: Sums, penalties: np.ndarray, start: list[int], depth: int, nats: Callable[[np.ndarray], np.ndarray]
) -> dict[tuple[int, ...], float]:
    """The residual sums of squares of sets of terms: `start`, and the best of each size from adding up to `depth` more.

    Each set keeps its rows of a Cholesky factor, from which the gain of every further term follows at once.
    """
    gram, cross, square = sums
    sets, factors, crosses, squares = [()], np.zeros((1, 0, len(cross))), cross[None], np.array([square])
    found: dict[tuple[int, ...], float] = {}
    for turn in range(len(start) + depth):
        pivots = np.diag(gram) - (factors**2).sum(axis=1)
        left = squares[:, None] - crosses**2 / pivots.clip(COLLINEAR)
        paid = np.array([penalties[list(own)].sum() for own in sets])[:, None] + penalties
        lengths = np.where(pivots > COLLINEAR, nats(left) + paid, np.inf)
        order = [start[turn]] if turn < len(start) else np.argsort(lengths, axis=None)[: 4 * BEAM].tolist()
        children: dict[tuple[int, ...], tuple[int, int]] = {}
        for parent, term in (divmod(at, len(cross)) for at in order):
            if len(children) < BEAM and lengths[parent, term] < np.inf:
                children.setdefault(tuple(sorted((*sets[parent], term))), (parent, term))
        if not children:
            break
        sets, (parents, terms) = list(children), np.array(list(children.values())).T
        roots = np.sqrt(pivots[parents, terms])[:, None]
        rows = (gram[terms] - np.einsum("bk,bkm->bm", factors[parents, :, terms], factors[parents])) / roots
        crosses = crosses[parents] - rows * crosses[parents, terms][:, None] / roots
        factors, squares = np.concatenate([factors[parents], rows[:, None]], axis=1), left[parents, terms]
        found |= dict(zip(sets, squares.tolist(), strict=True)) if turn >= len(start) - 1 else {}
    return found
