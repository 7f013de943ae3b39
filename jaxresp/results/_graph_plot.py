"""The plots of a `Graph`: arrows between a few nodes, and a matrix for many."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch
from matplotlib.path import Path

from .. import arguments
from ._layout import COLOURS, Drawable, arrows, circle, ties, weights

LARGEST_CIRCLE, MOST_ARROWS = 15, 40
MOST_LABELS, MOST_CELL_LABELS = 60, 30
SIGNS = {1: "raises", -1: "lowers", 0: "mixed sign"}


def plot_graph(graph: Drawable, ax: Axes | None, kind: str) -> Axes:
    size = len(graph.names)
    if arguments.choice("kind", kind, ("auto", "arrows", "matrix")) == "auto":
        kind = "arrows" if size <= LARGEST_CIRCLE and graph.linked.sum() <= MOST_ARROWS else "matrix"
    if ax is None:
        side = 5.0 if kind == "arrows" else float(np.clip(2.5 + 0.16 * size, 4.5, 10))
        _, ax = plt.subplots(figsize=(side + 0.8, side + 0.4), layout="constrained")
    (_draw_arrows if kind == "arrows" else _draw_matrix)(graph, ax)
    return ax


def _draw_arrows(graph: Drawable, ax: Axes) -> None:
    places, drawn = circle(len(graph.names)), arrows(graph)
    ax.scatter(*places.T, s=130, color="0.2", zorder=3)
    for name, (x, y) in zip(graph.names, places, strict=True):
        side = "center" if abs(x) < 0.1 else "left" if x > 0 else "right"
        ax.text(1.1 * x, 1.13 * y, _short(name), ha=side, va="center", parse_math=False)
    for tie in ties(graph):
        ax.plot(*tie.T, color=COLOURS[0], linestyle=":")
    for arrow in drawn:
        path = Path([arrow.tail, arrow.bend, arrow.head], [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        style: Any = {"arrowstyle": "-|>"} if arrow.directed else {"arrowstyle": "-", "linestyle": (0, (2, 1.5))}
        ax.add_patch(FancyArrowPatch(path=path, mutation_scale=14, lw=arrow.width, color=arrow.colour, **style))
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        x, y = arrow.label_at
        ax.text(x, y, f"{arrow.lag:g}", color=arrow.colour, ha="center", va="center", size="small", bbox=box)
    room = 1.25 + 0.055 * max(len(_short(name)) for name in graph.names)
    ax.set(xlim=(-room, room), ylim=(min(places[:, 1].min() - 0.3, -0.5), max(places[:, 1].max() + 0.3, 0.5)))
    ax.set_aspect("equal")
    ax.set_axis_off()
    key = [Line2D([], [], color=COLOURS[sign], lw=2, label=SIGNS[sign]) for sign in _signs(graph)]
    if not all(arrow.directed for arrow in drawn):
        key.append(Line2D([], [], color="0.2", ls=(0, (2, 1.5)), label="direction unknown"))
    if ties(graph):
        key.append(Line2D([], [], color=COLOURS[0], ls=":", label="moved by something unrecorded"))
    _legend(ax, key, f"Width: {_strengths(graph)}. Number: {_lag(graph)}." if drawn else "No link was found.", 0)


def _draw_matrix(graph: Drawable, ax: Axes) -> None:
    size = len(graph.names)
    colours = np.array([to_rgb(COLOURS[sign]) for sign in (-1, 0, 1)])[graph.sign + 1]
    depth = np.where(graph.linked, 0.3 + 0.7 * weights(graph), 0)
    image = 1 - depth[..., None] * (1 - colours)
    image[np.diag_indices(size)] = 0.92
    ax.imshow(image, interpolation="nearest")
    shown = np.arange(0, size, -(-size // MOST_LABELS))
    labels = {"labels": [_short(graph.names[at]) for at in shown], "parse_math": False, "size": 9 if size < 25 else 7}
    ax.set_xticks(shown, rotation=90, **labels)
    ax.set_yticks(shown, **labels)
    ax.set(xlabel="cause", ylabel="effect")
    ax.xaxis.set(ticks_position="top", label_position="top")
    caption = f"Depth: {_strengths(graph)}."
    if size <= MOST_CELL_LABELS:
        caption += f" Number: {_lag(graph)}."
        for effect, cause in np.argwhere(graph.linked):
            text = f"{graph.lag[effect, cause]:g}" + "?" * (not graph.directed[effect, cause])
            colour = "white" if depth[effect, cause] > 0.65 else "black"
            ax.text(
                cause, effect, text, ha="center", va="center", color=colour, size=min(9, 330 / size / (1 + len(text)))
            )
        caption += " ?: direction unknown." * bool((graph.linked & ~graph.directed).any())
    key = [Patch(color=COLOURS[sign], label=SIGNS[sign]) for sign in _signs(graph)]
    _legend(ax, key, caption if graph.linked.any() else "No link was found.", -0.01)


def _legend(ax: Axes, key: Sequence[Artist], caption: str, height: float) -> None:
    small = {"fontsize": "small", "title_fontsize": "small"}
    ax.legend(
        handles=key, title=caption, loc="upper center", bbox_to_anchor=(0.5, height), ncols=4, frameon=False, **small
    )


def _signs(graph: Drawable) -> list[int]:
    return [sign for sign in SIGNS if (graph.sign[graph.linked] == sign).any()]


def _strengths(graph: Drawable) -> str:
    known = graph.strength[graph.linked & np.isfinite(graph.strength)]
    return f"strength, up to {known.max():.3g}" if len(known) else "the same for all"


def _lag(graph: Drawable) -> str:
    return f"lag ({graph.unit})" if graph.unit else "lag"


def _short(name: str) -> str:
    return name if len(name) <= 24 else f"{name[:14]}…{name[-9:]}"
