"""The kernel of the path-kernel estimator in adjoint form (Ni, arXiv:2503.00718), for all parameters at once.

For `x' = f(x, noise, parameters)`, a tangent `v` is damped by shifting the noise by `-K v`, and the shift is repaid by
its likelihood ratio. Integration by parts over the noise makes that exact for any `K`. Transposed, with `'` for the
next step, `J = df/dx` and `G = df/dnoise`:

    adjoint = grad effect + J^T adjoint' + K^T (noise * future - G^T adjoint')
    derivative = mean of (df/dparameters)^T adjoint' + d effect/dparameters

`future` is the sum of the effect's excess over its mean from then on. With `K = 0` this is the pathwise derivative.
"""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from .. import internals
from ..dynamics import Stream
from ..ensemble import MOST_DIFFERENTIATED, AbstractMeasure, Lanes, Pack, Tally
from ..interventions import as_vector
from ._paths import Features, advance_summing, apply, repeat
from ._study import with_numbers


class Stretch(NamedTuple):
    """A stretch of path is made of blocks of `stride` steps. The first three counts run in this order."""

    stride: Array
    counted: Array  # the blocks over which the derivative is averaged
    settling: Array  # those in which the adjoint forgets that it began at zero
    ahead: Array  # those that only `future` needs
    window: Array  # `future` weighs this many blocks fully
    fading: Array  # and fades over this many more


