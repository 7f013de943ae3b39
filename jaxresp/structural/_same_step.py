"""Dependence within one row: a link one way, a link the other way, or noise that is merely correlated."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax

from ._design import Design
from ._inference import Slab, empirical_null
from ._knowledge import CAUSES, Knowledge
from ._orientation import Directions, shared_skew
from ._search import Equation
from ._terms import EVEN, SHAPES, shaped

# Prior odds, as shares of the probability of any link: of a sparse link each way, a filtered one each way, and
# correlated noise. They are worth so many pairs.
PRIOR_SHARES, PRIOR_PAIRS = np.array([0.13, 0.13, 0.02, 0.02, 0.12]), 4
# Pairs with lower log-odds are not oriented, and nor are more than so many for each variable.
WORTH_A_LOOK, MOST_PAIRS = -4.0, 4
# A direction must be this probable before a push is passed along it.
ORIENTED = 0.8
# Something hidden correlates most pairs if their z statistics have this variance.
PERVASIVE = 2.0

FEWEST_SHARED_ROWS = 5


class SameStep(NamedTuple):
    """Matrices `[effect, cause]` over variables."""

    odds: np.ndarray  # the posterior log-odds of a link in this direction
    dependence: np.ndarray  # symmetric: those of a link in either direction, or of correlated noise, against none
    oriented: np.ndarray  # the links that the model passes a push along
    undirected: np.ndarray
    confounded: np.ndarray
    correlation: np.ndarray  # the partial correlation of the noises
    shapes: np.ndarray  # the log-likelihood ratio of a link to correlated noise, from the noises' shapes alone
    prior_odds: float
    pervasive: bool  # whether something hidden correlates most pairs


def noise_correlations(equations: list[Equation]) -> tuple[np.ndarray, np.ndarray, float]:
    """Each variable's shocks `[variable, row]` with unit variance, their correlations, and the rows they are worth."""
    shocks = np.array([equation.shocks / np.sqrt(equation.variance) for equation in equations])
    counts = (used := 1.0 * (shocks != 0)) @ used.T
    plain = (shocks @ shocks.T / np.sqrt((shocks**2 @ used.T) * (used @ shocks.T**2) + 1e-300)).clip(-1, 1)
    np.fill_diagonal(plain, 1)
    rows = np.median([(equation.evidence - len(equation.terms)) / equation.noise.rows for equation in equations])
    return shocks, plain, max(float(rows * np.median(counts)), 4)


def dependence(shocks: np.ndarray, plain: np.ndarray, rows: float) -> tuple[np.ndarray, np.ndarray]:
    """Fisher's z of each pair, as the lesser of its plain and its partial one, and the partial correlations."""
    size = len(plain)
    precision = np.linalg.inv(plain + (1e-9 + (size / rows) ** 2 - min(np.linalg.eigvalsh(plain)[0], 0)) * np.eye(size))
    partial = -precision / np.sqrt(np.outer(*[np.diag(precision)] * 2)) if size < rows / 2 else plain
    # Noises that are large together have a more variable correlation.
    squares = shocks**2
    together = (
        squares @ squares.T * np.count_nonzero(squares.any(axis=0)) / np.outer(*[squares.sum(axis=1) + 1e-100] * 2)
    )
    spread = np.sqrt(np.maximum(together / (1 + 2 * plain**2), 1))
    fisher = lambda r, spent: np.arctanh(np.abs(r).clip(max=1 - 1e-12)) * np.sqrt(max(rows - spent, 1)) / spread
    return np.minimum(fisher(plain, 3), fisher(partial, min(size, rows / 2))) * (1 - np.eye(size)), partial


