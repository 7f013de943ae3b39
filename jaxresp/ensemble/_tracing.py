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

from .. import internals, parallel
from ..errors import NumericalError

Carry = TypeVar("Carry")
SMALL_MODEL = 1000  # operations in a step


def is_traced(*trees: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def namespace(*trees: Any) -> Any:
    """NumPy for known values, since each `jax.numpy` operation outside `jit` costs a compilation."""
    return jnp if is_traced(*trees) else np


class kernel:
    """Compiles a function whose first argument is a `Model`, unless that model is being traced.

    Its matrix products have the full precision of their type, where an accelerator's default would be less.
    """

    def __init__(self, function: Callable[..., Any], *, brief: bool = False) -> None:
        self.function, self.is_brief = jax.default_matmul_precision("highest")(function), brief

    @classmethod
    def brief(cls, function: Callable[..., Any]) -> "kernel":
        """One that takes only a few steps, so that for a small model compiling it is most of its cost."""
        return cls(function, brief=True)

    def __call__(self, model: Any, *arguments: Any) -> Any:
        if model.traced:
            return self.function(model, *arguments)
        return self._compiled(False, self.is_brief and model.cost <= SMALL_MODEL)(model, *arguments)

    def each(self, *arguments: Any) -> Any:
        """Run on every local device, each with its own part of the last argument, which `parallel.deal` made."""
        if len(parallel.local_devices()) == 1:
            return self._compiled(False)(*arguments)
        return self._compiled(True)(*parallel.replicate(arguments[:-1]), arguments[-1])

    def _compiled(self, per_device: bool, unoptimised: bool = False) -> Callable[..., Any]:
        return _jitted(self.function, per_device, unoptimised, parallel.backend(), internals.is_plain())


@functools.cache
def _jitted(
    function: Callable[..., Any], per_device: bool, unoptimised: bool, backend: str, _plain: bool
) -> Callable[..., Any]:
    options = internals.compiler_options(backend, unoptimised=unoptimised)
    return jax.jit(parallel.per_device(function) if per_device else function, compiler_options=options)


def when(needed: Any, function: Callable[[], Carry], otherwise: Carry, traced: bool) -> Carry:
    if traced:
        return lax.cond(needed, function, lambda: otherwise)
    return function() if needed else otherwise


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
    pure, captured = internals.hoist(function)
    chosen = jax.jit(pure)(lax.stop_gradient(captured))  # or a bare `grad` or `vmap` compiles each operation apart
    # Outside `jit` these are known. As JAX arrays they would pass for NumPy's, yet be traced by any later loop.
    return jax.tree.map(lambda leaf: leaf if is_traced(leaf) else np.asarray(leaf), chosen)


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
