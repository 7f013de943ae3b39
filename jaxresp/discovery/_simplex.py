"""Simplex projection (Sugihara and May 1990): estimates from the nearest neighbours in a delay embedding."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..series import Series
from ._neighbours import nearest

LARGEST_DIMENSION = 10
# Trials of a dimension or of a smaller library look around this many rows, and the former among this many.
TRIAL_CENTRES, TRIAL_LIBRARY = 400, 2000
# The least dimension is taken whose forecasts err by at most this many times those of the best.
NEARLY = 1.05


class Manifold(NamedTuple):
    """One variable's delay vectors."""

    points: np.ndarray  # [dimension, row]
    times: np.ndarray  # [row]: increasing, and far apart between runs
    window: int  # neighbours must be more rows away than this

    @classmethod
    def of(
        cls, values: np.ndarray, rows: np.ndarray, times: np.ndarray, dimension: int, delay: int, window: int
    ) -> "Manifold":
        return cls(values[rows - delay * np.arange(dimension)[:, None]], times, window)

    def weights(self, centres: np.ndarray, library: np.ndarray) -> csr_array:
        """`[centre, row]`: `exp(-distance / least distance)` for one more neighbour than dimensions, summing to 1."""
        count = len(self.points) + 1
        found, distances = nearest(self.points, self.times, centres, library, count, self.window)
        weights = np.exp(-distances / distances.min(axis=1, keepdims=True).clip(1e-100))
        weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
        starts = np.arange(0, found.size + 1, count)
        return csr_array((weights.ravel(), found.ravel(), starts), shape=(len(centres), len(self.times)))


def standardised(columns: np.ndarray) -> np.ndarray:
    """`[row, column]` with a mean of 0 and a sum of squares of 1."""
    columns = columns - columns.mean(axis=0)
    return columns / np.sqrt(np.einsum("rc,rc->c", columns, columns)).clip(1e-30)


def skill(weights: csr_array, columns: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """`[column]`: the correlation of the estimates of `columns[row, column]` with their `standardised` truth."""
    estimates = weights @ columns
    spread = np.einsum("rc,rc->c", estimates, estimates) - (np.ones(len(truth), "f4") @ estimates) ** 2 / len(truth)
    return (np.einsum("rc,rc->c", estimates, truth) / np.sqrt(spread.clip(1e-12))).clip(-1, 1)


def evenly(rows: int, most: int) -> np.ndarray:
    return np.linspace(0, rows - 1, min(rows, most)).astype(int)


def best_dimension(manifold: Manifold, future: np.ndarray) -> int:
    """The number of its first delays, at least 2, with which a manifold best forecasts its variable's `future`."""
    centres, library, errors = evenly(len(future), TRIAL_CENTRES), evenly(len(future), TRIAL_LIBRARY), []
    for dimension in range(2, len(manifold.points) + 1):
        weights = manifold._replace(points=manifold.points[:dimension]).weights(centres, library)
        errors.append(np.mean((weights @ future - future[centres]) ** 2))
        if len(errors) > 2 and NEARLY * min(errors[-2:]) > min(errors[:-2]):
            break
    return 2 + int(np.argmax(np.array(errors) <= NEARLY * min(errors)))


def correlation_rows(series: Series, level: float) -> np.ndarray:
    """`[variable]`: the first lag, in rows, at which the autocorrelation is below `level`."""
    values = np.nan_to_num(series.values - np.nanmean(series.values, axis=0))[: 2**16]
    covariances = np.fft.irfft(np.abs(np.fft.rfft(values, 2 * len(values), axis=0)) ** 2, axis=0)[: len(values)]
    return np.argmax(covariances < level * covariances[0], axis=0)
