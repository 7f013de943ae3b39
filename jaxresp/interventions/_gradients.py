"""Gradients of means over paths that have kinks or jumps.

A derivative along a path misses the paths that a change of a parameter carries across such a place. Through a kink it
is still right for a finite kick's response, though not for a tangent's. Through a jump only a finite change of the
parameter itself sees them.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree

from ..ensemble import PILOT, Model, Starts, probe, settle
from ..internals import hoist

Tree = TypeVar("Tree")
MOST_TRIES = 12


def with_derivative_of(value: Callable[[], Tree], other: Callable[[], Tree]) -> Tree:
    """`value()`, with the derivative of `other()`, which runs only if one is taken."""
    (value_of, own), (other_of, others) = hoist(value), hoist(other)
    either = jax.custom_jvp(lambda own, _: value_of(own))
    either.defjvp(lambda primals, tangents: (either(*primals), jax.jvp(other_of, primals[1:], tangents[1:])[1]))
    return either(own, others)


def with_central_differences(
    value: Callable[[], Tree], other: Callable[[], Tree], gauge: Callable[[], jax.Array], samples: int
) -> Tree:
    """`value()`, with the derivative of `other()` by central differences in each number that is differentiated.

    Both sides share their noise. Each number changes by as much as shifts the distribution of `gauge()`, which is
    `[quantity, path]`, by a share of its spread. Bias and variance balance if that share falls as N^(-1/7).
    """
    (value_of, own), (both_of, others) = hoist(value), hoist(lambda: (other(), gauge()))
    either, share = jax.custom_jvp(lambda own, _: value_of(own)), min(0.3, 0.2 * (1e5 / samples) ** (1 / 7))

    def rule(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Tree, Tree]:
        moved = [at for at, tangent in enumerate(tangents[1]) if not isinstance(tangent, SymbolicZero)]
        moved = [at for at in moved if jnp.issubdtype(primals[1][at].dtype, jnp.inexact)]
        result = either(*primals)
        if not moved:
            return result, jax.tree.map(jnp.zeros_like, result)
        (point, unravel), (direction, _) = (_ravel([side[1][at] for at in moved]) for side in (primals, tangents))

        def part(which: int) -> Callable[[jax.Array], Any]:
            changed = lambda point: dict(enumerate(primals[1])) | dict(zip(moved, unravel(point), strict=True))
            return jax.jit(lambda point: both_of(list(changed(point).values()))[which])

        other_at, gauge_at = part(0), part(1)
        usual = gauge_at(point)

        def column(index: jax.Array) -> Tree:
            shift = lambda change: _shift(usual, gauge_at(point.at[index].add(change)))
            change = _change(shift, jnp.abs(point[index]), share)
            sides = lax.map(lambda change: other_at(point.at[index].add(change)), jnp.stack([change, -change]))
            return jax.tree.map(lambda pair: (pair[0] - pair[1]) / (2 * change), sides)

        jacobian = lax.map(column, jnp.arange(len(point)))
        return result, jax.tree.map(lambda rows: jnp.tensordot(direction, rows, 1, precision="highest"), jacobian)

    either.defjvp(rule, symbolic_zeros=True)
    return either(own, others)


def readings_after(model: Model, starts: Starts, words: Any, steps: Any) -> jax.Array:
    """A gauge: the variables and effects of a few paths, `steps` after their burn-in."""
    seeds = starts.seeds(np.arange(PILOT, dtype=np.uint32)).states
    near = probe(model, settle(model, words, seeds, starts.burn_in + steps, shuffle=not starts.given, stagger=False))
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


def _ravel(arrays: list[jax.Array]) -> tuple[jax.Array, Callable[[jax.Array], list[jax.Array]]]:
    """As one real vector, and the way back."""
    vector, unravel = ravel_pytree([(a.real, a.imag) if jnp.iscomplexobj(a) else (a,) for a in arrays])
    return vector, lambda vector: [lax.complex(*parts) if len(parts) == 2 else parts[0] for parts in unravel(vector)]
