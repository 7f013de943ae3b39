"""The regression solvers."""

from typing import NamedTuple

from ..arrays import Array, namespace

# Relative to each column's own sum of squares. It only keeps a singular design solvable.
JITTER = 1e-12


def ridge(gram: Array, cross: Array, penalty: Array = 0.0) -> Array:
    """Solve `(gram + penalty) @ coefficients = cross`, for a stack of problems and a penalty for each column.

    JAX arrays are solved by JAX, and NumPy arrays without a compilation.
    """
    xp = namespace(gram, cross, penalty)
    diagonal = xp.diagonal(gram, axis1=-2, axis2=-1)
    added = penalty + JITTER * xp.where(diagonal > 0, diagonal, 1)
    return xp.linalg.solve(gram + added[..., None] * xp.eye(gram.shape[-1], dtype=gram.dtype), cross)


class Regression(NamedTuple):
    design: Array  # [row, term]
    coefficients: Array  # [term, target]
    residuals: Array  # [row, target]
    inverse: Array  # [term, term]: of the penalised Gram matrix


def least_squares(design: Array, targets: Array, penalty: Array = 0.0) -> Regression:
    xp = namespace(design, targets)
    inverse = ridge(design.T @ design, xp.eye(design.shape[1]), penalty)
    coefficients = inverse @ (design.T @ targets)
    # One step of refinement gives back the digits that the normal equations lose.
    coefficients += inverse @ (
        design.T @ (targets - design @ coefficients) - xp.reshape(xp.asarray(penalty), (-1, 1)) * coefficients
    )
    return Regression(design, coefficients, targets - design @ coefficients, inverse)
