"""The constants of a field of expressions, fitted to the record's own equations, with their bootstrap draws."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..fitting import least_squares, ridge
from ..series import Scaling
from ..symbolic._problem import loosened
from ..symbolic._tree import Node, terms_of, with_constants
from ..symbolic._values import evaluate, linearize
from ._design import Normal
from ._problem import FieldProblem
from ._readout import fit_readout

# A variable whose mean is more standard deviations than this from zero is written about its mean. A flow may rest
# near one state for most of its record, and its law is still about zero.
FARTHEST = {"map": 8.0, "sde": 8.0, "flow": 30.0}
STEPS = 5
# Relative to each constant's own precision, the pull towards where it stands. It settles what the rows leave open.
ANCHOR = 1e-11


def centres_of(scaling: Scaling, kind: str) -> np.ndarray:
    """Zero, or for a variable that stays far from it, a round number near its mean."""
    rounded = [round(float(mean), -int(np.floor(np.log10(scale)))) for mean, scale in zip(*scaling, strict=True)]
    return np.where(np.abs(scaling.offset) > FARTHEST[kind] * scaling.scale, rounded, 0.0)


class Frame(NamedTuple):
    """The variables in which expressions are written: the user's, unless they are too large or small for float32.

    An expression's value is in standard units and per row, less `levels`.
    """

    centres: np.ndarray  # [variable]: what is taken from the user's values, if they stay far from zero
    units: np.ndarray  # [state]: what they are then divided by
    shifts: np.ndarray  # [state]: with `stretches`, the way from standard units
    stretches: np.ndarray
    levels: np.ndarray  # [variable]
    gains: np.ndarray  # [variable]: from an expression's value to the user's units and time

    @classmethod
    def of(cls, problem: FieldProblem, centres: np.ndarray) -> "Frame":
        record, is_map = problem.record, problem.kind == "map"
        lags = problem.points.shape[1] // len(centres)
        offset, scale = record.scaling.offset - centres, record.scaling.scale
        units = np.where((scale > 1e-3) & (scale < 1e3), 1.0, scale)
        levels, gains = -offset / scale * record.driven * is_map, scale / (1 if is_map else record.dt)
        units, shifts, stretches = (np.tile(values, lags) for values in (units, offset / units, scale / units))
        return cls(centres, units, shifts, stretches, levels, gains)

    def variables(self, states: Array) -> Array:
        return self.shifts + self.stretches * states

    def field(self, trees: Sequence[Node], states: np.ndarray) -> np.ndarray:
        columns = np.unstack(self.variables(states), axis=-1)
        with np.errstate(all="ignore"):
            return np.stack([evaluate(tree, columns) + 0 * columns[0] for tree in trees], axis=-1) + self.levels


def fit_constants(
    problem: FieldProblem, frame: Frame, trees: Sequence[Node], multipliers: np.ndarray
) -> tuple[list[Node], np.ndarray]:
    """The refitted trees, and all their constants in a row, `[1 + draw, constant]`.

    Each Gauss-Newton step is a linear fit whose features are the derivatives with respect to the constants.
    """
    trees, sample = [loosened(tree) for tree in trees], problem.points[:: 1 + len(problem.points) // 512]
    curved = any(not _outermost(tree).all() for tree in trees)
    with np.errstate(all="ignore"):
        for _ in range(STEPS * curved):
            fitted = _linear_fit(problem, frame, trees, sample, multipliers[:0])
            trees = [_moved(tree, own[0], problem, frame) for tree, own in zip(trees, fitted, strict=True)]
        fitted = _linear_fit(problem, frame, trees, sample, multipliers)
        if not curved:
            trees = [
                loosened(with_constants(tree, iter(own[0].tolist()))) for tree, own in zip(trees, fitted, strict=True)
            ]
        inputs = frame.variables(sample).T
        draws = [curved_draws(tree, own - own[0], inputs) for tree, own in zip(trees, fitted, strict=True)]
    return trees, np.hstack(draws)


def _linear_fit(
    problem: FieldProblem, frame: Frame, trees: list[Node], sample: np.ndarray, multipliers: np.ndarray
) -> list[np.ndarray]:
    """For each tree, `[1 + draw, constant]`."""

    def slopes(states: np.ndarray) -> np.ndarray:
        inputs = np.ascontiguousarray(frame.variables(states).T)
        rows = np.vstack([np.ones(len(states)), *(linearize(tree, inputs)[1] for tree in trees)])
        return np.nan_to_num(rows, posinf=0, neginf=0).T

    sizes = np.sqrt(np.mean(slopes(sample) ** 2, axis=0)).clip(1e-100)
    ends = 1 + np.cumsum([len(tree.constants) for tree in trees])
    places = [np.arange(end - len(tree.constants), end) for tree, end in zip(trees, ends, strict=True)]
    # A tree is the sum of its outermost constants times their slopes, so these weights give the field as it stands.
    standing = [
        np.array(tree.constants) * _outermost(tree) * sizes[own] for tree, own in zip(trees, places, strict=True)
    ]

    def solve(at: int, normal: Normal, noise: np.ndarray) -> np.ndarray:
        own, weights = places[at], np.zeros((1 + len(noise), len(sizes)))
        weights[:, 0], weights[:, own] = frame.levels[at], standing[at]
        gram, pulls = normal.gram[np.ix_(own, own)], normal.cross - weights @ normal.gram
        pulls[1:] += noise
        weights[:, own] += ridge(gram, pulls[:, own].T, ANCHOR * np.diag(gram)).T
        return weights

    weights = fit_readout(problem, lambda states: slopes(states) / sizes, solve, multipliers)
    return [
        tree.constants + (weights[:, at, own] - before) / sizes[own]
        for at, (tree, own, before) in enumerate(zip(trees, places, standing, strict=True))
    ]


def _outermost(tree: Node) -> np.ndarray:
    """`[constant]`: True for the weights of the tree's terms, on which it depends linearly."""
    return np.arange(len(tree.constants)) < len(terms_of(tree))


def _moved(tree: Node, wanted: np.ndarray, problem: FieldProblem, frame: Frame) -> Node:
    """The tree, as far towards these constants as its linearisation holds on the record."""
    inputs = frame.variables(problem.points[:: 1 + len(problem.points) // 20_000]).T
    found, slopes = linearize(tree, inputs)
    for share in (1, 0.3, 0.1):
        step = share * (wanted - tree.constants)
        moved, expected = loosened(with_constants(tree, iter((tree.constants + step).tolist()))), step @ slopes
        change = evaluate(moved, list(inputs)) - found[0].value
        if np.linalg.norm(change - expected) <= np.linalg.norm(expected) / 2 + 1e-9:
            return moved
    return tree


def curved_draws(tree: Node, steps: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """`[1 + draw, constant]`, from steps that are right to first order.

    Each draw's outermost weights are fitted again, so that its values stay those that the step stands for.
    """
    draws, outer = tree.constants + steps, _outermost(tree)
    if outer.all():
        return draws
    found, slopes = linearize(tree, inputs)
    for draw, step in zip(draws[1:], steps[1:], strict=True):
        wanted, least = found[0].value + step @ slopes, np.inf
        for share in (1, 0.3, 0):
            trial = tree.constants + share * step
            terms = linearize(tree, inputs, trial)[1][outer].T
            if np.isfinite(terms).all():
                trial[outer] = least_squares(terms, wanted[:, None]).coefficients[:, 0]
                if (error := np.linalg.norm(terms @ trial[outer] - wanted)) < least:
                    draw[:], least = trial, error
            if least < 0.3 * np.linalg.norm(step @ slopes):
                break
    return draws
