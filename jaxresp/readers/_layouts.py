"""From a table as a file holds it to a record. Time that runs across the columns is first put down the rows."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..series import Reading
from ..series.labelled import Table, from_frame, from_parts, has_role, is_date, month_number, names_time

SEASON_PAIRS = ["dj", "jf", "fm", "ma", "am", "mj", "jj", "ja", "as", "so", "on", "nd"]
YEAR = re.compile(r"(?:[A-Za-z]{1,2}|y(?:ea)?r_)?((?:1[5-9]|2[01])\d\d)(?:\.0| ?[\[(].*|\*)?")  # Y1960, 1960 [YR1960]


class Sheet(NamedTuple):
    frame: pd.DataFrame
    headed: bool = True
    line_of: Callable[[int], int] | None = None  # from a row's label
    decimal: str | None = None
    notes: str = ""  # the text above and below
    findings: tuple[str, ...] = ()


def table_in(sheet: Sheet, reading: Reading) -> Table:
    names, seen, findings = [], Counter(), list(sheet.findings)
    for at, given in enumerate(sheet.frame.columns):
        name = " ".join(map(str, given)).strip() if isinstance(given, tuple) else str(given)
        seen[name := name or (f"x{at}" if at else "index") if sheet.headed else f"x{at}"] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    frame, stem = sheet.frame.set_axis(names, axis=1), "value" if names_time(reading.file) else str(reading.file)
    if reading.time is not False and (long := _by_month(frame, sheet.headed, stem) or _across(frame)):
        frame, reading = long[0], reading._replace(time=None)
        findings.append("Time runs across the table's columns.")
    elif repeated := [repr(name) for name, count in seen.items() if count > 1]:
        findings.append(f"Columns that share the name {', '.join(repeated)} were numbered.")
    # Econometric data sets give their first date as a title, such as <1960 Q1>.
    if (start := re.search(r"(?m)^\s*<(\d{4}) ?([QM])(\d\d?)>\s*$", sheet.notes)) and not any(map(names_time, frame)):
        months = (int(start[3]) - 1 + np.arange(len(frame))) * (3 if start[2] == "Q" else 1)
        frame = frame.assign(date=from_parts(int(start[1]) + months // 12, months % 12 + 1))
    if (line_of := sheet.line_of) is not None:
        reading = reading._replace(place=lambda row: f"row {row + 1} (line {line_of(frame.index[row])} of the file)")
    columns = reading.columns if sheet.headed else None
    table = from_frame(frame, reading._replace(decimal=sheet.decimal or reading.decimal, columns=columns))
    if not sheet.headed and reading.time is None and table.names and set(table.names) <= set(names):
        first = names.index(table.names[0]) * (table.time is not None)  # variables are counted without the time
        numbered = tuple(f"x{names.index(name) - first}" for name in table.names)
        table = table._replace(names=(stem,) if len(numbered) == 1 and stem != "value" else numbered)
        findings.append(f"The file has no header, so its variables are named from {table.names[0]!r} on.")
    return table._replace(findings=(*findings, *table.findings))


def _by_month(frame: pd.DataFrame, headed: bool, stem: str) -> list[pd.DataFrame]:
    """A row for each year and twelve columns of months, which means of seasons may follow. Empty for other tables."""
    for at, name in enumerate(frame.columns[:-12][: 4 if headed else 1]):
        years, columns = frame[name], list(frame.columns[at + 1 : at + 13])
        yearly = has_role(name, "year") or set(years) <= set(range(1000, 2500))
        months = [int(column) if column.isdecimal() else month_number(column) for column in columns]
        named = months == list(range(1, 13)) or [column.lower() for column in columns] == SEASON_PAIRS
        if yearly and (
            named or (not headed and len(frame) > 1 and frame.shape[1] < 15 and np.median(np.abs(np.diff(years))) == 1)
        ):
            labels = [*frame.columns[: 0 if years.is_unique else at], "year"]
            wide = frame.iloc[:, at + 1 - len(labels) : at + 13].set_axis([*labels, *range(1, 13)], axis=1)
            return [wide.melt(labels, None, "month", stem, ignore_index=False).sort_values([*labels, "month"])]
    return []


def _across(frame: pd.DataFrame) -> list[pd.DataFrame]:
    """A row for each variable, with its labels, and a column for each year or date. Empty for other tables."""
    times = {name: year[1] if year else name for name in frame if (year := YEAR.fullmatch(name)) or is_date(name)}
    if len(set(times.values())) < max(3, len(times), frame.shape[1] / 4):
        return []
    labels = frame.iloc[:, : frame.columns.get_loc(next(iter(times)))]
    words = labels.select_dtypes(exclude=["number", "datetime"])
    if words.empty or is_date(str(words.iloc[-1, 0])):
        return []
    # Quotation marks keep a heading such as TIME, in the table's corner, from being taken at its word.
    labels = labels.rename(columns=lambda name: name if has_role(name, "attribute", "subject", "run") else f'"{name}"')
    wide = pd.concat([labels, frame.loc[:, list(times)].rename(columns=times)], axis=1)
    time = "year" if wide.columns[-1].isdecimal() else "date"
    return [wide.melt(list(labels), None, time, "value" if len(frame) > 1 else words.iloc[0, 0], ignore_index=False)]
