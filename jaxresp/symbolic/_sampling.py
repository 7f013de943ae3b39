"""Small samples that stand for all the rows, and the test of whether residuals are only noise."""

import math

import numpy as np

from ._problem import RegressionProblem
from ._tree import Node
from ._values import evaluate

NEIGHBOURS = 4
MOST_COMPARED = 2000


def condensed(problem: RegressionProblem, rough: Node, generator: np.random.Generator) -> RegressionProblem:
    """A few hundred rows that hold nearly all that many noisy ones say.

    The rows are split into cells. A cell's target is the rough expression at its centre, plus that expression's
    mean residual in it. So noise is averaged away, and only the expression's error is blurred.
    """
    size = len(problem.inputs)
    cells = 256 if size <= 2 else 512 if size <= 4 else 1024
    if problem.rows < 3 * cells:
        return problem
    order = generator.permutation(problem.rows)
    members = np.resize(order, (1, -(-problem.rows // cells) * cells))
    while len(members) < cells:
        axes = (
            generator.integers(size, size=len(members))
            if size > 4
            else np.full(len(members), len(members).bit_length() % size)
        )
        halves = np.argpartition(problem.inputs[axes[:, None], members], members.shape[1] // 2, axis=1)
        members = np.take_along_axis(members, halves, axis=1).reshape(2 * len(members), -1)
    weights = problem.weights[members]
    totals = (weights**2).sum(axis=1)
    centres = np.array([(column[members] * weights**2).sum(axis=1) / totals for column in problem.inputs])
    target = evaluate(rough, list(centres)) + (problem.residuals(rough)[members] * weights).sum(axis=1) / totals
    if not np.isfinite(target).all():
        return problem.take(order[: 3 * cells])
    weights, evidence = np.sqrt(totals / totals.mean()), cells * problem.count / problem.rows
    return problem._replace(inputs=centres, target=target, weights=weights, evidence=evidence)


def neighbour_pairs(problem: RegressionProblem, places: np.ndarray) -> np.ndarray:
    """`[2, pair]`: rows whose inputs are close, unless their `places` in the table are so close that they overlap."""
    from scipy.spatial import KDTree

    points = problem.inputs.T[:MOST_COMPARED] / (problem.inputs.std(axis=1) + 1e-300)
    wanted = min(NEIGHBOURS + 1 + 2 * problem.overlap, len(points))
    found = np.asarray(KDTree(points).query(points, wanted, eps=0.5)[1])
    apart = np.abs(places[found] - places[: len(points), None]) > problem.overlap
    apart &= apart.cumsum(axis=1) <= NEIGHBOURS
    return np.stack([np.nonzero(apart)[0], found[apart]])


def neighbour_correlation(residuals: np.ndarray, pairs: np.ndarray) -> tuple[float, float]:
    """The correlation of neighbours' residuals, and that in standard errors. Noise has none; a model's error has."""
    reach = 2 * np.median(np.abs(residuals)) + 1e-300
    clipped = residuals.clip(-reach, reach) / reach
    first, second = (clipped - clipped.mean())[pairs]
    correlation = float(first @ second / (first @ first + 1e-300))
    return correlation, correlation * math.sqrt(len(first) / 1.7)  # most pairs are counted from both ends


def scales_of(inputs: np.ndarray) -> np.ndarray:
    """Units that suit float32. A column of an ordinary size keeps its own, in which `sin(x)` needs no constant."""
    largest = np.abs(inputs).max(axis=1) + 1e-300
    sizes = largest * np.sqrt(np.mean((inputs / largest[:, None]) ** 2, axis=1))
    return np.where(((sizes > 0.05) & (sizes < 50)) | (sizes == 0), 1.0, sizes)


def normalised(
    problem: RegressionProblem, scales: np.ndarray, magnitude: float, tempered: bool = False
) -> RegressionProblem:
    """In those units, with a target of size 1. Tempered weights keep a few large values from ruling the fit."""
    target, weights = problem.target / magnitude, problem.weights
    if tempered:
        weights = weights / (np.abs(target * weights) + np.median(np.abs(target * weights)) + 1e-6)
    problem = problem._replace(inputs=problem.inputs / scales[:, None], target=target, weights=weights)
    return problem._replace(weights=weights / problem.magnitude, resolution=problem.resolution / magnitude)
