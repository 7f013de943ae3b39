"""Tables that are not yet a row for each time and a named column for each variable."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..series.labelled import TIME_OF_DAY, from_parts, has_role, is_date, month_number, names_time, numbers
from ._options import Options
from ._text import Sheet

CALENDAR = {"month": 12, "day": 31, "hour": 24, "minute": 59}
SEASON_PAIRS = ["dj", "jf", "fm", "ma", "am", "mj", "jj", "ja", "as", "so", "on", "nd"]


def tidy(sheet: Sheet, stem: str, options: Options) -> Sheet:
    """`stem` names a variable that the file leaves unnamed."""
    if options.time is not False and (months := _month_columns(sheet)):
        return _by_month(sheet, months, stem)
    sheet = _with_distinct_names(sheet) if sheet.headed else _with_names(sheet, stem, find_time=options.time is None)
    if options.trajectory is not None:
        if options.trajectory not in sheet.frame:
            raise InputError(f"trajectory names {options.trajectory!r}, but there is no such column.")
        return sheet._replace(frame=sheet.frame.rename(columns={options.trajectory: "trajectory"}))
    return sheet if options.time is False else _with_start(_widened(_turned(sheet)))


def _noted(sheet: Sheet, finding: str, **changes: Any) -> Sheet:
    return sheet._replace(findings=(*sheet.findings, finding), **changes)


def _floats(column: Any) -> np.ndarray:
    values = column.to_numpy(float) if column.dtype.kind in "iuf" else np.full(len(column), np.nan)
    return np.where(np.isinf(values), np.nan, values)


def _are_years(values: np.ndarray) -> bool:
    return bool(np.all((values % 1 == 0) & (values > 1000) & (values < 2500)) and np.all(np.diff(values) >= 0))


def _month_columns(sheet: Sheet) -> list[int]:
    """The twelve columns of a table with a row for each year, which may go on with means of seasons."""
    frame = sheet.frame
    if not 13 <= frame.shape[1] <= 20:
        return []
    years, names = _floats(frame.iloc[:, 0]), [str(name).lower() for name in frame.columns[1:13]]
    if not sheet.headed:
        yearly = _are_years(years) and np.all(np.diff(years) > 0) and frame.shape[1] <= 14
        return list(range(1, 13)) if yearly else []
    months = [int(name) if name.isdecimal() else month_number(name) for name in names]
    named = months == list(range(1, 13)) or names == SEASON_PAIRS
    return list(range(1, 13)) if named and (has_role(frame.columns[0], "year") or _are_years(years)) else []


def _by_month(sheet: Sheet, months: list[int], stem: str) -> Sheet:
    frame: Any = sheet.frame
    line_of = sheet.line_of or (lambda label: label + 1)
    place = lambda row: f"line {line_of(frame.index[row])}"
    columns = [numbers(frame.iloc[:, at], sheet.decimal, place) for at in (0, *months)]
    if (text := next((at for at, column in enumerate(columns) if column is None), None)) is not None:
        raise InputError(f"Column {text + 1} of the table of years and months holds text.")
    years, *values = np.array(columns)
    dates = from_parts(years[:, None], np.arange(1, 13))
    tall = pd.DataFrame({0: dates.ravel(), 1: np.column_stack(values).ravel()}, index=frame.index.repeat(12))
    finding = f"{stem!r} was read from a table with a row for each year and a column for each month."
    return _noted(sheet, finding, frame=tall.set_axis(["date", "value" if names_time(stem) else stem], axis=1))


def _with_distinct_names(sheet: Sheet) -> Sheet:
    names, seen = [], Counter()
    for at, given in enumerate(map(str, sheet.frame.columns)):
        name = given or ("index" if at == 0 else f"x{at}")
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    sheet = sheet._replace(frame=sheet.frame.set_axis(names, axis=1))
    repeated = [repr(name) for name, count in seen.items() if count > 1]
    return _noted(sheet, f"Columns that share the name {', '.join(repeated)} were numbered.") if repeated else sheet


def _with_names(sheet: Sheet, stem: str, find_time: bool) -> Sheet:
    time = _leading_time(sheet.frame) if find_time and sheet.frame.shape[1] > 1 else []
    count = sheet.frame.shape[1] - len(time)
    names = [stem] if count == 1 and not has_role(stem, "date", "time", "year", "month", "count") else []
    names = names or [f"x{at}" for at in range(count)]
    finding = "The file has no header. Its columns were named " + (
        ", ".join(time + names) if count < 6 else ", ".join([*time, names[0], "...", names[-1]])
    )
    return _noted(sheet, f"{finding}.", frame=sheet.frame.set_axis(time + names, axis=1))


def _leading_time(frame: Any) -> list[str]:
    """Names for the first columns of a table without a header, where their values show that they tell the time."""
    cells = [str(cell) for cell in frame.iloc[-1, :2]]
    if is_date(cells[0]):
        return ["date", "time"] if TIME_OF_DAY.fullmatch(cells[1]) else ["date"]
    first = _floats(frame.iloc[:, 0])
    if _are_years(first) and len(first) > 2:
        names, key = ["year"], first
        for (part, most), (_, column) in zip(CALENDAR.items(), frame.iloc[:, 1:-1].items(), strict=False):
            values = _floats(column)
            if np.all(np.diff(key) > 0) or not np.all((values % 1 == 0) & (values >= 0) & (values <= most)):
                break
            names, key = [*names, part], 100 * key + values
        if np.all(np.diff(key) > 0) and (len(names) > 1 or np.median(np.diff(first)) == 1):
            return [*names, "decimal year"] if np.all(_floats(frame.iloc[:, len(names)]) // 1 == first) else names
    rises = np.diff(first) * np.sign(first[-1] - first[0])
    even = len(rises) > 8 and np.all(rises > 0) and np.mean(np.abs(rises / np.median(rises) - 1) < 0.15) > 0.85
    return ["time"] if even or TIME_OF_DAY.fullmatch(cells[0]) else []


def _turned(sheet: Sheet) -> Sheet:
    """A table with a row for each variable and a column for each year or date."""
    frame: Any = sheet.frame
    is_time = lambda name: is_date(name) or bool(re.fullmatch(r"(1[5-9]|2[01])\d\d", name))
    if frame.shape[1] < 6 or not is_time(frame.columns[-1]) or frame.dtypes.iloc[0].kind != "O":
        return sheet
    times = [name for name in frame.columns if is_time(name)]
    labels = [name for name in frame.columns if not is_time(name) and frame[name].is_unique]
    if len(times) < max(5, frame.shape[1] - 6) or not labels or is_date(str(frame.iloc[0, 0])):
        return sheet
    turned = frame.set_index(frame[labels[0]].astype(str))[times].T.infer_objects()
    turned = turned.rename_axis(index="year" if times[0].isdecimal() else "date", columns=None).reset_index()
    finding = "Time runs across the table, so its rows were read as the variables."
    return _noted(sheet, finding, frame=turned, line_of=None)


def _widened(sheet: Sheet) -> Sheet:
    """A long table of time, name and value."""
    frame: Any = sheet.frame
    if frame.shape[1] != 3 or "trajectory" in frame:
        return sheet
    times = [name for name in frame if names_time(name)]
    keys = [name for name in frame if name not in times and frame[name].dtype.kind == "O"]
    if len(times) != 1 or len(keys) != 1 or has_role(keys[0], "month", "quarter", "hour"):
        return sheet
    if frame[times[0]].head(10_000).is_unique and frame[times[0]].is_unique:
        return sheet
    if frame.duplicated([*times, *keys]).any() or frame[times[0]].nunique() > 0.75 * len(frame):
        return sheet
    wide = frame.pivot(index=times[0], columns=keys[0]).droplevel(0, axis=1)
    longest_first = frame.iloc[np.argsort(-frame.groupby(keys[0])[keys[0]].transform("size").to_numpy(), kind="stable")]
    wide = wide.loc[longest_first[times[0]].unique(), frame[keys[0]].unique()].rename_axis(columns=None).reset_index()
    return _noted(sheet, f"Each name in column {keys[0]!r} was read as a variable.", frame=wide, line_of=None)


def _with_start(sheet: Sheet) -> Sheet:
    """The first date in a title of its own, such as <1960 Q1>, as econometric data sets have it."""
    start = re.search(r"(?m)^\s*<(\d{4}) ?([QM])(\d\d?)>\s*$", sheet.notes)
    if start is None or any(map(names_time, sheet.frame.columns)):
        return sheet
    months = (int(start[3]) - 1 + np.arange(len(sheet.frame))) * (3 if start[2] == "Q" else 1)
    return sheet._replace(frame=sheet.frame.assign(date=from_parts(int(start[1]) + months // 12, months % 12 + 1)))
