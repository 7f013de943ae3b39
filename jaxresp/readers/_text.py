"""The table in a text: between its titles and its footer."""

import io
import re
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

from ..errors import InputError
from ..series import Reading
from ..series.labelled import MISSING_WORDS, ambiguous_mark, decimal_mark, has_role, is_ambiguous, is_date
from ._header import Header, find_header
from ._layouts import Sheet
from ._rows import COMMENT, DATE, NUMBER, TEXT, Row, Shape, separator_of, split

MARGIN, HEAD_LINES = 100_000, 2000  # the letters at each end that are looked at; how far titles may reach
CELL = r'(?:"[^"\n]*"|\S++)'
GAP = "\a"  # marks a row of bare separators, which pandas could not tell from a row that says NaN


def sheet_of(text: str, reading: Reading) -> Sheet:
    """Only the text's ends are looked at row by row. pandas parses what lies between."""
    if "/*" in text[:MARGIN]:
        text = re.sub(r"(?ms)^ */\*.*?\*/", lambda block: "#" + block[0].replace("\n", "\n#"), text)
    separator = reading.separator or separator_of(_head(text), reading.decimal)
    if separator == " " and re.search(r"\d-\d*\.\d", text[:MARGIN] + text[-MARGIN:]):
        text = re.sub(r"(?<![\d.])(\d*\.\d+|\d{4})(?=-\d*\.\d)", r"\1 ", text)  # no room was left for a space
    shape = Shape.of(rows := split(head := _head(text), separator))
    header = find_header(rows, shape, separator, reading.header)
    begin = sum(len(line) + 1 for line in head[: header.start])
    end, footer = _end(text, begin, len(text), shape, separator)
    again = f"\n{head[header.row.line]}\n" if header.row and TEXT in header.row.kinds else GAP
    if (second := text.find(again, begin, end)) > 0 and (earlier := _end(text, begin, second, shape, separator))[1]:
        end, footer = earlier  # under a title of its own, the header begins another table
    notes, text = text[:begin] + text[end:], text[begin:end].replace(again, "\n\n", -1 if second > 0 else 0)
    text = text.replace("'", '"') if shape.sample[-1].text.startswith("'") else text
    decimal = reading.decimal or _decimal(shape, separator, header, reading)
    widths = [len(row.cells) for row in rows if row.line >= header.start and row.solid and separator != " "]
    width = max(len(header.names or ()), shape.width, *widths)
    frame = _body(text, header.start, width, shape, separator, decimal or ".")
    is_row = lambda row: row.solid or (not any(row.cells) and (len(row.cells) > 1 or width == 1))
    line_of = lambda label: header.start + 1 + list(filter(is_row, split(text.split("\n"), separator)))[label].line
    findings = (f"The table ends above {footer.text.strip()[:60]!r}. The rest was left out.",) if footer else ()
    frame = _named(frame, header.names, shape, separator, line_of)
    return Sheet(frame, bool(header.names), line_of, decimal, notes, findings)


def _head(text: str) -> list[str]:
    lines = min(max(text.count("\n", 0, 3 * MARGIN) + 1, 30), HEAD_LINES)
    return text[: 100 * MARGIN].split("\n", lines)[:lines]


