"""Derivatives of a loop whose length is data, which JAX can take in forward mode only."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jax.extend import core
from jax.flatten_util import ravel_pytree
from jax.interpreters import ad, batching, mlir
from jaxtyping import PyTree

from ._jaxprs import hoist

Carry = TypeVar("Carry")
Arrays = list[jax.Array]
Driven = Callable[[Any, PyTree, jax.Array], Any]  # (carry, noise, time) -> carry
Loop = Callable[[Driven, Any, PyTree, jax.Array, jax.Array], Any]  # (step, carry, stream, time, end) -> carry
CHECKPOINTS = 64  # at each level


def differentiable(
    loop: Loop, noise: Callable[[PyTree, jax.Array], PyTree], limit: int
) -> Callable[[Driven, Carry, PyTree, jax.Array, jax.Array], Carry]:
    """`loop`, of at most `limit` steps, with derivatives in both modes whose cost follows the steps that it takes.

    Forward mode runs the same loop on the carry and its tangents. Reverse mode is recursive checkpointing (Griewank
    1992), whose memory grows as the logarithm of `limit`. Only the step may capture traced values.

    Args:
        noise: What the loop gives its step, from the stream and the time.
    """
    levels = math.ceil(math.log(max(limit, 2), CHECKPOINTS))
    base = max(2, math.ceil(limit ** (1 / levels)))

    def run(step: Driven, carry: Carry, stream: PyTree, time: jax.Array, end: jax.Array) -> Carry:
        (first, tree), example = jax.tree.flatten(carry), jax.eval_shape(noise, stream, time)
        flat_step = lambda leaves, *inputs: jax.tree.leaves(step(tree.unflatten(leaves), *inputs))
        pure, captured = hoist(flat_step, first, example, time)
        either = jax.custom_jvp(lambda captured, first, *rest: loop(functools.partial(pure, captured), first, *rest))

        def rule(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Arrays, list[Any]]:
            moved = [at for at, tangent in enumerate(tangents[0]) if _matters(tangent)]
            floats = [at for at, leaf in enumerate(primals[1]) if jnp.issubdtype(leaf.dtype, jnp.inexact)]
            steps = _Steps(pure, moved, floats, run, noise, base, levels)
            zero = lambda at: jnp.zeros_like(primals[1][at])
            changes = [tangents[1][at] if _matters(tangents[1][at]) else zero(at) for at in floats]
            changes = _linear(steps.forward, steps.backward, primals, ([tangents[0][at] for at in moved], changes))
            last = either(*primals)
            return last, _put([np.zeros(leaf.shape, jax.dtypes.float0) for leaf in last], floats, changes)

        either.defjvp(rule, symbolic_zeros=True)
        return tree.unflatten(either(captured, list(map(jnp.asarray, first)), stream, time, end))

    return run


def in_forward_mode(function: Callable[[], Carry], most: int) -> Carry:
    """`function()`, whose gradient comes from one forward derivative for each number if those are at `most` so many."""
    pure, captured = hoist(function)
    either = jax.custom_jvp(pure)

    def rule(primals: tuple[Arrays], tangents: tuple[Arrays]) -> tuple[Carry, Carry]:
        moved = [at for at, tangent in enumerate(tangents[0]) if _matters(tangent)]
        points, changes = ([side[0][at] for at in moved] for side in (primals, tangents))
        of_moved = lambda points: pure(_put(primals[0], moved, points))
        if not 0 < sum(map(np.size, points)) <= most or any(map(jnp.iscomplexobj, points)):
            return jax.jvp(of_moved, (points,), (changes,))
        direction, unravel = ravel_pytree(changes)
        along = lambda unit: jax.jvp(of_moved, (points,), (unravel(unit),))
        values, jacobian = jax.vmap(along, out_axes=(None, 0))(jnp.eye(len(direction), dtype=direction.dtype))
        combine = lambda rows: jnp.tensordot(direction, rows, 1, precision="highest").astype(rows.dtype)
        return values, jax.tree.map(combine, jacobian)

    either.defjvp(rule, symbolic_zeros=True)
    return either(captured)


class _Steps:
    """The linear map from changes of the `moved` parameters and of the carry's `floats` to those of the last carry."""

    def __init__(
        self,
        pure: Callable[..., Arrays],
        moved: list[int],
        floats: list[int],
        run: Loop,
        noise: Any,
        base: int,
        levels: int,
    ) -> None:
        self.pure, self.moved, self.floats, self.run, self.noise = pure, moved, floats, run, noise
        self.base, self.levels = base, levels

    def around(
        self, captured: Arrays, carry: Arrays, *inputs: PyTree
    ) -> tuple[Callable[..., Any], tuple[Arrays, Arrays]]:
        """One step as a function of what has derivatives, with the whole carry as a second result; and that point."""

        def step(parameters: Arrays, floats: Arrays) -> tuple[Arrays, Arrays]:
            after = self.pure(_put(captured, self.moved, parameters), _put(carry, self.floats, floats), *inputs)
            return [after[at] for at in self.floats], after

        return step, ([captured[at] for at in self.moved], [carry[at] for at in self.floats])

    def forward(self, primals: tuple[Any, ...], changes: tuple[Arrays, Arrays]) -> Arrays:
        def step(pair: tuple[Arrays, Arrays], *inputs: PyTree) -> tuple[Arrays, Arrays]:
            _, tangents, after = jax.jvp(*self.around(primals[0], pair[0], *inputs), (changes[0], pair[1]), True)
            return after, tangents

        return self.run(step, (primals[1], changes[1]), *primals[2:])[1]

    def backward(self, primals: tuple[Any, ...], cotangents: Arrays) -> tuple[Arrays, Arrays]:
        captured, first, stream, begin, end = primals
        step = functools.partial(self.pure, captured)

        def pull(carry: Arrays, time: jax.Array, end: jax.Array, slopes: tuple[Arrays, Arrays], level: int) -> Any:
            if level < 0:
                function, point = self.around(captured, carry, self.noise(stream, time), time)
                parameters, floats = jax.vjp(function, *point, has_aux=True)[1](slopes[1])
                return list(map(jnp.add, slopes[0], parameters)), floats
            span = np.uint32(self.base**level)
            count = (end - time + span - 1) // span

            def keep(index: jax.Array, state: tuple[Arrays, Arrays]) -> tuple[Arrays, Arrays]:
                now = time + (index - 1) * span
                after = (
                    self.run(step, state[0], stream, now, now + span)
                    if level
                    else step(state[0], self.noise(stream, now), now)
                )
                return after, [
                    lax.dynamic_update_index_in_dim(*pair, index, 0) for pair in zip(state[1], after, strict=True)
                ]

            def back(done: jax.Array, slopes: tuple[Arrays, Arrays]) -> tuple[Arrays, Arrays]:
                index = count - 1 - done
                there, now = (
                    [lax.dynamic_index_in_dim(part, index, keepdims=False) for part in kept],
                    time + index * span,
                )
                return pull(there, now, jnp.minimum(now + span, end), slopes, level - 1)

            blank = [jnp.broadcast_to(leaf, (self.base, *leaf.shape)) for leaf in carry]
            kept = lax.fori_loop(np.uint32(1), count, keep, (carry, blank))[1]
            return lax.fori_loop(np.uint32(0), count, back, slopes)

        fits = end - begin <= np.uint32(min(self.base**self.levels, 2**32 - 1))  # or the checkpoints have no room
        slopes = (
            [jnp.zeros_like(captured[at]) for at in self.moved],
            [jnp.where(fits, own, jnp.nan) for own in cotangents],
        )
        return lax.cond(end > begin, lambda: pull(first, begin, end, slopes, self.levels - 1), lambda: slopes)


