"""What to allow for in one unbroken stretch of time."""

import numpy as np

from ..series import Series
from ._autoregression import UnivariateAR
from ._cycles import calendar_cycles, given_cycles, spectral_cycles
from ._exogeneity import collinear, is_exogenous, is_multistable
from ._options import Steps
from ._shifts import SHIFT_PENALTY, find_shifts, row_at, shift_term
from ._terms import Term, crossing, given_terms, remove
from ._trends import MOST_DEGREE, is_transient, noisy_trend, trend_term, trend_under_smooth, unit_root_weight


def in_one_run(ar: UnivariateAR, steps: Steps, calendar: bool = True) -> list[Term]:
    search = steps.cycles is None
    ar, cycles = calendar_cycles(ar) if search and calendar else given_cycles(ar, steps.cycles or ())
    after, lines = spectral_cycles(ar, cycles) if search else (ar, [])
    slow = slow_changes(after, steps.trend, steps.shifts)
    if search and slow:  # a large trend or shift can hide a line, or feign one
        first, (after, lines) = lines, spectral_cycles(given_terms(ar, *slow), cycles + slow)
        if len(lines) != len(first):
            slow = slow_changes(given_terms(ar, *lines), steps.trend, steps.shifts)
    return slow + cycles + lines


def without_time(series: Series) -> Series:
    """The anomalies of one run alone, with no screening and no checks."""
    return remove(
        series, in_one_run(UnivariateAR.of(series, np.zeros(len(series.names), bool)), Steps()), counted=False
    )


def slow_changes(ar: UnivariateAR, degree: int | None, times: tuple[object, ...] | None) -> list[Term]:
    """The trend and the shifts. Those that are None are looked for, and the others are used as given."""
    every_variable, terms = np.ones(ar.size, bool), [trend_term(ar.series, degree, None)] if degree else []
    terms += [shift_term(ar.series, row_at(ar.series, time), every_variable) for time in times or ()]
    ar = given_terms(ar, *terms)
    if ar.dof < 20 or is_transient(ar):
        return terms
    most = int(np.clip(ar.dof // 25, 1, MOST_DEGREE)) if degree is None else 0
    after, found = find_shifts(ar, most) if times is None else (ar, [])
    needed = SHIFT_PENALTY * bool(found)
    if trend := noisy_trend(after, most):
        # Between a line and a random walk, a short record cannot decide, and it is safest to allow for both.
        ambiguity = unit_root_weight(after)[trend.affected].mean() * (trend.slow == 1)
        needed += float(ar.critical_value(trend.slow) * (1 - 0.7 * ambiguity))
        after, found = given_terms(after, trend), [*found, trend]
    if found and not _are_exogenous(ar, after, found, needed):
        after, found, trend = ar, [], None
    if not trend and (trend := trend_under_smooth(after, min(most, 3), terms + found)):
        found.append(trend)
    return terms + found


def _are_exogenous(before: UnivariateAR, after: UnivariateAR, terms: list[Term], needed: float) -> bool:
    ratios = before.dof * np.log(before.rss() / after.rss()) * before.free
    if collinear(before, after).any() or not is_exogenous(before, after, ratios, needed):
        return False
    # A hop between wells is a rare event, so the windows that cross it must not count against the wells.
    gaps = [term.gap for term in terms if term.gap is not None]
    return not is_multistable(before.given(crossing(before, gaps)) if gaps else before, after, ratios, needed)
