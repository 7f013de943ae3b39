"""`ridge_experiment`: the Monte Carlo check of the theory."""

import functools
from collections.abc import Iterator
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import ArrayLike

from .. import arguments
from ..arguments import Key
from ..arrays import Array
from ..dynamics import Stream, key_words
from ..ensemble import is_traced
from ..errors import InputError
from ..fitting import ridge
from ..systems._stationary import square_root
from ._network import Decomposition, LinearNetwork, LinkRule, Matrix, Propagator, decompose
from ._result import AbstractRidgeResult
from ._ridge import SMALLEST_PENALTY
from ._scores import ScoreDistribution
from ._settings import Sweep, singular

BLOCK = 128  # rows drawn at a time, so that neither memory nor the compiled kernel depends on their number
BATCH_VALUES = 40_000
MOST_SAMPLES = 10**8
LEVELS = np.linspace(-16, 6, 1409)  # of log |R|, around its median


class RidgeExperiment(AbstractRidgeResult):
    """The outcome of `ridge_experiment`. Its rates are pooled over the data sets.

    Attributes:
        aucs: `[data set]`, the AUC of each.
        example: `[effect, cause]`, the ridge response of the first data set.
    """

    aucs: Array
    example: Array
    columns: ClassVar[tuple[str, ...]] = ("auc", "auc_se")
    title: ClassVar[str] = "Monte Carlo of the ridge response"

    @property
    def auc(self) -> Array:
        """The mean over the data sets."""
        self._require_both_kinds()
        return self.aucs.mean(axis=-1)

    @property
    def auc_se(self) -> Array:
        """The standard error of `auc`."""
        self._require_both_kinds()
        return self.aucs.std(axis=-1, ddof=1) / np.sqrt(self.aucs.shape[-1])

    __repr__ = AbstractRidgeResult.__repr__


def ridge_experiment(
    M: Matrix,
    *,
    samples: ArrayLike,
    penalty: ArrayLike,
    lag: ArrayLike = 1,
    sigma: ArrayLike = 1.0,
    links: LinkRule = "paths",
    record: bool = False,
    repeats: int = 100,
    entries: bool = True,
    key: Key = None,
) -> RidgeExperiment:
    """Measure what `ridge_theory` predicts, on `repeats` simulated data sets. It takes the same arguments.

    The points of a sweep share their random numbers. With `record=True` each data set is one stationary record
    of `samples + lag` rows, of any length. It works in float64, and not under `jit`, `vmap` or `grad`.

    Returns:
        The same quantities as `ridge_theory`, measured, with the AUC of each data set.
    """
    if is_traced(M, samples, penalty, sigma, links, key, jax.device_put(np.float32(0))):
        raise InputError(
            "ridge_experiment does not run under jit, vmap or grad. Pass arrays of settings to sweep them."
        )
    repeats = arguments.count("repeats", repeats, 2, 10**6)
    return measure(decompose(M, sigma), samples, penalty, lag, links, record, repeats, entries, key_words(key))


def measure(
    decomposition: Decomposition,
    samples: ArrayLike,
    penalty: ArrayLike,
    lag: ArrayLike,
    links: LinkRule,
    record: bool,
    repeats: int,
    entries: bool,
    key: np.ndarray,
) -> RidgeExperiment:
    network = decomposition.network
    size = len(network.matrix)
    settings = Sweep.of(samples, penalty, lag, size)
    counts = np.array([arguments.count("samples", each, most=MOST_SAMPLES) for each in settings.samples.tolist()])
    penalties = settings.penalty / network.unit
    if ((counts <= size) & (penalties < SMALLEST_PENALTY * network.covariance.max())).any():
        raise singular(size, counts.min())
    if entries:
        settings.check_room(size)
    tallies: dict[int, _RunningMoments] = {}
    for steps, count in sorted(set(zip(settings.lag.tolist(), counts.tolist(), strict=True))):
        propagator, points = (
            decomposition.propagator(steps, links),
            np.flatnonzero((settings.lag == steps) & (counts == count)).tolist(),
        )
        tallies |= {at: _RunningMoments(propagator.links, entries) for at in points}
        for grams, crosses in _data_sets(network, propagator, count, steps if record else 0, repeats, key):
            for at in points:
                tallies[at].add(ridge(grams, crosses, penalties[at]).swapaxes(1, 2))
    summaries = [tallies[at].summary() for at in range(len(counts))]
    return RidgeExperiment(
        samples=settings.stacked(list(counts)),
        penalty=settings.stacked(list(settings.penalty)),
        lag=settings.stacked(list(settings.lag)),
        **jax.tree.map(lambda *parts: settings.stacked(list(parts)), *summaries),
    )


