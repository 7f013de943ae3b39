"""The windows and the horizon for an estimator that allows for curves."""

from typing import Any, NamedTuple

from ..errors import InputError
from ..fitting import Dictionary, LinearProblem, Penalty
from ..series import Lagged, Series
from ..structural import curved_terms
from ._bases import NO_TERMS
from ._curves import cautioned, record_of, steps_to
from ._direct import SPARE_ROWS


class Setting(NamedTuple):
    series: Series
    problem: LinearProblem
    table: Lagged
    steps: int
    terms: Dictionary  # the curved terms that the record clearly has

    @classmethod
    def of(cls, data: Any, horizon: float | None, lags: int | str, degree: int | str, adjust: Any) -> "Setting":
        series, _ = record_of(data, horizon, adjust)
        problem = LinearProblem.of(series, lags, (), Penalty())
        steps, memory, terms = steps_to(horizon, series, problem), problem.table.lags, NO_TERMS
        if "auto" in (lags, degree):
            terms, needed, thin = curved_terms(series, None if lags == "auto" else memory)
            memory = needed if len(terms) else memory
            if thin and degree == "auto":
                raise InputError(
                    "This record has next to no noise, so it does not show what happens off its attractor, and no "
                    "direct estimate applies. Use jaxresp.analyze, or jaxresp.response on a fitted SINDy."
                )
        series = cautioned(series, problem.fit(0, None)[0][0], steps)
        linear_terms = memory * len(series.names) + series.regressors.shape[1] + 1
        return cls(series, problem, Lagged.of(series, memory, least=2 * linear_terms + SPARE_ROWS), steps, terms)
