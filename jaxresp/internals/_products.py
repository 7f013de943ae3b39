"""Linear operations on arrays `[..., path]`, each as one matrix product whose columns are the paths."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

LONGEST_DFT = 64  # up to here a Fourier transform is quicker as a matrix product
MOST_TAPS = 25


def as_matrix_product(
    equation: core.JaxprEqn, arrays: Sequence[Any], batched: Sequence[bool], store: Callable[[jax.Array], jax.Array]
) -> jax.Array | None:
    """The result of a `dot_general`, convolution or Fourier transform. None if it has no such form."""
    name, params = equation.primitive.name, equation.params
    if is_too_large(equation) or sum(batched) > 1:
        return None
    if name == "fft":
        return _dft(arrays[0], params["fft_type"].name.lower(), params["fft_lengths"][0])
    if name == "dot_general":
        return _dot(params, *arrays, swap=batched[0])
    aval: Any = equation.outvars[0].aval
    return _convolution(params, arrays[0], arrays[1], aval.shape, store).astype(aval.dtype) if batched[0] else None


def is_too_large(equation: core.JaxprEqn) -> bool:
    """Whether it is a transform or a convolution that is better left to XLA's libraries."""
    name, params = equation.primitive.name, equation.params
    if name == "fft":
        return len(params["fft_lengths"]) > 1 or params["fft_lengths"][0] > LONGEST_DFT
    if name != "conv_general_dilated":
        return False
    weights: Any = equation.invars[1].aval
    taps = math.prod(weights.shape[axis] for axis in params["dimension_numbers"].rhs_spec[2:])
    return taps > MOST_TAPS or params["feature_group_count"] * params["batch_group_count"] > 1


def _dot(params: dict[str, Any], left: Any, right: Any, swap: bool) -> jax.Array:
    options = {key: params[key] for key in ("precision", "preferred_element_type")}
    summed, shared = params["dimension_numbers"]
    if not swap:
        return lax.dot_general(left, right, (summed, shared), **options)
    product = lax.dot_general(right, left, (summed[::-1], shared[::-1]), **options)
    first, free = len(shared[0]), right.ndim - len(summed[0]) - len(shared[0])
    return jnp.moveaxis(product, range(first, first + free), range(-1 - free, -1))


def _convolution(
    params: dict[str, Any],
    array: jax.Array,
    weights: Any,
    shape: Sequence[int],
    store: Callable[[jax.Array], jax.Array],
) -> jax.Array:
    """By im2col: the weights times the input's shifted copies."""
    inner, kernel, outer = params["dimension_numbers"]
    array, weights = array.transpose(inner[1], inner[0], *inner[2:], array.ndim - 1), jnp.transpose(weights, kernel)
    padding = [(*ends, apart - 1) for ends, apart in zip(params["padding"], params["lhs_dilation"], strict=True)]
    array = store(lax.pad(array, jnp.zeros((), array.dtype), [(0, 0, 0)] * 2 + padding + [(0, 0, 0)]))

    def shifted(tap: tuple[int, ...]) -> jax.Array:
        firsts = np.multiply(tap, params["rhs_dilation"]).tolist()
        spans = zip(firsts, outer[2:], params["window_strides"], strict=True)
        return array[
            :, :, *(slice(first, first + (shape[axis] - 1) * stride + 1, stride) for first, axis, stride in spans)
        ]

    patches = jnp.concatenate([shifted(tap) for tap in np.ndindex(weights.shape[2:])])
    result = jnp.tensordot(jnp.moveaxis(weights, 1, -1).reshape(len(weights), -1), patches, 1, precision="highest")
    return result.transpose(*np.argsort([outer[1], outer[0], *outer[2:]]), array.ndim - 1)


def _dft(array: jax.Array, kind: str, length: int) -> jax.Array:
    """The transform is linear in the real and imaginary parts, so its matrix is the transform of their unit vectors."""
    parts, units = [array.real], np.eye(array.shape[-2])
    if jnp.iscomplexobj(array):
        parts, units = [array.real, array.imag], np.concatenate([units, 1j * units])
    matrix = getattr(np.fft, kind)(units, length).T
    rows = (np.concatenate([matrix.real, matrix.imag]) if np.iscomplexobj(matrix) else matrix).astype(parts[0].dtype)
    result = jnp.moveaxis(jnp.tensordot(rows, jnp.concatenate(parts, -2), (1, -2), precision="highest"), 0, -2)
    return lax.complex(*jnp.split(result, 2, axis=-2)) if np.iscomplexobj(matrix) else result
