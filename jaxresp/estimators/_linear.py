"""`linear_response`: the response of the best linear description of a record."""

from collections.abc import Iterable, Mapping

import jax
import jax.core
import numpy as np

from .. import arguments
from ..arguments import Adjust, Key
from ..arrays import Array
from ..errors import InputError
from ..fitting import LinearFit, LinearProblem, Penalty, covariance_root, draw_count, fit_linear, impulse_response
from ..results import Response
from ..series import Series, SeriesLike
from ._bases import Polynomials
from ._curves import assemble, block_count, cautioned, record_of, steps_to, with_inputs_held
from ._direct import direct_curves, from_lag_zero, reachable
from ._instrument import instrumented_response


def linear_response(
    series: SeriesLike,
    horizon: float | None = None,
    *,
    lags: int | str = "auto",
    method: str = "markov",
    inputs: Iterable[str] = (),
    ridge: float | str | None = None,
    lasso: float | str | None = None,
    orthogonal: bool = False,
    instrument: Mapping[str, str] | None = None,
    draws: int | None = None,
    adjust: Adjust = "auto",
    key: Key = None,
) -> Response:
    """The linear response of a record: `A**t` for a fitted matrix `A`, or `C(t) C(0)**-1` at each lag.

    Args:
        series: A `Series`, or anything that makes one. Under `jit`, `grad` or `vmap` it is an array `[row, variable]`.
        horizon: The last lag, in the unit of `dt`. By default, long enough for the response to die away.
        lags: Rows of memory. By default they are chosen on held-out data, and a ridge is added if rows are scarce.
        method: "markov" takes powers of the one-step fit, and is the more precise. "direct" regresses each lag by
            itself, and survives hidden variables and memory beyond `lags`. With an instrument, "proxy" is the plain
            proxy SVAR, whose bands are narrower, but hold only if the variables' errors reveal the shock.
        inputs: The variables that are set from outside. A kick to one lasts one row.
        ridge: A penalty on the squares of the standardised coefficients, or "auto" to cross-validate one.
        lasso: The same, on their absolute values.
        orthogonal: In place of unit kicks, use uncorrelated shocks of one standard deviation. Each moves its own
            variable and those in later columns at once.
        instrument: `{cause: column}`, where the column moves with that cause's own shock, in the same row, and with no
            other. It is no variable, and may be missing. The result has just that cause, with Anderson-Rubin bands.
        draws: Bootstrap refits for the bands. By default 1,000, or fewer for a large response. The direct method
            needs them only with a penalty.
        adjust: What to allow for among trends, cycles and unit roots, as in `prepare`. "none" fits the record as it is.
        key: A JAX key or an integer seed.
    """
    direct = arguments.choice("method", method, ("markov", "direct", *["proxy"] * bool(instrument))) == "direct"
    if instrument is not None:
        if orthogonal or ridge is not None or lasso is not None or isinstance(series, jax.core.Tracer):
            raise InputError("An instrument goes with neither orthogonal=, ridge=, lasso= nor a traced record.")
        return instrumented_response(series, instrument, horizon, lags, method, inputs, draws, adjust, key)
    if isinstance(series, jax.core.Tracer):
        if direct or horizon is None or isinstance(lags, str) or lasso is not None or isinstance(ridge, str):
            raise InputError("A traced record needs numbers for horizon and lags, the markov method and a fixed ridge.")
        return _traced(series, horizon, lags, inputs, Penalty.of(ridge, None), orthogonal, draws, key)
    series, inputs = record_of(series, horizon, adjust, inputs)
    # One lag more than is needed keeps the direct errors valid for persistent series.
    problem = LinearProblem.of(series, lags, inputs, Penalty.of(ridge, lasso), spare=direct)
    table, steps = problem.table, steps_to(horizon, series, problem)
    if not direct:
        recursions, fit = problem.fit(draw_count(draws, table, steps), key)
        return markov_response(cautioned(series, recursions[0], steps), problem, recursions, fit, steps, orthogonal)
    terms = table.terms if problem.penalty.plain else table.known.shape[1]
    steps = reachable(table, terms, steps, horizon is None, series.dt)
    series, draws = cautioned(series, problem.fit(0, None)[0][0], steps), draw_count(draws, table, steps)
    if problem.penalty.plain:
        curves, noise = direct_curves(table, steps, Polynomials()), _noise_by_blocks(problem) if orthogonal else None
        how = "least squares at each lag"
    else:
        curves, first = _penalised_curves(problem, steps, draws, key)
        noise, how = first.covariances, f"a regression at each lag ({first.penalty} at the first)"
    curves = with_inputs_held(curves, problem.driven)
    if orthogonal:
        curves = curves @ covariance_root(np.asarray(noise))[:, None]
    drawn = not problem.penalty.plain
    return assemble(series, table, curves, "direct", how, drawn=drawn, inputs=inputs, shocks=orthogonal)


