"""The theory's kernel for one point, and how a plain call or a transformation runs it for many."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap
from jaxtyping import PyTree

from .. import internals
from ..arrays import Array
from . import _equations
from ._equations import ChebyshevTable, Root
from ._network import LinearNetwork, Propagator
from ._scores import ScoreDistribution, normal_scores

CHUNK = 32


class Options(NamedTuple):
    by_rows: bool
    entries: bool
    differentiated: bool  # the network itself may be differentiated
    nodes: int  # of a `ChebyshevTable` for this network


Point = tuple[Root, ScoreDistribution, tuple[jax.Array, ...] | None]


def plain_points(network: LinearNetwork, propagator: Propagator, numbers: Array, options: Options) -> list[Point]:
    """`numbers` is `[point, 3]`: the samples, the logarithm of the penalty, and a factor on the variance."""
    table = (
        _compiled(_equations.tabulate)(network, propagator, options.nodes)
        if _table_is_cheaper(len(numbers), options)
        else None
    )
    chunk, points = 1 if options.entries else CHUNK, []
    for first in range(0, len(numbers), chunk):
        count, padded = min(chunk, len(numbers) - first), np.resize(numbers[first:], (chunk, 3))
        # The number of nodes is in the table's shape, so networks of one size share a kernel.
        batch = _compiled(_first_points)(network, propagator, table, padded, count, options._replace(nodes=0))
        points += _unstacked(jax.tree.map(np.asarray, batch), count)
    return points


def traced_points(network: LinearNetwork, propagator: Propagator, numbers: Array, options: Options) -> list[Point]:
    point = _transformable(options)
    if len(numbers) == 1:
        return [point((network, propagator), numbers[0])]
    return _unstacked(jax.vmap(point, (None, 0))((network, propagator), numbers), len(numbers))


def _point(
    network: LinearNetwork, propagator: Propagator, table: ChebyshevTable | None, numbers: jax.Array, options: Options
) -> Point:
    sound = jnp.isfinite(numbers).all() & (numbers[0] >= 1)
    samples, log_penalty, inflation = jnp.where(sound, numbers, 1)
    root = _equations.solve(network.variances, samples, log_penalty)
    parts = _equations.entries(network, propagator, table, root, samples, options.differentiated)
    mean, spread, extra = _equations.by_rows(parts, propagator.power) if options.by_rows else parts
    variance = inflation * (spread + extra)
    matrices = (mean, variance, parts.mean**2 + inflation * parts.spread) if options.entries else None
    return root._replace(converged=root.converged & sound), normal_scores(mean, variance, propagator.links), matrices


def _first_points(
    network: LinearNetwork,
    propagator: Propagator,
    table: ChebyshevTable | None,
    numbers: jax.Array,
    count: jax.Array,
    options: Options,
) -> Point:
    """The first `count` points of a chunk, so that one compilation serves sweeps of every length."""
    point = jax.jit(lambda numbers: _point(network, propagator, table, numbers, options))
    empty = jax.tree.map(lambda leaf: jnp.zeros((len(numbers), *leaf.shape), leaf.dtype), point.eval_shape(numbers[0]))
    store = lambda at, batch: jax.tree.map(lambda many, one: many.at[at].set(one), batch, point(numbers[at]))
    return lax.fori_loop(0, count, store, empty)


def _unstacked(batch: Point, count: int) -> list[Point]:
    leaves, tree = jax.tree.flatten(batch)
    return [tree.unflatten([leaf[at] for leaf in leaves]) for at in range(count)]


def _table_is_cheaper(points: int, options: Options) -> bool:
    """A table costs a matrix product for each node, and saves two for each point."""
    return 0 < options.nodes <= points


@functools.cache
def _compiled(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """With its last argument static."""
    options = internals.compiler_options(jax.default_backend())
    return jax.jit(function, static_argnums=-1, compiler_options=options)


@functools.cache
def _transformable(options: Options) -> Callable[..., Point]:
    """`vmap` takes its points one at a time, which keeps each in the cache and memory independent of their number."""

    def point(
        fixed: tuple[LinearNetwork, Propagator], numbers: jax.Array, table: ChebyshevTable | None = None
    ) -> Point:
        return _point(*fixed, table, numbers, options)  # type: ignore

    in_turn = custom_vmap(lambda fixed, numbers: point(fixed, numbers))

    @in_turn.def_vmap
    def _(size: int, batched: PyTree, *given: PyTree) -> tuple[Point, PyTree]:
        shared = not any(jax.tree.leaves(batched[0]))
        table = _equations.tabulate(*given[0], options.nodes) if shared and _table_is_cheaper(size, options) else None  # type: ignore
        pick = lambda at: jax.tree.map(lambda leaf, many: leaf[at] if many else leaf, given, tuple(batched))
        points = lax.map(lambda at: point(*pick(at), table), jnp.arange(size))  # type: ignore
        return points, jax.tree.map(lambda _: True, points)

    either = jax.custom_jvp(lambda fixed, numbers: in_turn(fixed, numbers))
    either.defjvp(lambda primals, tangents: jax.jvp(point, primals, tangents))
    return jax.jit(either)
