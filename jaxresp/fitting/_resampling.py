"""The resampler, and blocks of rows for it and for held-out checks."""

import numpy as np

from ..arrays import Array

MOST_BLOCKS = 512
# Fewer draws cannot mark the ends of a 95% band.
FEWEST_DRAWS = 40


def folds(rows: int, count: int = 5, blocks: int = 20) -> np.ndarray:
    """`[row]`: each row's fold. A fold is several long blocks, since neighbouring rows are alike."""
    return np.arange(rows) * min(blocks, rows) // rows % count


def block_sums(left: np.ndarray, right: np.ndarray, blocks: int) -> np.ndarray:
    """`[block, left, right]`: `left.T @ right` over each of `blocks` runs of neighbouring rows."""
    parts = zip(np.array_split(left, blocks), np.array_split(right, blocks), strict=True)
    return np.stack([first.T @ second for first, second in parts])


def multipliers(generator: np.random.Generator, draws: int, rows: int) -> np.ndarray:
    return generator.standard_normal((draws, min(rows, MOST_BLOCKS)))


def student_multipliers(generator: np.random.Generator, draws: int, blocks: int, rows: int) -> np.ndarray:
    """`[draw, block]`, with tails that allow for the error of the variance itself, as a short record needs."""
    dof = 2 + blocks / (1 + 3 * blocks / rows)  # for scores that are products of two normal factors
    return generator.standard_normal((draws, blocks)) / np.sqrt(generator.chisquare(dof, (draws, 1)) / dof)


def spread_of(value: Array, draws: Array) -> dict[str, Array]:
    """The keywords of a `Response`. Draws that are too few to mark a band's ends give a standard error instead."""
    if len(draws) < FEWEST_DRAWS and len(draws) * value.size > 2**24:
        return {"scatter": (draws - draws.mean(axis=0)) / (len(draws) - 1) ** 0.5}
    return {"draws": draws} if len(draws) else {}
