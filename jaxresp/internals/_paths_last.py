"""`vmap` that keeps the paths on the last axis of every intermediate array.

JAX's own rules move the batch to the front at the first reshape, gather or broadcast, and a CPU then loops over the
model's short or scattered axes one number at a time. With the paths last, every operation moves whole vectors.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from . import _products
from ._elementary import vector_form
from ._jaxprs import bind, interpret, operation_count
from ._loops import MOST_TERMS
from ._unroll import ELEMENTWISE, REDUCTIONS

HALO = 2  # a rotation by up to this many places is a slice of one padded copy
# JAX's own rules keep these quick with the paths last.
HARMLESS = {"pad", "rev", "split", "unstack", "iota", "jit", "custom_jvp_call", "scatter", "dynamic_slice"}
POINTWISE = ELEMENTWISE | {"complex", "real", "imag", "conj"}


class _Batch:
    """The values of an array of this `shape` on every path, as `[*shape, path]` or with its last two axes merged.

    A loop over a merged axis is long however few the paths are. But XLA does not vectorise a fusion that merges
    axes, so values stay merged only until they meet a broadcast, a gather or a product.
    """

    def __init__(self, array: jax.Array, shape: Sequence[int], stored: bool = False) -> None:
        self.array, self.shape, self.stored = array, tuple(shape), stored
        self.origin: tuple[_Batch, Sequence[int], Sequence[int]] | None = None  # of a slice
        self.halos: dict[int, _Batch] = {}

    @property
    def is_merged(self) -> bool:
        return self.array.ndim == max(len(self.shape), 1)


def paths_last(jaxpr: core.Jaxpr, constants: Sequence[Any], *operands: jax.Array, fused: bool = False) -> jax.Array:
    """Run a jaxpr from vectors to a vector on arrays `[element, path]`.

    If `fused`, XLA alone decides what is stored, which compiles sooner and runs slower.
    """
    interpreter = _Interpreter(operands[0].shape[-1], fused)
    inputs = [_Batch(operand.ravel(), operand.shape[:1], stored=True) for operand in operands]
    return interpreter.apart(interpret(jaxpr, constants, inputs, interpreter.rule)[0], store=True)


def suits_paths_last(jaxpr: core.Jaxpr) -> bool:
    """Whether most of the work is in operations that gain by it, and not in loops, solves or long transforms."""
    known = POINTWISE | HARMLESS | REDUCTIONS.keys() | _Interpreter.RULES.keys()
    is_foreign = lambda equation: equation.primitive.name not in known or _products.is_too_large(equation)
    return 2 * operation_count(jaxpr, within=is_foreign) < operation_count(jaxpr)


class _Interpreter:
    def __init__(self, paths: int, fused: bool) -> None:
        self.paths, self.barrier = paths, (lambda array: array) if fused else lax.optimization_barrier
        self.shared: dict[int, tuple[Any, _Batch]] = {}

    def rule(self, equation: core.JaxprEqn, inputs: list[Any]) -> Sequence[Any]:
        name, batched = equation.primitive.name, [isinstance(value, _Batch) for value in inputs]
        shapes = [getattr(var.aval, "shape", ()) for var in equation.outvars]
        if not any(batched):
            results = bind(equation, inputs)
            if name == "broadcast_in_dim" and not np.ndim(inputs[0]):
                self.shared[id(results[0])] = results[0], self.spread(inputs[0], shapes[0])
            return results
        if name in POINTWISE:
            return [self.elementwise(equation, inputs, shapes[0])]
        rule = _Interpreter.reduce if name in REDUCTIONS else self.RULES.get(name)
        if rule is not None and (result := rule(self, equation, shapes[0], *inputs)) is not None:
            return [result]
        arrays = [self.apart(value) if own else value for value, own in zip(inputs, batched, strict=True)]
        axes = [-1 if own else None for own in batched]
        return list(map(_Batch, jax.vmap(lambda *arrays: bind(equation, list(arrays)), axes, -1)(*arrays), shapes))

    def store(self, value: Any) -> _Batch:
        value = self.batch(value)
        if not value.stored:
            value.array, value.stored = self.barrier(value.array), True
        return value

    def apart(self, value: Any, store: bool = False) -> jax.Array:
        value = self.batch(value)
        if store or (value.is_merged and math.prod(value.shape[-1:]) > 1):
            self.store(value)
        return value.array.reshape(*value.shape, self.paths)

    def merged_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return *shape[:-1], math.prod(shape[-1:]) * self.paths

    def batch(self, value: Any) -> _Batch:
        """Also what all paths share."""
        if isinstance(value, _Batch):
            return value
        if id(value) not in self.shared:
            shape = np.shape(value)
            array = lax.broadcast_in_dim(value, (*shape, self.paths), range(len(shape)))
            self.shared[id(value)] = value, _Batch(array, shape)
        return self.shared[id(value)][1]

    def spread(self, number: Any, shape: Sequence[int]) -> _Batch:
        return _Batch(lax.broadcast(number, self.merged_shape(shape)), shape, stored=True)

    def elementwise(self, equation: core.JaxprEqn, inputs: list[Any], shape: tuple[int, ...]) -> _Batch:
        values = [
            self.batch(value) if isinstance(value, _Batch) or np.ndim(value) else self.spread(value, shape)
            for value in inputs
        ]
        if any(value.shape != shape or not value.is_merged for value in values):
            expand = lambda value: jnp.broadcast_to(self.apart(value, store=True), (*shape, self.paths))
            arrays = [self.apart(value) if value.shape == shape else expand(value) for value in values]
        else:
            arrays = [value.array for value in values]
        quick = vector_form(equation, inputs)
        return _Batch(bind(equation, arrays)[0] if quick is None else quick(*arrays), shape)

    def window(self, source: _Batch, starts: Sequence[int], ends: Sequence[int]) -> _Batch:
        """A slice, whose source is stored: XLA would compute that again for each."""
        shape = tuple(end - start for start, end in zip(starts, ends, strict=True))
        if shape == source.shape:
            return source
        corners = map(self.merged_shape, (starts, ends)) if source.is_merged else ((*starts, 0), (*ends, self.paths))
        part = _Batch(lax.slice(self.store(source).array, *corners), shape)
        part.origin = source, starts, ends
        return part

    def along(self, source: _Batch, axis: int, start: int, end: int) -> _Batch:
        starts, ends = [0] * len(source.shape), list(source.shape)
        starts[axis], ends[axis] = start, end
        return self.window(source, starts, ends)

    def join(self, parts: Sequence[Any], axis: int) -> _Batch:
        parts = list(map(self.batch, parts))
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        merged = all(part.is_merged for part in parts)
        arrays = [part.array if merged else self.apart(part) for part in parts]
        return self.store(_Batch(lax.concatenate(arrays, axis), shape))

    def slice(self, equation: core.JaxprEqn, shape: tuple[int, ...], source: _Batch) -> _Batch | None:
        if not shape or set(equation.params["strides"] or ()) - {1}:
            return None
        return self.window(source, equation.params["start_indices"], equation.params["limit_indices"])

    def concatenate(self, equation: core.JaxprEqn, shape: tuple[int, ...], *parts: Any) -> _Batch:
        axis, origins = equation.params["dimension"], [getattr(part, "origin", None) for part in parts]
        if len(parts) == 2 and (first := origins[0]) and (second := origins[1]):
            (source, starts, ends), (other, later, _), length = first, second, shape[axis]
            shift = starts[axis] if 2 * starts[axis] <= length else starts[axis] - length
            is_roll = source is other and source.shape == shape and (ends[axis], later[axis]) == (length, 0)
            if is_roll and abs(shift) <= HALO <= length:
                if axis not in source.halos:
                    edges = self.along(source, axis, length - HALO, length), self.along(source, axis, 0, HALO)
                    source.halos[axis] = self.join([edges[0], source, edges[1]], axis)
                return self.along(source.halos[axis], axis, HALO + shift, HALO + shift + length)
        return self.join(parts, axis)

    def stack(self, equation: core.JaxprEqn, shape: tuple[int, ...], *parts: Any) -> _Batch:
        return self.store(_Batch(jnp.stack(list(map(self.apart, parts)), equation.params["axis"]), shape))

    def reshape(self, equation: core.JaxprEqn, shape: tuple[int, ...], source: _Batch) -> _Batch | None:
        if equation.primitive.name == "reshape" and equation.params["dimensions"] is not None:
            return None
        return self.reshaped(source, shape)

    def reshaped(self, source: _Batch, shape: Sequence[int]) -> _Batch:
        if math.prod(shape) > 1:
            self.store(source)
        form = self.merged_shape(shape) if source.is_merged and len(source.shape) else (*shape, self.paths)
        return _Batch(source.array.reshape(form), shape, source.stored)

    def broadcast(self, equation: core.JaxprEqn, shape: tuple[int, ...], source: _Batch) -> _Batch:
        axes = equation.params["broadcast_dimensions"]
        if math.prod(shape) == math.prod(source.shape) and sorted(axes) == list(axes):
            return self.reshaped(source, shape)
        return _Batch(
            lax.broadcast_in_dim(self.apart(source, store=True), (*shape, self.paths), (*axes, len(shape))), shape
        )

    def transpose(self, equation: core.JaxprEqn, shape: tuple[int, ...], source: _Batch) -> _Batch:
        return _Batch(lax.transpose(self.apart(source), (*equation.params["permutation"], len(shape))), shape)

    def reduce(self, equation: core.JaxprEqn, shape: tuple[int, ...], source: _Batch) -> _Batch | None:
        """As arithmetic on slices, since a CPU reduces an axis one number at a time."""
        if 0 in source.shape:
            return None
        function = REDUCTIONS[equation.primitive.name]
        for axis in equation.params["axes"]:
            while (length := source.shape[axis]) > 1:
                size = math.ceil(length / MOST_TERMS)
                parts = [self.along(source, axis, at, at + size) for at in range(0, length - size + 1, size)]
                total = _Batch(functools.reduce(function, (part.array for part in parts)), parts[0].shape)
                rest = length % size
                source = self.join([total, self.along(source, axis, length - rest, length)], axis) if rest else total
        return self.reshaped(source, shape)

    def gather(self, equation: core.JaxprEqn, shape: tuple[int, ...], source: Any, indices: Any) -> _Batch | None:
        params, numbers = equation.params, equation.params["dimension_numbers"]
        if isinstance(indices, _Batch):
            return None
        numbers = numbers._replace(offset_dims=(*numbers.offset_dims, len(shape)))
        sizes, options = (*params["slice_sizes"], self.paths), {key: params[key] for key in ("mode", "fill_value")}
        return self.store(_Batch(lax.gather(self.apart(source, store=True), indices, numbers, sizes, **options), shape))

    def scatter_add(
        self, equation: core.JaxprEqn, shape: tuple[int, ...], base: Any, indices: Any, updates: Any
    ) -> _Batch | None:
        numbers, mode = equation.params["dimension_numbers"], equation.params["mode"]
        if isinstance(indices, _Batch):
            return None
        updates = self.apart(updates, store=True)
        numbers = numbers._replace(update_window_dims=(*numbers.update_window_dims, updates.ndim - 1))
        return _Batch(lax.scatter_add(self.apart(base), indices, updates, numbers, mode=mode), shape, stored=True)

    def product(self, equation: core.JaxprEqn, shape: tuple[int, ...], *inputs: Any) -> _Batch | None:
        batched = [isinstance(value, _Batch) for value in inputs]
        arrays = [self.apart(value) if own else value for value, own in zip(inputs, batched, strict=True)]
        result = _products.as_matrix_product(equation, arrays, batched, self.barrier)
        return None if result is None else _Batch(result, shape)

    RULES: dict[str, Callable[..., _Batch | None]] = {  # noqa: RUF012
        "slice": slice,
        "concatenate": concatenate,
        "stack": stack,
        "reshape": reshape,
        "squeeze": reshape,
        "broadcast_in_dim": broadcast,
        "transpose": transpose,
        "gather": gather,
        "scatter-add": scatter_add,
        **dict.fromkeys(("dot_general", "conv_general_dilated", "fft"), product),
    }
