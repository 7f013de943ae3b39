"""How `SINDy` finds its terms.

Terms are first sought about the record's mean, where the choice cannot depend on an offset. Laws are sparse about
the user's zero, so what was found is then written about that, and pruned once more.
"""

import dataclasses
from typing import Any

import numpy as np

from ..fitting import Dictionary, Selection, ridge
from ._design import RESOLUTION, Normal
from ._problem import FieldProblem
from ._readout import lasso_draws, lasso_fits

MOST_TERMS = {5: 130, 3: 300, 2: 1000}
ROWS_PER_TERM = {"map": 20, "sde": 40, "flow": 8}
# Dropping terms from a full fit is tried for dictionaries up to this long.
MOST_DROPPED = 130
# A term under about this share of the field would describe the errors of the quadrature, or of the solver that made
# the record, unless the fit is closer than that.
FINEST = {"map": 0.0, "sde": 5e-3, "flow": 7e-3}
# About what a term must explain to be selected, in variances of the noise.
TERM_PENALTY = 18
# Without instruments, terms can gain a little by cancelling each other's measurement noise. Counting no more
# equations than this makes each term of such a flow explain a tenth of what is left.
MOST_UNINSTRUMENTED = 200


def polynomials(problem: FieldProblem, degree: int | None = None) -> Dictionary:
    """Polynomials of the newest row, by default of the highest degree that the record supports, and the older rows."""
    size, linear = len(problem.record.names), Dictionary.polynomial(problem.points.shape[1], 1)
    if degree is not None:
        return linear + Dictionary.polynomial(size, degree)
    supported = len(problem) / ROWS_PER_TERM[problem.kind]
    fits = lambda degree: Dictionary.polynomial_length(size, degree) <= min(MOST_TERMS[degree], supported)
    powers = Dictionary.polynomial(size, 3 if 3 * size <= 4 * supported else 1, mixed=False)
    return linear + Dictionary.polynomial(size, next(filter(fits, MOST_TERMS), 1)) + powers


def cautious(normal: Normal, problem: FieldProblem) -> Normal:
    """The sums as selection sees them, with the errors that more rows would not reduce counted as noise."""
    if problem.kind == "map":
        return normal
    rows = min(normal.rows, MOST_UNINSTRUMENTED) if problem.probe is None else normal.rows
    left = normal.error(ridge(normal.gram, normal.cross, 1e-8 * np.diag(normal.gram)))
    systematic = min(
        4 * max(left - RESOLUTION * normal.square, 0), FINEST[problem.kind] ** 2 * max(normal.square - left, 0)
    )
    return normal._replace(square=normal.square + systematic * rows / TERM_PENALTY, rows=rows)


def search(normal: Normal, degrees: np.ndarray, kept: np.ndarray) -> Selection:
    """The best selection found, degree by degree, by adding to the last one and by dropping from all.

    Adding one term at a time alone would often take a high power that mimics a few low ones.
    """
    best = empty = Selection(normal.gram, normal.cross, normal.square, normal.rows, kept)
    for degree in np.unique(degrees.clip(1)):
        allowed = degrees <= degree
        best = best.improved(allowed)
        if allowed.sum() <= min(MOST_DROPPED, normal.rows / 2):
            dropped = empty.including(allowed).improved(allowed)
            best = dropped if dropped.cost < best.cost - 1e-9 else best
    return best


