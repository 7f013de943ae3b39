"""Where a traced function has kinks or jumps, which derivatives along a path do not see.

The answer errs on the rough side. A comparison is a kink only if its two branches provably meet where its two sides
are equal, as in `where(x > 0, x, 0.1 * x)`.
"""

import enum
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.extend import core

from ._unroll import ELEMENTWISE

ORDERS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
KINKS = {"max", "min", "abs", "clamp", "reduce_max", "reduce_min", "cummax", "cummin", "sort", "scatter-max"}
KINKS |= {"scatter-min", "reduce_window_max", "reduce_window_min"}
JUMPS = {"sign", "floor", "ceil", "round", "rem", "atan2", "reduce_precision"}
FOREIGN = {"custom_vjp_call", "pure_callback", "io_callback", "ffi_call"}
CALLS = "jit", "custom_jvp_call", "custom_vjp_call"
FOLDED: dict[str, Callable[..., Any]] = ORDERS | {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "max": np.maximum,
    "min": np.minimum,
    "not": np.logical_not,
    "convert_element_type": float,
    **{name: getattr(np, name) for name in ("abs", "exp", "expm1", "log1p", "sin", "sqrt", "square", "tanh")},
}


class Smoothness(enum.IntEnum):
    SMOOTH = 0
    KINKED = 1  # continuous, with a derivative that jumps
    DISCONTINUOUS = 2
    FOREIGN = 3  # it calls code that has no derivative


class Source(enum.IntFlag):
    """What a value depends on."""

    STATE = 1
    CHANCE = 2  # the noise or the time
    PARAMETERS = 4


class _Node(NamedTuple):
    equation: Any
    name: str
    inputs: list[Hashable]  # a float for a known number, and otherwise a label
    outputs: list[Hashable]
    has_rule: bool  # it lies within a function that has a custom derivative


def smoothness(
    jaxpr: core.Jaxpr, sources: Sequence[int], matters: Callable[[int], bool], reverse: bool, has_rule: bool = False
) -> Smoothness:
    """The roughest operation whose operands have `Source`s that matter.

    Args:
        sources: Those of the constants, and then of the inputs.
        reverse: Whether a `custom_vjp` counts as a derivative.
    """
    labels = [f"input {at}" for at in range(len(sources))]
    nodes: list[_Node] = []
    results = _flatten(jaxpr, labels, nodes, has_rule, CALLS if reverse else CALLS[:-1])
    found, depends = Smoothness.SMOOTH, dict[Hashable, int](zip(labels, sources, strict=True))
    for node in nodes:
        joint = int(np.bitwise_or.reduce([0, *(depends.get(label, 0) for label in node.inputs)]))
        depends |= dict.fromkeys(node.outputs, joint)
        if not matters(joint):
            continue
        inner = [] if node.name in FOREIGN else list(core.jaxprs_in_params(node.equation.params))
        for part in inner:
            inherited = [joint] * len([*part.constvars, *part.invars])
            found = max(found, smoothness(part, inherited, matters, reverse, node.has_rule))
        own = Smoothness.SMOOTH if inner and node.name not in KINKS else _own(node)
        if own is Smoothness.DISCONTINUOUS and found < own and node.name in ORDERS and _meets(node, nodes, results):
            own = Smoothness.KINKED
        found = max(found, own)
    return found


def _flatten(
    jaxpr: core.Jaxpr, labels: Sequence[Hashable], nodes: list[_Node], has_rule: bool, calls: Sequence[str]
) -> list[Hashable]:
    """Append the operations to `nodes`, with calls opened, and give the labels of the results."""
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], labels, strict=True))

    def read(atom: Any) -> Hashable:
        if not isinstance(atom, core.Literal):
            return known[atom]
        return float(atom.val) if np.ndim(atom.val) == 0 and not np.iscomplexobj(atom.val) else object()

    for equation in jaxpr.eqns:
        name, inputs = equation.primitive.name, [read(atom) for atom in equation.invars]
        if name in calls:
            (inner,) = core.jaxprs_in_params(equation.params)
            constants = [object() for _ in inner.constvars]
            outputs = _flatten(inner, [*constants, *inputs], nodes, has_rule or name != "jit", calls)
        elif name in ("broadcast_in_dim", "convert_element_type") and isinstance(inputs[0], float):
            outputs = inputs[:1]
        else:
            outputs = [f"{len(nodes)}.{at}" for at in range(len(equation.outvars))]
            nodes.append(_Node(equation, name, inputs, list(outputs), has_rule))
        known |= zip(equation.outvars, outputs, strict=True)
    return [read(atom) for atom in jaxpr.outvars]


def _own(node: _Node) -> Smoothness:
    is_float = lambda atom: jnp.issubdtype(getattr(atom.aval, "dtype", int), jnp.inexact)
    if node.name in FOREIGN:
        return Smoothness.SMOOTH if node.has_rule else Smoothness.FOREIGN
    if node.name == "is_finite" or not any(map(is_float, node.equation.invars)):
        return Smoothness.SMOOTH
    if node.name in ("eq", "ne") and (node.has_rule or len({*node.inputs} - {np.inf, -np.inf}) == 1):
        return Smoothness.SMOOTH  # a guard against a special value
    if node.name in JUMPS or not all(map(is_float, node.equation.outvars)):
        return Smoothness.DISCONTINUOUS
    is_modulus = jnp.issubdtype(node.equation.invars[0].aval.dtype, jnp.complexfloating)
    return Smoothness.KINKED if node.name in KINKS and not is_modulus else Smoothness.SMOOTH


def _meets(site: _Node, nodes: Sequence[_Node], results: Sequence[Hashable]) -> bool:
    """Whether the results are the same either way, at an element where the comparison's two sides are equal."""
    varied, other = site.inputs[::-1] if isinstance(site.inputs[0], float) else site.inputs
    either: dict[Hashable, tuple[Hashable, ...]] = {varied: (other, other)}
    differs = lambda label: len(set(either.get(label, ()))) > 1
    for node in nodes:
        if (node.name, node.inputs) == (site.name, site.inputs):
            either[node.outputs[0]] = 0.0, 1.0
        elif node.name not in ELEMENTWISE:
            if any(map(differs, node.inputs)):
                return False
        elif any(label in either for label in node.inputs) and node.outputs[0] != varied:
            sides = zip(*(either.get(label, (label, label)) for label in node.inputs), strict=True)
            either[node.outputs[0]] = tuple(_folded(node, inputs) for inputs in sides)
    return not any(map(differs, results))


def _folded(node: _Node, inputs: tuple[Any, ...]) -> Hashable:
    """An elementwise operation's value if that is known, and otherwise a label that equal values share."""
    if node.name == "select_n" and isinstance(inputs[0], float):
        return inputs[1 + int(inputs[0])]
    if node.name == "mul" and 0.0 in inputs:
        return 0.0
    if node.name == "integer_pow" and isinstance(inputs[0], float) and node.equation.params["y"] > 0:
        return inputs[0] ** node.equation.params["y"]
    if node.name in FOLDED and all(isinstance(value, float) for value in inputs):
        with np.errstate(all="ignore"):
            return float(FOLDED[node.name](*inputs))
    return str(hash((node.name, str(node.equation.params), *map(repr, inputs))))
