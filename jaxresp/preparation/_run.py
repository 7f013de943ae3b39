"""What to allow for in one unbroken stretch of time."""

from typing import Any

import numpy as np

from ..series import Series
from ._cycles import calendar_cycles, given_cycles, spectral_cycles
from ._options import Steps
from ._ownership import drivers, is_imposed, is_multistable
from ._probe import Probe
from ._shifts import SHIFT_COST, find_shifts, row_at, shift_term
from ._terms import Term, crossing, knowing, remove
from ._trends import MOST_DEGREE, noisy_trend, settles, trend_term, trend_under_smooth, walking_share


def in_one_run(probe: Probe, steps: Steps, calendar: bool = True) -> list[Term]:
    search = steps.cycles is None
    probe, cycles = calendar_cycles(probe) if search and calendar else given_cycles(probe, steps.cycles or ())
    after, lines = spectral_cycles(probe, cycles) if search else (probe, [])
    slow = slow_changes(after, steps.trend, steps.shifts)
    if search and slow:  # a large trend or shift can hide a line, or feign one
        first, (after, lines) = lines, spectral_cycles(knowing(probe, *slow), cycles + slow)
        if len(lines) != len(first):
            slow = slow_changes(knowing(probe, *lines), steps.trend, steps.shifts)
    return slow + cycles + lines


def without_time(series: Series) -> Series:
    """The anomalies of one run alone, with no screening and no checks."""
    return remove(series, in_one_run(Probe.of(series, np.zeros(len(series.names), bool)), Steps()), counted=False)


def slow_changes(probe: Probe, degree: int | None, times: tuple[Any, ...] | None) -> list[Term]:
    """The trend and the shifts. Those that are None are looked for, and the others are used as given."""
    everyone, terms = np.ones(probe.size, bool), [trend_term(probe.series, degree, None)] if degree else []
    terms += [shift_term(probe.series, row_at(probe.series, time), everyone) for time in times or ()]
    probe = knowing(probe, *terms)
    if probe.freedom < 20 or settles(probe):
        return terms
    most = int(np.clip(probe.freedom // 25, 1, MOST_DEGREE)) if degree is None else 0
    after, found = find_shifts(probe, most) if times is None else (probe, [])
    needed = SHIFT_COST * bool(found)
    if trend := noisy_trend(after, most):
        # Between a line and a random walk, a short record cannot decide, and it is safest to allow for both.
        doubt = walking_share(after)[trend.carriers].mean() * (trend.slow == 1)
        needed += float(probe.threshold(trend.slow) * (1 - 0.7 * doubt))
        after, found = knowing(after, trend), [*found, trend]
    if found and not _are_imposed(probe, after, found, needed):
        after, found, trend = probe, [], None
    if not trend and (trend := trend_under_smooth(after, min(most, 3), terms + found)):
        found.append(trend)
    return terms + found


def _are_imposed(before: Probe, after: Probe, terms: list[Term], needed: float) -> bool:
    gains = before.freedom * np.log(before.errors() / after.errors()) * before.free
    if drivers(before, after).any() or not is_imposed(before, after, gains, needed):
        return False
    # A hop between wells is a rare event, so the windows that cross it must not count against the wells.
    gaps = [term.gap for term in terms if term.gap is not None]
    return not is_multistable(before.given(crossing(before, gaps)) if gaps else before, after, gains, needed)