@dataclasses.dataclass
class SparseSolver:
    """The solver of a `SINDy` fit. Every bootstrap draw chooses its own terms."""

    problem: FieldProblem
    dictionary: Dictionary
    shifts: np.ndarray  # [state]: how far the record's mean is from the point about which terms are written
    selection: str
    penalty: float | None
    prune: bool

    def __post_init__(self) -> None:
        self.degrees, self.written = self.dictionary.degrees, self.dictionary.shifted(self.shifts)
        self.divides = self.dictionary.shifted(np.ones_like(self.shifts)) > 0
        self.found: dict[int, tuple[Normal, Selection, np.ndarray]] = {}

    def __call__(self, at: int, normal: Normal, noise: np.ndarray) -> np.ndarray:
        if self.penalty is not None:
            return self._given_lasso(at, normal, noise)
        if self.found.get(at, (None,))[0] is not normal:
            found = self._select(sums := cautious(normal, self.problem))
            self.found[at] = normal, found, self._pruned(at, sums, found) if self.prune else found.coefficients
        _, found, estimate = self.found[at]
        if len(noise) == 0:
            return estimate[None]
        # Every term is simulated in every sub-step, so an SDE's or a flow's draws keep near the estimate's degree.
        highest = max(self.degrees[found.chosen].max(), {"map": np.inf, "sde": 3, "flow": 1}[self.problem.kind])
        drawn = found.redrawn(noise, self.degrees <= highest) - found.coefficients
        # A pruned term may be small rather than absent, so the draws also span what pruning changed.
        spans = np.random.default_rng(at).standard_normal((len(noise), 1)) * (found.coefficients - estimate)
        return np.vstack([estimate, estimate + drawn + spans])

    def _select(self, normal: Normal) -> Selection:
        size = len(self.problem.record.names)
        kept = self.degrees == 0
        kept[1 : 1 + size] = size < normal.rows / 8  # mean responses rest on the linear terms, however weak
        if self.selection == "likelihood":
            return search(normal, self.degrees, kept)
        empty = Selection(normal.gram, normal.cross, normal.square, normal.rows, kept)
        supports = np.unique(lasso_fits(normal, _spreads(normal) * ~kept, None)[1] != 0, axis=0)
        return min((empty.including(terms).improved(terms) for terms in supports), key=lambda found: found.cost)

    def _pruned(self, at: int, normal: Normal, found: Selection) -> np.ndarray:
        terms, weights = np.asarray(self.divides[:, found.chosen].any(axis=1)), np.zeros(len(self.degrees))
        linear = set(self.degrees[terms]) <= {0, 1}
        basis = np.eye(len(terms))[:, terms] if linear else self.written[:, terms]
        level = 0.0 if linear else self._level(at)
        sums = _rewritten(normal, basis, level)
        none = Selection(sums.gram, sums.cross, sums.square, sums.rows, linear & (self.degrees[terms] == 0))
        pruned = none.including(terms[terms]).improved()
        weights = basis @ pruned.coefficients
        weights[0] -= level
        if linear:  # only the constant is dropped, with no refit, so that the slopes never depend on an offset
            constant = np.linalg.solve(self.written, weights)[0] + self._level(at)
            weights[0] -= constant * (constant**2 * normal.gram[0, 0] < normal.error(weights) * (pruned.price - 1))
        return weights

    def _given_lasso(self, at: int, normal: Normal, noise: np.ndarray) -> np.ndarray:
        basis, level = (self.written, self._level(at)) if self.prune else (np.eye(len(self.degrees)), 0.0)
        sums = _rewritten(normal, basis, level)
        sizes = np.sqrt(np.diag(sums.gram) / sums.gram[0, 0]) if self.prune else _spreads(sums)
        (penalties,), (estimate,) = lasso_fits(sums, sizes, self.penalty)
        weights = np.vstack([estimate, lasso_draws(sums, noise @ basis, penalties, estimate)]) @ basis.T
        weights[:, 0] -= level
        return weights

    def _level(self, at: int) -> float:
        """How far a variable's target is from zero when it is zero in standard units."""
        return self.shifts[at] if self.problem.kind == "map" else 0.0


def _rewritten(normal: Normal, basis: np.ndarray, level: float) -> Normal:
    """The same sums for other terms, `terms @ basis`, and a target raised by `level`."""
    cross = normal.cross + level * normal.gram[0]
    square = normal.square + level * (normal.cross[0] + cross[0])
    return normal._replace(gram=basis.T @ normal.gram @ basis, cross=cross @ basis, square=square)


def _spreads(normal: Normal) -> Any:
    """`[term]`: standard deviations."""
    moments = normal.gram / normal.gram[0, 0]
    return np.sqrt((np.diag(moments) - moments[0] ** 2).clip(0))
