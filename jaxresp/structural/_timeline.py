"""A record laid out along one axis of time, with empty rows for its gaps and between its runs."""

from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..fitting import ridge
from ..series import Scaling, Series, check_lagged_values
from ._context import POSITION, Context
from ._design import Design, lagged

# The search reaches this far back, if the record is long enough and the work, in products, allows.
LONGEST_DELAY, ROWS_PER_LAG, MOST_WORK, SHORTEST_REACH = 64, 10, 1.3e9, 8
# A memory may cost this share of the rows at the starts of runs.
MOST_LOST = 0.4
# The state is inferred across gaps of up to so many rows, once leaving them out would cost this share of the rows.
LONGEST_GAP, WORTH_INFERRING = 24, 0.05
FEWEST_ROWS = 8
# The search for terms looks at about this many values of a long record, in stretches of this many rows.
SEARCHED_VALUES, FEWEST_SEARCHED, STRETCH = 150_000, 4000, 1000


class Timeline(NamedTuple):
    values: np.ndarray  # [variable, row], in standard units, with NaN for what is missing
    known: np.ndarray  # [term, row]
    age: np.ndarray  # [row]: how many rows of its stretch come before it. Between stretches it is -1.
    subjects: np.ndarray  # [row]: numbered from 0. By default each run is a subject.
    inflation: float
    context: Context | None
    positions: np.ndarray  # [row], in the context

    @classmethod
    def of(cls, series: Series, scaling: Scaling, spacing: int, context: Context | None = None) -> "Timeline":
        """Runs are put in an order of their own, so that no result depends on the order given."""
        values = scaling.apply(series.values)
        runs = np.unique(series.trajectory, return_inverse=True)[1]
        keys = np.bincount(runs, np.nansum(np.abs(values), axis=1)).round(5)
        order = np.argsort(keys[runs], kind="stable")
        order = order[~np.isnan(values[order]).all(axis=1)]
        steps = np.diff(series.tick[order], prepend=0)
        first = (np.diff(runs[order], prepend=-1) != 0) | (steps > LONGEST_GAP + 1)
        places = np.cumsum(np.where(first, spacing + 1, steps)) - spacing - 1
        source, age = np.full((2, places[-1] + 1), -1)
        source[places] = order
        for start, end in zip(places[first], [*places[np.roll(first, -1)] + 1], strict=True):
            age[start:end] = np.arange(end - start)
        subjects = (
            runs
            if series.subjects is None
            else np.unique(list(map(str, series.subjects)), return_inverse=True)[1][series.trajectory]
        )
        regressors = series.regressors[source].T * (source >= 0)
        values = np.where(source >= 0, values[source].T, np.nan)
        positions = series.labels[POSITION] if context else np.zeros(len(series))
        last = np.maximum.accumulate(np.where(source >= 0, row := np.arange(len(source)), 0))
        positions = positions[source[last]] + (row - last) * bool(context and context.cycle)
        if context and not context.cycle:  # each label has its own level
            regressors = np.vstack([regressors, context.at(positions)])
        return cls(
            np.ascontiguousarray(values),
            np.vstack([np.ones(len(source)), regressors]),
            age,
            subjects[source],
            series.inflation,
            context,
            positions,
        )

    @property
    def complete(self) -> np.ndarray:
        """`[row]`: how many complete rows come just before each complete row. Others have -1."""
        row, whole = np.arange(len(self.age)), ~np.isnan(self.values).any(axis=0)
        return row - np.maximum.accumulate(np.where(whole, -1, row)) - 1

    def anomalies(self) -> np.ndarray:
        """`[variable, row]`: the values less their regression on the known columns."""
        known, seen = self.known, ~np.isnan(self.values)
        fits = [
            ridge(known[:, own] @ known[:, own].T, known[:, own] @ row[own], 1e-3)
            for row, own in zip(self.values, seen, strict=True)
        ]
        return self.values - np.array(fits) @ known

    def has_gaps(self, memory: int) -> bool:
        """Whether it is worth inferring what is missing."""
        present = ~np.isnan(self.values) & (self.age >= memory)
        return bool((self.complete >= memory).sum() < (1 - WORTH_INFERRING) * present.sum(axis=1).max())

    def design(self, reach: int) -> Design:
        """The regressions on complete windows."""
        usable = np.broadcast_to(self.complete, self.values.shape)
        return self._design(np.nan_to_num(self.values), usable, reach)

    def bridged(self, reach: int) -> Design:
        """A first guess at the regressions across gaps: each missing value fades from the last one that was seen."""
        seen, row = ~np.isnan(self.values), np.arange(len(self.age))
        last = np.maximum.accumulate(np.where(seen | (self.age <= 0), row, 0), axis=1)
        values = np.take_along_axis(np.nan_to_num(self.values), last, axis=1)
        memory = np.zeros((len(values), 1))
        for at, own in enumerate(self.values):
            rows = np.flatnonzero(seen[at])
            step = int(np.median(np.diff(rows))) if len(rows) > 1 else 1
            pairs = np.nan_to_num([own[step:] * own[:-step], (own[step:] + 0 * own[:-step]) ** 2]).sum(axis=1)
            memory[at] = np.clip(pairs[0] / (pairs[1] + 1e-300), 0, 1) ** (1 / step)
        return self._design(values * memory ** (row - last), np.where(seen, self.age, -1), reach)

    def _design(self, values: np.ndarray, usable: np.ndarray, reach: int) -> Design:
        others = self.subjects, self.inflation, self.context, self.positions
        return Design((lagged(values, reach),), values, self.known, usable, *others)


def thinned(series: Series) -> Series:
    most, rows = max(SEARCHED_VALUES // len(series.names), FEWEST_SEARCHED), np.arange(len(series))
    return series if len(series) <= 1.5 * most else series.take(rows[rows // STRETCH * most % len(series) < most])


def reach_of(series: Series, lags: int | None) -> int:
    """How many lags the search looks at: those given, or as many as the record allows."""
    size, lengths = len(series.names), np.unique(series.trajectory, return_counts=True)[1]
    rows = lambda lags: int((lengths - lags).clip(0).sum())
    check_lagged_values(lags or 1, size)
    if rows(lags or 1) < (least := FEWEST_ROWS + series.regressors.shape[1]):
        raise InputError(
            f"Too few rows: lags={lags or 1} needs {least} windows, and the record's {len(series)} rows "
            f"give {rows(lags or 1)}. Use more rows or fewer lags."
        )
    affordable = max(SHORTEST_REACH, MOST_WORK // (size**2 * min(len(series), 10_000)))
    longest = int(min(LONGEST_DELAY, affordable, rows(1) // ROWS_PER_LAG))
    return lags or max([1, *(lag for lag in range(1, longest + 1) if rows(lag) >= (1 - MOST_LOST) * rows(1))])
