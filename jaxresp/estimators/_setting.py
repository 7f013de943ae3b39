"""The windows and the horizon for an estimator that allows for curves."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..arguments import Adjust
from ..errors import InputError
from ..fitting import Dictionary, LinearProblem, Penalty
from ..results import Response
from ..series import Lagged, Series, SeriesLike
from ..structural import curved_terms
from ._bases import NO_TERMS
from ._curves import assemble, cautioned, record_of, steps_to, with_inputs_held
from ._direct import SPARE_ROWS


class EstimatorSetup(NamedTuple):
    series: Series
    problem: LinearProblem
    table: Lagged
    steps: int
    terms: Dictionary  # the curved terms that the record clearly has

    @classmethod
    def of(
        cls,
        data: SeriesLike,
        horizon: float | None,
        lags: int | str,
        degree: int | str,
        inputs: Iterable[str],
        adjust: Adjust,
    ) -> "EstimatorSetup":
        series, inputs = record_of(data, horizon, adjust, inputs)
        problem = LinearProblem.of(series, lags, inputs, Penalty())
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

    def response(self, curves: np.ndarray, method: str, how: str) -> Response:
        """The `Response` of these curves, to a push after which the inputs keep their course."""
        curves = with_inputs_held(curves, self.problem.driven)
        return assemble(self.series, self.table, curves, method, how, inputs=self.problem.inputs)
