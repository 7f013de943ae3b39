"""A field's patterns and responses as small images."""

import base64
import io
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..results import Graph
from ..series import Series
from ._words import BandedCurves, Link, number, span

if TYPE_CHECKING:
    import xarray as xr

BLUE, WHITE, ORANGE, MASKED = (23, 105, 170), (255, 255, 255), (200, 80, 10), (190, 190, 190)
MOST_PATTERNS, MOST_KICKS, MOST_PIXELS = 24, 2, 400


class MapImage(NamedTuple):
    title: str
    image: str
    shape: tuple[int, int]
    extent: str


class MapRow(NamedTuple):
    """Maps that share one scale of colour, from `-limit` to `limit`."""

    title: str
    limit: str
    maps: list[MapImage]


def field_maps(
    patterns: "xr.DataArray", series: Series, graph: Graph, curves: BandedCurves, links: list[Link]
) -> list[MapRow]:
    """The patterns, and then how the field evolves after a kick to each of the main causes."""
    patterns = patterns.sel({patterns.dims[0]: list(graph.names)})
    result = [_maps("", dict(zip(graph.names[:MOST_PATTERNS], patterns, strict=False)))]
    for cause in list(dict.fromkeys(link.pair[1] for link in links))[:MOST_KICKS] or [0]:
        peak = next((link.peak_lag for link in links if link.pair[1] == cause), curves.lags[1])
        at = int(np.searchsorted(curves.lags, peak))
        lags = sorted({0, max(at // 2, 1), max(at, 2), max(2 * at, 3)} & set(range(len(curves.lags))))
        frames = {
            f"after {span(curves.lags[lag], series)}" if lag else "the push": patterns[0].copy(
                data=np.tensordot(curves.value[lag, :, cause], patterns.values, 1)
            )
            for lag in lags
        }
        result.append(_maps(graph.names[cause], frames))
    return result


def _maps(title: str, frames: dict[str, "xr.DataArray"]) -> MapRow:
    limit = max(float(np.nanmax(np.abs(frame.values))) for frame in frames.values()) or 1.0
    return MapRow(title, number(limit), [_map(name, frame, limit) for name, frame in frames.items()])


def _map(title: str, frame: "xr.DataArray", limit: float) -> MapImage:
    from PIL import Image

    notes = []
    while frame.ndim > 2:  # a volume shows the level at which the pattern is strongest
        level = frame.dims[0]
        at = int(np.nansum(frame.values.reshape(len(frame), -1) ** 2, axis=1).argmax())
        notes.append(f"{level} {frame[level].values[at]}")
        frame = frame[at]
    if str(frame.dims[0]).lower().startswith(("lon", "x")) and str(frame.dims[1]).lower().startswith(("lat", "y")):
        frame = frame.T
    up, across = frame.dims
    if up in frame.coords and frame[up].values[0] < frame[up].values[-1]:  # north is up; an image starts at the top
        frame = frame[::-1]
    for dim in (across, up):
        ends = frame[dim].values[[0, -1]]
        notes.append(
            f"{dim} {' to '.join(map(number, sorted(ends) if dim == up else ends))}"
            if ends.dtype.kind in "iuf"
            else str(dim)
        )
    stride = -(-max(frame.shape) // MOST_PIXELS)
    share = frame.values[::stride, ::stride] / limit
    colours = np.stack([np.interp(share, (-1, 0, 1), ends) for ends in zip(BLUE, WHITE, ORANGE, strict=True)], axis=-1)
    colours[np.isnan(share)] = MASKED
    file = io.BytesIO()
    Image.fromarray(colours.round().astype(np.uint8)).save(file, "png")
    return MapImage(title, base64.b64encode(file.getvalue()).decode(), share.shape, ", ".join(notes))
