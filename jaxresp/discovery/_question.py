"""What every method is asked: which nodes there are, and which links between them are open to test."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .. import arguments
from ..arguments import Adjust
from ..errors import InputError
from ..findings import Finding
from ..fitting import discoveries
from ..preparation import prepare
from ..results import Graph
from ..series import Series

Groups = Mapping[str, Iterable[str]] | None
Links = Iterable[tuple[str, str] | tuple[str, str, float]]


@dataclasses.dataclass(frozen=True, eq=False)
class GraphQuestion:
    series: Series
    names: tuple[str, ...]
    node: np.ndarray  # [variable]: the node that it belongs to
    possible: np.ndarray  # [effect, cause]
    tested: np.ndarray  # the possible links into the targets
    required: np.ndarray
    fdr: float
    inputs: frozenset[str]  # columns
    # Links at one lag, as (effect's column, cause's column, lag in rows)
    required_lags: frozenset[tuple[str, str, int]]
    forbidden_lags: frozenset[tuple[str, str, int]]

    @classmethod
    def of(
        cls,
        series: Series,
        fdr: float,
        inputs: Iterable[str] = (),
        targets: Iterable[str] | None = None,
        groups: Groups = None,
        require: Links = (),
        forbid: Links = (),
        by_lag: bool = False,
    ) -> "GraphQuestion":
        names, node = _nodes(series.names, groups or {})

        def nodes(argument: str, wanted: Iterable[str]) -> np.ndarray:
            """A node is named by its own name or by that of any of its columns."""
            lookup = dict(zip(series.names, node.tolist(), strict=True)) | {name: at for at, name in enumerate(names)}
            places = arguments.positions(argument, wanted, list(lookup))
            return np.array(list(lookup.values()))[places]

        def links(argument: str, given: Links) -> tuple[np.ndarray, frozenset[tuple[str, str, int]]]:
            """The pairs of nodes that are meant at all lags or required at any, and the pairs of columns at one lag."""
            marked, lagged = np.zeros((len(names), len(names)), bool), set()
            for link in given:
                if not isinstance(link, tuple | list) or len(link) not in (2, 3):
                    raise InputError(
                        f"{argument} must list pairs such as [('x', 'y')], with or without a lag, not {link!r}."
                    )
                cause, effect = nodes(argument, link[:2])
                marked[effect, cause] |= len(link) == 2 or argument == "require"
                for lag in link[2:]:
                    rows = 0 if lag == 0 else arguments.time_grid(f"A lag in {argument}", lag, lag, series.dt)[0]
                    lagged |= set(itertools.product(columns([effect]), columns([cause]), [rows]))
            return marked, frozenset(lagged)

        columns = lambda wanted: [name for name, at in zip(series.names, node, strict=True) if at in wanted]
        (forbidden, forbidden_lags), (required, required_lags) = links("forbid", forbid), links("require", require)
        if lagged_links := sorted(required_lags | forbidden_lags) * (not by_lag):
            raise InputError(
                f"Only discover and analyze take a lag in require or forbid, as for {lagged_links[0][1]!r}."
            )
        for effect, cause, _ in required_lags & forbidden_lags:
            raise InputError(f"The link from {cause!r} to {effect!r} is both required and forbidden at one lag.")
        possible, outside = ~np.eye(len(names), dtype=bool) & ~forbidden, nodes("inputs", inputs)
        possible[outside] = False
        for effect, cause in np.argwhere(required & ~possible):
            raise InputError(
                f"The link from {names[cause]!r} to {names[effect]!r} is required, "
                "but it is forbidden, leads into an input or lies within one group."
            )
        wanted = np.isin(np.arange(len(names)), node if targets is None else nodes("targets", targets))
        masks, lags = (possible, possible & wanted[:, None], required), (required_lags, forbidden_lags)
        return cls(series, names, node, *masks, arguments.fraction("fdr", fdr), frozenset(columns(outside)), *lags)

    @property
    def members(self) -> list[np.ndarray]:
        """Each node's variables."""
        return [np.flatnonzero(self.node == at) for at in range(len(self.names))]

    def about(self, series: Series) -> "GraphQuestion":
        """The same question about a screened or prepared record, which may have lost columns."""
        node = self.node[[self.series.names.index(name) for name in series.names]]
        kept, node = np.unique(node, return_inverse=True)
        possible, tested, required = (mask[np.ix_(kept, kept)] for mask in (self.possible, self.tested, self.required))
        parts = {"node": node, "possible": possible, "tested": tested, "required": required}
        return dataclasses.replace(self, series=series, names=tuple(self.names[at] for at in kept), **parts)

    def prepared(self, adjust: Adjust) -> "GraphQuestion":
        """The same question about the record with its trends, cycles and unit roots allowed for."""
        inputs = [name for name in self.series.names if name in self.inputs]
        return self.about(prepare(self.series, inputs=inputs, adjust=adjust))

    def discoveries(self, p_value: np.ndarray) -> np.ndarray:
        """`[effect, cause]`: the links that pass the control of the false discovery rate, and the required ones."""
        return discoveries(p_value, self.tested & ~self.required, self.fdr) | self.required

    def graph(
        self,
        method: str,
        *,
        score: np.ndarray,
        p_value: np.ndarray,
        delay: np.ndarray,
        strength: np.ndarray,
        sign: np.ndarray,
        memory: int,
        rows: int,
        findings: Iterable[Finding] = (),
        linked: np.ndarray | None = None,
        undirected: np.ndarray | None = None,
        **extras: Any,
    ) -> Graph:
        """The answer, from matrices `[effect, cause]` with `delay` in rows. Pairs not asked about are blank."""
        asked = self.tested | self.required
        return Graph(
            self.names,
            score=np.where(asked, score, 0.0),
            p_value=np.where(asked, p_value, 1.0),
            linked=self.discoveries(p_value) if linked is None else linked,
            directed=np.ones_like(asked) if undirected is None else ~undirected,
            lag=np.where(asked, delay, 1) * self.series.dt,
            strength=np.where(asked, strength, 1.0),
            sign=np.where(asked, sign, 0).astype(int),
            method=f"{method} with lags={memory} on {rows:,} rows",
            unit=self.series.unit,
            findings=(*self.series.findings, *findings),
            memory=memory,
            **extras,
        )


def _nodes(columns: tuple[str, ...], groups: Mapping[str, Iterable[str]]) -> tuple[tuple[str, ...], np.ndarray]:
    """The groups in their given order, then each column that is in none."""
    if not isinstance(groups, Mapping):
        raise InputError("groups must map each node's name to its columns, such as {'ocean': ['sst', 'depth']}.")
    node = np.full(len(columns), -1)
    for at, (name, members) in enumerate(groups.items()):
        places = arguments.positions(f"The group {name!r}", members, columns)
        if not places:
            raise InputError(f"The group {name!r} has no columns.")
        if taken := [columns[place] for place in places if node[place] >= 0]:
            raise InputError(f"Column {taken[0]!r} is in two groups.")
        node[places] = at
    alone = np.flatnonzero(node < 0)
    node[alone] = len(groups) + np.arange(len(alone))
    return arguments.variable_names([*groups, *(columns[at] for at in alone)], len(groups) + len(alone)), node
