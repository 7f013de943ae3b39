"""Reading and replaying traced functions."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax.extend import core

Rule = Callable[[core.JaxprEqn, list[Any]], Sequence[Any]]
SLOW = {"sin", "cos", "tan", "exp", "log", "log1p", "expm1", "pow", "tanh", "atan2", "erf", "erf_inv", "logistic"}
SLOW |= {"gather", "scatter", "scatter-add", "random_bits", "random_split", "random_fold_in"}
SLOWNESS = 24


def bind(equation: core.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    """Run one equation as JAX would."""
    primitive = equation.primitive
    result = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return result if primitive.multiple_results else [result]


def interpret(jaxpr: core.Jaxpr, constants: Sequence[Any], operands: Sequence[Any], rule: Rule) -> list[Any]:
    """Run a jaxpr with `rule` in place of each equation, looking inside `jit`."""
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *operands], strict=True))

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, core.Literal) else values[variable]

    for equation in jaxpr.eqns:
        inputs = [read(variable) for variable in equation.invars]
        if equation.primitive.name == "jit":
            inner = equation.params["jaxpr"]
            outputs = interpret(inner.jaxpr, inner.consts, inputs, rule)
        else:
            outputs = rule(equation, inputs)
        values.update(zip(equation.outvars, outputs, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def equations(jaxpr: core.Jaxpr) -> Iterator[core.JaxprEqn]:
    """Every equation at any depth."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def hoist(function: Callable[..., Any], *examples: Any) -> tuple[Callable[..., Any], list[Any]]:
    """`function` as `pure(captured, *arguments)`, and the arrays and tracers that it had captured."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)

    def pure(captured: list[Any], *arguments: Any) -> Any:
        outputs = jax.core.eval_jaxpr(closed.jaxpr, captured, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return pure, list(closed.consts)


def inside_jit() -> bool:
    """Whether a caller is being staged, in which case even operations on known values give tracers."""
    return isinstance(jax.device_put(np.float32(0)), jax.core.Tracer)


def operation_count(
    jaxpr: core.Jaxpr, *, weighted: bool = False, within: Callable[[core.JaxprEqn], bool] | None = None
) -> int:
    """Roughly, the arithmetic in one run of a jaxpr. The body of a loop counts once.

    If `weighted`, an operation counts as many times as it is slower than an addition. With `within`, only the
    equations that it picks count, with all that they hold.
    """

    def count(equation: Any) -> int:
        size = sum(getattr(variable.aval, "size", 0) for variable in equation.outvars)
        match equation.primitive.name:
            case "dot_general":
                summed = equation.params["dimension_numbers"][0][0]
                return size * math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
            case "conv_general_dilated":
                weights = equation.invars[1].aval
                return size * weights.size // weights.shape[equation.params["dimension_numbers"].rhs_spec[0]]
            case "fft":
                return size * 5 * math.prod(equation.params["fft_lengths"]).bit_length()
        return size

    def weight(equation: Any) -> int:
        is_complex = any(
            jnp.issubdtype(getattr(var.aval, "dtype", int), jnp.complexfloating) for var in equation.invars
        )
        return (SLOWNESS if equation.primitive.name in SLOW else 1) * (4 if is_complex else 1)

    def total(equation: core.JaxprEqn) -> int:
        counted = within is None or within(equation)
        inner = core.jaxprs_in_params(equation.params)
        below = sum(operation_count(part, weighted=weighted, within=None if counted else within) for part in inner)
        return below + counted * count(equation) * (weight(equation) if weighted else 1)

    return sum(map(total, jaxpr.eqns))


def compiled_bytes(function: Callable[[jax.Array], Any], example: Any, *, with_gradient: bool) -> int:
    """The device memory that the compiler plans for a call, or for its gradient in all that it has captured too."""
    pure, captured = hoist(function, example)
    inputs = jax.tree.map(
        lambda array: jax.ShapeDtypeStruct(np.shape(array), jax.typeof(array).dtype), (captured, example)
    )

    def gradient(*inputs: Any) -> Any:
        values, pull = jax.vjp(pure, *inputs)
        return values, [slope for slope in jax.tree.leaves(pull(values)) if slope.dtype != jax.dtypes.float0]

    try:
        plan = _compiled(gradient if with_gradient else pure, *inputs).memory_analysis()
    except (TypeError, ValueError, NotImplementedError):  # it has no gradient
        plan = _compiled(pure, *inputs).memory_analysis()
    return 0 if plan is None else plan.temp_size_in_bytes + plan.output_size_in_bytes


def _compiled(function: Callable[..., Any], *inputs: Any) -> Any:
    return jax.jit(function).lower(*inputs).compile()
