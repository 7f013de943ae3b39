"""Dates from text and from numbers. pandas parses them; this module chooses the format."""

import functools
import re

import numpy as np
import pandas as pd
import pyarrow

# Each month in the main languages of western Europe, and the three-month season that is centred on it.
MONTH_NAMES = (
    *("jan(uar[yi]?|v|vier|eiro)?|ene(ro)?|gen(naio)?|djf", "feb(ruar[yi]?|rero|braio)?|f[eé]v(r|rier|ereiro)?|jfm"),
    *("mar(ch|s|[zç]o)?|märz?|mr[zt]|maart|fma", "apr(ile?)?|a[vb]r(il)?|mam", "ma[yij]o?|mag(gio)?|mei|amj"),
    *("jun(e|io?|ho)?|juin|giu(gno)?|mjj", "jul(y|io?|ho)?|juil(let)?|lug(lio)?|jja"),
    *("aug(ust(i|us)?)?|ao[uû]t|ago(sto)?|jas", "se[pt](t|tember|t?i?embr[eo])?|aso", "o[cktu]t(ober|[ou]br[eo])?|son"),
    *("nov(ember|i?embr[eo])?|ond", "d[eéi][cz](ember|i?embr[eo])?|ndj"),
)
FILLERS = re.compile("(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|de|mm?|[年月日년월일]")
PERIODS = {"q": 3, "t": 3, "k": 3, "kw": 3, "s": 6, "h": 6}  # in months: 2024Q1, 2024-S2
# The strptime directives for a date's numbers, if the day, the month or the year is first. In a key, n, j and Y
# stand for 2, 3 and 4 digits, b for a month's name, q for one of the periods above, and w for a week.
SYMBOLS = {"0": "n", "00": "n", "000": "j", "0000": "Y", "w": "w"} | dict.fromkeys(PERIODS, "q")
DIRECTIVES = {"nnY": "dmY mdY", "nnn": "dmy mdy ymd", "nbn": "dy dy yd", "Ynn": "Ymd", "Yn": "Ym", "nY": "mY"}
DIRECTIVES |= {"Yj": "Yj", "Ywn": "GV", "Yqn": "Ym", "qnY": "mY", "nqY": "mY", "Yb": "Y", "bY": "Y", "bn": "y"}
DIRECTIVES |= {"nb": "y", "nbY": "dY", "bnY": "dY", "Ybn": "Yd", "bnn": "dy"}
STAMP = re.compile(  # a day, and perhaps a clock, its zone and a year. Any text is a day, if a faulty one.
    r"(?s)(?P<day>.*?)(?:(?:(?:^|[Tt_:]|,? +|(?<=日))(?=\d+[:時时시] ?\d)|(?<=[-\d]{8})T)(?P<hour>\d{3}(?=:)|\d\d?)"
    r"[:時时시]? ?(?P<minute>\d\d?(?:\.\d+)?)?[:分분]?(?P<second>\d\d(?:[.,]\d+)?)?[秒초]?"
    r"(?P<rest>.*?)(?P<year>(?<![-,]) \d{4})?)?\Z"
)
REST = re.compile(  # am or pm, a zone, its offset, and the end of an interval
    r" ?(?:([apAP])\.?[mM]\.?)? ?\(?([A-Z]{1,4}[CKTZ]|[Zzh]|utc|Uhr)?\)? ?(?:([-+])(\d\d?):?(\d\d)?)?"
    r"(?: - .*\d:\d\d.*)?"
)
SUMMER_ZONE = re.compile("[A-Z]+DT|[CEMW]ES[TZ]|BST")
DAYS = re.compile(r"(?:(\d+) days?)?")  # of a duration
SEPARATED = re.compile(r"0+[-/]0+|0+([-/]|\. ?)0+\1(0+)\.?|(?=.*[^\W\d])[-/.,:'*\w ]+(?<!-)")  # digits need marks
ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


def month_number(word: str) -> int | None:
    word = word.strip().lower().removesuffix(".")
    return next((number for number, names in enumerate(MONTH_NAMES, 1) if re.fullmatch(names, word)), None)


def is_date(cell: str) -> bool:
    stamp = STAMP.match(cell)
    shape = re.sub(r"\d", "0", stamp.expand(r"\g<day>\g<year>")) if stamp else ""
    return bool(stamp and _formats(shape)[0] and REST.fullmatch(stamp["rest"] or ""))


def is_clock(cell: str) -> bool:
    """Whether it is a time of day or a duration."""
    stamp = STAMP.match(cell)
    return bool(stamp and stamp["hour"] and DAYS.fullmatch(stamp["day"]) and REST.fullmatch(stamp["rest"]))