def same_step(design: Design, equations: list[Equation], knowledge: Knowledge, links: bool = True) -> SameStep:
    """Without `links`, as in a flow, all dependence is put down to the noise."""
    shocks, plain, rows = noise_correlations(equations)
    (z, partial), even = dependence(shocks, plain, rows), _even_dependence(design, equations, shocks)
    size, slab = len(z), Slab.of(np.sqrt([rows]))
    pairs = np.outer(*[knowledge.driven[:size]] * 2) & ~np.eye(size, dtype=bool)
    pairs &= (used := 1.0 * (shocks != 0)) @ used.T >= FEWEST_SHARED_ROWS
    # Among enough variables most pairs are not linked, and so show what is hidden.
    variances = [empirical_null(part[np.triu(pairs)], 1 - 2 * CAUSES / max(size - 1, 1)) for part in (z, even)]
    even = slab.evidence(even / variances[1] ** 0.5) + np.log(SHAPES[EVEN][1] / 2)
    exists = np.where(pairs, np.logaddexp.reduce([slab.evidence(z / variances[0] ** 0.5), even, even.T]), -np.inf)
    possible = knowledge.possible[:size, :size] & links
    for effect, cause, lag in knowledge.forbidden_lags:
        possible[effect, cause] &= lag > 0
    promise = np.where(
        np.triu(possible | possible.T, 1), exists + np.log(knowledge.link_probability * PRIOR_SHARES[0]), -np.inf
    )
    order = np.argsort(-promise, axis=None)[: min(MOST_PAIRS * size, (promise > WORTH_A_LOOK).sum())]
    kinds = np.where([possible, possible.T, possible, possible.T, pairs | True], 0.0, -np.inf)
    skews = (
        shared_skew(design, equations, expit(exists + np.log(knowledge.link_probability * PRIOR_SHARES.sum()))) * links
    )
    if len(order):
        one, other = np.divmod(order, size)
        *found, trust = Directions.of(design, equations, knowledge, np.c_[one, other])
        found = np.hstack(found).T
        skews[[one, other], [other, one]] *= trust
        kinds[:4, one, other] += found
        kinds[:4, other, one] += found[[1, 0, 3, 2]]
    kinds[:4] += [skews, skews.T] * 2
    shapes = np.where(possible, kinds[2], 0)
    # The kinds share out the evidence that there is any dependence. Their priors are learned from all pairs.
    kinds -= logsumexp(kinds, axis=0, b=(PRIOR_SHARES / PRIOR_SHARES.sum())[:, None, None])
    evidence, learned = np.array([*(exists + kinds), np.zeros_like(z)]), knowledge.link_probability * PRIOR_SHARES
    for _ in range(10):
        logs = evidence + np.log(np.append(learned, 1))[:, None, None]
        counts = (softmax(logs, axis=0) * pairs).sum(axis=(1, 2)) / 2
        learned = (counts[:-1] + PRIOR_PAIRS * PRIOR_SHARES) / (counts[-1] + PRIOR_PAIRS / knowledge.link_probability)
    logs = np.array([np.logaddexp(logs[0], logs[2]), np.logaddexp(logs[1], logs[3]), *logs[4:]])
    (forth, back, shared, none), odds = softmax(logs, axis=0), logs[0] - logsumexp(logs[1:], axis=0)
    oriented = _acyclic(forth > ORIENTED, odds, knowledge.instant[:size, :size])
    confounded = shared > np.maximum(forth + back, none)
    undirected = ~confounded & ~oriented & ~oriented.T & (none < 0.5)
    # Once a link is oriented, the model and the graph are conditional on that.
    odds, clear = np.where(oriented, logs[0], odds), np.logaddexp.reduce(logs[:3])
    return SameStep(
        odds, clear, oriented, undirected, confounded, partial, shapes, learned[[0, 2]].sum(), variances[0] > PERVASIVE
    )


def _even_dependence(design: Design, equations: list[Equation], shocks: np.ndarray) -> np.ndarray:
    """`[effect, cause]`: robust z statistics of each shock against the square of another variable's present."""
    used = 1.0 * (shocks != 0)
    squares = shaped(EVEN, design.windows[0][0, : len(equations)])
    squares = (squares - (squares * used).sum(axis=1, keepdims=True) / used.sum(axis=1, keepdims=True).clip(1)) * used
    return shocks @ squares.T / np.sqrt(np.maximum(shocks**2, used) @ squares.T**2 + 1e-300)


def _acyclic(wanted: np.ndarray, odds: np.ndarray, given: np.ndarray) -> np.ndarray:
    """The wanted links, the surest first, that close no cycle with each other or with the `given` ones."""
    taken, reaches = np.zeros_like(wanted), np.eye(len(wanted), dtype=bool)
    for effect, cause in sorted(np.argwhere(wanted | given).tolist(), key=lambda at: (~given[*at], -odds[*at])):
        if not reaches[cause, effect]:
            taken[effect, cause] = wanted[effect, cause]
            reaches |= np.outer(reaches[:, effect], reaches[cause])
    return taken
