"""A file from which a long run resumes. It holds the sums so far, and the few choices that they depend on."""

import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from .. import parallel, storage
from ..errors import InputError
from ._moments import Moments

VERSION = 2
SECONDS_APART = 1.0
# Writing takes at most this share of the time.
OVERHEAD = 0.02


class Checkpoint:
    """Opens the file, or begins it. `identity` names what the run is: each value is a text that must match."""

    def __init__(self, path: str | os.PathLike[str], identity: dict[str, str]) -> None:
        self.path, self.due = Path(path), time.monotonic() + SECONDS_APART
        self.contents: dict[str, Any] = {"checkpoint": VERSION, "identity": identity, "choices": {}, "runs": {}}
        if exists := self.path.exists():
            self.contents = self._checked(storage.load(self.path), identity)
        progress = np.array([exists, sum(run["done"] for run in self.contents["runs"].values())], np.int64)
        if np.ptp(parallel.gather(progress), axis=0).any():
            raise InputError(f"The processes see different files at {self.path}. Put it where all of them can read it.")
        if not exists and jax.process_index() == 0:
            storage.save(self.path, self.contents)  # so that a path that cannot be written fails at once

    def remembered(self, name: str, choose: Callable[[], Any]) -> Any:
        """A choice of plain arrays and numbers, made once: another machine might round its way to another."""
        name = _with_precision(name)
        if name not in self.contents["choices"]:
            self.contents["choices"][name] = choose()
        return self.contents["choices"][name]

    def entry(self, name: str) -> "Entry":
        return Entry(self, _with_precision(name))

    def write(self, *, now: bool) -> None:
        if jax.process_index() > 0 or not (now or time.monotonic() > self.due):
            return
        began = time.monotonic()
        try:
            storage.save(self.path, self.contents)
        except InputError as error:
            warnings.warn(f"{error} The run goes on, and the last checkpoint stands.", stacklevel=2)
        self.due = time.monotonic() + max(SECONDS_APART, (time.monotonic() - began) / OVERHEAD)

    def _checked(self, contents: Any, identity: dict[str, str]) -> dict[str, Any]:
        if not isinstance(contents, dict) or "checkpoint" not in contents:
            raise InputError(f"{self.path} is not a checkpoint. Choose another path.")
        if contents["checkpoint"] > VERSION:
            raise InputError(f"{self.path} was written by a later release of jaxresp. Upgrade.")
        if contents["checkpoint"] < VERSION:
            raise InputError(
                f"{self.path} is a checkpoint of jaxresp 0.1, which cannot prove that it belongs to this system. "
                "It is left as it is. Finish it with that release, or choose another path."
            )
        if differing := [name for name, text in identity.items() if contents["identity"].get(name) != text]:
            raise InputError(
                f"The checkpoint {self.path} belongs to a run with another {' and '.join(differing)}. "
                "Choose another path, or delete the file to begin again."
            )
        return contents


def _with_precision(name: str) -> str:
    """A run may find float32 too coarse and begin again, and the two must not be mixed."""
    return f"{name}, in {jax.numpy.result_type(float)}"


class Entry(NamedTuple):
    """One run of the engine in a checkpoint."""

    checkpoint: Checkpoint
    name: str

    def resume(self) -> tuple[int, list[Moments]]:
        """How many paths are done, and their sums."""
        run = self.checkpoint.contents["runs"].get(self.name, {"done": 0, "totals": []})
        return run["done"], [Moments(*total) for total in run["totals"]]

    def record(self, done: int, totals: list[Moments], *, finished: bool) -> None:
        self.checkpoint.contents["runs"][self.name] = {"done": done, "totals": [tuple(total) for total in totals]}
        self.checkpoint.write(now=finished)
