"""Rewritten steps, each checked against plain JAX before it is used."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np

from ._identity import outline
from ._jaxprs import equations
from ._paths_last import paths_last, suits_paths_last
from ._switch import compiler_options
from ._unroll import unroll

Vectors = Callable[..., jax.Array]
STATES = 6
MOST_ELEMENTS = 64  # of all the vectors. Each becomes an array, which a loop must carry and copy.
MOST_VERDICTS = 4096
_verdicts: dict[tuple[bytes, str], bool] = {}


def unrolled(function: Vectors, most: int, *sizes: int) -> Callable[..., tuple[jax.Array, ...]] | None:
    """`function` on tuples of scalars in place of vectors of these sizes, as `unroll` gives it.

    None if it is unsuited, takes more than `most` operations, or would compute anything else than `function` does.
    """
    if sum(sizes) > min(most // 4, MOST_ELEMENTS):
        return None
    closed = _traced(function, sizes)
    rewritten = unroll(closed.jaxpr, closed.consts, most)

    def on_columns(jaxpr: Any, constants: list[Any], *columns: jax.Array) -> jax.Array:
        return jnp.stack(jax.vmap(unroll(jaxpr, constants, most))(*map(tuple, columns)))  # type: ignore

    return rewritten if rewritten is not None and _agrees(closed, on_columns, "unrolled") else None


def with_paths_last(function: Vectors, *sizes: int) -> Vectors | None:
    """`function` on arrays `[element, path]`, as `paths_last` gives it. None if it gains nothing, or would differ."""
    closed = _traced(function, sizes)
    # The check runs on made-up states, on which a callback might raise and a loop might never end.
    unsafe = any("callback" in step.params or step.primitive.name == "while" for step in equations(closed.jaxpr))
    if closed.effects or unsafe or not suits_paths_last(closed.jaxpr):
        return None
    if not _agrees(closed, functools.partial(paths_last, fused=True), "paths last"):
        return None
    return functools.partial(paths_last, closed.jaxpr, closed.consts)


def _traced(function: Vectors, sizes: tuple[int, ...]) -> Any:
    vectors = (jax.ShapeDtypeStruct((size,), jnp.result_type(float)) for size in sizes)
    with jax.default_matmul_precision("highest"):
        return jax.make_jaxpr(lambda *vectors: function(*vectors))(*vectors)


def _agrees(closed: Any, rewritten: Callable[..., jax.Array], name: str) -> bool:
    key, x64 = (outline(closed), name), jax.config.read("jax_enable_x64")

    def compare() -> bool:
        with jax.enable_x64(x64):
            return _compare(closed, rewritten)

    if key not in _verdicts:
        if len(_verdicts) > MOST_VERDICTS:
            _verdicts.clear()
        with ThreadPoolExecutor(1) as pool:  # a new thread is outside the trace of the kernel that is being built
            _verdicts[key] = pool.submit(compare).result()
    return _verdicts[key]


def _compare(closed: Any, rewritten: Callable[..., jax.Array]) -> bool:
    """On small and large states of either sign. A rewrite never sees a parameter's value, so any stands in for it."""
    generator = np.random.default_rng(0)
    traced = [isinstance(constant, jax.core.Tracer) for constant in closed.consts]
    avals = [var.aval for var, unknown in zip(closed.jaxpr.constvars, traced, strict=True) if unknown]
    if any(jnp.issubdtype(aval.dtype, jax.dtypes.extended) for aval in avals):
        return False
    # A bare number may be the length of the step, which would overflow if it were as large.
    stand_ins = [
        (generator.uniform(0.3, 0.9, aval.shape) / (1 + 29 * aval.weak_type)).astype(aval.dtype) for aval in avals
    ]
    lows, highs = (np.array(ends)[:, None] for ends in ([0, 0, -1, -1, -3, 0], [1, 1, 1, 1, 3, 10]))
    states = [generator.uniform(lows, highs, (STATES, aval.size)).astype(aval.dtype) for aval in closed.in_avals]

    def both(stand_ins: list[jax.Array], states: list[jax.Array]) -> tuple[jax.Array, jax.Array]:
        pending = iter(stand_ins)
        constants = [next(pending) if unknown else known for known, unknown in zip(closed.consts, traced, strict=True)]
        plain = lambda *vectors: jax.core.eval_jaxpr(closed.jaxpr, constants, *vectors)[0]
        return jax.vmap(plain)(*states), rewritten(closed.jaxpr, constants, *(rows.T for rows in states)).T

    with jax.default_matmul_precision("highest"):
        quickly = jax.jit(both, compiler_options=compiler_options(jax.default_backend(), unoptimised=True))
        expected, found = map(np.asarray, quickly(stand_ins, states))
    size = np.abs(np.where(np.isfinite(expected), expected, 0)).max(axis=1, keepdims=True)
    close = np.isclose(found, expected, 1e-4, 1e-5 * size, equal_nan=True)
    return bool(close.all())
