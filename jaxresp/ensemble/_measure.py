"""What is measured from each start, and the kernels that sum it over one chunk of paths."""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax

from ..dynamics import Stream
from ._chunking import Layout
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

    def reusable(self, columns: int) -> "AbstractMeasure":
        """The same measure for a plain call, in a form whose kernel serves other horizons too.

        Args:
            columns: How many sums the kernel keeps of each value.
        """
        return self

    def arranged(self, sums: dict[str, Any]) -> dict[str, Any]:
        """What a caller gets, from what the kernel has summed for this measure or its reusable form."""
        return sums


class AbstractRunningMeasure(AbstractMeasure):
    """One that in a plain call adds to the sums where they lie, so that they may be longer than it needs."""

    @abc.abstractmethod
    def zeros(self, lanes: Lanes, width: int, groups: int) -> dict[str, jax.Array]: ...

    @abc.abstractmethod
    def add_to(
        self, sums: dict[str, jax.Array], lanes: Lanes, states: Pack, stream: Stream, tally: Tally
    ) -> dict[str, jax.Array]: ...


class Chunk(NamedTuple):
    states: Any  # [round, state, path]
    paths: Any  # [path]
    used: Any  # [round, path]
    draw: Any


@kernel
def measure_rounds(
    model: Model, measure: AbstractMeasure, layout: Layout, words: Any, first: Any, last: Any, chunk: Chunk
) -> dict[str, jax.Array]:
    """The sums over the parts from `first` up to `last`. Each fold of rounds has a part for each tile."""
    most = MOST_DIFFERENTIATED if measure.differentiates else MOST_OPERATIONS
    lanes = Lanes(model, chunk.draw, most_operations=most, reverse=measure.reverse)
    fold, tiles, width = layout.fold, layout.tiles, len(chunk.paths) // layout.tiles

    def opened(part: jax.Array) -> tuple[Pack, Stream, Tally]:
        index, tile = part // tiles, lambda array: lax.dynamic_slice_in_dim(array, part % tiles * width, width, -1)
        states, used = (
            tile(lax.dynamic_slice_in_dim(array, index * fold, fold)) for array in (chunk.states, chunk.used)
        )
        begin = lanes.pack(jnp.moveaxis(states, 0, 1).reshape(-1, fold * width))
        rounds = index if fold == 1 else index * fold + jnp.arange(fold * width) // width
        stream = lanes.stream(words, rounds, jnp.tile(tile(chunk.paths), fold))
        return begin, stream, Tally(used.ravel() & lanes.admitted(begin), layout.groups)

    @jax.jit  # traced once, for its shapes and for the loop
    def one_part(part: jax.Array) -> dict[str, jax.Array]:
        states, stream, tally = opened(part)
        return measure(lanes, states, stream, tally) | {"count": tally.by_group(jnp.ones(fold * width))}

    if isinstance(measure, AbstractRunningMeasure) and not model.traced:

        def add_in_place(part: jax.Array, sums: dict[str, jax.Array]) -> dict[str, jax.Array]:
            states, stream, tally = opened(jnp.asarray(part, jnp.int32))
            count = sums["count"] + tally.by_group(jnp.ones(fold * width))
            return measure.add_to(sums, lanes, states, stream, tally) | {"count": count}

        zeros = measure.zeros(lanes, fold * width, layout.groups) | {"count": jnp.zeros(layout.groups)}
        return lax.fori_loop(first, last, add_in_place, zeros)
    add = lambda part, sums: jax.tree.map(jnp.add, sums, one_part(jnp.asarray(part, jnp.int32)))
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(one_part, jnp.zeros((), jnp.int32)))
    return lax.fori_loop(first, last, jax.checkpoint(add) if model.traced else add, zeros)


@kernel
def measure_draws(
    model: Model, measure: AbstractMeasure, layout: Layout, words: Any, chunk: Chunk
) -> dict[str, jax.Array]:
    """`[draw, ...]`: the sums over the first round under each of the chunk's draws, side by side."""
    one = lambda draw: measure_rounds.function(
        model, measure, layout, words, 0, layout.tiles, chunk._replace(draw=draw)
    )
    return jax.vmap(one)(chunk.draw)


@kernel
def measure_along_one_path(model: Model, measure: AbstractMeasure, draws: Any) -> dict[str, jax.Array]:
    def one(draw: jax.Array) -> dict[str, jax.Array]:
        lanes, path = Lanes(model, draw, most_operations=0), jnp.zeros(1, jnp.uint32)
        states = lanes.pack(jnp.asarray(lanes.system.origins)[:1].T)
        inputs = lanes, states, lanes.stream(jnp.zeros(2, jnp.uint32), 0, path), Tally(path == 0, 1)
        if isinstance(measure, AbstractRunningMeasure) and not model.traced:
            return measure.add_to(measure.zeros(lanes, 1, 1), *inputs)
        return measure(*inputs)

    return jax.vmap(one)(draws)
