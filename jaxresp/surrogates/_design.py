"""A problem and a set of features, reduced to normal equations, in memory that does not grow with the record."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..fitting import ridge, robust_covariance
from ._problem import FieldProblem

# From `states[..., state]` to `[..., term]`. The first term is the constant.
Features = Callable[[np.ndarray], np.ndarray]

MOST_KEPT_VALUES = 2**24
# No flow is taken to be explained better than this share of its variance.
RESOLUTION = 5e-5


class Normal(NamedTuple):
    """For one variable, a fit minimises `square - 2 weights @ cross + weights @ gram @ weights`."""

    gram: np.ndarray
    cross: np.ndarray
    square: float
    rows: float
    lift: np.ndarray  # from sums of instruments times residuals to a change of `cross`

    def error(self, weights: np.ndarray) -> np.ndarray:
        """That sum of squares, for `weights[..., term]`."""
        left = self.square - ((2 * self.cross - weights @ self.gram) * weights).sum(axis=-1)
        return np.maximum(left, 1e-13 * self.square + 1e-300)


class FeatureDesign:
    """The features of every equation: averaged over its points, and as instruments."""

    def __init__(self, problem: FieldProblem, features: Features) -> None:
        self.problem, self.features = problem, features
        self.terms = features(problem.points[:1]).shape[1]
        self.instrumented = problem.probe is not None
        self._kept = None
        if len(problem) * self.terms * (1 + self.instrumented) <= MOST_KEPT_VALUES:
            self._kept = list(self._chunks())

    def normals(self, sizes: np.ndarray | None = None) -> dict[int, Normal]:
        """The normal equations of each driven variable, weighted for noise of these `sizes[equation, variable]`."""
        targets, driven = self.problem.targets, np.flatnonzero(self.problem.record.driven).tolist()
        uneven = [at for at in driven if sizes is not None and np.ptp(sizes[:, at]) > 0]
        tables = {}
        for rows, instruments, averages in self._chunks():
            parts = [instruments, *[averages] * self.instrumented, targets[rows]]
            for at in uneven + [None] * (len(uneven) < len(driven)):
                weighted = parts if sizes is None or at is None else [part / sizes[rows, at, None] for part in parts]
                tables[at] = tables.get(at, 0) + _products(weighted)
        reduced = {at: self._reduce(table) for at, table in tables.items()}
        normals = {at: reduced[at if at in uneven else None][at] for at in driven}
        return self._for_overlap(normals) if self.problem.blurred else normals

    def residuals(self, weights: np.ndarray) -> np.ndarray:
        """`[equation, variable]`, for `weights[variable, term]`."""
        fitted = np.vstack([averages[:, : self.terms] @ weights.T for _, _, averages in self._chunks()])
        return self.problem.beyond_known(self.problem.targets - fitted)

    def scores(self, residuals: np.ndarray, blocks: int) -> np.ndarray:
        """`[block, variable, instrument]`: the sums of residuals times instruments over runs of equations."""
        block = np.arange(len(residuals)) * blocks // len(residuals)
        sums = np.zeros((blocks, residuals.shape[1], self.terms + self.problem.known.shape[1]))
        for rows, instruments, _ in self._chunks():
            present, starts = np.unique(block[rows], return_index=True)
            for at, start, end in zip(present, starts, [*starts[1:], None], strict=True):
                sums[at] += residuals[rows][start:end].T @ instruments[start:end]
        return sums

    def _chunks(self) -> Iterable[tuple[slice, np.ndarray, np.ndarray]]:
        return self._kept or ((rows, *self._columns(part)) for rows, part in self.problem.chunks())

    def _columns(self, part: FieldProblem) -> tuple[np.ndarray, np.ndarray]:
        with_known = lambda columns: np.hstack([columns, part.known]) if part.known.shape[1] else columns
        values = self.features(part.points)
        values = values if part.kind == "map" else np.ascontiguousarray(values)
        averages = with_known(part.average(values))
        return with_known(part.instruments(values)) if self.instrumented else averages, averages

    def _reduce(self, table: np.ndarray) -> list[Normal]:
        """Two-stage least squares, with the known terms eliminated, for each variable."""
        terms, width = self.terms, self.terms + self.problem.known.shape[1]
        last = width * (1 + self.instrumented)
        joint, crosses, squares = table[:width, last - width : last], table[:width, last:], np.diag(table)[last:]
        lift = ridge(table[:width, :width], joint).T if self.instrumented else np.eye(width)
        gram, cross = lift @ joint, lift @ crosses
        if self.instrumented:  # what the instruments explain, plus the equations' own residuals
            full = ridge(gram, cross, 1e-8 * np.diag(gram))
            own = 2 * table[width:last, last:] - table[width:last, width:last] @ full
            squares = squares + (full * (2 * cross - gram @ full - own)).sum(axis=0)
        known = ridge(gram[terms:, terms:], np.hstack([gram[terms:, :terms], cross[terms:]]))
        squares = squares - (known[:, terms:] * cross[terms:]).sum(axis=0)
        lift = lift[:terms] - known[:, :terms].T @ lift[terms:]
        gram, cross = lift @ joint[:, :terms], lift @ crosses
        gram, rows = (gram + gram.T) / 2, self.problem.evidence
        squares = squares * (1 + RESOLUTION * (self.problem.kind == "flow"))
        return [Normal(gram, cross[:, at], square, rows, lift) for at, square in enumerate(squares)]

    def _for_overlap(self, normals: dict[int, Normal]) -> dict[int, Normal]:
        """Measurement noise cancels between neighbouring increments, so count only the residuals' long-run variance."""
        weights = np.zeros((self.problem.targets.shape[1], self.terms))
        for at, normal in normals.items():
            weights[at] = ridge(normal.gram, normal.cross, 1e-8 * np.diag(normal.gram))
        residuals = self.residuals(weights)
        lasting = np.diag(robust_covariance(residuals, 10)) / (residuals**2).sum(axis=0).clip(1e-300)
        return {
            at: normal._replace(square=normal.square - (1 - lasting[at]) * normal.error(weights[at]))
            for at, normal in normals.items()
        }


def _products(parts: list[np.ndarray]) -> np.ndarray:
    """The Gram matrix of these columns side by side, without copying them there."""
    upper = {(i, j): parts[i].T @ parts[j] for j in range(len(parts)) for i in range(j + 1)}
    return np.block([[upper[i, j] if i <= j else upper[j, i].T for j in range(len(parts))] for i in range(len(parts))])
