"""The loop over time steps, in the shape that each kind of device runs fastest."""

import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import equinox.internal as eqxi
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from ._jaxprs import hoist
from ._switch import is_plain

Carry = TypeVar("Carry")
Step = Callable[[Carry, jax.Array], Carry]  # takes the time

# Before jax 0.12, a loop inside `as_one_function` is vectorised only if its arrays make at most this many pairs.
MOST_OVERLAPS = 120 if jax.__version_info__ < (0, 12) else 10**9
BLOCKS_PER_CHECK = 16
CHECKPOINTS = 128


def stored(tree: Carry) -> Carry:
    """The same arrays, computed once, and not again in each fusion that reads them."""
    return tree if is_plain() else lax.optimization_barrier(tree)


def together(tree: Carry, most: int = 10**9) -> Carry:
    """The same arrays, computed up to `most` at a time in one pass over their elements.

    XLA gives each output of elementwise code a loop of its own, which repeats all the work that they share.
    Only a reduction can have several outputs, so each array is written as the sum of itself and minus zero.
    """
    leaves, structure = jax.tree.flatten(tree)
    by_size = sorted(range(len(leaves)), key=lambda at: leaves[at].size)
    for _, alike in itertools.groupby(by_size, key=lambda at: leaves[at].size):
        alike = list(alike)
        for group in np.array_split(alike, math.ceil(len(alike) / most)):
            if len(group) == 1:  # nothing to gain, and XLA may hand a plain sum to a library
                continue
            first, zero = leaves[group[0]], np.array(-0.0, leaves[group[0]].dtype)
            chosen = lax.broadcasted_iota(jnp.int32, (2, *first.shape), 0) == 0
            pairs = [jnp.where(chosen, leaves[at].reshape(first.shape), zero) for at in group]
            sums = lax.reduce(pairs, [zero] * len(pairs), lambda a, b: list(map(jnp.add, a, b)), (0,))
            for at, total in zip(group, sums, strict=True):
                leaves[at] = total.reshape(leaves[at].shape)
    return structure.unflatten(leaves)


def as_one_function(function: Callable[[Carry], Carry], carry: Carry) -> Carry:
    """Have a CPU compile this call whole, in place of dispatching each operation in its loops to a pool of threads."""
    pure, captured = hoist(function, carry)
    # XLA aborts on such a call if an argument goes unused, so each is returned, and the barrier keeps it so.
    echoing = jax.jit(lambda captured, carry: (pure(captured, carry), captured))
    called: Any = set_xla_metadata(echoing(captured, carry), xla_cpu_small_call="true", inlineable="false")
    return lax.optimization_barrier(called)[0]


def step_by_step(
    step: Step[Carry], carry: Carry, time: jax.Array, end: jax.Array, *, in_pairs: bool, outputs: int
) -> Carry:
    """For a CPU. Steps `in_pairs` write to each other's buffers, which saves a copy of the state."""

    def body(state: tuple[Carry, jax.Array]) -> tuple[Carry, jax.Array]:
        carry, time = together(step(*state), outputs), state[1]
        if in_pairs:
            carry = together(_masked(step, carry, time + 1, end), outputs)
        return carry, time + (1 + in_pairs)

    return lax.while_loop(lambda state: state[1] < end, body, (carry, time))[0]


def in_blocks(
    step_from: Callable[[jax.Array], Step[Carry]], carry: Carry, time: jax.Array, end: jax.Array, block: int, limit: int
) -> Carry:
    """For an accelerator. Each `block` of steps, with its noise, is one kernel that keeps the state in registers.

    A loop of unknown length asks the host at each turn whether to go on, so blocks come in runs of a known length.
    """

    def one_block(state: tuple[Carry, jax.Array], _: None) -> tuple[tuple[Carry, jax.Array], None]:
        carry, time = state
        step = step_from(time)
        for offset in range(block):
            carry = _masked(step, carry, time + offset, end)
        return (together(carry) if block > 1 else carry, time + block), None

    blocks = math.ceil(limit / block)
    length = blocks if blocks <= 8 * BLOCKS_PER_CHECK else BLOCKS_PER_CHECK
    return lax.while_loop(
        lambda state: state[1] < end, lambda state: lax.scan(one_block, state, length=length)[0], (carry, time)
    )[0]


def differentiable(
    quick: Callable[[Carry], Carry], step: Step[Carry], carry: Carry, time: jax.Array, end: jax.Array, limit: int
) -> Carry:
    """`quick(carry)`, with the derivatives of at most `limit` steps. Their memory grows as the logarithm of `limit`."""
    levels = math.ceil(math.log(max(limit, 2), CHECKPOINTS))
    base = max(2, math.ceil(limit ** (1 / levels)))
    (quick_pure, quick_captured), (step_pure, step_captured) = hoist(quick, carry), hoist(step, carry, time)

    def checkpointed(_: Any, captured: list[Any], carry: Carry, time: jax.Array, end: jax.Array) -> Carry:
        body = lambda state: (step_pure(captured, *state), state[1] + 1)
        return eqxi.while_loop(
            lambda state: state[1] < end, body, (carry, time), max_steps=limit, kind="bounded", base=base
        )[0]

    either = jax.custom_jvp(lambda captured, _, carry, time, end: quick_pure(captured, carry))
    either.defjvp(lambda primals, tangents: jax.jvp(checkpointed, primals, tangents))
    return either(quick_captured, step_captured, carry, time, end)


def _masked(step: Step[Carry], carry: Carry, time: jax.Array, end: jax.Array) -> Carry:
    return jax.tree.map(lambda new, old: jnp.where(time < end, new, old), step(carry, time), carry)
