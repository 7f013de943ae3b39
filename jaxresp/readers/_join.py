"""Several files as one record."""

from collections import Counter

import numpy as np

from ..errors import InputError
from ..findings import Finding
from ..series import Reading, Series, spelled
from ..series.labelled import grid_of

# Files stamp the same month with its first day or with its middle.
CALENDAR_UNITS = {"day": "D", "working day": "D", "month": "M", "quarter": "3M", "year": "Y"}


def join(records: dict[str, Series]) -> Series:
    """The same variables at other times continue a record or repeat an experiment. Other variables widen it."""
    parts = list(records.values())
    if any(part.field is not None for part in parts):
        return _one_field(parts)
    alike = all(set(part.names) == set(parts[0].names) for part in parts)
    if alike and all(part.time is not None and not part.trajectory.any() for part in parts):
        in_order = [part.select(parts[0].names) for part in sorted(parts, key=lambda part: _stamps(part)[0])]
        if (np.diff(stamps := np.concatenate(list(map(_stamps, in_order)))).astype(float) > 0).all():
            whole = Series(in_order, missing=())
            return whole.replace(
                trajectory=np.zeros(len(whole), int), tick=_ticks(np.asarray(whole.time)), subjects=None
            )
        alike = stamps.dtype.kind != "M"
    if alike:
        runs, finding = Series(parts, missing=()), "The files have the same columns, and were read as separate runs."
        return runs.replace(findings=(*runs.findings, Finding("joined", finding)))
    counts = Counter(name for part in parts for name in part.names)
    names = tuple(f"{file} {name}" if counts[name] > 1 else name for file in records for name in records[file].names)
    told = [(file, one) for file, part in records.items() for one in part.findings if isinstance(one, Finding)]
    findings = tuple(Finding(one.code, f"{file}: {one}", one.variables) for file, one in told)
    timed = any(part.time is not None for part in parts) and not any(part.trajectory.any() for part in parts)
    wide = _on_time(records) if timed else _row_by_row(records)
    return wide.replace(names=names, findings=findings + wide.findings)


def _stamps(part: Series) -> np.ndarray:
    time = np.asarray(part.time)
    if part.unit == "year" and time.dtype.kind != "M" and not (time % 1).any():
        time = (time - 1970).astype(np.int64).astype("M8[Y]")
    return (
        time.astype(f"M8[{CALENDAR_UNITS.get(part.unit, 'us')}]").astype("M8[us]") if time.dtype.kind == "M" else time
    )


def _ticks(time: np.ndarray) -> np.ndarray:
    place = lambda row: f"row {row + 1} of the joined files"
    return grid_of(time, np.zeros(len(time), int), "time", Reading(place=place))[0]


def _one_field(parts: list[Series]) -> Series:
    import xarray as xr

    if any(part.field is None or part.field.name != parts[0].field.name for part in parts):
        raise InputError("A gridded field can only be joined with other times of the same field.")
    try:
        return Series(
            xr.concat([part.field for part in parts], time := parts[0].field.dims[0], join="exact").sortby(time)
        )
    except (KeyError, ValueError) as error:
        raise InputError(f"The fields cannot be joined: {error}") from None


def _on_time(records: dict[str, Series]) -> Series:
    parts = list(records.values())
    for file in (file for file, part in records.items() if part.time is None):
        raise InputError(f"{file} has no column of times, so it cannot be joined with the other files.")
    if len({part.unit for part in parts}) > 1 or np.ptp([part.dt for part in parts]) > 0.02 * parts[0].dt:
        steps = (
            f"{part.dt:g} {part.unit}".strip().removeprefix("1 ") + f" in {file}" for file, part in records.items()
        )
        raise InputError(f"The files have different steps: {', '.join(steps)}. Resample them to one step.")
    stamps = list(map(_stamps, parts))
    begin, end = max(time[0] for time in stamps), min(time[-1] for time in stamps)
    if begin > end:
        raise InputError(f"The files share no times: one ends at {spelled(end)}, and one begins at {spelled(begin)}.")
    every, step = np.unique(np.concatenate(stamps)), min(np.median(np.diff(time)) for time in stamps if len(time) > 1)
    new = np.concatenate([[True], np.diff(every) > step / 3])  # times within a third of a step are the same
    rows = [np.cumsum(new)[np.searchsorted(every, time)] - 1 for time in stamps]
    if any(len(np.intersect1d(rows[0], other)) == 0 or (np.diff(other) == 0).any() for other in rows):
        raise InputError("The files' times fall between each other's. Resample them on one grid.")
    blocks = [np.full((new.sum(), len(part.names)), np.nan) for part in parts]
    for block, at, part in zip(blocks, rows, parts, strict=True):
        block[at] = part.values
    text = f"The files were joined on time. All of them cover {spelled(begin)} to {spelled(end)}."
    whole = Series(np.hstack(blocks), missing=()).replace(findings=(Finding("joined", text),))
    return whole.replace(tick=_ticks(every[new]), time=every[new], dt=parts[0].dt, unit=parts[0].unit)


def _row_by_row(records: dict[str, Series]) -> Series:
    first, *others = records.values()
    for other in others:
        same_times = other.time is None or first.time is None or np.array_equal(other.time, first.time)
        if not (same_times and np.array_equal([other.trajectory, other.tick], [first.trajectory, first.tick])):
            rows = ", ".join(f"{len(part):,} in {file}" for file, part in records.items())
            raise InputError(f"The files have different columns and different rows ({rows}), and no times to join on.")
    values = np.hstack([part.values for part in records.values()])
    return first.replace(values=values, findings=(Finding("joined", "The files were joined row by row."),))