def _traced(
    values: Array,
    horizon: float,
    lags: int,
    inputs: Iterable[str],
    penalty: Penalty,
    orthogonal: bool,
    draws: int | None,
    key: Key,
) -> Response:
    """The same fit in JAX. Nothing can be read from the values, so they are taken as they are, as one complete run."""
    if values.ndim != 2:
        raise InputError(f"A traced record must be [row, variable], but its shape is {values.shape}.")
    series = Series(np.zeros(values.shape))
    problem = LinearProblem.of(series, lags, inputs, penalty)
    if len(problem.table) < 2 * problem.table.terms and not penalty.plain:
        raise InputError(
            f"A traced record with a ridge needs {2 * problem.table.terms} windows, not {len(problem.table)}."
        )
    problem, steps = problem._replace(table=problem.table.holding(values)), steps_to(horizon, series, problem)
    with jax.default_matmul_precision("highest"):
        return markov_response(
            series, problem, *problem.fit(draw_count(draws, problem.table, steps), key), steps, orthogonal
        )


def markov_response(
    series: Series, problem: LinearProblem, recursions: np.ndarray, fit: LinearFit, steps: int, orthogonal: bool = False
) -> Response:
    curves = impulse_response(recursions, steps)
    if orthogonal:
        curves = curves @ covariance_root(fit.covariances)[:, None]
    how = f"powers of a linear fit ({fit.penalty})"
    return assemble(series, problem.table, curves, "markov", how, drawn=True, inputs=problem.inputs, shocks=orthogonal)


def _penalised_curves(problem: LinearProblem, steps: int, draws: int, key: Key) -> tuple[np.ndarray, LinearFit]:
    """The curves, and the first lag's fit. The lags share their multipliers, so that sums over lags have true bands."""
    table, known, blocks = problem.table, problem.table.known.shape[1], block_count(problem.table)
    curves, reach, first = [], table.reach, None
    for lag in range(steps):
        fit = fit_linear(table.where(reach > lag), problem.penalty, draws, key, lag, blocks)
        curves.append(
            np.concatenate([fit.coefficients[None], fit.draws])[:, known : known + table.size].swapaxes(1, 2).copy()
        )
        first = first or fit
    assert first is not None
    return from_lag_zero(np.stack(curves, axis=1)), first


def _noise_by_blocks(problem: LinearProblem) -> np.ndarray:
    """`[1 + block, variable, variable]`: the residuals' covariance, and it plus each block's share of its error."""
    table, fit = problem.table, problem.fit(0, None)[1]

    def residuals(batch: slice) -> tuple[np.ndarray, np.ndarray]:
        errors = table.values[table.rows[batch]] - table.design(table.rows[batch]) @ fit.coefficients
        return errors, errors

    parts = table.sums(residuals, block_count(table), table.terms) / (len(table) - table.terms)
    return np.concatenate([fit.covariances, fit.covariances + parts - parts.mean(axis=0)])
