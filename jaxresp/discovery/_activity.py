"""When a link is active: how well, at each time, what was learned of a cause explains the errors made without it."""

from collections.abc import Iterator

import numpy as np

from .. import arguments
from ..findings import Finding
from ..series import Series
from ._question import GraphQuestion

MOST_VALUES = 20_000_000
# The chi-square that a change in a link must reach, when every time is tried.
CHANGED = 20.0


class Activity:
    """Collects each link's strength over time, and its clearest change. Runs are laid end to end."""

    def __init__(self, series: Series, rows: np.ndarray, size: int, window: float | None) -> None:
        width = (
            max(len(rows) // 12, 40) if window is None else arguments.time_grid("window", window, None, series.dt)[0]
        )
        centres = np.arange(0, len(rows), 1 + len(rows) * size**2 // MOST_VALUES)
        self._starts, self._ends = (centres - width // 2).clip(0), (centres + width // 2 + 1).clip(max=len(rows))
        steps = np.where(np.diff(series.trajectory) == 0, np.diff(series.tick), 1)
        clock = np.cumsum(np.append(series.tick[0], steps)) * series.dt
        given = series.time is not None and series.trajectory[0] == series.trajectory[-1]
        self._clock = (np.asarray(series.time) if given else clock)[rows]
        self.times = self._clock[centres]
        self.strength = np.ones((len(centres), size, size), np.float32)
        self.turns, self.turned_at = np.zeros((size, size), int), np.full((size, size), self._clock[0])

    def add(self, pair: tuple[int, int], errors: np.ndarray, learned: np.ndarray) -> None:
        """From the errors without the cause and the part of the prediction that it adds, both `[row, output]`."""
        scale = errors.std(axis=0) + 1e-12
        errors, learned = errors / scale, learned / scale
        products = np.array([errors * learned, learned**2, errors**2]).sum(axis=2)
        sums = np.pad(products.cumsum(axis=1), [(0, 0), (1, 0)])
        cross, size, total = sums[:, self._ends] - sums[:, self._starts]
        self.strength[:, pair[0], pair[1]] = 1 / (1 - np.minimum(cross**2 / (size * total + 1e-300), 1 - 1e-6))
        margin = max(len(errors) // 25, 5)
        splits = np.arange(margin, len(errors) - margin)
        before, after = sums[:, splits], sums[:, -1:] - sums[:, splits]
        slopes = np.array([part[0] / (part[1] + 1e-300) for part in (before, after)])
        best = np.argmax(slopes[0] * before[0] + slopes[1] * after[0])
        slopes, variance = slopes[:, best], 0.0
        for slope, rows in zip(slopes, np.split(np.arange(len(errors)), [splits[best]]), strict=True):
            cross, size = products[:2, rows]
            variance += np.sum((cross - slope * size) ** 2) / (size.sum() ** 2 + 1e-300)
        if (slopes[1] - slopes[0]) ** 2 > CHANGED * variance and np.abs(slopes).min() < np.abs(slopes).max() / 2:
            self.turns[pair], self.turned_at[pair] = np.sign(abs(slopes[1]) - abs(slopes[0])), self._clock[splits[best]]

    def findings(self, question: GraphQuestion, linked: np.ndarray) -> Iterator[Finding]:
        for effect, cause in np.argwhere(self.turns * linked):
            time = self.turned_at[effect, cause]
            text = (
                f"The link from {question.names[cause]!r} to {question.names[effect]!r} turns "
                f"{'on' if self.turns[effect, cause] > 0 else 'off'} at about "
                f"{np.datetime_as_string(time, 'auto') if time.dtype.kind == 'M' else f'{time:g}'}."
            )
            yield Finding("switch", text, (question.names[cause], question.names[effect]))
