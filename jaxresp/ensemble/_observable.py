"""What an observable returns, as named real numbers."""

from collections.abc import Iterator, Mapping

import jax
import jax.numpy as jnp
from jaxtyping import PyTree

from ..dynamics import PARTS, element_names
from ..errors import InputError

UNNAMED = "observable"


def named_values(values: PyTree) -> tuple[list[str], jax.Array]:
    """The names and the values of the effects, in the order in which they were written.

    An array's elements are named as in `spectrum[3]`, and a complex number's parts as in `mode.re`.
    """
    names, parts = [], []
    for label, array in _arrays("" if isinstance(values, Mapping) else UNNAMED, values):
        own = element_names(label, array.shape)
        if jnp.iscomplexobj(array):
            own, array = [f"{name}.{part}" for name in own for part in PARTS], jnp.stack([array.real, array.imag], -1)
        names += own
        parts.append(array.astype(float).ravel())
    if not names or len(set(names)) < len(names):
        raise _refusal()
    return names, jnp.concatenate(parts)


def _arrays(label: str, value: PyTree) -> Iterator[tuple[str, jax.Array]]:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _arrays(f"{label}.{name}" if label else str(name), item)
        return
    try:
        yield label, jnp.asarray(value)
    except (TypeError, ValueError):
        raise _refusal() from None


def _refusal() -> InputError:
    return InputError(
        'observable must return a dict of named numbers or arrays, as in lambda x: {"energy": jnp.sum(x**2)}.'
    )
