"""Lines of text as rows of cells, and what the table's rows have in common."""

import csv
import functools
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from ..errors import InputError
from ..series.labelled import MISSING, is_clock, is_date, readings

COMMENT = r"[ \t]*(?:#(?!N/A|NV\b|[A-Z/0]+[!?])|%|!|@.*|//|```|sep=.$)[#%! ]*"
TOTAL = re.compile(
    r"(?i)(grand )?(total|sum|summe|mean|avg|average|median|min|max|stdev|std|count|mittel\w*|gesamt)s?\b|.+:$"
)
UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|\S*[/°%²³^]\S*|-*|units?|deg\w*( \w)?|\d+[sdn]|[yd]{2,4}[-./]?m.*|text|utc|avg|smp|tot"
    r"|[kmcuµμnhM]?(m|g|s|v|a|w|j|n|l|pa|hz|bar|mol)\d?|k|c|f|h|d|min|sec|yr|mo|dy|hr|ppm|ppb|psu|sv|rad|bpm|cfs|1"
)
MISCUT = re.compile(r"\d[;\t|]|\d\s+-?\d|,-?\d+\.\d|^[\W\d]*\d,-?\d[\W\d]*$")  # several numbers in one cell
NUMBER, DATE, TEXT, EMPTY = "ndt "
ONES = str.maketrans("0123456789", "1" * 10)


class Row(NamedTuple):
    line: int  # where it starts, counted from 0
    text: str
    cells: list[str]
    solid: bool  # neither empty nor a comment

    @property
    def kinds(self) -> str:
        return "".join(map(_kind, "\0".join(self.cells).translate(ONES).split("\0")))

    @property
    def used(self) -> int:
        """The cells up to the last that is filled."""
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1]), 0)


class Shape(NamedTuple):
    """What the table's rows look like."""

    width: int
    used: int
    kinds: str
    sample: list[Row]

    @classmethod
    def of(cls, rows: list[Row]) -> "Shape":
        # Titles and footers are at the ends, so the later rows of a long head are the table's.
        if not (valued := list(islice((r for r in rows[::-1] if r.solid and r.kinds.strip(TEXT + EMPTY)), 120))):
            raise InputError("The file has no rows of numbers." if any(r.solid for r in rows) else "The file is empty.")
        width = Counter(len(row.cells) for row in valued for _ in row.kinds.replace(TEXT, "")[:3]).most_common(1)[0][0]
        sample = [row for row in valued[::-1] if len(row.cells) == width]
        columns = ("".join(kinds).strip() for kinds in zip(*(row.kinds for row in sample[1:] or sample), strict=False))
        kinds = "".join(max((NUMBER, DATE, TEXT), key=seen.count) if seen else EMPTY for seen in columns)
        return cls(width, sorted(row.used for row in sample)[len(sample) // 2], kinds, sample)

    def tally(self, row: Row) -> tuple[int, int]:
        """How many cells hold what their column of numbers or dates should, and how many hold something else."""
        pairs = [pair for pair in zip(row.kinds, self.kinds, strict=False) if pair[1] in (NUMBER, DATE)]
        right = sum(kind == wanted for kind, wanted in pairs)
        return right, sum(kind != EMPTY for kind, _ in pairs) - right

    def is_sound(self, row: Row) -> bool:
        right, wrong = self.tally(row)
        return row.solid and right > 0 == wrong and len(row.cells) >= self.width

    def holds(self, row: Row) -> bool:
        """Whether a row is the table's, and no title, note or total. It may have a fault, to be reported."""
        right, wrong = self.tally(row)
        if not row.solid or (len(row.cells) < self.width and (wrong or row.used == 1)):
            return False
        usual = {cell for other in self.sample[1 : len(self.sample) // 2 + 1] for cell in other.cells[:2]}
        if 0 <= (at := self.kinds.find(DATE)) < len(row.cells):
            return row.kinds[at] == DATE or bool(right and re.search(r"\d\D+\d", row.cells[at]))
        total = any(TOTAL.match(cell) and cell not in usual for cell in row.cells[:2])
        if total or wrong > right or (wrong and all(map(UNIT.fullmatch, row.cells))):
            return False
        return right > 0 or (not row.kinds.strip() and any(map(str.isalpha, row.cells)))


def split(lines: list[str], separator: str) -> list[Row]:
    """A quoted cell may go on in the next lines, as in a spreadsheet's wrapped header."""
    marks = [re.match(COMMENT, line) for line in lines]
    lines = [line[mark.end() :].replace('"', "") if mark else line for line, mark in zip(lines, marks, strict=True)]
    bare = (f"{line.strip().expandtabs(1) if separator == ' ' else line}\n" for line in lines)
    reader, rows, line = csv.reader(bare, delimiter=separator, skipinitialspace=True), [], 0
    for cells in ([cell.strip().strip("'") for cell in cells] for cells in reader):
        rows.append(Row(line, lines[line], cells, any(cells) and not marks[line]))
        line = reader.line_num
    return rows


def separator_of(lines: list[str], decimal: str | None) -> str:
    """The one that cuts the table's own lines, the middle ones of those with digits, into numbers, dates and words."""
    lines = [line for line in lines if re.search(r"\d", line) and not re.match(COMMENT, line)]
    middle = lines[len(lines) // 3 :][: max(len(lines) // 3, 3)]
    sample = [line[:2000] for line in middle[-max(2, min(20, 4000 // max(map(len, middle), default=1))) :]]

    def merit(separator: str) -> tuple[int, bool, bool, int]:
        rows = split(sample, separator)
        cells = [pair for row in rows for pair in zip(row.cells, row.kinds, strict=False)]
        digits = lambda counts: sum(len(re.findall(r"\d", cell)) for cell, kind in cells if counts(cell, kind))
        cut = 2 * sum(len(row.cells) > 1 and row.kinds.strip(TEXT + EMPTY) != "" for row in rows) > len(rows)
        sound = digits(lambda cell, kind: kind != TEXT or (cut and not MISCUT.search(cell)))
        return sound, cut, separator != " ", digits(lambda _, kind: kind != TEXT)

    return max("\t;|, " if decimal != "," or '"' in "".join(sample) else "\t;| ", key=merit)


@functools.lru_cache(8192)
def _kind(cell: str) -> str:
    if MISSING.fullmatch(cell) and cell not in ("M", "MM", "x", "X"):  # these are also names
        return EMPTY
    return NUMBER if readings(cell) else DATE if is_date(cell) or is_clock(cell) else TEXT
