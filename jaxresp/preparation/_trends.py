"""Smooth trends, in one run."""

import numpy as np

from ..series import Series
from ._ownership import EXACT, drivers, planned_inputs
from ._probe import FLOOR, Probe, orthonormal
from ._terms import Term, knowing, remove
from ._unit_roots import correlation_times

MOST_DEGREE = 12
DEGREE_COST = 5.0  # a random walk seems to gain about 3.4 from each degree


def trend_term(series: Series, degree: int, carriers: np.ndarray | None) -> Term:
    subject = "A linear trend" if degree == 1 else f"A smooth trend (a polynomial of degree {degree})"
    basis = lambda rows: np.polynomial.legendre.legvander(_clock(series, rows), degree)[:, 1:]
    return Term(
        "trend", subject, np.ones(len(series.names), bool) if carriers is None else carriers, basis, slow=degree
    )


def noisy_trend(probe: Probe, most: int) -> Term | None:
    degrees, walking = np.arange(most + 1)[:, None], walking_share(probe)
    excess = degree_gains(probe, most) - (4.3 + 1.7 * walking + np.log(probe.size / 2) / 2) * (degrees - 1)
    needed = excess.argmax(axis=0)
    excess = (excess.max(axis=0) - 5 * (needed > 1) * walking) * (needed > 0)
    if most and probe.smooth.any():  # a steep trend makes even a noisy variable smooth
        excess *= ~knowing(probe, trend_term(probe.series, most, None)).smooth
    if not (sure := probe.shown(excess, 1)).any():
        return None
    return trend_term(probe.series, int(needed[sure].max()), sure | (excess > 6))


def trend_under_smooth(probe: Probe, most: int, earlier: list[Term]) -> Term | None:
    """A smooth variable's past predicts its trend too. So the trend is weighed against its many swings about it."""
    if not (most and (smooth := probe.smooth & probe.free).any()):
        return None
    curve = orthonormal(np.polynomial.legendre.legvander(_clock(probe.series, probe.rows), most), probe.known)
    shares = ((probe.lagged[:, -1] @ curve) ** 2).cumsum(axis=1).T / probe.gram[:, -1, -1].clip(FLOOR)
    if shares[-1, smooth].max() < 0.01:
        return None
    rest = Probe.of(remove(probe.series, [*earlier, trend_term(probe.series, most, None)]), probe.inputs)
    swings = len(probe.series) / correlation_times(rest)
    excess = -swings / 3 * np.log((1 - shares).clip(EXACT)) - DEGREE_COST * (np.arange(most + 1)[:, None] - 1)
    sure = smooth & (swings > 25) & (rest.variance > EXACT) & (excess.max(axis=0) > probe.threshold(1))
    if not sure.any():
        return None
    trend = trend_term(probe.series, int(excess.argmax(axis=0)[sure].max()), excess.max(axis=0) > 6)
    return None if drivers(probe, knowing(probe, trend)).any() else trend


def settles(probe: Probe) -> bool:
    """Whether the record warms up under a planned input: a large change from the start, which levels off."""
    if not planned_inputs(probe).any():
        return False
    curve = np.polynomial.legendre.legvander(_clock(probe.series, probe.rows), 4)
    fitted = curve @ np.linalg.lstsq(curve, probe.lagged[:, -1].T, rcond=None)[0]
    late = np.ptp(fitted[curve[:, 1] >= np.median(curve[:, 1])], axis=0)
    return bool((~probe.inputs & (fitted.var(axis=0) > 0.2) & (late < 0.35 * np.ptp(fitted, axis=0))).any())


def degree_gains(probe: Probe, most: int) -> np.ndarray:
    """`[degree, variable]`, from degree 0."""
    columns = np.polynomial.legendre.legvander(_clock(probe.series, probe.rows), most)
    return probe.gains(columns, np.arange(1, most + 2))


def walking_share(probe: Probe) -> np.ndarray:
    """`[variable]`: near 1 for those that could be random walks, and near 0 for the others."""
    return 1 / (1 + (probe.forgetting / 40) ** 4)


def _clock(series: Series, rows: np.ndarray) -> np.ndarray:
    return 2 * (series.tick[rows] - series.tick.min()) / np.ptp(series.tick) - 1
