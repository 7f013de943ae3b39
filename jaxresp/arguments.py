"""The types and the checks of the settings that many verbs share."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from .errors import InputError

if TYPE_CHECKING:
    import jax
    import numpy as np
    from matplotlib.axes import Axes

# A JAX key, its two unsigned integers, an integer seed, or None for seed 0.
Key: TypeAlias = "jax.Array | np.ndarray | np.integer | int | None"
# "auto", "none" or some steps, as `prepare` describes them.
Adjust: TypeAlias = str | bool | Mapping[str, object] | None
# Where a plot of several panels goes: one Axes, an Axes for each panel, or None for a new figure.
Panels: TypeAlias = "Axes | Sequence[Axes] | np.ndarray | None"


def count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """A whole number; 1e6 counts as one."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not float(value).is_integer():
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    if float(value) < least:
        raise InputError(f"{name} must be at least {least}, not {value!r}.")
    if float(value) > most:
        raise InputError(f"{name} must be at most {most:,}, not {value!r}.")
    return int(float(value))


def positive(name: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 < number < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return number


def fraction(name: str, value: Any) -> float:
    if positive(name, value) >= 1:
        raise InputError(f"{name} must lie between 0 and 1, not {value!r}.")
    return float(value)


def positions(name: str, wanted: str | Iterable[str], names: Sequence[str]) -> list[int]:
    """Where each wanted variable stands among `names`."""
    wanted = [wanted] if isinstance(wanted, str) else list(wanted)
    for item in wanted:
        if item not in names:
            raise InputError(f"{name} names {item!r}, but the variables are {listed(names)}.")
        if wanted.count(item) > 1:
            raise InputError(f"{name} names {item!r} twice.")
    return [names.index(item) for item in wanted]


def variable_names(names: Iterable[Any] | None, size: int) -> tuple[str, ...]:
    """One distinct name for each variable; x0, x1, ... by default."""
    if names is None:
        return tuple(f"x{index}" for index in range(size))
    texts = (names,) if isinstance(names, str) else tuple(map(str, names))
    if len(texts) != size:
        raise InputError(f"There are {size} variables but {len(texts)} names: {listed(texts)}.")
    if len(set(texts)) < size:
        twice = next(text for text in texts if texts.count(text) > 1)
        raise InputError(f"Two variables are named {twice!r}. Give each its own name.")
    return texts


def time_grid(name: str, span: Any, every: Any, dt: float) -> tuple[int, int]:
    """`span` and `every` as counts of steps. A span that falls between two samples ends on the earlier."""
    stride = 1
    if every is not None:
        ratio = positive("every", every) / dt
        stride = round(ratio)
        if stride < 1 or abs(ratio - stride) > 0.01:
            raise InputError(f"every={every} is not a multiple of the step {dt:g}. Try every={max(stride, 1) * dt:g}.")
    ratio = positive(name, span) / dt
    steps = math.floor(ratio + 0.01 + min(1e-7 * ratio, 0.5)) // stride * stride
    if steps < 1:
        raise InputError(f"{name}={span} is shorter than one sample, which is {stride * dt:g} long.")
    return steps, stride


def steps(name: str, span: Any, dt: float) -> int | None:
    """An optional length of time, which may be zero, as a count of steps."""
    return None if span is None else 0 if span == 0 else math.ceil(positive(name, span) / dt - 0.01)


def choice(name: str, value: Any, options: Iterable[Any]) -> Any:
    if value not in (options := list(options)):
        raise InputError(f"{name} must be one of {listed(options)}, not {value!r}.")
    return value


def listed(names: Iterable[Any], most: int = 12) -> str:
    """Names for a message."""
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")
