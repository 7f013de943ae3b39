"""Linear networks that could have made a short record."""

from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..findings import Finding
from ..fitting import choose_lags, least_squares
from ..series import Series, windows
from ..systems._stationary import loops, spectral_radius, square_root

FEWEST_ROWS = 30
# A pilot must last this many relaxation times to show that its variables settle.
SETTLING = 14
# Links of fewer standard errors than this cannot be told from a multitude of still weaker ones.
FAINTEST = 2.0
BURN_IN, KEPT = 60, 64
SIGNS = np.array([[0], [1], [-1]])
REMEDY = "Use a longer pilot, or give the connectivity that you expect."


class PilotFit(NamedTuple):
    """Each variable is in the unit `scale`, the standard deviation of its noise."""

    matrices: list[np.ndarray]
    sigma: np.ndarray
    scale: np.ndarray
    findings: tuple[str, ...]


def renewal(series: Series) -> float:
    """`eps`: the share that is renewed in a step, in the variables that others keep going the least."""
    return 1 - max(_persistence(*_steps(series)[:2]), 0)


def fit_pilot(series: Series, count: int, generator: np.random.Generator) -> PilotFit:
    """Draw `count` networks from what the record leaves possible, so that links which it only hints at count too."""
    past, now, units = _steps(series)
    _persistence(past, now)
    chain, rows = _Chain(past, now, generator), len(now)
    draws, belief, clarity = [], np.zeros_like(chain.links), []
    for sweep in range(-BURN_IN, KEPT):
        chain.sweep()
        if chain.scale.min() < 2 * _Chain.QUIETEST:
            name = series.names[chain.scale.argmin()]
            raise InputError(f"Column {name!r} follows from the row before it without noise. Leave it out.")
        if sweep >= 0:
            belief += (chain.links != 0) / KEPT
            clarity.append(chain.weight / chain.typical_error)
            if (sweep + 1) * count // KEPT > len(draws):
                draws.append((chain.in_noise_units(chain.links), chain.own))
    clear = int((belief > 0.95).sum())
    if clear < max(1, belief.sum() / 20) or np.mean(clarity) < 1.1 * FAINTEST:
        raise InputError(f"The pilot shows too few links to tell how strong they are. {REMEDY}")
    slowest = 1 - 4 / rows
    # A variable's own term is biased low by about (1 + 3 a) / rows.
    own = lambda fitted: np.diag(np.clip(fitted + (1 + 3 * fitted) / rows, -slowest, slowest))
    matrices = [_stabilised(links + own(fitted), belief, 1 - 2 / rows) for links, fitted in draws]
    weight = np.mean(np.abs(np.concatenate([links[links != 0] for links, _ in draws])))
    findings = [
        Finding(
            "pilot_links",
            f"Links in the pilot: {clear} clear, and about {belief.sum():.0f} in all, of mean weight {weight:.2g}. "
            "Links much weaker than these leave no trace in it, and are not planned for.",
        ),
        Finding(
            "scaled",
            "Weights and the penalty are for variables divided by the standard deviation of their noise (plan.scale).",
        ),
    ]
    if (memory := choose_lags(series)) > 1:
        text = f"The pilot has about {memory} rows of memory. The plan takes it to have one, so it is rough."
        findings.append(Finding("long_memory", text))
    residuals = now - past @ (chain.links + np.diag(chain.own)).T
    sigma = square_root(_shrunk(np.asarray(np.corrcoef(residuals.T)), rows))
    return PilotFit(matrices, sigma, chain.scale * units, tuple(findings))


