"""Likelihood-ratio tests of deterministic terms, in an autoregression of each variable on its own past."""

import dataclasses
from typing import Self

import numpy as np
from scipy.special import chdtri

from ..series import Scaling, Series, window_rows

MOST_LAGS = 6
# A signal fakes a link by the square of its share of the variance, so a sample shows whatever would matter.
MOST_WINDOWS = 30_000
MOST_VALUES = 500_000
FLOOR = 1e-11  # of a variable's variance: below it, errors are rounding
FALSE_ALARM = 1e-3
SHARED_ALLOWANCE = 40


@dataclasses.dataclass(frozen=True)
class UnivariateAR:
    """`x[t] = a[1] x[t-1] + ... + a[p] x[t-p] + b . known[t] + e[t]` for each variable alone, by least squares."""

    series: Series
    inputs: np.ndarray  # [variable]: whether it is set from outside
    held: np.ndarray  # [variable]: whether it stays put for long stretches, like a switch
    rows: np.ndarray  # [window]: where each window ends
    lagged: np.ndarray  # [variable, lag, window]: lags 1, 2, ... and then 0, with the known part removed
    known: np.ndarray  # [window, term], orthonormal
    gram: np.ndarray  # [variable, lag, lag]

    @classmethod
    def of(cls, series: Series, inputs: np.ndarray) -> Self:
        pairs = len(window_rows(series, 1))
        for lags in range(int(np.clip(pairs // 20, 1, MOST_LAGS)), 0, -1):
            if len(rows := window_rows(series, lags)) >= 0.85 * pairs or lags == 1:
                break
        rows = rows[sample(series.tick[rows], np.clip(MOST_VALUES // len(inputs), MOST_WINDOWS // 10, MOST_WINDOWS))]
        windows = series.values[rows - np.roll(np.arange(lags + 1), -1)[:, None]]
        lagged = np.ascontiguousarray(Scaling.of(windows[-1]).apply(windows).transpose(2, 0, 1))
        # Rain is mostly unchanged too, but it does not stay where it has moved to.
        stays = inputs | ((lagged[:, 0] * lagged[:, -1]).mean(axis=1) > 0.8)
        held = stays & ((windows[0] != windows[-1]).mean(axis=0) < 0.2)
        bare = cls(series, inputs, held, rows, lagged, np.empty((len(rows), 0)), np.empty(0))
        return bare.given(np.column_stack([np.ones(len(rows)), series.regressors[rows]]))

    @property
    def size(self) -> int:
        return len(self.lagged)

    @property
    def lags(self) -> int:
        return self.lagged.shape[1] - 1

    @property
    def dof(self) -> int:
        """The residual degrees of freedom."""
        return len(self.rows) - self.known.shape[1] - self.lags

    @property
    def free(self) -> np.ndarray:
        """`[variable]`: the endogenous ones, which alone can give evidence."""
        return ~self.inputs & ~self.held

    @property
    def autocorrelation(self) -> np.ndarray:
        """`[variable]`: at lag 1, as the coefficient of an AR(1) fit."""
        return self.gram[:, 0, -1] / self.gram[:, 0, 0].clip(FLOOR)

    @property
    def smooth(self) -> np.ndarray:
        """`[variable]`: whether the past predicts nearly all of each step. Its errors are then misfit, not noise."""
        return self.rss() < 0.03 * (self.gram[:, -1, -1] - 2 * self.gram[:, 0, -1] + self.gram[:, 0, 0])

    @property
    def variance(self) -> np.ndarray:
        """`[variable]`: the share of each variable's variance that the known functions leave."""
        return self.gram[:, -1, -1] / len(self.rows)

    @property
    def decorrelations(self) -> np.ndarray:
        """`[variable]`: `T (1 - rho)`, minus the Dickey-Fuller coefficient statistic. A random walk has 5 to 20."""
        return (1 - self.autocorrelation) * len(self.series)

    def given(self, columns: np.ndarray) -> Self:
        """With the regressors `columns[window, term]` partialled out too (Frisch-Waugh-Lovell)."""
        new = self._orthonormal(columns)
        lagged = (self._along(new).reshape(-1, new.shape[1]) @ new.T).reshape(self.lagged.shape)
        np.subtract(self.lagged, lagged, out=lagged)
        return self._with(lagged, known=np.hstack([self.known, new[:, new.any(axis=0)]]))

    def centred(self, groups: np.ndarray) -> Self:
        """With a fixed effect for each of `groups[window]`: the within transformation."""
        flat = self.lagged.reshape(-1, len(self.rows)).T
        return self._with((flat - group_means(flat, groups)).T.reshape(self.lagged.shape))

    def likelihood_ratios(self, columns: np.ndarray, ends: np.ndarray | None = None) -> np.ndarray:
        """`[end, variable]`: the likelihood-ratio statistic of adding the columns up to each of `ends`.

        For `k` columns it is `(dof - k / 2) log(RSS without / RSS with)`, which is chi-squared with `k` degrees of
        freedom under the null. The factor is Bartlett's correction.
        """
        ends = np.array([columns.shape[1]]) if ends is None else ends
        along = self._along(self._orthonormal(columns))
        parts = [part @ part.swapaxes(1, 2) for part in np.split(along, ends, axis=2)[:-1]]
        left = self.rss(self.gram - np.cumsum(parts, axis=0))
        return (self.dof - ends[:, None] / 2) * np.log(self.rss() / left)

    def cholesky(self, gram: np.ndarray | None = None) -> np.ndarray:
        """The Cholesky factors of the Gram matrices."""
        gram = self.gram if gram is None else gram
        scale = len(self.rows) + np.trace(self.gram, axis1=1, axis2=2)[:, None, None]
        return np.linalg.cholesky(gram + FLOOR * scale * np.eye(self.lags + 1))

    def rss(self, gram: np.ndarray | None = None) -> np.ndarray:
        """`[variable]`: the residual sums of squares."""
        return self.cholesky(gram)[..., -1, -1] ** 2

    def whitened(self) -> np.ndarray:
        """`lagged` made orthonormal: a basis of each variable's past, and last its prediction errors."""
        return np.linalg.inv(self.cholesky()) @ self.lagged

    def critical_value(self, terms: np.ndarray | int, comparisons: float = 1) -> np.ndarray:
        """The chi-squared quantile for so many terms, Bonferroni-corrected for the variables and the comparisons."""
        return chdtri(terms, FALSE_ALARM / (self.size * comparisons))

    def significant(self, ratios: np.ndarray, terms: np.ndarray | int, comparisons: float = 1) -> np.ndarray:
        """`[..., variable]`: whose ratios pass. Less will do if two share a term, for that fakes a link."""
        ratios, terms = ratios * self.free, np.asarray(terms)[..., None]
        fair = ratios > self.critical_value(terms, comparisons / SHARED_ALLOWANCE)
        return (ratios > self.critical_value(terms, comparisons)) | (fair & (fair.sum(axis=-1, keepdims=True) > 1))

    def _with(self, lagged: np.ndarray, **changes: np.ndarray) -> Self:
        return dataclasses.replace(self, lagged=lagged, gram=lagged @ lagged.swapaxes(1, 2), **changes)

    def _along(self, columns: np.ndarray) -> np.ndarray:
        return (self.lagged.reshape(-1, len(self.rows)) @ columns).reshape(self.size, self.lags + 1, -1)

    def _orthonormal(self, columns: np.ndarray) -> np.ndarray:
        return orthonormal(columns, self.known)


def sample(tick: np.ndarray, most: int) -> np.ndarray:
    """About `most` places among these. They are drawn by tick, so that the order of the runs does not matter."""
    if len(tick) <= most:
        return np.arange(len(tick))
    places = tick - tick.min() if np.ptp(tick) < 4 * len(tick) else np.unique(tick, return_inverse=True)[1]
    draws = np.random.default_rng(0).random(places.max() + 1)[places]
    # Very short runs have too few ticks to draw from, and keep some at any size.
    return np.flatnonzero(draws <= max(most / len(tick), 40 / (places.max() + 1)))


def orthonormal(columns: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Gram-Schmidt in order, after the orthonormal `known`. A column that adds nothing becomes zero."""
    norms = np.sqrt(np.einsum("rt,rt->t", columns, columns))
    columns = columns / np.where(norms > 1e-6 * norms.max(initial=0), norms, np.inf)
    for jitter in (1e-9, 1e-14):  # the second pass gives back the digits that the first loses
        columns = columns - known @ (known.T @ columns)
        factor = np.linalg.cholesky(columns.T @ columns + jitter * np.eye(len(norms)))
        columns = columns @ (np.linalg.inv(factor).T * (np.diag(factor) ** 2 > 1e-6))
    return columns


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """`[row, column]`: the mean of each row's group, ignoring what is missing."""
    present = ~np.isnan(values)
    means = [
        np.bincount(groups, np.where(there, column, 0)) / np.bincount(groups, there).clip(1)
        for column, there in zip(values.T, present.T, strict=True)
    ]
    return np.array(means)[:, groups].T
