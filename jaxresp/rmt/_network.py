"""A linear network, checked and decomposed once for any number of penalties, sample counts and lags."""

import dataclasses
import functools
import numbers
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import ArrayLike

from .. import arguments
from ..arrays import Array
from ..ensemble import is_traced, namespace
from ..errors import InputError, NumericalError
from ..results import Status
from ..systems._network import MOST_VARIABLES, RandomNetwork
from ..systems._stationary import stationary_covariance, steps_ahead

# The most that rounding may move the smallest eigenvalue of the covariance, as a share of it.
ROUNDING = 0.01

# The two arguments that the public functions share: `M`, and which pairs count as links.
Matrix = ArrayLike | RandomNetwork
LinkRule = str | ArrayLike


class LinearNetwork(NamedTuple):
    """Covariances are in `unit`, the smallest stationary variance of any direction."""

    matrix: Array
    noise: Array
    covariance: Array
    variances: Array  # the eigenvalues of the covariance, ascending
    basis: Array  # its eigenvectors, which carry no gradient
    unit: Array
    status: Array


class Propagator(NamedTuple):
    """The network over one lag: `x[t + lag] = power @ x[t] + e`, where `e` has the covariance `noise`."""

    power: Array  # M**lag
    rotated: Array  # M**lag @ basis
    noise: Array  # the covariance of the noise over the lag
    links: Array


@dataclasses.dataclass(frozen=True, eq=False)
class Decomposition:
    """A network, with what was last worked out for a lag."""

    network: LinearNetwork

    @functools.cached_property
    def _last(self) -> dict[int, Propagator]:
        return {}

    def propagator(self, lag: int, links: LinkRule = "paths") -> Propagator:
        if (propagator := self._last.get(lag)) is None:
            self._last.clear()
            propagator = self._last[lag] = _ahead(self.network, lag)
        if isinstance(links, str) and links == "paths":
            return propagator
        return propagator._replace(links=_chosen_links(self.network.matrix, propagator.power, links))


def decompose(matrix: Matrix, sigma: ArrayLike) -> Decomposition:
    """Known values are worked in float64 on the host, even inside `jit`, and the last two are remembered."""
    if isinstance(matrix, RandomNetwork):
        matrix, sigma = matrix.matrix, matrix.sigma * numbers_of("sigma", sigma)
    return _checked(numbers_of("M", matrix), numbers_of("sigma", sigma))


def _checked(matrix: Array, sigma: Array) -> Decomposition:
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or not 2 <= len(matrix) <= MOST_VARIABLES:
        raise InputError(
            f"M must be a square matrix of 2 to {MOST_VARIABLES:,} variables, not of shape {matrix.shape}."
        )
    if sigma.ndim > 2 or sigma.shape[:1] not in ((), (len(matrix),)):
        raise InputError(f"sigma must be a number, or have a row for each of {len(matrix)} variables: {sigma.shape}.")
    if not is_traced(sigma) and (not sigma.any() or (sigma.ndim < 2 and (sigma < 0).any())):
        raise InputError("sigma must be positive: without noise, the covariance is singular.")
    if is_traced(matrix, sigma):
        return Decomposition(_traced_network(jnp.asarray(matrix), jnp.asarray(sigma)))
    return _remembered(_Contents(matrix), _Contents(sigma))


def numbers_of(name: str, value: object) -> Array:
    """`value` as an array of floats, which are finite if they are known."""
    if is_traced(value):
        return jnp.asarray(value, float)
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "iufb":
        raise InputError(f"{name} must hold real numbers, not {type(value).__name__}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but holds {array[~np.isfinite(array)].flat[0]}.")
    return array.astype(float, copy=False)


class _Contents:
    """An array as the key of a cache. Comparing it is several times quicker than hashing it."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array.copy()

    def __hash__(self) -> int:
        return hash((self.array.shape, self.array.sum()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Contents) and np.array_equal(self.array, other.array)


@functools.lru_cache(2)
def _remembered(matrix: _Contents, sigma: _Contents) -> Decomposition:
    noise = _noise(sigma.array, len(matrix.array))
    covariance = stationary_covariance(matrix.array, noise)
    variances, basis = np.linalg.eigh(covariance)
    if not _resolved(variances):
        raise NumericalError(
            f"The stationary covariance is singular: its eigenvalues run from {max(variances[0], 0):.3g} to "
            f"{variances[-1]:.3g}. Give every variable noise and a like scale, or weaken or thin out the links."
        )
    unit = variances[0]
    return Decomposition(LinearNetwork(matrix.array, noise / unit, covariance / unit, variances / unit, basis, unit, 0))


@jax.jit
def _traced_network(matrix: jax.Array, sigma: jax.Array) -> LinearNetwork:
    noise = _noise(sigma, len(matrix))
    covariance = stationary_covariance(matrix, noise)
    stable = jnp.isfinite(covariance).all()
    covariance = jnp.where(stable, covariance, jnp.eye(len(matrix)))
    variances, basis = jnp.linalg.eigh(lax.stop_gradient(covariance))
    status = jnp.select([~stable, ~_resolved(variances)], [Status.NOT_STATIONARY, Status.NOT_CONVERGED], Status.OK)
    unit = jnp.where(status == 0, variances[0], 1)
    variances = jnp.where(status == 0, _eigenvalues(covariance, variances, basis), 1)
    return LinearNetwork(matrix, noise / unit, covariance / unit, variances / unit, basis, unit, status)


@jax.custom_jvp
def _eigenvalues(covariance: jax.Array, variances: jax.Array, basis: jax.Array) -> jax.Array:
    """The `variances` already found, as a function of the covariance."""
    return variances


@_eigenvalues.defjvp
def _(primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
    return jax.jvp(jnp.linalg.eigvalsh, primals[:1], tangents[:1])


def _resolved(variances: Array) -> Array:
    return ROUNDING * variances[0] > np.finfo(variances.dtype).eps * variances[-1]


def _noise(sigma: Array, size: int) -> Array:
    if sigma.ndim < 2:
        return sigma**2 * np.eye(size)
    with jax.default_matmul_precision("highest"):
        return sigma @ sigma.T


def _ahead(network: LinearNetwork, lag: int) -> Propagator:
    with jax.default_matmul_precision("highest"):
        power, noise = steps_ahead(network.matrix, network.noise, lag)
        return Propagator(power, power @ network.basis, noise, _paths(network.matrix, lag))


def _paths(matrix: Array, lag: int) -> Array:
    """Where `matrix**lag` is not zero, however far below the range of floats it lies."""
    xp = namespace(matrix)
    reach = step = (matrix != 0).astype(np.float32)
    for bit in f"{lag:b}"[1:]:
        reach = xp.minimum(reach @ reach, 1)
        reach = xp.minimum(reach @ step, 1) if bit == "1" else reach
    return (reach > 0) & ~np.eye(len(matrix), dtype=bool)


def _chosen_links(matrix: Array, power: Array, links: LinkRule) -> Array:
    if isinstance(links, str):
        arguments.choice("links", links, ("paths", "direct"))
        chosen = matrix != 0
    elif isinstance(links, numbers.Real):
        chosen = abs(power) > arguments.positive("links", links)
    elif (chosen := numbers_of("links", links) != 0).shape != matrix.shape:
        raise InputError(f"links must be 'paths', 'direct', a number or a matrix like M, not of shape {chosen.shape}.")
    return chosen & ~np.eye(len(matrix), dtype=bool)
