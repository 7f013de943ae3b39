"""Checking a model's response against local projections (Jorda 2005), which survive hidden relays and long memory."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..estimators import Polynomials, assemble, best_basis, direct_curves, farthest, ladder, with_inputs_held
from ..findings import Finding
from ..fitting import fit_linear, instability
from ..results import Response
from ..series import Lagged, Series, window_rows
from ..structural import Structure, simulated_response

FALSE_ALARM = 0.003
# In standard units. A long record shows smaller differences, but they are not worth the direct estimate's noise.
NEGLIGIBLE = 0.02
# The check looks this many rows ahead where it can, whatever the horizon, and takes about this many products.
FEWEST_CHECKED, MOST_WORK, MOST_VALUES = 50, 2e9, 2**17
ROWS_PER_LAG = 10
FEWEST_EVENTS = 30  # a regression on fewer has no error to go by
# A variable with less new variance than this in each row never moves by itself, so no regression shows a push to it.
SMOOTH = 0.01


class Direct(NamedTuple):
    """A regression of its own for each lag."""

    series: Series
    table: Lagged
    basis: Polynomials
    driven: np.ndarray
    instant: np.ndarray  # [effect, cause]: the model's response within the row, in standard units

    @property
    def terms(self) -> int:
        return self.table.terms + len(self.basis)

    @property
    def farthest(self) -> int:
        return farthest(self.table, 2 * self.terms)

    def response(self, steps: int) -> Response:
        curves = with_inputs_held(direct_curves(self.table, steps, self.basis) @ self.instant, self.driven)
        inputs = tuple(np.array(self.series.names)[~self.driven].tolist())
        return assemble(self.series, self.table, curves, "direct", "a regression at each lag", inputs=inputs)


class Mismatch(NamedTuple):
    """The clearest difference, and the last lag that has one. Lags count rows."""

    lag: int
    effect: str
    cause: str
    errors: float
    last: int

    def missing_terms(self) -> frozenset[tuple[str, str, int]]:
        """Every lag of the cause, up to the last that differs, in the effect's equation."""
        return frozenset((self.effect, self.cause, lag) for lag in range(1, self.last + 2))


