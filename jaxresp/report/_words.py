"""Links, spans of time and settings in words."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..results import Graph, Response
from ..series import Series

CALENDAR_UNIT = re.compile(r"(?:(\S+) )?((?:working )?day|week|month|quarter|year|hour|minute|second)s?")


class BandedCurves(NamedTuple):
    """A response `[lag, effect, cause]` with its 95% band."""

    lags: np.ndarray
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, response: Response) -> "BandedCurves":
        return cls(response.lags, np.asarray(response.value), *response.interval())

    def pair(self, effect: int, cause: int) -> "BandedCurves":
        return BandedCurves(self.lags, *(array[:, effect, cause] for array in self[1:]))


class Peak(NamedTuple):
    lag: float
    value: float
    low: float
    high: float

    @property
    def verb(self) -> str:
        return "raises" if self.low > 0 else "lowers" if self.high < 0 else "drives"


def peak_of(curve: BandedCurves) -> Peak:
    """The largest value of one pair's curve that is clearly not zero, or else the largest."""
    clear = (curve.low > 0) | (curve.high < 0)
    at = int(np.argmax(np.abs(curve.value) * (clear if clear.any() else 1)))
    return Peak(*(float(array[at]) for array in curve))


class Link(NamedTuple):
    """A link of the graph, with the peak of the response along it."""

    cause: str
    effect: str
    pair: tuple[int, int]
    directed: bool
    lag: float
    strength: float
    p_value: float
    peak_lag: float
    peak: float
    low: float
    high: float

    @property
    def verb(self) -> str:
        return Peak(*self[-4:]).verb


def links_of(graph: Graph, curves: BandedCurves) -> list[Link]:
    """The best supported first. A link without a direction appears once, the way that its response is clearer."""
    links = {}
    for effect, cause in sorted(np.argwhere(graph.linked).tolist(), key=lambda pair: -graph.score[pair[0], pair[1]]):
        link = Link(
            graph.names[cause],
            graph.names[effect],
            (effect, cause),
            bool(graph.directed[effect, cause]),
            *(float(matrix[effect, cause]) for matrix in (graph.lag, graph.strength, graph.p_value)),
            *list(peak_of(curves.pair(effect, cause))),
        )
        other = None if link.directed else links.get((cause, effect))
        if other is None or other.directed:
            links[effect, cause] = link
        elif abs(link.peak) * (other.high - other.low) > abs(other.peak) * (link.high - link.low):
            links[cause, effect] = link
    return list(links.values())


def number(value: float, error: float = 0.0) -> str:
    """Three figures, or as many decimals as show two figures of `error`."""
    if not math.isfinite(value):
        return "none"
    if error > 0 and 1e-5 < max(abs(value), error) < 1e6:
        text = f"{value:,.{min(max(1 - math.floor(math.log10(error)), 0), 7)}f}"
    else:
        text = f"{value:,.0f}" if 1000 <= abs(value) < 1e6 else f"{value:.3g}"
    return text.replace("-", "−")


def span(length: float, series: Series) -> str:
    """A length of time in the unit of `dt`, such as "3 months"."""
    count, unit = in_plain_unit(length, series)
    is_word = not series.unit or CALENDAR_UNIT.fullmatch(series.unit)  # and not a symbol, such as "ms"
    return f"{count:,.6g} {unit.removesuffix('s') if count == 1 and is_word else unit}"


def in_plain_unit(length: float, series: Series) -> tuple[float, str]:
    """Three periods of "6 hours" are 18 hours."""
    if calendar := CALENDAR_UNIT.fullmatch(series.unit):
        return length * float(calendar[1] or 1), f"{calendar[2]}s"
    return length, series.unit or ("steps" if series.dt == 1 and series.time is None else "time units")


def call(settings: Mapping[str, object]) -> str:
    keywords = "".join(f", {name}={_literal(value)}" for name, value in settings.items())
    return f"jaxresp.analyze(series{keywords})"


def _literal(value: Any) -> str:
    if type(value).__name__ == "PRNGKeyArray":
        import jax

        return f"jax.random.wrap_key_data({_literal(jax.random.key_data(value))})"
    if np.ndim(value) == 0 and hasattr(value, "item"):
        return repr(value.item())
    return f"numpy.array({value.tolist()}, {str(value.dtype)!r})" if hasattr(value, "dtype") else repr(value)
