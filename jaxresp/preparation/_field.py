"""`Field`: a movie or a gridded record, reduced to a few variables."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .. import arguments
from ..arguments import Panels
from ..errors import InputError
from ..findings import Finding
from ..series import Series, SeriesLike, as_series
from ._grid import FieldGrid, Region
from ._modes import leading_patterns

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from ..results import Response

LEAST_COVERAGE = 0.8


@dataclasses.dataclass(init=False, repr=False, eq=False)
class Field:
    """A field on a grid, as a few area-weighted modes or regions. `analyze` and `discover` take one.

    The modes are empirical orthogonal functions (EOFs): the principal components of the anomalies.

    Args:
        data: An xarray field with a dimension of time, what `read` makes of a gridded file, or an array
            `(time, y, x)`. Cells that are always NaN or never change, such as land, are masked.
        modes: How many modes. By default, those that stand out of the noise: 2 to 10, and one for 10 frames at most.
        regions: In place of modes, a name for each region, with its mask or its box `{"lat": (-5, 5), ...}`.
        mask: True for the cells to use.
        weights: Each cell's area. By default it follows from the coordinates and the latitude.
        rotate: Whether to rotate the modes (varimax), so that each lies in one place.

    Attributes:
        series: The modes' amplitudes or the regions' means, in the field's unit.
        explained: The share of the field's variance that the variables hold.
    """

    series: Series
    explained: float
    _grid: FieldGrid
    _areas: np.ndarray  # [cell]
    _patterns: np.ndarray  # [variable, cell]: from the variables to the field
    _filters: np.ndarray  # [variable, cell]: from the field to the variables

    def __init__(
        self,
        data: SeriesLike,
        *,
        modes: int | None = None,
        regions: Mapping[str, Region] | None = None,
        mask: Region | None = None,
        weights: ArrayLike | None = None,
        rotate: bool = True,
    ) -> None:
        if modes is not None and regions is not None:
            raise InputError("Give modes or regions, not both.")
        modes = None if modes is None else arguments.count("modes", modes)
        record = _gridded(data)
        grid, anomalies, mean, repairs = _usable_cells(record, mask)
        areas = grid.areas() if weights is None else grid.gather("weights", weights)
        if not (np.isfinite(areas) & (areas > 0)).all():
            raise InputError("weights must be positive in every cell that is used. Leave the others out with mask=.")
        areas = areas / areas.sum()
        if regions is None:
            patterns = leading_patterns(record, anomalies * np.sqrt(areas), modes, rotate) / np.sqrt(areas)
            peaks = np.abs(patterns * np.sqrt(areas)).argmax(axis=1)
            patterns /= patterns[np.arange(len(peaks)), peaks, None]
            names = [f"mode {number} ({grid.place(peak)})" for number, peak in enumerate(peaks, 1)]
            filters = _dual(patterns, areas)
        else:
            names, filters = _region_means(grid, regions, areas)
            patterns = _dual(filters, 1 / areas)
        self._grid, self._areas, self._patterns, self._filters = grid, areas, patterns, filters
        values = anomalies @ filters.T
        held = np.nansum((values @ (patterns * areas @ patterns.T)) * values)
        self.explained = float(held / np.nansum(np.einsum("rc,rc,c->r", anomalies, anomalies, areas)))
        kind = "regions" if regions is not None else "rotated modes" if rotate else "modes"
        finding = (
            f"The field's {len(areas):,} unmasked cells were reduced to {len(names)} area-weighted {kind}, "
            f"which hold {self.explained:.0%} of its variance."
        )
        self.series = record.replace(
            values=values if regions is None else values + filters @ mean,
            names=tuple(names),
            findings=(*record.findings, *repairs, Finding("field", finding)),
        )

    @property
    def names(self) -> tuple[str, ...]:
        return self.series.names

    @property
    def patterns(self) -> "xr.DataArray":
        """`[variable, *grid]`: how the field changes when one variable rises by 1. NaN where it is masked."""
        return self._grid.scatter(self._patterns, "variable", list(self.names))

    def project(self, pattern: str | Region) -> np.ndarray:
        """`[variable]`: the kick that a pattern gives. A pattern is a name, a box, or an array on the grid."""
        return self._filters @ self._pattern(pattern)

    def response(self, response: "Response", pattern: str | Region) -> "xr.Dataset":
        """The response to a pattern as maps `[lag, *grid]`: `value` and its standard error `se`.

        Only the part of the pattern that the variables hold is kicked. The attribute `captured` is its share.

        Args:
            response: A response of this field's variables, such as `analysis.response` or its `.cumulative()`.
            pattern: A variable's name, a box `{"lat": (-5, 5), ...}` or an array on the grid, in the field's unit.
        """
        import xarray as xr

        pattern = self._pattern(pattern)
        kick = self._filters @ pattern
        effects = arguments.positions("The response", response.effects, self.names)
        causes = arguments.positions("The response", response.causes, self.names)
        if np.abs(np.delete(kick, causes)).max(initial=0) > 1e-8 * np.abs(kick).max():
            raise InputError(f"The pattern also moves variables other than {arguments.listed(response.causes)}.")
        value, covariance = _combined(response, kick[causes])
        patterns = self._patterns[effects]
        variance = np.array([((matrix @ patterns) * patterns).sum(axis=0) for matrix in covariance])
        maps = {"value": value @ patterns, "se": np.sqrt(variance.clip(0))}
        captured = (kick @ self._patterns) ** 2 @ self._areas / (pattern**2 @ self._areas)
        return xr.Dataset(
            {name: self._grid.scatter(array, "lag", response.lags) for name, array in maps.items()},
            attrs={"quantity": response.quantity, "lag_unit": response.unit, "captured": float(captured)},
        )

    def plot(self, ax: Panels = None, *, figure: "Figure | None" = None) -> np.ndarray:
        """Draw each variable's pattern: on one of `ax`, or on new axes in `figure`.

        Returns:
            The Axes of the maps.
        """
        from ._field_plot import plot_maps

        return plot_maps(self.patterns, self.names, "pattern", ax, figure)

    def plot_response(
        self,
        response: "Response",
        pattern: str | Region,
        ax: Panels = None,
        *,
        lags: ArrayLike | None = None,
        figure: "Figure | None" = None,
    ) -> np.ndarray:
        """Draw the response to a pattern at some lags. Dots mark where it is over two standard errors from zero.

        Returns:
            The Axes of the maps.
        """
        from ._field_plot import plot_response

        return plot_response(self.response(response, pattern), lags, ax, figure)

    def __repr__(self) -> str:
        return f"Field({self._grid.sizes}, {self.explained:.0%} of its variance in {self.series})"

    def _pattern(self, pattern: str | Region) -> np.ndarray:
        if isinstance(pattern, str):
            short = [name.split(" (")[0] for name in self.names]  # "mode 2" will do
            names = short if pattern not in self.names and pattern in short else self.names
            return self._patterns[arguments.positions("pattern", pattern, names)[0]]
        grid = self._grid
        values = grid.region("pattern", pattern) if isinstance(pattern, Mapping) else grid.gather("pattern", pattern)
        values = np.where(np.isnan(values), 0.0, values)
        if not values.any() or np.isinf(values).any():
            raise InputError("The pattern must be finite, and not zero in every unmasked cell.")
        return values


def _gridded(data: SeriesLike) -> Series:
    if isinstance(data, np.ndarray) and data.ndim > 2:
        import xarray as xr

        axes = "zyx"[4 - data.ndim :] if data.ndim < 5 else [f"axis {at}" for at in range(1, data.ndim)]
        data = xr.DataArray(np.ma.filled(data.astype(float), np.nan), dims=("time", *axes))
    record = as_series(data)
    if record.field is None:
        raise InputError(f"A Field needs time and at least two more dimensions, but this is a {record}.")
    return record


def _usable_cells(record: Series, mask: Region | None) -> tuple[FieldGrid, np.ndarray, np.ndarray, list[str]]:
    """The grid, the anomalies `[row, cell]`, the cells' means, and what was repaired."""
    field = record.field
    frame = field.isel({field.dims[0]: 0}, drop=True)
    grid = FieldGrid.of(frame, np.flatnonzero(field.notnull().any(field.dims[0]).values))
    wanted = np.fmax.reduce(record.values) > np.fmin.reduce(record.values)
    wanted &= True if mask is None else grid.region("mask", mask)
    missing = np.isnan(record.values)[:, wanted]
    present = missing.sum(axis=1) < 0.5 * wanted.sum()
    covered = (~missing[present]).sum(axis=0) >= LEAST_COVERAGE * present.sum()
    if present.sum() < 4 or covered.sum() < 2:
        raise InputError(f"The field has {covered.sum()} cells that vary in {present.sum()} frames, which is too few.")
    kept = np.flatnonzero(wanted)[covered]
    anomalies, missing = record.values[:, kept], missing[:, covered]
    mean = np.mean(anomalies, axis=0, where=~missing)
    anomalies -= mean
    anomalies[missing], anomalies[~present] = 0, np.nan
    repairs = []
    if not covered.all():
        repairs.append(
            Finding(
                "masked",
                f"{(~covered).sum():,} cells lack over {1 - LEAST_COVERAGE:.0%} of their values, and were masked.",
            )
        )
    if filled := _fill(anomalies, missing & present[:, None], record):
        repairs.append(
            Finding(
                "filled", f"{filled:,} missing values in the field were filled in from their own cell's other values."
            )
        )
    return grid._replace(cells=grid.cells[kept]), anomalies, mean, repairs


