"""One compiled program that evaluates any population of expressions, with their derivatives.

An instruction is `operation(a * table[left], b * table[right])`. Those of a whole population are sorted by depth
and operation and run in blocks, so that one `switch` serves many trees and every step is a wide vector operation.
Running the blocks backwards gives the derivative of each tree with respect to each `a` and `b`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .. import internals
from ._operators import FUNCTIONS, Operator

ROWS = 128  # of data in one call
SLOTS = 1024  # instructions in one call
COLUMNS = 1024  # results of one call
BLOCK = 16
# The operations. `FUNCTIONS` follow, and then the user's own.
ADD, MULTIPLY, DIVIDE, SQUARE, ROOT, POWER, FIRST_FUNCTION = range(7)
# The table's rows: each instruction's result, one block to spare, and then the data.
DATA = SLOTS + BLOCK
ONES, ZEROS, WEIGHTS, TARGET, FIRST_VARIABLE = range(DATA, DATA + 5)
# An edge is `2 * slot + side`. This one stands above every tree, and carries the weights of the rows.
TOP = 2 * DATA
Workspace = tuple[jax.Array, jax.Array]


class Instructions(NamedTuple):
    """The instructions of one call."""

    blocks: np.int32
    starts: np.ndarray  # [block + 1]: slots
    operations: np.ndarray  # [block]
    operands: np.ndarray  # [edge]: rows of the table
    scales: np.ndarray  # [edge]
    parents: np.ndarray  # [slot]: the edge that uses each result
    results: np.ndarray  # [2, column]: each is the derivative along an edge, times a row of the table


def workspace(data_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The table and the edges' derivatives. Each call takes them and hands them back, to be used again."""
    return np.zeros((DATA + data_rows, ROWS), np.float32), np.zeros((TOP + 1, ROWS), np.float32)


@functools.lru_cache(maxsize=16)
def machine(added: tuple[Operator, ...], backend: str) -> Callable[..., tuple[Workspace, jax.Array]]:
    """`(workspace, data, plan) -> (workspace, columns)`, compiled, with the user's own operators."""
    functions = {"exp": jnp.exp, "log": jnp.log, "sin": _sine, "cos": _cosine, "tanh": jnp.tanh}
    operations = [(jnp.add, 2), (jnp.multiply, 2), (jnp.divide, 2), (jnp.square, 1), (jnp.sqrt, 1), (_power, 2)]
    operations += [(functions[name], 1) for name in FUNCTIONS] + [(own.function, own.arity) for own in added]
    branches = [functools.partial(_with_slopes, *operation) for operation in operations]
    options = internals.compiler_options(backend)
    return jax.jit(functools.partial(_run, branches), donate_argnums=0, compiler_options=options)


def _run(
    branches: Sequence[Callable[[jax.Array], tuple[jax.Array, jax.Array]]],
    work: Workspace,
    data: jax.Array,
    plan: Instructions,
) -> tuple[Workspace, jax.Array]:
    edges_of = lambda array, start: lax.dynamic_slice_in_dim(array, 2 * start, 2 * BLOCK, allow_negative_indices=False)
    put = functools.partial(lax.dynamic_update_slice_in_dim, axis=0, allow_negative_indices=False)
    take = lambda array, rows: array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def forward(block: jax.Array, work: Workspace) -> Workspace:
        start = take(plan.starts, block)
        operands = take(work[0], edges_of(plan.operands, start)) * edges_of(plan.scales, start)[:, None]
        values, slopes = lax.switch(take(plan.operations, block), branches, operands.reshape(BLOCK, 2, ROWS))
        return put(work[0], values, start), put(work[1], slopes.reshape(-1, ROWS), 2 * start)

    def backward(step: jax.Array, slopes: jax.Array) -> jax.Array:
        start, end = take(plan.starts, plan.blocks - 1 - step), take(plan.starts, plan.blocks - step)
        parents = lax.dynamic_slice_in_dim(plan.parents, start, BLOCK, allow_negative_indices=False)
        above = take(slopes, parents) * take(plan.scales, parents)[:, None]
        above = jnp.where((start + jnp.arange(BLOCK) < end)[:, None], above, 1)  # the rest are another block's
        own = edges_of(slopes, start).reshape(BLOCK, 2, ROWS) * above[:, None]
        return put(slopes, own.reshape(-1, ROWS), 2 * start)

    work = put(work[0], data, DATA), put(work[1], data[WEIGHTS - DATA][None], TOP)
    values, slopes = lax.fori_loop(0, plan.blocks, forward, work)
    slopes = lax.fori_loop(0, plan.blocks, backward, slopes)
    return (values, slopes), take(slopes, plan.results[0]) * take(values, plan.results[1])


def _with_slopes(function: Callable[..., jax.Array], arity: int, operands: jax.Array) -> tuple[jax.Array, jax.Array]:
    value, pull = jax.vjp(lambda *both: function(*both[:arity]).astype(jnp.float32), operands[:, 0], operands[:, 1])
    return value, jnp.stack(pull(jnp.ones_like(value)), axis=1)


def _power(base: jax.Array, exponent: jax.Array) -> jax.Array:
    rest = lax.stop_gradient(exponent / 2 - jnp.floor(exponent / 2))
    sign = jnp.where((base >= 0) | (rest == 0), 1.0, jnp.where(rest == 0.5, -1.0, jnp.nan))
    return sign * jnp.exp(exponent * jnp.log(jnp.abs(base) + 1e-30))


def _wave(function: Callable[[jax.Array], jax.Array], angle: jax.Array) -> jax.Array:
    return jnp.where(jnp.abs(angle) < 1e4, function(angle), jnp.nan)  # beyond, float32 has lost the phase


_sine, _cosine = functools.partial(_wave, internals.sin), functools.partial(_wave, internals.cos)
