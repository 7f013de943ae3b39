"""Cycles of any shape: from the calendar, from the spectrum, or of given periods."""

import dataclasses

import numpy as np

from ..errors import InputError
from ._autoregression import UnivariateAR
from ._edges import find_edges, sawteeth
from ._exogeneity import collinear, is_exogenous
from ._spectrum import Spectrum
from ._terms import FEW_IN_A_GROUP, MOST_GROUPS_COUNTED, Term, given_terms

MOST_HARMONICS = 24
SHARP = 5  # harmonics
MOST_LINES = 6
DAY = 86400.0
CALENDAR = {"A daily cycle": DAY, "A weekly cycle": 7 * DAY, "A yearly (seasonal) cycle": 365.2425 * DAY}
# Rows in a day, a week or a year. Such a cycle keeps to the clock even if its strength changes.
FAMILIAR = (7, 12, 24, 48, 52, 365.25 / 7, 96, 144, 168, 288, 365, 365.25, 1440)
LEFT_IN = (
    "{subject} is nearly all there is to {names}, so it was taken for the system's own oscillation and left in. "
    "If it comes from outside, name its period in adjust."
)


def harmonics(turns: np.ndarray, count: int) -> np.ndarray:
    """`[row, 2 * count]`: the cosine and sine of each multiple of the phase."""
    first = np.exp(2j * np.pi * (turns % 1))
    return np.cumprod(np.broadcast_to(first[:, None], (len(first), count)), axis=1).view(float)


