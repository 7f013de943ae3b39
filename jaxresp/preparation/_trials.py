"""What repeated runs share."""

import numpy as np
from scipy.special import chdtri, fdtri

from ..errors import InputError
from ..series import Scaling, Series, window_rows
from ._autoregression import FALSE_ALARM, SHARED_ALLOWANCE, UnivariateAR, group_means
from ._cycles import MOST_HARMONICS, harmonics
from ._exogeneity import collinear, deviance_reduction, is_exogenous
from ._terms import Term, about, remove
from ._trends import is_transient

SHORTEST_FOR_STRENGTHS, FEWEST_REPEATS = 30, 3
EVOKED = "The evoked signal, which is the mean over the trials,"


def evoked_signal(ar: UnivariateAR, forced: bool) -> list[Term]:
    """The mean over the runs: a smooth curve if one fits it, and otherwise each tick's own mean."""
    series = ar.series
    ticks = series.tick - series.tick[np.searchsorted(series.trajectory, series.trajectory)]
    groups = np.unique(ticks, return_inverse=True)[1]
    repeats = len(series) / (groups.max() + 1)
    if forced:
        if repeats < 1.5:
            raise InputError("adjust asks for the evoked signal, but the record has no repeated trials.")
        return [Term("evoked", EVOKED, np.ones(ar.size, bool), groups=groups)]
    if repeats < 1.5 or ar.dof < 30 or is_transient(ar):
        return []
    phase = ticks / (ticks.max() + 1)
    curve = lambda rows, count: np.column_stack([phase[rows], phase[rows] ** 2, harmonics(phase[rows], count)])
    most = max(1, min(MOST_HARMONICS, ticks.max() // 4, ar.dof // 10))
    ends = 2 + 2 * np.arange(most + 1)
    ratios = ar.likelihood_ratios(curve(ar.rows, most), ends)
    significant = ar.significant(ratios / 1.1, ends, 3).any(axis=0)
    needed = np.argmax(ratios - (1.6 + np.log(ar.size) / 4) * ends[:, None], axis=0)
    count, ratios = min(most, int(1.25 * needed[significant].max(initial=0)) + 1), ratios[needed, np.arange(ar.size)]
    affected = significant | (ratios > ar.critical_value(ends[needed], 0.1 / ar.size))
    after = ar.given(curve(ar.rows, count))
    heterogeneous = _is_heterogeneous(ar, after)
    # Runs that were pushed in different ways share no signal.
    if 2 * (significant & heterogeneous).sum() > significant.sum():
        return []
    significant &= ~heterogeneous
    terms = [Term("evoked", EVOKED, affected, lambda rows: curve(rows, count))] if significant.any() else []
    if terms and (
        collinear(ar, after).any()
        or not is_exogenous(ar, after, ratios * significant, float(ar.critical_value(ends[needed[significant].min()])))
    ):
        return []
    if not (sharp := _stands_out(remove(series, terms, counted=False), groups, ar) & ar.free).any() and count < most:
        return terms
    if not (significant | sharp).any():
        return []
    # The mean of a tick that few runs reach is mostly their own course, so such ticks share one.
    groups = np.unique(np.where(np.bincount(groups)[groups] < FEWEST_REPEATS, -1, groups), return_inverse=True)[1]
    if not groups.any():
        return terms
    after = ar.centred(groups[ar.rows])
    if collinear(ar, after).any() or (not terms and deviance_reduction(ar, after, np.flatnonzero(sharp)[:3]) < 0):
        return terms
    return [Term("evoked", EVOKED, sharp | (affected & significant.any()), groups=groups)]


def trial_strengths(signal: np.ndarray, ar: UnivariateAR) -> Series:
    """Take out each trial's own strength of the evoked signal, if it varies. `ar` is of the record without it."""
    series, runs = ar.series, _runs(ar.series)
    # In short runs a strength is hard to tell from the dynamics, unless many runs fix the signal's shape.
    if len(series) < SHORTEST_FOR_STRENGTHS * (runs.max() + 1) / (2 if runs.max() >= 50 else 1):
        return series
    rows = window_rows(series, ar.lags)
    signal = np.nan_to_num(signal - np.nanmean(signal, axis=0))
    whiten, lags = np.linalg.inv(ar.cholesky())[:, -1], np.roll(np.arange(ar.lags + 1), -1)
    innovations = lambda values: np.einsum("lrv,vl->rv", values[rows - lags[:, None]], whiten)
    centred = series.values - np.nanmean(series.values, axis=0)
    shape, errors = innovations(signal), innovations(centred)
    along, norms = _by_run(shape - group_means(shape, runs[rows]), errors, runs[rows], runs.max() + 1)
    spread = (along**2 / norms).sum(axis=0) / (errors**2).mean(axis=0).clip(1e-300)
    spread *= signal.any(axis=0)
    if not ar.significant(spread, runs.max()).any():
        return series
    varies = spread > chdtri(runs.max(), 0.1)
    finding = about(
        "evoked_strength", "Each trial's own strength of the evoked signal in {} was allowed for.", series.names, varies
    )
    strengths = (along / norms * varies)[runs]
    # The signal grows from a baseline, not from its mean, which shows in how the runs' means follow their strengths.
    baseline = np.nansum(strengths * centred, axis=0) / (strengths**2).sum(axis=0).clip(1e-300)
    values = series.values - strengths * (signal + baseline)
    return series.replace(values=values, findings=(*series.findings, finding))


def _is_heterogeneous(before: UnivariateAR, after: UnivariateAR) -> np.ndarray:
    """`[variable]`: whether the runs differ so much in the fitted signal that its mean over them is chance.

    Cochran's Q shows the heterogeneity, and a random-effects F test the mean.
    """
    runs, whiten = _runs(before.series), np.linalg.inv(after.cholesky())[:, -1:] * np.sqrt(after.dof)
    errors, count = (whiten @ before.lagged)[:, 0].T, runs.max() + 1
    along, norms = _by_run(errors - (whiten @ after.lagged)[:, 0].T, errors, runs[before.rows], count)
    common = along.sum(axis=0) ** 2 / norms.sum(axis=0)
    spread = (along**2 / norms).sum(axis=0) - common
    level = SHARED_ALLOWANCE * FALSE_ALARM / before.size
    return (spread > chdtri(count - 1, 0.05)) & (common < fdtri(1, count - 1, 1 - level) * spread / (count - 1))


def _runs(series: Series) -> np.ndarray:
    return np.unique(series.trajectory, return_inverse=True)[1]


def _by_run(signal: np.ndarray, errors: np.ndarray, runs: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`[run, variable]`: the sums of `signal * errors` and of `signal**2`."""
    total = lambda values: np.array([np.bincount(runs, column, count) for column in values.T]).T
    return total(signal * errors), np.maximum(norms := total(signal**2), 0.05 * norms.mean(axis=0) + 1e-300)


def _stands_out(series: Series, groups: np.ndarray, ar: UnivariateAR) -> np.ndarray:
    """`[variable]`: whether the mean at some tick is far beyond the scatter between the runs."""
    values = Scaling.of(series.values).apply(series.values)
    means = group_means(values, groups)
    squares, counts = (values - means) ** 2, np.bincount(groups)[groups, None]
    pooled = np.nanmean(squares, axis=0) * (1 - 1 / counts) / np.mean(1 - 1 / counts)
    scatter = np.maximum(group_means(squares, groups), pooled).clip(1e-12)
    return ((counts - 1) * means**2 / scatter).max(axis=0) > 1.3 * ar.critical_value(1, groups.max() + 1)
