"""The rows of a record that a window can end on: it never crosses a gap or the end of a trajectory."""

import numpy as np

from ._series import Series


def window_rows(series: Series, lags: int) -> np.ndarray:
    """The complete rows that follow `lags` complete rows without a break."""
    complete = np.asarray(~np.isnan(series.values).any(axis=1))
    follows = (np.diff(series.tick) == 1) & (np.diff(series.trajectory) == 0) & complete[:-1]
    row = np.arange(len(series))
    last_break = np.maximum.accumulate(np.where(np.concatenate([[False], follows]), 0, row))
    return row[complete & (row - last_break >= lags)]
