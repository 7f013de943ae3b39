"""`analyze`: from a record to its graph and its responses."""

from collections.abc import Iterable
from typing import Any

from ..discovery import GraphQuestion, Links
from ..errors import InputError
from ..findings import Finding
from ..preparation import Field
from ..series import By, Series, screen, with_labels
from ._analysis import Analysis
from ._hidden_states import with_hidden_states
from ._responses import checked_response


def analyze(
    series: Any,
    *,
    horizon: float | None = None,
    lags: int | str = "auto",
    inputs: Iterable[str] = (),
    require: Links = (),
    forbid: Links = (),
    by: By = "auto",
    fdr: float = 0.05,
    adjust: Any = "auto",
    modes: int | None = None,
    key: Any = None,
) -> Analysis:
    """Find what drives what in a record, how strongly, how late, and how sure that is.

    One structural model is fitted, as in `discover`, and the graph and the impulse responses are both read from its
    posterior. Trends, shifts, cycles, evoked signals and random walks are allowed for.

    Args:
        series: A `Series` or a `Field`, or anything that makes one.
        horizon: The last lag of the responses, in the unit of `dt`. By default, long enough for them to die away.
        lags: Rows of memory. By default they are learned from the record, up to 64.
        inputs: The variables that are set from outside, which nothing causes.
        require: Links `(cause, effect)` or `(cause, effect, lag)` known to exist, with the lag in units of `dt`.
        forbid: Links that are known not to. Both bind the graph, the model and the response.
        by: What the dynamics may vary with: "month", "none", a column's name, or one label for each row or run.
            "auto" is "month" for a record with dates that spans three years. A label applies to the effect's row.
        fdr: The expected share of false links among those found.
        adjust: "auto", "none", or steps to override such as `{"trend": 2, "cycles": [12]}`, as in `prepare`.
        modes: For a gridded record, how many modes to reduce it to. A `Field` offers more choices.
        key: A JAX key or an integer seed.

    Returns:
        The `Analysis`: its graph, response and model, and `findings` that name each step and each caution.
    """
    field, series, named = _reduced(series, modes, by)
    inputs, known = [inputs] if isinstance(inputs, str) else list(inputs), {"require": [*require], "forbid": [*forbid]}
    question = GraphQuestion.of(series, fdr, inputs, None, None, known["require"], known["forbid"], by_lag=True)
    graph, fit, response, responses, check = checked_response(
        question.about(screen(series)), horizon, lags, named, adjust, key
    )
    findings = dict.fromkeys([*graph.findings, *response.findings[1:]])
    if named not in ("auto", "none") and not responses:
        findings[Finding("constant", f"Nothing was found to vary with the {named}, so one response serves.")] = None
    settings = {
        "horizon": float(response.lags[-1]),
        "lags": lags,
        "inputs": inputs,
        "fdr": fdr,
        "adjust": adjust,
        "key": key,
    }
    settings |= {name: value for name, value in (known | {"modes": modes}).items() if value}
    settings |= {} if named == "auto" else {"by": named}
    analysis = Analysis(
        fit.series, graph, response, fit.model, tuple(findings), settings, field, check, None, responses
    )
    bound = lags != "auto" or any(known.values()) or responses  # hidden states have no lags, links or labels
    return analysis if bound else with_hidden_states(analysis, inputs, horizon is None, key)


def _reduced(data: Any, modes: int | None, by: By) -> tuple[Field | None, Series, str]:
    """The field, if the data are one, the variables to analyse, and the name of what they may vary with."""
    series, named = with_labels(data, by)
    field = data if isinstance(data, Field) else None
    if series.field is not None:
        field = Field(series, modes=modes)
        series = field.series.replace(labels=series.labels)
    elif modes is not None:
        raise InputError(f"modes reduces a gridded record, but this is already a {field or series}.")
    return field, series, named
