"""Informed changes to a tree: which of thousands of small expressions, put in at some node, would help most?

To first order, adding `c * piece` to a node changes the output by `c * slope * piece`. So one matrix product gives
the score test of every piece, allowing for all the constants that the tree already has. The best become children.
"""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ._library import Library
from ._operators import EXP, LOG
from ._problem import RegressionProblem
from ._tree import ONE, PRODUCT, SUM, Node, add, call, multiply, replace
from ._values import Site, linearize


class Insertion(NamedTuple):
    """One place and way to put a piece into a tree."""

    tree: Node
    site: Site
    times: bool  # whether the piece is multiplied by the node
    instead: bool  # whether the result takes the node's place, or is added to it


class ScoreTest(NamedTuple):
    """How much of `wanted` does `direction * piece` explain, beyond the orthonormal rows of `basis`?"""

    direction: np.ndarray
    wanted: np.ndarray
    basis: np.ndarray


def guided_children(trees: Sequence[Node], library: Library, insertions: int) -> Iterator[Node]:
    """The best two pieces at each of a few places in each tree."""
    pairs = [pair for tree in trees for pair in _tests(tree, library.problem, insertions, library.random)]
    library.screened += len(pairs) * len(library.factors)
    for (insertion, _), pieces in zip(pairs, _best_pieces(library, [test for _, test in pairs]), strict=True):
        for index, weight in pieces:
            for new in _replacements(insertion, weight, library.piece(index), library.random):
                yield replace(insertion.tree, insertion.site.path, new)


def _tests(
    tree: Node, problem: RegressionProblem, count: int, rng: random.Random
) -> Iterator[tuple[Insertion, ScoreTest]]:
    found, slopes = linearize(tree, problem.inputs)
    residual = (problem.target - found[0].value) * problem.weights
    terms = {site.path[0]: site.value * problem.weights for site in found if len(site.path) == 1}
    basis = _orthonormal([problem.weights, *slopes * problem.weights])
    for insertion in _drawn_insertions(found, count, rng):
        path, direction = insertion.site.path, insertion.site.slope * problem.weights
        share, wanted, kept = direction * insertion.site.value, residual, basis
        if insertion.instead:
            others = [value for at, value in terms.items() if path and at != path[0]]
            wanted, kept = residual + share, _orthonormal([problem.weights, *others, *[direction] * (len(path) > 1)])
        yield insertion, ScoreTest(share if insertion.times else direction, wanted - (kept @ wanted) @ kept, kept)


def _drawn_insertions(found: list[Site], count: int, rng: random.Random) -> list[Insertion]:
    tree, kinds = found[0].node, {site.path: site.node.kind for site in found}
    insertions = [Insertion(tree, found[0], False, False)] * 2
    for site in found:
        above = kinds[site.path[:-1]] if site.path else None
        if site.node is ONE and len(site.path) == 1:
            continue
        if site.path:
            insertions.append(Insertion(tree, site, False, True))
        if site.path and above != SUM:
            insertions.append(Insertion(tree, site, False, False))
        if site.node is not ONE and (above != PRODUCT or site.node.kind == SUM):
            insertions += [Insertion(tree, site, True, False)] * (1 + (len(site.path) == 1)) + [
                Insertion(tree, site, True, True)
            ]
    return rng.sample(insertions, min(count, len(insertions)))


def _orthonormal(columns: list[np.ndarray]) -> np.ndarray:
    """Rows that span the columns."""
    table = np.array(columns)
    table[~(np.abs(table) < 1e100)] = 0
    table /= np.sqrt(np.einsum("cr,cr->c", table, table))[:, None] + 1e-150
    return np.linalg.inv(np.linalg.cholesky(table @ table.T + 1e-11 * np.eye(len(table)))) @ table


def _best_pieces(library: Library, tests: list[ScoreTest]) -> Iterator[list[tuple[int, float]]]:
    """For each test, the pieces that do best for their size, with their weights."""
    directions, wanted = np.array([test.direction for test in tests]), np.array([test.wanted for test in tests])
    reaches, lengths = np.linalg.norm(directions, axis=1), np.linalg.norm(wanted, axis=1)
    directions /= reaches[:, None]
    rows = [
        wanted / lengths[:, None] * directions,
        *(test.basis * own for test, own in zip(tests, directions, strict=True)),
    ]
    products = np.concatenate(rows, dtype=np.float32) @ library.values.T
    scores, *projections = np.split(products, np.cumsum([len(block) for block in rows[:-1]]))
    whole = (directions**2).astype(np.float32) @ library.squares.T
    norms = (
        np.maximum(whole - [np.einsum("bp,bp->p", projection, projection) for projection in projections], 0)
        + 3e-6 * whole
    )
    left = np.fmin((1.001 - scores**2 / norms) * library.penalties, np.inf)
    first, every = left.argmin(axis=1), np.arange(len(tests))
    left[np.abs(norms / norms[every, first, None] - 1) < 1e-3] = np.inf  # the same piece, written differently
    chosen = np.stack([first, left.argmin(axis=1)])
    weights = scores[every, chosen] / norms[every, chosen] * lengths / reaches
    for indices, own in zip(chosen.T.tolist(), weights.T.tolist(), strict=True):
        yield [(index, weight) for index, weight in zip(indices, own, strict=True) if 0 < abs(weight) < 1e30]


def _replacements(insertion: Insertion, weight: float, piece: Node, rng: random.Random) -> Iterator[Node]:
    """What may take the node's place. To first order they are all the same."""
    node = insertion.site.node
    if not insertion.times:
        yield add([(0.0 if insertion.instead else 1.0, node), (weight, piece)])
    elif insertion.instead:
        yield add([(weight, multiply([(1.0, node), (1.0, piece)]))])
    elif piece.head is LOG:
        yield multiply([(1.0, node), (weight, piece.args[0])])
    else:
        powers = rng.sample((1.0, -1.0, -1.0, -0.5, 0.0, 0.51, -2.01), 2)
        for power in powers:
            if power:
                yield multiply([(1.0, node), (power, add([(1.0, ONE), (weight / power, piece)]))])
            else:
                yield multiply([(1.0, node), (1.0, call(EXP, add([(weight, piece)])))])
