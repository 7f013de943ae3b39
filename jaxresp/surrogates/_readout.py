"""The weights of given features, with their bootstrap draws: the last step of every nonlinear fit."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ..fitting import folds, lasso, lasso_path, ridge
from ._design import FeatureDesign, Features, Normal
from ._problem import Field, FieldProblem, evaluate
from ._scatter import Scatter

# From a variable's place, its normal equations, and draws of their noise `[draw, term]`, to `[1 + draw, term]`.
Solver = Callable[[int, Normal, np.ndarray], np.ndarray]

# Per row, for features of about unit size. Below the least, the weights would amplify float32's rounding.
PENALTIES = np.geomspace(10, 1e-11, 25)
# What a fit pays for each degree of freedom. Akaike's 2 is too little when a few rows are far out.
DOF_PENALTY = 3.0
MOST_TRIAL_ROWS = 20_000
# Weights need a Gram matrix for each variable. They are used for up to this many terms, where the logarithm of the
# noise's size varies by more than this.
MOST_WEIGHTED, EVEN = 400, 0.1
# In standard units, a residual below this is rounding.
ROUNDING = 2e-5


def fit_readout(problem: FieldProblem, features: Features, solve: Solver, multipliers: np.ndarray) -> np.ndarray:
    """`[1 + draw, variable, term]`. Rows count for less where a first fit finds more noise."""
    design, sizes = FeatureDesign(problem, features), None
    normals = design.normals()
    weights = solved(design, normals, solve)
    if problem.kind != "flow" and design.terms <= MOST_WEIGHTED:
        sizes = _noise_sizes(problem, field_of(features, weights[0]))
    if sizes is not None:
        weights = solved(design, normals := design.normals(sizes), solve)
    if len(multipliers) == 0:
        return weights
    # A fit's residuals are smaller than its errors by about the share of the rows that its weights use up.
    used = np.minimum(np.count_nonzero(weights[0], axis=1) / len(problem), 0.5)
    residuals = design.residuals(weights[0]) / (1 - used) / (1 if sizes is None else sizes**2)
    return solved(design, normals, solve, np.tensordot(multipliers, design.scores(residuals, multipliers.shape[1]), 1))


def _noise_sizes(problem: FieldProblem, field: Field) -> np.ndarray | None:
    """`[equation, variable]`, or None where the noise is too even for weights to be worth their cost."""
    scatter, spreads = Scatter.fit(problem.sample(MOST_TRIAL_ROWS), field, np.empty((0, 0)))
    if scatter.uniform:
        return None
    newest = problem.points[problem.first, : len(problem.record.names)]
    sizes = evaluate(functools.partial(scatter.sizes, spreads[0]), newest)
    uneven = np.log(sizes).std(axis=0) > EVEN
    return np.where(uneven, sizes, 1) if uneven.any() else None


def solved(
    design: FeatureDesign, normals: dict[int, Normal], solve: Solver, noise: np.ndarray | None = None
) -> np.ndarray:
    """`[1 + draw, variable, term]`, for `noise[draw, variable, instrument]`."""
    weights = np.zeros((1 + (0 if noise is None else len(noise)), design.problem.targets.shape[1], design.terms))
    for at, normal in normals.items():
        weights[:, at] = solve(
            at, normal, np.zeros((0, design.terms)) if noise is None else noise[:, at] @ normal.lift.T
        )
    return weights


def held_out_errors(problem: FieldProblem, candidates: Sequence[Features], solve: Solver) -> np.ndarray:
    """`[candidate]`: the logarithm of the mean square error on held-out equations, averaged over the variables."""
    problem = problem.sample(MOST_TRIAL_ROWS)
    fold, errors = folds(len(problem), 4), []
    fitting, held = problem.take(np.flatnonzero(fold > 0)), problem.take(np.flatnonzero(fold == 0))
    for features in candidates:
        design = FeatureDesign(fitting, features)
        field = field_of(features, solved(design, design.normals(), solve)[0])
        errors.append(np.log(held.errors(field)[problem.record.driven] + ROUNDING**2).mean())
    return np.array(errors)


def field_of(features: Features, weights: np.ndarray) -> Field:
    return lambda states: features(states) @ weights.T


def ridge_solver(free: int, penalty: float | None = None) -> Solver:
    """Ridge regression that spares the first `free` terms. By default its penalty has the least expected error."""
    last: list = [None, None]  # variables that share a Gram matrix share its eigenvectors

    def solve(_: int, normal: Normal, shifts: np.ndarray) -> np.ndarray:
        gram, crosses = normal.gram, normal.cross + np.vstack([0 * normal.cross, shifts])
        inverse = ridge(gram[:free, :free], np.eye(free))
        shared = inverse @ gram[:free, free:]
        if last[0] is not gram:
            last[:] = gram, np.linalg.eigh(gram[free:, free:] - gram[free:, :free] @ shared)
        values, axes = last[1][0].clip(0), last[1][1]
        plain, along = crosses[:, :free] @ inverse, (crosses[:, free:] - crosses[:, :free] @ shared) @ axes
        grid = gram[0, 0] * (PENALTIES if penalty is None else np.array([max(penalty, 1e-13)]))[:, None]
        explained = plain[0] @ crosses[0, :free] + (along[0] ** 2 * (values + 2 * grid) / (values + grid) ** 2).sum(1)
        dof = free + (values / (values + grid)).sum(axis=1)
        curved = along / (values + grid[_least_risk(normal, normal.square - explained, dof)]) @ axes.T
        return np.hstack([plain - curved @ shared.T, curved])

    return solve


def lasso_solver(free: int, penalty: float | None = None) -> Solver:
    """The lasso, likewise."""

    def solve(_: int, normal: Normal, shifts: np.ndarray) -> np.ndarray:
        penalties, path = lasso_fits(normal, np.arange(len(normal.gram)) >= free, penalty)
        best = _least_risk(normal, normal.error(path), np.count_nonzero(path, axis=1))
        return np.vstack([path[best], lasso_draws(normal, shifts, penalties[best], path[best])])

    return solve


def lasso_fits(normal: Normal, sizes: np.ndarray, penalty: float | None) -> tuple[np.ndarray, np.ndarray]:
    """`[fit, term]`: penalties, in proportion to `sizes`, and their coefficients. With `penalty`, one such fit."""
    strongest = np.sqrt(normal.square / normal.gram[0, 0])
    grid = strongest * np.geomspace(1, 1e-6, 19) if penalty is None else np.array([penalty])
    penalties = normal.gram[0, 0] * grid[:, None] * sizes
    return penalties, np.asarray(lasso_path(normal.gram, normal.cross[:, None], penalties))[..., 0]


def lasso_draws(normal: Normal, shifts: np.ndarray, penalties: np.ndarray, start: np.ndarray) -> np.ndarray:
    if len(shifts) == 0:
        return shifts
    return lasso(normal.gram, (normal.cross + shifts).T, penalties, np.tile(start[:, None], len(shifts))).T


def _least_risk(normal: Normal, errors: np.ndarray, dof: np.ndarray) -> int:
    """Generalised cross-validation."""
    left = (1 - DOF_PENALTY / 2 * dof / normal.rows).clip(1e-6)
    return int(np.argmin(np.maximum(errors, 1e-13 * normal.square) / left**2))