def from_text(text: pd.Series, dayfirst: bool | None) -> list[np.ndarray]:
    """The dates, NaT where a cell is none, in each order of day, month and year that reads the most cells."""
    codes, days, clock, offset = _split(text)
    parts = np.full((3, 3, len(days)), np.nan)  # [order, year or month or day, cell]
    for shape, at in _shapes(days).items():
        formats, month, period = _formats(shape)
        for order, spelling in enumerate(formats):
            monday = " 1" * ("%V" in spelling)
            dates = pd.to_datetime(days[at] + monday, format=spelling + monday.replace("1", "%u"), errors="coerce")
            year = dates.year % 100 - 100 if "%y" in spelling else dates.year
            read = np.broadcast_arrays(year, month or (dates.month - 1) * period + 1, dates.day)
            parts[order :: len(formats), :, at] = read
    for year in parts[:, 0]:
        if (short := year < 0).any():  # two-digit years run on across 99, and end before 2069
            running = np.unwrap(year[short], period=100)
            year[short] = running + 100 * ((2068 - running.max()) // 100)
    orders = from_parts(*parts.swapaxes(0, 1))[slice(3) if dayfirst is None else [1 - dayfirst]]
    # No country writes the month first with points.
    unread = np.isnat(orders).sum(axis=1) + 0.5 * (np.arange(len(orders)) == 1) * bool(re.match(r"\d+\.", days[0]))
    # Days keep their local dates. Shorter steps are counted without summer time.
    clock = microseconds(clock if (clock == clock[0]).all() else clock - offset)
    return [order[codes] + clock for order in {one.tobytes(): one for one in orders[unread == unread.min()]}.values()]


def seconds(text: pd.Series) -> np.ndarray:
    """Times of day and durations, such as 13:05, 1:05:30 pm or 2 days 01:00:00."""
    codes, days, clock, offset = _split(text)
    whole = np.array([float(found[1] or 0) if (found := DAYS.fullmatch(day)) else np.nan for day in days])
    return np.where(text.isna(), np.nan, 86400 * whole[codes] + clock - offset)


def from_numbers(time: np.ndarray, named: bool) -> np.ndarray | None:
    """Dates from 20240131, Unix time or 2024.042; and if the column is named a date, from 45322 or 1.2024."""
    low, high, whole = time.min(), time.max(), not (time % 1).any()
    if whole and low > 0 and (dates := _from_digits(time)) is not None:
        return dates
    step = np.median(np.abs(rises[rises != 0])) if (rises := np.diff(time)).any() else np.nan
    for tick in (1, 1e3, 1e6, 1e9):
        if low / tick > 1e8 and high / tick < 4e9 and round(step / tick, 3) % 60 == 0 and step >= tick:
            return np.datetime64(0, "us") + microseconds(np.rint(time / tick))
    if named and low > 3000 and high < 80000:
        return np.datetime64("1899-12-30", "us") + microseconds(np.rint(time * 86400))  # a spreadsheet's days
    if whole or not (named or 1500 < low < high < 2400):
        return None
    for year, month in (time // 1, (time % 1 * 100).round(6)), ((time % 1 * 1e4).round(6), time // 1):
        if np.isin(month, range(1, 13)).all() and len(np.unique(month)) > 3 and year.min() > 1000:
            return from_parts(year, month)
    if months := next((months for months in (1, 3)[: 1 + named] if abs(12 * step / months - 1) < 0.05), 0):
        return (np.floor((time - 1970) * 12 / months + 0.2) * months).astype(int).astype("M8[M]").astype("M8[us]")
    start, end = from_parts(time // 1), from_parts(time // 1 + 1)
    dates = start + microseconds(86400 * np.floor(time % 1 * ((end - start) / np.timedelta64(1, "D")) + 0.25))
    return dates if named and abs(365 * step - 1) < 0.12 and len(np.unique(dates)) == len(np.unique(time)) else None


def from_parts(year: np.ndarray | int, month: np.ndarray | int = 1, day: np.ndarray | int = 1) -> np.ndarray:
    """Dates in microseconds, NaT where there is no such day."""
    count = (year - 1970) * 12 + month - 1
    valid = (np.abs(count) < 1e6) & (np.abs(day) < 32) & (month >= 1) & (month <= 12)
    months = np.where(valid, count, 0).astype(np.int64).astype("datetime64[M]")
    dates = months.astype("datetime64[us]") + microseconds(np.where(valid, 86400.0 * (day - 1), np.nan))
    return np.where(dates.astype("datetime64[M]") == months, dates, np.datetime64("NaT", "us"))


def microseconds(span: np.ndarray) -> np.ndarray:
    return np.rint(span * 1e6).astype("timedelta64[us]")


@functools.lru_cache(4096)
def _formats(shape: str) -> tuple[list[str], int | None, int]:
    """For days of one shape: their formats, their month if it is a word, and the months in one of their periods."""
    tokens = [token for token in re.findall(r"0+|[^\W\d]+", shape.lower()) if not FILLERS.fullmatch(token)]
    key = "".join(SYMBOLS.get(token, "b" if month_number(token) else "?") for token in tokens)
    orders = DIRECTIVES.get(key, "").split() if SEPARATED.fullmatch(shape) else []
    formats = [re.sub("0+", "%{}", shape).format(*order) for order in orders] if shape != "0" * 8 else ["%Y%m%d"]
    period = max((PERIODS.get(token, 1) for token in tokens), default=1)
    return formats, next(filter(None, map(month_number, tokens)), None), period


def _shapes(cells: pd.Index) -> dict[str, np.ndarray]:
    """Where the cells of each shape are. A shape is a cell with zeros for its digits, and tells how to cut it."""
    array = pyarrow.table({"cells": cells})[0].combine_chunks()
    *layout, letters = array.buffers()
    zeroed = [*layout, pyarrow.py_buffer(letters.to_pybytes().translate(ZEROS))]
    array = pyarrow.Array.from_buffers(array.type, len(array), zeroed, offset=array.offset)
    codes, shapes = pd.factorize(array.to_pandas())
    return dict(zip(shapes, np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()), strict=False))


def _split(text: pd.Series) -> tuple[np.ndarray, pd.Index, np.ndarray, np.ndarray]:
    """Each row's place among the different days, those days, and each row's clock and zone in seconds."""
    cells = pd.Index(text.astype("str").fillna("").str.strip())
    days, clocks = [], np.zeros((2, len(cells)))
    for shape, at in _shapes(cells).items():
        stamp, alike = STAMP.match(shape), cells[at].str
        assert stamp is not None
        day = alike.slice(*stamp.span("day"))
        days.append(pd.Series(day + alike.slice(*stamp.span("year")) if stamp["year"] else day, at))
        if stamp["hour"]:
            codes, distinct = pd.factorize(alike.slice(stamp.start("hour")))
            clocks[:, at] = _clock(pd.Index(distinct), stamp)[:, codes]
    codes, distinct = pd.factorize(pd.concat(days).sort_index())
    return codes, pd.Index(distinct), clocks[0], clocks[1]


def _clock(cells: pd.Index, stamp: re.Match[str]) -> np.ndarray:
    """`[clock or zone, cell]` in seconds, for times of day that are cut as `stamp` is."""
    part = lambda name: cells.str.slice(*(at - stamp.start("hour") for at in stamp.span(name)))
    figures = ("0" + part(name).str.replace(",", ".") for name in ("hour", "minute", "second"))
    hour, minute, second = (pyarrow.array(cells).cast("float64").to_numpy() for cells in figures)
    codes, rests = pd.factorize(part("rest"))
    half, offset = np.array(list(map(_half_day_and_zone, rests))).T[:, codes]
    clock = 3600 * np.where(np.isnan(half), hour, hour % 12 + half) + 60 * minute + second
    clock /= 60 if "." in (stamp["minute"] or "") else 1  # a stopwatch: 1:05.25
    return np.stack([np.where(np.isnan(offset), np.nan, clock), offset])


def _half_day_and_zone(rest: str) -> tuple[float, float]:
    if not (found := REST.fullmatch(rest)):
        return np.nan, np.nan
    half, zone, sign, hours, minutes = found.groups("")
    offset = 3600 * float(sign + hours) + 60 * float(sign + (minutes or "0")) if sign else None
    summer = 3600 * bool(SUMMER_ZONE.fullmatch(zone))
    return {"a": 0, "p": 12}.get(half.lower(), np.nan), summer if offset is None else offset


def _from_digits(time: np.ndarray) -> np.ndarray | None:
    """202401, 240131, 20240131, 2024013112, 202401311230 or 20240131123000, if all are."""
    digits = len(f"{time.max():.0f}")
    spellings = {6: (100 * time + 1, time + np.where(time < 690000, 2e7, 1.9e7)), 8: (time,)}.get(digits, (time,))
    for spelled in spellings if digits in (6, 8, 10, 12, 14) else ():
        full = spelled * 10.0 ** (14 - max(digits, 8))
        year, month, day, hour, minute, second = full // 1e10, *(full // 10.0**at % 100 for at in (8, 6, 4, 2, 0))
        dates = from_parts(year, month, day)
        if ((year > 1500) & (year < 2301) & (hour <= 24) & (minute < 60) & (second < 60) & ~np.isnat(dates)).all():
            return dates + microseconds(3600 * hour + 60 * minute + second)
    return None