def _matters(tangent: Any) -> bool:
    return not isinstance(tangent, SymbolicZero) and jnp.issubdtype(tangent.dtype, jnp.inexact)


def _put(items: Sequence[Any], places: Sequence[int], others: Sequence[Any]) -> list[Any]:
    return list((dict(enumerate(items)) | dict(zip(places, others, strict=True))).values())


def _linear(forward: Callable[..., Arrays], backward: Callable[..., PyTree], point: PyTree, changes: PyTree) -> Arrays:
    """`forward(point, changes)`, whose transpose is `backward(point, cotangents)`. It returns like `changes[-1]`."""
    (known, point_tree), (unknown, changes_tree) = map(jax.tree.flatten, (point, changes))
    size = len(known)
    return _linear_p.bind(
        *known,
        *unknown,
        forward=lambda *flat: forward(point_tree.unflatten(flat[:size]), changes_tree.unflatten(flat[size:])),
        backward=lambda *flat: jax.tree.leaves(backward(point_tree.unflatten(flat[:size]), list(flat[size:]))),
        known=size,
        results=len(changes[-1]),
    )


def _transposed(
    cotangents: list[Any], *inputs: Any, backward: Callable[..., Arrays], known: int, **_: Any
) -> list[Any]:
    slopes = backward(*inputs[:known], *map(ad.instantiate_zeros, cotangents))
    pairs = zip(inputs[known:], slopes, strict=True)
    return [None] * known + [slope if ad.is_undefined_primal(own) else None for own, slope in pairs]


def _batched(mapped: Any, inputs: Arrays, axes: list[int | None], *, known: int, results: int, **maps: Any) -> Any:
    if all(axis is None for axis in axes):
        return _linear_p.bind(*inputs, known=known, results=results, **maps), [None] * results
    lead = lambda array, axis: lax.broadcast(array, (mapped.size,)) if axis is None else jnp.moveaxis(array, axis, 0)
    changes = list(map(lead, inputs[known:], axes[known:]))
    over = lambda function: lambda *flat: jax.vmap(function, (*axes[:known], *[0] * (len(flat) - known)))(*flat)
    maps = {name: over(function) for name, function in maps.items()}
    return _linear_p.bind(*inputs[:known], *changes, known=known, results=results, **maps), [0] * results


def _derivative(inputs: Arrays, tangents: list[Any], *, forward: Callable[..., Arrays], **_: Any) -> Any:
    return jax.jvp(forward, tuple(inputs), tuple(map(ad.instantiate_zeros, tangents)))


_linear_p = core.Primitive("linearised_steps")
_linear_p.multiple_results = True
_linear_p.def_impl(lambda *inputs, forward, **_: jax.jit(forward)(*inputs))
_linear_p.def_abstract_eval(lambda *inputs, results, **_: [aval.update(weak_type=False) for aval in inputs[-results:]])
mlir.register_lowering(_linear_p, mlir.lower_fun(lambda *inputs, forward, **_: forward(*inputs)))
ad.primitive_transposes[_linear_p], ad.primitive_jvps[_linear_p] = _transposed, _derivative
batching.fancy_primitive_batchers[_linear_p] = _batched
