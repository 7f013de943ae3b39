"""The loop over time steps, in the shape that each kind of device runs fastest."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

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
MOST_TERMS = 16  # of a sum that is written out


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


def sum_of_slices(array: jax.Array, axis: int) -> jax.Array:
    """`array.sum(axis)`. A CPU adds whole slices as vectors, but reduces an inner axis one number at a time."""
    while (length := array.shape[axis]) > 1:
        size = math.ceil(length / MOST_TERMS)
        whole = length // size * size
        parts = jnp.split(lax.slice_in_dim(array, 0, whole, axis=axis), length // size, axis)
        rest = lax.slice_in_dim(array, whole, length, axis=axis)
        array = jnp.concatenate([sum(parts[1:], parts[0]), rest], axis)
        array = stored(array) if size > 1 else array
    return array.squeeze(axis)


def as_one_function(function: Callable[[Carry], Carry], carry: Carry) -> Carry:
    """Have a CPU compile this call whole, in place of dispatching each operation in its loops to a pool of threads."""
    pure, captured = hoist(function, carry)
    # XLA aborts on such a call if an argument goes unused. So each is returned, and the barriers keep it so, and keep
    # constants from being copied into the call.
    echoing = jax.jit(lambda *inputs: (pure(*inputs), inputs[0]))
    inputs = lax.optimization_barrier((captured, carry))
    called: Any = set_xla_metadata(echoing(*inputs), xla_cpu_small_call="true", inlineable="false")
    return lax.optimization_barrier(called)[0]


def step_by_step(
    step: Step[Carry], carry: Carry, time: jax.Array, end: jax.Array, *, in_pairs: bool, outputs: int
) -> Carry:
    """For a CPU. Steps `in_pairs` write to each other's buffers, which saves a copy of the state."""

    once = jax.jit(lambda carry, time: (together(step(carry, time), outputs), time + 1))  # traced once
    state = carry, time
    if in_pairs:
        state = lax.while_loop(lambda state: state[1] + 1 < end, lambda state: once(*once(*state)), state)
    return lax.while_loop(lambda state: state[1] < end, lambda state: once(*state), state)[0]


def in_blocks(
    step_from: Callable[[jax.Array], Step[Carry]], carry: Carry, time: jax.Array, count: Any, block: int, limit: int
) -> Carry:
    """For an accelerator: just `count` steps, of which each `block` is fused, so that its state stays in registers.

    A loop of unknown length asks the host at each turn whether to go on. So unless `count` is a plain number, the
    steps come in long runs of blocks, then in blocks, and then one by one.
    """

    def run(state: tuple[Carry, jax.Array], blocks: int, steps: int) -> tuple[Carry, jax.Array]:
        def one_block(state: tuple[Carry, jax.Array], _: None) -> tuple[tuple[Carry, jax.Array], None]:
            carry, time = state
            step = step_from(time)
            for offset in range(steps):
                carry = step(carry, time + offset)
            return (together(carry) if steps > 1 else carry, time + steps), None

        return lax.scan(one_block, state, length=blocks)[0] if blocks and steps else state

    state = carry, time
    if isinstance(count, int):
        return run(run(state, count // block, block), 1, count % block)[0]
    for blocks, steps in dict.fromkeys([(BLOCKS_PER_CHECK, block), (1, block), (1, 1)]):
        if (length := blocks * steps) <= limit:
            fits = lambda state, length=length: state[1] - time + length <= count
            state = lax.while_loop(fits, functools.partial(run, blocks=blocks, steps=steps), state)
    return state[0]
