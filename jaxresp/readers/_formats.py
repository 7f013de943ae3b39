"""One file, of any format, as a record."""

import bz2
import csv
import gzip
import io
import lzma
import re
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path

import chardet
import numpy as np
import pandas as pd

from ..arguments import listed
from ..errors import InputError
from ..series import Reading, Series
from ..series.labelled import Table, check_record_size, memory, table_of
from ._layouts import Sheet, table_in
from ._text import sheet_of

LARGEST_TEXT = 4_000_000_000
TEXT_COPIES = 5
# A few lone accents, as in "Temp °C, Höhe", cannot tell one code page from another.
WESTERN = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
PACKED = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
UNREAD = (".mat", ".pkl", ".pickle", ".npz", ".zip", ".json", ".pdf", ".docx", ".png", ".edf", ".rds", ".grib")
# A code that a title or a footer declares, as in "missing value: -9.9", or that stands alone in a footer.
DECLARED = re.compile(
    r"(?im)(?:(?:missing|fill.?value|no.?data|undef|fehlwert)[^\d\n-]{0,30}|^\s*(?=\S+\s*$))"
    r"(-?9+(?:\.9*0*)?(?:e\+?\d+)?)(?![\d.]?\d)"
)


def load(path: Path, reading: Reading) -> Series:
    if path.is_dir():
        raise InputError("This is a folder. Name the files in it.")
    if path.stat().st_size == 0 and path.is_file():
        raise InputError("The file is empty.")
    if (suffix := path.suffix.lower()) in UNREAD:
        raise InputError(f"A {suffix} file is not read. Save the record as CSV, xlsx, Parquet, .npy or NetCDF.")
    reading = reading._replace(file=stem(path))
    try:
        found = FORMATS.get(suffix, _text)(path, reading)
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(f"The text is not in the expected encoding ({error}). Give encoding='name'.") from None
    except (ValueError, EOFError, LookupError, lzma.LZMAError, zipfile.BadZipFile, csv.Error) as error:
        raise InputError(f"The file cannot be read as {suffix or 'text'}: {error}") from None
    if isinstance(found, Sheet):
        codes = sorted({float(code) for code in DECLARED.findall(found.notes) if code not in ("9", "9.")})
        found = table_in(found, reading)
        found = table_of(Series(found, missing=codes)) if codes and reading.missing is None else found
    return Series(found, missing=reading.missing)


def stem(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() in PACKED else path.stem


def _text(path: Path, reading: Reading) -> Sheet:
    blocks, size = [], path.stat().st_size
    with PACKED.get(path.suffix.lower(), open)(path, "rb") as file:
        while (size := max(size, sum(map(len, blocks)))) <= LARGEST_TEXT and (block := file.read(size + 2**20)):
            blocks.append(block)
    if size > LARGEST_TEXT:
        raise InputError(
            f"{size / 1e9:,.1f} GB of text would need about {memory(TEXT_COPIES * size)}. "
            f"The limit is {LARGEST_TEXT / 1e9:g} GB. Use a part of the record, or save it as Parquet."
        )
    raw, blocks = b"".join(blocks), []
    if (encoding := reading.encoding or _encoding(raw)) is None:
        raise InputError("This is not a text file. Other formats are known by their extension, such as .xlsx or .nc.")
    raw = io.IncrementalNewlineDecoder(None, True).decode(raw.decode(encoding), True).removeprefix("\ufeff")
    return sheet_of(raw, reading)


def _encoding(raw: bytes) -> str | None:
    """chardet's answer for the first lines that are not ASCII. Rows of digits would drown their few words."""
    first = raw.rfind(b"\n", 0, (np.frombuffer(raw or b" ", np.int8) <= 0).argmax()) + 1
    words = b"".join(line for line in raw[first : first + 100_000].splitlines(True) if 0 in line or not line.isascii())
    pages = None if re.search(rb"([\x80-\xff][^,;\s]?){3}", words) else WESTERN
    return chardet.detect(words, encoding_era=chardet.EncodingEra.MODERN_WEB, include_encodings=pages)["encoding"]


def _workbook(path: Path, reading: Reading) -> Sheet:
    """A sheet has titles, units and footers too, so it is read as the text that it would be saved as."""
    from python_calamine import CalamineError

    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of how pandas calls calamine
            sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, engine="calamine", na_filter=False)
    except CalamineError as error:
        raise InputError(f"The file cannot be read as a workbook: {error}") from None
    name = reading.sheet or max(sheets, key=lambda name: sheets[name].size)
    if name not in sheets:
        raise InputError(f"sheet names {name!r}, but the sheets are {listed(sheets)}.")
    text = sheets[name].to_csv(header=False, index=False, lineterminator="\n")
    sheet = sheet_of(text.replace("\r", " "), reading._replace(separator=","))
    if reading.sheet is None and sum(other.size > 0 for other in sheets.values()) > 1:
        return sheet._replace(findings=(f"Of the sheets {listed(sheets)}, {name!r} was read.", *sheet.findings))
    return sheet


def _parquet(path: Path, reading: Reading) -> Sheet:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        check_record_size(file.metadata.num_rows, file.metadata.num_columns)
        frame = file.read().to_pandas()
    labelled = frame.index.dtype.kind == "O" and None not in frame.index.names
    frame = frame.reset_index() if labelled else frame
    return Sheet(frame.add_prefix("x") if frame.columns.equals(pd.RangeIndex(frame.shape[1])) else frame)


def _netcdf(path: Path, reading: Reading) -> Table:
    """netCDF4 masks and unpacks the values by the CF conventions, and xarray decodes the times."""
    import xarray as xr
    from xarray.backends import NetCDF4DataStore

    from ..series._xarray import along_time, from_xarray

    # Both libraries warn of old conventions that they read correctly all the same.
    with warnings.catch_warnings(action="ignore"), NetCDF4DataStore.open(path) as store:
        data, time, _ = along_time(xr.open_dataset(store, decode_times=False, decode_timedelta=False), reading)
        for name, array in data.items():
            limits = [np.asarray(value).dtype.kind for key, value in array.attrs.items() if key.startswith("valid_")]
            # Older archives give the limits of packed values in unpacked units, and show it by their type.
            if "scale_factor" not in array.encoding or "f" not in limits:
                store.ds[name].set_auto_maskandscale(True)
                array.values = np.ma.filled(store.ds[name][:].astype(np.result_type(array.dtype, "f4")), np.nan)
        # CF gives a month no fixed length, except in the calendar of 360 days.
        if since := re.match(r"\w*?(month|year)s? since (\d+)-?(\d*)", str(data[time].attrs.get("units"))):
            days = np.round(data[time].values * (360.0 if since[1] == "year" else 30.0), 1)
            attributes = {"units": f"days since {since[2]:0>4}-{since[3] or 1:0>2}-01", "calendar": "360_day"}
            data = data.assign_coords({time: (time, days, attributes)})
        return from_xarray(xr.decode_cf(data, mask_and_scale=False, decode_timedelta=False), reading)


FORMATS: dict[str, Callable[[Path, Reading], Sheet | Table]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _workbook),
    **dict.fromkeys((".parquet", ".pq"), _parquet),
    **dict.fromkeys((".nc", ".nc4", ".cdf", ".netcdf"), _netcdf),
    ".npy": lambda path, _: table_of(np.load(path, mmap_mode="r", allow_pickle=False)),
}
