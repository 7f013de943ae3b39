"""The terms of the structural equations, and how likely each is before the record is seen."""

import functools
import math
from typing import NamedTuple

from ..arrays import Array, namespace

# Functions of a variable in standard units, each with its prior probability of being a term of a link.
SHAPES = (
    (lambda xp, x: x, 0.6),
    (lambda xp, x: x * x / (1 + x * x / 8), 0.15),  # a square that levels off, so that outliers cannot steer it
    (lambda xp, x: xp.tanh(2 * x), 0.02),
    (lambda xp, x: xp.cos(3 * x), 0.01),
    (lambda xp, x: xp.sin(3 * x), 0.01),
    # The rest are tried only for a variable that an equation already has.
    (lambda xp, x: xp.sqrt(x * x + 0.01), 0.01),
    (lambda xp, x: xp.exp(-2 * x * x), 0.005),
    (lambda xp, x: xp.tanh(x), 0.005),
    (lambda xp, x: xp.tanh(6 * x), 0.005),
    (lambda xp, x: xp.tanh(2 * x - 2), 0.005),
    (lambda xp, x: xp.tanh(2 * x + 2), 0.005),
)
LINEAR, EVEN, SCREENED = 0, 1, 5
PRODUCT = 0.03  # the prior probability of a product of two factors, and the ratio for each further one
MOST_FACTORS = 5
VARYING = 0.1  # the ratio for a product with a function of the context, where some other term varies


class Factor(NamedTuple):
    """A function of one variable, some rows before the effect."""

    variable: int
    lag: int
    shape: int = LINEAR
    function: int = 0  # from 1 on, the function of the season or regime that multiplies it

    def of(self, values: Array) -> Array:
        return shaped(self.shape, values)


# A product of factors, in sorted order.
Term = tuple[Factor, ...]


def shaped(shape: int, values: Array) -> Array:
    return SHAPES[shape][0](namespace(values), values)


def linear(variable: int, lag: int) -> Term:
    return (Factor(int(variable), int(lag)),)


def is_linear(term: Term) -> bool:
    return len(term) == 1 and term[0].shape == LINEAR and not varies(term)


def varies(term: Term) -> bool:
    return term[0].function > 0


def varied(term: Term, count: int) -> list[Term]:
    """The products of a term with the first functions of the context."""
    return [(term[0]._replace(function=at + 1), *term[1:]) for at in range(count)]


def depth(term: Term) -> int:
    return max(factor.lag for factor in term)


def lag_weight(lag: int) -> float:
    """How much less likely a term is than at lag 1. The inverse square has a finite sum, however far a search goes."""
    return 1.0 if lag <= 1 else 0.8 / lag**2


@functools.lru_cache(2**16)
def prior(term: Term) -> float:
    """The probability of a term, given that its variables are linked to the effect."""
    lags = math.prod(lag_weight(lag) for _, lag in {factor[:2] for factor in term})
    lags *= VARYING if varies(term) else 1
    return lags * (SHAPES[term[0].shape][1] if len(term) == 1 else PRODUCT * (3 * PRODUCT) ** (len(term) - 2))


def neighbours(terms: list[Term], reach: int) -> list[Term]:
    """What an equation with these terms may also need: their other shapes and next lags, and their products."""
    used = list(dict.fromkeys(Factor(*factor[:2]) for term in terms for factor in term))
    shapes = [(factor._replace(shape=shape),) for factor in used for shape in range(len(SHAPES))]
    lags = [linear(at, lag + step) for at, lag, *_ in used for step in (-1, 1) if 1 <= lag + step <= reach]
    bases = [(factor,) for factor in used] + [(factor, factor) for factor in used]
    bases += [term for term in terms if 1 < len(term) < MOST_FACTORS and not varies(term)]
    # A product never mixes the present with the past, so that a push can be passed on within its own row.
    products = [(*base, factor) for base in bases for factor in used if (factor.lag == 0) == (base[0].lag == 0)]
    return list(dict.fromkeys([*shapes, *lags, *(tuple(sorted(term)) for term in products)]))
