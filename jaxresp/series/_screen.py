"""Columns that no analysis can use."""

import warnings
import weakref

import numpy as np

from ..arguments import listed
from ..errors import InputError
from ..findings import Finding
from ._limits import check_variables
from ._scaling import Scaling
from ._series import Series
from ._windows import window_rows

# Each verb screens what it is given, and one analysis calls many verbs.
_SCREENED: weakref.WeakSet[Series] = weakref.WeakSet()
FEW_GAPS, LONGEST_BRIDGE = 0.05, 12  # a share of the rows, and rows


def screen(series: Series) -> Series:
    """Leave out the columns that are empty, constant, or a copy or sum of others, and name each in a finding."""
    if series in _SCREENED:
        return series
    check_variables(len(series.names))
    empty = np.isnan(series.values).all(axis=0)
    series = _without(series, dict.fromkeys(np.flatnonzero(empty).tolist(), "has no values"))
    rows = window_rows(whole := interpolated(series), 1)
    if len(rows) < 3:
        gaps = np.isnan(series.values).sum(axis=0)
        worst = f" Column {series.names[gaps.argmax()]!r} misses {gaps.max():,} values." if gaps.any() else ""
        raise InputError(
            f"Too few rows: of the record's {len(series):,} rows, {len(rows)} are complete and follow another.{worst}"
        )
    used = np.zeros(len(series), bool)
    used[rows] = used[rows - 1] = True
    values = np.asfortranarray(whole.values if used.all() else whole.values[used])  # quick to reduce by column
    # A column that first moves in the last row has had no time to act, and leaves every regression on it singular.
    constant = np.ptp(values[:-1], axis=0) <= 4 * np.finfo(float).eps * np.abs(values).max(axis=0)
    series = _without(series, dict.fromkeys(np.flatnonzero(constant).tolist(), "is constant"))
    series = _without(series, _repeats(values[:, ~constant], series.names))
    if not constant.any() and len(series.names) == len(constant):  # else rows that were incomplete may now count
        _SCREENED.add(series)
    return series


def interpolated(series: Series) -> Series:
    """For a first look at a record in which few windows are complete: its gaps bridged by straight lines."""
    missing = np.isnan(series.values)
    if missing.any(axis=1).mean() < FEW_GAPS:
        return series
    values, row = series.values.copy(), np.arange(len(series))
    for column, holes in zip(values.T, missing.T, strict=True):
        seen, holes = row[~holes], row[holes]
        after = np.searchsorted(seen, holes)
        ends = seen[[(after - 1).clip(0), after.clip(max=len(seen) - 1)]]
        near = (series.trajectory[ends] == series.trajectory[holes]) & (np.abs(ends - holes) <= LONGEST_BRIDGE)
        weights = near / np.abs(ends - holes)
        column[holes] = np.where(
            near.any(axis=0), (weights * column[ends]).sum(axis=0) / weights.sum(axis=0).clip(1e-9), np.nan
        )
    return series.replace(values=values)


def _repeats(values: np.ndarray, names: tuple[str, ...]) -> dict[int, str]:
    """The columns that earlier ones determine, to within the rounding of a saved file."""
    standard = Scaling.of(values).apply(values)
    correlation = standard.T @ standard / len(standard)
    reasons = {}
    for column, original in np.argwhere(np.tril(np.abs(correlation) > 1 - 1e-10, -1))[::-1].tolist():
        reasons[column] = f"is a copy of {names[original]!r}"
    if len(values) > 2 * len(names):  # with fewer rows, columns are sums of each other by chance
        pivots = np.diag(np.linalg.cholesky(correlation + 1e-12 * np.eye(len(names)))) ** 2
        for column in np.flatnonzero(pivots < 1e-10).tolist():
            reasons.setdefault(column, "is a weighted sum of the columns before it")
    return reasons


def _without(series: Series, reasons: dict[int, str]) -> Series:
    if not reasons:
        return series
    if len(reasons) == len(series.names):
        raise InputError(f"No column varies: each of {listed(series.names)} {reasons[0]}.")
    findings = [
        Finding("left_out", f"Column {series.names[at]!r} {why}, and was left out.", [series.names[at]])
        for at, why in sorted(reasons.items())
    ]
    kept = series.select(name for at, name in enumerate(series.names) if at not in reasons)
    return kept.replace(findings=(*series.findings, *findings))


def usable(series: Series) -> Series:
    """`screen`, for a verb whose result has no findings: it warns of each column that it leaves out."""
    screened = screen(series)
    for finding in screened.findings[len(series.findings) :]:
        warnings.warn(finding, stacklevel=3)
    return screened