def _fill(anomalies: np.ndarray, holes: np.ndarray, record: Series) -> int:
    """Interpolate in time. A cell's mean would put a spike of the season into every mode."""
    for cell in np.flatnonzero(holes.any(axis=0)):
        known = ~holes[:, cell] & ~np.isnan(anomalies[:, cell])
        anomalies[holes[:, cell], cell] = np.interp(
            record.tick[holes[:, cell]], record.tick[known], anomalies[known, cell]
        )
    return int(holes.sum())


def _region_means(
    grid: FieldGrid, regions: Mapping[str, Region], areas: np.ndarray
) -> tuple[tuple[str, ...], np.ndarray]:
    if not isinstance(regions, Mapping) or not regions:
        raise InputError("regions must map each region's name to its mask, or to a box such as {'lat': (-5, 5)}.")
    names = arguments.variable_names(regions, len(regions))
    inside = np.array([grid.region(f"Region {name!r}", region) for name, region in regions.items()])
    if not inside.any(axis=1).all():
        raise InputError(f"Region {names[np.argmin(inside.any(axis=1))]!r} has no unmasked cell.")
    return names, inside * areas / (inside @ areas)[:, None]


def _dual(vectors: np.ndarray, metric: np.ndarray) -> np.ndarray:
    """The smallest vectors whose products with `vectors` make the identity."""
    return np.linalg.pinv(vectors * metric @ vectors.T, 1e-14, hermitian=True) @ (vectors * metric)


def _combined(response: "Response", kick: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The response `[lag, effect]` to a kick of several causes, and its covariance `[lag, effect, effect]`."""
    single = dataclasses.replace(response, kick=None).mapped(lambda a: a @ kick[:, None], causes=("pattern",))
    # The variance of each sum of two effects gives their covariance, whatever the bands were made from.
    sums = np.asarray(single.mapped(lambda a: a + a.swapaxes(-1, -2), causes=response.effects).se, float) ** 2
    own = np.einsum("lee->le", sums) / 4
    return np.asarray(single.value, float)[..., 0], (sums - own[:, :, None] - own[:, None]) / 2
