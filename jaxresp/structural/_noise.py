"""The noise of one equation: how its size changes from row to row, and how heavy its tails are."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtr, stdtrit

from ..fitting import ridge

# Where the pseudo-Huber loss bends, in mean absolute errors. The first is least squares.
BENDS = (np.inf, 3.0, 1.0, 0.4)
# A robust loss must cut the variance of a fit by this share, since least squares alone is unbiased for a mean.
WORTH_A_BEND = 0.1
# The weights of the last errors in the running size of the noise, as in a GARCH model.
RECENT = np.append(0, 0.7 ** np.arange(8)) * 0.3
# A variable that has one value this often is a train of events. Its mean is all in what would pass for outliers.
SPARSE = 0.3
FEWEST_SUBJECTS = 4
# In standard units, an error below this is rounding.
ROUNDING = 1e-6


class Noise(NamedTuple):
    """Arrays are `[row]`."""

    precision: np.ndarray  # the inverse of the predicted variance, with a mean of 1. Unusable rows have 0.
    damping: np.ndarray  # under 1 for outliers: the weight of each error in the robust loss
    slope: float  # the mean derivative of the damped error

    @classmethod
    def even(cls, usable: np.ndarray) -> "Noise":
        return cls(1.0 * usable, np.ones(len(usable)), 1.0)

    @classmethod
    def fit(cls, fitted: np.ndarray, errors: np.ndarray, usable: np.ndarray, activity: np.ndarray) -> "Noise":
        """The logarithm of the size is linear in the level, in the last errors, and in the `activity` of all variables.

        Of the losses, the one that gives the least asymptotic variance is taken (Jaeckel 1971).
        """
        sizes, rows = np.abs(errors) * usable, usable.sum()
        targets = (fitted + errors)[usable][:: 1 + rows // 2000]
        if np.mean(np.abs(targets - np.median(targets)) < 1e-9) > SPARSE:
            return cls.even(usable)
        typical = sizes.sum() / rows + ROUNDING
        level, recent = np.arcsinh(fitted), np.convolve(sizes + typical * ~usable, RECENT)[: len(sizes)]
        clues = np.array([level, np.abs(level), np.log(recent + typical / 10), activity, np.log(sizes + typical / 10)])
        clues = (clues - (clues @ usable / rows)[:, None]) * usable
        gram = clues @ clues.T
        slopes = ridge(gram[:-1, :-1], gram[:-1, -1], 1e-6 * rows)
        explained = slopes @ gram[:-1, -1] + 1e-300
        # James and Stein's factor, doubled, takes a size that is really constant to be so.
        slopes *= max(1 - 2 * len(slopes) * (gram[-1, -1] - explained) / rows / explained, 0)
        precision = np.exp(-2 * (slopes @ clues[:-1]).clip(-2, 4)) * usable
        precision *= rows / precision.sum()
        sizes *= np.sqrt(precision)
        squares = (sizes * rows / (sizes.sum() + ROUNDING)) ** 2
        options = []
        for bend in BENDS:
            damping = 1 / np.sqrt(1 + squares / bend**2)
            slope = float(damping**2 * damping @ usable / rows)
            variance = damping**2 @ squares / slope**2 / (1 - WORTH_A_BEND * (bend < np.inf))
            options.append((variance, cls(precision, damping, slope)))
        return min(options, key=lambda option: option[0])[1]

    @property
    def rows(self) -> int:
        return int(np.count_nonzero(self.precision))

    def tamed(self, errors: np.ndarray) -> np.ndarray:
        """Huber's pseudo-errors, on which least squares gives the robust fit and its variance."""
        return errors * self.damping / self.slope * (self.precision > 0)


def mean_variance(subjects: int) -> float:
    """The variance of a mean, over that of one subject, with Student's allowance for their small number."""
    return float((stdtrit(max(subjects - 1, 1), 0.975) / 1.96) ** 2 / subjects)


def summed(scores: np.ndarray, subjects: np.ndarray, count: int | None = None) -> np.ndarray:
    """From `scores[row, term]` to `[subject, term]`."""
    totals, starts = (
        np.zeros((count or subjects.max() + 1, scores.shape[1])),
        np.flatnonzero(np.diff(subjects, prepend=-1)),
    )
    np.add.at(totals, subjects[starts], np.add.reduceat(scores, starts))
    return totals


def robust_inflation(squares: np.ndarray, plain: np.ndarray, by_subject: np.ndarray) -> np.ndarray:
    """`[term]`: how many times a score's variance exceeds the `plain` one, from its rows' summed `squares`.

    Where its sums `by_subject[subject, term]` scatter more than the rows explain, the coefficient differs between
    subjects. The variance is then that of the population's mean.
    """
    inflation, freedom = np.maximum(squares / plain.clip(1e-300), 1), len(by_subject) - 1
    if freedom < FEWEST_SUBJECTS - 1:
        return inflation
    between = by_subject.var(axis=0, ddof=1) * len(by_subject) / plain.clip(1e-300)
    doubt = chdtr(freedom, freedom * between / inflation) ** 10  # near 1 only for a scatter that chance seldom gives
    return inflation + doubt * (between * len(by_subject) * mean_variance(len(by_subject)) - inflation).clip(0)
