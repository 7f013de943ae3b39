"""The settings of a linear fit to a record: its memory, its penalty and its draws."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .. import arguments
from ..arguments import Key
from ..arrays import Array, namespace
from ..errors import InputError
from ..series import Lagged, Series, most_draws, window_rows
from ._autoregression import impulse_response, least_squares_bias
from ._lags import choose_lags
from ._linear import LinearFit, fit_linear
from ._penalty import Penalty
from ._resampling import FEWEST_DRAWS

DRAWS = 1000
# The numbers that the draws of a fit or of its response may hold, unless more draws are asked for, and at all.
USUAL_NUMBERS, MOST_NUMBERS = 2**23, 2**28
FEWEST_ROWS, PILOT_ROWS = 8, 4096
ROUNDING = 1e-9  # a variance, in standard units
WILD, WILD_WITHIN = 1e6, 50  # a response in standard units, and the rows that it takes to get there


class LinearProblem(NamedTuple):
    """A record laid out for a linear fit, with the memory and the penalty settled."""

    table: Lagged
    penalty: Penalty
    inputs: tuple[str, ...]
    driven: np.ndarray  # [variable]: False for the inputs

    @classmethod
    def of(
        cls, series: Series, lags: Any, inputs: Iterable[str], penalty: Penalty, spare: bool = False
    ) -> "LinearProblem":
        """Lags that are chosen get one more to `spare` or for unit roots, and a ridge if rows are scarce."""
        outside = arguments.positions("inputs", inputs, series.names)
        inputs, driven = tuple(series.names[at] for at in outside), ~np.isin(range(len(series.names)), outside)
        if not driven.any():
            raise InputError("Every variable is an input, so nothing is left to respond. Name fewer in inputs=.")
        memory = choose_lags(series, lags, inputs)
        terms = lambda lags: lags * len(driven) + series.regressors.shape[1] + 1
        roomy = lambda lags: len(window_rows(series, lags)) >= 2 * terms(lags)
        if lags == "auto":
            if (spare or series.unit_roots) and roomy(memory + 1):
                memory += not is_exact(Lagged.of(series, memory))
            if memory > 1 and _runs_wild(Lagged.of(series, memory), driven):
                memory = 1
            penalty = Penalty("ridge", None) if penalty.plain and not roomy(memory) else penalty
        least = terms(memory) + 3 if penalty.plain else terms(0) + FEWEST_ROWS
        remedy = ', or lags="auto", which adds a ridge' if penalty.plain else ""
        return cls(Lagged.of(series, memory, least=least, remedy=remedy), penalty, inputs, driven)

    def fit(self, draws: int, key: Key) -> tuple[np.ndarray, LinearFit]:
        """`[1 + draw, variable, state]`: the recursion, then its draws, which are freed of the fit's bias."""
        fit, known = fit_linear(self.table, self.penalty, draws, key), self.table.known.shape[1]
        xp = namespace(fit.coefficients)
        recursions = xp.concat([fit.coefficients[None], fit.draws])[:, known:].mT.copy() * self.driven[:, None]
        if draws and fit.inverse is not None and xp is np:  # the bias takes a search, which cannot be traced
            noise = fit.covariances[0] * np.outer(self.driven, self.driven)
            centre = fit.centre[known:].T * self.driven[:, None]
            recursions[1:] -= least_squares_bias(self.table, centre, fit.inverse[known:, known:], noise)
        return recursions, fit


def _runs_wild(table: Lagged, driven: np.ndarray) -> bool:
    """The lags of a smooth record without noise nearly repeat each other. They predict well, but a kick explodes."""
    fit = fit_linear(table.where(slice(None, None, 1 + len(table) // (PILOT_ROWS + 4 * table.terms))))
    recursion = fit.coefficients[table.known.shape[1] :].T * driven[:, None]
    return not (np.abs(impulse_response(recursion, WILD_WITHIN)) < WILD).all()


def is_exact(table: Lagged) -> bool:
    """Whether a window fixes some sum of the next row's values, so that one more lag would repeat the others."""
    noise = fit_linear(table.where(slice(PILOT_ROWS + 4 * table.terms))).covariances[0]
    return bool(np.linalg.eigvalsh(noise)[0] < ROUNDING)


def draw_count(draws: Any, table: Lagged, steps: int) -> int:
    """`draws` if it is given, and otherwise as many as suit the size of the model and of its response."""
    each = table.size * (table.terms + table.size * (steps + 1))
    usual = min(int(np.clip(USUAL_NUMBERS // each, FEWEST_DRAWS, DRAWS)), most_draws(steps, table.size))
    count = usual if draws is None else arguments.count("draws", draws, 0)
    if count == 1:
        raise InputError("draws must be 0, or at least 2 to give a standard error.")
    if count > usual and count * each > MOST_NUMBERS:
        raise InputError(
            f"{count:,} draws for {table.size} variables would need about {count * each * 2.4e-8:,.0f} GB. "
            "Use fewer draws= or variables, or a shorter horizon."
        )
    return count


def covariance_root(covariance: Array) -> Array:
    """Cholesky's factor, also where a variable has no noise of its own."""
    xp = namespace(covariance)
    variances = xp.diagonal(covariance, axis1=-2, axis2=-1)[..., None]
    return xp.linalg.cholesky(covariance + (1e-12 * variances + 1e-300) * np.eye(covariance.shape[-1]))
