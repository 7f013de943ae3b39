"""The linear prediction of a later row from a window, with its bootstrap."""

from typing import NamedTuple

import numpy as np

from ..arguments import Key
from ..arrays import Array, namespace
from ..dynamics import numpy_generator
from ..series import Lagged
from ._penalty import Penalty
from ._regression import ridge
from ._resampling import student_multipliers

FOLDS = 5
NO_PENALTY = Penalty()
# The numbers that a fit's block sums may hold.
MOST_SUMS = 2**25
FEWEST_BLOCKS = 32


class LinearFit(NamedTuple):
    """Everything is in standard units, and the terms are those of `Lagged.design`."""

    coefficients: Array  # [term, target]
    draws: Array  # [draw, term, target]
    centre: Array  # of the draws
    covariances: Array  # [1 + draw, target, target]: of the residuals
    inverse: Array | None  # of the Gram matrix, if the draws are those of least squares
    penalty: Penalty
    multipliers: np.ndarray  # [draw, block]: those behind the draws


def fit_linear(
    table: Lagged, penalty: Penalty = NO_PENALTY, draws: int = 0, key: Key = None, ahead: int = 0, blocks: int = 512
) -> LinearFit:
    """Regress the row `ahead` rows after the next on each window, and refit it under wild multipliers of blocks.

    A penalty trades variance for bias, which its own refits would hide. So the draws are those of least squares or,
    where rows are too few for that, of a weak ridge whose prior spread stands in for what the rows leave open.
    """
    terms, size, free, xp = table.terms, table.size, table.known.shape[1], namespace(table.values)
    folds = table.gram(1 if penalty.plain else FOLDS, ahead)
    whole, folds = folds.sum(axis=0), folds[:, :terms]
    penalty, prior = penalty.chosen(folds, terms, free), np.zeros(terms)
    if not penalty.plain and len(table) < 2 * terms:
        prior[free:] = min(len(table) * (Penalty("ridge", None).chosen(folds, terms, free).strength or 0), terms)
    inverse = ridge(whole[:terms, :terms], np.eye(terms), prior)
    centre = inverse @ whole[:terms, terms:]
    dof = xp.maximum(len(table) - terms + xp.diag(inverse) @ prior, 1)

    blocks = min(len(table), blocks, max(FEWEST_BLOCKS, MOST_SUMS // (terms * size))) if draws else 1
    scores = table.sums(lambda batch: _scores(table, batch, ahead, centre, inverse if draws else None), blocks, terms)
    (plain, widened), squares = xp.split(scores[:, :terms], 2, axis=-1), scores[:, terms:, :size]
    # One step of refinement gives back the digits that the normal equations lose.
    centre += inverse @ (plain.sum(axis=0) - prior[:, None] * centre)
    covariance = squares.sum(axis=0) / dof

    generator = numpy_generator(key)
    half = student_multipliers(generator, -(-draws // 2), blocks, len(table))
    pulls = xp.tensordot(half, inverse @ widened, 1)
    if prior.any():
        spread = np.sqrt(np.outer(prior, np.diag(covariance)))
        pulls += inverse @ (spread * generator.standard_normal(pulls.shape))
    drawn = xp.concat([centre + pulls, centre - pulls])[:draws]
    weights = generator.dirichlet(np.ones(blocks), draws) * blocks / dof
    covariances = xp.concat([covariance[None], xp.tensordot(weights, squares, 1)])
    coefficients = centre if penalty.plain else penalty.solve(whole[:terms], terms, free)
    multipliers = np.concatenate([half, -half])[:draws]
    return LinearFit(coefficients, drawn, centre, covariances, None if prior.any() else inverse, penalty, multipliers)


def _scores(table: Lagged, batch: slice, ahead: int, coefficients: Array, inverse: Array | None) -> tuple[Array, Array]:
    """`[design, residuals]`, and the residuals as they are and widened by each row's pull on its own fit."""
    design, xp = table.design(table.rows[batch]), namespace(table.values)
    residuals = table.values[table.rows[batch] + ahead] - design @ coefficients
    leverage = 0 if inverse is None else xp.einsum("rt,rt->r", design @ inverse, design).clip(0, 1 - 1e-6)[:, None]
    return xp.hstack([design, residuals]), xp.hstack([residuals, residuals / xp.sqrt(1 - leverage)])
