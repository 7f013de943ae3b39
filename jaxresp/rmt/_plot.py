"""`plot_responses`: the theory over the experiment, lag by lag."""

import numpy as np
from numpy.typing import ArrayLike

from .. import arguments
from ..arguments import Key, Panels
from ..errors import InputError
from ._experiment import ridge_experiment
from ._network import Matrix, decompose
from ._theory import ridge_theory


def plot_responses(
    M: Matrix,
    *,
    samples: int,
    penalty: float,
    horizon: int = 40,
    sigma: ArrayLike = 1.0,
    ax: Panels = None,
    key: Key = None,
) -> Panels:
    """Draw the true, simulated and predicted responses of pairs one, two and three links apart, and of none.

    Each panel shows the pair of its kind whose true response is the median, and two predicted standard deviations.
    `ax` is four Axes. The other arguments are those of `ridge_theory`.

    Returns:
        The four Axes.
    """
    import matplotlib.pyplot as plt
    from scipy.sparse.csgraph import shortest_path

    lags, matrix = np.arange(1, arguments.count("horizon", horizon, 2, 1000) + 1), decompose(M, sigma).network.matrix
    distance = shortest_path(matrix != 0, unweighted=True)
    if ax is None:
        ax = plt.subplots(2, 2, figsize=(7.5, 5.2), sharex=True, layout="constrained")[1]
    axes = np.array(ax).ravel()
    if len(axes) != 4:
        raise InputError(f"ax must be four Axes, not {len(axes)}.")
    kinds = {"1 link apart": 1, "2 links apart": 2, "3 links apart": 3, "no path": np.inf}
    weight = np.abs(np.linalg.matrix_power(matrix, len(lags) // 2))
    ranked = [
        np.argwhere(distance == far)[np.argsort(weight[distance == far], kind="stable")] for far in kinds.values()
    ]
    pairs = tuple(np.transpose([among[len(among) // 2] if len(among) else (0, 0) for among in ranked]))
    curves, power = [], np.eye(len(matrix))
    for lag in lags:
        settings = {"samples": samples, "penalty": penalty, "lag": lag, "sigma": sigma}
        theory, power = ridge_theory(M, **settings), matrix @ power
        example = ridge_experiment(M, **settings, repeats=2, key=key).example
        curves.append([part[pairs] for part in (power, example, theory.mean, 2 * theory.variance**0.5)])
    panels = zip(axes, kinds, ranked, *pairs, np.transpose(curves), strict=True)
    for panel, kind, among, effect, cause, (true, simulated, mean, width) in panels:
        panel.set(xlabel="lag", ylabel="response")
        panel.set_title(f"{kind}: {cause} → {effect}" if len(among) else f"{kind}: no such pair", fontsize="medium")
        if len(among):
            panel.plot(lags, true, color="black", label="true")
            panel.plot(lags, simulated, ".", color="C1", label="one data set")
            panel.plot(lags, mean, color="C0", label="theory, ± 2 sd")
            panel.fill_between(lags, mean - width, mean + width, color="C0", alpha=0.2, linewidth=0)
    if len(ranked[0]):
        axes[0].legend(fontsize="small")
    return ax
