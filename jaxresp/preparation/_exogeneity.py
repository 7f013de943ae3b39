"""Whether a function of time is exogenous, or only mimics the system's own dynamics or its inputs."""

import functools

import numpy as np

from ..fitting import Dictionary
from ._autoregression import FLOOR, UnivariateAR

MOST_TESTED = 3
EXACT = 1e-8  # with less than this share left over, a variable is the function of time itself


def is_exogenous(before: UnivariateAR, after: UnivariateAR, ratios: np.ndarray, needed: float) -> bool:
    """Whether the regressors that `after` adds still help, once other variables and nonlinear terms predict too.

    An oscillator's state gives its phase, and a well's position gives its level, so time adds nothing to them.
    """
    # A smooth variable's tiny errors are misfit, which terms of no size can lessen.
    ratios = ratios * ~(after.smooth & (after.variance > 0.98 * before.variance))
    if ratios.max() <= 0:
        return False
    tested = _most_affected(ratios)
    return bool(deviance_reduction(before, after, tested) > max(needed, ratios[tested].sum() / 10))


def is_multistable(before: UnivariateAR, after: UnivariateAR, ratios: np.ndarray, needed: float) -> bool:
    """Whether curved dynamics with no slow term beat linear ones about it, and come close to curved ones about it."""
    raw, anomalies = _paired_deviances(before, after, _most_affected(ratios))
    return bool(raw.min(axis=1).sum() < min(anomalies[:, 0].sum(), anomalies.min(axis=1).sum() + 2 * needed))


def forced_directly(before: UnivariateAR, after: UnivariateAR, affected: np.ndarray) -> np.ndarray:
    """`[variable]`: whether curved dynamics belong to the values as they are, and not to their anomalies.

    So it is for a forced nonlinear system, and for rain or discharge, whose bursts rise from a floor, unless
    the season is so strong in them that nonlinear tests would read it off their size.
    """
    left = after.variance / before.variance.clip(FLOOR)
    tested, margin = _most_affected(affected * (1 - left).clip(FLOOR)), 0.0
    for at in tested:
        predictors = _best_predictors(before, at)
        margin += _deviances(after, at, predictors).min() - _deviances(after, at, predictors, curved_in=before).min()
    anomalies = after.lagged[:, -1]
    skew = (anomalies**2 * anomalies).mean(axis=1) / after.variance.clip(FLOOR) ** 1.5
    return (margin > max(10, 0.04 * after.dof) * len(tested)) | ((np.abs(skew) > 1.5) & (left > 0.8))


def deviance_reduction(before: UnivariateAR, after: UnivariateAR, tested: np.ndarray) -> float:
    """The deviance of the best model of the record as it is, less that of the best model of the anomalies."""
    raw, anomalies = _paired_deviances(before, after, tested).min(axis=2).sum(axis=1)
    return raw - anomalies


def _most_affected(ratios: np.ndarray) -> np.ndarray:
    best = np.argsort(-ratios)[:MOST_TESTED]
    return best[ratios[best] >= ratios.max() / 4]


def _paired_deviances(before: UnivariateAR, after: UnivariateAR, tested: np.ndarray) -> np.ndarray:
    """`[before or after, tested variable, model]`: the deviances, each with its two best other predictors."""
    pairs = [(at, _best_predictors(before, at)) for at in tested]
    return np.array([[_deviances(ar, at, predictors) for at, predictors in pairs] for ar in (before, after)])


def _best_predictors(ar: UnivariateAR, at: int) -> list[int]:
    whiten = np.linalg.inv(ar.cholesky())
    errors = whiten[at, -1] @ ar.lagged[at]
    explained = ((whiten[:, :-1] @ (ar.lagged @ errors)[..., None]) ** 2).sum(axis=(1, 2))
    return [other for other in np.argsort(-explained)[:3] if other != at][:2]


def _deviances(ar: UnivariateAR, at: int, predictors: list[int], curved_in: UnivariateAR | None = None) -> np.ndarray:
    """The penalised deviances of three models: linear, cubic in the variable, and cubic in the state."""
    rows = len(ar.rows)
    past = ar.lagged[:, :-1]
    linear = np.vstack([past[at], *past[predictors, :2]]).T
    past = (curved_in or ar).lagged[:, :-1]
    state = np.vstack([past[at, :1], past[predictors[:1], 0], past[at, 1:2], past[predictors[1:], 0]])
    state = state[: 4 if rows >= 300 else 2 if rows >= 50 else 1].T
    own = state[:, 0] / np.sqrt(state[:, 0].var() + FLOOR)
    variances, axes = np.linalg.eigh(state.T @ state / rows)
    mixed = _curved_terms(state.shape[1])(state @ axes / np.sqrt(variances.clip(FLOOR)))
    curved = np.vstack([own**2, own**2 * own, mixed.T])
    columns = np.vstack([linear.T, curved, ar.lagged[at, -1:]])
    known = columns @ ar.known
    gram = columns @ columns.T
    last = np.linalg.cholesky(gram - known @ known.T + np.diag(FLOOR * (np.diag(gram) + rows)))[-1, linear.shape[1] :]
    terms = np.array([0, 2, len(curved)])
    dof = np.maximum(ar.dof - linear.shape[1] - terms / 2, 1)
    errors = (last[::-1] ** 2).cumsum()[::-1][terms]
    return rows * (np.log(errors) + (2.5 * terms + 5 * (terms > 0)) / dof)


@functools.cache
def _curved_terms(size: int) -> Dictionary:
    dictionary = Dictionary.polynomial(size, 3)
    return dictionary[dictionary.degrees > 1]


def planned_inputs(ar: UnivariateAR) -> np.ndarray:
    """`[variable]`: the inputs that follow a plan, with next to no noise."""
    return ar.inputs & (ar.held | (ar.rss() < 0.05 * ar.gram[:, -1, -1]))


def collinear(before: UnivariateAR, after: UnivariateAR) -> np.ndarray:
    """`[variable]`: those that nearly lie in the span of the regressors that `after` has beyond `before`."""
    left = after.variance / before.variance.clip(FLOOR)
    found = left < np.select([planned_inputs(before), ~before.free], [0.9, 0.1], EXACT)
    for at in np.flatnonzero(~found & (left < 1e-2)):  # is no more left than the rounding of a setting?
        values = before.series.values[before.rows, at]
        found[at] = after.variance[at] * values.var() < 0.3 * min(np.diff(np.unique(values)), default=0) ** 2
    return found
