"""A field's leading empirical orthogonal functions (EOFs), rotated so that each lies in one place."""

import numpy as np

from ..errors import InputError
from ..series import Series
from ._run import without_time

MOST_MODES = 10
FRAMES_FOR_A_MODE = 10
SEARCHED = 30
LARGEST_GRAM = 1_000


def leading_patterns(record: Series, weighted: np.ndarray, modes: int | None, rotate: bool) -> np.ndarray:
    """`[mode, cell]` of the centred and area-weighted frames `weighted[row, cell]`, which are NaN where missing."""
    present = ~np.isnan(weighted[:, 0])
    frames = weighted if present.all() else weighted[present]
    variances, axes = _components(frames, max(SEARCHED, 2 * (modes or 0)))
    if modes and modes > len(axes):
        raise InputError(f"modes={modes} is too many: the field has only {len(axes)} independent patterns.")
    floor = _noise_floor(variances, float(np.vdot(frames, frames)), frames.shape)
    # The season would take the first modes, so the patterns are those of the anomalies.
    scores = record.replace(values=weighted @ axes.T, names=tuple(map(str, range(len(axes)))))
    anomalies = without_time(scores).values if len(frames) > 3 else scores.values
    anomalies = anomalies[~np.isnan(anomalies[:, 0])]
    _, sizes, turn = np.linalg.svd(anomalies - anomalies.mean(axis=0), full_matrices=False)
    most = int(np.clip(len(frames) // FRAMES_FOR_A_MODE, 2, MOST_MODES))
    modes = modes or min(len(axes), int(np.clip((sizes**2 > floor).sum(), 2, most)))
    loadings = sizes[:modes, None].clip(1e-6 * sizes[0]) * (turn[:modes] @ axes)
    loadings = _varimax(loadings) if rotate else loadings
    return loadings[np.argsort(-(loadings**2).sum(axis=1))]


def _components(frames: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading squared singular values, and their axes `[component, cell]`."""
    wide = frames if frames.shape[0] <= frames.shape[1] else frames.T
    if len(wide) <= max(LARGEST_GRAM, 4 * most):
        variances, vectors = np.linalg.eigh(wide @ wide.T)
    else:  # subspace iteration
        basis = wide @ np.random.default_rng(0).standard_normal((wide.shape[1], 2 * most))
        for _ in range(3):
            basis = wide @ (wide.T @ np.linalg.qr(basis)[0])
        basis = np.linalg.qr(basis)[0]
        reduced = basis.T @ wide
        variances, vectors = np.linalg.eigh(reduced @ reduced.T)
        vectors = basis @ vectors
    kept = np.flatnonzero(variances > 1e-12 * variances[-1])[::-1][:most]
    variances, vectors = variances[kept], vectors[:, kept]
    return variances, (vectors / np.sqrt(variances)).T @ frames if wide is frames else vectors.T


def _noise_floor(variances: np.ndarray, total: float, shape: tuple[int, ...]) -> float:
    """The largest eigenvalue that independent noise in each cell would give: the Marchenko-Pastur edge."""
    if len(variances) < SEARCHED:
        return 0.005 * variances[0] if len(variances) < 8 else 2 * np.median(variances)
    rows, cells = (max(size - len(variances), 1) for size in shape)
    edge = (total - variances.sum()) / (rows * cells) * (np.sqrt(shape[0]) + np.sqrt(shape[1])) ** 2
    return max(1.3 * edge, 2 * variances[SEARCHED // 2])


def _varimax(loadings: np.ndarray) -> np.ndarray:
    """The rotation that concentrates each pattern on the fewest cells (Kaiser, 1958)."""
    loadings, turn = loadings / np.abs(loadings).max(), np.eye(len(loadings))
    for _ in range(300):
        rotated = turn @ loadings
        squares = rotated * rotated
        left, _, right = np.linalg.svd((rotated * (squares - squares.mean(axis=1, keepdims=True))) @ loadings.T)
        turn, before = left @ right, turn
        if np.abs(turn - before).max() < 1e-8:
            break
    return turn @ loadings
