"""Which columns of a table could be its time."""

# pandas types `frame[name]` as a Series or a DataFrame.
# pyright: reportArgumentType=false
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from . import _dates as dates
from ._clock import is_regular
from ._numbers import numbers
from ._reading import Reading, has_role, name_and_unit

# For each part of a date: the part that it follows, its range, and its length in seconds if that is fixed.
PARTS = {"month": ("year", 1, 12, 0), "day of year": ("year", 1, 366, 86400), "quarter": ("year", 1, 4, 0)}
PARTS |= {"week": ("year", 1, 53, 7 * 86400), "day": ("month", 1, 31, 86400), "hour": ("day", 0, 24, 3600)}
PARTS |= {"minute": ("hour", 0, 59, 60), "second": ("minute", 0, 60, 1)}
CALENDAR_WORDS = ("year", "month", "day", "doy", "hour", "minute", "decimal date", "decimal year", "decimal")
YEAR = r"(?<![\d.])((?:19|20)\d\d)(?![\d.])"
ROW_NUMBER, STEADY, DECLARED = range(3)  # the evidence: it counts the rows; its even steps; its dates or its name


class Axis(NamedTuple):
    time: np.ndarray
    columns: list[str]  # all that tell the time, and so are no variables
    unit: str = ""
    evidence: int = DECLARED
    certain: bool = True  # if not, it is a variable unless the rows lie on its grid
    swappable: int | None = None  # a row whose day and month could be in either order


def time_axes(frame: pd.DataFrame, reading: Reading) -> list[Axis]:
    """The readings of the time, best first. It may stand in one column or in several, such as year and month."""
    # A quick sieve for wide tables: numbers that could be a time mostly move one way.
    numeric = frame.head(400).select_dtypes("number", "complex")
    ways = np.sign(np.diff(np.nan_to_num(numeric.to_numpy(float, na_value=0), posinf=0, neginf=0), axis=0))
    not_monotonic = set(numeric.columns[np.abs(ways.sum(axis=0)) < 0.2 * np.abs(ways).sum(axis=0)])
    named = lambda name: name == reading.time or has_role(name, "date", "time", "year")
    free = lambda name: name not in (*not_monotonic, "trajectory", reading.trajectory) and not has_role(name, "subject")
    axes = list(filter(None, (_axis(frame, name, named(name), reading) for name in frame if named(name) or free(name))))

    def merit(axis: Axis) -> tuple[int, ...]:
        chosen, levels = axis.columns[0] == reading.time, np.unique(axis.time[~pd.isna(axis.time)])
        return chosen, len(levels) > 1, axis.evidence, is_regular(levels), len(levels), _is_dated(axis)

    # A second time is no variable either, but a ramp of another name may be a forcing.
    counts = lambda axis: has_role(axis.columns[0], "time", "count", "index", "id") and _steps(axis.time)[1] > 0.6
    spare = [name for axis in axes if _is_dated(axis) or counts(axis) for name in axis.columns]
    spare += [name for name in frame if name_and_unit(name)[0] in CALENDAR_WORDS and any(map(_is_dated, axes))]
    ranked = sorted(axes, key=merit, reverse=True) if axes[1:] else axes
    return [axis._replace(columns=list(dict.fromkeys([*axis.columns, *spare]))) for axis in ranked]


def _axis(frame: pd.DataFrame, name: str, named: bool, reading: Reading) -> Axis | None:
    column = frame[name].dt.to_timestamp() if isinstance(frame[name].dtype, pd.PeriodDtype) else frame[name]
    if column.dtype.kind == "M":
        # Days keep their local dates. Shorter steps are counted in UTC, which has no summer time.
        daily = (stamps := pd.DatetimeIndex(column)).tz is None or stamps.is_normalized
        stamps = stamps.tz_localize(None) if daily else stamps.tz_convert(None)
        unit = "ns" if stamps.unit == "ns" and np.any(stamps.nanosecond) else "us"
        return _with_parts(Axis(stamps.to_numpy(f"M8[{unit}]"), [name]), "day", frame)
    if column.dtype.kind == "m":
        return Axis(column.dt.total_seconds().to_numpy(np.float64), [name], "s")
    if _holds(column, dates.is_date):
        orders = [_with_parts(Axis(time, [name]), "day", frame) for time in dates.from_text(column, reading.dayfirst)]
        # Day and month are never guessed, but a year of two digits comes last wherever it can.
        first, *others = [axis for axis in orders if orders[1:] and is_regular(axis.time)] or orders
        rivals = [one.time for one in others if (one.time.astype("M8[Y]") == first.time.astype("M8[Y]")).all()]
        return first._replace(swappable=int(np.argmax(rivals[0] != first.time)) if rivals else None)
    if _holds(column, dates.is_clock):
        rises = np.diff(seconds := dates.seconds(column), prepend=seconds[0])
        # The clock starts again at midnight, and in a long table with each series.
        long = frame.select_dtypes("number").shape[1] == 1 and frame.shape[1] > 2
        long = long and 2 * len(np.unique(seconds)) <= len(seconds)
        way = 0 if long or (seconds > 86400).any() else np.sign(np.nansum(np.sign(rises)))
        return Axis(seconds + 86400 * way * np.cumsum(way * rises < -43200), [name], "s", STEADY)
    if named or column.dtype.kind in "iuf":
        return _from_numbers(frame, name, named, reading)
    # Dates in an unknown spelling may be left out only while their years show that the rows are in order.
    if reading.file is not None and _holds(column, lambda cell: bool(re.search(YEAR, cell))):
        unknown = Axis(np.full(len(frame), np.nan), [name], evidence=ROW_NUMBER)
        return None if column.str.extract(YEAR)[0].dropna().is_monotonic_increasing else unknown
    return None


