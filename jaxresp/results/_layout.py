"""Where a drawing of a graph puts its nodes and arrows, for the plot and the page alike."""

from typing import NamedTuple, Protocol

import numpy as np

# Orange and blue stay apart under every common kind of colour blindness.
COLOURS = {1: "#c8500a", -1: "#1769aa", 0: "#666666"}


class Drawable(Protocol):
    """What a drawing reads of a `Graph`."""

    @property
    def names(self) -> tuple[str, ...]: ...
    @property
    def unit(self) -> str: ...
    @property
    def linked(self) -> np.ndarray: ...
    @property
    def directed(self) -> np.ndarray: ...
    @property
    def lag(self) -> np.ndarray: ...
    @property
    def strength(self) -> np.ndarray: ...
    @property
    def sign(self) -> np.ndarray: ...
    @property
    def confounded(self) -> np.ndarray | None: ...


class Arrow(NamedTuple):
    """A quadratic curve from `tail` towards `bend` to `head`."""

    cause: str
    effect: str
    tail: np.ndarray
    bend: np.ndarray
    head: np.ndarray
    width: float
    colour: str
    lag: float
    directed: bool

    @property
    def label_at(self) -> np.ndarray:
        return 0.16 * self.tail + 0.48 * self.bend + 0.36 * self.head


def circle(size: int) -> np.ndarray:
    """`[node, xy]` on the unit circle, clockwise from the top, or from the left for a pair."""
    angles = 2 * np.pi * np.arange(size) / size - (np.pi / 2 if size == 2 else 0)
    return np.column_stack([np.sin(angles), np.cos(angles)])


def weights(graph: Drawable) -> np.ndarray:
    """How heavily to draw each link, up to 1."""
    weight = graph.linked * np.sqrt(np.log(np.maximum(np.nan_to_num(graph.strength, nan=1.02), 1)))
    return weight / max(weight.max(), 0.3)


def arrows(graph: Drawable, clearance: float = 0.09) -> list[Arrow]:
    """The links, weakest first. Each bends to its own right, so that opposite links do not overlap."""
    places = circle(len(graph.names))
    weight = weights(graph)
    drawn = graph.linked & (graph.directed | np.tri(len(places), dtype=bool))
    result = []
    for effect, cause in sorted(np.argwhere(drawn).tolist(), key=lambda pair: weight[pair[0], pair[1]]):
        tail, head = places[cause], places[effect]
        bend = (tail + head) / 2 + 0.14 * np.array([head[1] - tail[1], tail[0] - head[0]])
        tail, head = (end + clearance * (bend - end) / np.linalg.norm(bend - end) for end in (tail, head))
        result.append(
            Arrow(
                graph.names[cause],
                graph.names[effect],
                tail,
                bend,
                head,
                width=0.8 + 2.7 * float(weight[effect, cause]),
                colour=COLOURS[int(graph.sign[effect, cause])],
                lag=float(graph.lag[effect, cause]),
                directed=bool(graph.directed[effect, cause]),
            )
        )
    return result


def ties(graph: Drawable) -> list[np.ndarray]:
    """`[end, xy]` of each confounded pair. None if they outnumber the nodes: they would then hide the links."""
    pairs = [] if graph.confounded is None else np.argwhere(np.triu(graph.confounded))
    return [circle(len(graph.names))[pair] for pair in pairs] if len(pairs) <= len(graph.names) else []
