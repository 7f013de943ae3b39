"""Between a user's pytree of real or complex arrays and the one real vector that the engine advances."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .. import arguments
from ..errors import InputError

PARTS = ("re", "im")


@dataclasses.dataclass(frozen=True)
class StateFormat:
    """The leaves lie end to end in JAX's order, each in row-major order. A complex number is two variables."""

    tree: Any  # a PyTreeDef
    shapes: tuple[tuple[int, ...], ...]
    complexes: tuple[bool, ...]
    labels: tuple[str, ...]

    @classmethod
    def vector(cls, size: int) -> Self:
        return cls(jax.tree.structure(0), ((size,),), (False,), ("x",))

    @classmethod
    def of(cls, name: str, example: PyTree) -> Self:
        """The format of `example`, in which a list or tuple of numbers is one array, and a lone number a vector."""
        paths, tree = jax.tree.flatten_with_path(example, is_leaf=is_array_like)
        leaves = [as_numbers(name, leaf) for _, leaf in paths]
        if not sum(leaf.size for leaf in leaves):
            raise InputError(f"{name} must hold at least one number.")
        labels = [jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in paths]
        return cls(
            tree,
            tuple(leaf.shape if label or leaf.shape else (1,) for leaf, label in zip(leaves, labels, strict=True)),
            tuple(bool(jnp.iscomplexobj(leaf)) for leaf in leaves),
            tuple(f"x{label}" if not label[:1].strip("0123456789") else label for label in labels),
        )

    @property
    def sizes(self) -> list[int]:
        return [math.prod(shape) * (1 + twice) for shape, twice in zip(self.shapes, self.complexes, strict=True)]

    @property
    def size(self) -> int:
        return sum(self.sizes)

    @property
    def is_array(self) -> bool:
        return self.tree.num_nodes == 1

    def names(self, given: Iterable[str] | None = None) -> tuple[str, ...]:
        """Such as `x0`, `u[2,5]` and `z.re`. A name that is given for a complex number serves both its parts."""
        counts = [math.prod(shape) for shape in self.shapes]
        if given is None and self.is_array and len(self.shapes[0]) == 1:
            given = arguments.variable_names(None, counts[0])
        elif given is None:
            given = [name for pair in zip(self.labels, self.shapes, strict=True) for name in element_names(*pair)]
        given = [given] if isinstance(given, str) else list(given)
        if len(given) == sum(counts):
            pairs = zip(given, np.repeat(self.complexes, counts), strict=True)
            given = [f"{name}.{part}" if twice else name for name, twice in pairs for part in PARTS[: 1 + twice]]
        return arguments.variable_names(given, self.size)

    def unflatten(self, vector: Any) -> PyTree:
        """The pytree of a NumPy or JAX array `[..., variable]`. Each leaf keeps the leading axes."""
        leaves, first = [], 0
        for shape, twice, size in zip(self.shapes, self.complexes, self.sizes, strict=True):
            part, first = vector[..., first : first + size], first + size
            if twice:
                pairs = part.reshape(*part.shape[:-1], -1, 2)
                part = pairs[..., 0] + 1j * pairs[..., 1]
            leaves.append(part.reshape((*vector.shape[:-1], *shape)))
        return self.tree.unflatten(leaves)

    def leaves(self, name: str, value: PyTree) -> list[Any]:
        """The arrays of `value`, one for each of the state's."""
        for candidate in (value, *((tuple(value), list(value)) if isinstance(value, list | tuple) else ())):
            try:
                return [as_numbers(name, leaf) for leaf in self.tree.flatten_up_to(candidate)]
            except InputError:
                raise
            except (TypeError, ValueError):
                continue
        raise InputError(f"{name} must have the structure of x0, {self}, not {jax.tree.structure(value)}.")

    def flatten(self, name: str, value: PyTree, leading: tuple[int, ...] = (), verb: str = "have") -> Any:
        """`[*leading, variable]`: in NumPy unless a leaf is traced."""
        leaves = self.leaves(name, value)
        xp = jnp if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves) else np
        parts = []
        for leaf, shape, twice in zip(leaves, self.shapes, self.complexes, strict=True):
            if leaf.shape != (*leading, *shape) and (leaf.shape, shape) != (leading, (1,)):
                found = jax.tree.map(lambda leaf: leaf.shape, self.tree.unflatten(leaves))
                raise InputError(f"{name} must {verb} the shape of x0, {self}, not {found}.")
            if jnp.iscomplexobj(leaf) and not twice:
                raise InputError(f"{name} must not {verb} complex values where x0 is real. Make x0 complex.")
            parts.append((xp.stack([leaf.real, leaf.imag], axis=-1) if twice else leaf).reshape(*leading, -1))
        return xp.asarray(parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=-1), float)

    def flatten_batch(self, name: str, value: PyTree) -> Any:
        """`[n, variable]`, from one state, states along a leading axis, a list of states, or rows of variables."""
        try:
            first = self.leaves(name, value)[0]
            return self.flatten(name, value, first.shape[: first.ndim > len(self.shapes[0])]).reshape(-1, self.size)
        except InputError:
            pass
        if is_array_like(value):
            rows = as_numbers(name, value)
            if rows.ndim in (1, 2) and rows.shape[-1] == self.size and not jnp.iscomplexobj(rows):
                return 1.0 * rows.reshape(-1, self.size)
        elif isinstance(value, list) and value:
            rows = [self.flatten(name, state) for state in value]
            return (jnp if any(isinstance(row, jax.core.Tracer) for row in rows) else np).stack(rows)
        raise InputError(
            f"{name} must be states like x0, {self}, and real where it is, or have the shape (n, {self.size})."
        )

    def __str__(self) -> str:
        return str(self.tree.unflatten(self.shapes))


def element_names(label: str, shape: tuple[int, ...]) -> list[str]:
    if math.prod(shape) == 1:
        return [label]
    return [f"{label}[{','.join(map(str, index))}]" for index in np.ndindex(shape)]


def expand_names(wanted: str | Iterable[str], names: Sequence[str]) -> list[str]:
    """`wanted`, with the name of an array, a branch or a complex number replaced by those of its variables."""
    known, found = set(names), []
    for item in [wanted] if isinstance(wanted, str) else wanted:
        parts = [] if item in known else [name for name in names if name.startswith((f"{item}[", f"{item}."))]
        found += parts or [item]
    return found


def is_array_like(value: object) -> bool:
    """Whether it is an array, a number, nested lists of numbers, or a plain tuple of numbers."""
    if isinstance(value, list):
        return all(is_array_like(item) if isinstance(item, list | tuple) else _is_number(item) for item in value)
    if type(value) is tuple:
        return all(map(_is_number, value))
    return jax.tree_util.all_leaves([value])


def as_numbers(name: str, value: object) -> Any:
    """A real or complex array: in NumPy, unless it holds a tracer."""
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))
    try:
        array = jnp.asarray(value) if traced else np.asarray(value)
        return array if traced else array.astype(complex if np.iscomplexobj(array) else float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold numbers, not {value!r}.") from None


def _is_number(value: object) -> bool:
    return jax.tree_util.all_leaves([value]) and getattr(value, "ndim", 0) == 0
