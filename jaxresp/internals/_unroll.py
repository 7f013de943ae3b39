"""A function of small vectors, rewritten as arithmetic on their single elements.

Under `vmap` each element then becomes one contiguous array of paths, and the whole step is elementwise, which
XLA compiles to plain vector loops. Indexing, `roll`, `stack`, sums and small matrix products cost nothing or
only their arithmetic. This is 4 to 13 times faster on a CPU than any layout that keeps the vector whole.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from ._elementary import vector_form
from ._jaxprs import bind, interpret

MOST_PARAMETERS = 1000
# Where one result depends on more operations than this, XLA takes minutes to compile it and does not vectorise it.
MOST_ANCESTORS = 350
SERIES_COST = 24  # the operations that a sine or a power stands for
ELEMENTWISE = frozenset(
    """abs acos acosh add add_any and asin asinh atan atan2 atanh cbrt ceil clamp convert_element_type copy cos
    cosh div eq erf erfc exp exp2 expm1 floor ge gt integer_pow is_finite le log log1p logistic lt max min mul
    ne neg not or pow rem round rsqrt select_n sign sin sinh sqrt square stop_gradient sub tan tanh
    """.split()  # noqa: SIM905
)
REDUCTIONS = {"reduce_sum": lax.add, "reduce_prod": lax.mul, "reduce_max": lax.max, "reduce_min": lax.min}
# Adding a known zero, or multiplying by a known one, costs nothing. A product with zero must stay: it may be NaN.
ARITHMETIC = {"add": lax.add, "mul": lax.mul}
# Primitives that only move elements, and which of their operands are data rather than indices.
MOVES = {"gather": (0,), "scatter": (0, 2), "pad": (0, 1), "split": (0,), "tile": (0,)}
MOVES |= {"dynamic_slice": (0,), "dynamic_update_slice": (0, 1)}


class _Unsuited(Exception):
    """The function is too large, or uses a primitive that has no rule here."""


class _Slot:
    """A number that differs from path to path: an input, or the result of an operation."""

    def __init__(self, ancestors: int = 0) -> None:
        self.ancestors = ancestors  # one bit for each operation that it depends on


class _Operation(NamedTuple):
    result: _Slot
    function: Callable[..., Any]
    operands: tuple[Any, ...]


def unroll(jaxpr: core.Jaxpr, constants: Sequence[Any], most: int) -> Callable[..., tuple[jax.Array, ...]] | None:
    """A jaxpr from vectors to a vector, as a function of tuples of scalars. None if it is unsuited or takes more
    than `most` operations.

    Whatever depends on parameters alone is computed now, outside the loops that call the result.
    """
    if jaxpr.effects:
        return None
    inputs = [[_Slot() for _ in range(var.aval.size)] for var in jaxpr.invars]  # type: ignore
    tape = _Tape(most)
    try:
        (output,) = interpret(jaxpr, constants, [_array(slots, (len(slots),)) for slots in inputs], tape.rule)
        outputs = list(_elements(output, jaxpr.outvars[0].aval))
    except _Unsuited:
        return None

    def replay(*vectors: Sequence[jax.Array]) -> tuple[jax.Array, ...]:
        known = {
            slot: x
            for slots, vector in zip(inputs, vectors, strict=True)
            for slot, x in zip(slots, vector, strict=True)
        }
        read = lambda item: known[item] if isinstance(item, _Slot) else item
        for result, function, operands in tape.operations:
            known[result] = function(*map(read, operands))
        return tuple(jnp.asarray(read(item)) for item in outputs)

    return replay


class _Tape:
    """The scalar operations met so far. A varying value is an object array of slots and constants."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.operations: list[_Operation] = []

    def rule(self, equation: core.JaxprEqn, inputs: list[Any]) -> Sequence[Any]:
        name, params = equation.primitive.name, equation.params
        if not any(map(_varies, inputs)):
            if any(isinstance(value, jax.core.Tracer) for value in inputs):
                return bind(equation, inputs)
            with jax.ensure_compile_time_eval():  # indices and zeros must be known now
                return bind(equation, inputs)
        if not all(_is_ordinary(var.aval) for var in (*equation.invars, *equation.outvars)):
            raise _Unsuited
        if name in MOVES:
            return _move(equation, inputs)
        shape = getattr(equation.outvars[0].aval, "shape", ())
        arrays = [_elements(value, var.aval) for value, var in zip(inputs, equation.invars, strict=True)]
        if name in ELEMENTWISE:
            columns = zip(*(np.broadcast_to(array, shape).flat for array in arrays), strict=True)
            function = functools.partial(equation.primitive.bind, **params)
            function = function if any(params.values()) else ARITHMETIC.get(name, function)
            if (quick := vector_form(equation, inputs)) is not None:
                function, self.most = quick, self.most - SERIES_COST * int(np.prod(shape))
            return [_array([self.apply(function, *items) for items in columns], shape)]
        if name in REDUCTIONS:
            return [self.reduce(REDUCTIONS[name], arrays[0], params["axes"], shape)]
        if name == "dot_general":
            return [self.dot(equation, *arrays, shape=shape)]
        if name == "scatter-add":
            return [self.scatter_add(equation, inputs[1], arrays[0], arrays[2])]
        return _rearrange(name, params, arrays, shape)

    def apply(self, function: Any, *operands: Any) -> Any:
        if function in (lax.add, lax.mul):
            for constant, other in (operands, operands[::-1]):
                if isinstance(constant, np.generic) and constant == (function is lax.mul):
                    return other
        ancestors = functools.reduce(operator.or_, (item.ancestors for item in operands if isinstance(item, _Slot)), 0)
        if len(self.operations) >= self.most or ancestors.bit_count() >= MOST_ANCESTORS:
            raise _Unsuited
        self.operations.append(_Operation(_Slot(ancestors | 1 << len(self.operations)), function, operands))
        return self.operations[-1].result

    def fold(self, function: Any, items: Any) -> Any:
        if len(items) == 0:
            raise _Unsuited
        return functools.reduce(functools.partial(self.apply, function), items)

    def reduce(self, function: Any, array: np.ndarray, axes: Sequence[int], shape: Any) -> np.ndarray:
        rows = _as_stack(array, (), axes)[0]
        return _array([self.fold(function, row) for row in rows], shape)

    def dot(self, equation: Any, left: np.ndarray, right: np.ndarray, *, shape: Any) -> np.ndarray:
        if len({var.aval.dtype for var in (*equation.invars, *equation.outvars)}) > 1:
            raise _Unsuited
        summed, batch = equation.params["dimension_numbers"]
        blocks = zip(_as_stack(left, batch[0], summed[0]), _as_stack(right, batch[1], summed[1]), strict=True)
        pairs = ((row, column) for rows, columns in blocks for row in rows for column in columns)
        multiply = functools.partial(self.apply, lax.mul)
        return _array([self.fold(lax.add, list(map(multiply, row, column))) for row, column in pairs], shape)

    def scatter_add(self, equation: Any, indices: Any, base: np.ndarray, updates: np.ndarray) -> np.ndarray:
        # The transpose of adding updates in tells where each one goes: 0 for nowhere, or its place plus 1.
        with jax.ensure_compile_time_eval():
            zeros, known = np.zeros(base.shape, np.float32), _known(indices)
            add = lambda u: lax.scatter_add(
                zeros, known, u, equation.params["dimension_numbers"], mode=equation.params["mode"]
            )
            places = jax.vjp(add, np.zeros(updates.shape, np.float32))[1](_numbering(base, 1, np.float32))[0]
        result = list(base.flat)
        for place, update in zip(np.asarray(places, int).flat, updates.flat, strict=True):
            if place:
                result[place - 1] = self.apply(lax.add, result[place - 1], update)
        return _array(result, base.shape)


