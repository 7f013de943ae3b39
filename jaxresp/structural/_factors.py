"""Factors that many variables share. Each joins the record as a hidden variable, read from all the others."""

import dataclasses

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from ._design import Design
from ._same_step import noise_correlations
from ._search import Equation

MOST_FACTORS, ITERATIONS = 6, 30
# Fewer variables than this for each factor cannot show its values.
VARIABLES_PER_FACTOR = 5


def factor_loadings(equations: list[Equation]) -> np.ndarray:
    """`[variable, factor]`, for shocks of unit variance. There are as many factors as Schwarz's criterion wants.

    Links within a row correlate the noises too, so each count is judged with the best tree of such links beside it.
    """
    _, plain, rows = noise_correlations(equations)
    size, best, least = len(plain), np.zeros((len(plain), 0)), np.inf
    if np.linalg.eigvalsh(plain)[-1] < 1.5 * (1 + np.sqrt(size / rows)) ** 2:  # Marchenko and Pastur's edge
        return best
    for count in range(min(MOST_FACTORS, size // VARIABLES_PER_FACTOR - 1) + 1):
        loadings = _factor_analysis(plain, count)
        implied, left = _implied(loadings), _left(plain, loadings).clip(-0.999, 0.999)
        gains = (-rows * np.log(1 - left**2) - np.log(rows * size**2)).clip(0) * (1 - np.eye(size))
        deviance = rows * (np.linalg.slogdet(implied)[1] + np.trace(np.linalg.solve(implied, plain)))
        deviance += count * size * np.log(rows) + minimum_spanning_tree(-gains).sum()
        if deviance >= least:
            break
        best, least = loadings, deviance
    return best


def _left(correlation: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """The correlations that the factors leave."""
    return (correlation - _implied(loadings)) / np.sqrt(np.outer(*[_unique(loadings)] * 2)) + np.eye(len(loadings))


def _unique(loadings: np.ndarray) -> np.ndarray:
    return (1 - (loadings**2).sum(axis=1)).clip(0.01)


def _implied(loadings: np.ndarray) -> np.ndarray:
    return loadings @ loadings.T + np.diag(_unique(loadings))


def _factor_analysis(correlation: np.ndarray, count: int) -> np.ndarray:
    """Maximum-likelihood loadings, by Lawley's fixed-point iteration."""
    unique, loadings = np.full(len(correlation), 0.5), np.zeros((len(correlation), 0))
    for _ in range(ITERATIONS * bool(count)):
        values, axes = np.linalg.eigh(correlation / np.sqrt(np.outer(unique, unique)))
        loadings = np.sqrt(unique)[:, None] * axes[:, -count:] * np.sqrt((values[-count:] - 1).clip(1e-6))
        unique = _unique(loadings)
    return loadings


def factor_values(loadings: np.ndarray, equations: list[Equation], window: np.ndarray) -> np.ndarray:
    """`[factor, row]`: Bartlett's scores of the record, in standard units."""
    sizes = np.sqrt([equation.variance for equation in equations])
    weights = loadings / _unique(loadings)[:, None]
    scores = np.linalg.solve(weights.T @ loadings, weights.T / sizes) @ window[0]
    return scores / scores.std(axis=1, keepdims=True)


def less_common_noise(design: Design, loadings: np.ndarray, sizes: np.ndarray, equations: list[Equation]) -> Design:
    """The design without the part of each error that the others' errors show (seemingly unrelated regressions)."""
    errors = (
        np.array([eq.errors_on(design) * (eq.noise.precision > 0) for eq in equations[: len(sizes)]]) / sizes[:, None]
    )
    precision = np.linalg.inv(_implied(loadings))
    shared = sizes[:, None] * (errors - precision @ errors / np.diag(precision)[:, None])
    return dataclasses.replace(design, targets=design.targets - np.pad(shared, [(0, loadings.shape[1]), (0, 0)]))
