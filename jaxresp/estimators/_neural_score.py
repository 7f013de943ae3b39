"""A network's hidden units as the basis of a score."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from ..arguments import Key
from ..dynamics import numpy_generator
from ..fitting import folds, train
from ..series import Lagged
from ._bases import ROWS_PER_TERM, AbstractBasis

UNITS_PER_VARIABLE, FEWEST_UNITS, MOST_UNITS = 8, 4, 128
MOST_ROWS = 200_000


@dataclasses.dataclass(frozen=True, eq=False)
class Neurons(AbstractBasis):
    weights: np.ndarray  # [state, unit]
    biases: np.ndarray

    @classmethod
    def fit(cls, table: Lagged, key: Key) -> "Neurons":
        """Train a network by score matching (Hyvarinen 2005), from the normal density's score on."""
        states, size = table.past(table.rows[:: 1 + len(table) // MOST_ROWS]), table.size
        units = int(np.clip(min(UNITS_PER_VARIABLE * (size + 1), len(table) / ROWS_PER_TERM), FEWEST_UNITS, MOST_UNITS))
        generator, state = numpy_generator(key), states.shape[1]
        first = {
            "weights": generator.standard_normal((state, units)) / np.sqrt(state),
            "biases": generator.standard_normal(units),
            "readout": np.zeros((units, size)),
            "linear": -np.linalg.pinv(states.T @ states / len(states))[:, :size],
            "offset": np.zeros(size),
        }
        members = {name: array[None] for name, array in first.items()}
        best = train(_mismatch, members, states, folds(len(states)) == 0, batch=512, key=key).parameters
        return cls(np.asarray(best["weights"][0], float), np.asarray(best["biases"][0], float))

    def __len__(self) -> int:
        return len(self.biases)

    def __str__(self) -> str:
        return f"a network of {len(self)} units"

    def curved(self, states: np.ndarray) -> np.ndarray:
        return np.tanh(states @ self.weights + self.biases)

    def curved_slopes(self, table: Lagged, blocks: int) -> np.ndarray:
        def columns(batch: slice) -> tuple[np.ndarray, np.ndarray]:
            return 1 - self.curved(table.past(table.rows[batch])) ** 2, table.known[table.rows[batch], :1]

        return table.sums(columns, blocks, len(self)) * self.weights[: table.size].T


def _mismatch(network: dict[str, jax.Array], states: jax.Array, _: None) -> jax.Array:
    """Half the mean square error of the newest row's score, up to a constant."""
    size = len(network["offset"])
    with jax.default_matmul_precision("highest"):
        hidden = jnp.tanh(states @ network["weights"] + network["biases"])
        score = hidden @ network["readout"] + states @ network["linear"] + network["offset"]
        divergence = (1 - hidden**2) @ (network["weights"][:size].T * network["readout"]).sum(axis=1)
    return jnp.mean((score**2).sum(axis=1) / 2 + divergence) + jnp.trace(network["linear"][:size])
