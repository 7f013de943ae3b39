"""A record as linear equations for a field: the rule of a map, the drift of an SDE, or the velocity of a flow.

Everything is in standard units, and time is counted in rows.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse

from .. import arguments
from ..arguments import Key
from ..dynamics import numpy_generator
from ..fitting import least_squares, multipliers
from ._surrogate import Record

# From `states[..., state]` to `[..., variable]`.
Field = Callable[[Any], Any]

CHUNK = 4096
# What a flow leaves unexplained is partly systematic, so that it does not average away in more equations than this.
MOST_EVIDENCE = 1000


@dataclasses.dataclass(frozen=True)
class FieldProblem:
    """`targets[e] = sum of weights[k] * field(points[first[e] + k])`, plus known terms and noise.

    Least squares is biased where an equation's noise is also in its points: in an SDE it would find no drift at
    all. Each equation is then made orthogonal to instruments, which are functions of the points that its noise
    cannot reach, weighted by `probe`.
    """

    kind: str
    record: Record
    points: np.ndarray  # [point, state]
    first: np.ndarray  # [equation]
    weights: np.ndarray
    targets: np.ndarray  # [equation, variable]
    known: np.ndarray  # [equation, term]: the record's regressors, centred
    probe: np.ndarray | None = None
    blur: Any = 0.0  # [driven variable]: the variance that measurement noise gives a flow's targets

    def __len__(self) -> int:
        return len(self.first)

    @property
    def lags(self) -> int:
        return self.points.shape[1] // self.targets.shape[1]

    @property
    def blurred(self) -> bool:
        """Whether this is an SDE that was measured with noise."""
        return self.kind == "sde" and self.weights[0] == 0

    @property
    def evidence(self) -> float:
        """How many independent equations these are worth."""
        return min(len(self) / 2, MOST_EVIDENCE) if self.kind == "flow" else len(self)

    def take(self, equations: Any) -> "FieldProblem":
        """Some of the equations, with only the points that they use."""
        first = self.first[equations]
        edges = np.bincount(first - first[0], minlength=first[-1] - first[0] + 1).cumsum()
        used = np.pad(edges, (0, len(self.weights) - 1), "edge") > np.pad(edges, (len(self.weights), 0))[:-1]
        return dataclasses.replace(
            self,
            points=self.points[first[0] : first[0] + len(used)][slice(None) if used.all() else used],
            first=used.cumsum()[first - first[0]] - 1,
            targets=self.targets[equations],
            known=self.known[equations],
        )

    def sample(self, most: int) -> "FieldProblem":
        """At most about `most` equations, in runs that are spread over the record."""
        if len(self) <= most:
            return self
        return self.take(np.flatnonzero(np.arange(len(self)) // 64 * most % len(self) < most))

    def chunks(self) -> Iterator[tuple[slice, "FieldProblem"]]:
        """Parts whose points are few enough to stay in the cache."""
        length = max(16, CHUNK * len(self) // len(self.points))
        for start in range(0, len(self), length):
            yield slice(start, start + length), self.take(slice(start, start + length))

    def average(self, values: np.ndarray) -> np.ndarray:
        """From `[point, ...]` to `[equation, ...]`."""
        if self.kind == "map" and len(self) == len(values):
            return values
        return stencil(self.first, self.weights, len(self.points)) @ values

    def instruments(self, values: np.ndarray) -> np.ndarray:
        """Likewise, over the points that the equations' noise cannot reach."""
        return self.average(values) if self.probe is None else stencil(self.first, self.probe, len(values)) @ values

    def residuals(self, field: Field) -> np.ndarray:
        """`[equation, variable]`."""
        return self.beyond_known(
            np.vstack([part.targets - part.average(field(part.points)) for _, part in self.chunks()])
        )

    def errors(self, field: Field) -> np.ndarray:
        """`[variable]`: a mean square that is least for the true field.

        An SDE's residuals would be least for no drift at all. Their product with the drift at the start of the
        step is not misled, and completes the square of the drift's own error.
        """
        residuals = self.residuals(field)
        if self.kind != "sde":
            return np.mean(residuals**2, axis=0)
        drifts = evaluate(field, self.points[self.first])
        return np.mean(self.targets**2 - drifts * (self.targets + residuals), axis=0).clip(0)

    def beyond_known(self, values: np.ndarray) -> np.ndarray:
        return least_squares(self.known, values).residuals if self.known.shape[1] else values

    def pairs(self, pilot: Field) -> tuple[np.ndarray, np.ndarray]:
        """States and values for a plain regression, `value = field(state) + noise`, given a rough field.

        The values are the pilot's own plus what it leaves unexplained, so that only its error is ever smoothed.
        """
        states = self.instruments(self.points)
        return states, evaluate(pilot, states) + self.residuals(pilot)

    def multipliers(self, key: Key, draws: int) -> np.ndarray:
        """`[draw, block]`, for a wild bootstrap over blocks that are longer than the overlap of equations."""
        block = 1 if self.kind == "map" else 8 if self.kind == "sde" and not self.blurred else 32
        blocks = max(len(self) // block, min(len(self), 32))
        return multipliers(numpy_generator(key), arguments.count("draws", draws, 0, 100_000), blocks)


def evaluate(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    """A function of many rows, in bounded memory."""
    return np.concatenate([function(rows[start : start + CHUNK]) for start in range(0, max(len(rows), 1), CHUNK)])


def stencil(first: np.ndarray, weights: np.ndarray, points: int) -> Any:
    used = np.flatnonzero(weights)
    columns, ends = (first[:, None] + used).ravel(), len(used) * np.arange(len(first) + 1)
    return scipy.sparse.csr_array((np.tile(weights[used], len(first)), columns, ends), shape=(len(first), points))
