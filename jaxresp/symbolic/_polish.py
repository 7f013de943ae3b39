"""The last word on a few expressions: float64 constants from all the rows, and the description length."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..fitting import levenberg_marquardt, whitened
from ._edits import allowed, simplifications
from ._operators import Grammar
from ._problem import RegressionProblem, loosened
from ._tree import Node, terms_of, with_constants
from ._values import linearize

# Relative errors below this count as none.
EXACT = 1e-9
# Below this relative error, residuals are the data's rounding. That is not random, so they count as few rows.
ROUNDED, FEW = 1e-4, 30
MOST_ROBUST, OUTLIERS = 300, 4


class Polished(NamedTuple):
    tree: Node
    error: float  # root mean square
    length: float  # of the description of the tree and its residuals, in nats
    residuals: np.ndarray
    se: np.ndarray  # [constant]


@dataclasses.dataclass
class _Point:
    """A tree with some constants, as `levenberg_marquardt` sees it. A step that fails never needs its derivatives."""

    tree: Node
    problem: RegressionProblem
    constants: np.ndarray

    def __post_init__(self) -> None:
        self.residuals = self.problem.residuals(self.tree, self.constants)
        self.cost = self.floor = float(self.residuals @ self.residuals)

    @functools.cached_property
    def slopes(self) -> np.ndarray:
        slopes = self.problem.seen(linearize(self.tree, self.problem.inputs, self.constants)[1])
        return np.nan_to_num(slopes, posinf=0, neginf=0).clip(-1e140, 1e140)

    @property
    def gram(self) -> np.ndarray:
        return self.slopes @ self.slopes.T

    @property
    def pull(self) -> np.ndarray:
        return self.slopes @ self.residuals

    def moved(self, step: np.ndarray, *_: float) -> "_Point":
        return _Point(self.tree, self.problem, self.constants + step)


def polish(tree: Node, problem: RegressionProblem, steps: int = 12) -> Polished | None:
    """Levenberg-Marquardt on every constant. None if the tree is undefined on some row."""
    tree = loosened(tree)
    point = _Point(tree, problem, np.array(tree.constants))
    if not np.isfinite(point.cost):
        return None
    point, _ = levenberg_marquardt(point, _Point.moved, steps=2 * steps, tolerance=1e-3 / problem.rows)
    spectrum, axes = whitened(point.gram)
    leverage = (((axes / np.sqrt(spectrum)).T @ point.slopes) ** 2).sum(axis=0)
    error = float(np.sqrt(np.mean(point.residuals**2)))
    se = error * np.sqrt(axes**2 @ (1 / spectrum))
    length = _noise_length(point.residuals / (1 - leverage).clip(1e-4), problem) + problem.code_length(tree)
    fitted = loosened(with_constants(tree, iter(point.constants.tolist())))
    return Polished(fitted, error, length, point.residuals, se) if np.isfinite(length + leverage.sum()) else None


def _noise_length(left_out: np.ndarray, problem: RegressionProblem) -> float:
    """The nats that residuals take, at their own noise level.

    They are those of leaving each row out, and the few largest are capped, so a pole through outliers gains little.
    Some rows count by a Laplace law, for heavy tails: not all, since in skewed noise it favours the median.
    """
    sizes, rank = np.abs(left_out), -1 - min(OUTLIERS, problem.rows // 40)
    sizes = np.minimum(sizes, np.partition(sizes, rank)[rank])
    spreads = np.sqrt(np.mean(sizes**2)), np.sqrt(np.pi / 2) * np.mean(sizes)
    relative = np.maximum(np.hypot(spreads, problem.resolution) / problem.magnitude, EXACT)
    robust = min(0.5, MOST_ROBUST / problem.count)
    level = float(np.log(relative / ROUNDED) @ [1 - robust, robust])
    return level * (problem.count if level > 0 else min(problem.count, FEW))


def prune(fit: Polished, problem: RegressionProblem, grammar: Grammar, late: Callable[[], bool]) -> list[Polished]:
    """Simplify for as long as the description gets shorter. Returns all that was tried."""
    tried, seen = [fit], {fit.tree.key}
    while True:
        start = fit
        for tree in map(loosened, simplifications(start.tree)):
            if (
                tree.key in seen
                or problem.code_length(tree) >= problem.code_length(start.tree)
                or not allowed(tree, grammar)
            ):
                continue
            if late():
                return tried
            seen.add(tree.key)
            if simpler := polish(tree, problem, steps=4):
                tried.append(simpler)
                fit = min(fit, simpler, key=lambda fit: fit.length)
        if fit is start:
            return tried


def tidy(fit: Polished, problem: RegressionProblem) -> Node:
    """Round the constants that are known to many digits and lie within their error of a short decimal."""
    if len(fit.tree.constants) != len(fit.se):  # a constant came out as exactly 1, and is now part of the structure
        fit = polish(fit.tree, problem, 0) or fit
    constants = np.array(fit.tree.constants)
    rounded, tolerance = constants.copy(), np.minimum(20 * fit.se + 1e-11 * np.abs(constants), 1e-4 * np.abs(constants))
    outer = len(terms_of(fit.tree))
    for at, number in enumerate(constants.tolist()):
        # An inner constant may be short only once the weight of its term is multiplied in.
        for weight in [1.0, *(rounded[:outer].tolist() if at >= outer else [])]:
            if abs((short := float(f"{number * weight:.3g}") / weight) - number) <= tolerance[at]:
                rounded[at] = short
                break
    tree = with_constants(fit.tree, iter(rounded.tolist()))
    bearable = fit.error * (2 if fit.error < ROUNDED * problem.magnitude else 1.0001) + 1e-13 * problem.magnitude
    return tree if np.sqrt(np.mean(problem.residuals(tree) ** 2)) <= bearable else fit.tree