def harmonics_needed(
    ar: UnivariateAR, turns: np.ndarray, most: int, comparisons: float = 1
) -> tuple[int, np.ndarray, np.ndarray]:
    """How many harmonics of the phase `turns[row]` to use, their likelihood ratios, and where they pass."""
    most = max(1, min(most, ar.dof // 6))
    ends = 2 * np.arange(1, most + 1)
    ratios = ar.likelihood_ratios(harmonics(turns[ar.rows], most), ends)
    significant = ar.significant(ratios, ends, 2 * comparisons).any(axis=0)
    needed = 1 + np.argmax(ratios - (1.6 + np.log(ar.size) / 4) * ends[:, None], axis=0)
    count = int(needed[significant].max(initial=1))
    return count, ratios[needed - 1, np.arange(ar.size)], np.asarray(significant)


def calendar_cycles(ar: UnivariateAR) -> tuple[UnivariateAR, list[Term]]:
    """The daily, weekly and yearly cycles that a record with dates shows."""
    time, terms = ar.series.time, []
    if time is None or time.dtype.kind != "M":
        return ar, terms
    seconds = (time - time.min()) / np.timedelta64(1, "s")
    step = float(np.median(seconds[ar.rows] - seconds[ar.rows - 1]))
    if step > 27.5 * DAY:  # months differ in length
        month = 365.2425 / 12 * DAY
        seconds, step = np.rint(seconds / month) * month, round(step / month) * month
    for subject, period in CALENDAR.items():
        if period < 1.99 * step or seconds.max() < 1.5 * period:
            continue
        count, _, significant = harmonics_needed(
            ar, seconds / period, min(MOST_HARMONICS, int(period / step / 2 + 0.01))
        )
        if significant.any():
            after, term = _cycle(ar, subject, seconds / period, period / step, count, significant)
            if not collinear(ar, after).any():
                ar, terms = after, [*terms, term]
    return ar, terms


def given_cycles(ar: UnivariateAR, periods: tuple[float, ...]) -> tuple[UnivariateAR, list[Term]]:
    terms, series = [], ar.series
    for period in periods:
        if period < 1.999 * series.dt:
            raise InputError(f"adjust asks for a cycle of period {period:g}, under two steps of {series.dt:g}.")
        rows = period / series.dt
        count = harmonics_needed(ar, series.tick / rows, _most_harmonics(rows))[0]
        ar, term = _cycle(ar, _subject(ar, rows), series.tick / rows, rows, count, np.ones(ar.size, bool))
        terms.append(term)
    return ar, terms


def spectral_cycles(ar: UnivariateAR, earlier: list[Term]) -> tuple[UnivariateAR, list[Term]]:
    """The sharp lines in the spectrum of one run that keep their phase, and that its state does not explain."""
    terms, tick = [], ar.series.tick
    spectrum = Spectrum.of(ar.series, earlier)
    for _ in range(MOST_LINES):
        if spectrum is None or (line := spectrum.strongest(ar.free)) is None:
            break
        period = _rounded(ar, _fundamental(ar, *line))
        spectrum.exclude(1 / period)
        spectrum.exclude(1 / line[0])
        familiar = period in FAMILIAR and np.ptp(tick) > 8 * period
        comparisons = 3 if familiar else len(tick) / 2
        count, ratios, significant = harmonics_needed(ar, tick / period, _most_harmonics(period), comparisons)
        if not significant.any():
            continue
        modulated = _modulation_ratios(ar.given(harmonics(tick[ar.rows] / period, count)), tick / period)
        strongest = np.argmax(ratios * significant)
        if modulated[strongest] > ratios[strongest] / (2 if familiar else 20):
            continue
        after, term = _cycle(ar, _subject(ar, period), tick / period, period, count, significant)
        if (driving := collinear(ar, after)).any():  # their other lines, and what they drive, are theirs too
            ar = dataclasses.replace(ar, inputs=ar.inputs | driving)
        elif period not in FAMILIAR and _is_limit_cycle(ar, after, significant):
            terms.append(term._replace(basis=None, groups=None, code="own_cycle", finding=LEFT_IN))
            break
        elif is_exogenous(ar, after, ratios * significant, float(ar.critical_value(2 * count, comparisons))):
            ar, terms = after, [*terms, term]
    return ar, terms


def _is_limit_cycle(before: UnivariateAR, after: UnivariateAR, affected: np.ndarray) -> bool:
    """Whether a cycle leaves only a little white noise, as a limit cycle does when a sensor records it."""
    white = np.abs(after.autocorrelation) < 0.05 + 3 / np.sqrt(len(after.rows))
    return bool((white & (after.variance < 0.02 * before.variance))[affected].all())


def _cycle(
    ar: UnivariateAR, subject: str, turns: np.ndarray, period: float, count: int, significant: np.ndarray
) -> tuple[UnivariateAR, Term]:
    columns = harmonics(turns[ar.rows], count)
    affected = significant | (ar.likelihood_ratios(columns, np.array([2]))[0] > ar.critical_value(2, 0.1 / ar.size))
    after, term = ar.given(columns), Term("cycle", subject, affected, lambda rows: harmonics(turns[rows], count))
    whole = abs(period - round(period)) < 1e-9
    if count >= SHARP and (period > 2 * MOST_HARMONICS or not whole):
        after, term = _with_edges(ar, after, term, turns, period)
    if np.ptp(turns) >= 4 and _modulation_ratios(after, turns)[significant].any():
        steady = term.basis
        assert steady is not None
        basis = lambda rows: np.hstack([steady(rows), _modulation(turns, rows)])
        after = after.given(_modulation(turns, ar.rows))
        term = term._replace(subject=f"{subject} of slowly changing strength", basis=basis)
    # A shape that is still too sharp is taken as it is, phase by phase, if its degrees of freedom are few or counted.
    bins = round(period)
    affordable = np.ptp(turns) >= (3 if bins <= MOST_GROUPS_COUNTED else FEW_IN_A_GROUP - 1)
    if count >= MOST_HARMONICS / 2 and bins > 2 * MOST_HARMONICS and affordable:
        groups = np.rint(turns * bins).astype(int) % bins
        folded = after.centred(groups[ar.rows])
        if ar.significant((after.dof - bins / 2) * np.log(after.rss() / folded.rss()), bins).any():
            return folded, term._replace(groups=groups)
    return after, term


def _with_edges(
    ar: UnivariateAR, smooth: UnivariateAR, term: Term, turns: np.ndarray, period: float
) -> tuple[UnivariateAR, Term]:
    """The cycle as jumps and fewer harmonics, if that is better than `smooth`, which knows the harmonics alone."""
    strongest = np.argsort(smooth.variance / ar.variance)
    edges = find_edges(ar, turns, period, strongest[term.affected[strongest]])
    if not 0 < len(edges) * (ar.lags + 1) < ar.dof / 3:
        return smooth, term
    jumps = given_terms(ar, term._replace(basis=lambda rows: sawteeth(turns[rows], edges), jumps=True))
    count = harmonics_needed(jumps, turns, _most_harmonics(period))[0]
    sharp = jumps.given(harmonics(turns[ar.rows], count))
    ratios = ar.dof * np.log(smooth.rss() / sharp.rss()) - 1.2 * (smooth.dof - sharp.dof)
    if ratios[term.affected].sum() <= 0:
        return smooth, term
    basis = lambda rows: np.hstack([sawteeth(turns[rows], edges), harmonics(turns[rows], count)])
    return sharp, term._replace(basis=basis, jumps=True)


def _modulation(turns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The fundamental, times a cubic in time."""
    slow = np.polynomial.legendre.legvander(2 * (turns[rows] - turns.min()) / np.ptp(turns) - 1, 3)[:, 1:]
    return (slow[:, :, None] * harmonics(turns[rows], 1)[:, None]).reshape(len(rows), -1)


def _modulation_ratios(ar: UnivariateAR, turns: np.ndarray) -> np.ndarray:
    """`[variable]`: the likelihood ratio of a changing phase and amplitude, or 0 if it is not significant."""
    if ar.dof < 40:
        return np.zeros(ar.size)
    ratios = ar.likelihood_ratios(_modulation(turns, ar.rows))[0]
    return np.where(ratios > ar.critical_value(6), ratios, 0)


def _fundamental(ar: UnivariateAR, period: float, multiple: int) -> float:
    """The multiple of a line's period, if the harmonics that only it has are really there."""
    if multiple == 1 or (count := min(2 * multiple, ar.dof // 6)) < multiple:
        return period
    columns = harmonics(ar.series.tick[ar.rows] / (period * multiple), count)
    shared = np.repeat(np.arange(1, count + 1) % multiple == 0, 2)
    ratios = ar.given(columns[:, shared]).likelihood_ratios(columns[:, ~shared])
    return period * multiple if ar.significant(ratios, (~shared).sum()).any() else period


def _rounded(ar: UnivariateAR, period: float) -> float:
    """A familiar or whole number of rows, if it fits about as well."""
    tick = ar.series.tick[ar.rows]
    near = [rows for rows in (*FAMILIAR, max(round(period), 2)) if abs(1 / rows - 1 / period) * np.ptp(tick) < 0.3]
    if not near:
        return period
    options = [period, *dict.fromkeys(near)]
    ratios = np.array([ar.likelihood_ratios(harmonics(tick / rows, min(6, ar.dof // 6))).max() for rows in options])
    ratios += [0, *(10 if rows in FAMILIAR else 5 for rows in options[1:])]
    return options[int(np.argmax(ratios))]


def _most_harmonics(period: float) -> int:
    """Harmonics past the sampling rate repeat the lower ones only if the period is a whole number of rows."""
    return min(MOST_HARMONICS, round(period) // 2) if abs(period - round(period)) < 1e-9 else MOST_HARMONICS


def _subject(ar: UnivariateAR, rows: float) -> str:
    unit = f" (unit: {ar.series.unit})" if ar.series.unit else ""
    return f"A cycle of period {rows * ar.series.dt:.5g}{unit}"
