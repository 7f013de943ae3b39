"""The sections that go past the mean response: seasons and labels, direct and indirect parts, and a scenario."""

import calendar
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..results import Graph, Response, Scenario, Uncertain
from ..structural import StructuralModel, total_and_direct
from ._charts import WIDTH, Chart, Ticks, chart, ticks_across
from ._words import BandedCurves, Link, Peak, peak_of

MOST_PICTURES, MOST_COLUMNS, MOST_PARTS, MOST_COURSES = 12, 60, 24, 12
# A response varies if some label's is this many standard errors from the mean, and by this share of its peak.
CLEARLY, NOTABLY = 3.5, 0.1


class Cell(NamedTuple):
    column: int
    row: int
    kind: str  # its class on the page
    shade: float
    sure: bool  # whether its band excludes zero


class Picture(NamedTuple):
    """One response, by the label of the push and the lag, with the lag at which the labels differ most."""

    cause: str
    effect: str
    cells: list[Cell]
    width: float  # of a cell
    across: Ticks
    limit: float
    highest: tuple[str, Peak]
    lowest: tuple[str, Peak]


class Parts(NamedTuple):
    link: Link
    direct: Peak
    indirect: Peak
    chart: Chart | None  # of the total and the direct part, if they differ clearly


def label_names(responses: Mapping[object, Response], seasonal: bool) -> list[str]:
    return [calendar.month_abbr[label] if seasonal and isinstance(label, int) else str(label) for label in responses]


def pictures(
    graph: Graph, mean: Response, responses: Mapping[object, Response], names: list[str], factor: float
) -> list[Picture]:
    """For the links, and the variables' own memories, that vary most clearly."""
    if not responses:
        return []
    gaps = [own - mean for own in responses.values()]
    sizes, errors = np.abs([gap.value for gap in gaps]), np.array([gap.se for gap in gaps])
    peaks = np.max([np.abs(own.value).max(axis=0) for own in responses.values()], axis=0)
    evidence = np.where(sizes > NOTABLY * peaks, sizes / errors.clip(1e-100), 0).max(axis=(0, 1))
    evidence *= graph.linked | np.eye(len(peaks), dtype=bool)
    pairs = sorted(np.argwhere(evidence > CLEARLY).tolist(), key=lambda pair: -evidence[pair[0], pair[1]])
    chosen = [{"effects": [graph.names[effect]], "causes": [graph.names[cause]]} for effect, cause in pairs]
    return [
        _picture(
            own, [BandedCurves.of(response.select(**own)).pair(0, 0) for response in responses.values()], names, factor
        )
        for own in chosen[:MOST_PICTURES]
    ]


def _picture(pair: dict[str, list[str]], curves: list[BandedCurves], names: list[str], factor: float) -> Picture:
    lags, (value, low, high) = curves[0].lags, np.array([own[1:] for own in curves]).swapaxes(0, 1)
    limit, at = np.abs(value).max(), int(np.argmax(np.ptp(value, axis=0)))
    alive = max(np.flatnonzero(np.abs(value).max(axis=0) > NOTABLY * limit)[-1] + 2, 7)
    shown = np.arange(min(alive, len(lags)))[:: -(-alive // MOST_COLUMNS)]
    cells = [
        Cell(
            column,
            row,
            "raises" if own > 0 else "lowers",
            round(abs(own) / limit, 2),
            low[row, lag] * high[row, lag] > 0,
        )
        for row in range(len(curves))
        for column, (lag, own) in enumerate(zip(shown, value[row, shown], strict=True))
    ]
    width, spacing = WIDTH / len(shown), factor * float(lags[shown[1]])
    across = ticks_across(spacing * (len(shown) - 1), spacing, lambda lag: width * (lag / spacing + 0.5))
    rows = value[:, at].argmax(), value[:, at].argmin()
    highest, lowest = ((names[row], Peak(lags[at], value[row, at], low[row, at], high[row, at])) for row in rows)
    return Picture(pair["causes"][0], pair["effects"][0], cells, round(width, 3), across, limit, highest, lowest)


def parts(model: object, curves: BandedCurves, links: list[Link], factor: float) -> list[Parts]:
    """For each link whose response the model's mean slopes reproduce."""
    links = [link for link in links if link.directed][:MOST_PARTS]
    if not isinstance(model, StructuralModel) or not links or len(model.names) < 3:
        return []
    found, steps = [], len(curves.lags) - 1
    with np.errstate(all="ignore"):
        both = total_and_direct(model, [link.pair for link in links], steps)
    banded = lambda own: BandedCurves(
        curves.lags, *Uncertain(own[0], draws=own[1:] if len(own) > 1 else None).band(0.95)
    )
    for link, (total, direct) in zip(links, both, strict=True):
        _, value, low, high = curves.pair(*link.pair)
        if (
            np.isfinite(total + direct).all()
            and (np.abs(total[0] - value) <= (high - low) / 2 + NOTABLY * abs(link.peak)).all()
        ):
            drawn = [own._replace(lags=own.lags * factor) for own in (banded(total), banded(direct))]
            indirect = peak_of(banded(total - direct))
            clear = indirect.low * indirect.high > 0 and abs(indirect.value) > NOTABLY * abs(link.peak)
            found.append(Parts(link, peak_of(banded(direct)), indirect, chart(*drawn) if clear else None))
    return found


def courses(scenario: Scenario, dt: float, factor: float) -> list[dict[str, object]]:
    """The change in each variable that is moved, and its peak."""
    table, names = scenario.to_xarray(), scenario.names
    time = np.asarray(scenario.time)
    times = time - time[0] if time.dtype.kind == "f" and scenario.trajectory is None else np.arange(len(time)) * dt
    changes = BandedCurves(times, *(table[name].to_numpy() for name in ("change", "change_low", "change_high")))
    moved = np.abs(changes.value).max(axis=0) / (changes.high - changes.low).max(axis=0).clip(1e-100)
    panels = []
    for at in np.lexsort([-moved, ~np.isin(names, scenario.held + scenario.forced)])[:MOST_COURSES]:
        own = BandedCurves(times, *(array[:, at] for array in changes[1:]))
        how = " (held)" * (names[at] in scenario.held) + " (forced)" * (names[at] in scenario.forced)
        peak = Peak(*(array[np.abs(own.value).argmax()] for array in own))
        drawn = chart(own._replace(lags=times * factor))
        panels.append({"title": names[at] + how, "kind": "model" if how else peak.verb, "chart": drawn})
    return panels
