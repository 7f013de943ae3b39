"""`Analysis`: what `analyze` found."""

import dataclasses
import html
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..outputs import write_outputs
from ..report import BandedCurves, links_of, page, spreadsheet
from ..results import Graph, ModelCheck, Response, Scenario
from ..series import Series
from ..surrogates import AbstractSurrogate

if TYPE_CHECKING:
    import pandas as pd

    from ..preparation import Field
    from ._equations import Derivation

SHOWN_LINKS = 40
COLUMNS = ["cause", "effect", "directed", "lag", "strength", "p_value", "peak", "low", "high", "peak_lag"]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Analysis:
    """What drives what in a record, how strongly, how late, and how sure that is.

    Attributes:
        series: The record as it was analysed.
        response: That of `model`, as `jaxresp.response(analysis.model, horizon)` would give it.
        model: The fitted system, with draws from its posterior.
        findings: Each step that was taken and each caution, as a `Finding`.
        settings: The arguments of `analyze` that give this result again.
        field: The `Field` whose modes or regions are the variables, if the record was gridded.
        check: How well the model predicts, and how it compares with a direct estimate.
        responses: The response to a push in each month, from 1 to 12, or under each label. Empty if nothing varies.
        equations: Short equations for the links, if they were asked for.
    """

    series: Series
    graph: Graph
    response: Response
    model: AbstractSurrogate
    findings: tuple[str, ...]
    settings: dict[str, object]
    field: "Field | None" = None
    check: ModelCheck | None = None
    equations: "Derivation | None" = None
    responses: Mapping[object, Response] = dataclasses.field(default_factory=dict)

    def links(self) -> "pd.DataFrame":
        """The links, best supported first, each with the peak of its response and that peak's 95% interval."""
        import pandas as pd

        links = links_of(self.graph, BandedCurves.of(self.response))
        return pd.DataFrame({column: [getattr(link, column) for link in links] for column in COLUMNS})

    def counterfactual(self, *, hold: Mapping[str, Any]) -> Scenario:
        """The same history, with its own noise, had some variables been held.

        Args:
            hold: `{name: value}`, in the record's own units: one number, or one for each row, in the order of the
                table that was given. NaN leaves the variable free in that row.

        Returns:
            The `Scenario` over the record's rows: its `value`, and its `change` from the record.
        """
        from ..interventions import counterfactual

        if (source := self.series.source) is not None and isinstance(hold, Mapping):
            hold = {
                name: np.asarray(own)[source] if np.shape(own) == source.shape else own for name, own in hold.items()
            }
        return counterfactual(self.model, self.series, hold)

    def save(self, folder: str | os.PathLike[str], *, scenario: Scenario | None = None, command: str = "") -> None:
        """Write `report.html`, `links.csv` and `response.csv`: all of them, or none.

        Equations and `response-by-label.csv`, if there are any, are saved beside them. They take the place of an
        earlier run's outputs. A file that jaxresp did not write is never replaced: that raises `InputError`.

        Args:
            folder: It is made if need be.
            scenario: One to show in the report, and to save as `scenario.csv`.
            command: The command line that gave this analysis, to show with its settings.
        """
        report = page(
            self.series,
            self.graph,
            self.response,
            findings=self.findings + (() if scenario is None else scenario.findings),
            model=self.model,
            responses=self.responses,
            scenario=scenario,
            settings=self.settings,
            check=self.check,
            patterns=None if self.field is None else self.field.patterns,
            equations="" if self.equations is None else self.equations.model.equations().text(),
            command=command,
        )
        tables = {"links.csv": self.graph.to_frame(), "response.csv": self.response.to_frame()}
        if self.responses:
            import pandas as pd

            frames = {label: response.to_frame() for label, response in self.responses.items()}
            tables["response-by-label.csv"] = pd.concat(frames, names=["label", None]).reset_index("label")
        tables |= {} if scenario is None else {"scenario.csv": scenario.to_frame()}
        files = {"report.html": report.encode()} | {name: spreadsheet(table) for name, table in tables.items()}
        write_outputs(folder, files if self.equations is None else files | self.equations.files())

    def plot(self, ax: Any = None) -> Any:
        """Draw the graph. `response.plot()` draws the curves."""
        return self.graph.plot(ax)

    def to_frame(self) -> "pd.DataFrame":
        """The graph's table, with a row for every ordered pair. `response.to_frame()` holds the curves."""
        return self.graph.to_frame()

    def to_xarray(self) -> Any:
        """The response and the graph in one dataset. The graph's `lag` is named `delay` there."""
        return self.response.to_xarray().merge(
            self.graph.to_xarray().rename(lag="delay"), combine_attrs="drop_conflicts"
        )

    def __repr__(self) -> str:
        links = self.links()
        table = links.head(SHOWN_LINKS).to_string(index=False, float_format="{:.4g}".format)
        findings = [f"- {finding}" for finding in self.findings]
        return "\n".join([self._title(len(links)), *([table] if len(links) else []), "", *findings]).strip()

    def _repr_html_(self) -> str:
        links = self.links()
        table = links.head(SHOWN_LINKS).to_html(index=False, float_format="{:.4g}".format) if len(links) else ""
        findings = "".join(f"<li>{html.escape(finding)}</li>" for finding in self.findings)
        return f"<b>{html.escape(self._title(len(links)))}</b>{table}<ul>{findings}</ul>"

    def _title(self, links: int) -> str:
        title = f"Links among {len(self.series.names)} variables: {links or 'none'}."
        shown = f" These are the best {SHOWN_LINKS}." if links > SHOWN_LINKS else ""
        unit = (
            f" Lags count periods of {'' if self.series.unit[0].isdigit() else '1 '}{self.series.unit}."
            if self.series.unit
            else ""
        )
        return f"{title}{shown} The peak is that of the response to a push of 1.{unit}" if links else title
