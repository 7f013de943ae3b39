"""What coefficients may vary with: the season, or a label that each row bears."""

from typing import Self

import equinox as eqx
import numpy as np

from ..arrays import Array, namespace
from ..errors import InputError
from ..series import Series

HARMONICS = 3
# A season is told from chance only in so many years. Finer rows than months share their phase for about a week.
FEWEST_YEARS, FINE_PHASES = 3, 48
# Each label needs this many rows, beyond one for each variable.
FEWEST_ROWS = 10
POSITION = "position"
MONTHLY = 12.5  # with fewer rows in a year, a row is known by its month
YEAR = np.timedelta64(31_556_952, "s")


class Context(eqx.Module):
    """A row's position gives its phase, and the phase gives the functions that multiply the terms which vary.

    Under a season, the position is the time in rows, and is 1 at the start of a year. Under labels it is a row of
    the record: a path meets the labels that came next, and keeps the last of its run.
    """

    functions: Array  # [function, phase], each with a mean of 0 and a variance of 1
    names: tuple[object, ...] = eqx.field(static=True)  # [phase]: its month or label
    cycle: float | None = eqx.field(static=True, default=None)  # the rows in a year
    sequence: Array | None = None  # [2, row]: each row's phase, and whether its run goes on

    @classmethod
    def of(cls, series: Series, by: str) -> tuple[Self | None, Series]:
        """The context that `by` names, and the record with each row's position. "auto" takes any season."""
        if by == "none":
            return None, series
        try:
            context, positions = (
                cls._of_labels(series, series.labels[by]) if by in series.labels else cls._of_dates(series)
            )
        except InputError:
            if by == "auto":
                return None, series
            raise
        return context, series.replace(labels={POSITION: positions})

    @classmethod
    def _of_dates(cls, series: Series) -> tuple[Self, np.ndarray]:
        time, within = series.time, np.diff(series.trajectory) == 0
        if time is None or time.dtype.kind != "M":
            raise InputError("by='month' needs a record with dates. Give it some, or pass one label for each row.")
        cycle = float(np.diff(series.tick)[within].sum() / (np.diff(time)[within] / YEAR).sum())
        if cycle < 3.5 or len(series) < FEWEST_YEARS * cycle - 1:
            raise InputError(
                f"by='month' needs {FEWEST_YEARS} years with at least four rows each, but the record has "
                f"{len(series) / cycle:.3g} years with {cycle:.3g}."
            )
        cycle, phases = (round(cycle), 12) if cycle < MONTHLY else (cycle, FINE_PHASES)
        angles = np.outer(np.arange(1, min(HARMONICS, (cycle - 1) // 2) + 1), 2 * np.pi * np.arange(phases) / phases)
        functions = 2**0.5 * np.stack([np.cos(angles), np.sin(angles)], axis=1).reshape(-1, phases)
        return cls(functions, tuple(1 + at * 12 // phases for at in range(phases)), cycle), _positions(time, cycle)

    @classmethod
    def _of_labels(cls, series: Series, labels: np.ndarray) -> tuple[Self, np.ndarray]:
        names = sorted(set(labels.tolist()), key=lambda name: (isinstance(name, str), name))
        phase = np.argmax([labels == name for name in names], axis=0)
        counts, least = np.bincount(phase), len(series.names) + FEWEST_ROWS
        if counts.min() < least:
            raise InputError(
                f"The label {names[counts.argmin()]!r} is too rare: it has {counts.min()} rows, and needs {least}. "
                "Merge it with another."
            )
        root = np.sqrt(counts / counts.sum())[:, None]
        contrasts = np.linalg.qr(root * np.column_stack([np.ones(len(names)), np.eye(len(names))[:, 1:]]))[0] / root
        sequence = np.array([phase, np.append(np.diff(series.trajectory) == 0, False)], np.int32)
        return cls(contrasts.T[1:], tuple(names), sequence=sequence), np.arange(len(series), dtype=float)

    def of_rows(self, series: Series, rows: np.ndarray | None) -> np.ndarray:
        """The positions of another record's rows, which may be these `rows` of the fitted one."""
        if self.cycle is None and rows is not None:
            return rows.astype(float)
        if self.cycle is None:
            raise InputError("This model varies with its record's labels, so history must be a part of that record.")
        if series.time is None or series.time.dtype.kind != "M":
            raise InputError("This model varies with the season. Give history its dates, or pass at=.")
        return _positions(series.time, self.cycle)

    @property
    def groups(self) -> list[int]:
        """How many of the first functions may act together."""
        return list(range(2, len(self.functions) + 1, 2)) if self.cycle else [len(self.functions)]

    def phase(self, position: Array) -> Array:
        xp = namespace(position, self.sequence)
        if self.cycle is None:
            return xp.asarray(self.sequence)[0, xp.astype(position + 0.5, xp.int32)]
        return xp.astype((position - 1) % self.cycle / self.cycle * len(self.names) + 0.01, xp.int32) % len(self.names)

    def at(self, position: Array) -> Array:
        """`[function, ...]`."""
        return namespace(position, self.functions).asarray(self.functions)[:, self.phase(position)]

    def following(self, position: Array) -> Array:
        xp = namespace(position, self.sequence)
        if self.cycle is not None:
            return position + 1
        row = xp.astype(position + 0.5, xp.int32)
        return xp.astype(row + xp.asarray(self.sequence)[1, row], position.dtype)


def _positions(time: np.ndarray, cycle: float) -> np.ndarray:
    if cycle < MONTHLY:
        return 1 + time.astype("M8[M]").astype(int) % 12 / 12 * cycle
    return 1 + (time - time.astype("M8[Y]")) / YEAR * cycle
