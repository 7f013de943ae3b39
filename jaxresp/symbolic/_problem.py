"""The rows that a search fits, and how it weighs an expression's error against its length."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ._tree import ONE, Node, add, terms_of
from ._values import evaluate

# A weight that is as good as 1, but still counts as a constant to be fitted.
NEARLY_ONE = 1 + 2.0**-40
# What a function costs beyond its node, in nodes. In noise `x - sin(x)` fits as well as `x**3`, and must not win.
CURVED = 3


class RegressionProblem(NamedTuple):
    inputs: np.ndarray  # [variable, row]
    target: np.ndarray  # [row]
    weights: np.ndarray  # [row]: they multiply the residuals
    resolution: float = 0.0  # errors well below this say nothing of the expression
    evidence: float = math.inf  # the most independent rows that these are worth
    overlap: int = 0  # rows this near to each other share some of their noise
    # If rows are averages over many inputs, the map from `[input, ...]` to `[row, ...]`.
    average: Callable[[np.ndarray], np.ndarray] | None = None

    @property
    def rows(self) -> int:
        return len(self.target)

    @property
    def count(self) -> float:
        return min(self.rows, self.evidence)

    @property
    def magnitude(self) -> float:
        """The weighted root mean square of the target."""
        return math.sqrt(np.mean((self.target * self.weights) ** 2)) or 1.0

    def take(self, rows: np.ndarray) -> "RegressionProblem":
        return self._replace(inputs=self.inputs.take(rows, 1), target=self.target[rows], weights=self.weights[rows])

    def residuals(self, node: Node, constants: np.ndarray | None = None) -> np.ndarray:
        numbers = None if constants is None else iter(constants)
        return self.target * self.weights - self.seen(evaluate(node, list(self.inputs), numbers))

    def seen(self, values: Array) -> np.ndarray:
        """What the rows make of `values[..., input]`."""
        if self.average is not None:
            values = self.average((values + np.zeros(self.inputs.shape[1])).T).T
        return values * self.weights

    def code_length(self, node: Node) -> float:
        """The nats that state an expression, in the two-part minimum description length (Rissanen 1978).

        Each symbol has a fixed length, and each constant `log(n) / 2` for `n` rows, as in BIC.
        """
        symbol = 1 + 0.35 * math.log(len(self.inputs) + 1)
        return symbol * (node.size + CURVED * node.surcharge) + math.log(self.count) / 2 * len(node.constants)


def loosened(node: Node) -> Node:
    """The same expression, with a constant to fit in front of every term."""
    return add([(weight * NEARLY_ONE if abs(weight) == 1 else weight, term) for weight, term in terms_of(node)])


def varying_terms(node: Node) -> list[Node]:
    return [term for _, term in terms_of(node) if term is not ONE]
