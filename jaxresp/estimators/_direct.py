"""A regression of its own for each lag. It assumes nothing of how one step leads to the next."""

import numpy as np

from ..errors import InputError
from ..fitting import ridge
from ..series import Lagged
from ._bases import AbstractBasis
from ._curves import block_count

SPARE_ROWS = 8


def farthest(table: Lagged, terms: int) -> int:
    """The last lag with enough windows for a regression on `terms` columns."""
    needed = terms + SPARE_ROWS
    return int(np.sort(table.reach)[-needed]) if len(table) >= needed else 0


def reachable(table: Lagged, terms: int, steps: int, by_default: bool, dt: float) -> int:
    """A horizon that the record's runs are long enough for. A default one is shortened, and a given one refused."""
    steps = min(steps, max(1, farthest(table, 2 * terms))) if by_default else steps
    if steps > (most := farthest(table, terms)):
        remedy = f"Use horizon={most * dt:g} or less, or more rows" if most else "Use more rows, or fewer lags"
        raise InputError(
            f"Too few rows: a direct regression at lag {steps * dt:g} needs {terms + SPARE_ROWS} windows that are "
            f"followed by {steps} rows without a break, and the record has {(table.reach >= steps).sum()}. {remedy}."
        )
    return steps


def direct_curves(
    table: Lagged, steps: int, regression: AbstractBasis, score: AbstractBasis | None = None
) -> np.ndarray:
    """`E[grad m - s (later - m)]`, with the regression `m` and the score `s` each fitted in its own basis.

    In one basis the second term is zero, and the first equals `-E[later s]`. Errors are clustered by blocks of
    windows. Each lag uses every window that reaches it, so it does not depend on the horizon.
    """
    size, blocks, reach = table.size, block_count(table), table.reach
    terms = table.terms + len(regression)

    filled = np.nan_to_num(table.values) if np.isnan(table.values).any() else table.values

    def later(batch: slice) -> tuple[np.ndarray, np.ndarray]:
        """`[window, lag * variable]`, and whether each window reaches each lag."""
        rows = table.rows[batch, None] + np.arange(steps)
        reached = np.repeat(np.arange(steps) < reach[batch, None], size, axis=1)
        return filled.take(rows, axis=0, mode="clip").reshape(len(rows), -1), reached

    def targets(batch: slice) -> tuple[np.ndarray, np.ndarray]:
        values, reached = later(batch)
        return regression.features(table, table.rows[batch]), reached * values

    def residuals(batch: slice) -> tuple[np.ndarray, np.ndarray]:
        (values, reached), design = later(batch), regression.features(table, table.rows[batch])
        weighing = design if score is None else score.features(table, table.rows[batch])
        # An outlying window pulls the fit to itself, which would hide its share of the error.
        leverage = np.einsum("wt,wt->w", design @ inverse, design).clip(0, 1 - 1e-6)[:, None]
        widened = weighing * ((1 - terms / len(table)) / (1 - leverage))
        return widened if score is None else np.hstack([widened, weighing]), reached * (values - design @ flat)

    by_lag = lambda sums: np.moveaxis(sums.reshape(*sums.shape[:-1], steps, size), -2, -3)
    slopes = regression.slopes(table, blocks) / len(table)
    cross = by_lag(table.sums(targets, 1, terms + steps * size)[0])
    both = np.concatenate([cross, np.broadcast_to(slopes.sum(axis=0), cross.shape)], axis=-1)
    solutions, inverse = _solve_each_lag(table, regression, both)
    coefficients, weights = np.split(solutions, 2, axis=-1)
    if score is not None:
        weights, _ = _solve_each_lag(table, score, score.slopes(table, 1).repeat(steps, axis=0) / len(table))
    flat = coefficients.swapaxes(0, 1).reshape(terms, -1)
    sums, count = by_lag(table.sums(residuals, blocks, terms + steps * size)).swapaxes(-1, -2), weights.shape[1]

    parts = coefficients.swapaxes(-1, -2) @ slopes[:, None]
    value = parts.sum(axis=0) + (0 if score is None else sums[..., count:].sum(axis=0) @ weights)
    parts += sums[..., :count] @ weights
    errors = parts - (table.counts(blocks) / len(table))[:, None, None, None] * parts.sum(axis=0)
    windows = len(table) - np.bincount(reach, minlength=steps).cumsum()[:steps, None, None]
    errors *= np.sqrt(blocks / (blocks - 1) * windows / (windows - terms))
    return from_lag_zero(np.concatenate([value[None], value + errors]))


def from_lag_zero(curves: np.ndarray) -> np.ndarray:
    return np.concatenate([np.broadcast_to(np.eye(curves.shape[-1]), curves[:, :1].shape), curves], axis=1)


def _solve_each_lag(table: Lagged, basis: AbstractBasis, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solve for `right[lag]` with the Gram matrix of the windows that reach each lag; and invert the first."""
    reach, terms = np.minimum(table.reach, len(right)), right.shape[1]
    order, solutions, gram = np.argsort(reach, kind="stable"), np.empty(right.shape), np.zeros((terms, terms))
    edges = np.searchsorted(reach[order], np.arange(1, len(right) + 2))
    for lag in reversed(range(len(right))):
        joining = table.where(order[edges[lag] : edges[lag + 1]])
        for batch in joining.batches(terms):
            design = basis.features(table, joining.rows[batch])
            gram += design.T @ design
        solutions[lag] = ridge(gram, right[lag])
    return solutions, ridge(gram, np.eye(terms))
