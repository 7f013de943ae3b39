"""Tangent vectors along many paths, kept orthonormal by repeated QR decomposition (Benettin et al. 1980)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .. import internals, parallel
from ..dynamics import Stream
from ..ensemble import MOST_DIFFERENTIATED, Lanes, Model, kernel
from ._estimators import Tangent

FRAMES = 2**12  # the purpose of a stream
INTERVALS = 64  # in one call of the kernel
LONGEST_INTERVAL = 1024
# Between two orthonormalisations, vectors part by about this many e-folds.
E_FOLDS = 3.0


class Frames(NamedTuple):
    states: Any  # [state, path]
    vectors: Any  # [vector, state, path]
    paths: Any


class Walk:
    """Two or more populations of `width` paths, each with `count` vectors."""

    def __init__(self, model: Model, words: Any, count: int, width: int) -> None:
        self.model, self.words, self.count, self.width, self.calls = model, words, count, width, 0

    def begin(self, pilot: Any, most: int = INTERVALS * LONGEST_INTERVAL) -> tuple[list[Frames], Any]:
        """Random frames at typical states, and the steps between orthonormalisations, found in about `most` steps."""
        xp, size = jnp if self.model.traced else np, len(pilot)
        vectors = np.random.default_rng(0).standard_normal((2, self.count, size, self.width)).astype(pilot.dtype)
        vectors = vectors * self.model.free[:, None]
        paths = np.arange(2 * self.width, dtype=np.uint32).reshape(2, -1)
        frames = [Frames(pilot[:, own], first, own) for own, first in zip(paths, vectors, strict=True)]
        frames, stride = self._call(frames, np.arange(INTERVALS) < 1)[0], 1
        for _ in range(1 if self.model.traced else 2):  # the second look sees vectors that have begun to settle
            stride = xp.minimum(stride, max(most // INTERVALS, 1))
            frames, logs = self._call(frames, stride * np.ones(INTERVALS, int))
            logs = xp.nan_to_num(logs[INTERVALS // 2 :] / stride)
            reach = xp.sqrt((xp.maximum(logs.max(axis=1), 0) - xp.minimum(logs.min(axis=1), 0)) ** 2).mean()
            stride = xp.clip(E_FOLDS / (reach + 1e-30), 1, LONGEST_INTERVAL).astype(int)
        return frames, stride if self.model.traced else int(parallel.agreed(stride))

    def advance(self, frames: list[Frames], steps: int, stride: int) -> tuple[list[Frames], Any]:
        """The frames later, and `[vector, path]`: the mean log-stretch in one step."""
        total = 0
        with parallel.progress(steps, "steps", "lyapunov") as advance:
            for first in range(0, steps, INTERVALS * stride):
                counts = np.clip(steps - first - stride * np.arange(INTERVALS), 0, stride)
                frames, logs = self._call(frames, counts)
                total = total + logs.sum(axis=0, dtype=float)
                advance(int(counts.sum()))
        return frames, total / steps

    def _call(self, frames: list[Frames], counts: Any) -> tuple[list[Frames], Any]:
        self.calls += 1
        shared = self.model, self.words, np.uint32(self.calls), counts.astype(np.uint32)
        if self.model.traced:
            results = [stretch(*shared, jax.tree.map(lambda *parts: jnp.concatenate(parts, -1), *frames))]
        else:
            results = parallel.spread_batch(lambda own: stretch.each(*shared, own), frames)
        return [own for own, _ in results], (jnp if self.model.traced else np).concatenate(
            [logs for _, logs in results], axis=-1
        )


@kernel
def stretch(model: Model, words: Any, purpose: Any, counts: Any, frames: Frames) -> tuple[Frames, jax.Array]:
    """Orthonormalise after each of `counts` steps. The second result is `[interval, vector, path]`: log-stretches."""
    lanes = Lanes(model, most_operations=MOST_DIFFERENTIATED)
    stream: Stream = lanes.stream(words, FRAMES + purpose, frames.paths)
    step = lambda carry, noise, _: Tangent().step(lanes, carry, noise)

    def interval(carry: Any, span: tuple[jax.Array, jax.Array]) -> Any:
        states, vectors = lanes.advance(
            step, (carry[0], jax.vmap(lanes.pack)(carry[1])), stream, *span, LONGEST_INTERVAL
        )
        vectors, lengths = _orthonormal(jax.vmap(lanes.unpack)(vectors))
        return (states, vectors), jnp.where(span[1] > 0, jnp.log(lengths), 0)

    (states, vectors), logs = lanes.scan(
        interval, (lanes.pack(frames.states), frames.vectors), (jnp.cumsum(counts) - counts, counts)
    )
    return Frames(lanes.unpack(states), vectors, frames.paths), logs


def _orthonormal(vectors: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Modified Gram-Schmidt on every path at once. A vector that is lost keeps a tiny length."""
    count, tiny = len(vectors), jnp.finfo(vectors.dtype).tiny * 1e4
    inner = lambda left, right: internals.sum_of_slices(left * right, -2)

    def column(vectors: jax.Array, index: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        length = jnp.sqrt(inner(vectors[index], vectors[index]) + tiny)
        unit = vectors[index] / length
        return vectors - inner(vectors, unit)[:, None] * unit, (unit, length)

    return lax.scan(column, vectors, jnp.arange(count))[1]
