"""Whether a record comes from a map, from an SDE, or from a smooth flow that was measured with noise."""

import contextlib
import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .. import arguments
from ..errors import InputError
from ..fitting import Dictionary, choose_lags, least_squares, ridge
from ..series import Series, SeriesLike, as_series, screen, usable, window_rows, windows
from ._design import FeatureDesign
from ._path_forms import MOST_VARIABLES, likelier_as_flow, suits_shooting
from ._problem import Field, FieldProblem
from ._readout import field_of
from ._scatter import Scatter
from ._sensor_noise import noise_free
from ._sparse import cautious, polynomials, search
from ._stencils import flow_problem, map_problem, roughness, sde_problem
from ._surrogate import Record

KINDS = ("auto", "map", "sde", "flow")
NO_TERMS = Dictionary(())
PILOT_ROWS = 10_000
# Fewer rows than this support so few terms that a flow's map may leave smooth residuals as well as noise.
SHORT = 600
# The rate, per row, of the fastest linear mode: past the first an SDE cannot be resolved, and below the second a
# record that is as simple either way is called an SDE.
COARSEST, FINE = 0.6, 0.17
# The correlation of neighbouring residuals that still counts as none.
WHITE = 0.08


class PolynomialFit(NamedTuple):
    """A sparse polynomial fit, to compare the kinds by."""

    problem: FieldProblem
    dictionary: Dictionary
    weights: np.ndarray  # [variable, term]
    field: Field
    residuals: np.ndarray  # [equation, driven variable]

    @property
    def terms(self) -> int:
        return int(np.count_nonzero(self.weights))

    @classmethod
    def fit(cls, problem: FieldProblem, extra: Dictionary) -> "PolynomialFit":
        dictionary = polynomials(problem) + extra
        features = functools.partial(dictionary, scaling=problem.record.scaling)
        design, weights = FeatureDesign(problem, features), np.zeros((problem.targets.shape[1], len(dictionary)))
        for at, normal in design.normals().items():
            kept = np.array([term in ((), (at,)) for term in dictionary.terms])
            weights[at] = search(cautious(normal, problem), dictionary.degrees, kept).coefficients
        residuals = design.residuals(weights)[:, problem.record.driven]
        return cls(problem, dictionary, weights, field_of(features, weights), residuals)

    @classmethod
    def of_map(cls, series: Series, lags: int, inputs: Iterable[str], extra: Dictionary = NO_TERMS) -> "PolynomialFit":
        return cls.fit(choose_problem(series, lags, inputs, "map").sample(PILOT_ROWS), extra)

    @property
    def variances(self) -> np.ndarray:
        """`[driven variable]`: of the residuals, in standard units."""
        return self.residuals.var(axis=0)

    @property
    def is_curved(self) -> bool:
        """Whether it leaves of some variable under half the variance that a linear map does."""
        problem = self.problem
        linear = least_squares(np.column_stack([np.ones(len(problem)), problem.known, problem.points]), problem.targets)
        return bool((self.variances < linear.residuals.var(axis=0)[problem.record.driven] / 2).any())

    @property
    def has_memory(self) -> bool:
        """Whether any term is of an older row than the newest."""
        older = {(at,) for at in range(len(self.weights), self.problem.points.shape[1])}
        return not older.isdisjoint(self.dictionary[np.asarray(self.weights.any(axis=0))].terms)

    @property
    def bic(self) -> float:
        """Schwarz's criterion for each row, in the user's units."""
        record, rows = self.problem.record, len(self.residuals)
        variances = self.variances.clip(1e-300) * record.scaling.scale[record.driven] ** 2
        return float(np.log(variances).sum() + self.terms * np.log(rows) / rows)

    def with_noise(self) -> int:
        """The terms of the field and of its noise."""
        return self.terms + int(np.count_nonzero(Scatter.fit(self.problem, self.field, np.empty((0, 0)))[1][..., 1:]))


def choose_problem(
    series: SeriesLike,
    lags: int | str = 1,
    inputs: Iterable[str] = (),
    kind: str = "auto",
    extra: Dictionary = NO_TERMS,
    curved: bool = False,
) -> FieldProblem:
    """A record as equations for its field. `extra` are terms, besides polynomials, that the field may have.

    If it may be `curved`, the common functions are tried before a record is taken for anything but a flow.
    """
    series, inputs = usable_as(kind, as_series(series)), (inputs,) if isinstance(inputs, str) else tuple(inputs)
    lags = choose_lags(series, lags, inputs=inputs)
    table = windows(series, lags, least=2 * len(series.names) * lags + series.regressors.shape[1] + 10)
    record = Record.of(series, table, inputs)
    if not record.driven.any():
        raise InputError("Every variable is named in inputs, so there is nothing to fit.")
    if arguments.choice("kind", kind, KINDS) in ("sde", "flow") and lags > 1:
        raise InputError(f"kind={kind!r} has no memory, so lags must be 1, not {lags}.")
    if kind == "flow":
        return flow_problem(record, series)
    as_map = map_problem(record, table)
    if kind == "sde":
        return sde_problem(
            record, series, _autocorrelations(PolynomialFit.fit(as_map.sample(PILOT_ROWS), extra)).min() < -1
        )
    persistence = (table.now * table.past[:, : len(series.names)]).mean(axis=0)[record.driven]
    if kind == "map" or lags > 1 or record.inputs or persistence.max() < 0.25:
        return as_map
    if len(window_rows(series, 6)) < max(record.rows / 3, 20 + 4 * len(series.names)):
        return as_map
    return _simplest(series, as_map, extra, persistence, curved or bool(len(extra)))


