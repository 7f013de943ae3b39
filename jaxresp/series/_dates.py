"""Dates in their usual spellings."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ._clock import grid_of

# Each month in English, German, French and Spanish, and the three-month season that is centred on it.
MONTH_NAMES = (
    "jan(?:uary?|v|vier)?|ene(?:ro)?|djf",
    "feb(?:ruary?|rero)?|f[eé]v(?:r|rier)?|jfm",
    "mar(?:ch|s|zo)?|märz?|mrz|fma",
    "apr(?:il)?|a[vb]r(?:il)?|mam",
    "ma[yi]|mayo|amj",
    "jun(?:e|io?)?|juin|mjj",
    "jul(?:y|io?)?|juil(?:let)?|jja",
    "aug(?:ust)?|ao[uû]t|ago(?:sto)?|jas",
    "sep(?:t|tember|ti?embre)?|aso",
    "o[ck]t(?:ober|[ou]bre)?|son",
    "nov(?:ember|i?embre)?|ond",
    "d[eé][cz](?:ember|embre)?|dic(?:iembre)?|ndj",
)
MONTH = rf"(?:{'|'.join(MONTH_NAMES)})\.?"
CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?|\.\d+)?(?: ?[ap]m)?"
DAY = (
    rf"\d{{4}}[年년] ?\d\d?[月월](?: ?\d\d?[日일])?|"
    rf"\d{{1,4}}[-/]\d{{1,2}}[-/]\d{{1,4}}|\d{{1,4}}\.\d{{1,2}}\.\d{{2,4}}|\d{{4}}[-/]\d{{1,2}}|\d{{1,2}}[-/]\d{{4}}"
    rf"|(?:\d{{1,4}}\.?[-/ ]?)?{MONTH}[-/ ]?(?:\d\d?,?[-/ ])?\d{{2,4}}|\d{{4}}[-/ ]?{MONTH}"
    rf"|\d{{4}}[-/ :]?(?:q[1-4]|[mw]\d\d?)|q[1-4][-/ ]?\d{{4}}|\d{{8}}(?=[t ]\d)"
)
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
ZONE = r"(?: ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?))?"
DATE = re.compile(rf"(?i){WEEKDAY}(?:{DAY})(?:(?:t|_|,? +)(?:{CLOCK}|(?<=t)\d{{2,6}}){ZONE})?")
TIME_OF_DAY = re.compile(rf"(?i){CLOCK}")
LOCAL_MIDNIGHT = r"[T ]00:00(?::00)? ?[-+]\d\d:?\d\d$"
EXCEL_EPOCH = np.datetime64("1899-12-30", "us")


def is_date(cell: str) -> bool:
    return bool(DATE.fullmatch(cell))


def month_number(word: str) -> int | None:
    word = word.strip().lower().removesuffix(".")
    return next((number for number, names in enumerate(MONTH_NAMES, 1) if re.fullmatch(names, word)), None)


def dates_from_text(
    text: pd.Series, trajectory: np.ndarray, dayfirst: bool | None, place: Callable[[int], str]
) -> np.ndarray:
    """Dates in microseconds, NaT where a cell is none. Day and month are never guessed."""
    text = text.astype("string").str.strip()
    first = str(text.iloc[int(text.notna().to_numpy().argmax())])
    if re.search(LOCAL_MIDNIGHT, first) and text.str.contains(LOCAL_MIDNIGHT).all():
        text = text.str.replace(LOCAL_MIDNIGHT, "", regex=True)  # in UTC, these could be other days
    if re.match(r"\d{4}-\d\d(-\d\d|$)", first):
        dates = _naive(pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True))
        if not np.isnat(dates).any():
            return dates
    # A long record has few different days and few different times of day, and each is read once.
    day_text, clock_text = _days_and_clocks(text, first)
    day_codes, days = pd.factorize(day_text)
    clock = microseconds(seconds_of_day(clock_text))
    parts = [_parts(day) for day in days]
    readings = {}
    for order in (True, False) if dayfirst is None else (dayfirst,):
        year, month, day = np.array([*(_ordered(part, order) for part in parts), (np.nan,) * 3], float).T
        readings[order] = from_parts(_with_century(year), month, day)[day_codes] + clock
    if len(readings) == 1 or np.array_equal(readings[True], readings[False], equal_nan=True):
        return readings.popitem()[1]
    absent = {order: np.isnat(dates).sum() for order, dates in readings.items()}
    if absent[True] or absent[False]:
        return readings[bool(absent[True] <= absent[False])]
    faults = {order: _faults(dates, trajectory) for order, dates in readings.items()}
    if faults[True] != faults[False] or any(faults[True]):
        return readings[faults[True] <= faults[False]]
    if re.match(r"\d+\.\d+\.", first):  # no country writes the month first with points
        return readings[True]
    row = int(np.argmax(readings[True] != readings[False]))
    raise InputError(
        f"The dates in column {text.name!r} are ambiguous: {text.iloc[row]!r} in {place(row)} could have the day or "
        "the month first. Use read(..., dayfirst=True) or dayfirst=False (--day-first or --month-first)."
    )


def seconds_of_day(text: pd.Series) -> np.ndarray:
    """Times such as 13:05, 1:05:30 pm or 13:05+01:00. An empty cell is midnight."""
    codes, cells = pd.factorize(text)
    return np.array([*(_seconds(str(cell).strip().lower()) for cell in cells), np.nan])[codes]


def from_parts(year: np.ndarray, month: Any = 1, day: Any = 1) -> np.ndarray:
    """Dates in microseconds, NaT where there is no such day."""
    year, month, day = np.broadcast_arrays(year, month, day)
    valid = (np.abs(year) < 1e5) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + np.where(valid, day - 1, 0).astype(np.int64).astype("timedelta64[D]")
    return np.where(valid & (dates.astype("datetime64[M]") == months), dates, np.datetime64("NaT", "D")).astype(
        "datetime64[us]"
    )


def from_digits(number: np.ndarray) -> np.ndarray | None:
    """Dates from 202401, 20240131, 2024013112 or 202401311230, if all are."""
    digits = len(f"{number[0]:.0f}")
    if digits not in (6, 8, 10, 12, 14) or (number % 1).any():
        return None
    full = number * 10.0 ** (14 - digits)
    year, month, day, hour, minute, second = full // 1e10, *(full // 10.0**power % 100 for power in (8, 6, 4, 2, 0))
    dates = from_parts(year, month, day if digits > 6 else 1)
    fits = (year > 1500) & (year < 2400) & (hour <= 24) & (minute < 60) & (second < 60) & ~np.isnat(dates)
    return dates + microseconds(3600 * hour + 60 * minute + second) if fits.all() else None


def from_decimal_years(years: np.ndarray, steps_a_year: tuple[int, ...]) -> np.ndarray | None:
    """Dates from 1950.042, 1950.125, ..., if the years have one of these numbers of steps."""
    rises = np.diff(years)
    short = rises[(rises > 0) & (rises < 1.5 * np.median(rises))]
    steps = next((steps for steps in steps_a_year if len(short) and abs(short.mean() * steps - 1) < 0.02), None)
    if steps is None:
        return None
    if steps <= 12:
        months = np.floor(years * steps + 0.2) * (12 // steps)
        return from_parts(months // 12, months % 12 + 1)
    start, end = from_parts(years // 1), from_parts(years // 1 + 1)
    dates = start + microseconds(86400 * np.floor(years % 1 * ((end - start) / np.timedelta64(1, "D")) + 0.25))
    return dates if np.array_equal(np.diff(dates) > np.timedelta64(0, "us"), rises > 0) else None


def microseconds(seconds: np.ndarray) -> np.ndarray:
    return np.where(
        np.isnan(seconds), np.timedelta64("NaT", "us"), np.rint(np.nan_to_num(seconds) * 1e6).astype("m8[us]")
    )


def _days_and_clocks(text: Any, first: str) -> tuple[pd.Series, pd.Series]:
    between = rf"(?:t|_|,? +)({CLOCK}.*)"
    if (lengths := text.str.len()).min() == lengths.max():
        # Cells of one width are cut at one place, which is several times as fast as a search.
        found = re.search(f"(?i){between}", first)
        if found and (text.str.slice(found.start(), found.start(1)) == first[found.start() : found.start(1)]).all():
            return text.str.slice(0, found.start()), text.str.slice(found.start(1))
    days = text.str.replace(f"(?i){between}$", "", regex=True)
    return days, text.str.replace(f"(?i)^.*?(?:{between})?$", r"\1", regex=True)


def _naive(dates: Any) -> np.ndarray:
    return dates.dt.tz_localize(None).to_numpy("datetime64[us]")


def _seconds(cell: str) -> float:
    cell = f"0:{cell}" if re.fullmatch(r"\d+:\d\d\.\d+", cell) else cell  # a stopwatch's minutes and seconds
    match = re.fullmatch(
        r"(\d+):(\d\d?)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)? ?(?:z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?", cell
    )
    if not match:
        return np.nan if cell else 0.0
    hour, minute, second, half, sign, zone_hour, zone_minute = match.groups()
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    zone = (3600 * int(zone_hour) + 60 * int(zone_minute or 0)) * int(f"{sign}1") if sign else 0
    return 3600 * hours + 60 * int(minute) + float((second or "0").replace(",", ".")) - zone


def _parts(day: str) -> tuple[float, float, float, bool] | None:
    """The year, the month and the day if the day is first, and whether the last two could be swapped."""
    day = re.sub(f"^{WEEKDAY}", "", day.lower())
    tokens = re.findall(r"\d+", day)
    figures = list(map(int, tokens))
    words = re.findall(r"[^\W\d]+", day)
    if len(tokens) == 1 and len(tokens[0]) == 8 and not words:
        return figures[0] // 10000, figures[0] // 100 % 100, figures[0] % 100, False
    if not is_date(day):
        return None
    if len(tokens[0]) < 3:
        figures = [figures[-1], *figures[:-1]]
    year, *rest = figures
    if words == ["w"]:
        monday: Any = np.busday_offset(f"{year:04}-01-04", rest[0] - 1, roll="backward", weekmask="Mon").item()
        return monday.year, monday.month, monday.day, False
    if words == ["q"]:
        return year, 3 * rest[0] - 2, 1, False
    if words and (month := month_number(words[0])):
        return year, month, rest[0] if rest else 1, False
    if len(rest) == 2 and len(tokens[0]) < 3:
        return year, rest[1], rest[0], True
    return year, rest[0], rest[1] if len(rest) == 2 else 1, False


def _ordered(part: tuple[float, float, float, bool] | None, dayfirst: bool) -> tuple[float, float, float]:
    year, month, day, swaps = part or (np.nan, np.nan, np.nan, False)
    return (year, day, month) if swaps and not dayfirst else (year, month, day)


def _with_century(year: np.ndarray) -> np.ndarray:
    """Two-digit years run on across 99, and end before 2069."""
    known = ~np.isnan(year)
    if not known.any() or year[known].max() > 99:
        return year
    running = np.unwrap(year[known], period=100)
    year = year.copy()
    year[known] = running + 100 * ((2068 - running.max()) // 100)
    return year


def _faults(dates: np.ndarray, trajectory: np.ndarray) -> tuple[bool, bool]:
    """What speaks against a reading: times that fall, and steps that are uneven.

    The first days of the months of several years are also twelve days of each January with long gaps between.
    """
    dates = dates[::-1] if dates[0] > dates[-1] and not trajectory.any() else dates
    try:
        tick = grid_of(dates, trajectory, "", str)[0]
    except InputError:
        return bool((np.diff(dates)[np.diff(trajectory) == 0] < np.timedelta64(0, "us")).any()), True
    return False, bool(np.diff(tick).clip(0).sum() > 4 * len(tick))
