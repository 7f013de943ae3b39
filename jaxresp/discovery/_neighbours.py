"""The search for nearest neighbours, a batch of centres at a time. Points are `[column, row]`.

It runs in NumPy, whose sorts and short integers fill a CPU's vector units, and which compiles nothing.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

# The numbers that one batch may hold: few enough to stay in cache.
BATCH = 2**18
GROUP = 16
# A k-d tree prunes well while there are this many points for each neighbour wanted and each corner of the space.
POINTS_PER_CORNER = 12


def batches(count: int, each: int) -> Iterator[slice]:
    """Runs of `count` centres, for a computation that holds `each` numbers for one."""
    length = max(BATCH // each, 1)
    return (slice(first, first + length) for first in range(0, count, length))


def chebyshev(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """`[centre, row]`: the distances of all points from those in the rows `centres`, in the maximum norm."""
    farthest, gaps = np.zeros((2, len(centres), points.shape[1]), points.dtype)
    for column in points:
        np.maximum(farthest, np.abs(np.subtract(column, column[centres, None], out=gaps), out=gaps), out=farthest)
    return farthest


def smallest(distances: np.ndarray, count: int) -> np.ndarray:
    """`[centre, count]`: where the least of `distances[centre, row]` stand, in order. None may be negative."""
    rows, each = distances.shape[1], np.arange(len(distances))[:, None]
    if rows % GROUP == 0 and rows > 2 * GROUP * count:  # they all lie in the groups that have the least minima
        groups = smallest(distances.reshape(len(distances), GROUP, -1).min(axis=1), count)
        places = (groups[:, None] + np.arange(0, rows, rows // GROUP)[:, None]).reshape(len(groups), -1)
        return places[each, smallest(distances.take(places + each * rows), count)]
    # Sorting numbers is several times faster than sorting indices, so each row's index rides in the lowest bits.
    bits = (rows - 1).bit_length()
    if distances.dtype == np.float32 and bits <= 9:
        keys = distances.view(np.int32) & -(1 << bits)
    else:
        whole = distances.view(np.int32) if distances.dtype == np.float32 else distances
        keys = np.left_shift(whole, bits, dtype=np.int32 if 8 * whole.itemsize + bits <= 32 else np.int64)
    keys |= np.arange(rows, dtype=keys.dtype)
    if rows > max(2 * count, 256):
        keys.partition(count - 1, axis=1)
        keys = keys[:, :count]
    keys.sort(axis=1)
    return keys[:, :count] & ((1 << bits) - 1)


def nearest(
    points: np.ndarray, times: np.ndarray, centres: np.ndarray, library: np.ndarray, count: int, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """`[centre, count]`: the rows of the `library` that are nearest to each centre, and their Euclidean distances.

    Those within `window` of the centre's own time are left out (Theiler 1986). `times[library]` must increase.
    """
    own, theirs = points[:, centres].T, points[:, library].T
    first, last = (np.searchsorted(times[library], times[centres] + edge) for edge in (-window, window + 1))
    wanted = count + int((last - first).max())
    if len(library) > POINTS_PER_CORNER * wanted * 2 ** (len(points) - 1):
        tree, found = KDTree(theirs, balanced_tree=False, compact_nodes=False), np.empty((len(own), wanted), int)
        # In the tree's own order, one search takes much the same turns as the last.
        order = tree.indices if len(own) == len(theirs) else slice(None)
        found[order] = tree.query(own[order], wanted)[1]
        allowed = (found < first[:, None]) | (last[:, None] <= found)
        found = found[allowed & (allowed.cumsum(axis=1) <= count)].reshape(-1, count)
    else:
        found = _by_products(own, theirs, first, last, count)
    found = library[found]
    return found, np.sqrt(sum((column.take(found) - column[centres, None]) ** 2 for column in points))


def _by_products(own: np.ndarray, theirs: np.ndarray, first: np.ndarray, last: np.ndarray, count: int) -> np.ndarray:
    """All square distances, as one matrix product, without the rows from `first` up to `last` of each centre."""
    own, theirs, found = own - (middle := theirs.mean(axis=0)), theirs - middle, np.empty((len(own), count), int)
    left = np.column_stack([-2 * own, (1 + 1e-5) * (own**2).sum(axis=1), np.ones(len(own))]).astype(np.float32)
    right = np.zeros((left.shape[1], len(theirs) + -len(theirs) % GROUP), np.float32)
    right[-1], right[:, : len(theirs)] = 1e30, np.vstack([theirs.T, np.ones(len(theirs)), (theirs**2).sum(axis=1)])
    centre, offset = np.nonzero(np.arange((last - first).max()) < (last - first)[:, None])
    for batch in batches(len(own), right.shape[1]):
        squares, out = left[batch] @ right, slice(*np.searchsorted(centre, [batch.start, batch.stop]))
        squares[centre[out] - batch.start, first[centre[out]] + offset[out]] = np.inf
        found[batch] = smallest(squares, count)
    return found
