"""Gradients of means over paths that have kinks or jumps, or are chaotic.

A derivative along a path misses the paths that a change of a parameter carries across such a place. Through a kink it
is still right for a finite kick's response, though not for a tangent's. Through a jump only a finite change of the
parameter itself sees them. In chaos it grows without bound, and says nothing of the stationary state.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from ..arrays import Array
from ..ensemble import PILOT, Model, Starts, is_traced, probe
from ..internals import hoist

Tree = TypeVar("Tree")
MOST_TRIES = 12
MOST_SET_ASIDE = 2**25  # numbers


def with_derivative_of(value: Callable[[], Tree], other: Callable[[], Tree]) -> Tree:
    """`value()`, with the derivative of `other()`, which runs only if one is taken."""
    (value_of, own), (other_of, others) = hoist(value), hoist(other)
    either = jax.custom_jvp(lambda own, _: value_of(own))
    either.defjvp(lambda primals, tangents: (either(*primals), jax.jvp(other_of, primals[1:], tangents[1:])[1]))
    return either(own, others)


def with_central_differences(
    value: Callable[[], Tree],
    other: Callable[[], Tree] | None,
    gauge: Callable[[], jax.Array],
    samples: int,
    *,
    only_if: ArrayLike = True,
) -> tuple[Tree, Array]:
    """`value()`, with the derivative of `other()`, or else its own, by central differences in each number.

    Both sides share their noise. Each number changes by as much as shifts the distribution of `gauge()`, which is
    `[quantity, path]`, by a share of its spread. Bias and variance balance if that share falls as N^(-1/7).

    Args:
        only_if: Whether differences are needed. If not, the derivative is the one along the paths.

    Returns:
        The value, and whether its derivative was refused and is NaN. That happens if `only_if` is true but was not
        known when tracing, and the Jacobian is too large to set memory aside for on that chance.
    """
    certain = not is_traced(only_if)
    if certain and not only_if:
        return value(), 0.0
    value_of, own = hoist(value)
    both_of, others = hoist(lambda: (value_of(own) if other is None else other(), gauge()))
    either = jax.custom_jvp(lambda own, _, needed: (value_of(own), jnp.zeros_like(needed)))
    share = min(0.3, 0.2 * (1e5 / samples) ** (1 / 7))
    caution = 1 if only_if is True else 1 / 2  # chaos blurs the gauge, which then lets the change grow too large

    def rule(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[tuple[Tree, Array], tuple[Tree, Array]]:
        (own, others, needed), zero = primals, jnp.zeros_like(primals[2])
        if certain or not (places := _moved(own, tangents[0])):
            result = value_of(own)
            change = jax.tree.map(jnp.zeros_like, result)
        else:  # both sides are masked, so that an overflow along the paths reaches neither mode
            unless_needed = lambda tree: jax.tree.map(lambda leaf: jnp.where(needed, 0, leaf), tree)
            along = [own[at] for at in places], unless_needed([tangents[0][at] for at in places])
            result, change = jax.jvp(lambda *new: value_of(_replaced(own, places, new)), *along)
            change = unless_needed(change)
        if not (moved := _moved(others, tangents[1])):
            return (result, zero), (change, zero)
        (point, unravel), (direction, _) = (as_vector([side[at] for at in moved]) for side in (others, tangents[1]))
        if not certain and len(point) * sum(leaf.size for leaf in jax.tree.leaves(result)) > MOST_SET_ASIDE:
            return (result, needed), (jax.tree.map(lambda leaf: leaf * jnp.where(needed, jnp.nan, 1), change), zero)
        part = lambda which: jax.jit(lambda point: both_of(_replaced(others, moved, unravel(point)))[which])
        differences = lambda: _jacobian(part(0), part(1), point, share, caution)
        nothing = lambda: jax.tree.map(lambda leaf: jnp.zeros((len(point), *leaf.shape), leaf.dtype), result)
        jacobian = differences() if certain else lax.cond(needed > 0, differences, nothing)
        found = jax.tree.map(lambda rows: jnp.tensordot(direction, rows, 1, precision="highest"), jacobian)
        return (result, zero), (jax.tree.map(jnp.add, found, change), zero)

    either.defjvp(rule, symbolic_zeros=True)
    return either(own, others, jnp.asarray(only_if, float))


def _jacobian(
    function: Callable[[Array], Tree], gauge: Callable[[Array], Array], point: Array, share: float, caution: float
) -> Tree:
    """With a leading axis for the elements of `point`. Each function is called in one place, and so compiled once."""

    def column(index: jax.Array) -> Tree:
        def at(function: Callable[[Array], Array], *changes: jax.Array) -> Array:
            return lax.map(lambda change: function(point.at[index].add(change)), jnp.stack(changes))

        def shift(change: jax.Array) -> jax.Array:
            usual, up, down = at(gauge, 0 * change, change, -change)
            return jnp.maximum(_shift(usual, up), _shift(usual, down))

        change = caution * _change(shift, jnp.abs(point[index]), share)
        slope = lambda pair: ((pair[0] - pair[1]) / (2 * change)).astype(pair.dtype)
        return jax.tree.map(slope, at(function, change, -change))

    return lax.map(column, jnp.arange(len(point)))


def _moved(primals: list[jax.Array], tangents: list[jax.Array | SymbolicZero]) -> list[int]:
    changing = [at for at, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero)]
    return [at for at in changing if jnp.issubdtype(jnp.result_type(primals[at]), jnp.inexact)]


def _replaced(arrays: list[jax.Array], places: list[int], new: Sequence[jax.Array]) -> list[jax.Array]:
    return list((dict(enumerate(arrays)) | dict(zip(places, new, strict=True))).values())


def readings_after(model: Model, starts: Starts, words: Any, steps: Any) -> jax.Array:
    """A gauge: the variables and effects of a few paths, `steps` after their burn-in."""
    starts = starts._replace(given=False, restart=True, mid_path=True) if starts.given else starts
    later = starts._replace(burn_in=starts.burn_in + steps)
    near = probe(model, later.settled(model, words, np.arange(PILOT, dtype=np.uint32)))
    return jnp.concatenate([near.visible, near.effects])


def _change(shift: Callable[[jax.Array], jax.Array], size: jax.Array, share: float) -> jax.Array:
    """The largest change, up to a quarter of the number or of 1, whose `shift` is about the `share` or less."""

    def shrink(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        change, _, tries = carry
        found = jnp.nan_to_num(shift(change), nan=jnp.inf)
        return jnp.where(found > 1.2 * share, change * jnp.maximum(share / found, 1 / 8), change), found, tries + 1

    first = jnp.maximum(size, 1) / 4, jnp.full_like(size, jnp.inf), jnp.array(0)
    change, found, _ = lax.while_loop(lambda carry: (carry[1] > 1.2 * share) & (carry[2] < MOST_TRIES), shrink, first)
    return jnp.where((found == 0) & (size > 0), jnp.minimum(change, size / 4), change)  # the gauge does not see it


def _shift(usual: jax.Array, changed: jax.Array) -> jax.Array:
    """The largest clear change of a mean or a spread, in standard deviations. It is 0 only if nothing changed."""
    width = lambda values: jnp.abs(values - values.mean(axis=1, keepdims=True))
    changes = jnp.stack([changed - usual, width(changed) - width(usual)])
    clear = jnp.abs(changes.mean(axis=2)) - changes.std(axis=2) * np.sqrt(2 * np.log(len(usual)) / PILOT)
    spread, level = jnp.sqrt((usual.var(axis=1) + changed.var(axis=1)) / 2), jnp.abs(usual.mean(axis=1))
    units = jnp.where(spread > 1e-5 * level, spread, jnp.where(level > 0, level / 10, 1))
    return jnp.where(changes.any(), jnp.maximum((clear / units).max(), 1e-9), 0)


def as_vector(arrays: Sequence[Array]) -> tuple[jax.Array, Callable[[jax.Array], list[jax.Array]]]:
    """As one real vector, and the way back."""
    vector, unravel = ravel_pytree([(a.real, a.imag) if jnp.iscomplexobj(a) else (a,) for a in arrays])
    return vector, lambda vector: [lax.complex(*parts) if len(parts) == 2 else parts[0] for parts in unravel(vector)]
