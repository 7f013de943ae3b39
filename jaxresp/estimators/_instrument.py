"""Impulse responses that are identified by an instrument: a column that moves with one cause's own shock alone.

A shock's impact is `E[u z] / E[u_cause z]`, for the errors `u` of a vector autoregression and the instrument `z`. A
proxy SVAR (Stock and Watson 2012; Mertens and Ravn 2013) carries it on by the autoregression of the variables. That is
wrong unless their errors reveal the shock, which a hidden driver can prevent. With the instrument's own lags in the
autoregression it stays right (Plagborg-Møller and Wolf 2021), at the price of wider bands.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from .. import arguments
from ..arguments import Adjust, Key
from ..dynamics import numpy_generator
from ..errors import InputError
from ..findings import Finding
from ..fitting import (
    FEWEST_DRAWS,
    LinearProblem,
    Penalty,
    draw_count,
    impulse_response,
    least_squares,
    student_multipliers,
)
from ..results import Response
from ..series import Lagged, Series, SeriesLike, as_series, windows
from ._bases import Polynomials
from ._curves import assemble, cautioned, record_of, steps_to, with_inputs_held
from ._direct import direct_curves, reachable

# Staiger and Stock's rule for a first stage, and the level of the test that the instrument's lags add nothing.
WEAK, INVERTIBLE = 10, 0.05
FEWEST_VALUES = 12


class FirstStage(NamedTuple):
    """The regression of the cause's one-step error on the instrument."""

    f: float
    robust_f: float
    rows: int

    @classmethod
    def of(cls, errors: np.ndarray, instrument: np.ndarray) -> "FirstStage":
        seen = ~np.isnan(instrument)
        centred, rows = instrument[seen] - instrument[seen].mean(), int(seen.sum())
        fit = least_squares(np.column_stack([np.ones(rows), centred]), errors[seen, None])
        squares, score = fit.residuals[:, 0] ** 2 * rows / (rows - 2), centred @ errors[seen]
        return cls(score**2 / (centred @ centred * squares.mean()), score**2 / (centred**2 @ squares), rows)


class Identified(NamedTuple):
    """One cause's response, in standard units."""

    numerators: np.ndarray  # [1 + draw, lag, effect]: over the cause's own at lag 0, they are the response
    value: np.ndarray  # [lag, effect]
    findings: list[Finding]
    f: float


def instrumented_response(
    data: SeriesLike,
    instruments: Mapping[str, str],
    horizon: float | None,
    lags: int | str,
    method: str,
    inputs: Iterable[str],
    draws: int | None,
    adjust: Adjust,
    key: Key,
) -> Response:
    """`linear_response(instrument=)`. Each cause is identified by its own instrument."""
    whole = _checked(as_series(data), instruments)
    variables = whole.select(name for name in whole.names if name not in instruments.values())
    series, inputs = record_of(variables, horizon, adjust, inputs)
    causes = arguments.positions("instrument", instruments, series.names)
    columns = [whole.select(column) for column in instruments.values()]
    if lags == "auto":
        lags = max(_problem(_joined(series, own), lags, inputs).table.lags for own in columns)
    problem = _problem(series, lags, inputs)
    steps = steps_to(horizon, series, problem)
    if method == "direct":
        steps = reachable(problem.table, problem.table.terms + problem.table.lags, steps, horizon is None, series.dt)
    if (draws := draw_count(draws, problem.table, steps)) < FEWEST_DRAWS:
        raise InputError(f"The bands of an instrument need at least {FEWEST_DRAWS} draws.")
    found = [
        _identified(series, problem, cause, column, method, steps, draws, key)
        for cause, column in zip(causes, columns, strict=True)
    ]
    curves, first_stage = np.zeros((1 + draws, steps + 1, *[len(series.names)] * 2)), []
    for cause, (numerators, value, *_) in zip(causes, found, strict=True):
        below = numerators[:, 0, cause, None, None]
        curves[..., cause] = np.concatenate([value[None], value + (numerators - value * below)[1:] / below[0]])
        first_stage.append(below[1:, 0, 0] / below[0, 0, 0])
    series = cautioned(series, problem.fit(0, None)[0][0], steps)
    how = "an instrumented regression at each lag" if method == "direct" else "an instrumented vector autoregression"
    response = assemble(series, problem.table, curves, method, how, drawn=True, inputs=inputs)
    return dataclasses.replace(
        response.select(causes=list(instruments)),
        first_stage=np.transpose(first_stage),
        first_stage_f=np.array([own.f for own in found]),
        findings=(*response.findings, *(finding for own in found for finding in own.findings)),
    )