class _Chain:
    """Gibbs sampling of sparse links, each of which is zero, or normal around a positive or a negative weight.

    The shares, the weight and its spread are learned as it goes. Each variable's own term is profiled out.
    Least squares would not do: on a short, persistent record its errors are too small, and fake a haze of links.
    """

    QUIETEST = 1e-5

    def __init__(self, past: np.ndarray, now: np.ndarray, generator: np.random.Generator) -> None:
        self.gram, self.cross, self.squares = past.T @ past, now.T @ past, (now**2).sum(axis=0)
        self.rows, self.generator, size = len(now), generator, now.shape[1]
        self.links, self.unexplained = np.zeros((size, size)), self.cross.copy()
        self.overlap = self.gram / self.gram.diagonal()[:, None]
        self.information = np.maximum(self.gram.diagonal() - self.gram * self.overlap, 1e-12)
        self._learn_noise()
        partial = self.unexplained - self.unexplained.diagonal()[:, None] * self.overlap
        strongest = np.abs(self.in_noise_units(partial / self.information)).max(axis=1)
        self.weight = max(float(np.median(strongest)), FAINTEST * self.typical_error)
        self.spread, self.shares = self.weight / 2, np.array([1, 0.5 / size, 0.5 / size])

    @property
    def own(self) -> np.ndarray:
        return self.unexplained.diagonal() / self.gram.diagonal()

    def in_noise_units(self, matrix: np.ndarray) -> np.ndarray:
        return matrix * self.scale / self.scale[:, None]

    def sweep(self) -> None:
        for cause in self.generator.permutation(len(self.links)):
            self._redraw(cause)
        self._learn_noise()
        weights, size = self.in_noise_units(self.links)[self.links != 0], len(self.links)
        counts = np.array([size * (size - 1) - len(weights), (weights > 0).sum(), (weights < 0).sum()])
        self.shares = (counts + 0.5) / (counts + 0.5).sum()
        if len(weights):
            self.weight = max(float(np.abs(weights).mean()), FAINTEST * self.typical_error)
            self.spread = float(np.clip(np.abs(weights).std(), self.weight / 10, self.weight))

    def _redraw(self, cause: int) -> None:
        """The links from one cause, given all others."""
        old, information, units = self.links[:, cause], self.information[:, cause], self.scale[cause] / self.scale
        partial = self.unexplained[:, cause] - self.unexplained.diagonal() * self.overlap[:, cause]
        offsets = (old + partial / information) * units - SIGNS * self.weight
        error = self.scale[cause] ** 2 / information
        variances = error + (SIGNS * self.spread) ** 2
        logs = np.log(self.shares)[:, None] - (offsets**2 / variances + np.log(variances)) / 2
        kinds = (logs + self.generator.gumbel(size=logs.shape)).argmax(axis=0)
        kinds[cause] = 0
        moved = np.flatnonzero((kinds > 0) | (old != 0))
        kinds = kinds[moved]
        pull = 1 - error[moved] / variances[kinds, moved]
        means = SIGNS[kinds, 0] * self.weight + pull * offsets[kinds, moved]
        new = (means + np.sqrt(pull * error[moved]) * self.generator.standard_normal(len(moved))) / units[moved]
        self.unexplained[moved] -= np.outer(new - old[moved], self.gram[cause])
        self.links[moved, cause] = new

    def _learn_noise(self) -> None:
        explained = (self.links * (self.cross + self.unexplained)).sum(axis=1) + self.own * self.unexplained.diagonal()
        self.scale = np.sqrt(np.maximum((self.squares - explained) / (self.rows - 2), self.QUIETEST**2))
        errors = (self.scale / np.sqrt(self.information))[~np.eye(len(self.links), dtype=bool)]
        self.typical_error = float(np.median(errors))


def _steps(series: Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row and the next, in standard units and free of the known terms, and those units."""
    table = windows(series, 1, least=FEWEST_ROWS)
    past, now = (least_squares(table.known, part).residuals for part in (table.past, table.now))
    return past, now, table.scaling.scale


def _stabilised(matrix: np.ndarray, belief: np.ndarray, limit: float) -> np.ndarray:
    """Break the doubtful loops of a draw, and then weaken the rest, until its spectral radius is within `limit`."""
    while spectral_radius(matrix) > limit:
        labels = loops(matrix)
        looped = (labels == labels[:, None]) & (matrix != 0) & ~np.eye(len(matrix), dtype=bool)
        doubtful = looped & (belief <= min(np.quantile(belief[looped], 0.1), 0.9))
        matrix = np.where(doubtful, 0, matrix) if doubtful.any() else np.where(looped, 0.97 * matrix, matrix)
    return matrix


def _shrunk(correlation: np.ndarray, rows: int) -> np.ndarray:
    """Without the share of the correlations that chance explains."""
    identity = np.eye(len(correlation))
    squares = correlation[identity == 0] ** 2
    chance = np.mean((1 - squares) ** 2) / (rows * squares.mean())
    return identity + max(1 - chance, 0) * (correlation - identity)


def _persistence(past: np.ndarray, now: np.ndarray) -> float:
    """The lower quartile of the correlations from one row to the next. Random walks are refused."""
    kept = float(np.quantile((past * now).sum(axis=0) / (past**2).sum(axis=0), 0.25))
    if kept > 1 - SETTLING / len(now):
        raise InputError(
            "Most columns do not settle within the pilot, so there is no stationary state to plan for. "
            "Use a longer pilot."
        )
    return kept
