"""A folder of outputs, in which jaxresp replaces only what it wrote itself.

A hidden manifest, in the format of `sha256sum`, lists the files of the last run. A file is jaxresp's while it still
has the listed digest, so one that the user has edited since is theirs.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from .errors import InputError
from .storage import write_files

MANIFEST = ".jaxresp.sha256"

AnyPath = str | os.PathLike[str]


def check_outputs(folder: AnyPath, names: Iterable[str], inputs: Iterable[AnyPath] = ()) -> list[Path]:
    """Refuse if writing `names` would replace or remove an input, or replace a file that jaxresp did not write.

    Returns:
        The files of the folder's earlier run.
    """
    folder = Path(folder)
    earlier, targets = _earlier_outputs(folder), [folder / name for name in names]
    sources = {os.path.realpath(os.path.expanduser(path)) for path in inputs}
    for path in (*targets, *earlier):
        if os.path.realpath(path) in sources:
            raise InputError(f"{path} is an input, and the outputs would replace it. Choose another folder for them.")
    for path in targets:
        if os.path.lexists(path) and path not in earlier:
            raise InputError(
                f"Cannot write {path}: it exists, and is not an unchanged output of the last run in that folder. "
                "Move it away, or choose another folder."
            )
    return earlier


def write_outputs(folder: AnyPath, contents: Mapping[str, bytes]) -> None:
    """Write all of one run's files or none, and remove those that are left of the folder's earlier run."""
    earlier = check_outputs(folder, contents)
    manifest = "".join(f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in contents.items())
    write_files(folder, {**contents, MANIFEST: manifest.encode()})
    for path in earlier:
        if path.name not in contents:
            path.unlink(missing_ok=True)


def _earlier_outputs(folder: Path) -> list[Path]:
    try:
        if not (folder / MANIFEST).is_file():
            return []
        lines = (folder / MANIFEST).read_bytes().decode("ascii", "replace").splitlines()
        digests = {name: digest for digest, _, name in (line.partition("  ") for line in lines)}
        listed = (path for path in folder.iterdir() if path.name in digests and not path.is_symlink())
        return [path for path in listed if path.is_file() and _digest(path) == digests[path.name]]
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