def _rearrange(name: str, params: Any, arrays: list[np.ndarray], shape: Any) -> list[np.ndarray]:
    """The common moves, which NumPy does without the compilation that `_move` needs."""
    first = arrays[0]
    match name:
        case "slice":
            steps = params["strides"] or (1,) * first.ndim
            return [first[(*map(slice, params["start_indices"], params["limit_indices"], steps), ...)]]
        case "squeeze" | "reshape" if name == "squeeze" or params["dimensions"] is None:
            return [first.reshape(shape)]
        case "broadcast_in_dim":
            lengths = dict(zip(params["broadcast_dimensions"], first.shape, strict=True))
            first = first.transpose(np.argsort(params["broadcast_dimensions"]))
            return [np.broadcast_to(first.reshape([lengths.get(axis, 1) for axis in range(len(shape))]), shape)]
        case "concatenate":
            return [np.concatenate(arrays, params["dimension"])]
        case "stack":
            return [np.stack(arrays, params["axis"])]
        case "unstack":
            return [part.reshape(shape) for part in np.split(first, first.shape[params["axis"]], params["axis"])]
        case "transpose":
            return [first.transpose(params["permutation"])]
        case "rev":
            return [np.flip(first, params["dimensions"])]
    raise _Unsuited


def _move(equation: Any, inputs: list[Any]) -> list[np.ndarray]:
    """Run the primitive on the elements' numbers, to see where each lands."""
    if equation.params.get("update_jaxpr") is not None:  # `x.at[i].apply(f)` computes as well
        raise _Unsuited
    pool: list[Any] = []
    numbered = []
    for position, (value, var) in enumerate(zip(inputs, equation.invars, strict=True)):
        if position not in MOVES[equation.primitive.name]:
            numbered.append(_known(value))
        elif not jnp.issubdtype(var.aval.dtype, jnp.floating):
            raise _Unsuited
        else:
            array = _elements(value, var.aval)
            numbered.append(_numbering(array, len(pool), var.aval.dtype))
            pool.extend(array.flat)
    with jax.ensure_compile_time_eval():
        landed = [np.asarray(result) for result in bind(equation, numbered)]
    if equation.params.get("fill_value") is not None or any(np.isnan(numbers).any() for numbers in landed):
        raise _Unsuited
    return [_array([pool[int(number)] for number in numbers.flat], numbers.shape) for numbers in landed]


