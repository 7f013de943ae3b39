"""What the engine measures for a response: forwards for each cause, or backwards for each effect."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax

from .. import parallel
from ..dynamics import Stream
from ..ensemble import AbstractMeasure, Lanes, Pack, Tally
from ._estimators import AbstractEstimator, Central, OneSided

# The numbers in all the copies of a chunk of paths that are stepped together; more would leave the cache.
NUMBERS_AT_ONCE = 2**16


class Kicks(AbstractMeasure):
    """The sums `response` and `square`, `[lag, effect, cause]`, with `level` `[lag, effect]` and `failed`."""

    estimator: AbstractEstimator
    pushes: Any  # [cause, variable]
    sizes: Any  # [cause]
    centre: Any  # [effect]: taken off each reading
    active: Any  # the paths stand still from this lag on
    lags: int = eqx.field(static=True)
    stride: int = eqx.field(static=True)
    squares: bool = eqx.field(static=True, default=False)  # follow the effects with their squares

    @property
    def steps(self) -> int:
        return self.lags * self.stride

    @property
    def copies(self) -> int:
        return 2 * len(self.pushes)

    @property
    def differentiates(self) -> bool:
        return not isinstance(self.estimator, Central | OneSided)

    def __call__(self, lanes: Lanes, states: Pack, stream: Stream, tally: Tally) -> dict[str, jax.Array]:
        def read(states: Pack) -> jax.Array:
            values = lanes.read(states) - self.centre[:, None]
            return jnp.concatenate([values, values**2]) if self.squares else values

        def follow(batch: tuple[jax.Array, jax.Array]) -> Any:
            def lag(carry: Any, index: jax.Array) -> Any:
                count = jnp.where((index > 0) & (index < self.active), self.stride, 0)
                step = lambda carry, noise, _: self.estimator.step(lanes, carry, noise)
                carry = lanes.advance(step, carry, stream, jnp.maximum(index - 1, 0) * self.stride, count, self.stride)
                level, single = self.estimator.read(read, carry, batch[1])
                return carry, (tally.by_group(single), tally.total(single**2), tally.by_group(level))

            last, sums = lanes.scan(lag, self.estimator.begin(lanes, states, *batch), jnp.arange(self.lags))
            return *sums, ~jnp.isfinite(self.estimator.read(read, last, batch[1])[1]).all(axis=(0, 1))

        causes, numbers = len(self.pushes), sum(leaf.size for leaf in jax.tree.leaves(states))
        batches = 1 if not parallel.on_cpu() else min(causes, math.ceil(causes * numbers / NUMBERS_AT_ONCE))
        order = jnp.arange(batches * math.ceil(causes / batches)).reshape(batches, -1) % causes
        response, square, level, failed = lax.map(
            follow, (jnp.asarray(self.pushes)[order], jnp.asarray(self.sizes)[order])
        )

        def arrange(sums: jax.Array) -> jax.Array:
            _, lags, _, effects, groups = sums.shape
            return sums.transpose(1, 3, 0, 2, 4).reshape(lags, effects, -1, groups)[:, :, :causes]

        sums = {
            "response": arrange(response),
            "square": arrange(square),
            "failed": tally.total(1.0 * failed.any(axis=0)),
        }
        return sums | ({"level": level[0]} if self.squares else {})


class Adjoints(AbstractMeasure):
    """The tangent response by reverse mode, whose cost grows with the effects and not with the causes.

    Every point of a stationary path is a start, so one pass back from its end gives all the lags.
    """

    pushes: Any
    active: Any
    lags: int = eqx.field(static=True)
    stride: int = eqx.field(static=True)

    @property
    def steps(self) -> int:
        return self.lags * self.stride

    @property
    def copies(self) -> int:
        return 16 + self.lags // 8  # the state at each lag is kept

    @property
    def reverse(self) -> bool:
        return True

    def __call__(self, lanes: Lanes, states: Pack, stream: Stream, tally: Tally) -> dict[str, jax.Array]:
        def pull(function: Any, point: Any, cotangents: Any) -> Any:
            return jax.vmap(jax.vjp(function, point)[1])(cotangents)[0]

        def forward(states: Pack, span: tuple[jax.Array, jax.Array]) -> Any:
            return lanes.evolve(states, stream, *span, self.stride), states

        def single(states: Pack, adjoints: Pack) -> jax.Array:
            pushed = lambda pushes: lanes.pack(jax.vmap(lanes.system.kick, -1, -1)(lanes.unpack(states), pushes))
            slopes = pull(pushed, jnp.zeros((self.pushes.shape[1], len(tally.used))), adjoints)
            return jnp.einsum("cv,evp->ecp", self.pushes, slopes, precision="highest")

        def sums(single: jax.Array) -> tuple[jax.Array, jax.Array]:
            return tally.by_group(single), tally.total(single**2)

        def backward(adjoints: Pack, item: Any) -> Any:
            states, (first, count) = item

            def stride(states: Pack) -> Pack:
                step = jax.checkpoint(lambda states, time: (lanes.step(states, lanes.noise(stream, time)), None))
                return lax.scan(step, states, (first + jnp.arange(self.stride)).astype(jnp.uint32))[0]

            adjoints = lax.cond(count > 0, lambda: pull(stride, states, adjoints), lambda: adjoints)
            return adjoints, sums(single(states, adjoints))

        counts = jnp.where(jnp.arange(self.lags - 1, 0, -1) < self.active, self.stride, 0)
        spans = jnp.cumsum(counts) - counts, counts
        end, visited = lax.scan(forward, states, spans)
        effects = len(lanes.model.effects)
        adjoints = pull(lanes.read, end, jnp.eye(effects)[..., None] * jnp.ones(len(tally.used)))
        last, later = lax.scan(backward, adjoints, (visited, spans), reverse=True)
        response, square = (
            jnp.concatenate([first[None], rest[::-1]])
            for first, rest in zip(sums(single(end, adjoints)), later, strict=True)
        )
        failed = ~jnp.isfinite(single(states, last)).all(axis=(0, 1))
        return {"response": response, "square": square, "failed": tally.total(1.0 * failed)}
