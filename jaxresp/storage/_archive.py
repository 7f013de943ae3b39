"""`save` and `load`. A stored file is a zip archive of `contents.json`, arrays in NumPy's format, and a checksum."""

import hashlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ._atomic import write_files
from ._format1 import migrated
from ._values import decode, encode

LIBRARY, FORMAT = "jaxresp", 2
CONTENTS, CHECKSUM = "contents.json", "sha256"
# What reading a malformed archive, or using an object with malformed fields, can raise.
MALFORMED = zipfile.BadZipFile, zlib.error, EOFError, LookupError, RuntimeError, TypeError, ValueError, AttributeError


def save(path: str | os.PathLike[str], thing: object) -> None:
    """Store a model, a result or a record, or lists and dicts of them, in one file that `load` reads.

    The file is written whole or not at all. It holds no code, so a system made of your own functions is refused.
    """
    arrays: list[np.ndarray] = []
    contents = {"library": LIBRARY, "format": FORMAT, "value": encode(thing, arrays, type(thing).__name__)}
    members = {CONTENTS: json.dumps(contents, allow_nan=False).encode()}
    for index, array in enumerate(arrays):
        np.lib.format.write_array(buffer := io.BytesIO(), array, allow_pickle=False)
        members[f"{index}.npy"] = buffer.getvalue()
    members[CHECKSUM] = _checksum(members.values())
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in list(members):
            archive.writestr(zipfile.ZipInfo(name), members.pop(name))
    write_files(Path(path).parent, {Path(path).name: buffer.getvalue()})


def load(path: str | os.PathLike[str]) -> Any:
    """Return what `save` stored. Nothing in the file is run, and it can make no object but the library's own."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive)
    except InputError as error:
        raise InputError(f"Cannot load {path}: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot load {path}: {error.strerror}.") from error
    except MALFORMED as error:
        raise InputError(f"Cannot load {path}: it is damaged, or was not written by jaxresp.save.") from error


def _read(archive: zipfile.ZipFile) -> object:
    contents = json.loads(archive.read(CONTENTS))
    if contents["library"] != LIBRARY:
        raise ValueError(contents["library"])
    if contents["format"] > FORMAT:
        raise InputError(f"it has format {contents['format']}, and this release reads up to {FORMAT}. Upgrade.")

    def array(index: int) -> np.ndarray:
        values = np.lib.format.read_array(io.BytesIO(archive.read(f"{index}.npy")), allow_pickle=False)
        values.flags.writeable = False
        return values

    if contents["format"] == 1:
        repr(thing := decode(migrated(contents["value"]), array))  # it has no checksum, and printing reads its fields
        return thing
    names = [CONTENTS, *(f"{index}.npy" for index in range(len(archive.namelist()) - 2))]
    if _checksum(map(archive.read, names)) != archive.read(CHECKSUM):
        raise InputError("it is damaged, or was changed after it was saved.")
    return decode(contents["value"], array)


def _checksum(members: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for member in members:
        digest.update(member)
    return digest.hexdigest().encode()
