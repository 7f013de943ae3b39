"""The impulse response of linear equations whose slopes may follow a season or a label."""

import numpy as np

from ..fitting import impulse_response
from ._context import Context

# Under labels, paths meet many courses of them. Their products may handle this many numbers.
MOST_COURSE_VALUES, COURSES_PER_DRAW = 2**23, 32


def linear_responses(
    context: Context | None, instant: np.ndarray, recursions: np.ndarray, starts: np.ndarray, steps: int
) -> np.ndarray:
    """`[1 + draw, lag, effect, cause]` of the mean slopes in each phase, over the phases that follow the starts."""
    if context is None:
        return impulse_response(recursions[:, 0], steps) @ instant
    positions = [starts[:, -2:].sum(axis=1)]
    for _ in range(steps):
        positions.append(context.following(positions[-1]))
    courses, counts = np.unique(context.phase(np.array(positions)), axis=1, return_counts=True)

    def mean(draws: slice, most: float) -> np.ndarray:
        """Over all courses if they are few, and else over a systematic sample."""
        taken, weights = np.arange(len(counts)), counts
        if len(counts) > (most := max(int(most), 1)):
            marks = np.searchsorted(counts.cumsum(), (np.arange(most) + 0.5) / most * counts.sum())
            taken, weights = np.unique(marks, return_counts=True)
        size, state = recursions.shape[-2:]
        row = instant[draws, courses[0, taken]]
        window, rows = np.pad(row, [(0, 0), (0, 0), (0, state - size), (0, 0)]), [row]
        with np.errstate(all="ignore"):
            for phases in courses[1:, taken]:
                window = np.concatenate([row := recursions[draws, phases] @ window, window[..., :-size, :]], axis=-2)
                rows.append(row)
            return np.stack([np.einsum("p,dpec->dec", weights / weights.sum(), row) for row in rows], axis=1)

    affordable = MOST_COURSE_VALUES / (recursions[0, 0].size * (steps + 1))
    drawn = mean(slice(None), min(affordable / len(recursions), COURSES_PER_DRAW))
    return mean(slice(1), affordable) + drawn - drawn[:1]
