"""Columns of text as numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from numbers import Number

import numpy as np
import pandas as pd

from ..errors import InputError
from ._reading import Reading

MISSING_WORDS = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", ".", "..", "-", ":")  # the commonest
FLAG = r"(?: ?[*#†]+| ?[(\[][A-Za-z]{1,3}[)\]]| [bcdefnprsuz]{1,3}| ?[eprEPR])"  # as in 1.2 p, for provisional
MISSING = re.compile(
    r"(?i:n[./]?[ad]\.?|n/e|-?nan|<na>|\(na\)|nat|null|none|missing|x|)|MM?|\[[a-z]\]|#(?:N/A|NV|[A-Z/0]+[!?])"
    rf"|[-–—.:?*/…]+{FLAG}?"
)
MONEY = "[$€£¥₹₩₽]"
NUMBER = re.compile(
    rf"(?P<before>[-+(]? ?(?:{MONEY} ?[-(]?)?)(?P<digits>(?:\d[\d.,'’ ]*|[.,])?\d\.?)"
    rf"(?P<power>[eE][-+]?\d+|[dD][-+]\d+)?(?: ?(?:%|{MONEY}))?(?P<after>[-)]?){FLAG}?"
)
WORDS = {"inf": np.inf, "-inf": -np.inf, "infinity": np.inf, "-infinity": -np.inf}
WORDS |= dict.fromkeys(("true", "wahr", "vrai"), 1.0) | dict.fromkeys(("false", "falsch", "faux"), 0.0)
OTHER_MARK = {".": ",", ",": "."}
DIGITS = {
    mark: re.compile(rf"(?:[1-9]\d{{0,2}}(?:,\d\d)*(?:[{other}'’ ]\d{{3}})+|\d*)(?:[{mark}]\d*)?")
    for mark, other in OTHER_MARK.items()
}


def number(cell: str, mark: str) -> float:
    """A cell's value under this decimal mark, or NaN."""
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")
    if not (match := NUMBER.fullmatch(cell)) or not DIGITS[mark].fullmatch(match["digits"]):
        return WORDS.get(cell.lower(), np.nan)
    digits = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", ".")
    value = float(f"{digits}e{(match['power'] or 'e0')[1:]}")
    return -value if "-" in match["before"] or match["after"] else value


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number."""
    return {mark: value for mark in OTHER_MARK if not np.isnan(value := number(cell, mark))}


def decimal_mark(columns: Iterable[list[str]]) -> str | None:
    """The decimal mark that more of the cells prove. By itself, 1,234 proves nothing."""
    votes = Counter()
    for cells in columns:
        votes.update(mark for marks in map(readings, cells) if len(marks) == 1 for mark in marks)
        # Decimals keep their last zeros in every cell or in none, so 3,830 beside 941 is in thousands.
        if not votes and any(re.fullmatch(r"-?[1-9]\d\d", cell) for cell in cells):
            votes.update({"." if "," in cell else "," for cell in cells if cell.endswith("0") and is_ambiguous(cell)})
    return votes.most_common(1)[0][0] if votes else None


def is_ambiguous(cell: str) -> bool:
    return len(set(readings(cell).values())) > 1


def ambiguous_mark(label: object, cell: str, reading: Reading) -> InputError:
    remedy = reading.remedy("decimal='.' or decimal=','", "convert the column to numbers")
    return InputError(f"In column {label!r}, {cell!r} could have a decimal mark or a mark of thousands: {remedy}.")


def numbers(column: pd.Series, reading: Reading) -> np.ndarray | None:
    """A column in float64, or None if it is mostly text. True and False are 1 and 0."""
    if column.dtype.kind in "iufb":
        return column.to_numpy(np.float64, na_value=np.nan)
    if column.dtype.kind == "c":
        raise InputError(f"Column {column.name!r} has complex values. Give its real and imaginary parts a column each.")
    if not all(map(pd.api.types.is_hashable, column.head(99))):  # lists, as Parquet may hold
        return None
    codes, levels = pd.factorize(column)
    if len(levels) > 150 and not any(readings(str(cell).strip()) for cell in levels[:200]):
        return None
    cells = [cell if isinstance(cell, Number | np.bool_) else str(cell).strip() for cell in levels.tolist()]
    texts = [cell for cell in cells[:500] if isinstance(cell, str)]
    mark = decimal_mark([texts]) or reading.decimal
    if mark is None and (doubtful := [cell for cell in texts if "," in cell and is_ambiguous(cell)]):
        raise ambiguous_mark(column.name, doubtful[0], reading)
    parsed = np.array([*(number(one, mark or ".") if isinstance(one, str) else one for one in cells), np.nan], float)
    faulty = [at for at in np.flatnonzero(np.isnan(parsed[:-1])) if not MISSING.fullmatch(str(cells[at]))]
    values, unread = parsed[codes], np.isin(codes, faulty)
    known = np.count_nonzero(~np.isnan(values))
    if unread.sum() > known or (not known and any(re.fullmatch("[A-Za-z]", text) for text in texts)):
        return None
    if unread.any():
        row = int(np.argmax(unread))
        raise InputError(
            f"Column {column.name!r} has text where a number belongs, in {reading.place(row)}: "
            f"{str(column.iloc[row])!r}. Correct it, or leave the cell empty if the value is missing."
        )
    return values
