"""Smooth trends, in one run."""

import numpy as np

from ..fitting import least_squares
from ..series import Series
from ._autoregression import FLOOR, UnivariateAR, orthonormal
from ._exogeneity import EXACT, collinear, planned_inputs
from ._terms import Term, given_terms, remove
from ._unit_roots import correlation_times

MOST_DEGREE = 12
DEGREE_PENALTY = 5.0  # each degree adds about 3.4 to a random walk's likelihood ratio


def trend_term(series: Series, degree: int, affected: np.ndarray | None) -> Term:
    subject = "A linear trend" if degree == 1 else f"A smooth trend (a polynomial of degree {degree})"
    basis = lambda rows: np.polynomial.legendre.legvander(_clock(series, rows), degree)[:, 1:]
    return Term(
        "trend", subject, np.ones(len(series.names), bool) if affected is None else affected, basis, slow=degree
    )


def noisy_trend(ar: UnivariateAR, most: int) -> Term | None:
    degrees, unit_root = np.arange(most + 1)[:, None], unit_root_weight(ar)
    excess = degree_ratios(ar, most) - (4.3 + 1.7 * unit_root + np.log(ar.size / 2) / 2) * (degrees - 1)
    needed = excess.argmax(axis=0)
    excess = (excess.max(axis=0) - 5 * (needed > 1) * unit_root) * (needed > 0)
    if most and ar.smooth.any():  # a steep trend makes even a noisy variable smooth
        excess *= ~given_terms(ar, trend_term(ar.series, most, None)).smooth
    if not (significant := ar.significant(excess, 1)).any():
        return None
    return trend_term(ar.series, int(needed[significant].max()), significant | (excess > 6))


def trend_under_smooth(ar: UnivariateAR, most: int, earlier: list[Term]) -> Term | None:
    """A smooth variable's past predicts its trend too. So the trend is weighed against its many swings about it."""
    if not (most and (smooth := ar.smooth & ar.free).any()):
        return None
    curve = orthonormal(np.polynomial.legendre.legvander(_clock(ar.series, ar.rows), most), ar.known)
    shares = ((ar.lagged[:, -1] @ curve) ** 2).cumsum(axis=1).T / ar.gram[:, -1, -1].clip(FLOOR)
    if shares[-1, smooth].max() < 0.01:
        return None
    rest = UnivariateAR.of(remove(ar.series, [*earlier, trend_term(ar.series, most, None)]), ar.inputs)
    effective_samples = len(ar.series) / correlation_times(rest)
    excess = -effective_samples / 3 * np.log((1 - shares).clip(EXACT)) - DEGREE_PENALTY * (
        np.arange(most + 1)[:, None] - 1
    )
    significant = (
        smooth & (effective_samples > 25) & (rest.variance > EXACT) & (excess.max(axis=0) > ar.critical_value(1))
    )
    if not significant.any():
        return None
    trend = trend_term(ar.series, int(excess.argmax(axis=0)[significant].max()), excess.max(axis=0) > 6)
    return None if collinear(ar, given_terms(ar, trend)).any() else trend


def is_transient(ar: UnivariateAR) -> bool:
    """Whether the record warms up under a planned input: a large change from the start, which levels off."""
    if not planned_inputs(ar).any():
        return False
    curve = np.polynomial.legendre.legvander(_clock(ar.series, ar.rows), 4)
    fitted = curve @ least_squares(curve, ar.lagged[:, -1].T, 1e-9).coefficients
    late = np.ptp(fitted[curve[:, 1] >= np.median(curve[:, 1])], axis=0)
    return bool((~ar.inputs & (fitted.var(axis=0) > 0.2) & (late < 0.35 * np.ptp(fitted, axis=0))).any())


def degree_ratios(ar: UnivariateAR, most: int) -> np.ndarray:
    """`[degree, variable]`: the likelihood ratios of polynomial trends, from degree 0."""
    columns = np.polynomial.legendre.legvander(_clock(ar.series, ar.rows), most)
    return ar.likelihood_ratios(columns, np.arange(1, most + 2))


def unit_root_weight(ar: UnivariateAR) -> np.ndarray:
    """`[variable]`: near 1 for those that could be random walks, and near 0 for the others."""
    return 1 / (1 + (ar.decorrelations / 40) ** 4)


def _clock(series: Series, rows: np.ndarray) -> np.ndarray:
    return 2 * (series.tick[rows] - series.tick.min()) / np.ptp(series.tick) - 1
