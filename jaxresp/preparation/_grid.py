"""The cells of a field: which are used, their areas and their places."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import choice
from ..errors import InputError

if TYPE_CHECKING:
    import xarray as xr

LATITUDES = ("lat", "lats", "latitude", "nav_lat", "tlat", "degrees_north", "degree_north", "degrees_n")
LONGITUDES = ("lon", "lons", "longitude", "nav_lon", "tlong", "degrees_east", "degree_east", "degrees_e")


# Part of a grid: an array on it, or a box `{coordinate: (low, high)}`.
Region = ArrayLike | Mapping[str, Sequence[float] | slice]


class FieldGrid(NamedTuple):
    """It holds plain arrays, so that it can be stored."""

    sizes: dict[str, int]
    coordinates: dict[str, tuple[tuple[str, ...], np.ndarray, dict[str, str]]]  # dimensions, values, attributes
    cells: np.ndarray  # the flat positions of the cells in use

    @classmethod
    def of(cls, frame: "xr.DataArray", cells: np.ndarray) -> "FieldGrid":
        coordinates = {
            str(name): (
                tuple(map(str, coordinate.dims)),
                coordinate.values.astype(str) if coordinate.dtype.kind == "O" else coordinate.values,
                {key: str(value) for key, value in coordinate.attrs.items() if key in ("units", "standard_name")},
            )
            for name, coordinate in frame.coords.items()
            if coordinate.ndim
        }
        return cls({str(dim): size for dim, size in frame.sizes.items()}, coordinates, cells)

    @property
    def frame(self) -> "xr.DataArray":
        import xarray as xr

        return xr.DataArray(np.broadcast_to(0.0, tuple(self.sizes.values())), self.coordinates, tuple(self.sizes))

    def coordinate(self, names: tuple[str, ...]) -> "xr.DataArray | None":
        """The coordinate whose name, standard name or unit is among `names`."""
        for name, coordinate in self.frame.coords.items():
            labels = (name, coordinate.attrs.get("standard_name"), coordinate.attrs.get("units"))
            if any(str(label).lower() in names for label in labels):
                return coordinate
        return None

    def areas(self) -> np.ndarray:
        """`[cell]`: the product of a cell's widths, and of the cosine of its latitude if it has one."""
        frame, latitude = self.frame, self.coordinate(LATITUDES)
        areas = np.ones(len(self.cells))
        for dim in frame.dims:
            if dim in frame.coords and frame[dim].dtype.kind in "iuf" and (places := self._axis(dim)) is not None:
                areas *= self.gather(str(dim), frame[dim].copy(data=np.abs(np.gradient(places))))
        if latitude is not None:
            areas *= np.cos(np.radians(self.gather("latitude", latitude))).clip(1e-6)
        return areas

    def _axis(self, dim: Hashable) -> np.ndarray | None:
        """The places along a dimension, if they are in order."""
        places, longitude = self.frame[dim].values.astype(float), self.coordinate(LONGITUDES)
        if longitude is not None and longitude.name == dim:
            places = np.unwrap(places, period=360)
        return places if abs(np.sign(np.diff(places)).sum()) == len(places) - 1 > 0 else None

    def gather(self, name: str, values: object) -> np.ndarray:
        """`[cell]` of an array on the grid. Labelled axes may come in any order."""
        import xarray as xr

        frame = self.frame
        try:
            if isinstance(values, xr.DataArray):
                labels = {dim: frame[dim] for dim in values.indexes if dim in frame.indexes}
                values = values.squeeze([dim for dim in values.dims if dim not in frame.dims]).sel(labels)
                values = values.broadcast_like(frame).transpose(*frame.dims)
            values = np.asarray(values, float)
        except (KeyError, TypeError, ValueError):
            values = np.empty(0)
        if values.shape != frame.shape:
            raise InputError(f"{name} must be numbers on the field's own grid, whose sizes are {dict(frame.sizes)}.")
        return values.ravel()[self.cells]

    def region(self, name: str, region: Region) -> np.ndarray:
        """`[cell]`: whether it lies in a mask, or in a box given as `{coordinate: (low, high)}`."""
        if not isinstance(region, Mapping):
            return np.nan_to_num(self.gather(name, region)) != 0
        inside, longitude = np.ones(len(self.cells), bool), self.coordinate(LONGITUDES)
        for label, ends in region.items():
            choice(f"A coordinate of {name}", label, dict.fromkeys([*self.frame.dims, *self.frame.coords]))
            try:
                low, high = map(float, (ends.start, ends.stop) if isinstance(ends, slice) else ends)
            except (TypeError, ValueError):
                raise InputError(f"{name} must give {label!r} as (low, high), not {ends!r}.") from None
            places = self.gather(label, self.frame[label])
            if longitude is not None and longitude.name == label:  # eastwards, in either convention
                inside &= (places - low) % 360 <= (high - low if high >= low else (high - low) % 360)
            else:
                inside &= (places >= min(low, high)) & (places <= max(low, high))
        return inside

    def scatter(self, values: np.ndarray, dim: str, labels: Sequence[str] | np.ndarray) -> "xr.DataArray":
        """`values[label, cell]` on the grid, with NaN where it is masked."""
        import xarray as xr

        full = np.full((len(values), self.frame.size), np.nan)
        full[:, self.cells] = values
        shape, dims = (len(values), *self.frame.shape), (dim, *self.frame.dims)
        return xr.DataArray(full.reshape(shape), {**self.frame.coords, dim: labels}, dims)

    def place(self, cell: int) -> str:
        """Where a cell lies, in words."""
        latitude, longitude = self.coordinate(LATITUDES), self.coordinate(LONGITUDES)
        point = self.frame[np.unravel_index(self.cells[cell], self.frame.shape)]
        if latitude is None or longitude is None:
            at = np.unravel_index(self.cells[cell], self.frame.shape)
            labels = [self.frame[dim].values[index] for dim, index in zip(self.frame.dims, at, strict=True)]
            texts = [f"{label:.4g}" if isinstance(label, np.floating) else str(label) for label in labels]
            return " ".join(f"{dim}={text}" for dim, text in zip(self.frame.dims, texts, strict=True))
        north, east = float(point[latitude.name]), (float(point[longitude.name]) + 180) % 360 - 180
        return f"{abs(north):.4g}{'S' if north < 0 else 'N'} {abs(east):.4g}{'W' if east < 0 else 'E'}"
