"""Correlation times and unit roots."""

import numpy as np

from ..series import Scaling
from ._autoregression import UnivariateAR, sample

SHORTEST_RUN = 30  # tests pooled over shorter runs hold for random walks as they are
LEAST_PERSISTENCE = 0.7


def correlation_times(ar: UnivariateAR) -> np.ndarray:
    """`[variable]`, in rows: the time constant of the decay that halves the autocorrelation when it halves."""
    series, rows = ar.series, ar.rows[sample(ar.series.tick[ar.rows], 5000)]
    scaling = Scaling.of(series.values[rows])
    times, open_ = np.ones(ar.size), np.ones(ar.size, bool)
    for lag in np.unique(np.geomspace(1, len(series), 40).astype(int)):
        later = rows[rows >= lag]
        later = later[series.tick[later] - series.tick[later - lag] == lag]
        later = later[series.trajectory[later] == series.trajectory[later - lag]]
        if len(later) < len(rows) / 3 or not open_.any():
            break
        pair = scaling.apply(series.values[np.stack([later, later - lag])])
        products, squares = np.nansum(pair[0] * pair[1], axis=0), np.nansum(pair**2, axis=(0, 1)) / 2
        correlation = (products / squares.clip(1e-12)).clip(np.exp(-1), 1 - 1e-6)
        times[open_] = (lag / -np.log(correlation))[open_]
        open_ &= correlation > 0.5
    return times


def has_unit_root(ar: UnivariateAR, slow: np.ndarray | int, times: np.ndarray) -> np.ndarray:
    """`[variable]`: whether an augmented Dickey-Fuller test at about 1% cannot rule out a unit root.

    `slow` counts the terms of trend, each of which makes a random walk seem to return sooner. The test has no
    power on a smooth oscillation, which shows in its many correlation `times`.

    The statistic is `(sum(a) - 1) / se`, for the coefficients `a` of an autoregression whose order BIC chooses (Dickey
    and Fuller 1979).
    """
    count = len(ar.rows)
    if np.ptp(ar.series.tick) < SHORTEST_RUN or ar.dof < 20:
        return np.zeros(ar.size, bool)
    if 0 < (~ar.free).sum() < ar.dof / 20:  # what follows a slow input has no unit root
        ar = ar.given(ar.lagged[~ar.free, :2].reshape(-1, count).T)
    factor = ar.cholesky()
    errors = (factor[:, -1, ::-1] ** 2).cumsum(axis=1)[:, -2::-1]  # [variable, order], from order 1
    orders = np.arange(1, ar.lags + 1)
    order = np.argmin(count * np.log(errors) + np.log(count) * orders, axis=1)
    totals = np.linalg.inv(factor[:, :-1, :-1]).sum(axis=2) * (orders <= 1 + order[:, None])
    persistence = (totals * factor[:, -1, :-1]).sum(axis=1)  # the sum of the autoregression's coefficients
    variance = errors[np.arange(ar.size), order] / max(ar.dof, 1) * (totals**2).sum(axis=1)
    stationary = (persistence < 1) & ((1 - persistence) ** 2 > (11.8 + 3.7 * slow) * variance)
    stationary |= np.ptp(ar.series.tick) > (30 + 6 * slow) * times
    return ~stationary & (persistence > LEAST_PERSISTENCE) & ar.free
