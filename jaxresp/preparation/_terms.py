"""Known functions of time, and taking them out of a record."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arguments import listed
from ..findings import Finding
from ..fitting import ridge
from ..series import Series
from ._autoregression import UnivariateAR, group_means, orthonormal, sample

Basis = Callable[[np.ndarray], np.ndarray]  # rows -> [row, term]
# Means over fewer rows than this use so many degrees of freedom that the tests must count them.
FEW_IN_A_GROUP = 10
MOST_GROUPS_COUNTED = 250
MOST_ROWS_FITTED = 100_000
# Past this, the rows are so many that the degrees of freedom used are negligible, and subtracting the terms is enough.
MOST_REGRESSOR_VALUES = 30_000_000


class Term(NamedTuple):
    """One thing to allow for: a basis whose span holds its own lags, or groups of rows that share a mean."""

    code: str  # of its finding
    subject: str  # "A linear trend"
    affected: np.ndarray  # [variable]: those that show it
    basis: Basis | None = None
    groups: np.ndarray | None = None  # [row]
    gap: int | None = None  # a row that no window may cross
    jumps: bool = False  # whether the basis has jumps, whose lags it does not hold
    slow: int = 0  # how many of its columns a random walk would seem to follow
    finding: str = "{subject} in {names} was allowed for."

    def sentence(self, names: tuple[str, ...]) -> Finding:
        return about(self.code, self.finding.format(subject=self.subject, names="{}"), names, self.affected)


def about(code: str, text: str, names: tuple[str, ...], chosen: np.ndarray) -> Finding:
    """A finding on the `chosen` variables, whose names stand where the text has `{}`."""
    return Finding(code, text.replace("{}", named(names, chosen), 1), itertools.compress(names, chosen))


def named(names: tuple[str, ...], chosen: np.ndarray) -> str:
    if chosen.all() and len(names) > 3:
        return "every variable"
    return listed((name for name, kept in zip(names, chosen, strict=True) if kept), most=6)


def given_terms(ar: UnivariateAR, *terms: Term) -> UnivariateAR:
    """With these terms partialled out. A jump comes with its lags, which sets aside the windows that cross it."""
    for term in terms:
        if term.basis:
            lags = range(ar.lags + 1 if term.jumps else 1)
            ar = ar.given(np.hstack([term.basis(ar.rows - lag) for lag in lags]))
        if term.groups is not None:
            ar = ar.centred(term.groups[ar.rows])
    return ar


def crossing(ar: UnivariateAR, gaps: list[int] | np.ndarray) -> np.ndarray:
    """`[window, term]`: columns that set aside each window that crosses one of these rows."""
    return 1.0 * (ar.rows[:, None] == np.unique(np.reshape(gaps, (-1, 1)) + np.arange(ar.lags)))


def remove(series: Series, terms: list[Term], *, counted: bool = True) -> Series:
    """Subtract each term from the variables that it affects and, if it is `counted`, add it to the regressors.

    The regressors make linear tests exact. The subtraction gives nonlinear models the anomalies to work on.
    """
    if not terms:
        return series
    values, regressors = series.values.copy(), [series.regressors]
    values[[term.gap for term in terms if term.gap is not None]] = np.nan
    if smooth := [term for term in terms if term.basis]:
        regressors += _subtract(values, smooth, sample(series.tick, MOST_ROWS_FITTED), counted)
    for term in terms:
        if term.groups is not None:
            centred = values[:, term.affected] - np.nanmean(values[:, term.affected], axis=0)
            values[:, term.affected] -= group_means(centred, term.groups)
            present = np.unique(term.groups)
            if counted and len(series) / FEW_IN_A_GROUP < len(present) <= MOST_GROUPS_COUNTED:
                regressors.append(term.groups[:, None] == present[1:])
    findings = (*series.findings, *(term.sentence(series.names) for term in terms))
    return series.replace(values=values, regressors=np.hstack(regressors), findings=findings)


def _subtract(values: np.ndarray, terms: list[Term], fitted: np.ndarray, counted: bool) -> list[np.ndarray]:
    """Take the terms out of `values` in place, a piece at a time. Their columns come back if they are to be kept."""
    parts = lambda rows: [term.basis(rows) for term in terms if term.basis]
    design = np.hstack(columns := parts(fitted))
    used = np.repeat([term.affected for term in terms], [part.shape[1] for part in columns], axis=0)
    centre = design.mean(axis=0)
    coefficients = _coefficients(design - centre, values[fitted], used)
    counted, pieces = counted and len(values) * len(centre) <= MOST_REGRESSOR_VALUES, []
    for start in range(0, len(values), MOST_ROWS_FITTED):
        rows = np.arange(start, min(start + MOST_ROWS_FITTED, len(values)))
        piece = design if len(fitted) == len(values) else np.hstack(parts(rows))
        values[start : start + MOST_ROWS_FITTED] -= piece @ coefficients - centre @ coefficients
        pieces += [piece] if counted else []
    return [np.vstack(pieces)] if counted else []


def independent(regressors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Without the columns that, on `rows`, a constant and the earlier ones determine."""
    constant = np.full((len(rows), 1), len(rows) ** -0.5)
    kept = orthonormal(regressors[rows], constant).any(axis=0)
    return regressors if kept.all() else regressors[:, kept]


def _coefficients(design: np.ndarray, values: np.ndarray, used: np.ndarray) -> np.ndarray:
    """`[term, variable]`: least squares of each variable on the terms that it uses."""
    missing = np.isnan(values)
    design, used = np.column_stack([np.ones(len(design)), design]), np.vstack([np.ones(used.shape[1], bool), used])
    gram, cross = design.T @ design, design.T @ np.where(missing, 0, values - np.nanmean(values, axis=0))
    coefficients = np.zeros(used.shape)
    for at in np.flatnonzero(used[1:].any(axis=0)):
        kept = used[:, at]
        absent = design[missing[:, at]][:, kept]
        own = gram[np.ix_(kept, kept)] - absent.T @ absent
        coefficients[kept, at] = ridge(own, cross[kept, at], 1e-12 * len(design))
    return coefficients[1:]
