"""A level, a drift and a cycle of its own for each run, however many and however short the runs are.

Subtracting each run's fit would also take away the part of its own fluctuations that looks the same, and so bias every
memory (Nickell 1981). That part is put back, as a draw from its posterior under a vector autoregression. The
effects are normal between the runs (a linear mixed model), and all is fitted by expectation maximisation.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, fdtri

from ..fitting import least_squares
from ..series import Lagged, Scaling, Series, window_rows
from ._autoregression import FALSE_ALARM, UnivariateAR
from ._cycles import harmonics
from ._exogeneity import collinear, is_multistable, planned_inputs
from ._terms import about
from ._trends import is_transient

ITERATIONS, MOST_LAGS, MOST_JOINT = 60, 3, 30
# A run needs this many rows for each term of its own.
ROWS_PER_TERM = 3
# With fewer rows the links cannot be fitted, and what they carry would pass for a drift or a cycle.
ROWS_PER_VARIABLE = 20
# The first rows' distribution is not fitted to them alone, which makes a deviance scatter more than a chi-square.
OVERDISPERSION = 1.5
CONVERGED, PENALTY = 0.05, 4.0  # in deviance, the second for each coefficient
# Runs relax if their variance falls at least this many times.
RELAXED = 3.0
PADDING, RARE, FEWEST_RUNS = 32, 0.9, 10
SUBJECTS = {
    "levels": "A different level",
    "drifts": "A different drift",
    "phases": "A cycle of period {:.4g} with another phase",
}


class Effects(NamedTuple):
    values: np.ndarray  # [row, variable]: the record without them
    deviance: float
    parameters: float  # about how many each term's covariance takes
    reliability: np.ndarray  # [term, variable]: the share of their scatter between the runs that the runs show
    inflation: float  # how much the variance of a later fit exceeds what these values seem to give

    @classmethod
    def fit(cls, series: Series, basis: np.ndarray, free: np.ndarray) -> "Effects":
        """`basis[row, term]` has a common coefficient, and where `free[term, variable]`, one more for each run."""
        runs = np.unique(series.trajectory, return_inverse=True)[1]
        (terms, size), count, affected, free = free.shape, runs.max() + 1, free.any(axis=0), np.flatnonzero(free)
        lags = int(np.clip(min(len(series) / count / 2.5, len(series) / size / ROWS_PER_VARIABLE), 1, MOST_LAGS))
        table = Lagged.of(series, lags)
        common = basis @ least_squares(basis[table.rows], table.values[table.rows]).coefficients
        given, windows = np.nan_to_num(table.values - common), table.rows[:, None] - np.arange(lags + 1)
        # No window predicts the first rows of a stretch. They have the stationary distribution.
        starts = windows[np.diff(table.rows, prepend=-1) != 1, 1:]
        parts = [_Sums.of(given, basis, runs, rows) for rows in (windows, starts)]
        # Among too many variables each stands alone, and few runs say little of how their effects go together.
        joint = size <= min(MOST_JOINT, len(table) / ROWS_PER_VARIABLE)
        together = np.eye(size) + (1 - np.eye(size)) * joint * count / (count + size)
        taper, block = np.kron(np.eye(terms), together)[np.ix_(free, free)], (slice(None), *np.ix_(free, free))
        moments, prior, deviance = np.eye((lags + 1) * size), np.eye(len(free)), np.inf
        mean, covariance = np.zeros((count, terms * size, 1)), np.zeros((count, terms * size, terms * size))
        for _ in range(ITERATIONS):
            moments *= 1 if joint else np.tile(np.eye(size), (lags + 1, lags + 1))
            start = np.linalg.inv(moments[size:, size:])
            weights = np.linalg.inv(moments) - np.pad(start, (size, 0)), start
            precision, shift = map(np.add, *(part.likelihood(own) for part, own in zip(parts, weights, strict=True)))
            covariance[block] = np.linalg.inv(precision[block] + np.linalg.inv(prior))
            mean, before = covariance @ shift, deviance
            logs = [np.linalg.slogdet(part)[1].sum() for part in (moments, start, prior, covariance[block])]
            deviance = len(windows) * (logs[0] + logs[1]) - len(starts) * logs[1] + count * logs[2] - logs[3]
            deviance += sum(np.vdot(own, part.values) for part, own in zip(parts, weights, strict=True))
            deviance -= np.vdot(mean, shift)
            moments = parts[0].moments(mean, covariance) / len(table) + 1e-8 * np.eye(len(moments))
            prior = (mean * mean.mT + covariance)[block].mean(axis=0) * taper
            if abs(before - deviance) < CONVERGED:
                break
        variances, axes = np.linalg.eigh(covariance)
        noise = _balanced_noise(given, runs, parts[0], mean)
        drawn = mean + axes * np.sqrt(variances.clip(0))[:, None] @ axes.mT @ noise
        removed = (np.einsum("rk,rkv->rv", basis, drawn.reshape(count, terms, size)[runs]) + common) * affected
        unknown, known = (own.mean(axis=0).reshape(terms, size) for own in (np.einsum("rvv->rv", covariance), mean**2))
        lost = (unknown.T @ np.mean(basis**2, axis=0) / np.diag(moments)[:size]) @ affected / max(affected.sum(), 1)
        return cls(
            series.values - (removed - removed.mean(axis=0)) * table.scaling.scale,
            float(deviance - _spare_lags(moments, size, len(table))),
            np.triu(together).sum(),
            known / (known + unknown + 1e-300),
            float((1 - min(lost, 0.6)) ** -2),
        )


class _Sums(NamedTuple):
    """Products over some windows, by run. Letters: run r; lags l and m; terms k and j; variables v and u."""

    values: np.ndarray  # [lv, mu]
    cross: np.ndarray  # [r, l, k, m, u]
    basis: np.ndarray  # [r, l, k, m, j]

    @classmethod
    def of(cls, values: np.ndarray, basis: np.ndarray, runs: np.ndarray, windows: np.ndarray) -> "_Sums":
        (count, length), cuts = (
            (runs.max() + 1, windows.shape[1]),
            np.searchsorted(runs[windows[:, 0]], np.arange(1, runs.max() + 1)),
        )
        own, shifted = (part[windows].reshape(len(windows), -1) for part in (values, basis))
        by_run = lambda right: np.array(
            [a.T @ b for a, b in zip(np.split(shifted, cuts), np.split(right, cuts), strict=True)]
        )
        return cls(
            own.T @ own, *(by_run(right).reshape(count, length, basis.shape[1], length, -1) for right in (own, shifted))
        )

    def likelihood(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each run's precision and shift for its coefficients, if a window's deviance is `x @ weights @ x`."""
        weights = weights.reshape(self.cross.shape[3:] * 2)
        precision = np.tensordot(self.basis, weights, ((1, 3), (0, 2))).swapaxes(2, 3)
        shift = np.tensordot(self.cross, weights, ((1, 3, 4), (0, 2, 3))).reshape(len(precision), -1, 1)
        return precision.reshape(*shift.shape[:2], -1), shift

    def moments(self, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """`[lv, mu]`: the expected products of the values less the runs' effects."""
        shape = len(mean), self.basis.shape[2], self.cross.shape[4]
        cross = (
            np.tensordot(mean.reshape(shape), self.cross, ((0, 1), (0, 2))).swapaxes(0, 1).reshape(self.values.shape)
        )
        second = np.tensordot(
            (covariance + mean * mean.mT).reshape(*shape, *shape[1:]), self.basis, ((0, 1, 3), (0, 2, 4))
        )
        return self.values - cross - cross.T + second.transpose(2, 0, 3, 1).reshape(self.values.shape)


def _spare_lags(moments: np.ndarray, size: int, rows: int) -> float:
    """The penalties, less the deviance, that a shorter autoregression would save. A long one can mimic a level."""
    logs = np.array([np.linalg.slogdet(moments[:end, :end])[1] for end in range(2 * size, len(moments) + 1, size)])
    logs -= [np.linalg.slogdet(moments[size:end, size:end])[1] for end in range(2 * size, len(moments) + 1, size)]
    parameters = np.count_nonzero(moments[:size, :size]) * np.arange(len(logs))[::-1]
    return max(PENALTY * parameters - rows * (logs - logs[-1]))


def _balanced_noise(values: np.ndarray, runs: np.ndarray, sums: _Sums, mean: np.ndarray) -> np.ndarray:
    """Normal draws like `mean`. With enough runs they are made orthogonal to the record, so that they add no error."""
    count, terms, size = len(mean), sums.basis.shape[2], values.shape[1]
    # Runs and variables are ranked, so that the draws do not depend on their order.
    ranks = [
        np.argsort(np.argsort(key.round(5)))
        for key in (np.bincount(runs, np.abs(values).sum(axis=1)), np.abs(values).mean(axis=0))
    ]
    noise = np.random.default_rng(0).standard_normal((count, terms, size))[ranks[0]][..., ranks[1]].reshape(count, -1)
    left = (sums.cross - np.einsum("rlkmj,rju->rlkmu", sums.basis, mean.reshape(count, terms, size)))[:, 0].reshape(
        count, -1
    )
    if count > 2 * (left.shape[1] + noise.shape[1]):
        noise = least_squares(left, noise).residuals
        across, _, along = np.linalg.svd(noise, full_matrices=False)
        noise = across @ along * count**0.5
    return noise[..., None]


def without_run_effects(ar: UnivariateAR, forced: bool, kinds: tuple[str, ...]) -> tuple[Series, np.ndarray]:
    """The record without those `kinds` of effect that it shows, and how many slow terms each variable lost."""
    series, runs = ar.series, len(np.unique(ar.series.trajectory))
    # A noisy input's level goes too, since what it does to the others' levels cannot stay.
    affected = ~ar.held & ~planned_inputs(ar) & ~_rare_events(series) | forced
    if not forced and (
        not affected.any() or is_transient(ar) or ar.smooth[affected].any() or _converge(series, affected)
    ):
        kinds = ()
    bases, period = _bases(series, kinds, affected, forced)
    if not bases:
        return series, np.zeros(ar.size)
    kind_of = np.repeat(list(bases), [basis.shape[1] for basis in bases.values()])
    basis, free = np.hstack(list(bases.values())), np.tile(affected, (len(kind_of), 1))
    # An effect that is left out passes for a long memory, which hides the others. So the fullest model comes first.
    found = Effects.fit(series, basis, free)
    for kind in reversed(list(bases)):
        own = kind_of == kind
        if kind == "levels" and (forced or free[~own].any()):
            break
        fewer = Effects.fit(series, basis, free & ~own[:, None])
        if fewer.deviance - found.deviance < OVERDISPERSION * chdtri(found.parameters * own.sum() / 2, FALSE_ALARM):
            found, free[own] = fewer, False
    if not (kept := free.any(axis=1)).any():
        return series, np.zeros(ar.size)
    found = found if kept.all() else Effects.fit(series, basis[:, kept], free[kept])
    reliability = {
        kind: found.reliability[kind_of[kept] == kind].max(axis=0) for kind in dict.fromkeys(kind_of[kept].tolist())
    }
    shown = {kind: affected & (forced | (own >= own.max() / 2)) for kind, own in reliability.items()}
    values = found.values
    for rows in _conditions(series):  # their dynamics may differ
        values[rows] = Effects.fit(series.take(rows), basis[np.ix_(rows, kept)], free[kept]).values
        values[rows] += (np.nanmean(series.values, axis=0) - np.nanmean(values[rows], axis=0)) * affected
    after = UnivariateAR.of(series.replace(values=values), ar.inputs)
    ratios = ar.dof * np.log(ar.rss() / after.rss()) * affected
    if not forced and (collinear(ar, after).any() or (ratios.max() > 0 and is_multistable(ar, after, ratios, 0))):
        return series, np.zeros(ar.size)
    text = lambda kind: f"{SUBJECTS[kind].format(period * series.dt)} in each run in {{}} was allowed for."
    findings = [about(kind, text(kind), series.names, own) for kind, own in shown.items()]
    return after.series.replace(findings=(*series.findings, *findings), inflation=found.inflation), runs * len(
        shown.keys() - {"phases"}
    ) * affected


def _bases(
    series: Series, kinds: tuple[str, ...], affected: np.ndarray, forced: bool
) -> tuple[dict[str, np.ndarray], float]:
    """`[row, term]` for each kind that the runs are long enough for, and the period of the phases."""
    firsts, lasts = (np.searchsorted(series.trajectory, series.trajectory, side) for side in ("left", "right"))
    ticks, most = series.tick - series.tick[firsts], max(len(series) / len(np.unique(firsts)) // ROWS_PER_TERM, forced)
    most = most if len(series) >= ROWS_PER_VARIABLE * len(affected) else min(most, 1)
    slope = 2 * ticks / (series.tick[lasts - 1] - series.tick[firsts]).clip(1) - 1
    bases = {kind: slope[:, None] ** at for at, kind in enumerate(("levels", "drifts")) if kind in kinds and at < most}
    period = _shared_period(series, ticks, affected) if "phases" in kinds and most >= 3 else 0.0
    return bases | ({"phases": harmonics(ticks / period, 1)} if period else {}), period


def _conditions(series: Series) -> list[np.ndarray]:
    """The rows of each label, if one column labels whole runs and each of its labels has many."""
    firsts = np.searchsorted(series.trajectory, series.trajectory)
    for labels in (labels for labels in series.labels.values() if (labels == labels[firsts]).all()):
        parts = [np.flatnonzero(labels == label) for label in dict.fromkeys(labels.tolist())]
        if len(parts) > 1 and min(len(np.unique(firsts[rows])) for rows in parts) >= FEWEST_RUNS:
            return parts
    return []


def _rare_events(series: Series) -> np.ndarray:
    """`[variable]`: those that nearly always have one value. A level for each run would only blur them."""
    return np.mean(series.values == np.nanmedian(series.values, axis=0), axis=0) > RARE


def _converge(series: Series, affected: np.ndarray) -> bool:
    """Whether the runs start apart and end together. They then relax from a push, as no level or drift would."""
    firsts = np.flatnonzero(np.diff(series.trajectory, prepend=-1))
    values = np.nan_to_num(Scaling.of(series.values).apply(series.values))[:, affected]
    start, end = (values[rows].var(axis=0).sum() for rows in (firsts, firsts - 1))
    return bool(start > end * max(fdtri(len(firsts) - 1, len(firsts) - 1, 0.95), RELAXED))


def _shared_period(series: Series, ticks: np.ndarray, affected: np.ndarray) -> float:
    """In rows, where the runs' least-squares periodograms stand highest above an AR(1) spectrum.

    It may be twice a run's length, and is 0 if their lengths differ widely.
    """
    rows, length = window_rows(series, 1), int(ticks.max())
    runs = np.unique(series.trajectory, return_inverse=True)[1]
    if length * (runs.max() + 1) > 4 * len(series):
        return 0.0
    points = PADDING * length
    bins, window = np.arange(PADDING // 2, points // 2 - PADDING // 2), np.fft.fft(np.ones(length), points) / length
    # The Gram matrix of a wave and its conjugate, less their means
    own, cross, total = 1 - np.abs(window[bins]) ** 2, window[2 * bins] - window[bins] ** 2, 0
    for column in Scaling.of(series.values).apply(series.values).T[affected]:
        errors, (now, before) = np.zeros((runs.max() + 1, length)), (column[rows], column[rows - 1])
        errors[runs[rows], ticks[rows] - 1] = now - now @ before / (before @ before) * before
        errors -= errors.mean(axis=1, keepdims=True)
        sums = np.fft.rfft(errors / errors.std(), points)[:, bins]
        total += (own * np.abs(sums) ** 2 - (cross.conj() * sums**2).real).sum(axis=0) / (own**2 - np.abs(cross) ** 2)
    return points / bins[np.argmax(total)]