class Comparison(NamedTuple):
    direct: Direct | None = None
    estimate: Response | None = None
    mismatch: Mismatch | None = None

    def reach(self, life: int) -> int:
        """A default horizon, which grows to show a difference."""
        return (
            max(life, min(self.mismatch.last * 3 // 2, self.direct.farthest)) if self.mismatch and self.direct else life
        )

    def reported(self, model: Response) -> tuple[Response, Response | None]:
        """The response to report, which is the direct one if the model failed, and the direct one."""
        steps = len(model.curve) - 1
        if self.direct is None or self.mismatch is None:
            return model, self.estimate and self.estimate.mapped(lambda array: array[..., : steps + 1, :, :])
        estimate = self.direct.response(last := min(steps, self.direct.farthest))
        return estimate if last == steps else _spliced(estimate, model), estimate

    @property
    def findings(self) -> list[Finding]:
        if self.direct is None or (found := self.mismatch) is None:
            return []
        text = (
            f"A direct regression at each lag contradicts the model: for {found.cause!r} -> {found.effect!r}, by "
            f"{found.errors:.1f} standard errors at lag {found.lag * self.direct.series.dt:g}. It is therefore the "
            "response reported, with its wider bands, as far as the record's runs reach. The graph may lack a link."
        )
        return [Finding("direct_estimate", text, (found.cause, found.effect))]


def compare(fit: Structure, life: int, spare: bool, key: Any) -> Comparison:
    """A `spare` lag keeps the direct errors valid for a persistent series.

    Nothing is compared where a regression on the record would itself be biased, or would have too few rows.
    """
    series, account, size = fit.series, fit.account, len(fit.series.names)
    lags, driven = fit.model.lags, account.knowledge.driven[:size]
    rows = len(window_rows(series, lags + spare))
    smooth = min(equation.variance for equation in account.equations) < SMOOTH and not fit.model.linear
    smooth |= any(
        equation.variance < SMOOTH for equation in account.equations if not account.knowledge.driven[equation.effect]
    )
    biased = (
        account.inferred is not None
        or account.loadings.size
        or fit.model.context is not None
        or (account.design.context is not None and not account.design.context.cycle)  # each label has its own level
        or account.same.pervasive
        or account.knowledge.forbidden_lags
        or instability(fit.model.slopes, FEWEST_CHECKED)
        or (account.knowledge.possible.sum(axis=1) < size - 1)[:size][driven].any()
    )
    if smooth or biased or rows < max(3 * ((lags + spare) * size + len(account.design.known)), fit.rows / 2):
        return Comparison()
    table = Lagged.of(series, lags + spare)
    ahead = min(max(life, FEWEST_CHECKED), len(table) // ROWS_PER_LAG, max(5, MOST_VALUES // size**2))
    model = simulated_response(fit, max(ahead, 1), life, key, drawn=False)[0]
    basis = Polynomials() if fit.model.linear else best_basis(table, ladder(table), for_score=True)
    units = table.scaling.scale[:, None] / table.scaling.scale
    direct = Direct(series, table, basis, driven, model.curve[0] / units)
    rows = max(int(MOST_WORK / (direct.terms * (direct.terms + ahead * size))), 20 * direct.terms)
    part = direct._replace(table=table.where(slice(rows)))
    if (ahead := min(ahead, part.farthest)) < 2:
        return Comparison()
    estimate = part.response(ahead)
    return Comparison(direct, estimate, _mismatch(model, estimate, part.table))


def _spliced(early: Response, late: Response) -> Response:
    count = len(early.curve)
    is_late = np.arange(len(late.curve)) >= count
    padded = lambda array: np.pad(array, [(0, 0), (0, len(late.curve) - count), (0, 0), (0, 0)])
    curve = np.concatenate([early.curve, late.curve[count:]])
    scatters = [padded(early.scatter), *([] if late.scatter is None else [late.scatter * is_late[:, None, None]])]
    return dataclasses.replace(
        early,
        curve=curve,
        scatter=np.concatenate(scatters),
        draws=None if late.draws is None else np.where(is_late[:, None, None], late.draws, curve),
        methods=(early.methods[0], late.estimator[-1]),
        choice=is_late.astype(np.int32),
    )


def _mismatch(model: Response, direct: Response, table: Lagged) -> Mismatch | None:
    """Compare each lag, and the mean up to each lag, which shows a slight but lasting difference.

    A model is the more precise where it holds, so the direct estimate's error bounds that of the difference.
    """
    lags, units = np.arange(1, len(direct.curve))[:, None, None], table.scaling.scale[:, None] / table.scaling.scale
    both = lambda array: np.stack([array[..., 1:, :, :], array[..., 1:, :, :].cumsum(axis=-3) / lags])
    gaps, variance = np.abs(both(direct.curve - model.curve[: len(lags) + 1])), (both(direct.scatter) ** 2).sum(axis=1)
    if model.samples > 1:  # a simulation adds noise of its own
        variance += (both(model.scatter[:, : len(lags) + 1]) ** 2).sum(axis=1)
    # Where a few outliers carry a variable, errors by blocks are now and then far too small.
    least = _one_step_variance(table) * units**2
    ratios = gaps / np.sqrt(np.maximum(variance, [least + 0 * lags, least / lags])).clip(1e-100)
    # Early lags, where a wrong model shows most, get more of the chance of a false alarm.
    chances = FALSE_ALARM / lags / (1 / lags).sum() / (2 * units.size)
    clear = (ratios > -stdtrit(len(direct.scatter) - 1, chances / 2)) & (gaps > NEGLIGIBLE * units)
    common = (table.values != np.nanmedian(table.values, axis=0)).sum(axis=0) >= FEWEST_EVENTS
    if not (clear := clear & np.outer(common, common)).any():
        return None
    _, lag, effect, cause = worst = np.unravel_index(np.argmax(ratios * clear), clear.shape)
    last = max(lag, np.flatnonzero(clear[0].any(axis=(1, 2))).max(initial=0))
    return Mismatch(int(lag) + 1, direct.effects[effect], direct.causes[cause], float(ratios[worst]), int(last) + 1)


def _one_step_variance(table: Lagged) -> np.ndarray:
    """`[effect, cause]`: the classical variance of a linear response at lag 1, in standard units."""
    fit, known = fit_linear(table), table.known.shape[1]
    assert fit.inverse is not None
    return np.outer(np.diag(fit.covariances[0]), np.diag(fit.inverse)[known : known + table.size])
