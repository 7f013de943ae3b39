"""What the search for terms tells the estimators that fit polynomials of their own."""

import numpy as np

from ..fitting import Dictionary
from ..series import Scaling, Series
from ._knowledge import Knowledge
from ._search import first_equations, memory_of, search
from ._terms import is_linear
from ._timeline import Timeline, reach_of, thinned

LONGEST_MEMORY = 24
# On a thin attractor, curved terms leave less than this share of each variable's variance.
THIN = 0.01


def curved_terms(series: Series, lags: int | None) -> tuple[Dictionary, int, bool]:
    """The monomials of a window that a prepared record needs, their memory, and whether it lies on a thin attractor."""
    size, others = len(series.names), ~np.eye(len(series.names), dtype=bool)
    knowledge = Knowledge(np.arange(size), np.ones(size, bool), others, others & False, others & False)
    timeline = Timeline.of(
        thinned(series), Scaling.of(series.values), longest := lags or min(reach_of(series, None), LONGEST_MEMORY)
    )
    for reach in sorted({lags or 1, longest}):  # more lags would predict a thin attractor better still, and mislead
        design = timeline.design(reach)
        equations = search(design, knowledge, first_equations(design, knowledge, lags or 1), lags or 1)[1]
        straight = [equation.refit(design, list(filter(is_linear, equation.terms))) for equation in equations]
        curved = any(own.variance < other.variance / 2 for own, other in zip(equations, straight, strict=True))
        if thin := curved and max(equation.variance for equation in equations) < THIN:
            break
    monomials = set()
    for term in (term for equation in equations for term in equation.terms if not is_linear(term)):
        places = sorted((factor.lag - 1) * size + factor.variable for factor in term)
        monomials |= {tuple(places * power) for power in ((2, 3) if len(term) == 1 else (1,))}
    return Dictionary(tuple(sorted(monomials))), lags or memory_of(equations), thin
