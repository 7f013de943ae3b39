"""Confidence bands, from the groups of a sample, the draws of a fit and the error of a solver's step."""

from typing import NamedTuple

import numpy as np

from .. import arguments
from ..arrays import Array


class Band(NamedTuple):
    """An estimate, and the ends of its confidence interval."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Uncertain(NamedTuple):
    """A value with its errors. Groups and draws lie along the first axis.

    Attributes:
        scatter: Deviations whose squares sum to the sampling variance.
        draws: The value under draws of a fit.
        first_stage: For a ratio, each draw's denominator over the estimate's. `draws` are then linearised.
    """

    value: Array
    scatter: Array = None
    draws: Array = None
    step_error: Array = None
    first_stage: Array = None

    def band(self, level: float) -> Band:
        """Student's interval for the sampling and the percentile interval of the draws, added in quadrature."""
        from scipy.special import ndtri, stdtrit

        tail, value = (1 - arguments.fraction("level", level)) / 2, np.asarray(self.value)
        sampling = 0 * value if self.step_error is None else ndtri(1 - tail) * np.abs(self.step_error)
        if self.scatter is not None:
            student = stdtrit(max(len(self.scatter) - 1, 1), 1 - tail)
            sampling = np.hypot(sampling, student * np.sqrt((np.asarray(self.scatter) ** 2).sum(axis=0)))
        if self.draws is None:
            return Band(value, value - sampling, value + sampling)
        if self.first_stage is None:
            low, high = np.quantile(self.draws, [tail, 1 - tail], axis=0, method="weibull") - value
        else:
            low, high = anderson_rubin(self.draws - value, self.first_stage, tail)
        return Band(value, value - np.hypot(low.clip(max=0), sampling), value + np.hypot(high.clip(0), sampling))


def anderson_rubin(deviations: np.ndarray, denominators: np.ndarray, tail: float) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest shift `s` of a ratio that a test of `numerator - ratio * denominator = 0` accepts.

    The test accepts while over `tail` of the draws of `deviation - s * denominator` lie on each side of zero. That
    holds however weak the denominator is, and if it may be zero the ends are infinite (Anderson and Rubin 1949).
    """
    roots, signs = deviations / denominators, np.broadcast_to(np.sign(denominators), deviations.shape)
    order, count = np.argsort(roots, axis=0), len(roots)
    roots, signs = np.take_along_axis(roots, order, 0), np.take_along_axis(signs, order, 0)
    positive, least = (signs > 0).sum(axis=0), max(int(tail * (count + 1)), 1)
    above = positive - signs.cumsum(axis=0)  # the draws above zero, just past each root
    accepted = (above >= least) & (above <= count - least)
    ends = accepted.argmax(axis=0), np.minimum(count - accepted[::-1].argmax(axis=0), count - 1)
    low, high = (np.take_along_axis(roots, end[None], 0)[0] for end in ends)
    unbounded = (count - positive >= least) & (np.abs(deviations).max(axis=0) > 0)
    return np.where(unbounded, -np.inf, low), np.where(unbounded, np.inf, high)
