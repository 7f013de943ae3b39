"""A curve for each ordered pair of a graph."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import xarray as xr


class PairCurves(NamedTuple):
    points: np.ndarray
    values: np.ndarray  # [point, effect, cause]

    def labelled(self, axis: str, names: tuple[str, ...]) -> "xr.DataArray":
        import xarray as xr

        coordinates = {axis: self.points, "effect": list(names), "cause": list(names)}
        return xr.DataArray(self.values, coordinates, tuple(coordinates))
