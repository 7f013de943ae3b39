"""`Series`: a record of several variables, in one or more runs, on a regular grid of time."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, cast

import numpy as np

from .. import arguments
from ..errors import InputError
from ..findings import Finding
from ._missing import mask_missing_codes
from ._table import Table, from_arrays, join_runs

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from numpy.typing import ArrayLike


class HasSeries(Protocol):
    """A result that carries a record, such as a `Field`."""

    @property
    def series(self) -> "Series": ...


# Whatever makes a record. A mapping holds columns, and a sequence rows or runs.
SeriesLike: TypeAlias = (
    "Series | HasSeries | ArrayLike | pd.DataFrame | xr.Dataset | Mapping[str, object] | Sequence[object]"
)


class Series:
    """A record. NaN means missing, and no window ever crosses a gap or the end of a trajectory.

    Args:
        data: An array `(time, variable)`, `(trajectory, time, variable)` or `(subject, trial, time, variable)`,
            a list of runs, a DataFrame or an xarray object. In a DataFrame, wide or long, the time is found in
            the index or the columns, and columns such as `trajectory`, `subject` and `trial` separate runs.
            An xarray field gives a variable for each cell that is not masked.
        names: The variables' names. By default those of the data, or x0, x1, ...
        dt: The time between rows. By default it is read from the data's times, or is 1.
        missing: The values that mean missing. By default, codes such as -999 where they lie far outside
            a column's other values.

    Attributes:
        values: `[row, variable]`, in float64, with the trajectories one after another.
        trajectory: `[row]`, the number of each row's run.
        subjects: The label of each run's subject, so a row's is `subjects[trajectory[row]]`; or None.
        labels: The columns of text that have a few different values, each as `[row]`, which `by=` can name.
        source: `[row]`, each row's place in the table that it came from, if the rows had to be sorted.
        tick: `[row]`, each row's place on the grid of its run. It jumps at a gap.
        time: `[row]`, the times or dates as they were given, if they were.
        unit: The name of the unit of `dt` for a record with dates, such as "month".
        regressors: `[row, term]`, known functions of time, such as trends, that every fit allows for.
        baseline: `[row, variable]`, what `prepare` took out of the values, if anything. `given` has it put back.
        unit_roots: The variables with a unit root. Tests give them one more lag, untested (Toda and Yamamoto 1995).
        inflation: How much each run's own level, drift or cycle has raised the variance of a fit.
        prepared: Whether `prepare` has already set the three attributes above.
        findings: What was noticed or repaired in the record, as sentences.
        field: The xarray field that the record was made from, with time first, if it was.
    """

    values: np.ndarray
    names: tuple[str, ...]
    dt: float
    unit: str
    trajectory: np.ndarray
    subjects: tuple[object, ...] | None = None
    labels: Mapping[str, np.ndarray] = {}
    source: np.ndarray | None = None
    tick: np.ndarray
    time: np.ndarray | None
    regressors: np.ndarray
    baseline: np.ndarray | None = None
    unit_roots: tuple[str, ...] = ()
    inflation: float = 1.0
    prepared: bool = False
    findings: tuple[str, ...]
    field: Any

    def __init__(
        self,
        data: SeriesLike,
        *,
        names: Iterable[str] | None = None,
        dt: float | None = None,
        missing: Iterable[float] | None = None,
    ) -> None:
        record = _unwrapped(data)
        if isinstance(record, Series):
            self._set(**vars(record))
        else:
            self._load(table_of(record))
        if names is not None:
            self._set(names=arguments.variable_names(names, len(self.names)))
        if dt is not None and arguments.positive("dt", dt) != self.dt:
            self._set(dt=float(dt), unit="", time=None)
        if missing is not None or not isinstance(record, Series):
            self._check_values(missing)

    def _load(self, table: Table) -> None:
        rows, size = table.values.shape
        if rows == 0 or size == 0:
            raise InputError(f"The record is empty: it has {rows} rows and {size} columns of numbers.")
        findings = tuple(text if isinstance(text, Finding) else Finding("layout", text) for text in table.findings)
        self._set(**table._replace(findings=findings)._asdict(), regressors=np.empty((rows, 0)))

    def _check_values(self, missing: Iterable[float] | None) -> None:
        values, findings = mask_missing_codes(self.values, self.names, missing)
        if np.isinf(values).any():
            row, column = np.argwhere(np.isinf(values))[0]
            raise InputError(
                f"Column {self.names[column]!r} is infinite in row {row + 1}. Write NaN for a missing value."
            )
        self._set(values=values, findings=self.findings + findings)

    def _set(self, **fields: object) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                value = value.view()
                value.flags.writeable = False
            object.__setattr__(self, name, value)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A Series is immutable. Use series.replace(...).")

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        runs = len(np.unique(self.trajectory))
        return (
            f"Series({len(self)} rows{f' in {runs} trajectories' if runs > 1 else ''}, "
            f"dt={f'{self.dt:g} {self.unit}'.strip()}, variables {arguments.listed(self.names)})"
        )

    @property
    def given(self) -> np.ndarray:
        return self.values if self.baseline is None else self.values + self.baseline

    def replace(self, **fields: object) -> "Series":
        """A copy with other values for some attributes."""
        other = copy.copy(self)
        other._set(**({"field": None, "baseline": None} if "values" in fields else {}) | fields)
        return other

    def select(self, columns: str | Iterable[str]) -> "Series":
        """The named variables, in that order."""
        kept = arguments.positions("columns", columns, self.names)
        baseline = None if self.baseline is None else self.baseline[:, kept]
        return self.replace(values=self.values[:, kept], names=tuple(self.names[at] for at in kept), baseline=baseline)

    def take(self, rows: np.ndarray) -> "Series":
        """Some of the rows. Those left out become gaps."""
        return self.replace(
            values=self.values[rows],
            trajectory=self.trajectory[rows],
            tick=self.tick[rows],
            time=None if self.time is None else self.time[rows],
            regressors=self.regressors[rows],
            source=None,
            baseline=None if self.baseline is None else self.baseline[rows],
            labels={name: own[rows] for name, own in self.labels.items()},
        )

    def to_frame(self) -> "pd.DataFrame":
        """One column for each variable, indexed by time, after `subject` and `trajectory` if there are such."""
        import pandas as pd

        index = pd.Index(self.tick * self.dt if self.time is None else self.time, name="time")
        frame = pd.DataFrame(self.values, index=index, columns=pd.Index(self.names), copy=True)
        if len(self) and self.trajectory[-1] != self.trajectory[0]:
            frame.insert(0, "trajectory", self.trajectory)
        if self.subjects is not None:
            frame.insert(0, "subject", np.array(self.subjects, object)[self.trajectory], allow_duplicates=True)
        return frame


def as_series(data: SeriesLike) -> Series:
    """The record that `data` is or makes."""
    return data if isinstance(data, Series) else Series(data)


def _unwrapped(data: object) -> object:
    """The record that a result of ours carries, such as a field's modes."""
    return getattr(data, "series", data) if _library(data) == "jaxresp" else data


