"""The ROC curves of a sweep."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..errors import InputError
from ._scores import Roc

MOST_CURVES = 10
DOTS = 25


def plot_roc(table: pd.DataFrame, roc: Roc, theory: bool, ax: Axes | None) -> Axes:
    """A curve for each row of `table`: a line if it is the `theory`, and otherwise dots."""
    if len(table) > MOST_CURVES:
        raise InputError(f"{len(table)} curves are too many to read. Plot a column of to_frame() instead.")
    ax = plt.subplots(figsize=(4.8, 4.4), layout="constrained")[1] if ax is None else ax
    varied = [name for name in ("samples", "penalty", "lag") if len(set(table[name])) > 1]
    false, true = (np.reshape(rates, (len(table), -1)) for rates in roc)
    for index, row in enumerate(table.to_dict("records")):
        settings = ", ".join(f"{name} {row[name]:g}" for name in varied)
        label = f"{settings}{': ' if varied else ''}{'theory' if theory else 'simulated'}, AUC {row['auc']:.3f}"
        if theory:
            ax.plot(false[index], true[index], color=f"C{index}", label=label)
        else:
            marked = np.searchsorted(false[index] + true[index], np.linspace(0, 2, DOTS)[1:-1]).tolist()
            ax.plot(false[index], true[index], "o", color=f"C{index}", markevery=marked, markersize=4, label=label)
    ax.plot([0, 1], [0, 1], color="0.8", linewidth=0.8, zorder=0)
    ax.set(xlabel="false positive rate", ylabel="true positive rate")
    ax.legend(fontsize="x-small", loc="lower right")
    return ax