def _end(text: str, begin: int, end: int, shape: Shape, separator: str) -> tuple[int, Row | None]:
    """Where the last row of data ends, and the footer's first row."""
    start = max(begin, text.rfind("\n", begin, max(begin, end - MARGIN // 5 - 5 * len(shape.sample[-1].text))) + 1)
    rows, footer, cut = split(lines := text[start:end].split("\n"), separator), None, len(lines)
    if rows[-1].line < cut - 1 and "".join(lines[rows[-1].line :]).count('"') % 2:  # a fault, and no footer
        return end, None
    # A lone row without a date, under the table's only empty line, is a total.
    blank = next((at for at, row in enumerate(rows) if not row.used), 0) * (shape.width > 1 and DATE not in shape.kinds)
    is_note = lambda before, row: not shape.holds(row) or (shape.tally(row)[1] and not shape.holds(before))
    while len(rows) > 1 and (is_note(*rows[-2:]) or len(rows) - 2 == blank > 9):
        footer, cut = rows[-1] if rows[-1].solid else footer, rows.pop().line
    end = start + len("\n".join(lines[:cut]))
    goes_on = len(rows) == 1 and begin < start and cut < len(lines)
    return _end(text, begin, end, shape, separator) if goes_on else (end, footer)


def _decimal(shape: Shape, separator: str, header: Header, reading: Reading) -> str | None:
    """The file's decimal mark. 1,234 and 1.234 are read as decimals, unless whole numbers stand among them."""
    rows = [row for row in shape.sample if row.line >= header.start][-max(3, 600 // shape.width) :]
    columns = {at: [row.cells[at] for row in rows] for at, kind in enumerate(shape.kinds) if kind == NUMBER}
    if (mark := decimal_mark(columns.values())) or separator not in ";\t":
        return mark
    for at, cells in columns.items():
        if len(grouped := list(filter(is_ambiguous, cells))) > 2 and any(re.fullmatch(r"-?[1-9]\d*", c) for c in cells):
            raise ambiguous_mark(dict(enumerate(header.names or ())).get(at, at + 1), grouped[0], reading)
    return "," if separator == ";" and any("," in cell for cells in columns.values() for cell in cells) else None


def _body(text: str, start: int, width: int, shape: Shape, separator: str, decimal: str) -> pd.DataFrame:
    """All cells, with a spare column for a separator at a line's end. Rows of bare separators leave a gap."""
    bare = rf"{re.escape(separator)}[ {re.escape(separator)}]*" if width > 1 else ""
    blanked = lambda line: "\n" + (separator * width + GAP) * (line[1] is not None and separator != " ")
    text = re.sub(rf"(?m)\n(?![-\w])(?:{COMMENT}.*|( *{bare})$)", blanked, text)
    text = _aligned(text, start, width) if separator == " " and width > 1 else text
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                io.BytesIO(text.encode()),
                sep=r"\s+" if separator == " " else separator,
                names=range(width + 1),
                decimal=decimal,
                na_values={at: MISSING_WORDS if shape.kinds[at : at + 1] != TEXT else [""] for at in range(width + 1)},
                keep_default_na=False,
                skipinitialspace=True,
            )
    except pd.errors.ParserError as error:
        if found := re.search(r"in line (\d+), saw (\d+)", str(error)):
            raise _ragged(start + int(found[1]), int(found[2]), width) from None
        opening = next((at for at, line in enumerate(text.split("\n")) if line.count('"') % 2), 0)
        raise InputError(f"A quotation mark in line {start + opening + 1} is never closed.") from None
    return frame.loc[frame[width] != GAP] if GAP in text else frame


def _aligned(text: str, start: int, width: int) -> str:
    """Between spaces an empty cell leaves no trace, and would shift the rest. Then only positions can tell."""
    rows = ([cell.span() for cell in re.finditer(CELL, line)] for line in _head(text)[:200])
    spans = np.array([row for row in rows if len(row) == width] or [[(0, 0)] * width])
    left, right = spans[..., 0].min(axis=0), spans[..., 1].max(axis=0)

    def mended(line: re.Match[str]) -> str:
        cells = {cell.end(): cell[0] for cell in re.finditer(CELL, line[1])}
        if len(cells) in (0, width) or split([line[1]], " ")[0].kinds[width - 1 : width + 1] == NUMBER + TEXT:
            return "\n" + " ".join(list(cells.values())[:width])  # words after the last number are a remark
        column = lambda end: max(np.searchsorted(left, end) - 1, 0)
        placed = [" ".join(cell.strip('"') for end, cell in cells.items() if column(end) == at) for at in range(width)]
        if (right[:-1] < left[1:]).all() and not any(re.search(r"\d +-?\d", cell) for cell in placed):
            return "\n" + " ".join(f'"{cell}"' for cell in placed)
        if len(cells) < width and line.end() > len(text):  # a last row that is not finished
            return line[0]
        raise _ragged(start + text.count("\n", 0, line.start()) + 1, len(cells), width)

    return re.sub(rf"(?m)\n(?!{' *+[!-~]++' * width} *+$)(.*)", mended, f"\n{text}")


def _named(
    frame: pd.DataFrame, names: list[str] | None, shape: Shape, separator: str, line_of: Callable[[int], int]
) -> pd.DataFrame:
    lacking = max(shape.used - len(names), 0) if names else min(shape.used - 2, 4)
    pieces = next((n for n in range(lacking, 0, -1) if is_date(" ".join(shape.sample[-1].cells[: n + 1]))), 0)
    if pieces and separator == " ":
        date = frame[0].astype(str).str.cat([frame[at].astype(str) for at in range(1, pieces + 1)], sep=" ")
        frame = pd.concat([date, frame.iloc[:, pieces + 1 :]], axis=1, ignore_index=True)
    elif names and lacking:
        names = ["", *names]
    filled = lambda at: frame[at].first_valid_index() is not None
    if names is None:
        return frame.iloc[:, : next((at + 1 for at in reversed(frame.columns) if filled(at)), 0)]
    if any(map(filled, frame.columns[len(names) :])):
        row = frame.iloc[:, len(names) :].notna().any(axis=1).idxmax()
        raise _ragged(line_of(row), frame.loc[row].last_valid_index() + 1, len(names))
    is_meant = lambda name: name and not has_role(name, "attribute")  # an empty column of flags is no variable
    kept = [at for at, name in enumerate(names[: frame.shape[1]]) if is_meant(name) or filled(at)]
    return frame.iloc[:, kept].set_axis([" ".join(names[at].split()) for at in kept], axis=1)


def _ragged(line: int, cells: int, width: int) -> InputError:
    remedy = "Correct it, and write NaN where a value is missing."
    return InputError(f"Line {line} has {cells} cells, but the table has {width} columns. {remedy}")
