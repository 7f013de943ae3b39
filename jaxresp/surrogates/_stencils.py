"""The equations that a record gives for a map, for an SDE and for a flow."""

import dataclasses
from typing import Any

import numpy as np

from ..errors import InputError
from ..series import Scaling, Series, Windows, window_rows
from ._problem import FieldProblem, stencil
from ._surrogate import Record

# The integral over one step, from the rows at its start and after it. The longer rule is of order 3, and spends its
# last weight on fast modes: it is within 2% for any that falls by up to a factor of 8 in a row.
TRAPEZOID, FOUR_ROWS = np.array([1, 1]) / 2, np.array([7, 25, -11, 3]) / 24
# Over five rows, these weights of the velocity equal these of the state, to order 8 (a compact difference).
OF_VELOCITY, OF_STATE = np.array([1, 16, 36, 16, 1]) / 70, np.array([-5, -32, 0, 32, 5]) / 84
SIXTH_DIFFERENCE = np.array([1, -6, 15, -20, 15, -6, 1]) / 924**0.5  # which keeps the variance of white noise
# A flow's equations are smoothed until measurement noise is the first share of their variance, if its pace allows.
# Above the second share, the noise in the terms themselves matters.
QUIET, NOISY = 1e-6, 1e-3
# Where a sixth difference is this share of a typical step, and is not noise, the rows are too far apart.
UNRESOLVED = 0.003


def map_problem(record: Record, table: Windows) -> FieldProblem:
    return FieldProblem("map", record, table.past, np.arange(len(table.now)), np.ones(1), table.now, table.known[:, 1:])


def sde_problem(record: Record, series: Series, blurred: bool = False) -> FieldProblem:
    """With measurement noise, each equation begins a row earlier, at a point whose error it does not share."""
    rule = FOUR_ROWS if len(window_rows(series, 3 + blurred)) >= 0.85 * record.rows else TRAPEZOID
    weights, step = np.pad(rule, (int(blurred), 0)), np.pad([-1.0, 1.0], (int(blurred), len(rule) - 2))
    return _problem("sde", record, series, weights, step, 1, np.ones(1))


def flow_problem(record: Record, series: Series, widest: int = 2**14) -> FieldProblem:
    """The weak form: the equation is averaged over a window, and the derivative is moved onto that window."""
    points = np.nan_to_num(record.scaling.apply(series.values)[:, record.driven])
    centres = window_rows(series, 6) - 3
    differences = np.abs(stencil(centres - 3, SIXTH_DIFFERENCE, len(points)) @ points)
    noise = (np.median(differences, axis=0) / 0.6745) ** 2 if len(differences) else np.zeros(points.shape[1])
    speed = (roughness(series, points, 1) - 2 * noise).clip(1e-300)
    for width in np.unique(np.geomspace(3, 2**14, 40).round().astype(int).clip(max=widest)).tolist():
        share = (noise * np.sum(np.convolve(_bell(width), OF_STATE) ** 2) / speed).max()
        if share < QUIET or _too_wide(series, points, noise, width):
            break
    if width >= 10 and share > NOISY:  # every other row serves as the instruments
        spaced = lambda weights: np.kron(np.convolve(_bell((width - 2) // 2), weights), [1, 0])[:-1]
        weights, slopes, stride = spaced(OF_VELOCITY), spaced(OF_STATE) / 2, width // 8
        probe = np.convolve(weights, [0.5, 0, 0.5], "same")
    else:
        weights, slopes = np.convolve(_bell(width), OF_VELOCITY), np.convolve(_bell(width), OF_STATE)
        stride, probe = width // 4, None
    problem = _problem("flow", record, series, weights, slopes, stride | 1, probe)
    # Leave out the equations that hold a jump or a spike, but no more than half.
    excess = np.zeros(len(points))
    excess[centres] = (differences / (6 * noise**0.5 + UNRESOLVED * speed**0.5)).max(axis=1)
    worst = stencil(problem.first, np.ones(len(weights)), len(points)) @ (excess * (excess > 1))
    problem = problem.take(np.flatnonzero(worst <= np.median(worst)))
    return dataclasses.replace(problem, blur=noise * np.sum(slopes**2))


def roughness(series: Series, points: np.ndarray, order: int, apart: int = 1) -> np.ndarray:
    """`[variable]`: the mean square of the differences of this order, between rows this far apart."""
    ends = window_rows(series, order * apart)
    ends = ends[:: 1 + len(ends) // 20_000]
    differences = np.diff(points[ends - apart * np.arange(order + 1)[:, None]], order, axis=0)[0]
    return (differences**2).sum(axis=0) / max(len(ends), 1)


def _problem(
    kind: str, record: Record, series: Series, weights: np.ndarray, slopes: np.ndarray, stride: int, probe: Any
) -> FieldProblem:
    """Equations `slopes @ rows = weights @ field(rows)`, for every `stride`-th stretch of rows."""
    first = window_rows(series, len(weights) - 1)[::stride] - (len(weights) - 1)
    if len(first) < (least := 2 * len(series.names) + 10):
        raise InputError(
            f"Too few rows for kind={kind!r}: it needs {least} stretches of {len(weights)} rows without a break, "
            f"and the record gives {len(first)}."
        )
    points = np.nan_to_num(record.scaling.apply(series.values))
    known = stencil(first, weights, len(points)) @ series.regressors
    targets = stencil(first, slopes, len(points)) @ points
    return FieldProblem(kind, record, points, first, weights, targets, Scaling.of(known).apply(known), probe)


def _bell(width: int) -> np.ndarray:
    return np.hanning(width + 2)[1:-1] / np.hanning(width + 2).sum()


def _too_wide(series: Series, points: np.ndarray, noise: np.ndarray, width: int) -> bool:
    """Whether a wider window would blur the motion itself, or would not fit in the record's runs."""
    if len(window_rows(series, 3 * width // 2 + 4)) < max(len(window_rows(series, 4)) / 2, 12 * width):
        return True
    return bool((roughness(series, points, 1, (width + 1) // 2) - 2 * noise > 0.7).any())
