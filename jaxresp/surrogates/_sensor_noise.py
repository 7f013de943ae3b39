"""The measurement noise on a smooth record, `variance = a + b * value**2`, and a first guess of the path under it."""

import numpy as np
import scipy.sparse
from scipy.linalg import solveh_banded

from ._problem import stencil

# In standard units, noise below this is none: it is the rounding of a file, or the error of the solver that made it.
NOISE_FREE = 1e-4
# The shares of the mean variance that may be the same at every value.
CONSTANT_SHARES = np.array([1, 0.5, 0.2, 0.05, 0.01, 0.001])
# The degrees of freedom of the Student law by which noise is fitted, so that a fast transient does not count as noise.
TAILS = 6.0
# The gain in log-likelihood for which noise is taken to grow with the signal.
GROWING = 3.0
THIRD_DIFFERENCE, FOURTH_DIFFERENCE = np.array([-1.0, 3, -3, 1]), np.array([1.0, -4, 6, -4, 1])


def noise_free(sizes: np.ndarray) -> np.ndarray:
    """Whether errors of these standard deviations, in standard units, count as none."""
    return np.asarray(sizes) < NOISE_FREE


def variances_from_residuals(residuals: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """`[row, variable]`. `levels` are the true values, measured from the user's zero. NaN residuals are ignored."""
    return _fitted(residuals**2, _shapes(levels), _shapes(levels))


def variances_from_differences(values: np.ndarray, levels: np.ndarray, age: np.ndarray) -> np.ndarray:
    """Likewise with no model, from fourth differences. `age[row]` counts the rows of its run before it."""
    first, shapes = np.flatnonzero(age >= 4) - 4, _shapes(levels)
    squares = (stencil(first, FOURTH_DIFFERENCE, len(values)) @ values) ** 2
    spread = stencil(first, FOURTH_DIFFERENCE**2, len(values))
    return _fitted(squares, np.stack([spread @ shape for shape in shapes]), shapes)


def smoothed(values: np.ndarray, variances: np.ndarray, age: np.ndarray) -> np.ndarray:
    """Whittaker's smoother with third differences, as stiff as leaves residuals no larger than the noise."""
    differences = stencil(np.flatnonzero(age >= 3) - 3, THIRD_DIFFERENCE, len(values))
    rough = scipy.sparse.dia_array(differences.T @ differences)
    band, path = np.stack([np.pad(rough.diagonal(k), (k, 0)) for k in (3, 2, 1, 0)]), np.empty(values.shape)
    for at, (own, variance) in enumerate(zip(values.T, variances.T, strict=True)):
        weights = np.where(np.isnan(own), 1e-9, 1) * np.median(variance) / variance
        for stiffness in np.geomspace(1e-3, 1e7, 11):
            trial = solveh_banded(stiffness * band + np.outer([0, 0, 0, 1], weights), weights * np.nan_to_num(own))
            if stiffness > 1e-3 and np.nanmean((own - trial) ** 2 / variance) > 0.9:
                break
            path[:, at] = trial
    return path


def _shapes(levels: np.ndarray) -> np.ndarray:
    """`[share, row, variable]`: the candidates for the variance, each with a mean of one."""
    shares, squares = CONSTANT_SHARES[:, None, None], np.nan_to_num(levels**2 / np.nanmean(levels**2, axis=0), nan=1)
    return shares + (1 - shares) * squares


def _fitted(squares: np.ndarray, expected: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """The likeliest of `shapes`, scaled, if `squares` are in proportion to the `expected` ones."""
    ratios = squares / expected + 1e-30
    scales = np.nanmedian(ratios, axis=1, keepdims=True) * 2
    for _ in range(5):
        scales = np.nanmean(ratios * (TAILS + 1) / (TAILS + ratios / scales), axis=1, keepdims=True)
    costs = np.nansum(np.log(scales * expected) + (TAILS + 1) * np.log1p(ratios / scales / TAILS), axis=1) / 2
    costs[0] -= GROWING
    # For normal noise, the Student scale is 0.79 of the variance.
    best = np.take_along_axis(scales * shapes / 0.79, costs.argmin(axis=0)[None, None], axis=0)[0]
    return best + (NOISE_FREE / 3) ** 2
