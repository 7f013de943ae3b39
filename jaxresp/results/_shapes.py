"""Labelled arrays in which effects such as `u[2,5]` have their shapes again."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from ..dynamics import PARTS, element_names

ELEMENT = re.compile(r"(.+)\[(\d+(?:,\d+)*)\](\.re|\.im)?")


class _ArrayBlock(NamedTuple):
    """Names that follow one another and make up a whole array."""

    label: str
    first: int
    shape: tuple[int, ...]
    is_complex: bool

    @property
    def sizes(self) -> dict[str, int]:
        axes = {f"{self.label}_{axis}": length for axis, length in enumerate(self.shape)}
        return axes | ({"part": len(PARTS)} if self.is_complex else {})

    @property
    def place(self) -> slice:
        return slice(self.first, self.first + math.prod(self.sizes.values()))


def dataset(
    arrays: Mapping[str, np.ndarray], axis: str, points: np.ndarray, effects: Sequence[str], causes: Sequence[str]
) -> xr.Dataset:
    """The arrays `[axis, effect, cause]`, and each whole array among the effects in its shape.

    There the causes have their shape too, if they are one whole array.
    """
    variables = {name: ((axis, "effect", "cause"), array) for name, array in arrays.items()}
    coordinates = {axis: points, "effect": list(effects), "cause": list(causes)}
    by_cause = {"cause": len(causes)}
    for block in _blocks(causes):
        if block.place == slice(0, len(causes)):
            by_cause = {f"cause_{name}": length for name, length in block.sizes.items()}
    for block in _blocks(effects):
        sizes = {axis: len(points)} | block.sizes | by_cause
        for index, (name, array) in enumerate(arrays.items()):
            alone = index == 0 and block.label not in (*arrays, *coordinates, "part")
            shaped = array[:, block.place].reshape(*sizes.values())
            variables[block.label if alone else f"{block.label}_{name}"] = tuple(sizes), shaped  # type: ignore
        coordinates |= {name: list(PARTS) for name in ("part", "cause_part") if name in sizes}
    return xr.Dataset(variables, coordinates)


def _blocks(names: Sequence[str]) -> list[_ArrayBlock]:
    found: dict[str, _ArrayBlock] = {}
    for at, name in enumerate(names):
        if match := ELEMENT.fullmatch(name):
            label, shape = match[1], tuple(int(index) + 1 for index in match[2].split(","))
            found[label] = _ArrayBlock(label, found[label].first if label in found else at, shape, bool(match[3]))

    def is_whole(block: _ArrayBlock) -> bool:
        own = list(names[block.place])
        if block.place.stop > len(names):
            return False
        endings = [f".{part}" for part in PARTS] if block.is_complex else [""]
        return own == [name + ending for name in element_names(block.label, block.shape) for ending in endings]

    return list(filter(is_whole, found.values()))
