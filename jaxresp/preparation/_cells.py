"""Cells that are no measurement of the state: fill values, outliers and held values. They become missing."""

import numpy as np

from ..series import Series
from ._terms import about

# A fill value lies this many times farther from the median than any other value does.
FILL_GAP, FEWEST_VALUES = 10.0, 10
# An outlier is a prediction error of this many standard deviations that the next row does not carry on. In white noise
# that cannot show, and it must be larger. A variable with more than this share of them is spiky by nature.
OUTLIER, OUTLIER_IF_WHITE, LEAST_PERSISTENCE, MOST_OUTLIERS = 5.5, 10.0, 0.2, 0.025
PRECURSOR = 3.0  # in standard errors
# A column is held if this share of its rows repeat the last one, for no longer than this on average.
HELD, LONGEST_HOLD = 0.05, 12.5


def cleaned(series: Series, inputs: np.ndarray) -> Series:
    """`inputs[variable]` may jump and stay as they like, so they only lose their fill values."""
    values, findings = series.values.copy(order="F"), series.findings
    for code, rule, text in RULES:
        bad = np.zeros(values.shape, bool)
        for at in np.flatnonzero(~inputs | (rule is _fill_values)).tolist():
            rows = np.flatnonzero(~np.isnan(values[:, at]))
            bad[rows, at] = len(rows) > 2 * FEWEST_VALUES and rule(
                values[rows, at], np.diff(series.trajectory[rows]) == 0
            )
        if bad.any():
            values[bad] = np.nan
            findings += (
                about(code, text.format(count=bad.sum(), names="{}"), series.names, np.asarray(bad.any(axis=0))),
            )
    return series if findings == series.findings else series.replace(values=values, findings=findings)


def without_counters(series: Series, inputs: list[str]) -> Series:
    """A column that counts the rows, round and round like a weekday or for good, is a clock and no variable."""
    steps = np.diff(series.values, axis=0)[(np.diff(series.trajectory) == 0) & (np.diff(series.tick) == 1)]
    counts = ((steps == 1) | (steps < -2)).all(axis=0) & (
        (steps == 1).sum(axis=0) > max(0.7 * len(steps), FEWEST_VALUES)
    )
    if not (counts := counts & ~np.isin(series.names, inputs)).any() or counts.all():
        return series
    finding = about(
        "left_out", "{} only counts the rows, and was left out. To keep it, name it in inputs.", series.names, counts
    )
    return series.select(np.array(series.names)[~counts].tolist()).replace(findings=(*series.findings, finding))


def _fill_values(values: np.ndarray, _: np.ndarray) -> np.ndarray:
    distances = np.abs(values - np.median(values))
    distinct = np.unique(distances)
    rest = max(len(distinct) * 9 // 10, FEWEST_VALUES)
    gaps = np.flatnonzero(distinct[rest + 1 :] > FILL_GAP * distinct[rest:-1])
    return distances > (distinct[rest + gaps[0]] if len(gaps) else np.inf)


def _held_values(values: np.ndarray, follows: np.ndarray) -> np.ndarray:
    """Repeats that rounding does not explain, since steps of one unit would then be as common, and nor does a floor."""
    steps = np.abs(np.diff(values))
    repeats, moves = (
        (steps == 0) & follows & (values[1:] > values.min()) & (values[1:] < values.max()),
        steps[steps > 0],
    )
    if not HELD * len(values) < repeats.sum() < (LONGEST_HOLD - 1) * len(moves):
        return np.zeros(len(values), bool)
    smallest = np.sum(moves < 1.5 * moves.min())
    return np.append(False, repeats) & (smallest < min(repeats.sum(), len(moves)) / 10)


def _outliers(values: np.ndarray, follows: np.ndarray) -> np.ndarray:
    """Additive outliers (Fox 1972), against an autoregression on the column's own ranks and quantiles."""
    low, middle, high = np.quantile(values, [0.02, 0.5, 0.98])
    values, winsorised = values - middle, values.clip(low, high) - middle
    autocorrelation = (winsorised[1:] * follows) @ winsorised[:-1] / (winsorised[:-1] ** 2 @ follows + 1e-300)
    errors = (values[1:] - autocorrelation * values[:-1]) * follows
    spread = np.quantile(np.abs(errors[follows]), 0.97) / 2.17 if follows.any() else 0
    if not spread or np.mean(values == 0) > 0.2:  # spikes and rain are all large errors
        return np.zeros(len(values), bool)
    # The ends of a run have one neighbour.
    ahead = np.append(0, errors) + np.append(True, ~follows) * np.append(
        (values[:-1] - autocorrelation * values[1:]) * follows, 0
    )
    after, last = np.append(errors, 0), np.append(~follows, True)
    dropped = np.abs(after + autocorrelation * ahead) < np.minimum(np.abs(after) / 2, 4 * spread + 0.3 * np.abs(ahead))
    needed = np.where(last | (abs(autocorrelation) < LEAST_PERSISTENCE), OUTLIER_IF_WHITE, OUTLIER)
    found = (np.abs(ahead) > needed * spread) & (dropped | (needed > OUTLIER))
    found &= ~np.append(
        False, found[:-1] & follows & (np.abs(values[1:]) < np.abs(values[:-1]) / 2)
    )  # the way back is none
    # Outliers have no precursor. The spikes of a system are led up to, which shows in the ranks of the rows before.
    before = (np.searchsorted(np.sort(values), values[:-1][found[1:]]) / len(values) - 0.5) * np.sign(
        ahead[1:][found[1:]]
    )
    return found & (found.mean() < MOST_OUTLIERS) & (before.sum() <= PRECURSOR * np.sqrt(len(before) / 12))


RULES = (
    ("fill_values", _fill_values, "{count:,} values of {names} lie far from all others, and were taken for missing."),
    (
        "held_values",
        _held_values,
        "{count:,} values of {names} only repeat the last, as if filled forward, and were taken for missing. "
        "If the variable was really held, name it in inputs.",
    ),
    ("outliers", _outliers, "{count:,} outliers of {names} left no trace in the next row, and were taken for missing."),
)
