"""DataFrames as the fields of a record."""

# pandas types `frame[name]` as a Series or a DataFrame.
# pyright: reportArgumentType=false
import numpy as np
import pandas as pd

from ..arguments import listed, variable_names
from ..errors import InputError
from ..findings import Finding
from ._axis import DECLARED, ROW_NUMBER, STEADY, Axis, time_axes
from ._clock import grid_of
from ._keys import first_rows, groups, key_columns, labels, run_columns, widened
from ._limits import MOST_LABELS, check_record_size
from ._numbers import numbers
from ._order import in_order
from ._reading import IN_MEMORY, Reading, has_role, names_time
from ._table import Table, row_numbers


def from_frame(data: object, reading: Reading = IN_MEMORY) -> Table:
    """A frame's time, runs and variables, whether it is wide or long."""
    frame, levels, runs = _flat(data, reading)
    check_record_size(*frame.shape)
    axes = [] if reading.time is False or frame.empty else time_axes(frame, reading)
    # Row numbers in the index tell no order: they fall in a frame that its user has already turned round.
    numbers_rows = lambda axis: axis.evidence == ROW_NUMBER and not has_role(axis.columns[0], "count")
    for axis in (axis for axis in axes if not (axis.columns[0] in levels[-1:] and numbers_rows(axis))):
        try:
            table, keys = _record(frame, _checked(axis, frame, reading), levels, runs, reading)
        except InputError as error:
            if not axis.certain:
                continue
            if axis.evidence == DECLARED or pd.isna(axis.time).any() or repr(axis.columns[0]) not in str(error):
                raise
            remedy = reading.remedy("time=False", "add a column 'time'")
            raise InputError(f"{error} If it is no time, {remedy}.") from None
        steady = [other.columns[0] for other in axes if other.evidence == axis.evidence == STEADY]
        if set(steady) & set(keys):
            remedy = reading.remedy("time='name'", "name it 'time'")
            raise InputError(f"Any of {listed(steady)} could be the time. To say which, {remedy}.")
        return table
    return _record(frame, None, levels, runs, reading)[0]


