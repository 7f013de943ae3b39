"""The self-consistent equation, and the mean and variance of each entry of the ridge response.

They are written in `shrinkage = 1 / Lambda`, the penalty that acts in effect, and the matrices are multiplied by
`1 + shrinkage`. So every term stays in range and free of cancellation, from least squares to the largest penalty.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optimistix as optx
from jax import lax
from jaxtyping import PyTree

from ..ensemble import is_traced
from ..fitting import ridge
from ._network import LinearNetwork, Propagator

MOST_STEPS = 80
MOST_TABLE_VALUES = 150_000_000


class Root(NamedTuple):
    log_shrinkage: jax.Array
    used: jax.Array  # Tr(I - G) / N: the share of the samples that the fit uses up
    q: jax.Array
    slack: jax.Array  # 1 - Q
    delta: jax.Array
    converged: jax.Array


class Entries(NamedTuple):
    """`[effect, cause]`, in the unit `1 / (1 + shrinkage)`. The variance is `spread + extra`."""

    mean: jax.Array
    spread: jax.Array
    extra: jax.Array  # the term that the paper's eq. 34 lacks


class ChebyshevTable(NamedTuple):
    """`F f(C)` for any smooth `f`, as the sum of `f(variances[node]) * matrices[node]`."""

    variances: jax.Array
    matrices: jax.Array


def solve(variances: jax.Array, samples: jax.Array, log_penalty: jax.Array) -> Root:
    """The root of `Lambda * penalty + Tr(I - G) / N = 1`, with implicit derivatives."""
    logs, eps = jnp.log(variances), float(jnp.finfo(variances.dtype).eps)
    lower = lax.stop_gradient(log_penalty)
    upper = lax.stop_gradient(jnp.logaddexp(log_penalty, jnp.log(variances.sum() / samples)))
    problem = logs, samples, log_penalty
    solver = optx.Bisection(rtol=2 * eps, atol=8 * eps, flip=True)
    bounds = {"lower": lower - 1, "upper": upper + 1}
    root = optx.root_find(_imbalance, solver, upper, problem, bounds, max_steps=MOST_STEPS, throw=False).value
    # The solver's own verdict asks more of a large root than its floats can give.
    converged = jnp.abs(_imbalance(root, problem)) < 64 * eps * (2 + jnp.abs(root))
    kept, lost = jax.nn.sigmoid(logs - root), jax.nn.sigmoid(root - logs)
    mixed = (kept * lost).sum() / samples
    slack = jnp.exp(log_penalty - root) + mixed
    return Root(root, kept.sum() / samples, (kept**2).sum() / samples, slack, mixed / slack, converged)


def _imbalance(log_shrinkage: jax.Array, problem: tuple[jax.Array, ...]) -> jax.Array:
    """The equation as a ratio of two sums of positive terms, which keeps its digits where N is near d."""
    logs, samples, log_penalty = problem
    whole = jnp.minimum(jnp.floor(lax.stop_gradient(samples)), len(logs))
    largest = jnp.arange(len(logs)) >= len(logs) - whole
    shares = jax.nn.sigmoid(jnp.where(largest, log_shrinkage - logs, logs - log_shrinkage))
    demand = samples * jnp.exp(log_penalty - log_shrinkage) + jnp.where(largest, 0, shares).sum()
    supply = samples - whole + jnp.where(largest, shares, 0).sum()
    return jnp.log(demand) - jnp.log(supply)


def entries(
    network: LinearNetwork,
    propagator: Propagator,
    table: ChebyshevTable | None,
    root: Root,
    samples: jax.Array,
    differentiated: bool,
) -> Entries:
    """`propagator.noise` is the diagonal alone. `differentiated` says whether the network itself may be."""
    share, rest = jax.nn.sigmoid(root.log_shrinkage), jax.nn.sigmoid(-root.log_shrinkage)
    filters = _differentiable_filters if differentiated and table is None else functools.partial(_filters, table=table)
    with jax.default_matmul_precision("highest"):
        mean, leak, sensitivity = filters(network, propagator, share, rest)
    residual = share**2 * (leak * propagator.power).sum(axis=1) + propagator.noise
    dof = samples * root.slack
    return Entries(mean, jnp.outer(residual / dof, sensitivity), (share * leak) ** 2 / dof)


def _filters(
    network: LinearNetwork,
    propagator: Propagator,
    share: jax.Array,
    rest: jax.Array,
    table: ChebyshevTable | None = None,
) -> tuple[jax.Array, ...]:
    """`F C R`, `F C R R` and the diagonal of `C R R`, where `R` is the inverse of `share + rest * C`."""

    def spectra(variances: jax.Array) -> tuple[jax.Array, jax.Array]:
        resolvent = 1 / (share + rest * variances)
        return variances * resolvent, variances * resolvent * resolvent

    diagonal = network.basis**2 @ spectra(network.variances)[1]
    if table is None:
        return *((propagator.rotated * each) @ network.basis.T for each in spectra(network.variances)), diagonal
    return *jnp.tensordot(jnp.stack(spectra(table.variances)), table.matrices, 1), diagonal


def table_nodes(network: LinearNetwork) -> int:
    """How many nodes interpolate the filters to the last digit of float32; none if a table would not suit."""
    width = 12 if is_traced(network) else max(np.log(network.variances[-1]), 1)
    # In the logarithm of the variance, the filters' poles lie pi from the real line whatever the penalty.
    nodes = 4 * int(np.ceil(17 / np.arcsinh(2 * np.pi / width) / 4))
    return 0 if jax.config.jax_enable_x64 or nodes * network.basis.size > MOST_TABLE_VALUES else nodes  # type: ignore


def tabulate(network: LinearNetwork, propagator: Propagator, nodes: int) -> ChebyshevTable:
    """By Chebyshev interpolation in the logarithm of the variance."""
    logs, orders, angles = jnp.log(network.variances), np.arange(nodes), np.pi * (np.arange(nodes) + 0.5) / nodes
    width = jnp.maximum(logs[-1], 1)
    polynomials = jnp.cos(orders[:, None] * jnp.arccos(jnp.clip(2 * logs / width - 1, -1, 1)))
    with jax.default_matmul_precision("highest"):
        weights = (np.cos(np.outer(angles, orders)) * np.minimum(orders + 1, 2) / nodes) @ polynomials
        matrices = lax.map(lambda weight: (propagator.rotated * weight) @ network.basis.T, weights)
    return ChebyshevTable(jnp.exp(width * (1 + np.cos(angles)) / 2), matrices)


_differentiable_filters = jax.custom_jvp(
    lambda network, propagator, share, rest: _filters(network, propagator, share, rest)
)


@_differentiable_filters.defjvp
def _(primals: tuple[PyTree, ...], tangents: tuple[PyTree, ...]) -> tuple[PyTree, PyTree]:
    # Eigenvectors have no derivative where eigenvalues repeat, as they do for any two variables without links.
    def by_solving(
        network: LinearNetwork, propagator: Propagator, share: jax.Array, rest: jax.Array
    ) -> tuple[jax.Array, ...]:
        resolvent = ridge(rest * network.covariance, jnp.eye(len(network.basis)), share)
        once = ridge(rest * network.covariance, network.covariance, share)
        mean = propagator.power @ once
        return mean, mean @ resolvent, (once * resolvent.T).sum(axis=1)

    with jax.default_matmul_precision("highest"):
        return jax.jvp(by_solving, primals, tangents)


def by_rows(entries: Entries, power: jax.Array) -> Entries:
    """The paper's approximation: each row is a multiple of the true one, plus noise of one variance."""
    norms = (power**2).sum(axis=1, keepdims=True)
    mean = power * (power * entries.mean).sum(axis=1, keepdims=True) / jnp.where(norms > 0, norms, 1)
    spread = ((entries.mean - mean) ** 2 + entries.spread).mean(axis=1, keepdims=True)
    return Entries(mean, jnp.broadcast_to(spread, mean.shape), jnp.zeros_like(mean))
