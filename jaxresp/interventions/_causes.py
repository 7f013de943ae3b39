"""What is kicked: variables by name, or patterns."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from jaxtyping import PyTree

from .. import arguments
from ..dynamics import AbstractSystem, expand_names
from ..ensemble import is_traced, namespace, stop_gradient
from ..errors import InputError


@dataclasses.dataclass(frozen=True)
class Causes:
    """A unit of each cause is `norms` times its row of `pushes`, in the system's own units."""

    names: tuple[str, ...]
    pushes: Any  # [cause, variable]
    norms: Any  # [cause]

    @classmethod
    def of(cls, system: AbstractSystem, causes: Iterable[str] | Mapping[str, PyTree] | None) -> Self:
        if isinstance(causes, Mapping):
            names = tuple(map(str, causes))
            rows = [_pattern(system, name, pattern) for name, pattern in causes.items()]
            patterns = namespace(rows).asarray(rows)
        elif causes is None:
            names, patterns = system.names, np.eye(len(system.names))
        else:
            names = tuple(expand_names(causes, system.names))
            patterns = 1.0 * np.equal.outer(
                arguments.positions("causes", names, system.names), range(len(system.names))
            )
        if not names:
            raise InputError("causes is empty. Name at least one variable, or leave it out for all.")
        patterns = patterns / system.scaling.scale
        xp, norms = namespace(patterns), stop_gradient(abs(patterns).max(axis=1))
        norms = xp.where(norms > 0, norms, 1)
        return cls(names, patterns / norms[:, None], norms)


def _pattern(system: AbstractSystem, name: str, pattern: PyTree) -> Any:
    format = system.state_format
    try:
        rows = format.flatten_batch("pattern", pattern)
    except InputError:
        rows = np.empty((0, 0))
    if len(rows) != 1 or not (is_traced(rows) or (np.isfinite(rows).all() and rows.any())):
        shaped = "" if format == format.vector(format.size) else f", or have the structure of x0, {format}"
        raise InputError(f"The pattern {name!r} in causes must be {format.size} finite numbers, not all zero{shaped}.")
    return rows[0]
