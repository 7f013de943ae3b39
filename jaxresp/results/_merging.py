"""Independent runs of one experiment as one result."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from ..arrays import Array
from ..errors import InputError


class Run(Protocol):
    """What merging reads of a sampled `Response`."""

    curve: Array
    scatter: Array
    draws: Array
    step_error: Array
    mean_square: Array
    kick: Array
    choice: Array
    keys: Array
    samples: int


def pooled(runs: Sequence[Run]) -> dict[str, Array]:
    """The fields of one response from them all: means weighted by the runs' samples."""
    first = runs[0]
    keys = np.concatenate([run.keys for run in runs])
    if len(np.unique(keys, axis=0)) < len(keys):
        raise InputError("Two of these runs have the same key, so they repeat each other's samples. Give each its own.")
    samples = sum(run.samples for run in runs)
    groups = max(len(run.scatter) for run in runs)

    checked = [run for run in runs if run.step_error is not None]

    def mean(part: Callable[[Run], Array]) -> Array:
        return None if part(first) is None else sum(run.samples / samples * part(run) for run in runs)

    step_error = sum(run.samples * run.step_error for run in checked)
    return {
        "curve": mean(lambda run: run.curve),
        # Group by group, since runs from the same given starts share the errors of those starts.
        "scatter": mean(lambda run: np.pad(run.scatter, [(0, groups - len(run.scatter)), (0, 0), (0, 0), (0, 0)])),
        "draws": mean(lambda run: run.draws),
        "step_error": step_error / sum(run.samples for run in checked) if checked else None,
        "mean_square": mean(lambda run: run.mean_square),
        "kick": mean(lambda run: run.kick),
        "choice": np.max([run.choice for run in runs], axis=0),
        "keys": keys,
        "samples": samples,
    }
