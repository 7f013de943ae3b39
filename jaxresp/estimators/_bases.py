"""Features of a window: its own values, and curved functions of them."""

import abc
import dataclasses
import functools
from typing import Any

import numpy as np

from .. import arguments
from ..errors import InputError
from ..fitting import Dictionary
from ..series import Lagged

# The most monomials for which each degree is worth its time.
MOST_TERMS = {2: 300, 3: 300, 4: 130, 5: 130, 6: 60, 7: 60, 8: 60, 9: 60}
HIGHEST_POWER = 5
MOST_GIVEN_TERMS = 1000
ROWS_PER_TERM = 25
# Beyond this many standard deviations, curved terms stay level, so that a few outliers cannot steer a fit.
EDGE = 4.0
NO_TERMS = Dictionary(())


class AbstractBasis(abc.ABC):
    @abc.abstractmethod
    def __len__(self) -> int:
        """How many curved terms there are."""

    @abc.abstractmethod
    def curved(self, states: np.ndarray) -> np.ndarray:
        """`[window, curved term]`."""

    @abc.abstractmethod
    def curved_slopes(self, table: Lagged, blocks: int) -> np.ndarray:
        """`[block, curved term, cause]`: the derivatives by the newest row, summed over each block's windows."""

    def features(self, table: Lagged, rows: np.ndarray) -> np.ndarray:
        """`[window, term]`: the columns of `table.design`, then the curved terms."""
        states = table.past(rows)
        return np.hstack(
            [table.known.take(rows, axis=0, mode="clip"), states, *([self.curved(states)] if len(self) else [])]
        )

    def slopes(self, table: Lagged, blocks: int) -> np.ndarray:
        """`[block, term, cause]`: the summed derivatives of all `features`."""
        linear = table.counts(blocks)[:, None, None] * np.eye(table.terms, table.size, -table.known.shape[1])
        return np.concatenate([linear, self.curved_slopes(table, blocks)], axis=1) if len(self) else linear


@dataclasses.dataclass(frozen=True, eq=False)
class Polynomials(AbstractBasis):
    dictionary: Dictionary = NO_TERMS  # monomials of degree 2 or more
    low: Any = -EDGE  # a number, or one for each element of the state
    high: Any = EDGE

    @classmethod
    def of_degree(cls, table: Lagged, degree: Any, name: str = "degree") -> "Polynomials":
        """Every monomial of the window up to a degree that the user gave."""
        state, degree = table.lags * table.size, arguments.count(name, degree, most=20)
        terms = Dictionary.polynomial_length(state, degree)
        if degree > 1 and terms > min(MOST_GIVEN_TERMS, len(table) / 2):
            raise InputError(
                f"{name}={degree} with {table.size} variables and lags={table.lags} gives {terms:,} terms. The limit "
                f"is {MOST_GIVEN_TERMS:,}, and half the record's {len(table):,} windows. Lower {name} or lags."
            )
        return cls(_curved(Dictionary.polynomial(state, degree)), -np.inf, np.inf)

    def __len__(self) -> int:
        return len(self.dictionary)

    def __str__(self) -> str:
        if not len(self):
            return "linear terms"
        return f"polynomials up to degree {self.dictionary.degrees.max()}"

    def curved(self, states: np.ndarray) -> np.ndarray:
        return self.dictionary(states.clip(self.low, self.high))

    def curved_slopes(self, table: Lagged, blocks: int) -> np.ndarray:
        monomials: Any = self.dictionary.terms
        factors = [(at, cause) for at, term in enumerate(monomials) for cause in set(term) if cause < table.size]
        lowered = [_without(monomials[at], cause) for at, cause in factors]
        places = {term: at for at, term in enumerate(dict.fromkeys([(), *lowered]))}
        lower = Polynomials(Dictionary(tuple(places)), self.low, self.high)

        def columns(batch: slice) -> tuple[np.ndarray, np.ndarray]:
            states = table.past(table.rows[batch])
            return lower.curved(states), 1.0 * ((self.low < states) & (states < self.high))[:, : table.size]

        sums, slopes = table.sums(columns, blocks, len(lower)), np.zeros((blocks, len(self), table.size))
        for (at, cause), term in zip(factors, lowered, strict=True):
            slopes[:, at, cause] = monomials[at].count(cause) * sums[:, places[term], cause]
        return slopes


def ladder(table: Lagged, first: Dictionary = NO_TERMS, most: float | None = None) -> list[Polynomials]:
    """Bases that each extend the last, from the terms `first` on, with at most `most` curved terms.

    Each degree brings all its monomials if they fit, and otherwise those of the newest row, or plain powers.
    """
    most = len(table) / ROWS_PER_TERM if most is None else most
    rungs = [first]
    for degree, limit in MOST_TERMS.items():
        # Products of two may not crowd out the cubes, which are all that a symmetric system has.
        room = min(most, limit) - table.size * (degree == 2)
        options = (rungs[-1] + option for option in _options(table.size, table.lags, degree))
        if (rung := next((option for option in options if len(rungs[-1]) < len(option) <= room), None)) is not None:
            rungs.append(rung)
    return [Polynomials(rung) for rung in rungs]


@functools.lru_cache(256)
def _options(size: int, lags: int, degree: int) -> list[Dictionary]:
    """The ways to reach a degree, the richest first."""
    counts = (size * lags, size)
    powers = [Dictionary.polynomial(count, degree, mixed=False) for count in counts if degree <= HIGHEST_POWER]
    fits = lambda count: Dictionary.polynomial_length(count, degree) - count - 1 <= MOST_TERMS[degree]
    whole = [Dictionary.polynomial(count, degree) for count in counts if fits(count)]
    return [_curved(option) for option in (*(terms + powers[0] for terms in whole if powers), *whole, *powers)]


def _curved(dictionary: Dictionary) -> Dictionary:
    return dictionary[dictionary.degrees > 1]


def _without(term: tuple[int, ...], factor: int) -> tuple[int, ...]:
    return term[: term.index(factor)] + term[term.index(factor) + 1 :]
