"""Functions for which a CPU would call the C library one number at a time, written as vector arithmetic."""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

# For each size of float: pi in short parts, whose products with a whole number below 2**15 or 2**28 are exact (Cody
# and Waite 1980), and the terms of the sine's series that a right angle needs.
PI_PARTS = {
    4: (3.140625, 0.00096893310546875, -1.2814998626708984e-06, 1.984187036896401e-09),
    8: (3.1415927410125732, -8.742277657347586e-08, -3.4302490200117637e-15, 2.1125998133974855e-23),
}
SINE_TERMS = {4: 5, 8: 10}
LARGEST_ROOTED_POWER = 8


def vector_form(equation: core.JaxprEqn, operands: Sequence[object]) -> Callable[..., jax.Array] | None:
    """A quicker function for an elementwise operation, as accurate as the rounding of its operand allows; or None."""
    name, dtype = equation.primitive.name, getattr(equation.outvars[0].aval, "dtype", None)
    if name == "exp" and dtype in (np.complex64, np.complex128):
        return lambda z: lax.complex(*(lax.exp(lax.real(z)) * wave(lax.imag(z)) for wave in (cos, sin)))
    if dtype not in (np.float32, np.float64):
        return None
    if name == "pow" and dtype == np.float32 and (exponent := _known_number(operands[1])) is not None:
        return lambda base, _: power(base, exponent)
    return {"sin": sin, "cos": cos, "tan": lambda x: sin(x) / cos(x)}.get(name)


@jax.custom_jvp
def sin(x: jax.Array) -> jax.Array:
    turns = lax.floor(x * (1 / math.pi) + 0.5)
    return _signed_sine(x, turns, turns)


@jax.custom_jvp
def cos(x: jax.Array) -> jax.Array:
    turns = lax.floor(x * (1 / math.pi)) + 1
    return _signed_sine(x, turns - 0.5, turns)


sin.defjvps(lambda tangent, _, x: tangent * cos(x))
cos.defjvps(lambda tangent, _, x: -tangent * sin(x))


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def power(base: jax.Array, exponent: float) -> jax.Array:
    if exponent % 1 == 0 and abs(exponent) < 2**31:
        return lax.integer_pow(base, int(exponent))
    if exponent % 0.5 == 0 and abs(exponent) <= LARGEST_ROOTED_POWER:
        product = lax.integer_pow(base, int(abs(exponent))) * lax.sqrt(base)
        return product if exponent > 0 else 1 / product
    return lax.exp(exponent * lax.log(base))


@power.defjvp
def _(exponent: float, primals: Sequence[jax.Array], tangents: Sequence[jax.Array]) -> tuple[jax.Array, jax.Array]:
    slope = exponent * power(primals[0], exponent - 1) if exponent else 0.0
    return power(primals[0], exponent), slope * tangents[0]


def _known_number(value: object) -> float | None:
    is_array = isinstance(value, np.ndarray | np.generic | jax.Array) and not isinstance(value, jax.core.Tracer)
    if not (isinstance(value, float) or (is_array and value.shape == () and value.dtype.kind == "f")):  # type: ignore
        return None
    return float(value) if math.isfinite(value) else None  # type: ignore


@jax.jit  # traced once for a step's many sines
def _signed_sine(x: jax.Array, shift: jax.Array, flips: jax.Array) -> jax.Array:
    """`(-1)^flips sin(x - shift pi)` by Taylor's series, where that angle is at most a right one."""
    for part in PI_PARTS[x.dtype.itemsize]:
        x = x - shift * part
    x = jnp.clip(x, -1.7, 1.7)  # a huge float has no phase left, but its sine stays bounded
    square = x * x
    terms = [(-1) ** power / math.factorial(2 * power + 1) for power in range(SINE_TERMS[x.dtype.itemsize], 0, -1)]
    series = functools.reduce(lambda total, term: total * square + term, terms)
    return (x + x * square * series) * (1 - 2 * flips + 4 * lax.floor(flips / 2))