def _identified(
    series: Series, problem: LinearProblem, cause: int, column: Series, method: str, steps: int, draws: int, key: Key
) -> Identified:
    table, names, values = problem.table, (series.names[cause], column.names[0]), column.values[:, 0]
    if (seen := ~np.isnan(values[table.rows])).sum() < FEWEST_VALUES or np.ptp(values[table.rows][seen]) == 0:
        raise InputError(f"The instrument {names[1]!r} must vary over at least {FEWEST_VALUES} of the fitted rows.")
    joined, plain = _joined(series, column), windows(series, table.lags)
    wider, errors = windows(joined, table.lags), least_squares(plain.design, plain.now).residuals
    stage = FirstStage.of(errors[:, cause], values[table.rows])
    findings = _strength(stage, FirstStage.of(errors[1:, cause], values[table.rows[1:] - 1]), names)
    external = _numerators(problem, wider.now[:, -1], False, steps, draws * (method == "proxy"), key)
    value = external[0] / external[0, 0, cause]
    chance = _invertibility(errors[:, problem.driven], least_squares(wider.design, wider.now).residuals, problem)
    if chance < INVERTIBLE and method != "direct":
        outcome = "This response may be biased: leave out method=" if method == "proxy" else "They are allowed for"
        text = (
            f"Earlier values of {names[1]!r} help to predict the variables (p = {chance:.1g}), so their own errors "
            f"do not reveal its shock, as under a hidden driver. {outcome}."
        )
        findings.append(Finding("not_invertible", text, names))
    if method == "proxy":
        return Identified(external, value, findings, stage.f)
    inner = _problem(joined, table.lags, problem.inputs)
    internal = _numerators(inner, wider.now[:, -1], method == "direct", steps, draws, key)
    # An instrument with a memory pushes again in later rows. Take that away, to leave the effect of one push.
    courses = internal[..., -1] / internal[:, :1, -1]
    for lag in range(1, steps + 1):
        internal[:, lag:] -= courses[:, 1 : steps + 2 - lag, None] * internal[:, None, lag - 1]
    if method == "direct" or chance < INVERTIBLE:
        value = internal[0, :, :-1] / internal[0, 0, cause]
    return Identified(internal[..., :-1], value, findings, stage.f)


def _numerators(
    problem: LinearProblem, instrument: np.ndarray, direct: bool, steps: int, draws: int, key: Key
) -> np.ndarray:
    """`[1 + draw, lag, effect]`: the covariance of later rows with the instrument's news, and its wild bootstrap."""
    table = problem.table
    if direct:
        curves = with_inputs_held(direct_curves(table, steps, Polynomials()), problem.driven)
        multipliers = student_multipliers(numpy_generator(key), draws, len(curves) - 1, len(table))
        curves = curves[0] + np.tensordot(np.pad(multipliers, [(1, 0), (0, 0)]), curves[1:] - curves[0], 1)
    else:
        recursions, fit = problem.fit(draws, key)
        curves, multipliers = impulse_response(recursions, steps), fit.multipliers
    impacts = _impacts(table, instrument, multipliers) * problem.driven
    return (curves @ impacts[:, None, :, None])[..., 0]


def _impacts(table: Lagged, instrument: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    """`[1 + draw, variable]`: the covariance of the errors with the instrument, under the multipliers of blocks."""
    fit = least_squares(table.design(table.rows), np.column_stack([table.values[table.rows], instrument]))
    leverage = np.einsum("rt,rt->r", fit.design @ fit.inverse, fit.design).clip(0, 1 - 1e-6)[:, None]
    products = fit.residuals[:, :-1] * fit.residuals[:, -1:]
    scores = (products - products.mean(axis=0)) / np.sqrt(1 - leverage)
    blocks = np.add.reduceat(scores, np.append(0, table.counts(multipliers.shape[1]).cumsum()[:-1]))
    return products.mean(axis=0) + np.pad(multipliers, [(1, 0), (0, 0)]) @ blocks / len(table)


def _invertibility(errors: np.ndarray, wider: np.ndarray, problem: LinearProblem) -> float:
    """The p-value of a likelihood-ratio test that the instrument Granger-causes no variable (Stock and Watson 2018)."""
    table, volume = problem.table, lambda own: np.linalg.slogdet(own.T @ own)[1]
    gain = volume(errors) - volume(wider[:, :-1][:, problem.driven])
    return float(chdtrc(table.lags * errors.shape[1], (len(table) - table.terms - table.lags) * gain))


def _strength(stage: FirstStage, later: FirstStage, names: tuple[str, str]) -> list[Finding]:
    text = (
        f"The first stage of {names[1]!r} for {names[0]!r} has F = {stage.f:.2f} (robust F = {stage.robust_f:.2f}), "
        f"on {stage.rows:,} rows."
    )
    if stage.robust_f >= WEAK:
        return [Finding("first_stage", text, names)]
    weak = f"{names[1]!r} is a weak instrument. Rely on the bands, which allow for that and may be infinite."
    if later.robust_f >= WEAK:
        weak += f" It moves {names[0]!r} one row later (F = {later.f:.2f}), so shift it down by a row."
    return [Finding("first_stage", text, names), Finding("weak_instrument", weak, names)]


def _problem(series: Series, lags: int | str, inputs: Iterable[str]) -> LinearProblem:
    return LinearProblem.of(series, lags, inputs, Penalty(), spare=True)


def _joined(series: Series, column: Series) -> Series:
    """With the instrument as the last variable. Where it is missing it has its mean, and so says nothing."""
    values = np.nan_to_num(column.values - np.nanmean(column.values))
    return series.replace(values=np.hstack([series.values, values]), names=series.names + column.names)


def _checked(series: Series, instruments: Mapping[str, str]) -> Series:
    if not isinstance(instruments, Mapping) or not instruments:
        raise InputError(f"instrument must map a cause to a column, as in {{'rate': 'surprise'}}, not {instruments!r}.")
    arguments.positions("instrument", [*instruments, *instruments.values()], series.names)
    for name in instruments.values():
        if np.isnan(series.select(name).values).all():
            raise InputError(f"The instrument {name!r} has no values.")
    return series
