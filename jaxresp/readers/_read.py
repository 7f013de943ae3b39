"""`read`: a record from files as people save them."""

import os
from collections.abc import Iterable
from pathlib import Path

from .. import arguments
from ..errors import InputError
from ..series import Reading, Series


def read(
    *paths: str | os.PathLike[str],
    columns: Iterable[str] | None = None,
    time: str | bool | None = None,
    trajectory: str | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    header: int | bool | None = None,
    missing: Iterable[float] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Series:
    """Read a record from text tables, workbooks, Parquet, `.npy` or NetCDF.

    The table, its header, its times and its gaps are found in the file, and `findings` says what was left out.
    The keywords settle what a file leaves ambiguous: a message names the one that is needed.

    Args:
        paths: One file or several. Files with different columns are joined on time. Files with the same
            columns continue each other, or else are separate runs.
        columns: The variables to keep, in this order. All by default.
        time: The column that holds the time, or False if none does.
        trajectory: The column that separates runs, if it is not found by its name.
        dayfirst: Whether 01/02/2024 is the first of February.
        decimal: The decimal mark, "." or ",".
        separator: The character between cells, with " " for aligned columns.
        header: The number of the line with the names, counted from 1, or False if there is none.
        missing: The values that mean missing. By default, codes such as -999 where they stand out.
        sheet: The sheet of a workbook. By default the largest.
        encoding: The encoding of a text, such as "cp1251". By default it is detected.

    Returns:
        The record, with the rows of each run from oldest to newest.
    """
    from ._formats import load, stem
    from ._join import join

    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("read takes the paths of one or more files. For a table in memory, use Series(...).")
    if decimal is not None:
        arguments.choice("decimal", decimal, (".", ","))
    if separator is not None and len(separator := separator.replace(r"\t", "\t")) != 1:
        raise InputError(f"separator must be one character, not {separator!r}.")
    if not isinstance(header, bool | None):
        header = arguments.count("header", header)
    columns = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    missing = list(missing) if isinstance(missing, Iterable) else missing
    reading = Reading(columns, time, trajectory, dayfirst, decimal, separator, header, missing, sheet, encoding)

    files = [Path(path).expanduser() for path in paths]
    if len(set(files)) < len(files):
        raise InputError("One file is named twice.")
    stems = [stem(file) for file in files]
    records = {}
    for file, name in zip(files, stems, strict=True):
        try:
            records[name if stems.count(name) == 1 else str(file)] = load(file, reading)
        except OSError as error:
            raise InputError(f"Cannot read {file}: {error.strerror or error}.") from None
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
    series = join(records) if len(records) > 1 else records.popitem()[1]
    if columns is None or (series.field is not None and columns == [series.field.name]):
        return series
    # A column of a long table, or of several files, has become a variable for each label or file.
    spread = lambda column: [name for name in series.names if name.endswith(f" {column}")]
    return series.select(name for one in columns for name in ([] if one in series.names else spread(one)) or [one])
