"""`correlation`: how variables move together across a lag, which is not how they respond."""

from itertools import pairwise
from typing import Any

import numpy as np

from .. import arguments
from ..dynamics import AbstractSystem
from ..ensemble import Steady
from ..errors import InputError
from ..results import Response
from ..series import Scaling, Series, as_series, check_response_size, usable
from ._experiment import Grid
from ._simulate import record, simulate

BLOCKS = 32
TRAJECTORIES = 256
HORIZONS_EACH = 32


def correlation(
    source: Any,
    horizon: float,
    *,
    every: float | None = None,
    covariance: bool = False,
    duration: float | None = None,
    key: Any = None,
) -> Response:
    """The correlation of each effect at time `t + lag` with each cause at time `t`, with its errors.

    Args:
        source: A system, which is simulated in its stationary state, or a record.
        horizon: The last lag, in the unit of `dt`.
        every: The time between lags.
        covariance: Give covariances, in the variables' own units.
        duration: For a system, the length of each of 256 trajectories. By default, 32 horizons.
        key: A JAX key or an integer seed.
    """
    if isinstance(source, AbstractSystem):
        grid = Grid.of(source, horizon, every)
        every = grid.stride * grid.shown * source.dt
        length = duration or HORIZONS_EACH * horizon
        source = record(source, length, every, TRAJECTORIES, None, "auto", key, Steady.LEVELS)
        if not isinstance(source, Series):
            raise InputError("correlation cannot run under jit, vmap or grad. Take the products of simulate's values.")
    series = usable(as_series(source))
    steps, stride = arguments.time_grid("horizon", horizon, every, series.dt)
    check_response_size(steps // stride, len(series.names))
    scaling = Scaling.of(series.values)
    sums, counts = _lagged_sums(series, scaling.apply(series.values), np.arange(0, steps + 1, stride))
    if (lacking := (counts > 0).sum(axis=0).min(axis=(1, 2)) < 2).any():
        raise InputError(f"The record has too few rows that lie {np.argmax(lacking) * stride * series.dt:g} apart.")
    curve = sums.sum(axis=0) / counts.sum(axis=0)
    scatter = (sums - curve * counts) / counts.sum(axis=0) * np.sqrt(len(sums) / (len(sums) - 1))
    units = np.outer(scaling.scale, scaling.scale) if covariance else 1.0
    if not covariance:  # the variances that it is divided by have errors too
        variances = np.diagonal(scatter[:, :1], axis1=-2, axis2=-1)
        scatter = scatter - curve * (variances[..., :, None] + variances[..., None, :]) / 2
    return Response(
        curve * units,
        effects=series.names,
        causes=series.names,
        step=stride * series.dt,
        methods=("time averages",),
        scatter=scatter * units,
        unit=series.unit,
        quantity="covariance" if covariance else "correlation",
    )


def _lagged_sums(series: Series, values: np.ndarray, lags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`[block, lag, effect, cause]`: sums of products, and how many there are. No pair spans two trajectories."""
    longest, size = int(lags[-1]), values.shape[1]
    # On one line of time, a gap or the end of a trajectory becomes a run of zeros that no lag can bridge wrongly.
    rises = np.where(np.diff(series.trajectory) == 0, np.diff(series.tick).clip(max=longest + 1), longest + 1)
    place = np.concatenate([[0], np.cumsum(rises)])
    line = np.zeros((2, place[-1] + 1 + longest, size))
    line[0, place], line[1, place] = np.nan_to_num(values), ~np.isnan(values)
    blocks = int(np.clip(len(values) // (4 * longest), 4, BLOCKS))
    edges = np.linspace(0, place[-1] + 1, blocks + 1, dtype=int)
    products = [
        [line[:, begin + lag : end + lag].mT @ line[:, begin:end] for lag in lags] for begin, end in pairwise(edges)
    ]
    sums, counts = np.moveaxis(np.array(products), 2, 0)
    return sums, counts


def memory_time(system: AbstractSystem, *, key: Any = None) -> float:
    """A round time by which the correlations of a system have died away, up to about 6,000 steps."""
    every = system.dt
    while True:
        paths = simulate(system, 32 * every, every=every, trajectories=TRAJECTORIES, burn_in="auto", key=key)
        result = correlation(paths, 16 * every)
        alive = (np.abs(result.value) - 2 * result.se > 0.05).any(axis=(1, 2))
        if not alive[-4:].any() or every > 100 * system.dt:
            return float(f"{max(result.lags[alive][-1] * 1.5, 10 * system.dt):.1g}")
        every *= 4
