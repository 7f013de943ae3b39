"""Reading and replaying traced functions."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.core
from jax import lax
from jax.extend import core

Rule = Callable[[core.JaxprEqn, list[Any]], Sequence[Any]]


def bind(equation: core.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    """Run one equation as JAX would."""
    primitive = equation.primitive
    result = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return result if primitive.multiple_results else [result]


def interpret(closed: Any, operands: Sequence[Any], rule: Rule) -> list[Any]:
    """Run a jaxpr with `rule` in place of each equation, looking inside `jit`."""
    jaxpr = closed.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *operands], strict=True))

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, core.Literal) else values[variable]

    for equation in jaxpr.eqns:
        inputs = [read(variable) for variable in equation.invars]
        if equation.primitive.name == "jit":
            outputs = interpret(equation.params["jaxpr"], inputs, rule)
        else:
            outputs = rule(equation, inputs)
        values.update(zip(equation.outvars, outputs, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def equations(jaxpr: Any, opaque: tuple[str, ...] = ()) -> Iterator[core.JaxprEqn]:
    """Every equation at any depth, but for those inside the `opaque` primitives."""
    for equation in jaxpr.eqns:
        yield equation
        if equation.primitive.name not in opaque:
            for inner in core.jaxprs_in_params(equation.params):
                yield from equations(inner, opaque)


def hoist(function: Callable[..., Any], *examples: Any) -> tuple[Callable[..., Any], list[Any]]:
    """`function` as `pure(captured, *arguments)`, and the arrays and tracers that it had captured."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)

    def pure(captured: list[Any], *arguments: Any) -> Any:
        outputs = jax.core.eval_jaxpr(closed.jaxpr, captured, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return pure, list(closed.consts)


def with_stored_stencils(function: Callable[..., jax.Array], *operands: jax.Array) -> jax.Array:
    """Call `function` so that whatever it slices is stored first, and a `roll` is a slice of two copies end to end.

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

    return interpret(jax.make_jaxpr(function)(*operands), operands, rule)[0]
