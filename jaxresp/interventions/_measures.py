"""What the engine measures for a response: forwards for each cause, or backwards for each effect."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .. import parallel
from ..dynamics import Stream
from ..ensemble import AbstractMeasure, AbstractRunningMeasure, Lanes, Pack, Tally
from ._estimators import AbstractEstimator, Central, OneSided

# The numbers in all the copies of a chunk of paths that are stepped together; more would leave the cache.
NUMBERS_AT_ONCE = 2**15
# A plain call's kernel has room for this many lags, unless their sums would then be more than so many numbers.
USUAL_LAGS, SPARE_SUMS = 512, 2**19
ANY_STRIDE = 2**30


class Kicks(AbstractRunningMeasure):
    """The sums `response` and `square`, `[lag, effect, cause]`, with `level` `[lag, effect]` and `failed`."""

    estimator: AbstractEstimator
    pushes: Any  # [cause, variable]
    sizes: Any  # [cause]
    centre: Any  # [effect]: taken off each reading
    active: Any  # the sums from this lag on mean nothing
    lags: int = eqx.field(static=True)
    stride: int = eqx.field(static=True)
    squares: bool = eqx.field(static=True, default=False)  # follow the effects with their squares
    pace: Any = None  # the steps between lags, if `stride` is only a bound on them

    @property
    def steps(self) -> int:
        return self.lags * self.stride

    @property
    def copies(self) -> int:
        return 2 * len(self.pushes)

    @property
    def differentiates(self) -> bool:
        return not isinstance(self.estimator, Central | OneSided)

    def reusable(self, columns: int) -> "Kicks":
        spare = min(USUAL_LAGS, SPARE_SUMS // (self._effects * len(self.pushes) * columns))
        lags = max(spare, 1 << (self.lags - 1).bit_length() if self.lags > spare else 0)
        if lags * self._effects * len(self.pushes) * columns > 64 * SPARE_SUMS:  # too large to double
            lags = self.lags
        return dataclasses.replace(self, lags=lags, stride=ANY_STRIDE, pace=np.int32(self.stride))

    def zeros(self, lanes: Lanes, width: int, groups: int) -> dict[str, jax.Array]:
        batches, causes = self._order(lanes, width).shape
        shape = batches, self.lags, causes, self._effects
        # Adding across a row is slow, so while there is room the host does that too.
        apart = math.prod(shape) * groups <= 2 * SPARE_SUMS
        sums = {"response": (*shape, groups), "square": (*shape, groups if apart else 1), "failed": (groups,)}
        sums |= {"level": (batches, self.lags, self._effects, groups)} if self.squares else {}
        return {name: jnp.zeros(shape) for name, shape in sums.items()}

    def add_to(
        self, sums: dict[str, jax.Array], lanes: Lanes, states: Pack, stream: Stream, tally: Tally
    ) -> dict[str, jax.Array]:
        order = self._order(lanes, len(tally.used))
        squared = tally.total if sums["square"].shape[-1] == 1 else tally.by_group

        def follow(batch: Any, state: tuple[dict[str, jax.Array], jax.Array]) -> tuple[dict[str, jax.Array], jax.Array]:
            first, lag, failed = self._batch(lanes, states, stream, tally, order, batch, squared)

            def add(index: jax.Array, state: tuple[Any, dict[str, jax.Array]]) -> tuple[Any, dict[str, jax.Array]]:
                (carry, terms), sums = lag(state[0], index), dict(state[1])
                for name, term in terms.items():
                    corner = [jnp.asarray(at, jnp.uint32) for at in (batch, index, *[0] * term.ndim)]
                    before = lax.dynamic_slice(sums[name], corner, (1, 1, *term.shape))
                    sums[name] = lax.dynamic_update_slice(sums[name], before + term[None, None], corner)
                return carry, sums

            last, sums = lax.fori_loop(0, self.active, add, (first, state[0]))
            return sums, state[1] | failed(last)

        state = sums, jnp.zeros(len(tally.used), bool)
        sums, failed = follow(0, state) if len(order) == 1 else lax.fori_loop(0, len(order), follow, state)
        return sums | {"failed": sums["failed"] + tally.by_group(1.0 * failed)}

    def __call__(self, lanes: Lanes, states: Pack, stream: Stream, tally: Tally) -> dict[str, jax.Array]:
        order = self._order(lanes, len(tally.used))

        def follow(batch: jax.Array) -> tuple[dict[str, jax.Array], jax.Array]:
            first, lag, failed = self._batch(lanes, states, stream, tally, order, batch, tally.total)
            last, sums = lanes.scan(lag, first, jnp.arange(self.lags))
            return sums, failed(last)

        sums, failed = lax.map(follow, jnp.arange(len(order)))
        return sums | {"failed": tally.by_group(1.0 * failed.any(axis=0))}

    def arranged(self, sums: dict[str, Any]) -> dict[str, Any]:
        def by_lag(sums: Any) -> Any:  # from [..., batch, lag, cause, effect, group]
            xp = sums.__array_namespace__()
            moved = xp.moveaxis(sums[..., : self.lags, :, :, :], (-5, -3), (-3, -2))
            return moved.reshape(*moved.shape[:-3], -1, moved.shape[-1])[..., : len(self.pushes), :]

        total = lambda sums: sums.sum(axis=-1, keepdims=True)
        with np.errstate(all="ignore"):
            found = {"response": by_lag(sums["response"]), "square": total(by_lag(sums["square"]))}
        found |= {"level": sums["level"][..., 0, : self.lags, :, :]} if self.squares else {}
        return sums | found | {"failed": total(sums["failed"])}

    @property
    def _effects(self) -> int:
        return len(self.centre) * (1 + self.squares)

    def _order(self, lanes: Lanes, width: int) -> np.ndarray:
        """`[batch, cause]`: the causes that are followed together."""
        causes, numbers = len(self.pushes), width * lanes.system.origins.shape[1]
        batches = 1 if not parallel.on_cpu() else min(causes, math.ceil(causes * numbers / NUMBERS_AT_ONCE))
        return np.arange(batches * math.ceil(causes / batches)).reshape(batches, -1) % causes

    def _batch(
        self,
        lanes: Lanes,
        states: Pack,
        stream: Stream,
        tally: Tally,
        order: np.ndarray,
        batch: Any,
        squared: Callable[[jax.Array], jax.Array],
    ) -> tuple[Any, Callable[[Any, jax.Array], tuple[Any, dict[str, jax.Array]]], Callable[[Any], jax.Array]]:
        """For one batch of causes: the first carry, the way to each lag with its sums, and which paths have failed."""
        chosen = slice(None) if len(order) == 1 else jnp.asarray(order)[batch]
        pushes, sizes = jnp.asarray(self.pushes)[chosen], jnp.asarray(self.sizes)[chosen]
        stride = self.stride if self.pace is None else self.pace

        def read(states: Pack) -> jax.Array:
            values = lanes.read(states) - self.centre[:, None]
            return jnp.concatenate([values, values**2]) if self.squares else values

        def lag(carry: Any, index: jax.Array) -> tuple[Any, dict[str, jax.Array]]:
            count = jnp.where((index > 0) & (index < self.active), stride, 0)
            step = lambda carry, noise, _: self.estimator.step(lanes, carry, noise)
            carry = lanes.advance(step, carry, stream, jnp.maximum(index - 1, 0) * stride, count, self.stride)
            level, single = self.estimator.read(lanes, read, carry, sizes)
            sums = {"response": tally.by_group(single), "square": squared(single**2)}
            return carry, sums | ({"level": tally.by_group(level)} if self.squares else {})

        failed = lambda last: ~jnp.isfinite(self.estimator.read(lanes, read, last, sizes)[1]).all(axis=(0, 1))
        return self.estimator.begin(lanes, states, pushes, sizes), lag, failed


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