def conserves(series: Series) -> bool:
    """Whether `screen` would only leave out columns that a conservation law ties to others, and no plain copy."""
    left_out = len(screen(series).names) < len(series.names) <= MOST_VARIABLES
    if not left_out or len(rows := series.values[window_rows(series, 1)]) < 3:
        return False
    return bool(
        (np.ptp(rows, axis=0) > 1e-12 * np.abs(rows).max(axis=0)).all() and np.unique(rows, axis=1).shape == rows.shape
    )


def usable_as(kind: str, series: Series) -> Series:
    """`usable`, except that a flow keeps the columns of a conserved sum, since each has its own equation."""
    return series if kind == "flow" and conserves(series) else usable(series)


def pilot_field(problem: FieldProblem) -> Field:
    """A rough field for `problem.pairs`."""
    return PolynomialFit.fit(problem.sample(5 * PILOT_ROWS), NO_TERMS).field


def _simplest(
    series: Series, as_map: FieldProblem, extra: Dictionary, persistence: np.ndarray, curved: bool
) -> FieldProblem:
    """Noisy dynamics leave white residuals in a map, noisy measurements alternating ones, and a flow smooth ones."""
    pilot = PolynomialFit.fit(as_map.sample(PILOT_ROWS), extra)
    correlations, variances = _autocorrelations(pilot), pilot.residuals.var(axis=0)
    exact, persistent = noise_free(variances**0.5), persistence.min() >= 0.5
    # Noise in the dynamics would be as large in the residuals as in a high difference of the rows.
    rough = roughness(series, as_map.record.scaling.apply(series.values), 4) / 20
    smooth = exact | (variances < rough / 4)
    if persistent and (smooth | (np.abs(correlations) > 1)).all():
        as_flow = flow_problem(as_map.record, series)
        flow = PolynomialFit.fit(as_flow.sample(PILOT_ROWS), extra)
        left, whole = np.mean(flow.residuals**2, axis=0), np.mean(as_flow.targets**2, axis=0)
        if (left < np.minimum(3 * as_flow.blur + 0.01 * whole, whole / 2)).all():
            return as_map if exact.all() and pilot.terms < flow.terms else as_flow
    # Measurement noise alone, of the variance that fourth differences show, would leave a map about this much.
    by_sensors = rough * 20 / 70 * (1 + persistence**2)
    by_each = (smooth | (correlations < -0.6) | (variances < 1.4 * by_sensors)).all()
    if (by_each or (len(series) < SHORT and np.abs(correlations).max() > 1)) and suits_shooting(series, as_map, np.inf):
        with contextlib.suppress(InputError):  # too few rows without a break
            as_flow = flow_problem(as_map.record, series)
            flow = PolynomialFit.fit(as_flow.sample(PILOT_ROWS), NO_TERMS)
            if likelier_as_flow(series, as_flow, (flow.dictionary, flow.weights), variances, pilot.terms, curved):
                return as_flow
    if smooth.any() or correlations.max() > 1 or not persistent:
        return as_map
    as_sde = sde_problem(as_map.record, series, blurred=correlations.min() < -1)
    rate = _fastest_rate(sample := as_sde.sample(PILOT_ROWS))
    if rate > (2 * FINE if as_sde.blurred else COARSEST):
        return as_map
    rival = PolynomialFit.fit(sample, extra)
    if any(np.abs(_autocorrelations(rival if as_sde.blurred else pilot, lag)).max() > 1 for lag in (2, 3)):
        return as_map  # the record has a memory, which no SDE explains
    if as_sde.blurred or rate < FINE / 3:
        return as_sde
    return as_sde if rival.with_noise() < pilot.with_noise() + (rate < FINE) else as_map


def _autocorrelations(pilot: PolynomialFit, lag: int = 1) -> np.ndarray:
    """The correlation of residuals `lag` rows apart, as a multiple of what white ones might show."""
    residuals = pilot.residuals
    correlation = (residuals[lag:] * residuals[:-lag]).sum(axis=0) / (residuals**2).sum(axis=0).clip(1e-300)
    return correlation / max(WHITE, 3.5 / np.sqrt(len(residuals)))


def _fastest_rate(problem: FieldProblem) -> float:
    normals = FeatureDesign(problem, Dictionary.polynomial(problem.points.shape[1], 1)).normals().values()
    return float(np.abs(np.linalg.eigvals([ridge(normal.gram, normal.cross)[1:] for normal in normals])).max())
