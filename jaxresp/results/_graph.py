"""`Graph`: which variable drives which."""

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .. import arguments
from ..errors import InputError
from ._curves import PairCurves

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes

COLUMNS = ("score", "p_value", "linked", "directed", "lag", "strength")
EXTRAS = ("probability", "confounded", "size", "z", "information")


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Graph:
    """The evidence for each ordered pair of variables, as matrices `[effect, cause]`.

    Attributes:
        score: Ranks the pairs: larger is more evidence.
        p_value: Before the correction for many tests.
        linked: Whether the link holds after that correction.
        directed: False for both directions of a same-step link that the data cannot orient.
        lag: The strongest delay, in the unit of `dt`. A same-step link has 0.
        strength: The effect's prediction error without the cause, over that with it.
        sign: 1 where the cause raises the effect, -1 where it lowers it, and 0 for neither.
        findings: What a reader of the result should know, as sentences.
        memory: How many rows of the past the method looked at.
        probability: From `discover`, the posterior probability that the link exists.
        confounded: From `discover`, whether something unrecorded moves both, where there is no link.
        size: From `discover`, the direct effect at `lag` of a unit of the cause, as a mean slope in the record's
            units. In a flow it is a rate, for each unit of `dt`.
        z: From `neural_granger`, the rise in error without the cause, over the spread between networks.
        information: From `transfer_entropy`, in nats.
    """

    names: tuple[str, ...]
    score: np.ndarray
    p_value: np.ndarray
    linked: np.ndarray
    directed: np.ndarray
    lag: np.ndarray
    strength: np.ndarray
    sign: np.ndarray
    method: str
    unit: str = ""
    findings: tuple[str, ...] = ()
    memory: int = 1
    z: np.ndarray | None = None
    information: np.ndarray | None = None
    over_time: PairCurves | None = None
    over_frequency: PairCurves | None = None
    turns: np.ndarray | None = None  # 1 where a link turns on at the time `turned_at`, and -1 where it turns off
    turned_at: np.ndarray | None = None
    probability: np.ndarray | None = None
    confounded: np.ndarray | None = None
    size: np.ndarray | None = None
    over_library: PairCurves | None = None

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @classmethod
    def known(cls, names: Iterable[str], linked: ArrayLike, lag: ArrayLike, sign: ArrayLike = 0) -> "Graph":
        """The true graph of a system. It has no data behind it, so its strengths are NaN."""
        names = tuple(names)
        linked = np.asarray(linked, bool) & ~np.eye(len(names), dtype=bool)
        return cls(
            names,
            score=linked.astype(float),
            p_value=1.0 - linked,
            linked=linked,
            directed=linked,
            lag=np.where(linked, lag, 0.0),
            strength=np.full(linked.shape, np.nan),
            sign=np.where(linked, np.sign(sign), 0),
            method="the equations",
        )

    @property
    def activity(self) -> "xr.DataArray | None":
        """From `neural_granger`: each link's strength in a moving window, `[time, effect, cause]`."""
        return None if self.over_time is None else self.over_time.labelled("time", self.names)

    @property
    def spectrum(self) -> "xr.DataArray | None":
        """From `granger(spectral=True)`: `[frequency, effect, cause]` in nats, at cycles per unit of `dt`."""
        return None if self.over_frequency is None else self.over_frequency.labelled("frequency", self.names)

    @property
    def convergence(self) -> "xr.DataArray | None":
        """From `cross_map`: the skill `[library, effect, cause]`, against the rows in the library."""
        return None if self.over_library is None else self.over_library.labelled("library", self.names)

    def switches(self) -> "pd.DataFrame":
        """From `neural_granger`: the links that turn on or off during the record, and when."""
        import pandas as pd

        if self.turns is None or self.turned_at is None:
            raise InputError("Only a graph from neural_granger follows its links over time.")
        (effects, causes), names = np.nonzero(self.turns), np.array(self.names, object)
        turns, times = np.where(self.turns[effects, causes] > 0, "on", "off"), self.turned_at[effects, causes]
        return pd.DataFrame({"cause": names[causes], "effect": names[effects], "turns": turns, "time": times})

    def to_frame(self) -> "pd.DataFrame":
        """A row for every ordered pair of different variables."""
        import pandas as pd

        causes, effects = np.nonzero(~np.eye(len(self.names), dtype=bool))
        names = np.array(self.names, object)
        columns = {column: getattr(self, column)[effects, causes] for column in self._columns()}
        return pd.DataFrame({"cause": names[causes], "effect": names[effects]} | columns)

    def links(self) -> "pd.DataFrame":
        """The rows that are linked, the best supported first."""
        frame = self.to_frame().query("linked")
        return frame.sort_values("score", ascending=False, kind="stable").reset_index(drop=True)

    def to_networkx(self) -> "nx.DiGraph":
        """A directed graph with an edge for each link, which carries its row of `links()`."""
        import networkx as nx

        graph = nx.DiGraph()
        graph.add_nodes_from(self.names)
        graph.add_edges_from((link.pop("cause"), link.pop("effect"), link) for link in self.links().to_dict("records"))
        return graph

    def to_xarray(self) -> "xr.Dataset":
        """The matrices as `(effect, cause)`, with any curves of the method."""
        import xarray as xr

        curves = {"activity": self.activity, "spectrum": self.spectrum, "convergence": self.convergence}
        return xr.Dataset(
            {column: (("effect", "cause"), getattr(self, column)) for column in (*self._columns(), "sign")}
            | {name: curve for name, curve in curves.items() if curve is not None},
            {"effect": list(self.names), "cause": list(self.names)},
            {"method": self.method, "lag_unit": self.unit},
        )

    def plot(self, ax: "Axes | None" = None, *, kind: str = "auto") -> "Axes":
        """Draw the links, coloured by sign, heavy by strength and labelled with their lag.

        Args:
            kind: "arrows" or "matrix". By default, arrows for as many nodes and links as stay readable.

        Returns:
            The Axes.
        """
        from ._graph_plot import plot_graph

        return plot_graph(self, ax, kind)

    def __repr__(self) -> str:
        table = self._table().to_string(index=False, float_format="{:.3g}".format, max_rows=40)
        return "\n".join([self._title(), *self.findings, *([table] if self.linked.any() else [])])

    def _repr_html_(self) -> str:
        from html import escape

        table = self._table().to_html(index=False, float_format="{:.3g}".format, max_rows=40)
        return f"<b>{escape(self._title())}</b><p>{escape(' '.join(self.findings))}</p>{table}"

    def _columns(self) -> tuple[str, ...]:
        return COLUMNS + tuple(extra for extra in EXTRAS if getattr(self, extra) is not None)

    def _title(self) -> str:
        return f"Graph of {arguments.listed(self.names)} from {self.method}; links: {self.linked.sum()}"

    def _table(self) -> "pd.DataFrame":
        return self.links().drop(columns="linked")
