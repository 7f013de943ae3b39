"""A model across many paths at once, inside a kernel."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from .. import parallel
from ..dynamics import INCREMENTS_PER_WORD as PER_WORD
from ..dynamics import Stream, increment
from ._internals._jaxprs import with_stored_stencils
from ._internals._loops import MOST_OVERLAPS, Step, as_one_function, differentiable, in_blocks, step_by_step
from ._internals._unroll import unroll
from ._model import Model

# Vectors `[element, path]` in the layout that is fastest for the model. Where the step is unrolled, that is a tuple
# of rows. Otherwise it is one array, whose last axis is the element if the state is wide.
Pack = Any
Carry = TypeVar("Carry")
WIDE = 16
# In scalar operations: the longest step that is worth the time to compile unrolled, a step so short that copying
# its state matters, and the most to fuse into one kernel of an accelerator.
MOST_OPERATIONS = 2000
MOST_DIFFERENTIATED = MOST_OPERATIONS // 3  # with its derivatives, a step takes three times as long to compile
CHEAP_STEP = 300
OPERATIONS_PER_KERNEL = 2000


class Lanes:
    def __init__(self, model: Model, draw: Any = None, *, most_operations: int = MOST_OPERATIONS) -> None:
        self.model = model
        self.system = system = model.system if draw is None else model.system.drawn(draw)
        self._size = size = system.origins.shape[1]
        self._step = unroll(system.step, most_operations, size, system.noise_size)
        self._read = unroll(model.read, most_operations, size) if self._step else None
        self._weak = model.structure.weak_noise and system.noise_size > 0
        self._path_axis = 0 if size >= WIDE else 1

    def pack(self, array: jax.Array) -> Pack:
        return tuple(array) if self._step else jnp.moveaxis(array, 1, self._path_axis)

    def unpack(self, pack: Pack) -> jax.Array:
        return jnp.stack(pack) if self._step else jnp.moveaxis(pack, self._path_axis, 1)

    def step(self, states: Pack, noise: Pack) -> Pack:
        if self._step:
            return jax.vmap(self._step)(states, noise)
        step = self.system.step
        step = functools.partial(with_stored_stencils, step) if self._size >= WIDE and parallel.on_cpu() else step
        with jax.default_matmul_precision("highest"):
            return jax.vmap(step, self._path_axis, self._path_axis)(states, noise)

    def read(self, states: Pack) -> jax.Array:
        """`[effect, path]`."""
        if self._read:
            return jnp.stack(jax.vmap(self._read)(states))
        with jax.default_matmul_precision("highest"):
            return jax.vmap(self.model.read, -1, -1)(self.unpack(states))

    def kick(self, states: Pack, push: jax.Array) -> Pack:
        return self.pack(jax.vmap(self.system.kick, (-1, None), -1)(self.unpack(states), push))

    def where(self, chosen: jax.Array, first: Pack, second: Pack) -> Pack:
        """`first` on the chosen paths, and `second` on the others."""
        chosen = chosen if self._step else self.pack(chosen[None])
        return jax.tree.map(lambda first, second: jnp.where(chosen, first, second), first, second)

    def admitted(self, states: Pack) -> jax.Array:
        return jax.vmap(self.model.admits, -1)(self.unpack(states))

    def times(self, matrix: jax.Array, pack: Pack) -> Pack:
        """`matrix @ pack`."""
        if not self._step:
            return self.pack(jnp.matmul(matrix, self.unpack(pack), precision="highest"))
        return tuple(self.dot(row, pack) for row in matrix)

    def dot(self, left: Pack, right: Pack) -> jax.Array:
        """`[path]`: inner products."""
        if not self._step:
            return self.unpack(left * right).sum(axis=0)
        return functools.reduce(jnp.add, map(jnp.multiply, left, right))

    def stream(self, words: jax.Array, purpose: Any, paths: jax.Array) -> Stream:
        return Stream.open(words, purpose, self.system.noise_size, paths)

    def noise(self, stream: Stream, time: jax.Array) -> Pack:
        """The noise of the step at `time`."""
        draws = increment(stream.bits(time // PER_WORD), time % PER_WORD) if self._weak else stream.normal(time)
        stored = lax.optimization_barrier  # drawn once, for all the copies of a path
        return self.pack(stored(draws)) if self._step else stored(self.pack(draws))

    def advance(
        self,
        step: Callable[[Carry, Pack, jax.Array], Carry],
        carry: Carry,
        stream: Stream,
        time: Any,
        count: Any,
        limit: int,
    ) -> Carry:
        """Apply `step(carry, noise, time)` `count` times from `time` on, where `count` is at most `limit`."""
        time = jnp.asarray(time, jnp.uint32)
        end = time + jnp.asarray(count, jnp.uint32)
        loop = self._on_a_cpu if parallel.on_cpu() else self._on_an_accelerator
        quick = lambda carry: loop(step, carry, stream, time, end, limit)
        if not self.model.traced:
            return quick(carry)
        return differentiable(
            quick, lambda carry, time: step(carry, self.noise(stream, time), time), carry, time, end, limit
        )

    def evolve(self, states: Pack, stream: Stream, time: Any, count: Any, limit: int) -> Pack:
        """`advance` for plain paths."""
        return self.advance(lambda states, noise, _: self.step(states, noise), states, stream, time, count, limit)

    def scan(self, body: Callable[[Carry, Any], tuple[Carry, Any]], carry: Carry, items: Any) -> tuple[Carry, Any]:
        """`lax.scan`, which under `grad` stores each carry and nothing else."""
        return lax.scan(jax.checkpoint(body) if self.model.traced else body, carry, items)

    def _on_a_cpu(self, step: Any, carry: Carry, stream: Stream, time: jax.Array, end: jax.Array, limit: int) -> Carry:
        arrays = len(jax.tree.leaves(carry))
        outputs = MOST_OVERLAPS // (arrays + self.system.noise_size + 11)
        whole_loop = self._step is not None and 3 * outputs >= self._size
        in_pairs = limit > 3 and self.model.cost < CHEAP_STEP and (self._weak or not self.system.noise_size)

        def steps(noise: Callable[[jax.Array], Pack], carry: Carry, time: jax.Array, end: jax.Array) -> Carry:
            one = lambda carry, time: step(carry, noise(time), time)
            if not self._step:
                return lax.fori_loop(time, end, lambda time, carry: one(carry, time), carry)
            return step_by_step(one, carry, time, end, in_pairs=in_pairs, outputs=outputs if whole_loop else arrays)

        def one_word(state: tuple[Carry, jax.Array]) -> tuple[Carry, jax.Array]:
            carry, time = state
            words, stop = self.pack(stream.bits(time // PER_WORD)), jnp.minimum(end, (time // PER_WORD + 1) * PER_WORD)
            return steps(lambda time: _increments(words, time), carry, time, stop), stop

        def loop(carry: Carry) -> Carry:
            if self._weak:
                return lax.while_loop(lambda state: state[1] < end, one_word, (carry, time))[0]
            return steps(functools.partial(self.noise, stream), carry, time, end)

        return as_one_function(loop, carry) if whole_loop else loop(carry)

    def _on_an_accelerator(
        self, step: Any, carry: Carry, stream: Stream, time: jax.Array, end: jax.Array, limit: int
    ) -> Carry:
        def step_from(first: jax.Array) -> Step[Carry]:
            if not self._weak:
                return lambda carry, time: step(carry, self.pack(stream.normal(time)), time)
            this, following = (stream.bits(first // PER_WORD + later) for later in (0, 1))
            words = lambda time: self.pack(jnp.where(time // PER_WORD == first // PER_WORD, this, following))
            return lambda carry, time: step(carry, _increments(words(time), time), time)

        block = min(limit, PER_WORD, max(1, OPERATIONS_PER_KERNEL // self.model.cost)) if self._step else 1
        return in_blocks(step_from, carry, time, end, block, limit)


def _increments(words: Pack, time: jax.Array) -> Pack:
    return jax.tree.map(lambda word: increment(word, time % PER_WORD), words)
