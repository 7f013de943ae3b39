"""What the estimators share: their record, their horizon, and the way from curves to a `Response`.

Curves are `[1 + replicate, lag, effect, cause]` in standard units: the estimate, and then either draws of it or,
for each block of rows, the estimate plus that block's share of its error.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import arguments
from ..arguments import Adjust
from ..errors import NumericalError
from ..findings import Finding
from ..fitting import LinearProblem, impulse_response, instability, spread_of
from ..preparation import prepare
from ..results import ORTHOGONAL, Response
from ..series import Lagged, Series, SeriesLike, as_series, check_response_size, usable

SHORTEST_HORIZON, LONGEST_HORIZON, LONGEST_WITH_INPUTS = 10, 400, 1000
MOST_VALUES = 2**18
DIED_AWAY = 0.01
BLOCKS = 32


def record_of(
    data: SeriesLike, horizon: float | None, adjust: Adjust, inputs: Iterable[str] = ()
) -> tuple[Series, tuple[str, ...]]:
    """The prepared record and its inputs. A horizon past the limit is refused before any work."""
    series = as_series(data)
    steps = 1 if horizon is None else arguments.time_grid("horizon", horizon, None, series.dt)[0]
    check_response_size(steps, len(series.names))
    series = series if series.prepared else usable(series)
    inputs = tuple(series.names[at] for at in arguments.positions("inputs", inputs, series.names))
    return prepare(series, inputs=inputs, adjust=adjust), inputs


def block_count(table: Lagged) -> int:
    return max(2, min(BLOCKS, len(table) // 4))


def steps_to(horizon: Any, series: Series, problem: LinearProblem) -> int:
    """The horizon in rows. By default it is where the linear response has died away."""
    steps = linear_lifetime(problem) if horizon is None else arguments.time_grid("horizon", horizon, None, series.dt)[0]
    check_response_size(steps, len(series.names))
    return steps


def cautioned(series: Series, recursion: np.ndarray, steps: int) -> Series:
    """The record, with a finding if its linear fit is unstable."""
    return series.replace(findings=(*series.findings, *instability(recursion, steps)))


def linear_lifetime(problem: LinearProblem) -> int:
    return lifetime(problem.fit(0, None)[0][0], problem.driven, len(problem.table))


def lifetime(recursion: np.ndarray, driven: np.ndarray, rows: int) -> int:
    """The rows in which the response of `recursion[variable, state]` dies away, as far as a record can show."""
    outside = ~driven
    longest = LONGEST_WITH_INPUTS if outside.any() else LONGEST_HORIZON
    longest = max(SHORTEST_HORIZON, min(longest, rows // 4, MOST_VALUES // len(driven) ** 2))
    sizes = np.abs(impulse_response(recursion, longest)[1:]).max(axis=1)
    # What matters of an input is mostly its summed effect, which a faint tail can carry.
    alive = np.flatnonzero((sizes > np.where(outside, DIED_AWAY / 10 * sizes.max(axis=0), DIED_AWAY)).any(axis=1))
    tame = np.append((sizes < 1e6).all(axis=1), False).argmin()
    return int(max(1, min(tame, max(SHORTEST_HORIZON, alive[-1] + 2 if len(alive) else 0))))


def all_then_without_each(blocks: np.ndarray) -> np.ndarray:
    whole = blocks.sum(axis=0, keepdims=True)
    return np.concatenate([whole, whole - blocks])


def jackknife(fits: np.ndarray) -> np.ndarray:
    """Curves, from the estimate with all windows and those without each block."""
    with np.errstate(all="ignore"):
        errors = (fits[1:].mean(axis=0) - fits[1:]) * np.sqrt(1 - 1 / (len(fits) - 1))
        return np.concatenate([fits[:1], fits[0] + errors])


def with_bias(curves: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Count a possible bias as one more share of the error."""
    return np.concatenate([curves, (curves[0] + bias)[None]])


def with_inputs_held(curves: np.ndarray, driven: np.ndarray) -> np.ndarray:
    """In a record an input goes on after a push. Take away the effects of that, lag by lag, to leave one row's."""
    if driven.all():
        return curves
    held, courses = curves.copy(), curves[:, :, ~driven]
    with np.errstate(all="ignore"):
        for lag in range(1, curves.shape[1]):
            held[:, lag:] -= held[:, None, lag - 1][..., ~driven] @ courses[:, 1 : curves.shape[1] - lag + 1]
    held[:, 1:, ~driven] = 0
    return held


def assemble(
    series: Series,
    table: Lagged,
    curves: np.ndarray,
    method: str,
    how: str,
    *,
    drawn: bool = False,
    inputs: tuple[str, ...] = (),
    shocks: bool = False,
) -> Response:
    """The `Response` in the record's units. `how` ends the sentence that says where it comes from."""
    scale = table.scaling.scale
    if isinstance(curves, np.ndarray) and not (finite := (np.abs(curves) < 1e100).all(axis=(0, 2, 3))).all():
        raise NumericalError(
            f"The response overflows from lag {finite.argmin() * series.dt:g}: the fit is unstable, or the record "
            "cannot tell it from one that is. Shorten the horizon, or use more rows."
        )
    curves = curves * (scale[:, None] if shocks else scale[:, None] / scale)
    return Response(
        curves[0],
        effects=series.names,
        causes=series.names,
        step=series.dt,
        methods=(method,),
        **spread_of(curves[0], curves[1:]) if drawn else {"scatter": curves[1:] - curves[0]},
        inputs=inputs,
        unit=series.unit,
        quantity=ORTHOGONAL if shocks else "response",
        findings=(
            *series.findings,
            Finding("method", f"The response comes from {how}, with lags={table.lags} on {len(table):,} rows."),
        ),
    )
