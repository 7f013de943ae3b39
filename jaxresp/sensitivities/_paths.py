"""Pieces that the kernels share. Arrays of many paths are `[element, path]`."""

from collections.abc import Callable
from typing import TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from .. import internals, parallel
from ..dynamics import Stream
from ..ensemble import Lanes, Model, Pack

Carry = TypeVar("Carry")
LONGEST_STRIDE = 2**17
MOST_WATCHED = 128


class Features(eqx.Module):
    """Standardised elements of the state, their squares, and the centred effects. Of many, an even selection."""

    centre: Float[Array, "state 1"]
    units: Float[Array, "state 1"]
    level: Float[Array, "effect 1"]

    def __call__(self, model: Model, states: Float[Array, "state path"]) -> Float[Array, "feature path"]:
        standard = watched((states - self.centre) / self.units * model.free[:, None])
        effects = jax.vmap(model.read, -1, -1)(states) - self.level
        return jnp.concatenate([standard, standard**2, watched(effects)])


def watched(rows: Array) -> Array:
    return rows if len(rows) <= MOST_WATCHED else rows[np.linspace(0, len(rows) - 1, MOST_WATCHED, dtype=int)]


def advance_summing(
    lanes: Lanes, states: Pack, stream: Stream, time: Array, count: Array, level: Float[Array, "effect 1"]
) -> tuple[Pack, Float[Array, "effect path"]]:
    """The states `count` steps later, and the sum of the effects less their `level` after each of those steps."""

    def step(carry: tuple[Pack, Array], noise: Pack, _: Array) -> tuple[Pack, Array]:
        states = lanes.step(carry[0], noise)
        return states, carry[1] + (lanes.read(states) - level)

    zeros = jnp.zeros((len(level), stream.paths.shape[-1]), level.dtype)
    return lanes.advance(step, (states, zeros), stream, time, count, LONGEST_STRIDE)


def repeat(count: Array, body: Callable[[Array, Carry], Carry], carry: Carry, fused: bool) -> Carry:
    """`lax.fori_loop` from zero. A CPU runs a loop of small operations faster when it is `fused` into one function."""
    loop = lambda carry: lax.fori_loop(jnp.zeros_like(count), count, body, carry)
    return internals.as_one_function(loop, carry) if fused and parallel.on_cpu() else loop(carry)


def apply(matrix: Array, vectors: Float[Array, "n path"], rows: int) -> Float[Array, "rows path"]:
    """`matrix @ vectors`. A vector in place of the matrix is its diagonal."""
    if matrix.ndim == 1:
        return jnp.pad(matrix[:, None] * vectors[: len(matrix)], ((0, rows - len(matrix)), (0, 0)))
    if matrix.size <= 64:  # a library call costs more than these few products
        return sum((column[:, None] * row for column, row in zip(matrix.T, vectors, strict=True)), jnp.zeros(()))
    return jnp.matmul(matrix, vectors, precision="highest")
