"""Conditional mutual information between a target and each of many versions of a source, in nats.

Both estimators take `sources[version, row, column]`, `target[row, column]` and `given[row, column]`.
"""

import zlib

import numpy as np
from scipy.special import digamma

from ..fitting import ridge
from ..parallel import spread
from ._neighbours import BATCH, batches, chebyshev, smallest

MOST_CENTRES = 10_000
SHARE = 512  # the centres that one thread takes at a time


def gaussian_information(sources: np.ndarray, target: np.ndarray, given: np.ndarray) -> np.ndarray:
    """For centred columns: half the logarithm of the ratio of the errors without the source and with it."""
    inverse = ridge(given.T @ given, np.eye(given.shape[1]))
    target = target - given @ (inverse @ (given.T @ target))
    across = sources.swapaxes(1, 2)
    overlap, cross = across @ given, across @ target
    errors = target.T @ target + 1e-11 * len(target) * np.eye(target.shape[1])
    own = across @ sources - overlap @ inverse @ overlap.swapaxes(1, 2)
    left = errors - cross.swapaxes(1, 2) @ ridge(own, cross, 1e-11 * len(target))
    return (np.linalg.slogdet(errors)[1] - np.linalg.slogdet(left)[1]) / 2


def neighbour_information(
    sources: np.ndarray, target: np.ndarray, given: np.ndarray, neighbours: int, ties: np.ndarray
) -> np.ndarray:
    """The estimator of Kraskov, Stogbauer and Grassberger, in the maximum norm, on `ranks`.

    `I = digamma(k) + mean(digamma(n_z) - digamma(n_xz) - digamma(n_yz))`, where each `n` counts the points of a
    subspace within the distance of the `k`-th neighbour in the joint space (Frenzel and Pompe 2007).

    The versions share all distances but the source's. So each centre's candidates are found once, in order of the
    shared distances, and the versions are then measured side by side along the last axis of small arrays.
    """
    sources = np.ascontiguousarray(ranks(sources.swapaxes(1, 2), ties, 0).transpose(1, 2, 0))  # [column, row, version]
    target, given, rows = ranks(target.T, ties, 1), ranks(given.T, ties, 2), len(target)
    centres, table = (
        np.unique(np.linspace(0, rows - 1, min(rows, MOST_CENTRES)).astype(int)),
        digamma(np.arange(rows) + 1),
    )

    def summed(centres: np.ndarray) -> np.ndarray:
        """`[version]`: the sum of `digamma(n_z) - digamma(n_xz) - digamma(n_yz)` over these centres."""
        total, candidates = np.zeros(sources.shape[2]), 4 * neighbours
        for batch in batches(len(centres), min(rows, BATCH // 32)):
            apart = chebyshev(given, centres[batch])
            both = np.maximum(apart, chebyshev(target, centres[batch]))
            radii, with_target = _radii(sources, centres[batch], both, neighbours, candidates)
            with_source, alone = _within(sources, centres[batch], apart, radii)
            total += (table[alone - 1] - table[with_source - 1] - table[with_target - 1]).sum(axis=0)
            candidates = int(np.quantile(with_target.max(axis=1), 0.85)) + neighbours
        return total

    return table[neighbours - 1] + sum(spread(summed, np.array_split(centres, 1 + len(centres) // SHARE))) / len(
        centres
    )


def _radii(
    sources: np.ndarray, centres: np.ndarray, both: np.ndarray, neighbours: int, candidates: int
) -> tuple[np.ndarray, np.ndarray]:
    """`[centre, version]`: the distance to the last neighbour in the joint space, and the rows nearer in `both`."""
    near = smallest(both, candidates := min(candidates, both.shape[1]))
    shared, radii = np.take_along_axis(both, near, axis=1), np.empty((len(centres), sources.shape[2]), both.dtype)
    for batch in batches(len(centres), candidates * sources.shape[2]):
        joint = _joint(sources, centres[batch], near[batch], shared[batch]).swapaxes(1, 2).astype(np.int32, order="C")
        joint.partition(neighbours, axis=2)
        radii[batch] = joint[..., neighbours].clip(1)
    counts = _below(shared, radii)
    if candidates < both.shape[1] and (short := counts.max(axis=1) == candidates).any():  # a nearer one may lie beyond
        enough = min(int((both[short] < radii[short].max(axis=1)[:, None]).sum(axis=1).max()) + 1, 2 * candidates)
        radii[short], counts[short] = _radii(sources, centres[short], both[short], neighbours, enough)
    return radii, counts


def _within(
    sources: np.ndarray, centres: np.ndarray, apart: np.ndarray, radii: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`[centre, version]`: the rows within each radius by the source and by `apart`, and by `apart` alone."""
    needed = np.count_nonzero(apart < radii.max(axis=1)[:, None], axis=1)
    near, order = smallest(apart, int(needed.max())), np.argsort(needed)
    shared, counts = np.take_along_axis(apart, near, axis=1), np.empty(radii.shape, int)
    for batch in batches(len(centres), int(needed.mean()) * sources.shape[2]):
        own, last = order[batch], needed[order[batch]].max()
        inside = _joint(sources, centres[own], near[own, :last], shared[own, :last]) < radii[own, None]
        parts = (inside.view(np.uint8)[:, first : first + 255] for first in range(0, last, 255))
        counts[own] = sum(part.sum(axis=1, dtype=np.uint8).astype(int) for part in parts)
    return counts, _below(shared, radii)


def _joint(sources: np.ndarray, centres: np.ndarray, near: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """`[centre, candidate, version]`: the larger of the `shared` distance and that of the source."""
    farthest = np.repeat(shared, sources.shape[2], axis=1).reshape(*shared.shape, -1)
    for column in sources:
        gaps = column.take(near, axis=0)
        gaps -= column[centres, None]
        np.maximum(farthest, np.abs(gaps, out=gaps), out=farthest)
    return farthest


def _below(ordered: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """`searchsorted` for each row."""
    return np.array([own.searchsorted(limit) for own, limit in zip(ordered, limits, strict=True)])


def ranks(columns: np.ndarray, ties: np.ndarray, offset: int) -> np.ndarray:
    """The ranks of `columns[..., column, row]`, stretched over short integers and nudged by the random `ties[row]`.

    The nudges make distances seldom tie.
    """
    rows = np.arange(columns.shape[-1])
    result = np.empty(columns.shape, np.int16 if len(rows) <= 2**13 else np.int32)
    stretch = np.iinfo(result.dtype).max / len(rows)
    for at in range(columns.shape[-2]):
        first = columns[..., at, :].reshape(-1, len(rows))[0]  # its values choose the nudges, since its place must not
        nudge = np.roll(ties, zlib.crc32((first > first.mean()).tobytes(), offset))
        order = np.argsort(columns[..., at, :] + 1e-9 * nudge, axis=-1)
        np.put_along_axis(result[..., at, :], order, (rows + nudge[order] / 2) * stretch, axis=-1)
    return result