class Adjoint(AbstractMeasure):
    """The sums `derivative` `[output, number]` and `level` `[effect]`.

    The forward pass keeps one state for each block, and the backward pass replays each block's steps.
    """

    stretch: Stretch
    damping: Array | None  # K: [noise, state] or its diagonal
    features: Features
    critic: Float[Array, "effect feature"]
    weights: Float[Array, "output effect"]
    leaves: tuple[int, ...] = eqx.field(static=True)
    most_blocks: int = eqx.field(static=True)
    longest_stride: int = eqx.field(static=True)
    grouped: bool = eqx.field(static=True)

    @property
    def steps(self) -> int:
        return int(self.stretch.stride) * int(self.stretch.counted + self.stretch.settling + self.stretch.ahead)

    @property
    def copies(self) -> int:
        return 4 * len(self.weights) + (self.most_blocks + self.longest_stride) // 8

    @property
    def reverse(self) -> bool:
        return True

    def __call__(self, lanes: Lanes, states: Pack, stream: Stream, tally: Tally) -> dict[str, jax.Array]:
        with jax.default_matmul_precision("highest"):
            marks, futures, level = self._forward(lanes, states, stream)
            derivative = self._backward(lanes, marks, futures, stream, tally)
        return {"derivative": derivative, "level": tally.by_group(level)}

    def _forward(self, lanes: Lanes, states: Pack, stream: Stream) -> tuple[Array, Array, Array]:
        """The state at the start of each block, its `future` `[block, output, path]`, and the mean of the effects.

        `future` sums temporal differences, `excess + U(next) - U(this)` for the critic `U`. That takes off what was
        known before the noise, and adds what is expected after the window.
        """
        stride, counted, settling, ahead, window, fading = self.stretch
        blocks, paths = counted + settling + ahead, stream.paths.shape[-1]
        mix = lambda matrix, rows: apply(matrix, rows, len(matrix))
        critic = self.weights @ self.critic
        value = lambda states: mix(critic, self.features(lanes.model, lanes.unpack(states)))

        def block(index: Array, carry: tuple[Pack, Array, Array, Array]) -> tuple[Pack, Array, Array, Array]:
            states, total, marks, running = carry
            marks = marks.at[index].set(lanes.unpack(states))
            states, sums = advance_summing(lanes, states, stream, index * stride, stride, self.features.level)
            total += sums
            return states, total, marks, running.at[index + 1].set(mix(self.weights, total) + value(states))

        marks = jnp.zeros((self.most_blocks, len(lanes.model.free), paths))
        running = jnp.zeros((self.most_blocks + 1, len(self.weights), paths)).at[0].set(value(states))
        first = states, jnp.zeros((len(self.critic), paths)), marks, running
        _, total, marks, running = lax.fori_loop(jnp.zeros_like(blocks), blocks, block, first)
        # A window that fades linearly is the mean of windows that end abruptly.
        index, summed = jnp.arange(self.most_blocks), lax.associative_scan(jnp.add, running)
        near, far = jnp.minimum(index + window, blocks - 1), jnp.minimum(index + window + fading, blocks)
        futures = (summed[far] - summed[near]) / (far - near)[:, None, None] - running[:-1]
        return marks, futures, self.features.level + total / (blocks * stride)

    def _backward(self, lanes: Lanes, marks: Array, futures: Array, stream: Stream, tally: Tally) -> Array:
        model, (stride, counted, settling) = lanes.model, self.stretch[:3]
        numbers, outputs = [model.numbers[at] for at in self.leaves], len(self.weights)
        groups, axis = tally.groups if self.grouped else 1, _path_axis(lanes)
        split = lambda tree, axis: jax.tree.map(lambda leaf: _split(leaf, axis, groups), tree)
        pull = self._pull(lanes, axis + 1, numbers, split(tally.used, 0))
        example = lanes.pack(marks[0]), lanes.noise(stream, jnp.uint32(0))
        unrolled = isinstance(example[0], tuple)
        at_once = internals.together if unrolled else lambda arrays: arrays

        def block(done: Array, carry: tuple[Pack, ...]) -> tuple[Pack, ...]:
            (adjoint, total, visited), index = carry, counted + settling - 1 - done
            future = split(futures[index], 1)

            def replay(offset: Array, carry: tuple[Pack, Pack]) -> tuple[Pack, Pack]:
                now = carry[0], lanes.noise(stream, (index * stride + offset).astype(jnp.uint32))
                keep = lambda kept, leaf: lax.dynamic_update_index_in_dim(kept, leaf, offset, 0)
                return at_once(lanes.step(*now)), jax.tree.map(keep, carry[1], now)

            def back(done: Array, carry: tuple[Pack, list[Array]]) -> tuple[Pack, list[Array]]:
                now = jax.tree.map(lambda kept: lax.dynamic_index_in_dim(kept, stride - 1 - done, 0, False), visited)
                adjoint, slopes = pull(*split(now, axis), carry[0], future)
                return at_once(adjoint), jax.tree.map(jnp.add, carry[1], slopes)

            visited = repeat(stride, replay, (lanes.pack(marks[index]), visited), unrolled)[1]
            adjoint, sums = repeat(stride, back, (adjoint, jax.tree.map(jnp.zeros_like, total)), unrolled)
            add = lambda total, more: total + jnp.where(index < counted, more, 0)
            return adjoint, jax.tree.map(add, total, sums), visited

        zeros = lambda count, tree: jax.tree.map(lambda leaf: jnp.zeros((count, *leaf.shape), leaf.dtype), tree)
        total = zeros(outputs, zeros(groups, numbers))
        first = zeros(outputs, split(example[0], axis)), total, zeros(self.longest_stride, example)
        total = repeat(counted + settling, block, first, False)[1]
        # JAX's cotangent of a complex number is the conjugate of its gradient.
        flat = lambda leaves: as_vector([jnp.conj(leaf) for leaf in leaves])[0]
        return jax.vmap(jax.vmap(flat, 0, -1))(total) / (counted * stride)

    def _pull(self, lanes: Lanes, axis: int, numbers: list[Array | None], used: Array) -> Callable[..., Pack]:
        """One step back, for each output and group: the earlier adjoint, and the step's share of the derivative."""
        size = len(lanes.model.free)

        def advance(numbers: list[Array], states: Pack, noise: Pack) -> tuple[Pack, Array]:
            model = with_numbers(lanes.model, self.leaves, numbers)
            own = Lanes(model, most_operations=MOST_DIFFERENTIATED, reverse=True)
            return own.step(states, noise), own.read(states)

        def one(states: Pack, noise: Pack, adjoint: Pack, future: Array, used: Array, weights: Array) -> Pack:
            slopes, adjoint, by_noise = jax.vjp(advance, numbers, states, noise)[1]((adjoint, weights[:, None] * used))
            if self.damping is None:
                return adjoint, slopes
            scores = lanes.pack_noise(jnp.broadcast_to(future * used, (lanes.system.noise_size, len(used))))
            owed = jax.tree.map(lambda noise, score, paid: noise * score - paid, noise, scores, by_noise)
            more = lanes.pack(apply(self.damping.T, lanes.unpack(owed), size)), jax.tree.map(jnp.zeros_like, slopes)
            if not lanes.system.continuous:
                # A map turns a tangent far in one step, so its image is damped, as it is before the noise is known.
                still = lambda states, numbers: advance(numbers, states, jax.tree.map(jnp.zeros_like, noise))[0]
                more = jax.vjp(still, states, numbers)[1](more[0])
            return jax.tree.map(jnp.add, (adjoint, slopes), more)

        by_group = jax.vmap(one, (axis, axis, axis, -1, -1, None), (axis, 0))
        by_output = jax.vmap(by_group, (None, None, 0, 0, None, 0))
        return lambda states, noise, adjoint, future: by_output(states, noise, adjoint, future, used, self.weights)


def _path_axis(lanes: Lanes) -> int:
    """Where the paths are in each array of a pack."""
    size = len(lanes.model.free)
    pack = jax.eval_shape(lanes.pack, jax.ShapeDtypeStruct((size, size + 1), jnp.result_type(float)))
    return jax.tree.leaves(pack)[0].shape.index(size + 1)


def _split(array: Array, axis: int, groups: int) -> Array:
    """With the axis of paths as two: those within a group, and then the groups."""
    return array.reshape(*array.shape[:axis], array.shape[axis] // groups, groups, *array.shape[axis + 1 :])
