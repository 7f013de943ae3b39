"""Choosing a few terms from many, with no threshold on their coefficients."""

import copy
from typing import Any

import numpy as np

# The chance of keeping any one term too many.
FALSE_ALARM = 0.01
# A term that the others explain to within this share of its sum of squares adds only rounding.
COLLINEAR = 1e-10


class Selection:
    """A regression on some of the terms, in which each must raise the likelihood by more than its penalty.

    This is stepwise selection under an information criterion. Terms are moved in and out of one table by the
    symmetric sweep operator, so that no move looks at the rows again.

    Args:
        gram: `design.T @ design`.
        cross: `design.T @ target`.
        square: `target @ target`.
        rows: How many independent rows these sums have.
        kept: `[term]`, those that stay whatever they explain.
        penalties: `[term]`, in deviance. By default `2 ln(candidates / FALSE_ALARM)` each, as in PASTIS.
    """

    def __init__(
        self,
        gram: np.ndarray,
        cross: np.ndarray,
        square: Any,
        rows: float,
        kept: np.ndarray,
        penalties: np.ndarray | None = None,
    ) -> None:
        self.rows, self.kept = rows, kept
        deviance = 2 * np.log(len(gram) / FALSE_ALARM) if penalties is None else penalties
        self.price = np.exp(deviance / rows)  # as a ratio of sums of squares
        self.norms = np.sqrt(np.append(np.diag(gram), square).clip(1e-300))
        self.table = np.block([[gram, cross[:, None]], [cross, square]]) / np.outer(self.norms, self.norms)
        self.chosen = np.zeros(len(gram), bool)
        self._add(kept)

    @property
    def error(self) -> float:
        """The share of the target's sum of squares that is left."""
        return max(self.table[-1, -1], 0) + 1e-13

    @property
    def cost(self) -> float:
        """What selection minimises."""
        return np.log(self.error) + (self.chosen * np.log(self.price)).sum()

    @property
    def coefficients(self) -> np.ndarray:
        return self.chosen * self.table[:-1, -1] * self.norms[-1] / self.norms[:-1]

    @property
    def deviances(self) -> np.ndarray:
        """`[term]`: the Wald statistic of each, chosen or not, given the chosen ones."""
        return self.rows * self.table[:-1, -1] ** 2 / np.abs(np.diag(self.table)[:-1]).clip(COLLINEAR) / self.error

    def including(self, terms: np.ndarray) -> "Selection":
        """A copy that also has these terms, whatever they explain."""
        other = copy.copy(self)
        other.table, other.chosen = self.table.copy(), self.chosen.copy()
        other._add(terms)
        return other

    def improved(self, allowed: Any = True) -> "Selection":
        """A copy in which no term can be dropped, or added from the `allowed`, at a profit."""
        other = self.including(self.chosen)
        for _ in range(10 * len(self.chosen)):
            losses, gains = other._profits(other.table[:-1, -1])
            gains = gains * allowed * (other.chosen.sum() < self.rows // 2)
            if max(losses.max(), gains.max()) <= 0:
                break
            other._sweep(int(np.argmax(losses if losses.max() > 0 else gains)))
        return other

    def redrawn(self, shifts: np.ndarray, allowed: Any = True) -> np.ndarray:
        """`[draw, term]`: the coefficients, with the terms chosen afresh, when `cross` moves by each of `shifts`."""
        shifts = shifts / (self.norms[:-1] * self.norms[-1])
        columns = self.table[:-1, -1] + shifts * ~self.chosen - (shifts * self.chosen) @ self.table[:-1, :-1]
        drawn = self.chosen * columns * self.norms[-1] / self.norms[:-1]
        losses, gains = self._profits(columns)
        for draw in np.flatnonzero(((losses > 0) | (gains * allowed > 0)).any(axis=1)):
            other = self.including(self.chosen)
            other.table[-1, :-1] = other.table[:-1, -1] = columns[draw]
            drawn[draw] = other.improved(allowed).coefficients
        return drawn

    def _profits(self, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What dropping each chosen term would save, and what adding each of the others would."""
        pivots = np.abs(np.diag(self.table)[:-1])
        changes, free = column**2 / pivots.clip(COLLINEAR), ~self.kept & (pivots >= COLLINEAR)
        losses = (self.error * (self.price - 1) - changes) * (free & self.chosen)
        return losses, (changes - 1.001 * self.error * (1 - 1 / self.price)) * (free & ~self.chosen)

    def _add(self, terms: np.ndarray) -> None:
        for term in np.flatnonzero(terms & ~self.chosen).tolist():
            if self.table[term, term] > COLLINEAR:
                self._sweep(term)

    def _sweep(self, term: int) -> None:
        column, pivot = self.table[term].copy(), self.table[term, term]
        self.table -= column[:, None] * (column / pivot)
        self.table[term] = self.table[:, term] = column / abs(pivot)
        self.table[term, term] = -1 / pivot
        self.chosen[term] = ~self.chosen[term]


def select_terms(gram: np.ndarray, cross: np.ndarray, square: Any, rows: float, kept: np.ndarray) -> np.ndarray:
    """`[term]`: those that a `Selection` takes, one at a time."""
    return Selection(gram, cross, square, rows, kept).improved().chosen
