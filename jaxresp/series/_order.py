"""The rows of each series from oldest to newest, on a clock that never goes back."""

import numpy as np
import pandas as pd

# One zone for each of the common rules of summer time.
ZONES = ("Europe/Berlin", "America/New_York", "Europe/London", "Europe/Athens", "Australia/Sydney", "Pacific/Auckland")


def in_order(time: np.ndarray, series: np.ndarray, findings: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The order of the rows, and each row's time. What was changed is added to `findings`."""
    order = np.argsort(series, kind="stable")
    ways = np.sign(np.diff(time[order]).astype(float)) * (within := np.diff(series[order]) == 0)
    if min(np.sum(ways < 0), np.sum(ways > 0)) > max(9, within.sum() / 4) and np.mean(np.diff(ways) != 0) > 0.3:
        order = np.lexsort((time, series))
        findings.append("The rows came in no order, and were sorted by time.")
    elif (falling := np.bincount(series[order][1:], ways, series.max() + 1) < 0).any():
        order = np.lexsort((np.where(falling[series], -1, 1) * np.arange(len(time)), series))
        findings.append("The newest row came first, so the order was reversed.")
    repeated = lambda time: pd.DataFrame({"series": series[order], "time": time}).duplicated().to_numpy()
    if (ways[within] == 1).all() or not (again := repeated(time[order])).any():
        return order, time
    for zone in ZONES if at_clock_change(time[order][again]).all() else ():
        utc = pd.DatetimeIndex(time[order]).tz_localize(zone, ~again, "NaT").to_numpy(time.dtype)
        if not np.isnat(utc).any() and not repeated(utc).any():
            findings.append("An hour repeats where the clocks went back, so summer time was changed to standard time.")
            return order, (utc + (time[order] - utc).min())[np.argsort(order)]
    return order, time


def at_clock_change(time: np.ndarray) -> np.ndarray:
    """Whether each is in the small hours of a Sunday in spring or autumn."""
    stamps = pd.DatetimeIndex(time if time.dtype.kind == "M" else np.zeros(len(time), "M8[s]"))
    return np.isin(stamps.day_of_week, 6) & np.isin(stamps.hour, [1, 2, 3]) & np.isin(stamps.month, [3, 4, 9, 10, 11])
