"""xarray objects as the fields of a record."""

import math
from collections.abc import Hashable
from itertools import chain

import numpy as np
import pandas as pd
import xarray as xr

from ..arguments import listed
from ..errors import InputError
from ._dates import from_parts
from ._frames import from_frame
from ._limits import check_record_size
from ._reading import IN_MEMORY, Reading, has_role, names_time
from ._table import Table


def from_xarray(data: xr.Dataset | xr.DataArray, reading: Reading = IN_MEMORY) -> Table:
    """Series along time become variables. A field on a grid gives one for each cell that has values."""
    data, time, runs = along_time(data, reading)
    data = data.squeeze([dim for dim, size in data.sizes.items() if size == 1 and dim != time], drop=True)
    times, unit = _times(data[time]) if time in data.coords else (pd.RangeIndex(data.sizes[time]), "")
    shape = {dim: data.sizes[dim] for dim in (*runs, time) if dim in data.dims}
    reading, first = Reading(time=bool(times.name) and str(times.name), file=reading.file), next(iter(data.values()))
    if first.ndim > len(set(first.dims) & set(shape)) + 1:
        table = _field(first.transpose(time, ...).load(), times, reading)
    else:
        names, values = zip(*chain(*(_columns(one, shape, len(data) > 1) for one in data.values())), strict=True)
        *runs, _ = shape
        index = pd.MultiIndex.from_product([*(data[dim].values for dim in runs), times], names=[*runs, times.name])
        table = from_frame(pd.DataFrame(np.transpose(values), index, names), reading)
    return table._replace(unit=table.unit or unit)


def along_time(data: xr.Dataset | xr.DataArray, reading: Reading) -> tuple[xr.Dataset, Hashable, list[Hashable]]:
    """The wanted variables, still unread; their dimension of time; and those of their runs."""
    data = data.to_dataset(name=data.name or "") if isinstance(data, xr.DataArray) else data
    if not (dims := list(dict.fromkeys(dim for array in data.values() for dim in array.dims))):
        raise InputError("A record needs a dimension of time, and this xarray object has no dimensions.")
    runs = [dim for dim in dims if has_role(dim, "subject", "run") or dim == reading.trajectory]
    runs = dims[:1] if dims == ["dim_0", "dim_1", "dim_2"] else runs
    dated = lambda one: one.dtype.kind in "mM" or " since " in str(one.attrs.get("units")) or _has_calendar(one)
    stamps = [name for name in data.variables if data[name].ndim == 1 and (names_time(name) or dated(data[name]))]
    stamps.sort(key=lambda name: (name != reading.time, name not in dims, not names_time(name)))
    named = [dim for dim in dims if names_time(dim) or str(dim).lower() in ("t", "frame")]
    time = next(iter([*named, *(data[name].dims[0] for name in stamps), *sorted(dims, key=runs.__contains__)]))
    bounds = {name: (one.attrs | one.encoding).get("bounds") for name, one in data.variables.items()}
    for name in [name for name in stamps if data[name].dims == (time,)][:1]:
        stamp = data[name].variable.to_base_variable()
        # A mean that is stamped with the end of its interval belongs to the interval, and not to the next.
        if bounds[name] in data.variables and np.array_equal((ends := np.sort(data[bounds[name]]))[..., -1], stamp):
            stamp = stamp.copy(data=ends[..., 0])
        data = data.drop_vars([name]).assign_coords({time: stamp})
    names = [name for name, one in data.items() if time in one.dims and one.dtype.kind in "iufb"]
    names = [name for name in names if name not in bounds.values() and not str(name).endswith(("_bnds", "_bounds"))]
    if not (names := [name for name in names if name in (reading.columns or ())] or names):
        raise InputError(f"No variable holds numbers along the dimension {time!r}.")
    data = data[names]
    runs = [dim for dim in runs if dim != time and data.sizes.get(dim, 1) > 1]
    if any(sum(size > 1 for dim, size in one.sizes.items() if dim not in (time, *runs)) > 1 for one in data.values()):
        if names[1:]:
            raise InputError(f"Of {listed(names)}, choose one field: {reading.remedy('columns=[...]', 'select it')}.")
        if runs:
            raise InputError(f"A field has one trajectory. Select one along {runs[0]!r}.")
    check_record_size(data.sizes[time], sum(one.size for one in data.values()) // max(data.sizes[time], 1))
    return data, time, runs


def _has_calendar(array: xr.DataArray) -> bool:
    return array.dtype.kind == "O" and array.size > 0 and hasattr(array.values[0], "calendar")


def _times(stamps: xr.DataArray) -> tuple[pd.Index, str]:
    """The times, and their unit if they are no dates. A model's calendar has months, but not our days."""
    if not _has_calendar(stamps):
        unit = str(stamps.attrs.get("units", "")).split(" since")[0] if stamps.dtype.kind in "iuf" else ""
        return pd.Index(stamps.values, name="year" if has_role(stamps.name, "year") else "time"), unit
    days = (stamps.values - stamps.values.min()).astype("m8[us]") / np.timedelta64(1, "D")
    if len(days) > 1 and np.abs(np.diff(days)).min() >= 27 and np.ptp(stamps.dt.day.values) <= 3:
        return pd.Index(from_parts(stamps.dt.year.values, stamps.dt.month.values), name="time"), ""
    return pd.Index(days, name="time"), "day"


def _columns(array: xr.DataArray, shape: dict[Hashable, int], prefix: bool) -> list[tuple[str, np.ndarray]]:
    """A name and a column for each label along the array's remaining dimension."""
    across = {dim: size for dim, size in array.sizes.items() if dim not in shape}
    values = array.variable.set_dims(across | shape).values.reshape(math.prod(across.values()), -1)
    for dim in across:
        labels = array[dim].values.astype(str) if dim in array.coords else [f"x{at}" for at in range(len(values))]
        return [(f"{array.name} " * prefix + str(label), row) for label, row in zip(labels, values, strict=True)]
    return [(str(array.name or "x0"), values[0])]


def _field(field: xr.DataArray, times: pd.Index, reading: Reading) -> Table:
    clock = from_frame(pd.DataFrame({"position": np.arange(len(times))}, times), reading)
    field = field.assign_coords({field.dims[0]: times.to_numpy()}) if times.dtype.kind == "M" else field
    field = (field[::-1] if clock.values[0, 0] else field).rename(field.name or None)
    values = field.values.reshape(len(times), math.prod(field.shape[1:]))
    cells = np.flatnonzero(~np.isnan(values).all(axis=0))
    places = np.column_stack(np.unravel_index(cells, field.shape[1:])).tolist()
    names = tuple(f"{field.name or 'x'}{place}" for place in places)
    return clock._replace(values=values[:, cells].astype(np.float64), names=names, field=field)
