"""Curves with bands, one for each effect and cause."""

import textwrap
from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np

from ..arguments import Panels
from ..errors import InputError

MOST_CURVES, MOST_COURSES = 144, 24


def plot_curves(
    across: np.ndarray,
    value: np.ndarray,
    band: tuple[np.ndarray, np.ndarray],
    effects: Sequence[str],
    causes: Sequence[str],
    labels: tuple[str, str],
    ax: Panels,
) -> Panels:
    shape = len(effects), len(causes)
    if shape[0] * shape[1] > MOST_CURVES:
        raise InputError(
            f"{shape[0]} by {shape[1]} curves are too many to read. "
            "Choose some of them with response.select(causes=[...], effects=[...])."
        )
    if ax is None:
        size = 1.2 + 2.4 * shape[1], 0.9 + 1.7 * shape[0]
        _, ax = plt.subplots(*shape, figsize=size, sharex=True, squeeze=False, layout="constrained")
    given = np.array(ax)
    together = given.ndim == 0
    if not together and given.size != shape[0] * shape[1]:
        raise InputError(f"ax must be one Axes or a grid of {shape[0]} by {shape[1]}, not {given.shape}.")
    grid = np.full(shape, given) if together else given.reshape(shape)
    lines = []
    for row, column in np.ndindex(shape):
        panel, label = grid.item(row, column), f"{causes[column]} → {effects[row]}"
        lines += panel.plot(across, value[:, row, column], label=label)
        edges = (edge[:, row, column] for edge in band)
        panel.fill_between(across, *edges, color=lines[-1].get_color(), alpha=0.25, linewidth=0)
        panel.grid(color="0.92")
        if not together:
            panel.set_title(label, fontsize="medium", parse_math=False)
    for panel in grid[-1]:
        panel.set_xlabel(labels[0])
    for panel in grid[:, 0]:
        panel.set_ylabel(labels[1] if together else textwrap.fill(labels[1], 20))  # no taller than its panel
    if together:
        for text in grid[0, 0].legend(lines, [line.get_label() for line in lines], fontsize="small").get_texts():
            text.set_parse_math(False)
    return ax


def plot_courses(
    across: np.ndarray, columns: Mapping[str, np.ndarray], titles: Sequence[str], label: str, ax: Panels
) -> Panels:
    """A scenario's `columns[name][time, variable]`, with a panel for each variable."""
    if len(titles) > MOST_COURSES:
        raise InputError(f"{len(titles)} variables are too many to read. Choose some with plot(variables=[...]).")
    if ax is None:
        size = 8, 0.8 + 1.5 * len(titles)
        ax = plt.subplots(len(titles), figsize=size, sharex=True, squeeze=False, layout="constrained")[1][:, 0]
    panels = np.array(ax).ravel()
    if len(panels) != len(titles):
        raise InputError(f"ax must hold one Axes for each of the {len(titles)} variables, not {len(panels)}.")
    for at, panel in enumerate(panels):
        value, low, high, change = (columns[name][:, at] for name in ("value", "low", "high", "change"))
        panel.plot(across, value - change, color="0.6", linewidth=1, label="without the intervention")
        panel.plot(across, value, color="C0", linewidth=1.3, label="with it")
        panel.fill_between(across, low, high, color="C0", alpha=0.25, linewidth=0)
        panel.set_title(titles[at], fontsize="medium", loc="left", parse_math=False)
        panel.grid(color="0.92")
    panels[0].legend(fontsize="small", ncols=2, loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderpad=0)
    panels[-1].set_xlabel(label, parse_math=False)
    return ax