def _flat(data: object, reading: Reading) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The frame with its index as columns too; those columns; and the columns that are known to be runs."""
    try:
        frame = data.to_frame(data.name or "x0") if isinstance(data, pd.Series) else pd.DataFrame(data)
    except ValueError as error:
        raise InputError(f"The record is not a table: {error}") from None
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else name for name in frame.columns]
    names = variable_names(None if names == list(range(len(names))) else names, len(names))
    index, levels, runs = frame.index, {}, [name for name in names if name.strip().lower() == "trajectory"]
    for at, level in enumerate(map(index.get_level_values, range(index.nlevels))):
        timed = level.dtype.kind in "mM" or isinstance(level, pd.PeriodIndex) or names_time(level.name)
        outer = at < index.nlevels - 1 and not timed and not has_role(level.name, "variable", "count", "day")
        timed |= level.dtype.kind == "f" and not outer and not any(map(names_time, names))
        name = "timestamp" if "time" in names else "time"
        name = name if timed and not names_time(level.name) else str(level.name or f"level {at}")
        if name not in names and (timed or outer or level.name is not None or level.dtype.kind not in "iu"):
            levels[name], runs = level, runs + [name] * (outer or name == "trajectory")
    frame = frame.set_axis(list(names), axis=1).set_axis(level)
    frame = pd.concat([pd.DataFrame(levels).set_axis(level), frame], axis=1) if levels else frame
    for keyword, name in ("time", reading.time), ("trajectory", reading.trajectory):
        if isinstance(name, str) and name not in frame:
            raise InputError(f"{keyword} names {name!r}, but the columns are {listed(frame.columns)}.")
    runs = list(dict.fromkeys(filter(None, [*runs, reading.trajectory])))
    for name in (name for name in runs if frame[name].hasnans):
        raise InputError(f"Column {name!r} is empty in {reading.place(int(frame[name].isna().argmax()))}.")
    return frame, list(levels), runs


def _checked(axis: Axis, frame: pd.DataFrame, reading: Reading) -> Axis:
    row = int(unknown.argmax()) if (unknown := pd.isna(axis.time)).any() else axis.swappable
    if row is None:
        return axis
    where = f"{reading.place(row)}: {' '.join(frame[axis.columns].iloc[row].dropna().astype(str))!r}"
    raise InputError(
        f"Column {axis.columns[0]!r} has no usable time in {where}. Times are numbers, or dates such as 2024-01-31. "
        f"If it is no time, {reading.remedy('time=False', 'rename it')}."
        if unknown.any()
        else f"The dates in column {axis.columns[0]!r} are ambiguous, as in {where}. To say whether the day is first, "
        f"{reading.remedy('dayfirst=True or dayfirst=False', 'convert the column with pandas.to_datetime')}."
    )


def _record(
    frame: pd.DataFrame, axis: Axis | None, levels: list[str], given: list[str], reading: Reading
) -> tuple[Table, list[str]]:
    """The record under one reading of the time, and the columns that tell its series apart."""
    rest = frame.drop(columns=[name for name in axis.columns if name not in given]) if axis else frame
    run = groups(frame, runs := run_columns(rest, given, axis and axis.time))
    # Without a time, a column such as "variable" still shows a long table, whose rows are then counted.
    stacked = [name for name in rest if has_role(name, "variable") and rest[name].dtype.kind == "O"]
    time = axis.time if axis else np.asarray(rest.groupby(groups(rest, runs + stacked)).cumcount()) if stacked else run
    keys = key_columns(rest.drop(columns=runs), run, time) if axis or stacked else []
    wanted = [name for name in rest if name not in (*runs, *keys, *levels)]
    chosen = [name for name in wanted if name in (reading.columns or ())]
    variables, findings = _variables(rest[chosen or wanted], reading)

    series, ordering = groups(frame, runs + keys), []
    order, time = in_order(time, series, ordering) if axis else (np.argsort(series, kind="stable"), time)
    one_series = axis and not chosen and variables.shape[1] > 1 and any(has_role(name, "value") for name in variables)
    reading = reading._replace(columns=chosen)
    if (keys or one_series) and (wide := widened(variables, frame[keys], run, time, reading)):
        variables, order, findings = wide
    else:  # the keys, if there are any, separate runs
        runs, run, variables = runs + keys, series, variables.iloc[order] if (np.diff(order) < 0).any() else variables
    findings += ordering + [f"The runs were told apart by {listed(runs)}."] * bool(run.any() and runs != given)

    values, ticks = np.empty(variables.shape), _ticks_of_index(frame.index[order], run[order])
    for start in range(0, len(values), block := 1 + 2**20 // (1 + values.shape[1])):  # pandas keeps columns apart
        values[start : start + block] = variables.iloc[start : start + block]
    table = Table(values, tuple(variables), run[order], ticks, findings=tuple(findings))
    coded = {name: labels(rest[name]) for name in rest if name not in variables and (name in runs or name not in keys)}
    few = {
        name: np.array(cells, object)[codes[order]]
        for name, (codes, cells) in coded.items()
        if len(cells) <= MOST_LABELS
    }
    table = table._replace(
        labels=few, source=order if len(order) == len(frame) and (np.diff(order) < 0).any() else None
    )
    if subject := next((name for name in runs if has_role(name, "subject")), None):
        codes, people = labels(frame[subject])
        table = table._replace(subjects=tuple(people[code] for code in codes[first_rows(run)]))
    placed = reading._replace(place=lambda row: reading.place(int(order[row])))
    return _timed(table, axis._replace(time=time[order]), placed) if axis else table, keys


def _timed(table: Table, axis: Axis, reading: Reading) -> Table:
    tick, dt, unit = grid_of(axis.time, table.trajectory, axis.columns[0], reading, axis.certain)
    findings = list(table.findings)
    if len(axis.columns) > 1 or not (names_time(axis.columns[0]) or axis.time.dtype.kind == "M"):
        findings.append(f"The time was read from {listed(axis.columns)}, and not as a variable.")
    if gaps := int(np.count_nonzero(skips := np.diff(tick)[np.diff(table.trajectory) == 0] - 1)):
        absent, step = f"{skips.sum():,} of {skips.sum() + len(tick):,} rows", unit or f"{dt:g}"
        findings.append(
            Finding(
                "gaps", f"On a grid with a step of {step}, the times skip {absent}, in {gaps:,} gap{'s' * (gaps > 1)}."
            )
        )
    return table._replace(tick=tick, time=axis.time, dt=dt, unit=unit or axis.unit, findings=tuple(findings))


def _variables(frame: pd.DataFrame, reading: Reading) -> tuple[pd.DataFrame, list[str]]:
    converted = {name: numbers(frame[name], reading) for name, kind in frame.dtypes.items() if kind.kind not in "iufb"}
    text = [name for name, column in converted.items() if column is None]
    if text and len(text) == frame.shape[1]:
        raise InputError(f"There is no column of numbers: {listed(text)} {'hold' if text[1:] else 'holds'} text.")
    kept = frame.drop(columns=text)
    for name in set(converted) - set(text):
        kept[name] = converted[name]
    found: list[str] = [Finding("left_out", f"Column {name!r} holds text, and was left out.", [name]) for name in text]
    return kept.astype(np.float64), found


def _ticks_of_index(index: pd.Index, run: np.ndarray) -> np.ndarray:
    """Row labels that mostly count up by one show where rows were dropped, as by `dropna`."""
    rises = np.diff(index.to_numpy(np.int64)) if index.dtype.kind in "iu" else np.zeros(len(run))[1:]
    if 2 * np.count_nonzero((within := rises[np.diff(run) == 0]) == 1) <= len(within) or (within == 1).all():
        return row_numbers(run)
    # Labels that start again, as after `concat`, are a break too.
    total = np.concatenate([[0], np.cumsum(np.where(rises > 0, rises, 2))])
    return total - total[np.searchsorted(run, run)]
