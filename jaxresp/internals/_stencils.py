"""Slices and rotations of a wide state, in the form that XLA compiles best for a CPU."""

from collections.abc import Sequence
from typing import Any

import jax
from jax import lax
from jax.extend import core

from ._jaxprs import bind, interpret


def with_stored_stencils(jaxpr: core.Jaxpr, constants: Sequence[Any], *operands: jax.Array) -> jax.Array:
    """Run a jaxpr so that whatever it slices is stored first, and a `roll` is a slice of two copies end to end.

    XLA would compute a sliced array again for each slice, and a rotation with a branch for every element.
    Lorenz-96 runs two to seven times faster this way.
    """
    stored: dict[tuple[int, int | None], tuple[Any, Any]] = {}
    slices: dict[int, tuple[Any, Any, Any]] = {}

    def store(array: Any, doubled_along: int | None = None) -> Any:
        if (id(array), doubled_along) not in stored:
            whole = array if doubled_along is None else lax.concatenate([store(array)] * 2, doubled_along)
            stored[id(array), doubled_along] = array, lax.optimization_barrier(whole)
        return stored[id(array), doubled_along][1]

    def rule(equation: core.JaxprEqn, inputs: list[Any]) -> Sequence[Any]:
        name, params = equation.primitive.name, equation.params
        if name == "slice" and set(params["strides"] or ()) <= {1}:
            (part,) = bind(equation, [store(inputs[0])])
            slices[id(part)] = part, inputs[0], params
            return [part]
        if name == "concatenate" and len(inputs) == 2 and all(id(part) in slices for part in inputs):
            (_, source, first), (_, other, second) = (slices[id(part)] for part in inputs)
            axis, joined = params["dimension"], getattr(equation.outvars[0].aval, "shape", None)
            start, length = first["start_indices"][axis], source.shape[axis]
            meet = first["limit_indices"][axis] == length and second["start_indices"][axis] == 0
            if source is other and meet and joined == source.shape:
                return [lax.slice_in_dim(store(source, axis), start, start + length, axis=axis)]
        return bind(equation, inputs)

    return interpret(jaxpr, constants, operands, rule)[0]
