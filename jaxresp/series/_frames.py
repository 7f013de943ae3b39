"""DataFrames as the fields of a record."""

from typing import Any

import numpy as np
import pandas as pd

from ..arguments import listed, variable_names
from ..errors import InputError
from ._axis import Axis, Reading, find_axis, has_role, names_time
from ._clock import grid_of
from ._dates import is_date
from ._limits import check_record_size
from ._numbers import numbers
from ._table import Table, row_numbers


def from_frame(data: Any, reading: Reading | None = None, columns: list[str] | None = None) -> Table:
    """A frame's time, runs and numbers. With `columns`, the others are not read at all."""
    reading = reading or Reading()
    frame, labels = _flat(data)
    check_record_size(*frame.shape)
    trajectory = _runs(frame, reading)
    if (np.diff(trajectory) < 0).any():
        order, place = np.argsort(trajectory, kind="stable"), reading.place
        frame, trajectory, labels = frame.take(order), trajectory[order], labels[order]
        reading = reading._replace(place=lambda row: place(int(order[row])))
    axis = find_axis(frame, trajectory, reading) if len(frame) else None
    wanted = [name for name in frame if (axis is None or name not in axis.columns) and name != "trajectory"]
    if columns is not None and set(columns) & set(wanted):
        wanted = [name for name in wanted if name in columns]
    table = _variables(frame, wanted, reading, trajectory)
    if axis is None:
        return table._replace(tick=_ticks_of_labels(labels, trajectory))
    if len(frame) > 2 and (falls := (axis.time[1:] < axis.time[:-1])[np.diff(trajectory) == 0]).any() and falls.all():
        back = np.lexsort((-np.arange(len(frame)), trajectory))
        findings = (*table.findings, "The newest row came first, so the order was reversed.")
        table, axis = (
            table._replace(values=table.values[back], findings=findings),
            axis._replace(time=axis.time[back]),
        )
        reading = reading._replace(place=lambda row, place=reading.place: place(int(back[row])))
    return _timed(table, axis, reading)


def _flat(data: Any) -> tuple[pd.DataFrame, pd.Index]:
    """A frame with names of text and with any time or run in its index as a column, and its row labels."""
    try:
        frame = data.to_frame(data.name or "x0") if isinstance(data, pd.Series) else pd.DataFrame(data)
    except ValueError as error:
        raise InputError(f"The record is not a table: {error}") from None
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else name for name in frame.columns]
    unnamed = isinstance(frame.columns, pd.RangeIndex) and frame.columns.start == 0
    names = [
        "trajectory" if name.strip().lower() == "trajectory" else name
        for name in variable_names(None if unnamed else names, len(names))
    ]
    index = frame.index
    frame = frame.set_axis(list(variable_names(names, len(names))), axis=1).reset_index(drop=True)
    for level in range(index.nlevels):
        name = _index_column(index.get_level_values(level), outer=level < index.nlevels - 1, taken=names)
        if name is not None and name not in frame:
            frame = pd.concat([pd.Series(index.get_level_values(level), name=name), frame], axis=1)
    return frame, index.get_level_values(-1)


def _index_column(level: pd.Index, outer: bool, taken: list[str]) -> str | None:
    """The name of the column that a level of the index stands for."""
    if level.name == "trajectory" or (
        level.name is not None and (names_time(level.name) or has_role(level.name, "day"))
    ):
        return str(level.name)
    if level.dtype.kind in "mM" or isinstance(level, pd.PeriodIndex):
        return "timestamp" if "time" in taken else "time"
    if outer:
        return "trajectory"
    dated = len(level) > 0 and level.dtype.kind == "O" and is_date(str(level[0]))
    return "time" if dated or (level.dtype.kind == "f" and not any(map(names_time, taken))) else None


def _runs(frame: pd.DataFrame, reading: Reading) -> np.ndarray:
    if "trajectory" not in frame:
        return np.zeros(len(frame), int)
    trajectory = pd.factorize(frame["trajectory"])[0]
    if (trajectory < 0).any():
        raise InputError(f"Column 'trajectory' is empty in {reading.place(int(np.argmin(trajectory)))}.")
    return trajectory


def _variables(frame: pd.DataFrame, wanted: list[Any], reading: Reading, trajectory: np.ndarray) -> Table:
    kinds = frame.dtypes.to_dict()
    converted = {
        name: numbers(frame[name], reading.decimal, reading.place)  # pyright: ignore[reportArgumentType]
        for name in wanted
        if kinds[name].kind not in "iufb"
    }
    text = [name for name, column in converted.items() if column is None]
    names = [name for name in wanted if name not in text]
    if text and not names:
        raise InputError(f"There is no column of numbers: {listed(text)} {'hold' if text[1:] else 'holds'} text.")
    kept: Any = frame if len(names) == frame.shape[1] else frame[names]
    for name in set(names) & set(converted):
        kept = kept.copy(deep=False)
        kept[name] = converted[name]
    plain = all(isinstance(kinds[name], np.dtype) for name in names)  # with `na_value`, pandas always copies
    values = kept.to_numpy(np.float64) if plain else kept.to_numpy(np.float64, na_value=np.nan)
    values = np.array(values, order="C", copy=None if reading.from_file else True)
    findings = tuple(f"Column {name!r} holds text, and was left out." for name in text)
    return Table(values, tuple(names), trajectory, row_numbers(trajectory), findings=findings)


def _timed(table: Table, axis: Axis, reading: Reading) -> Table:
    tick, dt, unit = grid_of(axis.time, table.trajectory, axis.label, reading.place)
    skips = np.diff(tick)[np.diff(table.trajectory) == 0] - 1
    findings = []
    if len(axis.columns) > 1:
        findings.append(f"Columns {listed(axis.columns)} tell the time, and are not variables.")
    if gaps := int(np.count_nonzero(skips)):
        absent = f"{skips.sum():,} of {skips.sum() + len(tick):,} rows"
        findings.append(f"The times skip {absent}, in {gaps:,} gap{'s' * (gaps > 1)}. Nothing is fitted across a gap.")
    return table._replace(
        tick=tick, time=axis.time, dt=dt, unit=unit or axis.unit, findings=(*table.findings, *findings)
    )


def _ticks_of_labels(labels: pd.Index, trajectory: np.ndarray) -> np.ndarray:
    """Row labels that mostly count up by one show where rows were dropped, as by `dropna`."""
    within = np.diff(trajectory) == 0
    if isinstance(labels, pd.RangeIndex) or labels.dtype.kind not in "iu" or not within.any():
        return row_numbers(trajectory)
    rises = np.diff(labels.to_numpy(np.int64))
    if np.median(rises[within]) != 1:
        return row_numbers(trajectory)
    # Labels that start again, as after `concat`, are a break too.
    total = np.concatenate([[0], np.cumsum(np.where(rises > 0, rises, 2))])
    return total - total[np.searchsorted(trajectory, trajectory)]
