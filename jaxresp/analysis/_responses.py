"""The response of a record: that of its structural model, checked against a direct estimate."""

import dataclasses
from typing import Any

import equinox as eqx
import numpy as np

from .. import arguments
from ..discovery import GraphQuestion, answer
from ..errors import NumericalError
from ..estimators import lifetime
from ..findings import Finding
from ..results import Graph, ModelCheck, Response
from ..series import check_response_size
from ..structural import StructuralModel, Structure, simulated_response
from ._agreement import compare

# Derivatives along chaotic paths scatter. Past this share of the response, the engine's finite kicks take over.
MOST_SAMPLING_ERROR = 0.05
ENLARGEMENTS = 2


def checked_response(
    question: GraphQuestion, horizon: float | None, lags: int | str, by: str, adjust: Any, key: Any
) -> tuple[Graph, Structure, Response, dict[object, Response], ModelCheck]:
    """The one fit, and what is read from it. A model that the direct estimate contradicts is given more lags."""
    wanted = None if horizon is None else arguments.time_grid("horizon", horizon, None, question.series.dt)[0]
    check_response_size(wanted or 1, len(question.series.names))
    question = question.prepared(adjust)
    for attempt in range(ENLARGEMENTS + 1):
        graph, fit = answer(question, lags, by=by, drawn=True, key=key)
        life = lifetime(fit.model.slopes, fit.account.knowledge.driven, fit.rows)
        check = compare(fit, life, lags == "auto", key)
        if check.mismatch is None or lags != "auto" or attempt == ENLARGEMENTS:
            break
        more = check.mismatch.missing_terms() - question.forbidden_lags
        question = dataclasses.replace(question, required_lags=question.required_lags | more)
    model, responses = _response(fit, wanted or check.reach(life), life, wanted is None, key)
    response, direct = check.reported(model)
    findings = (_method(fit), *fit.model.cautions(len(response.curve) - 1), *model.findings, *check.findings)
    errors = {"own past": 1.0, _name(fit.model): fit.relative_error()}
    summary = ModelCheck(errors, _name(fit.model), model, direct, check.mismatch is None)
    return graph, fit, dataclasses.replace(response, findings=findings), responses, summary


def _response(
    fit: Structure, steps: int, life: int, may_shorten: bool, key: Any
) -> tuple[Response, dict[object, Response]]:
    (response, responses), model = simulated_response(fit, steps, life, key), fit.model
    units = model.scaling.scale / model.scaling.scale[:, None]
    error = 0 if response.scatter is None else np.linalg.norm(response.scatter * units)
    if model.curved and not error < MOST_SAMPLING_ERROR * max(np.linalg.norm(response.curve[1:] * units), 1):
        from ._kicks import kick

        starting = lambda label: eqx.tree_at(lambda model: model.record.states, model, model.starts(label))
        response = kick(model, steps, may_shorten, key)
        return response, {label: kick(starting(label), len(response.curve) - 1, False, key) for label in responses}
    if not (np.abs(response.curve) < 1e100).all():
        raise NumericalError("The response overflows: the fit is unstable. Shorten the horizon, or use more rows.")
    return response, responses


def _name(model: StructuralModel) -> str:
    return f"{'nonlinear' if model.curved else 'linear'} {model.kind}"


def _method(fit: Structure) -> Finding:
    model = fit.model
    text = f"The response is that of a {_name(model)} with lags={model.lags}, fitted to {fit.rows:,} rows."
    return Finding("method", text)
