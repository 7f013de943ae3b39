"""A record as regressions: each variable's present on terms of the present and the past, in standard units."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..fitting import partial_out, product
from ._context import Context
from ._terms import Term, shaped, varies

# The rows of one batch, whose columns then stay in cache.
BATCH = 8192
CACHED_VALUES = 2**21

SAMPLED_ROWS = 4000
FEWEST_VALUES = 12  # a variable with no more than this holds events or counts


@dataclasses.dataclass(frozen=True, eq=False)
class Design:
    """Rows are never gathered. Those that a regression may not use have a weight of zero.

    Attributes:
        windows: Each is `[lag, variable, row]`, from lag 0, with zeros for what is missing. A term is averaged over
            them: a map has one, and a flow has the two ends of its step.
        targets: `[variable, row]`.
        known: `[term, row]`: a constant, then the baseline's functions of time.
        usable: `[variable, row]`: how many lags of each row can be used, or -1 if the row itself cannot.
        subjects: `[row]`: whose it is. Coefficients may scatter between subjects.
        inflation: How many rows are worth one.
        context: What coefficients may vary with. `positions[row]` are the rows' places in it.
    """

    windows: tuple[np.ndarray, ...]
    targets: np.ndarray
    known: np.ndarray
    usable: np.ndarray
    subjects: np.ndarray
    inflation: float
    context: Context | None
    positions: np.ndarray

    @property
    def size(self) -> int:
        return len(self.targets)

    @property
    def reach(self) -> int:
        return len(self.windows[0]) - 1

    @functools.cached_property
    def distinct(self) -> np.ndarray:
        """`[variable]`: how many values each takes in a sample of rows. Every curve through two is a line."""
        some = slice(None, None, 1 + self.targets.shape[1] // SAMPLED_ROWS)
        rows = zip(self.windows[0][0][:, some], self.usable[:, some] >= 0, strict=True)
        return np.array([len(np.unique(values[used])) for values, used in rows])

    @functools.cached_property
    def functions(self) -> np.ndarray:
        """`[function, row]` of the context."""
        return self.known[:0] if self.context is None else self.context.at(self.positions)

    def with_hidden(self, values: np.ndarray) -> "Design":
        """With more variables, `[variable, row]`, which are usable wherever any other is."""
        usable = np.vstack([self.usable, np.tile(self.usable.max(axis=0), (len(values), 1))])
        values = np.vstack([self.targets, values])
        return dataclasses.replace(self, windows=(lagged(values, self.reach),), targets=values, usable=usable)

    def block(self, shape: int, lag: int) -> np.ndarray:
        """`[variable, row]`: one function of every variable."""
        first, *others = (shaped(shape, window[lag]) for window in self.windows)
        return np.add(first, *others) / 2 if others else np.asarray(first)

    def columns(self, terms: Sequence[Term], rows: slice = slice(None)) -> np.ndarray:
        """`[term, row]`."""
        columns = np.zeros((len(terms), len(self.known[0, rows])))
        for at in range(len(self.windows)):
            known, factor = {}, lambda own, at=at: self._shaped(at, *own[:3], rows.start, rows.stop)
            for column, term in zip(columns, terms, strict=True):
                column += product(term, factor, known)
        for column, term in zip(columns, terms, strict=True):
            if varies(term):
                column *= self.functions[term[0].function - 1, rows]
        return columns / len(self.windows) if len(self.windows) > 1 else columns

    @functools.cached_property
    def _shaped(self) -> Callable[..., np.ndarray]:
        """One factor in some rows of one window. The same few are asked for again and again."""
        windows = self.windows

        @functools.lru_cache(CACHED_VALUES // self.known.shape[1])
        def column(at: int, variable: int, lag: int, shape: int, start: int | None, stop: int | None) -> np.ndarray:
            return shaped(shape, windows[at][lag, variable, start:stop])

        return column

    def batches(self) -> list[slice]:
        return [slice(first, first + BATCH) for first in range(0, self.known.shape[1], BATCH)]

    def sums(self, terms: Sequence[Term], others: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted Gram matrix of the terms and then `others[column, row]`, net of the known columns.

        Also their coefficients on the known columns, `[known, column]`.
        """
        gram = np.zeros((len(self.known) + len(terms) + len(others),) * 2)
        for rows in self.batches():
            columns = np.vstack([self.known[:, rows], self.columns(terms, rows), others[:, rows]])
            columns *= np.sqrt(weights[rows])
            gram += columns @ columns.T
        return partial_out(gram, len(self.known))


def lagged(values: np.ndarray, reach: int) -> np.ndarray:
    """From `[variable, row]` to a view `[lag, variable, row]`, from lag 0, with zeros before the first row."""
    return sliding_window_view(np.pad(values, [(0, 0), (reach, 0)]), values.shape[1], axis=1)[:, ::-1].swapaxes(0, 1)
