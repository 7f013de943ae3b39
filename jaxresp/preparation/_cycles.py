"""Cycles of any shape: from the calendar, from the spectrum, or of given periods."""

import dataclasses
from typing import Any

import numpy as np

from ..errors import InputError
from ._edges import find_edges, sawteeth
from ._ownership import drivers, is_imposed
from ._probe import Probe
from ._spectrum import Spectrum
from ._terms import FEW_IN_A_GROUP, MOST_GROUPS_COUNTED, Term, knowing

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


def shape(probe: Probe, turns: np.ndarray, most: int, searched: float = 1) -> tuple[int, np.ndarray, np.ndarray]:
    """How many harmonics of the phase `turns[row]` are needed, their gains, and the variables that surely show them."""
    most = max(1, min(most, probe.freedom // 6))
    ends = 2 * np.arange(1, most + 1)
    gains = probe.gains(harmonics(turns[probe.rows], most), ends)
    sure = probe.shown(gains, ends, 2 * searched).any(axis=0)
    needed = 1 + np.argmax(gains - (1.6 + np.log(probe.size) / 4) * ends[:, None], axis=0)
    count = int(needed[sure].max(initial=1))
    return count, gains[needed - 1, np.arange(probe.size)], np.asarray(sure)


def calendar_cycles(probe: Probe) -> tuple[Probe, list[Term]]:
    """The daily, weekly and yearly cycles that a record with dates shows."""
    time, terms = probe.series.time, []
    if time is None or time.dtype.kind != "M":
        return probe, terms
    seconds = (time - time.min()) / np.timedelta64(1, "s")
    step = float(np.median(seconds[probe.rows] - seconds[probe.rows - 1]))
    if step > 27.5 * DAY:  # months differ in length
        month = 365.2425 / 12 * DAY
        seconds, step = np.rint(seconds / month) * month, round(step / month) * month
    for subject, period in CALENDAR.items():
        if period < 1.99 * step or seconds.max() < 1.5 * period:
            continue
        count, _, sure = shape(probe, seconds / period, min(MOST_HARMONICS, int(period / step / 2 + 0.01)))
        if sure.any():
            after, term = _cycle(probe, subject, seconds / period, period / step, count, sure)
            if not drivers(probe, after).any():
                probe, terms = after, [*terms, term]
    return probe, terms


def given_cycles(probe: Probe, periods: tuple[float, ...]) -> tuple[Probe, list[Term]]:
    terms, series = [], probe.series
    for period in periods:
        if period < 1.999 * series.dt:
            raise InputError(f"adjust asks for a cycle of period {period:g}, under two steps of {series.dt:g}.")
        rows = period / series.dt
        count = shape(probe, series.tick / rows, _most_harmonics(rows))[0]
        probe, term = _cycle(probe, _subject(probe, rows), series.tick / rows, rows, count, np.ones(probe.size, bool))
        terms.append(term)
    return probe, terms


def spectral_cycles(probe: Probe, earlier: list[Term]) -> tuple[Probe, list[Term]]:
    """The sharp lines in the spectrum of one run that keep their phase, and that its state does not explain."""
    terms, tick = [], probe.series.tick
    spectrum = Spectrum.of(probe.series, earlier)
    for _ in range(MOST_LINES):
        if spectrum is None or (line := spectrum.strongest(probe.free)) is None:
            break
        period = _rounded(probe, _fundamental(probe, *line))
        spectrum.strike(1 / period)
        spectrum.strike(1 / line[0])
        familiar = period in FAMILIAR and np.ptp(tick) > 8 * period
        searched = 3 if familiar else len(tick) / 2
        count, gains, sure = shape(probe, tick / period, _most_harmonics(period), searched)
        if not sure.any():
            continue
        wanders = _wandering(probe.given(harmonics(tick[probe.rows] / period, count)), tick / period)
        strongest = np.argmax(gains * sure)
        if wanders[strongest] > gains[strongest] / (2 if familiar else 20):
            continue
        after, term = _cycle(probe, _subject(probe, period), tick / period, period, count, sure)
        if (driving := drivers(probe, after)).any():  # their other lines, and what they drive, are theirs too
            probe = dataclasses.replace(probe, inputs=probe.inputs | driving)
        elif period not in FAMILIAR and _is_all_there_is(probe, after, sure):
            terms.append(term._replace(basis=None, groups=None, code="own_cycle", finding=LEFT_IN))
            break
        elif is_imposed(probe, after, gains * sure, float(probe.threshold(2 * count, searched))):
            probe, terms = after, [*terms, term]
    return probe, terms


def _is_all_there_is(before: Probe, after: Probe, carriers: np.ndarray) -> bool:
    """Whether a cycle leaves only a little white noise, as a limit cycle does when a sensor records it."""
    white = np.abs(after.memory) < 0.05 + 3 / np.sqrt(len(after.rows))
    return bool((white & (after.variance < 0.02 * before.variance))[carriers].all())


def _cycle(
    probe: Probe, subject: str, turns: np.ndarray, period: float, count: int, sure: np.ndarray
) -> tuple[Probe, Term]:
    columns = harmonics(turns[probe.rows], count)
    carriers = sure | (probe.gains(columns, np.array([2]))[0] > probe.threshold(2, 0.1 / probe.size))
    after, term = probe.given(columns), Term("cycle", subject, carriers, lambda rows: harmonics(turns[rows], count))
    whole = abs(period - round(period)) < 1e-9
    if count >= SHARP and (period > 2 * MOST_HARMONICS or not whole):
        after, term = _with_edges(probe, after, term, turns, period)
    if np.ptp(turns) >= 4 and _wandering(after, turns)[sure].any():
        steady: Any = term.basis
        basis = lambda rows: np.hstack([steady(rows), _modulation(turns, rows)])
        after = after.given(_modulation(turns, probe.rows))
        term = term._replace(subject=f"{subject} of slowly changing strength", basis=basis)
    # A shape that is still too sharp is taken as it is, phase by phase, if that uses little freedom or is counted.
    bins = round(period)
    affordable = np.ptp(turns) >= (3 if bins <= MOST_GROUPS_COUNTED else FEW_IN_A_GROUP - 1)
    if count >= MOST_HARMONICS / 2 and bins > 2 * MOST_HARMONICS and affordable:
        groups = np.rint(turns * bins).astype(int) % bins
        folded = after.centred(groups[probe.rows])
        if probe.shown((after.freedom - bins / 2) * np.log(after.errors() / folded.errors()), bins).any():
            return folded, term._replace(groups=groups)
    return after, term


def _with_edges(probe: Probe, smooth: Probe, term: Term, turns: np.ndarray, period: float) -> tuple[Probe, Term]:
    """The cycle as jumps and fewer harmonics, if that is better than `smooth`, which knows the harmonics alone."""
    strongest = np.argsort(smooth.variance / probe.variance)
    edges = find_edges(probe, turns, period, strongest[term.carriers[strongest]])
    if not 0 < len(edges) * (probe.lags + 1) < probe.freedom / 3:
        return smooth, term
    jumps = knowing(probe, term._replace(basis=lambda rows: sawteeth(turns[rows], edges), jumps=True))
    count = shape(jumps, turns, _most_harmonics(period))[0]
    sharp = jumps.given(harmonics(turns[probe.rows], count))
    gains = probe.freedom * np.log(smooth.errors() / sharp.errors()) - 1.2 * (smooth.freedom - sharp.freedom)
    if gains[term.carriers].sum() <= 0:
        return smooth, term
    basis = lambda rows: np.hstack([sawteeth(turns[rows], edges), harmonics(turns[rows], count)])
    return sharp, term._replace(basis=basis, jumps=True)


def _modulation(turns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The fundamental, times a cubic in time."""
    slow = np.polynomial.legendre.legvander(2 * (turns[rows] - turns.min()) / np.ptp(turns) - 1, 3)[:, 1:]
    return (slow[:, :, None] * harmonics(turns[rows], 1)[:, None]).reshape(len(rows), -1)


def _wandering(probe: Probe, turns: np.ndarray) -> np.ndarray:
    """`[variable]`: the gain from letting the cycle's phase and strength change, or 0 where that is chance."""
    if probe.freedom < 40:
        return np.zeros(probe.size)
    gains = probe.gains(_modulation(turns, probe.rows))[0]
    return np.where(gains > probe.threshold(6), gains, 0)


def _fundamental(probe: Probe, period: float, multiple: int) -> float:
    """The multiple of a line's period, if the harmonics that only it has are really there."""
    if multiple == 1 or (count := min(2 * multiple, probe.freedom // 6)) < multiple:
        return period
    columns = harmonics(probe.series.tick[probe.rows] / (period * multiple), count)
    shared = np.repeat(np.arange(1, count + 1) % multiple == 0, 2)
    gains = probe.given(columns[:, shared]).gains(columns[:, ~shared])
    return period * multiple if probe.shown(gains, (~shared).sum()).any() else period


def _rounded(probe: Probe, period: float) -> float:
    """A familiar or whole number of rows, if it fits about as well."""
    tick = probe.series.tick[probe.rows]
    near = [rows for rows in (*FAMILIAR, max(round(period), 2)) if abs(1 / rows - 1 / period) * np.ptp(tick) < 0.3]
    if not near:
        return period
    options = [period, *dict.fromkeys(near)]
    gains = np.array([probe.gains(harmonics(tick / rows, min(6, probe.freedom // 6))).max() for rows in options])
    gains += [0, *(10 if rows in FAMILIAR else 5 for rows in options[1:])]
    return options[int(np.argmax(gains))]


def _most_harmonics(period: float) -> int:
    """Harmonics past the sampling rate repeat the lower ones only if the period is a whole number of rows."""
    return min(MOST_HARMONICS, round(period) // 2) if abs(period - round(period)) < 1e-9 else MOST_HARMONICS


def _subject(probe: Probe, rows: float) -> str:
    unit = f" (unit: {probe.series.unit})" if probe.series.unit else ""
    return f"A cycle of period {rows * probe.series.dt:.5g}{unit}"
