"""`Scenario`: the course of a system under an intervention."""

import html
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

import equinox as eqx
import jax.core
import numpy as np

from .. import arguments, storage
from ..arguments import Panels
from ..arrays import Array
from ..dynamics import expand_names
from ._bands import Uncertain

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

SHOWN_VARIABLES = 12


class Scenario(eqx.Module):
    """The mean of each variable under an intervention, and its change from the same run without one.

    Attributes:
        courses: `[time, variable, 2]`: the value and the change, in the user's units.
        time: `[time]`, from 0, or for a counterfactual the record's own times.
        scatter: `[group, time, variable, 2]`, deviations whose squares sum to the sampling variance.
        draws: `[draw, time, variable, 2]`, the courses under draws of a fit's parameters.
        trajectory: `[time]`, the run of each row, for a record that has several.
        status: A `Status`. A plain call raises instead, so this matters under `jit`, `vmap` and `grad`.
        findings: What a reader of the result should know, as sentences.
    """

    courses: Array
    time: Array
    names: tuple[str, ...] = eqx.field(static=True)
    held: tuple[str, ...] = eqx.field(static=True, default=())
    forced: tuple[str, ...] = eqx.field(static=True, default=())
    scatter: Array = None
    draws: Array = None
    trajectory: Array = None
    status: Array = 0
    unit: str = eqx.field(static=True, default="")
    findings: tuple[str, ...] = eqx.field(static=True, default=())

    @property
    def value(self) -> Array:
        """`[time, variable]`."""
        return self.courses[..., 0]

    @property
    def change(self) -> Array:
        """`[time, variable]`."""
        return self.courses[..., 1]

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """A row for each time and variable. The bands are those of the mean, and not the spread of single paths."""
        import pandas as pd

        runs = {} if self.trajectory is None else {"trajectory": self.trajectory}
        keys = {name: np.repeat(own, len(self.names)) for name, own in (runs | {"time": self.time}).items()}
        keys["variable"] = np.tile(np.array(self.names, object), len(self.time))
        return pd.DataFrame(keys | {name: own.ravel() for name, own in self._columns(level).items()})

    def to_xarray(self, level: float = 0.95) -> "xr.Dataset":
        """The columns of `to_frame`, as `(time, variable)`."""
        import xarray as xr

        runs = {} if self.trajectory is None else {"trajectory": ("time", self.trajectory)}
        arrays = {name: (("time", "variable"), own) for name, own in self._columns(level).items()}
        return xr.Dataset(arrays, {"time": np.asarray(self.time), "variable": list(self.names)} | runs)

    def plot(self, ax: Panels = None, *, variables: Iterable[str] | None = None, level: float = 0.95) -> Panels:
        """Draw each variable with its band, beside its course without the intervention, on axes that it returns."""
        from ._response_plot import plot_courses

        places = arguments.positions("variables", expand_names(variables or self.names, self.names), self.names)
        columns = {name: own[:, places] for name, own in self._columns(level).items()}
        mark = lambda name: name + " (held)" * (name in self.held) + " (forced)" * (name in self.forced)
        in_order = self.trajectory is None and np.asarray(self.time).dtype != object
        across = np.asarray(self.time) if in_order else np.arange(len(self.time))
        label = "row" if not in_order else f"time ({self.unit})" if self.unit and across.dtype.kind != "M" else "time"
        return plot_courses(across, columns, [mark(self.names[at]) for at in places], label, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Store it in a file that `jaxresp.load` reads."""
        storage.save(path, self)

    def __repr__(self) -> str:
        if isinstance(self.courses, jax.core.Tracer) or self.courses.ndim != 3:
            return f"{self._title()}, of shape {self.value.shape}"
        table = self._peaks().to_string(index=False, float_format="{:.4g}".format)
        return "\n".join([self._title(), *self.findings, "The largest changes:", table])

    def _repr_html_(self) -> str | None:
        if self.courses.ndim != 3:
            return None
        notes, table = " ".join([*self.findings, "The largest changes:"]), self._peaks()
        table = table.to_html(index=False, float_format="{:.4g}".format)
        return f"<b>{html.escape(self._title())}</b><p>{html.escape(notes)}</p>{table}"

    def _title(self) -> str:
        parts = [f"{arguments.listed(names)} {how}" for how, names in (("held", self.held), ("forced", self.forced))]
        return f"Scenario with {' and '.join(part for part in parts if part[0] != ' ') or 'no intervention'}"

    def _peaks(self) -> "pd.DataFrame":
        frame = self.to_frame()
        return frame.loc[frame["change"].abs().groupby(frame["variable"], sort=False).idxmax()].head(SHOWN_VARIABLES)

    def _columns(self, level: float) -> dict[str, np.ndarray]:
        band = np.moveaxis(np.array(Uncertain(self.courses, self.scatter, self.draws).band(level)), -1, 0)
        names = "value", "low", "high", "change", "change_low", "change_high"
        return dict(zip(names, np.concatenate(band), strict=True))