def _from_numbers(frame: pd.DataFrame, name: str, named: bool, reading: Reading) -> Axis | None:
    time = numbers(frame[name], reading)
    time = np.full(len(frame), np.nan) if time is None else np.where(np.isinf(time), np.nan, time)
    counted, unit = has_role(name, "count"), name_and_unit(name)[1]
    years = not (counted or unit) and time.min() > 1000 and time.max() < 2500 and not (time % 1).any()
    years = has_role(name, "year") or (years and np.ptp(time) < 2 * len(np.unique(time)))
    axis = Axis(time, [name], "year" if years else unit)
    if not unit and (found := dates.from_numbers(time, named=has_role(name, "date", "year"))) is not None:
        axis = Axis(found, [name])
    axis = _with_parts(axis, "day" if _is_dated(axis) else "year" if years else "", frame)
    one_way, even, exact = _steps(axis.time)
    steady = (one_way > 0.6 and (even > 0.6 or exact > 0.4)) or (one_way > 0.9 and name_and_unit(name)[0] == "t")
    if named or not steady or _is_dated(axis):
        return axis if named or steady else None
    levels = len(np.unique(time))
    numbering = has_role(name, "index", "run") or (time.min() in (0, 1) and np.ptp(time) + 1 == levels == len(time))
    certain = has_role(name, "count", "index") or (exact > 0.4 and levels > max(8, 0.9 * len(time)))
    evidence = ROW_NUMBER if numbering else DECLARED if counted else STEADY
    return axis._replace(evidence=evidence, certain=certain) if certain or levels > (2 if years else 8) else None


def _with_parts(axis: Axis, level: str, frame: pd.DataFrame) -> Axis:
    """A finer part of the date is only sought while times repeat. After that, "days" or "min" is a variable."""
    if not (roles := [role for role in PARTS if PARTS[role][0] == level]) or pd.Index(axis.time).is_unique:
        return axis
    time = dates.from_parts(axis.time) if level == "year" else axis.time
    free = [name for name in frame if name not in axis.columns]
    if level == "day" and (time > time.astype("M8[D]")).any():
        return axis
    for name in (name for name in free if level == "day" and _holds(frame[name], dates.is_clock)):
        return axis._replace(time=time + dates.microseconds(dates.seconds(frame[name])), columns=[*axis.columns, name])
    # A neighbour of any name is such a part if it fills the calendar, in the order of the rows.
    at, changes = list(frame).index(axis.columns[-1]), lambda values: np.count_nonzero(values[1:] != values[:-1])
    beside = [name for name in frame.columns[max(at - 1, 0) : at + 2][::-1] if name in free]
    beside = [name for name in beside if not has_role(name, "run", "subject", "variable", "id", "value")]
    named = [(role, name) for role in roles for name in free if has_role(name, role)]
    for role, name in [*named, *((role, name) for name in beside for role in roles)]:
        if (finer := _with_part(time, role, frame[name])) is not None and (
            (role, name) in named or (changes(frame[name].to_numpy()) >= changes(time) and is_regular(finer, 0.8))
        ):
            return _with_parts(axis._replace(time=finer, columns=[*axis.columns, name]), role.split()[0], frame)
    return axis


def _with_part(time: np.ndarray, role: str, column: pd.Series) -> np.ndarray | None:
    """The times with the column added as this part of the date, if its values, such as 3, M03 or Mar, could be that."""
    (_, low, high, seconds), (codes, cells) = PARTS[role], pd.factorize(column)
    if len(cells) > 400:
        return None
    figure = lambda cell: (found := re.fullmatch(rf"(?i) *{role[0]}?(\d+)(\.0)? *", cell)) and found[1]
    figures = [figure(cell) or (dates.month_number(cell) if role == "month" else None) for cell in map(str, cells)]
    part = np.array([*figures, None], float)[codes] - low
    if np.mean((part >= 0) & (part <= high - low)) < 0.9:
        return None
    if role == "week":  # the first is that of the fourth of January: ISO 8601
        time = np.busday_offset(time.astype("M8[D]") + 3, 0, roll="backward", weekmask="Mon")
    months = dates.from_parts(1970 + time.astype("M8[Y]").astype(int), 1 + part * 12 / high)
    return time + dates.microseconds(seconds * part) if seconds else months


def _steps(time: np.ndarray) -> tuple[float, float, float]:
    """The shares of the changes that have the median's sign, that are near it, and that equal it."""
    rises = np.diff(time[:50_000][~pd.isna(time[:50_000])]).astype(float)
    ratios = rises[rises != 0] / np.quantile(rises[rises != 0], 0.5, method="lower") if rises.any() else np.zeros(1)
    rising, near, even = np.mean([ratios > 0, np.abs(ratios - 1) < 0.15, np.abs(ratios - 1) < 1e-4], axis=1).tolist()
    return rising, near, even


def _holds(column: pd.Series, test: Callable[[str], bool]) -> bool:
    cells = column.iloc[:20].dropna().tolist() if column.dtype.kind in "OU" else []
    return 2 * sum(test(str(cell).strip()) for cell in cells) > len(cells)


def _is_dated(axis: Axis) -> bool:
    return axis.time.dtype.kind == "M"
