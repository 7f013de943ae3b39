"""Conditional mutual information between a target and each of many versions of a source, in nats.

Both estimators take `sources[version, row, column]`, `target[row, column]` and `given[row, column]`.
"""

import zlib

import numpy as np
from scipy.special import digamma

from ..fitting import ridge

MOST_CENTRES = 10_000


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

    The versions share all distances but the source's. So each centre's few candidates are found once, and the
    versions are then measured side by side, along the last axis of one small array.
    """
    sources = np.ascontiguousarray(ranks(sources.swapaxes(1, 2), ties, 0).transpose(2, 1, 0))  # [row, column, version]
    target, given = ranks(target.T, ties, 1), ranks(given.T, ties, 2)
    rows, table = len(sources), digamma(np.arange(1, len(sources) + 1))
    centres = np.unique(np.linspace(0, rows - 1, min(rows, MOST_CENTRES)).astype(int))
    counts, reach = np.empty((3, len(centres), sources.shape[2]), np.int32), np.float32(rows / 8)
    for at, centre in enumerate(centres):
        apart = np.abs(given - given[:, centre, None]).max(axis=0)
        both = np.maximum(apart, np.abs(target - target[:, centre, None]).max(axis=0))
        while True:  # every version's neighbours lie within `reach` once it holds each one's own radius
            near = np.flatnonzero(apart < reach)
            gaps = sources[near] - sources[centre]
            gaps = np.abs(gaps, out=gaps)[:, 0] if gaps.shape[1] == 1 else np.abs(gaps, out=gaps).max(axis=1)
            close = both[near] < reach
            if close.sum() > neighbours:
                joint = np.maximum(gaps[close].T, both[near[close]], order="C")
                joint.partition(neighbours, axis=1)
                radius = joint[:, neighbours].copy()
                if radius.max() < reach:
                    break
                reach = min(1.01 * radius.max() + 1, 2 * reach)
            else:
                reach = 2 * reach
        np.maximum(gaps, apart[near, None], out=gaps)
        counts[0, at] = (gaps < radius).view(np.uint8).sum(axis=0, dtype=np.uint16 if len(near) < 2**16 else np.uint32)
        counts[1, at] = np.sort(both[near[close]]).searchsorted(radius)
        counts[2, at] = np.sort(apart[near]).searchsorted(radius)
        reach = 0.7 * reach + 0.4 * radius.max()
    with_source, with_target, alone = table[counts - 1].mean(axis=1)
    return table[neighbours - 1] + alone - with_source - with_target


def ranks(columns: np.ndarray, ties: np.ndarray, offset: int) -> np.ndarray:
    """The ranks of `columns[..., column, row]`, nudged by the random `ties[row]` so that distances seldom tie."""
    rows = np.arange(columns.shape[-1])
    result = np.empty(columns.shape, np.float32)
    for at in range(columns.shape[-2]):
        first = columns[..., at, :].reshape(-1, len(rows))[0]  # its values choose the nudges, since its place must not
        nudge = np.roll(ties, zlib.crc32((first > first.mean()).tobytes(), offset))
        order = np.argsort(columns[..., at, :] + 1e-9 * nudge, axis=-1)
        np.put_along_axis(result[..., at, :], order, rows + nudge[order] / 2, axis=-1)
    return result