def table_of(data: object) -> Table:
    data = _unwrapped(data)
    if isinstance(data, Table):
        return data
    if isinstance(data, Series):
        return Table(*(getattr(data, name) for name in Table._fields))
    if (
        isinstance(data, list | tuple)
        and data
        and isinstance(data[0], list | tuple)
        and any(map(_library, data[0][:1]))
    ):
        return join_runs([_of_subject(table_of(runs), subject) for subject, runs in enumerate(data)])
    if isinstance(data, list | tuple) and data and _library(data[0]):
        return join_runs([table_of(run) for run in data])
    if _library(data) == "xarray":
        from ._xarray import from_xarray

        return from_xarray(cast("xr.Dataset", data))
    if _library(data) == "pandas":
        from ._frames import from_frame

        return from_frame(data)
    return from_arrays(data)


def _of_subject(table: Table, subject: int) -> Table:
    return table._replace(subjects=(subject,) * (table.trajectory[-1] + 1))


def _library(data: object) -> str | None:
    """What reads this kind of data. Told by module names, so that plain arrays never load pandas or xarray."""
    if isinstance(data, dict) or (isinstance(data, np.ndarray) and data.dtype.names):
        return "pandas"
    modules = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next((module for module in modules if module in ("pandas", "xarray", "jaxresp")), None)
