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
CHEAP_STEP = 300
OPERATIONS_PER_KERNEL = 2000


class Lanes:
    """The model's step, noise and loops on `Pack`s.

    Args:
        draw: Which draw of a fit's parameters.
        reverse: Whether a plain call will differentiate the step in reverse mode.
        in_pairs: Whether to compile a cheap step twice more, which makes it a quarter faster.
    """

    def __init__(
        self,
        model: Model,
        draw: jax.Array | None = None,
        *,
        most_operations: int = MOST_OPERATIONS,
        reverse: bool = False,
        in_pairs: bool = True,
    ) -> None:
        system = model.system if draw is None else model.system.drawn(draw)
        self.model, self.system = model, system if reverse or model.traced else system.for_tangents()
        self._size = system.origins.shape[1]
        step = model.step_of(self.system)
        self._packing = packing = packing_for(self.system, step, most_operations, model.structure.plain)
        self.pack, self.unpack, self.pack_noise = packing.pack, packing.unpack, packing.pack_noise
        self.step, self.step_copies, self.read_copies = packing.step, packing.step_copies, packing.read_copies
        self._unrolled = isinstance(packing, Rows)
        self._read = internals.unrolled(model.read, most_operations, self._size) if self._unrolled else None
        self._weak = model.structure.weak_noise and system.noise_size > 0
        self._in_pairs = in_pairs and model.cost < CHEAP_STEP and (self._weak or not system.noise_size)

    def read(self, states: Pack) -> jax.Array:
        """`[effect, path]`."""
        if self._read:
            return jnp.stack(jax.vmap(self._read)(states))
        with jax.default_matmul_precision("highest"):
            return jax.vmap(self.model.read, -1, -1)(self.unpack(states))

    def kick(self, states: Pack, push: jax.Array) -> Pack:
        with jax.default_matmul_precision("highest"):
            return self.pack(jax.vmap(self.system.kick, (-1, None), -1)(self.unpack(states), push))

    def kicked_copies(self, states: Pack, pushes: jax.Array) -> Pack:
        """A copy of the paths for each of `[copy, variable]` pushes, for `step_copies` and `read_copies`."""
        return self._packing.side_by_side(jax.vmap(self.kick, (None, 0))(states, pushes))

    def admitted(self, states: Pack) -> jax.Array:
        with jax.default_matmul_precision("highest"):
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
        return self._finished(self._arranged(self._draws(stream, time)))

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
        known, on_cpu = count if isinstance(count, int) and not self.model.traced else None, parallel.on_cpu()
        first, count = jnp.asarray(time, jnp.uint32), jnp.asarray(count, jnp.uint32)
        if (halved := self.model.halved) is not None:
            first, count = first << halved.astype(jnp.uint32), count << halved.astype(jnp.uint32)
        driven = lambda carry, noise, time: step(carry, self._packing.drive(noise, time - first), time)

        def loop(step: Any, carry: Carry, stream: Stream, time: jax.Array, end: jax.Array) -> Carry:
            if self.model.structure.plain:
                one = lambda time, carry: step(carry, self._noise_in_loop(stream, time), time)
                return lax.fori_loop(time, end, one, carry)
            if on_cpu:
                return self._on_a_cpu(step, carry, stream, time, end, limit)
            return self._on_an_accelerator(step, carry, stream, time, end - time if known is None else known, limit)

        run = internals.differentiable(loop, self.noise, limit) if self.model.traced else loop
        return self._packing.finish(run(driven, carry, stream, first, first + count), count)

    def evolve(self, states: Pack, stream: Stream, time: Any, count: Any, limit: int) -> Pack:
        """`advance` for plain paths."""
        return self.advance(lambda states, noise, _: self.step(states, noise), states, stream, time, count, limit)

    def scan(self, body: Callable[[Carry, Any], tuple[Carry, Any]], carry: Carry, items: Any) -> tuple[Carry, Any]:
        """`lax.scan`, which under `grad` stores each carry and nothing else."""
        return lax.scan(jax.checkpoint(body) if self.model.traced else body, carry, items)

    def _draws(self, stream: Stream, time: jax.Array) -> jax.Array:
        if self._weak:
            return increment(stream.bits(time // PER_WORD), time % PER_WORD)
        # Uniform draws have the same bits on every device and in either precision, and so give the same key.
        return stream.uniform(time) if self.system.noise_kind is NoiseKind.BITS else stream.normal(time)

    def _arranged(self, draws: jax.Array) -> Pack:
        return draws if self._unrolled else self.pack_noise(draws)

    def _finished(self, arranged: Pack) -> Pack:
        """Drawn once, for all the copies of a path."""
        return self.pack_noise(internals.stored(arranged)) if self._unrolled else internals.stored(arranged)

    def _words(self, stream: Stream, time: jax.Array) -> tuple[Pack, Pack]:
        """The bits of weak noise for up to ten steps from `time` on, and for half steps those of their bridge."""
        if (halved := self.model.halved) is None:
            return self._arranged(stream.bits(time // PER_WORD)), None
        bits = lambda stream: self._arranged(stream.bits((time >> halved.astype(jnp.uint32)) // PER_WORD))
        own = bits(stream)
        return own, lax.cond(halved, lambda: bits(stream.following()), lambda: jnp.zeros_like(own))

    def _noise_in_loop(self, stream: Stream, time: jax.Array, words: tuple[Pack, Pack] | None = None) -> Pack:
        """From the present `words` of weak noise, if they are known. Half steps follow a Brownian bridge."""
        if not self.system.noise_size:
            return self.pack_noise(jnp.zeros((0, stream.paths.shape[1])))

        def draws(time: jax.Array, bridge: bool = False) -> Pack:
            if words is not None:
                return increment(words[bridge], time % PER_WORD)
            return self._arranged(self._draws(stream.following() if bridge else stream, time))

        def half() -> Pack:
            return (draws(time // 2) + jnp.where(time % 2 == 0, 1, -1) * draws(time // 2, bridge=True)) * 0.5**0.5

        halved = self.model.halved
        return self._finished(draws(time) if halved is None else lax.cond(halved, half, lambda: draws(time)))

    def _on_a_cpu(self, step: Any, carry: Carry, stream: Stream, time: jax.Array, end: jax.Array, limit: int) -> Carry:
        arrays = len(jax.tree.leaves(carry))
        outputs = MOST_OVERLAPS // (arrays + self.system.noise_size + 11)
        whole_loop = self._unrolled and 3 * outputs >= self._size
        in_pairs = self._in_pairs and limit > 3

        def steps(words: Pack, carry: Carry, time: jax.Array, end: jax.Array) -> Carry:
            one = lambda carry, time: step(carry, self._noise_in_loop(stream, time, words), time)
            if not self._unrolled:
                return lax.fori_loop(time, end, lambda time, carry: one(carry, time), carry)
            return internals.step_by_step(
                one, carry, time, end, in_pairs=in_pairs, outputs=outputs if whole_loop else arrays
            )

        def one_word(state: tuple[Carry, jax.Array]) -> tuple[Carry, jax.Array]:
            carry, time = state
            stop = jnp.minimum(end, (time // PER_WORD + 1) * PER_WORD)
            return steps(self._words(stream, time), carry, time, stop), stop

        def loop(carry: Carry) -> Carry:
            if self._weak:
                return lax.while_loop(lambda state: state[1] < end, one_word, (carry, time))[0]
            return steps(None, carry, time, end)

        return internals.as_one_function(loop, carry) if whole_loop else loop(carry)

    def _on_an_accelerator(
        self, step: Any, carry: Carry, stream: Stream, time: jax.Array, count: Any, limit: int
    ) -> Carry:
        def step_from(first: jax.Array) -> Step[Carry]:
            if not self._weak:
                return lambda carry, time: step(carry, self.pack_noise(self._draws(stream, time)), time)
            this, following = (stream.bits(first // PER_WORD + later) for later in (0, 1))
            words = lambda time: self.pack_noise(jnp.where(time // PER_WORD == first // PER_WORD, this, following))
            return lambda carry, time: step(carry, _increments(words(time), time), time)

        block = min(limit, PER_WORD, max(1, OPERATIONS_PER_KERNEL // self.model.cost)) if self._unrolled else 1
        return internals.in_blocks(step_from, carry, time, count, block, limit)


def _increments(words: Pack, time: jax.Array) -> Pack:
    return jax.tree.map(lambda word: increment(word, time % PER_WORD), words)
