"""`equations`: from a record to its graph, and from the graph to a system of short equations."""

import dataclasses
import io
import math
import os
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import arguments
from ..discovery import discover
from ..findings import Finding
from ..outputs import write_outputs
from ..preparation import prepare
from ..report import spreadsheet
from ..results import Graph
from ..series import Series, as_series, screen
from ..surrogates._kind import conserves
from ..surrogates._symbolic import Symbolic
from ..surrogates._symbolic_search import choose_kind
from ..symbolic import Front
from ..symbolic._search import Settings

if TYPE_CHECKING:
    import pandas as pd

MOST_PANELS = 24
LIMITS = ("generations", "operators", "extra_operators", "max_size")
KINDS = {"map": "a map", "sde": "a stochastic differential equation", "flow": "a differential equation without noise"}
CONSERVED = (
    "A weighted sum of the variables stays constant. The shortest equations were taken, but the record cannot show "
    "what happens when that sum is changed."
)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Derivation:
    """The equations of a record, and how they were reached.

    Attributes:
        graph: The links that the equations were allowed to use.
        model: The equations as a system, for `response`, `simulate` and `lyapunov`.
        fronts: For each driven variable, the best expression of each size.
        findings: What a reader of the result should know, as sentences.
    """

    graph: Graph
    model: Symbolic
    fronts: dict[str, Front]
    findings: tuple[str, ...]

    def to_frame(self) -> "pd.DataFrame":
        """All the fronts: `effect`, `size`, `error`, `best` and `expression`."""
        import pandas as pd

        frame = pd.concat([front.to_frame() for front in self.fronts.values()], ignore_index=True)
        frame.insert(0, "effect", [name for name, front in self.fronts.items() for _ in front])
        return frame

    def plot(self, ax: Any = None) -> Any:
        """Draw each variable's front, up to 24 of them. `ax` holds one Axes for each."""
        import matplotlib.pyplot as plt

        if ax is None:
            ax = self._panels(plt.figure(layout="constrained"))
        for panel, (name, front) in zip(np.ravel(ax), self.fronts.items(), strict=False):
            front.plot(panel, name)
        return ax

    def files(self) -> dict[str, bytes]:
        """The equations as text and LaTeX, and the fronts as a table and a picture."""
        from matplotlib.figure import Figure

        figure, picture, written = Figure(layout="constrained"), io.BytesIO(), self.model.equations()
        self.plot(self._panels(figure))
        figure.savefig(picture, format="png", dpi=110)
        return {
            "equations.txt": f"{written.text(8)}\n".encode(),
            "equations.tex": f"{written.latex()}\n".encode(),
            "fronts.csv": spreadsheet(self.to_frame()),
            "fronts.png": picture.getvalue(),
        }

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `equations.txt`, `equations.tex`, `fronts.csv`, `fronts.png` and `links.csv`: all of them, or none."""
        write_outputs(folder, self.files() | {"links.csv": spreadsheet(self.graph.to_frame())})

    def __repr__(self) -> str:
        return "\n".join([*self.findings, "", self.model.equations().text()])

    def _repr_html_(self) -> str:
        from html import escape

        return f"<p>{escape(' '.join(self.findings))}</p><pre>{escape(self.model.equations().text())}</pre>"

    def _panels(self, figure: Any) -> np.ndarray:
        count = min(len(self.fronts), MOST_PANELS)
        across = min(count, 2 if count == 4 else 3)
        down = math.ceil(count / across)
        figure.set_size_inches(4.6 * across, 3.4 * down)
        return np.array([figure.add_subplot(down, across, at + 1) for at in range(count)])


def equations(
    series: Any,
    *,
    graph: Graph | None = None,
    lags: int | str = "auto",
    inputs: Iterable[str] = (),
    fdr: float = 0.05,
    adjust: Any = "auto",
    kind: str = "auto",
    seconds: float | None = None,
    key: Any = None,
    **settings: Any,
) -> Derivation:
    """Find what drives each variable of a record, and then a short equation for it in those drivers.

    Args:
        series: A `Series`, or anything that makes one.
        graph: The links to use. By default, those that `discover` finds. A smooth flow needs none.
        lags: Rows of memory. By default they are read from the record.
        inputs: The variables that are set from outside.
        fdr: The expected share of false links among those found.
        adjust: The trends and cycles to allow for, as in `prepare`. By default none is taken out of a smooth flow,
            whose cycles and transients are its own.
        kind: "map", "sde" or "flow". By default it is read from the record.
        seconds: The longest time to take, as far as the searches for expressions decide it.
        key: A JAX key or an integer seed.
        settings: The other settings of `Symbolic.search`.
    """
    deadline = math.inf if seconds is None else time.perf_counter() + arguments.positive("seconds", seconds)
    inputs, series = [inputs] if isinstance(inputs, str) else list(inputs), as_series(series)
    _check(settings)
    whole = series if series.field is None else prepare(series)
    plain = whole if whole.prepared else screen(whole)
    if kind == "auto" and lags in ("auto", 1) and choose_kind(plain, inputs, deadline) == "flow":
        kind = "flow"
    if kind != "flow" or adjust != "auto":
        plain = prepare(series, inputs=inputs, adjust=adjust)
    elif graph is None and conserves(whole):
        plain = whole.replace(findings=(*whole.findings, Finding("conserved", CONSERVED, whole.names)))
    if graph is None and kind != "flow" and len(plain.names) > 1:
        graph = discover(plain, lags=lags, fdr=fdr, inputs=inputs, groups=settings.get("groups"), key=key)
    left = None if seconds is None else max(deadline - time.perf_counter(), 1e-3)
    return _derivation(plain, graph, lags=lags, inputs=inputs, kind=kind, seconds=left, key=key, **settings)


def derive(series: Series, graph: Graph, *, inputs: Iterable[str] = (), **settings: Any) -> Derivation:
    """The equations of a prepared record, from the graph that was discovered in it."""
    if choose_kind(series, list(inputs), math.inf) == "flow":
        return _derivation(series, None, inputs=inputs, kind="flow", **settings)
    return _derivation(series, graph, inputs=inputs, **settings)


def _derivation(series: Series, graph: Graph | None, **settings: Any) -> Derivation:
    model, fronts = Symbolic.search(series, graph, **settings)
    findings = [*series.findings, *(graph.findings if graph else ())]
    findings.append(Finding("kind", f"The record was taken for {KINDS[model.kind]}."))
    if graph is None and len(series.names) > 1:
        text = "In a flow each variable's own past predicts it, so the links were read from the equations."
        findings.append(Finding("links_from_equations", text))
    if series.regressors.shape[1]:
        findings.append(Finding("adjusted", "The equations are those of the record without its trends and cycles."))
    if unfinished := [name for name, front in fronts.items() if front.stopped not in ("exact", "noise")]:
        text = (
            f"The search for the equations of {arguments.listed(unfinished)} was cut short. They may be "
            "approximations, which a longer search would improve."
        )
        findings.append(Finding("search_cut_short", text, unfinished))
    findings += model.doubts()
    return Derivation(graph or model.graph, model, fronts, tuple(dict.fromkeys(findings)))


def _check(settings: dict[str, Any]) -> None:
    """Refuse a bad setting before the graph is sought, which can take a while."""
    for name in settings:
        arguments.choice("A further setting", name, ("groups", "draws", *LIMITS))
    Settings.of(None, *(settings.get(name, () if name == "extra_operators" else None) for name in LIMITS))
