"""What `prepare` took out of a record, so that a model of its anomalies can be given and read in the user's units."""

from typing import NamedTuple

import numpy as np

from ._scaling import Scaling
from ._series import Series

# A baseline is continued from this many rows, and a history is looked up by this many of its own.
LONGEST_LOOK = 4000
SAME = 2e-6  # standard deviations
FEWEST_MATCHES = 3


class Baseline(NamedTuple):
    removed: np.ndarray  # [row, variable]
    marks: np.ndarray  # [row]: a number by which each row of the record is known again
    runs: np.ndarray  # [row]

    @classmethod
    def of(cls, series: Series, scaling: Scaling) -> "Baseline":
        removed = np.zeros(series.values.shape) if series.baseline is None else series.baseline
        return cls(removed, _marks(series, scaling), series.trajectory)

    def end_of(self, history: Series, scaling: Scaling) -> tuple[int, int] | None:
        """A row of the record that `history` shares, and the row that its own last would be. None if it shares none."""
        marks, order = _marks(history, scaling)[-LONGEST_LOOK:], np.argsort(self.marks)
        found = order[np.searchsorted(self.marks[order], marks - SAME).clip(max=len(order) - 1)]
        shared = np.flatnonzero(np.abs(self.marks[found] - marks) <= SAME)
        ends, first, votes = np.unique((found - np.arange(len(marks)))[shared], return_index=True, return_counts=True)
        if votes.max(initial=0) < min(len(marks), FEWEST_MATCHES):
            return None
        return int(found[shared[first[votes.argmax()]]]), int(ends[votes.argmax()]) + len(marks) - 1

    def at(self, rows: np.ndarray, within: int) -> np.ndarray:
        """`[row, variable]` in the run of the row `within`, continued past its end."""
        first, last = np.flatnonzero(self.runs == self.runs[within])[[0, -1]]
        return continued(self.removed[first : last + 1], rows.max() - last)[(rows - first).clip(0)]


def continued(removed: np.ndarray, ahead: int) -> np.ndarray:
    """With `ahead` more rows. Each variable repeats its last changes, at the period that it has best repeated them.

    That is the seasonal naive forecast with drift, and is exact for a straight line plus a cycle of whole rows.
    """
    if ahead <= 0:
        return removed
    changes = np.diff(removed[-LONGEST_LOOK:], axis=0, prepend=removed[-LONGEST_LOOK:][:1])
    half = max(len(changes) // 2, 1)
    recent, periods = len(changes) - 1 - np.unique(np.linspace(0, half - 1, 128).astype(int)), np.arange(1, half + 1)
    later = np.empty((ahead, removed.shape[1]))
    for at, own in enumerate(changes.T):
        errors = np.median(np.abs(own[recent] - own[recent - periods[:, None]]), axis=1)
        period = periods[np.argmax(errors <= errors.min() + 1e-6 * np.median(np.abs(own)))]
        earlier = [own[len(own) - turn * period :][:period] for turn in range(1, min(len(own) // period, 3) + 1)]
        later[:, at] = np.resize(np.median(earlier, axis=0), ahead)  # the median leaves a shift out
    return np.vstack([removed, removed[-1] + later.cumsum(axis=0)])


def taken_out(given: np.ndarray, prepared: np.ndarray) -> np.ndarray | None:
    """What was taken out of the values, bridged where they are missing. None if nothing was."""
    removed, rows = given - prepared, np.arange(len(given))
    for column in removed.T:
        known = ~np.isnan(column)
        column[~known] = np.interp(rows[~known], rows[known], column[known])
    return removed if removed.any() else None


def _marks(series: Series, scaling: Scaling) -> np.ndarray:
    weights = np.cos(np.arange(len(series.names)) * 2.0) / len(series.names) ** 0.5
    return np.nan_to_num(scaling.apply(series.given), nan=np.pi) @ weights
