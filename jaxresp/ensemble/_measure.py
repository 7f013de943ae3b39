"""What is measured from each start, and the kernels that sum it over one chunk of paths."""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax

from ..dynamics import Stream
from ._lanes import MOST_DIFFERENTIATED, MOST_OPERATIONS, Lanes
from ._model import Model
from ._packing import Pack
from ._tracing import kernel


class Tally(NamedTuple):
    """Reduces `[..., path]` to sums over the paths that are in use."""

    used: jax.Array
    groups: int

    def by_group(self, values: jax.Array) -> jax.Array:
        values, count = jnp.where(self.used, values, 0), len(self.used) // self.groups
        if count > 16:
            return values.reshape(*values.shape[:-1], count, self.groups).sum(axis=-2)
        rows = jnp.split(values, count, axis=-1)  # a CPU adds a few slices faster than it reduces an axis
        return sum(rows[1:], rows[0])

    def total(self, values: jax.Array) -> jax.Array:
        return self.by_group(values).sum(axis=-1, keepdims=True)


class AbstractMeasure(eqx.Module):
    @abc.abstractmethod
    def __call__(self, lanes: Lanes, states: Pack, stream: Stream, tally: Tally) -> dict[str, jax.Array]:
        """Sums over the paths that begin at `states` and take their noise from `stream`."""

    @property
    @abc.abstractmethod
    def steps(self) -> int:
        """The steps that one path takes."""

    @property
    @abc.abstractmethod
    def copies(self) -> int:
        """How many paths one sample costs as much as."""

    @property
    def differentiates(self) -> bool:
        """Whether it takes derivatives of the step, which makes that three times as long to compile."""
        return True

    @property
    def reverse(self) -> bool:
        """Whether it takes them in reverse mode."""
        return False


class Layout(eqx.Module):
    groups: int = eqx.field(static=True)
    fold: int = eqx.field(static=True)  # rounds that run side by side
    tiles: int = eqx.field(static=True, default=1)  # parts of a round that run one after another


class Chunk(NamedTuple):
    states: Any  # [round, state, path]
    paths: Any  # [path]
    used: Any  # [round, path]
    draw: Any


@kernel
def measure_rounds(
    model: Model, measure: AbstractMeasure, layout: Layout, words: Any, first: Any, last: Any, chunk: Chunk
) -> dict[str, jax.Array]:
    """The sums over the rounds from `first` up to `last`, counted in folds."""
    most = MOST_DIFFERENTIATED if measure.differentiates else MOST_OPERATIONS
    lanes = Lanes(model, chunk.draw, most_operations=most, reverse=measure.reverse)
    fold, tiles, width = layout.fold, layout.tiles, len(chunk.paths) // layout.tiles

    @jax.jit  # traced once, for its shapes and for the loop
    def one_round(part: jax.Array) -> dict[str, jax.Array]:
        index, tile = part // tiles, lambda array: lax.dynamic_slice_in_dim(array, part % tiles * width, width, -1)
        states, used = (
            tile(lax.dynamic_slice_in_dim(array, index * fold, fold)) for array in (chunk.states, chunk.used)
        )
        begin = lanes.pack(jnp.moveaxis(states, 0, 1).reshape(-1, fold * width))
        rounds = index if fold == 1 else index * fold + jnp.arange(fold * width) // width
        tally = Tally(used.ravel() & lanes.admitted(begin), layout.groups)
        sums = measure(lanes, begin, lanes.stream(words, rounds, jnp.tile(tile(chunk.paths), fold)), tally)
        return sums | {"count": tally.by_group(jnp.ones(fold * width))}

    add = lambda index, sums: jax.tree.map(jnp.add, sums, one_round(jnp.asarray(index, jnp.int32)))
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(one_round, jnp.zeros((), jnp.int32)))
    return lax.fori_loop(first * tiles, last * tiles, jax.checkpoint(add) if model.traced else add, zeros)


@kernel
def measure_along_one_path(model: Model, measure: AbstractMeasure, draws: Any) -> dict[str, jax.Array]:
    def one(draw: jax.Array) -> dict[str, jax.Array]:
        lanes, path = Lanes(model, draw, most_operations=0), jnp.zeros(1, jnp.uint32)
        stream = lanes.stream(jnp.zeros(2, jnp.uint32), 0, path)
        return measure(lanes, lanes.pack(jnp.asarray(lanes.system.origins)[:1].T), stream, Tally(path == 0, 1))

    return jax.vmap(one)(draws)
