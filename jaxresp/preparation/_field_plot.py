"""The maps of a `Field`."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..arguments import Panels
from ..errors import InputError

MOST_MAPS = 48
SHOWN_LAGS = 6


def plot_response(maps: xr.Dataset, lags: ArrayLike | None, ax: Panels, figure: Figure | None) -> np.ndarray:
    known, count = maps["lag"].values, SHOWN_LAGS if ax is None else np.array(ax).size
    if lags is None:  # early lags closely, later ones sparsely, for as long as there is something to see
        sizes = np.nanmax(np.abs(maps["value"].values).reshape(len(known), -1), axis=1)
        last = np.clip(np.flatnonzero(sizes >= 0.1 * sizes.max())[-1], SHOWN_LAGS - 1, None)
        steps = np.arange(SHOWN_LAGS)
        at = np.maximum(np.rint(last * (steps / steps[-1]) ** 2).astype(int), steps)
        at = at[at < len(known)][:count]
    else:
        at = np.abs(known - np.reshape(lags, (-1, 1))).argmin(axis=1)
        if not np.allclose(known[at], lags):
            raise InputError(f"lags must be among the response's, 0 to {known[-1]:g} by {known[1]:g}, not {lags!r}.")
    maps, unit = maps.isel(lag=at), maps.attrs["lag_unit"]
    titles = [f"lag {lag:g}" + (f" ({unit})" if unit else "") for lag in known[at]]
    clear = (np.abs(maps["value"]) > 2 * maps["se"]) & (maps["se"] > 1e-6 * np.abs(maps["value"]).max())
    return plot_maps(maps["value"], titles, maps.attrs["quantity"], ax, figure, clear.values)


def plot_maps(
    maps: xr.DataArray,
    titles: Sequence[str],
    label: str,
    ax: Panels,
    figure: Figure | None,
    dots: np.ndarray | None = None,
) -> np.ndarray:
    """One map for each title, on one scale of colour. Masked cells are grey."""
    if maps.ndim != 3 or len(maps) > MOST_MAPS:
        raise InputError(
            f"At most {MOST_MAPS} maps of two dimensions can be drawn, and these have the sizes {dict(maps.sizes)}. "
            "Select some from field.patterns or field.response(...), and plot them with xarray."
        )
    axes = _panels(len(maps), figure) if ax is None else np.array(ax).ravel()
    if len(axes) != len(maps):
        raise InputError(f"ax must hold {len(maps)} axes, one for each map, not {len(axes)}.")
    across, up = (2, 1) if "lat" not in str(maps.dims[2]).lower() else (1, 2)
    values = maps.values.transpose(0, up, across)
    x, y = _places(maps, across), _places(maps, up)
    limit, mesh = np.nanmax(np.abs(values)) or 1.0, None
    for at, (panel, title) in enumerate(zip(axes, titles, strict=True)):
        mesh = panel.pcolormesh(x, y, values[at], cmap="RdBu_r", vmin=-limit, vmax=limit, rasterized=True)
        if dots is not None:
            every = 1 + max(len(x), len(y)) // 40
            rows, columns = np.nonzero(dots.transpose(0, up, across)[at, ::every, ::every])
            panel.scatter(x[::every][columns], y[::every][rows], s=0.8, c="0.15", linewidths=0)
        panel.set_facecolor("0.75")
        panel.set_title(title, fontsize="medium", parse_math=False)
        panel.set_xlabel(str(maps.dims[across]), parse_math=False)
        panel.set_ylabel(str(maps.dims[up]), parse_math=False)
    axes[0].figure.colorbar(mesh, ax=list(axes), label=label, aspect=30)
    return axes


def _panels(count: int, figure: Figure | None) -> np.ndarray:
    columns = min(count, 3 if count <= 9 else 4)
    rows = -(-count // columns)
    figure = plt.figure() if figure is None else figure
    figure.set(size_inches=(1 + 3 * columns, 0.2 + 2.4 * rows), layout_engine="constrained")
    return np.array([figure.add_subplot(rows, columns, at + 1) for at in range(count)])


def _places(maps: xr.DataArray, axis: int) -> np.ndarray:
    """The coordinate of an axis if it is in order, also across the date line, and otherwise its positions."""
    places = maps[maps.dims[axis]].values
    if places.dtype.kind in "iuf":
        for candidate in (places.astype(float), np.unwrap(places.astype(float), period=360)):
            if abs(np.sign(np.diff(candidate)).sum()) == len(places) - 1:
                return candidate
    return np.arange(len(places))
