"""From the times of rows to a regular grid with gaps."""

import numpy as np

from ..errors import InputError
from ._reading import IN_MEMORY, Reading

DAY = 86400.0
MONTH = 365.2425 / 12 * DAY
PERIODS = {"week": 7 * DAY, "day": DAY, "hour": 3600.0, "minute": 60.0, "second": 1.0}
JITTER = 0.35  # of a step
# With this share of many rows off the grid, there is none. A few such rows are more likely mistakes.
IRREGULAR, FEWEST_IRREGULAR = 0.1, 100


def grid_of(
    time: np.ndarray, trajectory: np.ndarray, label: str, reading: Reading, irregular: bool = False
) -> tuple[np.ndarray, float, str]:
    """Each row's tick, the step and the step's unit. `label` names the column in messages.

    If they may be `irregular`, times that keep to no grid are put on a finer one, most of which is then gaps.
    """
    within, place = np.diff(trajectory) == 0, reading.place
    if (stalls := within & (time[1:] <= time[:-1])).any():
        at = int(np.argmax(stalls)) + 1
        raise InputError(
            f"Column {label!r} {'repeats' if time[at] == time[at - 1] else 'falls'} in {place(at)}: "
            f"{spelled(time[at])} follows {spelled(time[at - 1])}. Each run must have its times once, and in order. "
            "If a new run begins there, number the runs in a column 'trajectory'."
        )
    if not within.any():
        return np.zeros(len(time), int), 1.0, ""
    position, base = _date_positions(time, within) if time.dtype.kind == "M" else (time, "")
    rises = np.diff(position)
    typical = _typical(rises[within])
    ticks = np.where(within, np.rint(rises / typical), 0)
    off_grid = within & (ticks < 4) & (np.abs(rises / typical - ticks) > JITTER)
    if irregular and len(time) >= FEWEST_IRREGULAR and off_grid.sum() > IRREGULAR * within.sum():
        return _finer_grid(position, trajectory, float(f"{typical / 2:.1g}"), base)
    if (crowded := within & (ticks == 0)).any() or off_grid.sum() > 0.05 * within.sum():
        at = int(np.argmax(crowded if crowded.any() else off_grid)) + 1
        raise InputError(
            f"The times in {label!r} are too uneven: {place(at)} comes {rises[at - 1] / typical:.2g} "
            "typical steps after the one before. Resample the record on a regular grid."
        )
    if (change := _change_of_step(single := rises[ticks == 1])) is not None:
        raise InputError(
            f"The step in {label!r} changes from {single[:change].mean():.3g} to {single[change:].mean():.3g} "
            f"{base + 's ' * bool(base)}near {place(int(np.flatnonzero(ticks == 1)[change]))}. "
            "Use the rows on one side of it, or resample the record on a regular grid."
        )
    step = _plain_step(single)
    total = np.concatenate([[0], np.cumsum(ticks.astype(np.int64))])
    tick = total - total[np.searchsorted(trajectory, trajectory)]
    if not base:
        return tick, step, ""
    return tick, 1.0, _period_name(typical if np.mean(rises[within] == typical) > 0.6 else step, base)


def _finer_grid(position: np.ndarray, trajectory: np.ndarray, step: float, base: str) -> tuple[np.ndarray, float, str]:
    """Each row takes the nearest tick, or the next that is free."""
    if length := next((length for length in PERIODS.values() if base == "second" and length <= step), 0):
        step = round(step / length) * length
    runs = np.split(position, 1 + np.flatnonzero(np.diff(trajectory)))
    late = [np.maximum.accumulate(np.rint((run - run[0]) / step) - np.arange(len(run))) for run in runs]
    tick = np.concatenate([own + np.arange(len(own)) for own in late]).astype(np.int64)
    return (tick, 1.0, _period_name(step, base)) if base else (tick, step, "")


def is_regular(time: np.ndarray, filled: float = 0.25) -> bool:
    """Whether the different times lie on a grid, and fill this share of it."""
    levels = np.unique(time[time == time])
    try:
        ticks = grid_of(levels, np.zeros(len(levels), int), "", IN_MEMORY)[0]
    except InputError:
        return False
    return len(levels) > filled * (ticks.max(initial=0) + 1)


def spelled(time: np.generic) -> str:
    """A time as people write it."""
    if isinstance(time, np.datetime64):
        return str(np.datetime_as_string(time, unit="auto")).replace("T", " ")
    return f"{time:.12g}"


def _change_of_step(rises: np.ndarray) -> int | None:
    """Where the times stray furthest from one grid (a CUSUM test), if jitter and a clock's drift cannot explain it."""
    if len(rises) < 3:
        return None
    drift = np.abs(np.cumsum(rises - rises.mean()))
    jitter = np.diff(rises).std() * np.sqrt(len(rises) / 2)
    return int(drift.argmax()) + 1 if drift.max() > 3 * jitter + (JITTER + len(rises) / 1000) * rises.mean() else None


def _typical(rises: np.ndarray) -> float:
    """The median step, or the smallest where gaps are so many that the median is one of them."""
    median, least = float(np.quantile(rises, 0.5, method="lower")), float(rises.min())
    if 1.5 * least < median < 4.5 * least and np.mean(rises < 1.01 * least) > 0.1:
        multiples = rises / least
        return least if np.abs(multiples - np.rint(multiples)).max() < 0.01 else median
    return median


def _date_positions(dates: np.ndarray, within: np.ndarray) -> tuple[np.ndarray, str]:
    """Dates as numbers, in the calendar unit in which they are evenly spaced."""
    seconds = (dates - dates.min()) / np.timedelta64(1, "s")
    days = np.diff(seconds)[within] / DAY
    if days.min() >= 27 and np.median(days) > 28.5:
        months = np.rint(seconds / MONTH)
        if np.abs(seconds / MONTH - months).max() < JITTER:
            return months, "month"
    if np.median(days) == 1 and len(dates) > 10:
        calendar = dates.astype("datetime64[D]")
        week = np.bincount((calendar.astype(np.int64) + 3) % 7, minlength=7) > 0  # from Monday
        if week.sum() == 5 or (week.sum() == 6 and len(np.unique(calendar)) > 30):
            return np.busday_count(calendar.min(), calendar, weekmask=week.tolist()).astype(float), "working day"
    return seconds, "second"


def _plain_step(rises: np.ndarray) -> float:
    """The shortest decimal that the jitter of the times allows."""
    mean = float(rises.mean())
    slack = max(2 * rises.std() / np.sqrt(len(rises)), 1e-9 * mean)
    candidates = (float(f"{mean:.{digits}g}") for digits in range(1, 18))
    return next(step for step in candidates if abs(step - mean) <= slack)


def _period_name(step: float, base: str) -> str:
    periods = {"second": PERIODS, "month": {"year": 12, "quarter": 3, "month": 1}}.get(base, {base: 1})
    name = next((name for name, length in periods.items() if step % length == 0), base)
    return name if step == periods[name] else f"{step / periods[name]:g} {name}s"
