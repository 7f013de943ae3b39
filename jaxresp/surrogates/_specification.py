"""What every surrogate first reads from a record: what to take out of it, its kind, and its lag order."""

import contextlib
from collections.abc import Iterable

import numpy as np
from scipy.special import chdtri

from ..arguments import Adjust
from ..errors import InputError
from ..fitting import Dictionary, choose_lags
from ..preparation import prepare
from ..preparation._options import NOTHING, Steps, steps_of
from ..series import Scaling, Series
from ._kind import NO_TERMS, PolynomialFit, choose_problem
from ._problem import FieldProblem
from ._sensor_noise import noise_free
from ._stencils import roughness

# A record counts as deterministic while noise is under this share of each variable's variance. A cycle in more noise
# is taken for a season, since an undamped oscillation that is seen through noise cannot be told from one.
DETERMINISTIC = 0.03
# The level of the test that a baseline explains more than the system's own terms do.
LEVEL = 1e-3


def specify(
    series: Series, lags: int | str, inputs: Iterable[str], kind: str, adjust: Adjust, extra: Dictionary = NO_TERMS
) -> tuple[Series, FieldProblem]:
    """The record to fit, and its equations. With `lags="auto"`, a flow or an SDE has one lag."""
    inputs, automatic = [inputs] if isinstance(inputs, str) else list(inputs), isinstance(lags, str) and lags == "auto"
    first = 1 if automatic else lags
    problem = choose_problem(series, first, inputs, kind, extra)
    if (fitted := adjusted(series, inputs, adjust, kind, problem.kind)) is not series:
        problem = choose_problem(fitted, first, inputs, kind, extra)
    if automatic and problem.kind == "map" and (order := _lag_order(fitted, problem, kind, extra)) > 1:
        problem = choose_problem(fitted, order, inputs, "map")
    return fitted, problem


def adjusted(series: Series, inputs: Iterable[str], adjust: Adjust, kind: str = "auto", found: str = "") -> Series:
    """The anomalies from `prepare`, or by default the record itself if what that would take out is the system's own.

    `kind` is the one that was asked for, and `found` the one that the record was taken for, if that is known.
    """
    inputs = [inputs] if isinstance(inputs, str) else list(inputs)
    automatic = (steps := steps_of(adjust)) == Steps()
    if steps == NOTHING or (automatic and series.prepared):
        return series
    if automatic and (kind == "flow" or (found == "flow" and _is_quiet(series))):
        return series
    anomalies = prepare(series, inputs=inputs, adjust=adjust)
    if not automatic:
        return anomalies
    if not anomalies.regressors.shape[1] and np.array_equal(anomalies.values, series.values, equal_nan=True):
        return series
    with contextlib.suppress(InputError):  # too few rows to compare the two
        if _is_intrinsic(series, anomalies, inputs):
            return series
    return anomalies


def _is_intrinsic(series: Series, anomalies: Series, inputs: list[str]) -> bool:
    """Whether the record is deterministic, or a polynomial map fits it about as well as it does the anomalies."""
    raw, rest = (PolynomialFit.of_map(own, 1, inputs) for own in (series, anomalies))
    driven = raw.problem.record.driven
    shares = (rest.problem.record.scaling.scale / raw.problem.record.scaling.scale)[driven] ** 2
    if noise_free(np.minimum(raw.variances, shares * rest.variances) ** 0.5).all():
        return True
    if not inputs and _is_quiet(series) and choose_problem(series, curved=True).kind == "flow":
        return True
    # A periodic orbit leaves nothing but the sensors' white noise or, if it is curved, its highest harmonics.
    white, faint = (rest.variances > 1 - DETERMINISTIC).all(), (shares < DETERMINISTIC**2).all() and raw.is_curved
    if (shares < DETERMINISTIC).all() and (white or faint):
        return True
    # A likelihood-ratio test. The means of runs, and those of their times, are not among the regressors.
    runs, terms = len(np.unique(series.trajectory)), anomalies.regressors.shape[1]
    evoked = not terms and any(getattr(finding, "code", "") == "evoked" for finding in anomalies.findings)
    degrees = driven.sum() * (terms + runs + evoked * len(series) / runs)
    return raw.problem.record.rows * (raw.bic - rest.bic) < chdtri(degrees, LEVEL)


def _is_quiet(series: Series) -> bool:
    """Whether sensor noise is slight. A fourth difference has 70 times the variance of white noise."""
    return bool((roughness(series, Scaling.of(series.values).apply(series.values), 4) / 70 < DETERMINISTIC).all())


def _lag_order(series: Series, problem: FieldProblem, kind: str, extra: Dictionary) -> int:
    """The order of the best vector autoregression, if a polynomial map needs those lags too (by BIC), or else 1."""
    inputs = problem.record.inputs
    if (order := choose_lags(series, inputs=inputs)) == 1:
        return 1
    short = PolynomialFit.of_map(series, 1, inputs, extra)
    # Further lags predict a thin attractor better still, but give the wrong response off it.
    if not inputs and (short.variances < DETERMINISTIC).all() and short.is_curved:
        return 1
    if kind == "map" and choose_problem(series, 1, inputs, extra=extra).kind != "map":
        return 1
    long = PolynomialFit.of_map(series, order, inputs, extra)
    return order if long.bic < short.bic and long.has_memory else 1
