"""A model across many paths at once, inside a kernel."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from .. import internals, parallel
from ..dynamics import INCREMENTS_PER_WORD as PER_WORD
from ..dynamics import NoiseKind, Stream, increment
from ..internals import MOST_OVERLAPS, Step
from ._model import Model
from ._packing import Carry, Pack, Rows, packing_for

# In scalar operations: the longest step that is worth the time to compile unrolled, a step so short that copying
# its state matters, and the most to fuse into one kernel of an accelerator.
MOST_OPERATIONS = 2000
MOST_DIFFERENTIATED = MOST_OPERATIONS // 3  # with its derivatives, a step takes three times as long to compile
MOST_BRIEF = 300
CHEAP_STEP = 300
OPERATIONS_PER_KERNEL = 2000


class Lanes:
    """The model's step, noise and loops on `Pack`s.

    Args:
        draw: Which draw of a fit's parameters.
        reverse: Whether a plain call will differentiate the step in reverse mode.
    """

    def __init__(
        self,
        model: Model,
        draw: jax.Array | None = None,
        *,
        most_operations: int = MOST_OPERATIONS,
        reverse: bool = False,
    ) -> None:
        system = model.system if draw is None else model.system.drawn(draw)
        self.model, self.system = model, system if reverse or model.traced else system.for_tangents()
        most_operations = min(most_operations, MOST_BRIEF) if model.structure.brief else most_operations
        self._size = system.origins.shape[1]
        self._packing = packing = packing_for(self.system, most_operations, model.structure.plain)
        self.pack, self.unpack, self.step = packing.pack, packing.unpack, packing.step
        self.pack_noise = packing.pack_noise
        self._unrolled = isinstance(packing, Rows)
        self._read = internals.unrolled(model.read, most_operations, self._size) if self._unrolled else None
        self._weak = model.structure.weak_noise and system.noise_size > 0

    def read(self, states: Pack) -> jax.Array:
        """`[effect, path]`."""
        if self._read:
            return jnp.stack(jax.vmap(self._read)(states))
        with jax.default_matmul_precision("highest"):
            return jax.vmap(self.model.read, -1, -1)(self.unpack(states))

    def kick(self, states: Pack, push: jax.Array) -> Pack:
        return self.pack(jax.vmap(self.system.kick, (-1, None), -1)(self.unpack(states), push))

    def admitted(self, states: Pack) -> jax.Array:
        return jax.vmap(self.model.admits, -1)(self.unpack(states))

    def times(self, matrix: jax.Array, pack: Pack) -> Pack:
        """`matrix @ pack`."""
        if not self._unrolled:
            return self.pack(jnp.matmul(matrix, self.unpack(pack), precision="highest"))
        return tuple(self.dot(row, pack) for row in matrix)

    def dot(self, left: Pack, right: Pack) -> jax.Array:
        """`[path]`: inner products."""
        if not self._unrolled:
            return self.unpack(left * right).sum(axis=0)
        return functools.reduce(jnp.add, map(jnp.multiply, left, right))

    def stream(self, words: jax.Array, purpose: Any, paths: jax.Array) -> Stream:
        return Stream.open(words, purpose, self.system.noise_size, paths)

    def noise(self, stream: Stream, time: jax.Array) -> Pack:
        """The noise of the step at `time`."""
        draws = increment(stream.bits(time // PER_WORD), time % PER_WORD) if self._weak else self._draws(stream, time)
        pack = self.pack_noise  # drawn once, for all the copies of a path
        return pack(internals.stored(draws)) if self._unrolled else internals.stored(pack(draws))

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
        first, count = jnp.asarray(time, jnp.uint32), jnp.asarray(count, jnp.uint32)
        driven = lambda carry, noise, time: step(carry, self._packing.drive(noise, time - first), time)
        one = lambda carry, time: driven(carry, self.noise(stream, time), time)

        def quick(carry: Carry) -> Carry:
            if self.model.structure.plain:
                return lax.fori_loop(first, first + count, lambda time, carry: one(carry, time), carry)
            loop = self._on_a_cpu if parallel.on_cpu() else self._on_an_accelerator
            return loop(driven, carry, stream, first, first + count, limit)

        if self.model.traced:
            return self._packing.finish(internals.differentiable(quick, one, carry, first, first + count, limit), count)
        return self._packing.finish(quick(carry), count)

    def evolve(self, states: Pack, stream: Stream, time: Any, count: Any, limit: int) -> Pack:
        """`advance` for plain paths."""
        return self.advance(lambda states, noise, _: self.step(states, noise), states, stream, time, count, limit)

    def scan(self, body: Callable[[Carry, Any], tuple[Carry, Any]], carry: Carry, items: Any) -> tuple[Carry, Any]:
        """`lax.scan`, which under `grad` stores each carry and nothing else."""
        return lax.scan(jax.checkpoint(body) if self.model.traced else body, carry, items)

    def _draws(self, stream: Stream, time: jax.Array) -> jax.Array:
        # Uniform draws have the same bits on every device and in either precision, and so give the same key.
        return stream.uniform(time) if self.system.noise_kind is NoiseKind.BITS else stream.normal(time)

    def _on_a_cpu(self, step: Any, carry: Carry, stream: Stream, time: jax.Array, end: jax.Array, limit: int) -> Carry:
        arrays = len(jax.tree.leaves(carry))
        outputs = MOST_OVERLAPS // (arrays + self.system.noise_size + 11)
        whole_loop = self._unrolled and 3 * outputs >= self._size
        in_pairs = limit > 3 and self.model.cost < CHEAP_STEP and (self._weak or not self.system.noise_size)

        def steps(noise: Callable[[jax.Array], Pack], carry: Carry, time: jax.Array, end: jax.Array) -> Carry:
            one = lambda carry, time: step(carry, noise(time), time)
            if not self._unrolled:
                return lax.fori_loop(time, end, lambda time, carry: one(carry, time), carry)
            return internals.step_by_step(
                one, carry, time, end, in_pairs=in_pairs, outputs=outputs if whole_loop else arrays
            )

        def one_word(state: tuple[Carry, jax.Array]) -> tuple[Carry, jax.Array]:
            carry, time = state
            words, stop = self.pack(stream.bits(time // PER_WORD)), jnp.minimum(end, (time // PER_WORD + 1) * PER_WORD)
            return steps(lambda time: _increments(words, time), carry, time, stop), stop

        def loop(carry: Carry) -> Carry:
            if self._weak:
                return lax.while_loop(lambda state: state[1] < end, one_word, (carry, time))[0]
            return steps(functools.partial(self.noise, stream), carry, time, end)

        return internals.as_one_function(loop, carry) if whole_loop else loop(carry)

    def _on_an_accelerator(
        self, step: Any, carry: Carry, stream: Stream, time: jax.Array, end: jax.Array, limit: int
    ) -> Carry:
        def step_from(first: jax.Array) -> Step[Carry]:
            if not self._weak:
                return lambda carry, time: step(carry, self.pack_noise(self._draws(stream, time)), time)
            this, following = (stream.bits(first // PER_WORD + later) for later in (0, 1))
            words = lambda time: self.pack(jnp.where(time // PER_WORD == first // PER_WORD, this, following))
            return lambda carry, time: step(carry, _increments(words(time), time), time)

        block = min(limit, PER_WORD, max(1, OPERATIONS_PER_KERNEL // self.model.cost)) if self._unrolled else 1
        return internals.in_blocks(step_from, carry, time, end, block, limit)


def _increments(words: Pack, time: jax.Array) -> Pack:
    return jax.tree.map(lambda word: increment(word, time % PER_WORD), words)
