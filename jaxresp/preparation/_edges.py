"""The jumps in a cycle's shape, which harmonics only ring around."""

import numpy as np

from ._autoregression import UnivariateAR

MOST_EDGES = 4  # in each variable
MOST_VARIABLES = 6


def find_edges(ar: UnivariateAR, turns: np.ndarray, period: float, variables: np.ndarray) -> np.ndarray:
    """The phases at which the variables jump. A jump shows in each row that falls within one step after it."""
    order = np.argsort(turns[ar.rows] % 1)
    phase = turns[ar.rows][order] % 1
    starts = np.arange(len(phase))
    ends = np.searchsorted(np.concatenate([phase, phase + 1]), phase + (1 - 1e-6) / period)
    middles = phase - np.diff(phase, prepend=phase[-1] - 1) / 2
    edges = []
    for at in variables[:MOST_VARIABLES]:
        steps = (ar.lagged[at, -1] - ar.lagged[at, 0])[order]
        sums = np.concatenate([[0], np.tile(steps, 2).cumsum()])
        sizes = np.abs(sums[ends] - sums[starts]) / np.sqrt(ends - starts) / (1.48 * np.median(np.abs(steps)) + 1e-12)
        sizes[np.diff(phase, prepend=-1) < 1e-9] = 0  # rows of one phase are on one side
        for _ in range(MOST_EDGES):
            if sizes[best := np.argmax(sizes)] < 4:
                break
            edges.append(middles[best])
            sizes[np.abs((phase - phase[best] + 0.5) % 1 - 0.5) < 1.5 / period] = 0
    return np.unique(edges)


def sawteeth(turns: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """`[row, edge]`: a ramp that falls back at each edge."""
    return (turns[:, None] - edges) % 1
