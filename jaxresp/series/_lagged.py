"""The lagged design: a record's windows, built a few at a time so that a long record needs little memory."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import Array, namespace
from ..errors import InputError
from ._limits import check_lagged_values, check_window_size
from ._scaling import Scaling
from ._series import Series
from ._windows import window_rows

# The numbers that one batch of windows may hold: few enough to stay in cache.
BATCH = 2**19
FEWEST_IN_BATCH = 256


@dataclasses.dataclass(frozen=True, eq=False)
class Lagged:
    """Windows in standard units. Each is named by the row that it predicts."""

    values: Array  # [row, variable], in NumPy or in JAX
    known: np.ndarray  # [row, term]: a constant, then the record's regressors
    rows: np.ndarray  # [window]
    lags: int
    scaling: Scaling

    @classmethod
    def of(
        cls, series: Series, lags: int, *, least: int = 1, remedy: str = "", scaling: Scaling | None = None
    ) -> "Lagged":
        rows, scaling = window_rows(series, lags), scaling or Scaling.of(series.values)
        if len(rows) < least:
            raise InputError(
                f"Too few rows: {len(series.names)} variables with lags={lags} need {least} complete windows, and the "
                f"record's {len(series)} rows give {len(rows)}. Use more rows, or fewer variables or lags{remedy}."
            )
        check_lagged_values(lags, len(series.names))
        known = np.column_stack([np.ones(len(series)), Scaling.of(series.regressors[rows]).apply(series.regressors)])
        return cls(np.ascontiguousarray(scaling.apply(series.values)), np.ascontiguousarray(known), rows, lags, scaling)

    def holding(self, values: Array) -> "Lagged":
        """The same windows of other `values[row, variable]`, in the user's units, which may be traced."""
        scaling = Scaling(values.mean(axis=0), values.std(axis=0))
        return dataclasses.replace(self, values=scaling.apply(values), scaling=scaling)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def size(self) -> int:
        return self.values.shape[1]

    @property
    def terms(self) -> int:
        """The columns of `design`."""
        return self.known.shape[1] + self.lags * self.size

    @property
    def reach(self) -> np.ndarray:
        """`[window]`: how many complete rows follow each window without a break."""
        ends = np.flatnonzero(np.diff(self.rows, append=-1) != 1)
        return np.repeat(ends + 1, np.diff(ends, prepend=-1)) - np.arange(len(self))

    def where(self, kept: np.ndarray | slice) -> "Lagged":
        return dataclasses.replace(self, rows=self.rows[kept])

    def past(self, rows: np.ndarray) -> np.ndarray:
        """`[window, lag * variable]`, the newest row first."""
        xp = namespace(self.values)
        return xp.take(self.values, xp.asarray(rows)[:, None] - xp.arange(1, self.lags + 1), axis=0).reshape(
            len(rows), -1
        )

    def design(self, rows: np.ndarray) -> np.ndarray:
        return namespace(self.values).hstack([self.known[rows], self.past(rows)])

    def gram(self, blocks: int = 1, ahead: int = 0) -> np.ndarray:
        """`[block, column, column]`: the products of `design` and then the row `ahead` rows after the next."""

        def columns(batch: slice) -> tuple[np.ndarray, np.ndarray]:
            both = namespace(self.values).hstack([self.design(self.rows[batch]), self.values[self.rows[batch] + ahead]])
            return both, both

        return self.sums(columns, blocks, self.terms + self.size)

    def counts(self, blocks: int) -> np.ndarray:
        """`[block]`: the windows in each of `blocks` runs of neighbours."""
        return np.diff(np.arange(blocks + 1) * len(self) // blocks)

    def batches(self, width: int) -> Iterator[slice]:
        """Runs of windows, for a computation that holds `width` numbers for each."""
        length = max(FEWEST_IN_BATCH, BATCH // width)
        return (slice(first, min(first + length, len(self))) for first in range(0, len(self), length))

    def sums(self, columns: Callable[[slice], tuple[np.ndarray, np.ndarray]], blocks: int, width: int) -> np.ndarray:
        """`[block, left, right]`: the products, over each block, of the two sets of columns given for a batch."""
        if (xp := namespace(self.values)) is not np:  # one product, of equal blocks, for the compiler to schedule
            blocked = (xp.pad(part, [(0, -len(self) % blocks), (0, 0)]) for part in columns(slice(None)))
            left, right = (part.reshape(blocks, -1, part.shape[1]) for part in blocked)
            return left.mT @ right
        edges, total = np.append(0, self.counts(blocks).cumsum()), None
        for batch in self.batches(width):
            left, right = columns(batch)
            total = np.zeros((blocks, left.shape[1], right.shape[1])) if total is None else total
            cuts = (edges - batch.start).clip(0, len(left))
            for block in np.flatnonzero(np.diff(cuts)).tolist():
                part = slice(cuts[block], cuts[block + 1])
                total[block] += left[part].T @ right[part]
        assert total is not None
        return total


class Windows(NamedTuple):
    """A record laid out for predicting each row from those before it, in standard units."""

    past: np.ndarray  # [window, lag * variable], the newest row first
    now: np.ndarray  # [window, variable]
    known: np.ndarray  # [window, term]: a constant, then the record's regressors, centred
    rows: np.ndarray  # [window]: where `now` stands in the record
    scaling: Scaling

    @property
    def lags(self) -> int:
        return self.past.shape[1] // self.now.shape[1]

    @property
    def design(self) -> np.ndarray:
        """The columns of a linear prediction: `known`, then `past`."""
        return np.hstack([self.known, self.past])


def windows(series: Series, lags: int, *, scaling: Scaling | None = None, least: int = 1) -> Windows:
    """All windows of `lags` rows and the row after them, at once. Fewer than `least` are refused."""
    table = Lagged.of(series, lags, least=least, scaling=scaling)
    check_window_size(len(table), lags, table.size)
    return Windows(table.past(table.rows), table.values[table.rows], table.known[table.rows], table.rows, table.scaling)
