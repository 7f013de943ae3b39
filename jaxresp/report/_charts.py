"""The geometry of the page's charts. The templates draw it as SVG, and escape every name."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..results import Graph
from ..series import Series, spelled
from ._words import BandedCurves, Link, number

WIDTH, HEIGHT = 200, 100
MOST_POINTS = 200
LARGEST_WHOLE_MATRIX, LARGEST_MATRIX = 24, 100

Ticks = list[tuple[float, str]]  # places, with their labels


class Chart(NamedTuple):
    """Curves in a box of `WIDTH` by `HEIGHT`."""

    lines: list[str]
    bands: list[str]
    zero: float
    across: Ticks
    up: Ticks
    mark: tuple[float, float] | None


def chart(
    *curves: BandedCurves, limits: tuple[float, float] | None = None, mark: tuple[float, float] | None = None
) -> Chart:
    """Curves of one pair each, with their bands, on common axes that include zero."""
    bottom, top = limits or (min(0, *(c.low.min() for c in curves)), max(0, *(c.high.max() for c in curves)))
    end = max(curve.lags[-1] for curve in curves)
    across = lambda lags: WIDTH * lags / end
    up = lambda values: HEIGHT * np.clip((top - values) / (top - bottom or 1), 0, 1)
    lines, bands = [], []
    for curve in curves:
        lags, value, low, high = (array[_drawn_lags(curve.value)] for array in curve)
        lines.append(_points(across(lags), up(value)))
        bands.append(_points(across(np.r_[lags, lags[::-1]]), up(np.r_[low, high[::-1]])))
    return Chart(
        lines,
        bands,
        round(float(up(0)), 1),
        ticks_across(end, curves[0].lags[1], across),
        [(round(float(up(tick)), 1), number(tick)) for tick in _ticks(bottom, top)],
        None if mark is None else (round(across(mark[0]), 1), round(float(up(mark[1])), 1)),
    )


def ticks_across(end: float, spacing: float, place: Callable[[float], float]) -> Ticks:
    return [(round(place(tick), 1), number(tick)) for tick in _ticks(0, end, least=spacing)]


def time_axis(series: Series) -> tuple[str, Ticks]:
    """What lies along a `trace`, and its ticks in percent of the width."""
    places, time = 100 * _places(series), series.time
    if np.ptp(series.trajectory):
        name, along = "run", 1 + np.unique(series.trajectory, return_inverse=True)[1]
    elif time is None or time.dtype.kind in "fiu":
        name, along = "time", series.tick * series.dt if time is None else time
    elif time.dtype.kind == "M" and np.ptp(years := time.astype("M8[Y]").astype(int)) > 3:
        name, along = "year", 1970 + years
    else:
        rows = [int(np.argmax(places >= share)) for share in (10, 50, 90)]
        return "time", [(round(places[row], 1), spelled(time[row])) for row in rows]
    ticks = _ticks(along[0], along[-1], least=0 if name == "time" else 1)
    rows = [int(np.argmax(along >= min(tick, along[-1]))) for tick in ticks]
    return name, [(round(places[row], 1), f"{tick:.10g}") for row, tick in zip(rows, ticks, strict=True)]


def _places(series: Series) -> np.ndarray:
    """`[row]`, from 0 to 1, with the runs one after another."""
    places = np.cumsum(np.diff(series.tick, prepend=series.tick[0]).clip(0))
    return places / max(places[-1], 1)


def trace(series: Series, column: int, width: int = 600, height: int = 30) -> str:
    """A path through the least and the greatest value in each unit of width, which breaks at long gaps."""
    values, place = series.values[:, column], np.rint(width * _places(series)).astype(int)
    starts = np.flatnonzero(np.diff(place, prepend=-1))
    low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    up = lambda ends: np.nan_to_num(height * (np.nanmax(high) - ends) / (np.nanmax(high) - np.nanmin(low) or 1))
    steps = np.diff(place[starts], prepend=-width)
    joined = np.r_[False, ~np.isnan(low[:-1])] & (steps <= 1.5 * np.median(steps) + 1)
    rows = zip(place[starts], up(low), up(high), joined, np.isnan(low), strict=True)
    return "".join(f"{'L' if join else 'M'}{x},{a:.1f}V{b:.1f}" for x, a, b, join, missing in rows if not missing)


def matrix(graph: Graph, links: list[Link]) -> dict[str, object]:
    """The graph as a table of effects by causes. Of many variables, only those of the best supported links."""
    shown = range(len(graph.names))
    if len(shown) > LARGEST_WHOLE_MATRIX:
        shown = sorted(list(dict.fromkeys(at for link in links for at in link.pair))[:LARGEST_MATRIX])
    place = {variable: at for at, variable in enumerate(shown)}
    weight = np.sqrt(np.log(np.maximum(np.nan_to_num(graph.strength, nan=1.2), 1)))
    heaviest = max(weight[graph.linked].max(), 1e-6)
    cells = [
        {
            "row": place[effect],
            "column": place[cause],
            "title": f"{graph.names[cause]} {'→' if graph.directed[effect, cause] else '—'} {graph.names[effect]}",
            "sign": int(graph.sign[effect, cause]),
            "directed": bool(graph.directed[effect, cause]),
            "size": round(0.45 + 0.5 * float(weight[effect, cause] / heaviest), 2),
        }
        for effect, cause in np.argwhere(graph.linked).tolist()
        if effect in place and cause in place
    ]
    return {"names": [graph.names[at] for at in shown], "cells": cells}


def _drawn_lags(value: np.ndarray) -> np.ndarray:
    """The lags to draw: all, or the extremes of each stretch of a very long curve."""
    if len(value) <= 2 * MOST_POINTS:
        return np.arange(len(value))
    stretches = np.array_split(np.arange(len(value)), MOST_POINTS)
    extremes = [lags[pick(value[lags])] for lags in stretches for pick in (np.argmin, np.argmax)]
    return np.unique([0, len(value) - 1, *extremes])


def _points(across: np.ndarray, up: np.ndarray) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across.tolist(), up.tolist(), strict=True))


def _ticks(low: float, high: float, least: float = 0.0) -> list[float]:
    """Two to five round numbers in a range."""
    if not high > low:
        return [0.0]
    rough = max((high - low) / 4.5, least)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= 0.999 * rough)
    return [step * count for count in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]
