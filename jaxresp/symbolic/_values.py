"""One expression's values and derivatives: in float64 with NumPy, or traced by JAX."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ._tree import CALL, SUM, VARIABLE, Node, Path, is_free

# A node's value, its numbers, and the same for each of its arguments.
Tape = tuple[Array, Sequence[Array], Sequence["Tape"]]


class Site(NamedTuple):
    """A subexpression on some rows."""

    path: Path
    node: Node
    value: Array
    slope: Array  # of the whole expression with respect to this value


def evaluate(node: Node, inputs: Sequence[Array], constants: Iterator[Array] | None = None) -> Array:
    """The value at `inputs[variable]`. `constants` take the place of the tree's own."""
    return _forward(node, inputs, iter(node.constants) if constants is None else constants)[0]


def linearize(node: Node, inputs: np.ndarray, constants: np.ndarray | None = None) -> tuple[list[Site], np.ndarray]:
    """Every subexpression, the whole first, and the derivatives `[constant, row]`."""
    found: list[Site] = []
    slopes = []

    def backward(node: Node, path: Path, record: Tape, slope: Array) -> None:
        value, numbers, records = record
        found.append(Site(path, node, value, slope))
        values = [record[0] for record in records]
        if node.kind == CALL:
            inner = [_difference(node, values, at) for at in range(len(values))]
        elif node.kind == SUM:
            slopes.extend(slope * part for own, part in zip(node.numbers, values, strict=True) if is_free(SUM, own))
            inner = numbers
        else:
            powers, inner = [_raised(part, number) for part, number in zip(values, numbers, strict=True)], []
            for at, (part, number) in enumerate(zip(values, numbers, strict=True)):
                if is_free(node.kind, node.numbers[at]):
                    slopes.append(slope * value * np.log(np.abs(part) + 1e-300))
                own = [] if number == 1 else [number * _raised(part, number - 1)]
                inner.append(_product([*powers[:at], *own, *powers[at + 1 :]]))
        for at, arg in enumerate(node.args):
            backward(arg, (*path, at), records[at], slope * inner[at])

    ones = np.ones(inputs.shape[1])
    backward(node, (), _forward(node, list(inputs), iter(node.constants if constants is None else constants)), ones)
    return found, np.array(slopes).reshape(len(slopes), len(ones))


def _forward(node: Node, inputs: Sequence[Array], constants: Iterator[Array]) -> Tape:
    """The forward pass of reverse-mode differentiation."""
    if node.kind == VARIABLE:
        return inputs[node.head], (), ()
    numbers = [next(constants) if is_free(node.kind, number) else number for number in node.numbers]
    records = [_forward(arg, inputs, constants) for arg in node.args]
    values = [record[0] for record in records]
    if node.kind == CALL:
        value = node.head(*values)
    elif node.kind == SUM:
        value = sum((number * part for number, part in zip(numbers, values, strict=True)), 0.0)
    else:
        value = _product([_raised(part, number) for part, number in zip(values, numbers, strict=True)])
    return value, numbers, records


def _raised(base: Array, exponent: Array) -> Array:
    if not isinstance(exponent, int | float) or exponent % 1 != 0:
        return (np.float64(base) if isinstance(base, float) else base) ** exponent
    if 1 <= abs(exponent) <= 6:  # products are quicker than `power`, and polynomials stay polynomials under JAX
        whole = _product([base] * int(abs(exponent)))
        return whole if exponent > 0 else np.float64(1) / whole if isinstance(whole, float) else 1 / whole
    return base ** float(exponent)


def _product(values: list[Array]) -> Array:
    result = values[0] if values else 1.0
    for value in values[1:]:
        result = result * value
    return result


def _difference(node: Node, values: list[Array], at: int) -> Array:
    """A call's derivative, as a central difference: good to nine digits, for any function that a user may add."""
    step = 1e-5 * (np.abs(values[at]) if node.head.name == "log" else 1.0)
    above, below = (node.head(*values[:at], values[at] + way * step, *values[at + 1 :]) for way in (1, -1))
    return (above - below) / (2 * step)