def _is_ordinary(aval: Any) -> bool:
    """Whether its arithmetic is the same in any order of elements: short floats are summed in longer ones."""
    dtype = getattr(aval, "dtype", None)
    return isinstance(dtype, np.dtype) and (dtype.kind in "biu" or dtype in (np.float32, np.float64))


def _varies(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def _known(value: Any) -> Any:
    if _varies(value) or isinstance(value, jax.core.Tracer):
        raise _Unsuited
    return value


def _numbering(array: np.ndarray, first: int, dtype: Any) -> np.ndarray:
    return np.arange(first, first + array.size, dtype=dtype).reshape(array.shape)


def _array(items: Sequence[Any], shape: Any) -> np.ndarray:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _elements(value: Any, aval: Any) -> np.ndarray:
    """Any value as an object array of scalars."""
    if _varies(value):
        return value
    if not isinstance(value, jax.core.Tracer):
        return _array(list(np.asarray(value, aval.dtype).flat), aval.shape)
    if aval.size > MOST_PARAMETERS:
        raise _Unsuited
    return _array(list(jnp.ravel(value)) if aval.shape else [value], aval.shape)


def _as_stack(array: np.ndarray, batch: Sequence[int], summed: Sequence[int]) -> np.ndarray:
    """The array as `[batch, free, summed]`."""
    free = [axis for axis in range(array.ndim) if axis not in (*batch, *summed)]
    lengths = [int(np.prod([array.shape[axis] for axis in axes])) for axes in (batch, free, summed)]
    return array.transpose([*batch, *free, *summed]).reshape(lengths)
