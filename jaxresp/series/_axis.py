"""Which columns of a table are its time."""

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..errors import InputError
from . import _dates as dates
from ._numbers import numbers

# What a column's name says about it, in lower case and without its unit.
ROLES = {
    "date": "dates?|date ?time|time ?stamp|datum|fecha|mess datum|observation date|yyyymm(dd(hh)?)?|year ?month",
    "time": "times?|zeit|temps|tiempo|tempo|tijd|valid time|elapsed( time)?",
    "year": "years?|yr|yyyy|yy|jahr|ann[eé]e|a[ñn]o|anno|jaar|dec(imal)? ?(year|date)|year ?frac(tion)?|decimal",
    "month": "months?|mon|mo|mn|mm|monat|mois|mes|mese|seas|season",
    "quarter": "quarter|qtr|quartal",
    "day": "days?|dy|dd|da|tag|jour|d[ií]a",
    "day of year": "doy|day ?of ?year|yday|jday|julian day",
    "hour": "hours?|hr|hh|stunde|heure|hora",
    "minute": "minutes?|min|mi|mm|mn",
    "second": "seconds?|secs?|ss",
    "count": r"t|week|step|time ?step|index|samples?|frame|scan|obs|record|x value|m?jd|rownames|unnamed: 0|",
}
ANY_ROLE = re.compile("|".join(ROLES.values()))
UNITS = "s|secs?|seconds|ms|[uµμ]s|ns|ps|fs|min|minutes|h|hr|hours|d|days|yr|years"
# Each part's range, and its length in seconds.
CLOCK_PARTS = {"hour": (0, 24, 3600), "minute": (0, 59, 60), "second": (0, 60, 1)}
CALENDAR_WORDS = ("year", "month", "day", "doy", "hour", "minute", "decimal date", "decimal year", "decimal")


class Axis(NamedTuple):
    time: np.ndarray
    label: str
    columns: tuple[str, ...] = ()  # all that tell the time, and so are no variables
    unit: str = ""


class Reading(NamedTuple):
    """How to read a table's cells, and how to name a row in a message."""

    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    time: str | bool | None = None
    dayfirst: bool | None = None
    decimal: str | None = None
    from_file: bool = False  # then nobody else holds the frame, and its dates may begin with the newest


def has_role(label: object, *roles: str) -> bool:
    return not _roles(str(label)).isdisjoint(roles)


@functools.lru_cache(4096)
def _roles(label: str) -> frozenset[str]:
    name = _name_and_unit(label)[0]
    if label == "T" or not ANY_ROLE.fullmatch(name):  # T is a temperature
        return frozenset()
    return frozenset(role for role, names in ROLES.items() if re.fullmatch(names, name))


def names_time(label: object) -> bool:
    return has_role(label, "date", "time", "year") or _name_and_unit(label)[0] == "month"


def find_axis(frame: Any, trajectory: np.ndarray, reading: Reading) -> Axis | None:
    """The time of each row, from one column or from several, such as year, month and day."""
    label = reading.time if isinstance(reading.time, str) else _time_column(frame, trajectory)
    if reading.time is False or label is None:
        return None
    if label not in frame:
        raise InputError(f"time names {label!r}, but the columns are {', '.join(map(repr, frame.columns[:12]))}.")
    time = _times(frame[label], trajectory, reading)
    used, unit = [label], _name_and_unit(label)[1]
    if frame[label].dtype.kind == "m" or _holds(frame[label], dates.TIME_OF_DAY):
        unit = "s"
    if time.dtype.kind != "M" and has_role(label, "year"):
        time, unit = _from_calendar(time, frame, trajectory, used, reading), "year"
    if time.dtype.kind == "M":
        time = _with_clock(time, frame, trajectory, used, reading)
    if (unknown := pd.isna(time)).any():
        row = int(np.argmax(unknown))
        cells = " ".join(str(frame[name].iloc[row]) for name in used if pd.notna(frame[name].iloc[row]))
        raise InputError(
            f"Column {label!r} has no usable time in {reading.place(row)}: {cells!r}. "
            "Times are numbers, or dates such as 2024-01-31. If it is no time, rename it or use read(..., time=False)."
        )
    if time.dtype.kind == "M":
        used += [name for name in frame if name not in used and _name_and_unit(name)[0] in CALENDAR_WORDS]
    counters = [name for name in frame if name not in used and has_role(name, "count", "time", "date")]
    used += [name for name in counters if _counts(frame[name], trajectory)]
    return Axis(time, label, tuple(used), unit)


