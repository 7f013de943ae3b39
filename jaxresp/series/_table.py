"""Plain arrays as the fields of a record."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import listed, variable_names
from ..errors import InputError
from ._limits import check_record_size


class Table(NamedTuple):
    values: np.ndarray
    names: tuple[str, ...]
    trajectory: np.ndarray
    tick: np.ndarray
    time: np.ndarray | None = None
    dt: float = 1.0
    unit: str = ""
    findings: tuple[str, ...] = ()
    field: Any = None
    subjects: tuple[object, ...] | None = None
    labels: Mapping[str, np.ndarray] = {}
    source: np.ndarray | None = None


def from_arrays(data: Any) -> Table:
    if isinstance(data, str | os.PathLike):
        raise InputError(f"A record is an array or a table, not a path. Use jaxresp.read({str(data)!r}).")
    depth = _depth(data)
    if depth == 4 and len(data):
        if hasattr(data, "shape"):
            check_record_size(math.prod(data.shape[:3]), data.shape[3])
        subjects = tuple(subject for subject, trials in enumerate(data) for _ in trials)
        return from_arrays([trial for trials in data for trial in trials])._replace(subjects=subjects)
    if isinstance(data, list | tuple) and data and (depth > 2 or _are_runs(data)):
        runs = [_numbers(run) for run in data]
    else:
        array = _numbers(data)
        runs = list(array) if array.ndim == 3 and len(array) else [array]
    runs = [run[:, None] if run.ndim == 1 else run for run in runs]
    for run in runs:
        if run.ndim != 2:
            raise InputError(
                "A record has the shape (time, variable), (trajectory, time, variable) or "
                f"(subject, trial, time, variable), not {run.shape}."
            )
        if run.shape[1] != runs[0].shape[1]:
            raise InputError(f"One trajectory has {runs[0].shape[1]} variables, and another {run.shape[1]}.")
    trajectory = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
    names = variable_names(None, runs[0].shape[1])
    return Table(np.asarray(np.concatenate(runs)), names, trajectory, row_numbers(trajectory))


def row_numbers(trajectory: np.ndarray) -> np.ndarray:
    """Each row's position in its run, for sorted run numbers."""
    counts = np.bincount(trajectory)
    return np.arange(len(trajectory)) - np.repeat(np.cumsum(counts) - counts, counts)


def join_runs(tables: list[Table]) -> Table:
    """Records of the same variables, as the trajectories of one."""
    first = tables[0]
    for table in tables:
        if set(table.names) != set(first.names):
            raise InputError(
                f"Every trajectory must have the same variables, but one has {listed(first.names)} "
                f"and another {listed(table.names)}."
            )
        if table.unit != first.unit or not np.isclose(table.dt, first.dt, rtol=0.05, atol=0):
            steps = (f"{run.dt:g} {run.unit}".strip() for run in (first, table))
            raise InputError(f"Every trajectory must have the same step, not {' and '.join(steps)}.")
    runs = [np.unique(table.trajectory, return_inverse=True)[1] for table in tables]
    offsets = np.cumsum([0, *(run[-1] + 1 for run in runs[:-1])])
    times = [table.time for table in tables if table.time is not None]
    subjects = [table.subjects[run] for table in tables if table.subjects for run in np.unique(table.trajectory)]
    return first._replace(
        subjects=tuple(subjects) if all(table.subjects for table in tables) else None,
        values=np.concatenate([table.values[:, list(map(table.names.index, first.names))] for table in tables]),
        trajectory=np.concatenate([run + offset for run, offset in zip(runs, offsets, strict=True)]),
        tick=np.concatenate([table.tick for table in tables]),
        time=np.concatenate(times) if len(times) == len(tables) else None,
        dt=sorted(table.dt for table in tables)[(len(tables) - 1) // 2],
        findings=tuple(dict.fromkeys(finding for table in tables for finding in table.findings)),
        field=None,
        source=None,
        labels={
            name: np.concatenate([table.labels[name] for table in tables])
            for name in first.labels
            if all(name in table.labels for table in tables)
        },
    )


def _depth(data: object) -> int:
    """The number of axes, of nested lists too."""
    return 1 + _depth(data[0]) if isinstance(data, list | tuple) and data else getattr(data, "ndim", 0)


def _are_runs(items: Sequence[ArrayLike]) -> bool:
    """Whether a list of vectors holds trajectories. Flat lists of numbers are rows, as are many short vectors."""
    return getattr(items[0], "ndim", 0) == 1 and max(map(np.size, items)) > len(items)


def _numbers(data: object) -> np.ndarray:
    if shape := getattr(data, "shape", ()):
        check_record_size(math.prod(shape[:-1]) if len(shape) > 1 else shape[0], shape[-1] if len(shape) > 1 else 1)
    try:
        array = np.asanyarray(data)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it has {'complex values' if array.dtype.kind == 'c' else 'dates or durations'}")
        return np.ma.filled(array.astype(np.float64, copy=False), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"A record must be a table of real numbers: {error}") from None
