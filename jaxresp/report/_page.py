"""One self-contained page. Its figures are SVG from templates, which escape every name and load quickly."""

from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import TYPE_CHECKING

import jinja2
import numpy as np

from ..results import Graph, ModelCheck, Response, Scenario, arrows, circle, ties
from ..series import Series, spelled
from ..surrogates import AbstractSurrogate
from ._charts import Chart, chart, matrix, time_axis, trace
from ._maps import field_maps
from ._questions import courses, label_names, parts, pictures
from ._words import BandedCurves, Link, call, in_plain_unit, links_of, number, span

if TYPE_CHECKING:
    import xarray as xr

LARGEST_FULL_GRID, LARGEST_SMALL_GRID = 4, 12
LARGEST_CIRCLE, MOST_ARROWS = 24, 48
MOST_PANELS, MOST_CHECKS, MOST_TRACES = 24, 4, 12


def page(
    series: Series,
    graph: Graph,
    response: Response,
    *,
    findings: Sequence[str],
    settings: Mapping[str, object],
    model: AbstractSurrogate | None = None,
    responses: Mapping[object, Response],
    scenario: Scenario | None = None,
    check: ModelCheck | None = None,
    patterns: "xr.DataArray | None" = None,
    equations: str = "",
    command: str = "",
) -> str:
    """The report. `patterns` are those of a field, `[variable, *grid]`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(number=number, span=lambda length: span(length, series))
    curves = BandedCurves.of(response)
    links = links_of(graph, curves)
    size, spread = len(graph.names), np.nanstd(series.values, axis=0)
    factor, unit = in_plain_unit(1, series)
    plain = curves._replace(lags=curves.lags * factor)
    peaks = {link.pair: (link.peak_lag * factor, link.peak) for link in links}
    kinds: dict[tuple[int, ...], str] = {link.pair: link.verb for link in links}
    panel = lambda pair: _panel(graph, pair, chart(plain.pair(*pair), mark=peaks.get(pair)), kinds)
    as_circle = size <= LARGEST_CIRCLE and len(links) <= MOST_ARROWS
    seasonal = model is not None and model.timing is not None
    labels = label_names(responses, seasonal)
    return environment.get_template("report.html").render(
        series=series,
        runs=len(np.unique(series.trajectory)),
        period=_period(series),
        findings=list(dict.fromkeys(findings)),
        links=links,
        spread=spread,
        method=graph.method,
        nodes=list(zip(graph.names, circle(size).round(3), strict=True)) if as_circle else None,
        arrows=arrows(graph) if as_circle else None,
        ties=ties(graph) if as_circle else (),
        matrix=matrix(graph, links) if links and (size > LARGEST_SMALL_GRID or not as_circle) else None,
        lag_factor=factor,
        lag_unit=unit,
        horizon=curves.lags[-1],
        full_grid=size <= LARGEST_FULL_GRID,
        panels=[
            panel(pair) for pair in (np.ndindex(size, size) if size <= LARGEST_FULL_GRID else list(peaks)[:MOST_PANELS])
        ],
        small_grid=_small_grid(graph, plain, spread, kinds) if LARGEST_FULL_GRID < size <= LARGEST_SMALL_GRID else None,
        seasonal=seasonal,
        labels=labels,
        pictures=pictures(graph, response, responses, labels, factor),
        parts=parts(model, curves, links, factor),
        curved=getattr(model, "curved", False),
        scenario=scenario,
        courses=[] if scenario is None else courses(scenario, series.dt, factor),
        maps=None if patterns is None else field_maps(patterns, series, graph, curves, links),
        check=check,
        comparisons=[] if check is None else _comparisons(graph, check, links, factor),
        equations=equations,
        traces=[(name, trace(series, at), spread[at]) for at, name in enumerate(series.names[:MOST_TRACES])],
        time_axis=time_axis(series),
        call=call(settings),
        command=command,
        versions=", ".join(f"{name} {_version(name)}" for name in ("jaxresp", "jax", "numpy")),
    )


def _period(series: Series) -> list[str]:
    if series.time is None:
        return []
    shown = {"month": "M", "quarter": "M", "year": "Y", "day": "D"}.get(series.unit)
    time = series.time.astype(f"datetime64[{shown}]") if shown and series.time.dtype.kind == "M" else series.time
    return [str(end) if end.dtype != series.time.dtype else spelled(end) for end in (time.min(), time.max())]


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # a checkout that was never installed
        return "from source"


def _panel(
    graph: Graph, pair: tuple[int, ...], drawn: Chart, kinds: Mapping[tuple[int, ...], str]
) -> dict[str, object]:
    title = f"{graph.names[pair[1]]} → {graph.names[pair[0]]}"
    return {"title": title, "kind": kinds.get(pair, "drives" if graph.linked[pair] else "unlinked"), "chart": drawn}


def _small_grid(
    graph: Graph, curves: BandedCurves, spread: np.ndarray, kinds: Mapping[tuple[int, ...], str]
) -> dict[str, object]:
    """Every pair, in standard deviations, so that one scale serves all but the diagonal."""
    standard = BandedCurves(curves.lags, *(array * spread / spread[:, None] for array in curves[1:]))
    others = ~np.eye(len(spread), dtype=bool)
    limit = float(f"{1.15 * np.abs(standard.value[:, others]).max():.2g}") or 1.0
    limits = lambda effect, cause: None if effect == cause else (-limit, limit)
    panels = [
        _panel(graph, pair, chart(standard.pair(*pair), limits=limits(*pair)), kinds)
        for pair in np.ndindex(others.shape)
    ]
    return {"limit": limit, "panels": panels}


def _comparisons(graph: Graph, check: ModelCheck, links: list[Link], factor: float) -> list[dict[str, object]]:
    """The model's and the direct response along the main links, or else of the first variables to themselves."""
    if check.direct is None:
        return []
    pairs = [link.pair for link in links] + [(at, at) for at in range(len(graph.names))]
    panels = []
    for effect, cause in pairs[:MOST_CHECKS]:
        chosen = {"causes": [graph.names[cause]], "effects": [graph.names[effect]]}
        both = [BandedCurves.of(response.select(**chosen)).pair(0, 0) for response in (check.model, check.direct)]
        drawn = chart(*(one._replace(lags=one.lags * factor) for one in both))
        panels.append(_panel(graph, (effect, cause), drawn, {(effect, cause): "model"}))
    return panels
