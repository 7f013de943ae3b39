"""What lets one piece of code run both as a plain call and under a user's `jit`, `vmap` or `grad`.

A plain call is a Python loop over short compiled kernels, which can show progress and be interrupted.
Under a transformation the same kernels are traced into the caller's program.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import lax

from .. import parallel
from ..errors import NumericalError
from ._internals._jaxprs import hoist

Carry = TypeVar("Carry")


def is_traced(*trees: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def namespace(*trees: Any) -> Any:
    """NumPy for known values, since each `jax.numpy` operation outside `jit` costs a compilation."""
    return jnp if is_traced(*trees) else np


class kernel:
    """Compiles a function whose first argument is a `Model`, unless that model is being traced."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, model: Any, *arguments: Any) -> Any:
        return (self.function if model.traced else _compiled(self.function, False))(model, *arguments)

    def each(self, *arguments: Any) -> Any:
        """Run on every local device, each with its own part of the last argument, which `parallel.deal` made."""
        return _compiled(self.function, jax.local_device_count() > 1)(*arguments)


@functools.cache
def _compiled(function: Callable[..., Any], per_device: bool) -> Any:
    options = parallel.compiler_options(jax.default_backend())
    return jax.jit(parallel.per_device(function) if per_device else function, compiler_options=options)


def iterate(unfinished: Callable[[Carry], Any], body: Callable[[Carry], Carry], carry: Carry, traced: bool) -> Carry:
    if traced:
        return lax.while_loop(unfinished, body, carry)
    while unfinished(carry):
        carry = body(carry)
    return carry


def frozen(function: Callable[[], Carry], traced: bool) -> Carry:
    """Call a function that only chooses settings, so that no gradient enters it."""
    if not traced:
        return function()
    pure, captured = hoist(function)
    return pure(lax.stop_gradient(captured))


def refuse_gradient(tree: Carry, unsound: Any, message: str) -> tuple[Carry, jax.Array]:
    """`tree` unchanged, and whether it was differentiated although `unsound`; then its tangents are NaN."""

    @jax.custom_jvp
    def guard(tree: Any, unsound: Any) -> Any:
        return tree, jnp.zeros_like(unsound)

    @guard.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        if not is_traced(primals[1]) and primals[1]:
            raise NumericalError(message)
        spoiled = jax.tree.map(lambda tangent: tangent * jnp.where(primals[1], jnp.nan, 1), tangents[0])
        return primals, (spoiled, tangents[1])

    return guard(tree, unsound)
