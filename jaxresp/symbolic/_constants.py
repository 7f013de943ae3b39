"""Fits the constants of a whole population at once, by variable projection.

The weights of a member's terms are found in closed form, and the constants inside them by damped Gauss-Newton steps.
"""

from typing import NamedTuple

import numpy as np

from ..fitting import ridge
from ._evaluator import Evaluator, Program

STEPS = 10
# The relative error below which float32 tells nothing apart.
FLOOR = 1e-6


class Fits(NamedTuple):
    errors: np.ndarray  # [member]: mean squares, infinite where a member is undefined on some row
    numbers: np.ndarray  # [member, column]: a term's weight or a constant, in the order of the program's columns
    evaluations: int


def fit_population(evaluator: Evaluator, program: Program, hopeless: np.ndarray) -> Fits:
    """`hopeless` is `[member]`: the error above which a member is dropped as soon as its progress slows."""
    count, rows = len(program.widths), evaluator.rows
    errors, best, trial = np.full(count, np.inf), program.constants.copy(), program.constants.copy()
    damping, active, evaluations = np.full(count, 1 / rows), np.arange(count), 0
    for step in range(STEPS):
        unfinished = []
        for chunk in program.chunks(active):
            width = program.widths[chunk].max()
            here = np.s_[chunk, :width]
            tiles = (tile.astype(np.float64) for tile in evaluator.columns(program, chunk, trial))
            gram = sum(tile @ tile.mT for tile in tiles) / rows
            assert isinstance(gram, np.ndarray)
            linear, start = program.linear[here], trial[here]
            error, weights, change, expected = _step(gram, linear, program.term_column[here], start, damping[chunk])

            better, before = error < errors[chunk], errors[chunk]
            errors[chunk[better]] = error[better]
            best[chunk[better], :width] = np.where(linear, weights, start)[better]
            trial[here] = np.where(better[:, None], start + change, 0.75 * best[here] + 0.25 * start)
            damping[chunk] *= np.where(better, 0.3, 10)

            slow = 1 - 1.5 / rows
            going = np.where(better, expected < slow * error, damping[chunk] * rows < 100) & (errors[chunk] < np.inf)
            if step >= 2:
                going &= (errors[chunk] < hopeless[chunk]) | (error < 0.7 * before)
            unfinished.append(chunk[going & (errors[chunk] > 0.01 * FLOOR**2)])
        evaluations += len(active)
        active = np.concatenate(unfinished)
        if not len(active):
            break
    return Fits(errors, best, evaluations)


def _step(
    gram: np.ndarray, linear: np.ndarray, term_column: np.ndarray, constants: np.ndarray, damping: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The error with the best weights, those weights, the constants' next change, and the error that it promises."""
    defined = np.isfinite(gram.sum(axis=(1, 2)))
    gram[~defined] = 0
    norms = np.sqrt(np.einsum("mcc->mc", gram)) + 1e-100
    gram /= norms[:, :, None] * norms[:, None, :]
    error, weights = _regress(gram, np.where(linear, 0, 1e30))
    weights *= norms[:, :1] / norms
    change, expected = np.zeros_like(constants), error.copy()
    if len(inner := np.flatnonzero(term_column.any(axis=1))):
        # A constant's column is its term's derivative, so its coefficient is the term's weight times the change.
        gain = (np.take_along_axis(weights, term_column, axis=1) * norms / norms[:, :1])[inner] + 1e-100
        penalties = (damping * error)[inner, None] / (gain * (np.abs(constants[inner]) + 0.3)) ** 2
        expected[inner], coefficients = _regress(gram[inner], np.where(linear[inner], 0, penalties.clip(max=1e30)))
        change[inner] = np.where(term_column[inner] > 0, coefficients / gain, 0)
    square = np.where(defined, norms[:, 0] ** 2, np.inf)
    return error * square, weights, change, expected * square


def _regress(gram: np.ndarray, penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first column on the others: the share of it that is left, and the coefficients."""
    solution = np.full(gram.shape[:2], -1.0)
    solution[:, 1:] = ridge(gram[:, 1:, 1:], gram[:, 1:, :1], penalties[:, 1:] + 1e-11)[..., 0]
    left = ((gram @ solution[..., None])[..., 0] * solution).sum(axis=1)
    return np.abs(left) + 1e-15 * (solution**2).sum(axis=1), solution
