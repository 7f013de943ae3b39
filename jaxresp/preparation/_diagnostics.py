"""Diagnostics: what cannot be repaired, and so is only reported."""

import numpy as np

from ..findings import Finding
from ..fitting import least_squares
from ..series import Scaling, window_rows
from ._autoregression import FALSE_ALARM, UnivariateAR, sample
from ._exogeneity import planned_inputs
from ._terms import about

FEWEST_CORRELATION_TIMES = 25
SYNCHRONISED = 0.98
MOST_WINDOWS = 5_000
MOST_TERMS = 60
BLOCKS = 20


def diagnostics(ar: UnivariateAR, roots: np.ndarray, times: np.ndarray, gaps: np.ndarray) -> list[Finding]:
    """`gaps[variable]` are those that `ar` has in interpolated form."""
    free = ar.free & ~gaps
    smooth = _smooth(ar) & free
    findings = [_too_short(ar, times * free), _synchronised(ar)]
    if smooth.any() and not planned_inputs(ar).any():  # a smooth input makes smooth effects
        text = (
            "The spectrum of {} has next to no power at some frequencies, as if "
            "the values were filtered, smoothed or interpolated. A filter can reverse or fake links: use the raw "
            "values if you have them. A smooth system with no noise looks the same, and is unharmed."
        )
        findings.append(about("filtered", text, ar.series.names, smooth))
    # A linear model's errors say little about a smooth variable.
    if ar.size > 1 and (judged := free & ~smooth).any() and ar.dof > 3 * ar.size + 10:
        findings.append(_drifting(ar, *_linear_model(ar), judged, roots))
    return [finding for finding in findings if finding]


def _too_short(ar: UnivariateAR, times: np.ndarray) -> Finding | None:
    rows = len(window_rows(ar.series, 0))
    if not (short := rows < FEWEST_CORRELATION_TIMES * times).any():
        return None
    text = (
        "The record is short for {}: it spans as few as "
        f"{max(rows / times.max(), 1):.0f} correlation times, where {FEWEST_CORRELATION_TIMES} or more are needed. "
        "Weak links will be missed, and responses at long lags are uncertain."
    )
    return about("short", text, ar.series.names, short)


def _synchronised(ar: UnivariateAR) -> Finding | None:
    if ar.dof < 20:
        return None
    lagged = ar.lagged[:, :, _sample(ar)]
    lagged = lagged / np.linalg.norm(lagged, axis=2, keepdims=True).clip(1e-12)
    closest = np.abs(lagged.reshape(-1, lagged.shape[2]) @ lagged[:, -1].T).reshape(ar.size, -1, ar.size).max(1)
    closest = np.triu(np.maximum(closest, closest.T), 1) * np.outer(~ar.inputs, ~ar.inputs)
    if closest.max() < SYNCHRONISED:
        return None
    text = (
        f"Some variables are synchronised, and move almost as one: {_pairs(ar, closest, closest >= SYNCHRONISED)}. "
        "The record says little about which of them drives the other, or which one drives a third."
    )
    return Finding("synchronised", text, np.array(ar.series.names)[(closest + closest.T >= SYNCHRONISED).any(axis=0)])


def _smooth(ar: UnivariateAR) -> np.ndarray:
    """`[variable]`: whether the spectrum has holes that a damped oscillation with noise cannot give."""
    series = ar.series
    length = 128 if len(ar.rows) >= 1000 else 64 if len(ar.rows) >= 350 else 24
    ends = window_rows(series, length + 1)
    ends = ends[series.tick[ends] % (length // 2) == 1]
    if len(ends) < 7 or ar.lags < 2:
        return np.zeros(ar.size, bool)
    ends = ends[np.argsort(series.tick[ends], kind="stable")][:: 1 + len(ends) // 200]
    pieces = Scaling.of(series.values[ends]).apply(series.values[ends[:, None] - np.arange(length + 2)])
    coefficients = (np.linalg.pinv(ar.gram[:, :2, :2]) @ ar.gram[:, :2, -1:])[..., 0]
    errors = pieces[:, :-2] - coefficients[:, 0] * pieces[:, 1:-1] - coefficients[:, 1] * pieces[:, 2:]
    errors = (errors - errors.mean(axis=(0, 1))) * np.hanning(length + 2)[1:-1, None]
    power = (np.abs(np.fft.rfft(errors, axis=1)) ** 2).mean(axis=0)[1:-1] + 1e-300
    power = np.minimum(power, np.quantile(power, 0.9, axis=0))  # a line is no hole
    flatness = np.exp(np.log(power).mean(axis=0) + 0.6 / len(ends)) / power.mean(axis=0)
    holes = power.min(axis=0) < 0.25 * np.quantile(power, 0.75, axis=0)
    return (flatness < 0.88 - 0.3 / np.sqrt(len(ends))) & holes & (ar.autocorrelation > 0.3)


def _sample(ar: UnivariateAR) -> np.ndarray:
    """Some windows, in the order of time."""
    tick = ar.series.tick[ar.rows]
    chosen = sample(tick, MOST_WINDOWS)
    return chosen[np.argsort(tick[chosen], kind="stable")]


def _linear_model(ar: UnivariateAR) -> tuple[np.ndarray, np.ndarray]:
    """`[window, variable]`: each window's influence on each coefficient at lag 1, and the residuals."""
    lagged = ar.lagged[:, :, _sample(ar)]
    lags = int(np.clip(min(MOST_TERMS, lagged.shape[2] // 10) // ar.size, 1, ar.lags))
    fit = least_squares(lagged[:, :lags].swapaxes(0, 1).reshape(-1, lagged.shape[2]).T, lagged[:, -1].T, 1e-9)
    return fit.design @ fit.inverse[:, : ar.size], fit.residuals


def _drifting(
    ar: UnivariateAR, influence: np.ndarray, errors: np.ndarray, judged: np.ndarray, roots: np.ndarray
) -> Finding | None:
    """A CUSUM test of each coefficient's scores, whose scaled sums are a Brownian bridge if it is constant."""
    tick = ar.series.tick[ar.rows][_sample(ar)]
    edges = np.unique(np.searchsorted(tick, tick[np.arange(1, BLOCKS) * len(tick) // BLOCKS]))
    if len(tick) < 5 * BLOCKS or len(edges) < 4 or ar.size > 500:
        return None
    blocks = np.array([e.T @ p for e, p in zip(np.split(errors, edges), np.split(influence, edges), strict=True)])
    # The second estimate allows for scores that are correlated in time, as a linear model's are on curved dynamics.
    variance = np.maximum((errors**2).T @ influence**2, (np.diff(blocks, axis=0) ** 2).sum(axis=0) / 2)
    cusum = (blocks.cumsum(axis=0) ** 2).max(axis=0) / variance.clip(1e-300) * np.outer(judged, ~roots)
    if not (drifts := (2 * cusum > np.log(2 * ar.size**2 / FALSE_ALARM)).any(axis=1)).any():
        return None
    text = (
        "The dynamics of {} drift: the fitted weights change over the record. "
        "Links and responses are averages over it. Analyse its parts one by one."
    )
    return about("drift", text, ar.series.names, drifts)


def _pairs(ar: UnivariateAR, correlation: np.ndarray, chosen: np.ndarray, most: int = 3) -> str:
    names, pairs = ar.series.names, np.argwhere(chosen)[np.argsort(-correlation[chosen])]
    shown = [f"{names[a]!r} and {names[b]!r} (correlation of size {correlation[a, b]:.2f})" for a, b in pairs[:most]]
    return ", ".join(shown) + (f" and {len(pairs) - most} more pairs" if len(pairs) > most else "")
