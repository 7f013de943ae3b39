"""Shifts of level (structural breaks), in one run."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..series import Scaling, Series
from ._autoregression import UnivariateAR
from ._terms import Term, crossing, given_terms
from ._trends import DEGREE_PENALTY, degree_ratios, trend_term, unit_root_weight

MOST_SHIFTS = 6
SHIFT_PENALTY = 17.0  # the largest likelihood ratio of a shift under the null; a random walk gives 9 more


def shift_term(series: Series, row: int, affected: np.ndarray) -> Term:
    time = series.tick[row] * series.dt if series.time is None else series.time[row]
    when = np.datetime_as_string(time, "auto") if isinstance(time, np.datetime64) else f"time {time:g}"
    return Term(
        "shift",
        f"A shift of level at {when}",
        affected,
        lambda rows: 1.0 * (rows[:, None] >= row),
        gap=row,
        jumps=True,
        slow=4,
    )


def row_at(series: Series, time: Any) -> int:
    times = series.tick * series.dt if series.time is None else series.time
    try:
        row = int(np.searchsorted(times, np.datetime64(time) if times.dtype.kind == "M" else float(time)))
    except (TypeError, ValueError):
        row = 0
    if not 0 < row < len(series):
        raise InputError(f"adjust puts a shift at {time!r}, but the record runs from {times[0]} to {times[-1]}.")
    return row


def find_shifts(ar: UnivariateAR, most: int) -> tuple[UnivariateAR, list[Term]]:
    """Add the best shift for as long as it beats every smooth trend."""
    start, terms, penalties = ar, _lasting_jumps(ar, most), DEGREE_PENALTY * np.arange(most + 1)[:, None]
    ar, fixed = given_terms(ar, *terms), len(terms)
    needed = SHIFT_PENALTY + 2 * np.log(ar.size)
    tail_discount = np.where(
        (_standardised_residuals(ar) > 5).mean(axis=1) > 0.015, 0.3, 1
    )  # a run of floods is no shift
    while len(terms) < fixed + MOST_SHIFTS and (free := ar.free & ~ar.smooth).any():
        smooth = degree_ratios(ar, most) - penalties
        best = (needed, 0, free)
        for degree in {0, int(smooth.argmax(axis=0)[np.argmax(smooth.max(axis=0) * free)])}:
            base = given_terms(ar, trend_term(ar.series, degree, None)) if degree else ar
            if (row := _best_split(base, free, needed / 2)) is None:
                continue
            stepped = ar.given(1.0 * (ar.rows[:, None] >= row))
            ratios = ar.dof * np.log(ar.rss() / stepped.rss())
            ratios += (degree_ratios(stepped, most) - penalties).max(axis=0) - smooth.max(axis=0)
            if (ratio := float(_together((ratios - 9 * unit_root_weight(ar)) * tail_discount * free))) > best[0]:
                best = (ratio, row, ratios > 6)
        if not best[1] or _is_spike(ar.series, terms, best[1], best[2]):
            break
        terms.append(shift_term(ar.series, *best[1:]))
        ar = given_terms(ar, terms[-1])
    terms.sort(key=lambda term: term.gap or 0)
    return (start, []) if _switches_regime(ar.series, terms) else (ar, terms)


def _lasting_jumps(ar: UnivariateAR, most: int) -> list[Term]:
    """Shifts at the largest residuals after which the level stays put, if together they explain it.

    Several large shifts pass for a random walk, which no one of them improves on.
    """
    places = np.argwhere(_standardised_residuals(ar) ** 2 > ar.critical_value(1, len(ar.rows) / 50))
    values = ar.series.values
    jumps = [(at, int(ar.rows[place])) for at, place in places] if len(places) <= 40 * MOST_SHIFTS else []
    jumps = [(at, row) for at, row in jumps if all(_lasts(values[:, at], row, span) for span in (4, 12))]
    room = lambda at, row: min([60, *(abs(row - other) for same, other in jumps if same == at and other != row)])
    rows = {row for at, row in jumps if _lasts(values[:, at], row, room(at, row))}
    if not 0 < len(rows) <= min(2 * MOST_SHIFTS, ar.dof // 25):
        return []
    starts = np.array(sorted(rows))
    aside = given_terms(ar, trend_term(ar.series, min(most, 1), None)).given(crossing(ar, starts))
    ratios = aside.likelihood_ratios(1.0 * (ar.rows[:, None] >= starts))[0]
    if _together(ratios * ar.free) < 9 + 10 * (np.diff(starts) > ar.lags).sum():
        return []
    return [shift_term(ar.series, int(row), ratios > 3 + len(starts)) for row in starts]


def _lasts(values: np.ndarray, row: int, span: int) -> bool:
    """Whether the jump into `row` is still there in the means of `span` rows on each side."""
    jump = values[row] - values[row - 1]
    change = _level(values[row : row + span]) - _level(values[max(row - span, 0) : row])
    return 8 <= row < len(values) - 8 and abs(change - jump) < 0.55 * abs(jump)


def _standardised_residuals(ar: UnivariateAR) -> np.ndarray:
    """`[variable, window]`: the sizes of the prediction errors, in robust standard deviations."""
    errors = np.abs(np.linalg.inv(ar.cholesky())[:, -1:] @ ar.lagged)[:, 0]
    return errors / (1.48 * np.median(errors, axis=1, keepdims=True)).clip(1e-12) * ar.free[:, None]


def _best_split(ar: UnivariateAR, free: np.ndarray, least: float) -> int | None:
    """The row at which a step has the largest score statistic (a sup-LM test), if that is above `least`."""
    count, margin = len(ar.rows), max(8, len(ar.rows) // 100)
    if count < 4 * margin or not free.any():
        return None
    whitened, before = ar.whitened(), np.arange(1, count + 1)
    sums = whitened.cumsum(axis=2)
    size = before - (ar.known.cumsum(axis=0) ** 2).sum(axis=1) - np.einsum("vlr,vlr->vr", sums[:, :-1], sums[:, :-1])
    squares = (whitened[:, -1] ** 2).cumsum(axis=1)
    # A step is as uncertain as its shorter side is noisy.
    noise = np.where(before < count / 2, squares / before, (squares[:, -1:] - squares) / (count - before).clip(1))
    ratios = (sums[:, -1] ** 2 / size.clip(0.05) / noise.clip(1 / count) * free[:, None])[:, margin:-margin]
    near_best = np.flatnonzero(ratios.max(axis=0) >= ratios.max() / 1.5)
    together = _together(ratios[:, near_best])
    if together.max() < least:
        return None
    moved = ratios[:, near_best[np.argmax(together)]] > together.max() / 5
    place = int(near_best[np.argmax(ratios[:, near_best][moved].sum(axis=0))])
    last, first = ar.rows[place + margin : place + margin + 2]
    if first == last + 1:
        return int(first)
    # The windows are a sample, or have a gap here: split the rows between them where their means differ most.
    near = np.arange(ar.rows[max(place + margin - 8, 0)], ar.rows[min(place + margin + 8, count - 1)] + 1)
    values, counts = ar.series.values[near][:, moved], np.arange(1, len(near))
    contrast = (np.nancumsum(Scaling.of(values).apply(values), axis=0)[:-1] ** 2).sum(axis=1) / (counts * counts[::-1])
    return int(near[1 + np.argmax(contrast)])


def _together(ratios: np.ndarray) -> np.ndarray:
    """The evidence of the best variable or the best two, of `ratios[variable, ...]`."""
    best = np.sort(ratios, axis=0)[-2:]
    return np.maximum(best[-1], 0.75 * best.sum(axis=0))


def _is_spike(series: Series, shifts: list[Term], row: int, affected: np.ndarray) -> bool:
    """Whether a shift at `row` would only cut a brief burst, such as a flood, off from one beside it."""
    for term in shifts:
        first, last = sorted((row, term.gap or 0))
        if last - first < max(20, len(series) // 100):
            values = series.values[:, affected]
            before, between, after = (_level(part) for part in np.split(values, [first, last]))
            if (np.abs(between - (before + after) / 2) > np.abs(after - before)).mean() > 0.5:
                return True
    return False


def _switches_regime(series: Series, shifts: list[Term]) -> bool:
    """Whether a variable goes back and forth between two levels, often or by way of the values between them."""
    for at, values in enumerate(series.values.T):
        rows = np.array([term.gap or 0 for term in shifts if term.affected[at]], int)
        rows = rows[np.diff(rows, prepend=-8) >= 8]
        if len(rows) < 2:
            continue
        levels = np.array([_level(part) for part in np.split(values, rows)])
        steps = np.abs(np.diff(levels))
        if not (np.abs(levels[2:] - levels[:-2]) < 0.3 * steps[1:]).all():
            continue
        moves = np.nan_to_num(np.abs(np.diff(values)))
        jumps = np.array([moves[max(row - 8, 0) : row + 8].max() for row in rows])
        if len(rows) > 2 or jumps.sum() < 0.7 * steps.sum():
            return True
    return False


def _level(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0).clip(1)
