"""The ways to lay out many paths' states in memory, each with the step that suits it."""

import abc
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from .. import internals, parallel
from ..dynamics import DDE, AbstractSystem

# Vectors `[element, path]`, as a packing keeps them.
Pack = Any
Carry = TypeVar("Carry")
WIDE = 16


class AbstractPacking(abc.ABC):
    @abc.abstractmethod
    def pack(self, array: jax.Array) -> Pack: ...

    @abc.abstractmethod
    def unpack(self, pack: Pack) -> jax.Array: ...

    @abc.abstractmethod
    def step(self, states: Pack, noise: Pack) -> Pack: ...

    def pack_noise(self, array: jax.Array) -> Pack:
        return self.pack(array)

    def side_by_side(self, copies: Pack) -> Pack:
        """Copies of the paths, which are given along a leading axis, as `step_copies` and `read_copies` take them."""
        return copies

    def step_copies(self, copies: Pack, noise: Pack) -> Pack:
        return jax.vmap(self.step, (0, None))(copies, noise)

    def read_copies(self, read: Callable[[Pack], jax.Array], copies: Pack, count: int) -> jax.Array:
        """`[copy, effect, path]`."""
        return jax.vmap(read)(copies)

    def drive(self, noise: Pack, done: jax.Array) -> Pack:
        """What `step` takes in a loop that has `done` steps behind it."""
        return noise

    def finish(self, carry: Carry, done: jax.Array) -> Carry:
        """What ends such a loop."""
        return carry


class Rows(AbstractPacking):
    """A tuple of one array for each element, for a step that is unrolled into arithmetic on single elements."""

    def __init__(self, step: Callable[..., tuple[jax.Array, ...]]) -> None:
        self._step = step

    def pack(self, array: jax.Array) -> Pack:
        return tuple(array)

    def unpack(self, pack: Pack) -> jax.Array:
        return jnp.stack(pack)

    def step(self, states: Pack, noise: Pack) -> Pack:
        return jax.vmap(self._step)(states, noise)


class Stacked(AbstractPacking):
    """One array, under plain `vmap`. Its last axis is the longer one of element and path, for vector units."""

    def __init__(self, step: Callable[[jax.Array, jax.Array], jax.Array], path_axis: int) -> None:
        self._step, self._path_axis = step, path_axis

    def pack(self, array: jax.Array) -> Pack:
        return jnp.moveaxis(array, 1, self._path_axis)

    def unpack(self, pack: Pack) -> jax.Array:
        return jnp.moveaxis(pack, self._path_axis, 1)

    def step(self, states: Pack, noise: Pack) -> Pack:
        with jax.default_matmul_precision("highest"):
            return jax.vmap(self._step, self._path_axis, self._path_axis)(states, noise).astype(states.dtype)


class PathsLast(AbstractPacking):
    """One array `[element, path]`, for a step that keeps the paths last throughout. Copies are further paths."""

    def __init__(self, step: Callable[[jax.Array, jax.Array], jax.Array]) -> None:
        self._step = step

    def pack(self, array: jax.Array) -> Pack:
        return array

    def unpack(self, pack: Pack) -> jax.Array:
        return pack

    def step(self, states: Pack, noise: Pack) -> Pack:
        with jax.default_matmul_precision("highest"):
            return self._step(states, noise).astype(states.dtype)

    def side_by_side(self, copies: Pack) -> Pack:
        return copies.swapaxes(0, 1).reshape(copies.shape[1], -1)

    def step_copies(self, copies: Pack, noise: Pack) -> Pack:
        return self.step(copies, internals.stored(jnp.tile(noise, (1, copies.shape[1] // noise.shape[1]))))

    def read_copies(self, read: Callable[[Pack], jax.Array], copies: Pack, count: int) -> jax.Array:
        return (values := read(copies)).reshape(len(values), count, -1).swapaxes(0, 1)


class _Ring(NamedTuple):
    present: jax.Array  # [element, path]
    records: jax.Array  # [slot, element, path]


class _Turn(NamedTuple):
    done: jax.Array


class RingBuffer(AbstractPacking):
    """For a delay equation. In a loop each step overwrites the oldest record, and the history is shifted once, at
    the end. All paths share the place of the newest record, so it is read and written as whole rows.
    """

    def __init__(self, system: DDE) -> None:
        self._system = system

    def pack(self, array: jax.Array) -> Pack:
        size = self._system.present_size
        return _Ring(array[:size], array[size:].reshape(-1, self._system.record_size, array.shape[1]))

    def pack_noise(self, array: jax.Array) -> Pack:
        return ()

    def unpack(self, pack: Pack) -> jax.Array:
        return jnp.concatenate([pack.present, pack.records.reshape(-1, pack.present.shape[1])])

    def step(self, states: Pack, noise: Pack) -> Pack:
        if not isinstance(noise, _Turn):
            return self.finish(self.step(states, _Turn(jnp.zeros((), jnp.int32))), jnp.ones((), jnp.int32))
        slots = len(states.records)
        record = lambda age: lax.dynamic_index_in_dim(states.records, (age - noise.done) % slots, keepdims=False)
        # Read before anything is written, or XLA copies the whole buffer in each step.
        records, ring = internals.stored(([record(age) for age in self._system.ages], states.records))
        with jax.default_matmul_precision("highest"):
            head = jax.vmap(self._system.advance, -1, -1)(states.present, *records)
        size = len(states.present)
        return _Ring(head[:size], lax.dynamic_update_index_in_dim(ring, head[size:], (-1 - noise.done) % slots, 0))

    def drive(self, noise: Pack, done: jax.Array) -> Pack:
        return _Turn(done.astype(jnp.int32))

    def finish(self, carry: Carry, done: jax.Array) -> Carry:
        def in_order(part: Any) -> Any:
            if not isinstance(part, _Ring):
                return part
            return part._replace(records=jnp.roll(part.records, done.astype(jnp.int32), axis=-3))

        return jax.tree.map(in_order, carry, is_leaf=lambda part: isinstance(part, _Ring))


def packing_for(
    system: AbstractSystem, step: Callable[[jax.Array, jax.Array], jax.Array], most_operations: int, plain: bool
) -> AbstractPacking:
    sizes = system.origins.shape[1], system.noise_size
    if plain:
        return Stacked(step, 0)
    if type(system) is DDE:
        return RingBuffer(system)
    if system.solver_tolerance < math.inf:  # an adaptive solver takes seconds to trace, and no rewrite suits it
        return Stacked(step, int(sizes[0] < WIDE))
    if (unrolled := internals.unrolled(step, most_operations, *sizes)) is not None:
        return Rows(unrolled)
    if parallel.on_cpu() and (columns := internals.with_paths_last(step, *sizes)) is not None:
        return PathsLast(columns)
    return Stacked(step, int(sizes[0] < WIDE))
