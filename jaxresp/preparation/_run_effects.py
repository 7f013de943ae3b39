"""A level, a drift and a cycle of its own for each run, however many and however short the runs are.

Subtracting each run's fit would also take away the part of its own fluctuations that looks the same, and so bias every
memory (Nickell 1981). That part is put back, as a draw from its posterior under a vector autoregression. The two
are fitted in turn by expectation maximisation, which is restricted maximum likelihood.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, fdtri

from ..fitting import least_squares
from ..series import Lagged, Scaling, Series, window_rows
from ._cycles import harmonics
from ._ownership import drivers, is_multistable
from ._probe import FALSE_ALARM, Probe
from ._terms import about
from ._trends import settles

ITERATIONS, MOST_LAGS, MOST_JOINT = 60, 3, 30
# A run needs this many rows for each term of its own.
ROWS_PER_TERM = 4
# The autoregression is fitted too, which makes a run's statistics scatter more than a chi-square.
OVERDISPERSION = 1.5
PADDING = 32
SUBJECTS = {
    "levels": "A different level",
    "drifts": "A different drift",
    "phases": "A cycle of period {:.4g} with another phase",
}


class Effects(NamedTuple):
    values: np.ndarray  # [row, variable]: the record without them
    statistics: np.ndarray  # [term, variable]: Wald's chi-square of their scatter between the runs
    inflation: float  # how much the variance of a later fit exceeds what these values seem to give

    @classmethod
    def fit(cls, series: Series, basis: np.ndarray, carriers: np.ndarray) -> "Effects":
        """`basis[row, term]` has a coefficient for each run and each of the `carriers[variable]`."""
        runs = np.unique(series.trajectory, return_inverse=True)[1]
        size, count, terms = len(carriers), runs.max() + 1, basis.shape[1]
        lags = int(np.clip(min(len(series) / count / 3, len(series) / size / 20), 1, MOST_LAGS))
        table = Lagged.of(series, lags)
        given, free = np.nan_to_num(table.values), np.tile(carriers, terms)
        windows = table.rows[:, None] - np.arange(lags + 1)
        # No window predicts the first rows of a stretch. They have the stationary distribution.
        parts = [
            _Sums.of(given, basis, runs, rows) for rows in (windows, windows[np.diff(table.rows, prepend=-1) != 1, 1:])
        ]
        moments, mean, covariance = (
            np.eye((lags + 1) * size),
            np.zeros((count, len(free), 1)),
            np.zeros((count, len(free), len(free))),
        )
        for _ in range(ITERATIONS):
            if size > min(MOST_JOINT, len(table) / 20):  # each variable then stands alone
                moments *= np.tile(np.eye(size), (lags + 1, lags + 1))
            start = np.linalg.inv(moments[size:, size:])
            weights = np.linalg.inv(moments) - np.pad(start, (size, 0)), start
            precision, shift = map(np.add, *(part.likelihood(own) for part, own in zip(parts, weights, strict=True)))
            covariance[:, *np.ix_(free, free)] = np.linalg.inv(
                precision[:, *np.ix_(free, free)] + 1e-3 * np.eye(free.sum())
            )
            mean, before = covariance @ shift, moments
            moments = parts[0].moments(mean, covariance) / len(table) + 1e-8 * np.eye(len(moments))
            if np.abs(moments - before).max() < 1e-3 * np.diag(moments).min():
                break
        variances, axes = np.linalg.eigh(covariance)
        drawn = mean + axes * np.sqrt(variances.clip(0))[:, None] @ axes.mT @ _balanced_noise(
            given, runs, parts[0], mean
        )
        removed = np.einsum("rk,rkv->rv", basis, drawn.reshape(count, terms, size)[runs])
        spread = np.diagonal(covariance, axis1=1, axis2=2)
        lost = spread.mean(axis=0).reshape(terms, size).T @ np.mean(basis**2, axis=0) / np.diag(moments)[:size]
        return cls(
            series.values - (removed - removed.mean(axis=0)) * table.scaling.scale,
            ((mean - mean.mean(axis=0))[..., 0] ** 2 / spread.clip(1e-300)).sum(axis=0).reshape(terms, size),
            float((1 - lost[carriers].mean().clip(max=0.6)) ** -2),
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


def without_run_effects(probe: Probe, forced: bool, kinds: tuple[str, ...]) -> tuple[Series, np.ndarray]:
    """The record without those `kinds` of effect that it shows, and how many slow terms each variable lost."""
    series, carriers = probe.series, probe.free | forced
    runs = len(np.unique(series.trajectory))
    first = np.searchsorted(series.trajectory, series.trajectory)
    ticks = series.tick - series.tick[first]
    span = (series.tick[np.searchsorted(series.trajectory, series.trajectory, "right") - 1] - series.tick[first]).clip(
        1
    )
    length, found, bases, shown, period = len(series) / runs, None, {}, {}, 0.0
    if not forced and (not carriers.any() or settles(probe) or probe.smooth[carriers].any() or _converge(series)):
        kinds = ()
    for kind in kinds:  # each is tested beside those that came before it
        if kind == "phases":
            period = _shared_period(series if found is None else series.replace(values=found.values), ticks, carriers)
        basis = (
            harmonics(ticks / (period or 1), 1)
            if kind == "phases"
            else (2 * ticks / span - 1)[:, None] ** (kind == "drifts")
        )
        terms, wanted = basis.shape[1] + sum(part.shape[1] for part in bases.values()), forced and kind == "levels"
        if (terms * ROWS_PER_TERM > length or (kind == "phases" and not period)) and not wanted:
            continue
        trial, freedom = Effects.fit(series, np.hstack([*bases.values(), basis]), carriers), (runs - 1) * basis.shape[1]
        excess = (
            trial.statistics[-basis.shape[1] :].sum(axis=0) - freedom
        ) / trial.inflation**1.5 / OVERDISPERSION + freedom
        if wanted or (excess > chdtri(freedom, 10 * FALSE_ALARM / probe.size)).any():
            found, bases[kind], shown[kind] = trial, basis, wanted | (excess > chdtri(freedom, 0.05))
    if found is None:
        return series, np.zeros(probe.size)
    after = Probe.of(series.replace(values=found.values), probe.inputs)
    gains = probe.freedom * np.log(probe.errors() / after.errors()) * carriers
    if not forced and (drivers(probe, after).any() or (gains.max() > 0 and is_multistable(probe, after, gains, 0))):
        return series, np.zeros(probe.size)
    text = lambda kind: f"{SUBJECTS[kind].format(period * series.dt)} in each run in {{}} was allowed for."
    findings = [about(kind, text(kind), series.names, own) for kind, own in shown.items()]
    return after.series.replace(findings=(*series.findings, *findings), inflation=found.inflation), runs * len(
        bases
    ) * carriers


def _converge(series: Series) -> bool:
    """Whether the runs start apart and end together. They then relax from a push, as no level or drift would."""
    firsts = np.flatnonzero(np.diff(series.trajectory, prepend=-1))
    values = np.nan_to_num(Scaling.of(series.values).apply(series.values))
    start, end = (values[rows].var(axis=0).sum() for rows in (firsts, firsts - 1))
    return bool(start > end * fdtri(len(firsts) - 1, len(firsts) - 1, 0.95))


def _shared_period(series: Series, ticks: np.ndarray, carriers: np.ndarray) -> float:
    """In rows, where the runs' periodograms stand highest above an AR(1) spectrum, or 0 if runs are too short."""
    rows, length = window_rows(series, 1), int(ticks.max()) + 1
    runs = np.unique(series.trajectory, return_inverse=True)[1]
    if length < 4 * ROWS_PER_TERM or length * (runs.max() + 1) > 4 * len(series):
        return 0.0
    standard, total = Scaling.of(series.values).apply(series.values), 0
    for column in standard.T[carriers]:
        errors, (now, before) = np.zeros((runs.max() + 1, length)), (column[rows], column[rows - 1])
        errors[runs[rows], ticks[rows]] = now - now @ before / (before @ before) * before
        total += (np.abs(np.fft.rfft(errors / errors.std(), PADDING * length)) ** 2).sum(axis=0)
    return PADDING * length / (PADDING + int(np.argmax(np.asarray(total)[PADDING:])))
