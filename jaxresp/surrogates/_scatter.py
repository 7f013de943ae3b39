"""Noise whose size depends on the state. At a coarse step it does, even where an SDE's own noise does not."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import Array
from ..fitting import Dictionary, block_sums, least_squares, ridge, select_terms
from ._problem import Field, FieldProblem, evaluate

# No state's noise is more than this many times above or below the typical size.
WIDEST = 10.0
MOST_ROWS = 100_000
MOST_TERMS = 100
# An SDE's quadrature alone can make the logarithm of the variance seem to vary by about this much.
FAINTEST = 0.15


class Scatter(eqx.Module):
    """Normal noise whose log-variance is a sparse polynomial of the newest row. Its weights are kept by the model."""

    mixing: Any  # [variable, noise]
    dictionary: Dictionary = eqx.field(static=True)

    @classmethod
    def fit(cls, problem: FieldProblem, field: Field, multipliers: np.ndarray) -> tuple["Scatter", np.ndarray]:
        """The noise, and its weights `[1 + draw, variable, term]`: the estimate, then its bootstrap draws."""
        size, driven = len(problem.record.names), problem.record.driven
        if problem.kind == "flow":
            return cls(np.zeros((size, size)), Dictionary(((),))), np.zeros((1 + len(multipliers), size, 1))
        problem = problem.sample(MOST_ROWS)
        newest, factors = problem.points[problem.first, :size], _factors(problem, field)
        squares = sum(left * right for left, right in factors)
        squares = squares / np.abs(np.mean(squares, axis=0)).clip(1e-300)
        dictionary = _candidates(size, 0 if problem.blurred else len(problem))
        design, constant = dictionary(newest), dictionary.degrees == 0
        gram, weights = design.T @ design, np.zeros((1 + len(multipliers), size, len(dictionary)))
        for at in np.flatnonzero(driven):
            softened = np.log(squares[:, at].clip(0) + 0.1)  # selects as the squares would, but no few can lead it
            kept = select_terms(gram, design.T @ softened, softened @ softened, len(problem), constant)
            fitted = _gamma_regression(design[:, kept], squares[:, at], multipliers)
            if problem.kind == "sde" and kept.sum() > 1 and np.std(design[:, kept] @ fitted[0]) < FAINTEST:
                kept, fitted = constant, _gamma_regression(design[:, constant], squares[:, at], multipliers)
            weights[:, at, kept] = fitted
        used = weights[0].any(axis=0) | constant
        used |= used.sum() > 1 and len(used) <= 24  # few distinct dictionaries mean few compilations
        scatter, weights = cls(None, dictionary[used]), weights[..., used]
        sizes = scatter.sizes(weights[0], newest)
        covariance = np.sum([(left / sizes).T @ (right / sizes) for left, right in factors], axis=0) / len(problem)
        variances, axes = np.linalg.eigh((covariance + covariance.T) / 2)
        return cls(axes * np.sqrt(variances.clip(0)) @ axes.T, scatter.dictionary), weights

    @property
    def uniform(self) -> bool:
        return len(self.dictionary) == 1

    def sizes(self, weights: Any, newest: Any) -> Any:
        """`[..., variable]`: the noise's size at these states, as a multiple of `mixing`."""
        xp = jnp if isinstance(newest, jax.Array) else np
        logs = weights[:, 0] if self.uniform else self.dictionary(newest) @ weights.T
        return xp.exp(xp.clip(logs / 2, -np.log(WIDEST), np.log(WIDEST)))

    def __call__(self, weights: Any, newest: Any, noise: Array) -> Array:
        return self.sizes(weights, newest) * (noise @ self.mixing.T)


def _candidates(size: int, rows: int) -> Dictionary:
    if rows == 0:
        return Dictionary(((),))
    mixed = Dictionary.polynomial_length(size, 2) < min(MOST_TERMS, rows / 50)
    powers = Dictionary.polynomial(size, 4 if 4 * size <= MOST_TERMS else 2, mixed=False)
    return powers + Dictionary.polynomial(size, 2, mixed=mixed)


def _factors(problem: FieldProblem, field: Field) -> list[tuple[np.ndarray, np.ndarray]]:
    """Pairs `[equation, variable]` whose outer products sum, on average, to the covariance of one row's noise.

    For an SDE this is Ito's identity, `e e' = integral of (e de' + de e') + covariance`, for the path `e` less what
    its start foretells. It holds at a coarse step, where the drift has already undone some of the noise.
    """
    if problem.kind == "map":
        residuals = problem.residuals(field)
        return [(residuals, residuals)]
    driven, start = problem.record.driven, problem.first + problem.blurred
    drifts, size = evaluate(field, problem.points), len(driven)
    degree = 3 if Dictionary.polynomial_length(size, 3) <= min(35, len(problem) / 50) else 1
    before = Dictionary.polynomial(size, degree)(problem.points[problem.first])
    before = np.hstack([before, drifts[problem.first], problem.known])
    dof_share = max(1 - before.shape[1] / len(problem), 0.5)
    surprise = lambda values: least_squares(before, values).residuals * driven / dof_share**0.5
    path = lambda rows: surprise(problem.points[start + rows] - problem.points[start])
    later = list(enumerate(problem.weights[1 + problem.blurred :], 1))
    paths = {rows: path(rows) for rows, _ in later}
    factors = [(paths[1], paths[1]), *((-2 * weight * paths[k], surprise(drifts[start + k])) for k, weight in later)]
    # Measurement noise adds twice its variance to an increment's, and as much to its product with the step back.
    return [*factors, (-2 * paths[1], path(-1))] if problem.blurred else factors


def _gamma_regression(design: np.ndarray, squares: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    """`[1 + draw, term]`: Fisher scoring for the log of a variance, with bounded steps."""
    inverse, weights = ridge(design.T @ design, np.eye(design.shape[1])), np.zeros(design.shape[1])
    excess = squares - 1
    for _ in range(6 if design.shape[1] > 1 else 0):
        logs = (design @ weights).clip(-2 * np.log(WIDEST), 2 * np.log(WIDEST))
        excess = np.clip(squares * np.exp(-logs), -25, 25) - 1
        weights = inverse @ (design.T @ (logs + excess))
    if len(multipliers) == 0:
        return weights[None]
    scores = block_sums(design, excess[:, None], multipliers.shape[1])[..., 0]
    return np.vstack([weights, weights + multipliers @ scores @ inverse])