def _data_sets(
    network: LinearNetwork, propagator: Propagator, samples: int, overlap: int, repeats: int, key: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of the sample covariances `C_0` and `C_t'`."""
    size = len(network.matrix)
    batch = int(np.clip(BATCH_VALUES // size**2, 1, 8))
    step, noise = (network.matrix, network.noise) if overlap else (propagator.power, propagator.noise)
    matrices = square_root(network.covariance).T, step.T, square_root(noise).T
    for first in range(0, repeats, batch):
        with jax.enable_x64(True):
            numbers = np.arange(first, first + batch, dtype=np.uint32)
            sums = np.asarray(_sums(matrices, key, numbers, samples, overlap))[: repeats - first] / samples
        yield sums[..., :size], sums[..., size:]


@functools.partial(jax.jit, static_argnums=4)
def _sums(
    matrices: tuple[Array, ...], key: jax.Array, numbers: jax.Array, samples: jax.Array, overlap: int
) -> jax.Array:
    """`[data set, variable, 2 * variable]`. `overlap` is the lag within one record, or 0 for independent pairs."""
    spread, step, shock = matrices
    size = len(step)

    def data_set(number: jax.Array) -> jax.Array:
        def normals(first: int | jax.Array, rows: int, position: int) -> jax.Array:
            stream = Stream.open(key, number, size, (first + jnp.arange(rows)).astype(jnp.uint32))
            # A draw has 23 random bits, so float32 loses none, and is several times quicker.
            return 2**0.5 * lax.erf_inv(2 * stream.uniform(position).astype(jnp.float32) - 1).astype(float).T

        def go_on(state: jax.Array, first: int | jax.Array, rows: int) -> jax.Array:
            advance = lambda state, noise: (state @ step + noise,) * 2
            return lax.scan(advance, state, normals(first, rows, 1) @ shock)[1]

        def block(index: jax.Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            sums, recent = carry
            if overlap:
                path = jnp.concatenate([recent, go_on(recent[-1], overlap + index * BLOCK, BLOCK)])
                before, after, recent = path[:BLOCK], path[overlap:], path[BLOCK:]
            else:
                before = normals(index * BLOCK, BLOCK, 0) @ spread
                after = before @ step + normals(index * BLOCK, BLOCK, 1) @ shock
            wanted = (index * BLOCK + jnp.arange(BLOCK) < samples)[:, None]
            return sums + (wanted * before).T @ jnp.hstack([before, after]), recent

        recent = go_on(normals(0, 1, 0)[0] @ spread, 0, overlap) if overlap else None
        return lax.fori_loop(0, -(-samples // BLOCK), block, (jnp.zeros((size, 2 * size)), recent))[0]

    return jax.vmap(data_set)(numbers)


class _RunningMoments:
    """The running statistics of one point of a sweep."""

    def __init__(self, links: np.ndarray, entries: bool) -> None:
        self.links, self.absent, self.entries = links, ~links & ~np.eye(len(links), dtype=bool), entries
        self.aucs: list[float] = []
        self.above = np.zeros((2, len(LEVELS)))

    def add(self, responses: np.ndarray) -> None:
        if not self.aucs:
            self.levels = LEVELS + np.log(np.median(np.abs(responses[0])) + 1e-290)
            # Moments are taken around the first response, which keeps the digits of a small variance.
            self.example, self.moments = responses[0].copy() if self.entries else None, 0
        if self.entries:
            deviations = responses - self.example
            self.moments += np.stack([deviations.sum(axis=0), (deviations**2).sum(axis=0)])
        sizes = np.abs(responses).reshape(len(responses), -1)
        kinds = [np.sort(sizes.compress(chosen.ravel(), axis=1)) for chosen in (self.absent, self.links)]
        pairs = max(kinds[0].shape[1] * kinds[1].shape[1], 1)
        self.aucs += [absent.searchsorted(present).sum() / pairs for absent, present in zip(*kinds, strict=True)]
        for above, kind in zip(self.above, kinds, strict=True):
            merged = np.sort(kind, axis=None) if len(kind) > 1 else kind[0]
            above += (kind.size - merged.searchsorted(np.exp(self.levels))) / max(kind.shape[1], 1)

    def summary(self) -> dict[str, Array]:
        count, mean, variance = len(self.aucs), None, None
        if self.entries:
            shift, square = np.divide(self.moments, count)
            mean, variance = self.example + shift, (square - shift**2) * count / (count - 1)
        return {
            "mean": mean,
            "variance": variance,
            "links": self.links,
            "scores": ScoreDistribution(self.levels, self.above / count),
            "aucs": np.array(self.aucs),
            "example": self.example,
        }
