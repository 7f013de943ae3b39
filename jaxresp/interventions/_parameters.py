"""The names of a system's parameters: the floats and arrays among its leaves."""

import collections
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .. import arguments
from ..dynamics import PARTS, element_names
from ..ensemble import Model
from ..errors import InputError

# The fields that hold a user's functions, and a fitted model's numbers. A name needs them only to be distinct.
HOLDERS = re.compile(r"^(rule|field|drift|diffusion|noise|parameters)\.")
NOT_PARAMETERS = re.compile(r"^(variables|record|draws)\b|(^|\.)dt$")
HOW = (
    "A number in a closure has no name. Make the function an equinox.Module with the number as a field, written as a "
    "float, or give sensitivity a function from the parameters to the system."
)


class Parameters(NamedTuple):
    """Some real numbers of a pytree. A complex array has all its real parts first, as in `as_vector`."""

    names: tuple[str, ...]
    leaves: tuple[int, ...]  # the places of the leaves that hold them
    elements: np.ndarray  # [parameter]: their places among those leaves' real numbers, laid end to end

    @classmethod
    def among(cls, tree: PyTree) -> Self:
        """All of them."""
        return cls._chosen([(at, (path or "parameter",), leaf) for at, path, leaf in _leaves(tree)], None)

    @classmethod
    def of(cls, model: Model, names: str | Iterable[str] | None) -> Self:
        """A system's, by default all. The name of an array or a module stands for all its numbers."""
        found = [leaf for leaf in _leaves(model.system) if not NOT_PARAMETERS.search(leaf[1])]
        found = [leaf for leaf in found if model.numbers[leaf[0]] is not None]
        if not found:
            raise InputError(f"This system has no parameters. {HOW}")
        shorts = collections.Counter(HOLDERS.sub("", path) for _, path, _ in found)
        aliases = lambda path, short: (short, path) if shorts[short] == 1 else (path,)
        return cls._chosen([(at, aliases(path, HOLDERS.sub("", path)), leaf) for at, path, leaf in found], names)

    @classmethod
    def _chosen(
        cls, leaves: Sequence[tuple[int, tuple[str, ...], jax.Array]], names: str | Iterable[str] | None
    ) -> Self:
        own = {at: _element_names(paths[0], leaf) for at, paths, leaf in leaves}
        pairs = [(at, index) for at in own for index in range(len(own[at]))] if names is None else []
        for name in [names] if isinstance(names, str) else names or ():
            found = [(at, index) for at, paths, _ in leaves for index in _matches(str(name), paths, own[at])]
            if not found:
                known = arguments.listed(paths[0] for _, paths, _ in leaves)
                raise InputError(f"There is no parameter {name!r}. The parameters are {known}. {HOW}")
            pairs += found
        if not pairs or len(set(pairs)) < len(pairs):
            raise InputError("parameters must name at least one parameter, and none twice.")
        used = sorted({at for at, _ in pairs})
        offsets = dict(zip(used, np.cumsum([0, *(len(own[at]) for at in used)]), strict=False))
        elements = np.array([offsets[at] + index for at, index in pairs])
        return cls(tuple(own[at][index] for at, index in pairs), tuple(used), elements)


def _leaves(tree: PyTree) -> list[tuple[int, str, jax.Array]]:
    paths = jax.tree.leaves_with_path(tree)
    label = lambda path: jax.tree_util.keystr(path, simple=True, separator=".")
    return [(at, label(path), leaf) for at, (path, leaf) in enumerate(paths) if eqx.is_inexact_array(leaf)]


def _element_names(label: str, leaf: jax.Array) -> list[str]:
    names = element_names(label, leaf.shape)
    return [f"{name}.{part}" for part in PARTS for name in names] if jnp.iscomplexobj(leaf) else names


def _matches(name: str, paths: tuple[str, ...], elements: list[str]) -> Iterable[int]:
    """The elements of one leaf that a name stands for."""
    within = lambda whole, part: part == whole or part.startswith((f"{whole}.", f"{whole}["))
    if any(within(name, path) for path in paths):
        return range(len(elements))
    inner = [paths[0] + name.removeprefix(path) for path in paths if within(path, name)]
    return [index for index, element in enumerate(elements) if within(inner[0], element)] if inner else ()
