"""What `hold=` and `force=` ask for, row by row."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .. import arguments
from ..arrays import Array
from ..dynamics import AbstractSystem, Origin, expand_names
from ..ensemble import is_traced, namespace
from ..errors import InputError
from ..findings import Finding

Settings = Mapping[str, Array] | None
MARGIN = 0.1  # of a range


class Controls(NamedTuple):
    """Arrays are `[row, variable]`, in the user's units."""

    levels: Array  # NaN where a variable is free
    forces: Array
    held: tuple[str, ...]
    forced: tuple[str, ...]

    @classmethod
    def of(cls, system: AbstractSystem, hold: Settings, force: Settings, rows: int, span: str) -> "Controls":
        """`span` says which rows there are, for a message."""
        levels, held = _columns("hold", hold, system.names, rows, span)
        forces, forced = _columns("force", force, system.names, rows, span)
        if both := [name for name in held if name in forced]:
            raise InputError(f"{both[0]!r} is both held and forced, but a held variable cannot move. Choose one.")
        return cls(levels, forces, held, forced)

    def own(self, system: AbstractSystem, baseline: Array) -> tuple[Array, Array, Array]:
        """Whether each variable is held, its level and its force, in the system's own units."""
        xp = namespace(self.levels, self.forces, system.scaling)
        held = ~xp.isnan(self.levels)
        return (
            held,
            system.scaling.apply(xp.where(held, self.levels, 0) - baseline) * held,
            self.forces / system.scaling.scale,
        )


def beyond_the_record(system: AbstractSystem, courses: np.ndarray, record: np.ndarray) -> tuple[Finding, ...]:
    """A finding if `courses[time, variable]`, in a fit's own units, leave the range of its `record`."""
    if system.origin is not Origin.STATIONARY:
        return ()
    low, high = (end(np.asarray(record)[:, : len(system.names)], axis=0) for end in (np.nanmin, np.nanmax))
    outside = np.abs(courses - (low + high) / 2).max(axis=0) > (0.5 + MARGIN) * (high - low)
    if not (names := [name for name, own in zip(system.names, outside, strict=True) if own]):
        return ()
    text = (
        f"This takes {arguments.listed(names)} beyond the range of the record. The model is extrapolated there, "
        "and the bands do not allow for that."
    )
    return (Finding("extrapolation", text, names),)


def _columns(
    argument: str, settings: Settings, names: tuple[str, ...], rows: int, span: str
) -> tuple[Array, tuple[str, ...]]:
    if not isinstance(settings := {} if settings is None else settings, Mapping):
        raise InputError(f"{argument} must map names to values, as in {{{names[0]!r}: 1.0}}, not {settings!r}.")
    columns = {}
    for name, given in settings.items():
        for at in arguments.positions(argument, expand_names([name], names), names):
            columns[at] = _column(f"{argument}[{name!r}]", given, rows, span, may_be_missing=argument == "hold")
    xp, blank = namespace(columns), np.full(rows, np.nan if argument == "hold" else 0.0)
    return xp.stack([columns.get(at, blank) for at in range(len(names))], axis=1), tuple(names[at] for at in columns)


def _column(argument: str, given: Array, rows: int, span: str, may_be_missing: bool) -> Array:
    try:
        values = namespace(given).asarray(given, float)
    except (TypeError, ValueError):
        raise InputError(f"{argument} must be a number or one for each row, not {given!r}.") from None
    if values.shape not in ((), (rows,)):
        length = f"{len(values):,} values" if values.ndim == 1 else f"the shape {values.shape}"
        raise InputError(f"{argument} has {length}, but it needs one number, or one for each of {rows:,} rows: {span}.")
    if not is_traced(values) and (bad := np.isinf(values) if may_be_missing else ~np.isfinite(values)).any():
        raise InputError(f"{argument} is not finite in row {np.argmax(bad) + 1}.")
    if not is_traced(values) and np.isnan(values).all():
        raise InputError(f"{argument} has no values.")
    return namespace(values).broadcast_to(values, (rows,))
