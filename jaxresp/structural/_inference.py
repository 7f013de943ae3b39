"""The posterior of coefficients with a normal likelihood and spike-and-slab priors, by expectation propagation.

Each prior is replaced by a normal site about zero, whose width gives the coefficient's marginal the right mean.
Matching its variance too (Minka 2001) would need improper sites, which diverge on collinear terms. Coefficients are in
units of their standard error when alone.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import betaincinv, expit, ndtri

TIGHTEST = 1e5  # the precision of a site
SWEEPS = 3
MOSTLY_NULL = 0.8
# The slab's scales, and their weights before any are learned. The last two follow the signal's size.
SCALES, SCALE_WEIGHTS = np.array([1.5, 4.5, 13.5, 40]), np.array([0.2, 0.33, 0.25, 0.14, 0.06, 0.02])


class Slab(NamedTuple):
    """The prior of a coefficient that is not zero: a mixture of normals about zero. Arrays are `[scale, ...]`."""

    variances: np.ndarray
    log_weights: np.ndarray

    @classmethod
    def of(cls, signal: np.ndarray, weights: np.ndarray = SCALE_WEIGHTS[:, None]) -> "Slab":
        """`signal[term]` is the size of a coefficient that would explain all of its target."""
        return cls(np.vstack([np.minimum(SCALES[:, None], signal), signal, 5 * signal]) ** 2, np.log(weights))

    def evidence(self, z: np.ndarray) -> np.ndarray:
        """The log Bayes factors of many z statistics under one slab, from a table."""
        grid = np.append(np.linspace(0, 10, 101), np.geomspace(10.5, 1e4, 60)) ** 2
        return np.interp(z**2, grid, self.update(np.ones(1), np.sqrt(grid))[0])

    def update(self, precision: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Under the likelihood `exp(shift b - precision b^2 / 2)`, the log Bayes factor against zero.

        Also each scale's posterior share and variance. Its mean is `shift` times that variance.
        """
        stretch = 1 + precision * self.variances
        variances = self.variances / stretch
        logs = self.log_weights + (shift**2 * variances - np.log(stretch)) / 2
        shares = np.exp(logs - (top := logs.max(axis=0)))
        return top + np.log(total := shares.sum(axis=0)), shares / total, variances


@dataclasses.dataclass(eq=False)
class Block:
    """Coefficients that are fitted together, and their sites.

    Attributes:
        gram: The likelihood's precision at the noise of the mode, with a unit diagonal.
        score: Its gradient at the `mode`.
        inflation: `[term]`, the robust (sandwich) variance of each score over the plain one, and at least 1.
        rows: For one equation, the rows from which the noise's variance is estimated along the way.
    """

    gram: np.ndarray
    score: np.ndarray
    mode: np.ndarray
    inflation: np.ndarray
    rows: float = np.inf

    def __post_init__(self) -> None:
        # Rounding can leave the Gram matrix of nearly equal columns a little indefinite.
        self.gram = self.gram - 2 * np.linalg.eigvalsh(self.gram).min(initial=0) * np.eye(len(self.gram))
        self.noise = 1.0
        self.sites = np.where(self.mode == 0, 100.0, 1 / (1 + self.mode**2))  # their precisions

    def cavities(self) -> np.ndarray:
        """`[2, term]`: the precision and shift of each coefficient without its own site."""
        precision = self.gram / self.noise + np.diag(self.sites + 1e-13 * (1 + len(self.sites) / self.noise))
        self.whitener = lapack.dtrtri(np.linalg.cholesky(precision), lower=True)[0]  # pyright: ignore[reportAttributeAccessIssue]
        variances = np.einsum("kt,kt->t", self.whitener, self.whitener)
        pull = self.score / self.noise - self.sites * self.mode
        step = self.whitener.T @ (self.whitener @ pull)
        self.mean = self.mode + step
        if np.isfinite(self.rows):
            spent = len(step) - self.sites @ variances - np.count_nonzero(self.mode)
            left = self.rows - step @ (2 * self.score - self.gram @ step)
            self.noise = max(left, 1) / max(self.rows - spent, 1)
        precision, shift = (1 / variances - self.sites).clip(1e-14), self.mean / variances
        self.z = shift / np.sqrt(precision * self.inflation)
        return np.array([precision, shift])

    def jointly(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The precision and shift of each of these terms if the others among them are zero. It follows `cavities`."""
        precision = np.linalg.inv(self.whitener[:, terms].T @ self.whitener[:, terms])
        own = (np.diag(precision) - self.sites[terms]).clip(1e-14)
        shift = precision @ self.mean[terms]
        return own / self.inflation[terms], shift / self.inflation[terms]

    def part(self, terms: np.ndarray) -> "Block":
        """The block in which all other coefficients are zero."""
        score = self.score[terms] + self.gram[np.ix_(terms, ~terms)] @ self.mode[~terms]
        block = Block(
            self.gram[np.ix_(terms, terms)] / self.noise, score / self.noise, self.mode[terms], self.inflation[terms]
        )
        block.sites = self.sites[terms]
        return block

    def draws(
        self, slab: Slab, odds: np.ndarray, likely: np.ndarray, count: int, generator: np.random.Generator
    ) -> np.ndarray:
        """`[draw, term]`. They begin as normal draws, and Gibbs sweeps under the true prior restore its spikes."""
        drawn = (self.mean + generator.standard_normal((count, len(odds))) @ self.whitener) * likely
        for term in np.flatnonzero(likely).tolist() * (SWEEPS if count else 0):
            row = self.gram[term] / self.noise
            shift = self.score[term] / self.noise - (drawn - self.mode) @ row + row[term] * drawn[:, term]
            shift, own = shift / self.inflation[term], Slab(*(part[:, term, None] for part in slab))
            evidence, shares, variances = own.update(row[term] / self.inflation[term], shift)
            chances = generator.random((2, count))
            variance = variances[(shares.cumsum(axis=0)[:-1] < chances[0]).sum(axis=0), 0]
            value = shift * variance + np.sqrt(variance) * generator.standard_normal(count)
            drawn[:, term] = value * (chances[1] < expit(evidence + odds[term]))
        return drawn


def empirical_null(z: np.ndarray, share: float) -> float:
    """The variance that the smallest `share` of many z statistics surely have, and at least 1 (Efron 2004)."""
    if (rank := int(min(share, MOSTLY_NULL) * len(z))) < 1:
        return 1.0
    chance = ndtri((1 + betaincinv(rank, len(z) + 1 - rank, 0.95)) / 2)
    return max(float(np.sort(np.abs(z))[rank - 1] / chance) ** 2, 1)


def propagate(blocks: list[Block], slab: Slab, odds: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Move all sites by a share `step`, for prior log-odds `[term]`.

    Returns the log Bayes factors and the scales' shares."""
    precision, shift = np.hstack([block.cavities() for block in blocks])
    inflation = np.concatenate([block.inflation for block in blocks])
    evidence, shares, variances = slab.update(precision / inflation, shift / inflation)
    # The posterior mean is the cavity's times this factor. Damping it lets a term come in fast and go out slowly.
    shrinkage = expit(evidence + odds) * (shares * variances).sum(axis=0) * precision / inflation
    before = precision / (precision + np.concatenate([block.sites for block in blocks]))
    sites = precision * (1 / ((1 - step) * before + step * shrinkage) - 1)
    sites = sites.clip(1 / slab.variances[-1], TIGHTEST)
    for block, own in zip(blocks, np.split(sites, np.cumsum([len(b.mode) for b in blocks[:-1]])), strict=True):
        block.sites = own
    return evidence, shares
