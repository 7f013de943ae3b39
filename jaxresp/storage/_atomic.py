"""Writing files whole or not at all."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..errors import InputError


def write_files(folder: str | os.PathLike[str], contents: Mapping[str, bytes]) -> None:
    """Write every file in full beside its place, and only then move them in."""
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as staging:
            for name, content in contents.items():
                if (folder / name).is_dir():
                    raise InputError(f"Cannot write {folder / name}: it is a folder.")
                with open(Path(staging, name), "wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            for name in contents:
                os.replace(Path(staging, name), folder / name)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
