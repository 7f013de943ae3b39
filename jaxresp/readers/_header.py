"""Where a table begins, and what its columns are called."""

import re
from itertools import groupby, islice, takewhile
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..series.labelled import has_role, is_date, names_time
from ._rows import DATE, NUMBER, TEXT, UNIT, Row, Shape

CODE = re.compile(r"(?=.*\d|.{7})[A-Z\d_./-]{4,}|[\W\d]+")


class Header(NamedTuple):
    start: int  # the line of the first row of data
    names: list[str] | None = None
    row: Row | None = None


def find_header(rows: list[Row], shape: Shape, separator: str, given: int | bool | None) -> Header:
    """The names are a row of words just above the numbers. Around it may lie titles, groups, units and codes."""
    # One sound row may be a detail above the table, but three are the table.
    informative = (row for row in rows if row.solid and any(shape.tally(row)))
    runs = (row for sound, run in groupby(informative, shape.is_sound) if sound for row in list(islice(run, 3))[-3:-2])
    first = next(runs, next(filter(shape.is_sound, rows), shape.sample[-1]))
    above = [row for row in rows if row.line < first.line and (row.solid or not row.used or row.line > first.line - 3)]
    named = {row.line: names for row in above if given is None and (names := _names(row, shape, separator))}
    if given:
        block = [row for row in rows if row.used and (row.solid if given is True else row.line == given - 1)][:1]
        if not block:
            raise InputError(f"header={given} is not the number of a line with names above the table.")
        named = {block[0].line: _names(block[0], shape, separator) or block[0].cells}
    elif given is None and first.line - max(named, default=-3) > 2 and _is_numbered(first, shape):
        block, named = [first], {first.line: first.cells}
    elif named:
        block = list(takewhile(lambda row: row.used, (row for row in above[::-1] if row.line <= max(named))))
    else:
        top = [
            first,
            *takewhile(
                lambda row: len(row.cells) >= shape.width and shape.holds(row),
                [row for row in above[::-1] if row.solid],
            ),
        ][-1]
        if given is None and separator != " " and above and above[-1].solid and top is first:
            _check_title(above[-1], first, separator)
        return Header(top.line)
    # Of two rows that are alike the nearer has the names. A longer block of details begins with them.
    ranked = [row for row in block if row.line in named]
    details = [row for row in ranked[::-1] if len(row.cells) == shape.width > 2 and separator != " "]
    best = max(details if len(details) > 2 else ranked, key=lambda row: _merit(named[row.line], row, shape))
    if (start := next((row for row in rows if row.line > block[0].line and shape.holds(row)), None)) is None:
        raise InputError("The file has no rows of numbers.")
    return Header(
        start.line, _grouped(named[best.line], [r.cells for r in above if abs(r.line - best.line) == 1]), best
    )


def _names(row: Row, shape: Shape, separator: str) -> list[str] | None:
    """The row's cells, if they could name the columns."""
    right, wrong = shape.tally(row)
    cornered = row.solid and (names_time(row.cells[0]) or (row.line == 0 and row.kinds[0] == TEXT != shape.kinds[0]))
    worded = wrong > right and not shape.holds(row)
    if not (worded or (cornered and DATE not in row.kinds) or _is_numbered(row, shape)):
        return None
    splittings = [row.cells]
    if separator == " " or not row.solid:  # between aligned columns, a single space may be part of a name
        text = re.sub(r"(?i)^(columns?|fields|names) ?: ", "", row.text.strip())
        spaced = re.findall(r"[^\s,]+(?: ?[(\[][^)\]]*[)\]])?", text) * (separator == " " and '"' not in text)
        splittings = [spaced, row.cells, re.split(r"\s{2,}|\t", text)]
        splittings = [cells for cells in splittings if len(cells) <= shape.width and not re.search(r"[:=](\s|$)", text)]
    return next((cells for cells in splittings if cells and _fits(cells, shape)), None)


def _fits(cells: list[str], shape: Shape) -> bool:
    """Most columns need a name. One may stand for the cells of a date with spaces, and R gives its row labels none."""
    filled = sum(map(bool, cells))
    covers = 2 * filled > shape.used or (not cells[0] and 2 * filled >= max(shape.kinds.count(NUMBER), 1))
    lacking, labels = shape.used - len(cells), [row.cells[0] for row in shape.sample[-10:]]
    counted = len(labels) > 3 and all(map(str.isdecimal, labels)) and set(np.diff(list(map(int, labels)))) == {1}
    unlabelled = lacking == 1 and (shape.kinds[0] in (DATE, TEXT) or counted)
    return (covers or lacking > 0) and (
        lacking <= 0 or unlabelled or is_date(" ".join(shape.sample[-1].cells[: lacking + 1]))
    )


def _is_numbered(row: Row, shape: Shape) -> bool:
    """Whether a row of numbers is a header: years in order, or 0, 1, 2 as pandas writes it above other numbers."""
    cells = np.array([int(cell) for cell in row.cells if cell.isdecimal() and len(cell) < 5])
    if len(cells) > 4 and 1500 < cells.min() < cells.max() < 2200 and 2 * len(cells) > shape.kinds.count(NUMBER):
        return len(set(np.sign(np.diff(cells)))) == 1 and np.abs(np.diff(cells)).max() <= 10
    below = [other.cells for other in shape.sample[-8:] if other.line > row.line]
    whole = not below or any(all(cell.lstrip("-").isdigit() for cell in other[-len(cells) :]) for other in below)
    counts = len(cells) >= max(2, row.used - (row.cells[:1] == [""])) and cells[0] < 2 and set(np.diff(cells)) == {1}
    # Two cells may be a time of 0 and a value of 1.
    return counts and not whole and (row.used > 2 or any(other.cells[0].startswith("-") for other in shape.sample))


def _merit(names: list[str], row: Row, shape: Shape) -> tuple[int, ...]:
    """In this order: it names a time, holds no units, is no comment, tells the columns apart, and has few codes."""
    filled = [name for name in names if name]
    units, codes = (sum(bool(kind.fullmatch(name)) for name in filled) for kind in (UNIT, CODE))
    above_times = [name for name, kind in zip(names, shape.kinds, strict=False) if kind == DATE] or filled
    timed = any(names_time(name) or has_role(name, "count") for name in above_times) and DATE not in row.kinds
    distinct = len(set(filled)) >= len(names) - (names[0] == "") - (names[-1] == "")
    return timed, 2 * units <= len(filled), row.solid, distinct, -codes


def _check_title(title: Row, first: Row, separator: str) -> None:
    whole = separator == "," and all(cell.lstrip("-").isdigit() for cell in first.cells[-2:])
    if len(title.cells) < first.used and (title.used > 1 or whole) and NUMBER not in title.kinds:
        commas = "If the commas are decimal marks, give decimal=','. " * whole
        raise InputError(
            f"The header in line {title.line + 1} has {title.used} names, but the rows have {first.used} cells. "
            f"{commas}If it is a title, give header=False."
        )


def _grouped(names: list[str], neighbours: list[list[str]]) -> list[str]:
    """Names that repeat under the titles of groups, such as a level and a flow for each of two gauges."""
    filled = [name for name in names if name]
    for other in neighbours if len(set(filled)) < len(filled) else []:
        joined, group = [], ""
        for name, title in zip(names, [*other, *[""] * len(names)], strict=False):
            group = title or group
            joined.append(f"{group} {name}".strip() if filled.count(name) > 1 or (title and not name) else name)
        if len(set(joined)) == len(joined):
            return joined
    return names
