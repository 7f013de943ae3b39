"""The ridge response of a data set, and the predictor built on it."""

import jax
import numpy as np
from numpy.typing import ArrayLike

from .. import arguments
from ..arrays import Array
from ..ensemble import is_traced, namespace
from ..errors import InputError
from ..fitting import ridge
from ._network import Matrix, decompose, numbers_of
from ._settings import singular

# A smaller penalty than this share of a variance is lost in the rounding of the sample covariance.
SMALLEST_PENALTY = 1e-9


def ridge_response(before: Array, after: Array, *, penalty: ArrayLike, centre: bool = True) -> Array:
    """`R[effect, cause] = C_t (C_0 + penalty)^-1`, from pairs of states (the paper's eq. 17).

    Args:
        before: `[sample, variable]`. Of a record `x`, it is `x[:-lag]`.
        after: The states one lag later, `x[lag:]`.
        penalty: The paper's `1 / alpha`, in the unit of a variance.
        centre: Subtract the means, which uses up one sample. The paper takes them to be zero.
    """
    before, after = _states("before", before), _states("after", after)
    if len(before) != len(after):
        raise InputError(f"before has {len(before)} samples, but after has {len(after)}.")
    if centre:
        before, after = before - before.mean(axis=0), after - after.mean(axis=0)
    with jax.default_matmul_precision("highest"):
        return after.T @ _weights(before, penalty, centre)


def squared_response(M: Matrix, before: Array, *, penalty: Array, lag: int = 1, sigma: ArrayLike = 1.0) -> Array:
    """`chi[effect, cause]`: the square of the ridge response from these states, averaged over the noise that follows.

    This is the paper's eq. 20. It needs the true `M`, so links in real data are scored by `ridge_response(...)**2`.
    """
    decomposition, before = decompose(M, sigma), _states("before", before)
    propagator = decomposition.propagator(arguments.count("lag", lag))
    if before.shape[1] != len(propagator.power):
        raise InputError(f"M has {len(propagator.power)} variables, but before has {before.shape[1]}.")
    with jax.default_matmul_precision("highest"):
        weights, noise = _weights(before, penalty, False), decomposition.network.unit * propagator.noise.diagonal()
        return (propagator.power @ (before.T @ weights)) ** 2 + noise[:, None] * (weights**2).sum(axis=0)


def link_probability(response: Array, *, threshold: Array, beta: Array) -> Array:
    """The predictor `sigmoid(beta * (response**2 - threshold))` (the paper's eq. 18)."""
    response, threshold = numbers_of("response", response), numbers_of("threshold", threshold)
    beta = beta if is_traced(beta) else arguments.positive("beta", beta)
    return (1 + namespace(response, threshold, beta).tanh(beta * (response**2 - threshold) / 2)) / 2


def _states(name: str, states: Array) -> Array:
    states = numbers_of(name, states)
    if states.ndim != 2 or len(states) < 2 or not states.shape[1]:
        raise InputError(f"{name} must be [sample, variable], with two samples or more, not of shape {states.shape}.")
    return states


def _weights(before: Array, penalty: Array, centred: bool) -> Array:
    """`[sample, cause]`, whose product with the later states is the response."""
    samples, size = before.shape
    penalty = numbers_of("penalty", penalty)
    if penalty.ndim or (not is_traced(penalty) and penalty < 0):
        raise InputError(f"penalty must be one number, zero or positive, not {penalty}.")
    if samples - centred < size:  # the smaller system is also the regular one
        if not is_traced(penalty) and penalty == 0:
            raise singular(size, samples)
        gram = before @ before.T
        return ridge(gram + centred * gram.diagonal().mean() / samples, before, samples * penalty)
    gram = before.T @ before
    if not is_traced(gram, penalty) and samples * penalty < SMALLEST_PENALTY * gram.diagonal().max():
        deviations = np.sqrt(gram.diagonal() + samples * penalty + 1e-300)
        penalised = (gram + samples * penalty * np.eye(size)) / deviations / deviations[:, None]
        if np.linalg.eigvalsh(penalised)[0] < SMALLEST_PENALTY / 10:
            raise InputError(
                "The sample covariance is singular: a variable is constant, or a copy or sum of others. "
                "Leave it out, or raise the penalty."
            )
    return ridge(gram, before.T, samples * penalty).T