def _name_and_unit(label: object) -> tuple[str, str]:
    text = str(label).strip()
    match = re.fullmatch(rf"(?i)(.+?)(?:[_ ]*[(\[]([^)\]]*)[)\]]|[_ /]+({UNITS}|utc))", text)
    name, unit = (match[1], match[2] or match[3] or "") if match else (text, "")
    return re.sub(r"[\s_./-]+", " ", name.lower()).strip(), unit if re.fullmatch(UNITS, unit) else ""


def _time_column(frame: pd.DataFrame, trajectory: np.ndarray) -> str | None:
    tests: tuple[Callable[[Any], bool], ...] = (
        lambda column: _holds(column, dates.DATE) and names_time(column.name),
        lambda column: _holds(column, dates.DATE),
        lambda column: has_role(column.name, "date", "time") and _rises(column, trajectory),
        lambda column: has_role(column.name, "year") and _is_numeric(column) and column.nunique() > 1,
        lambda column: has_role(column.name, "year") and any(has_role(name, "month", "day of year") for name in frame),
        lambda column: has_role(column.name, "date", "time", "year") or column.dtype.kind == "m",
        lambda column: _holds(column, dates.TIME_OF_DAY),
        # These names could also be those of variables, so the values must agree.
        lambda column: _name_and_unit(column.name)[0] == "t" and _rises(column, trajectory),
        lambda column: has_role(column.name, "count") and _counts(column, trajectory),
        lambda column: _rises(column, trajectory, share=0.999) and _counts(column, trajectory),
    )
    # Only text and named columns can be the time, which keeps wide tables quick.
    columns = [frame[name] for name, kind in frame.dtypes.items() if kind.kind not in "iufb" or has_role(name, *ROLES)]
    found = (str(one.name) for test in tests for one in columns if one.name != "trajectory" and test(one))
    return next(found, None) or _steady_column(frame, trajectory)


def _steady_column(frame: Any, trajectory: np.ndarray) -> str | None:
    """The first column of numbers that rises or falls in even steps, whatever its name."""
    head = frame.iloc[: min(9, np.searchsorted(trajectory, 1))].select_dtypes("number")
    head = head.select_dtypes(exclude="complex").drop(columns="trajectory", errors="ignore")
    with np.errstate(invalid="ignore"):
        signs = np.sign(np.diff(head.to_numpy(float, na_value=np.nan), axis=0)).sum(axis=0)
    for name, sign in zip(head.columns, signs, strict=True):
        if abs(sign) == 8 and _rises(column := frame[name] * sign, trajectory, 0.999) and _counts(column, trajectory):
            return name
    return None


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _holds(column: pd.Series, spelling: re.Pattern[str]) -> bool:
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return spelling is dates.DATE
    cells = [] if _is_numeric(column) else column.iloc[:20].dropna().tolist()
    return 2 * sum(bool(spelling.fullmatch(str(cell).strip())) for cell in cells) > len(cells)


def _rises(column: pd.Series, trajectory: np.ndarray, share: float = 0.9) -> bool:
    if not _is_numeric(column) or np.isinf(column).any():
        return False
    rises = np.diff(column.to_numpy(float, na_value=np.nan))[np.diff(trajectory) == 0] > 0
    return len(rises) > 0 and bool(rises.mean() > share)


def _counts(column: Any, trajectory: np.ndarray) -> bool:
    """Whether it rises in even steps, as a price index does not."""
    if not _rises(column, trajectory):
        return False
    rises = np.diff(column.to_numpy(float, na_value=np.nan))[np.diff(trajectory) == 0]
    return bool(np.mean(np.abs(rises - np.median(rises)) < 0.1 * np.median(rises)) > 0.7)


def _times(column: Any, trajectory: np.ndarray, reading: Reading) -> np.ndarray:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        # Days keep their local dates. Shorter steps are counted in UTC, which has no summer time.
        daily = column.dt.tz is None or (column == column.dt.normalize()).all()
        return (column.dt.tz_localize(None) if daily else column.dt.tz_convert(None)).to_numpy("datetime64[us]")
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(np.float64)
    if _holds(column, dates.DATE):
        return dates.dates_from_text(column, trajectory, reading.dayfirst, reading.place)
    if _holds(column, dates.TIME_OF_DAY):
        seconds = dates.seconds_of_day(column)
        midnights = np.diff(seconds, prepend=seconds[0]) < -43200
        return seconds + 86400 * np.cumsum(midnights)
    time = numbers(column, reading.decimal, reading.place)
    if time is None or not np.isfinite(time).all():
        return np.full(len(column), np.nan) if time is None else np.where(np.isfinite(time), time, np.nan)
    return time if _name_and_unit(column.name)[1] else _dates_or_numbers(time, column.name)


def _dates_or_numbers(time: np.ndarray, label: object) -> np.ndarray:
    """Numbers that spell dates: 20240131, a spreadsheet's count of days, or a decimal year."""
    dated = has_role(label, "date", "month", "day")
    if (found := dates.from_digits(time)) is not None:
        # Seconds since 1970 have ten digits too.
        return found if dated or len(time) > 12 else time
    if has_role(label, "date") and time.min() > 3000 and time.max() < 80000:
        return dates.EXCEL_EPOCH + dates.microseconds(np.rint(time * 86400))
    if len(time) > 1 and (time % 1).any() and (has_role(label, "year") or (time.min() > 1500 and time.max() < 2400)):
        steps = (4, 12, 365) if dated or has_role(label, "year") else (12,)
        return time if (found := dates.from_decimal_years(time, steps)) is None else found
    return time


def _part(frame: pd.DataFrame, role: str, used: list[str], low: int, high: int, reading: Reading) -> np.ndarray | None:
    """The first unused column that is this part of a date, by its name and its values."""
    for label in (str(name) for name in frame if name not in used and has_role(name, role)):
        column: Any = frame[label]
        if role in ("month", "quarter") and not _is_numeric(column):
            number = dates.month_number if role == "month" else lambda word: word.strip()[-1:]
            column = column.astype(object).map({word: number(str(word)) for word in column.dropna().unique()})
        values = numbers(column, reading.decimal, reading.place)
        if values is not None and np.mean((values >= low) & (values <= high) & (values % 1 == 0)) > 0.9:
            used.append(label)
            return values
    return None


def _repeats(time: np.ndarray, trajectory: np.ndarray) -> bool:
    """A finer part of the date is only sought while times repeat. After that, "days" or "min" is a variable."""
    return bool(((time[1:] == time[:-1]) & (np.diff(trajectory) == 0)).any())


def _from_calendar(
    year: np.ndarray, frame: pd.DataFrame, trajectory: np.ndarray, used: list[str], reading: Reading
) -> np.ndarray:
    if not _repeats(year, trajectory):
        return year
    if (month := _part(frame, "month", used, 1, 12, reading)) is not None:
        if not _repeats(months := dates.from_parts(year, month), trajectory):
            return months
        if (day := _part(frame, "day", used, 1, 31, reading)) is not None:
            return dates.from_parts(year, month, day)
    for role in ("day of year", "day"):
        if (day := _part(frame, role, used, 1, 366, reading)) is not None:
            return dates.from_parts(year) + dates.microseconds(86400 * (day - 1))
    if (quarter := _part(frame, "quarter", used, 1, 4, reading)) is not None:
        return dates.from_parts(year, 3 * quarter - 2)
    return year if month is None else dates.from_parts(year, month)


def _with_clock(time: np.ndarray, frame: Any, trajectory: np.ndarray, used: list[str], reading: Reading) -> np.ndarray:
    if not _repeats(time, trajectory):
        return time
    if clocks := [str(name) for name in frame if name not in used and _holds(frame[name], dates.TIME_OF_DAY)]:
        used.append(clocks[0])
        return time + dates.microseconds(dates.seconds_of_day(frame[clocks[0]]))
    for role, (low, high, seconds) in CLOCK_PARTS.items():
        if not _repeats(time, trajectory) or (part := _part(frame, role, used, low, high, reading)) is None:
            break
        time = time + dates.microseconds(seconds * part)
    return time
