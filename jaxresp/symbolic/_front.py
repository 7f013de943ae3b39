"""`Front`: the best expression of each size."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ._expression import Expression

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes

REASONS = {
    "exact": "the fit is exact",
    "noise": "only noise is left",
    "time": "its time was up",
    "generations": "its generations were used up",
}


class Effort(NamedTuple):
    """What a search took."""

    seconds: float
    generations: int
    expressions: int  # different ones whose constants were fitted
    evaluations: int  # of an expression and its derivatives on the sampled rows
    screened: int  # mutations that were judged by a score test


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Front:
    """The Pareto front of error against size. It is a sequence of `Expression`, the shortest first.

    Attributes:
        chosen: Where `best` stands.
        stopped: Why the search ended: "exact", "noise", "time" or "generations".
        findings: What a reader of the result should know, as sentences.
    """

    expressions: tuple[Expression, ...]
    chosen: int
    stopped: str
    effort: Effort
    findings: tuple[str, ...] = ()

    @classmethod
    def of(cls, ranked: list[Expression], stopped: str, effort: Effort, findings: tuple[str, ...]) -> "Front":
        """From expressions of which the first is the best. The others stay if nothing shorter is as good."""
        best, kept = ranked[0], []
        for own in sorted(ranked, key=lambda own: (own.size, own is not best, own.error)):
            if own is best:
                kept = [*(other for other in kept if other.error > best.error), best]
            elif not kept or (own.size > kept[-1].size and own.error < 0.9999 * kept[-1].error):
                kept.append(own)
        return cls(tuple(kept), kept.index(best), stopped, effort, findings)

    @property
    def best(self) -> Expression:
        """The one with the shortest description of itself and its residuals together."""
        return self.expressions[self.chosen]

    def __len__(self) -> int:
        return len(self.expressions)

    def __iter__(self) -> Iterator[Expression]:
        return iter(self.expressions)

    def __getitem__(self, index: int) -> Expression:
        return self.expressions[index]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each expression: its size, its root mean square error, whether it is the best, and its text."""
        import pandas as pd

        rows = [(own.size, own.error, own is self.best, str(own)) for own in self]
        return pd.DataFrame(rows, columns=pd.Index(["size", "error", "best", "expression"]))

    def to_xarray(self) -> "xr.Dataset":
        return self.to_frame().set_index("size").to_xarray().assign_attrs(stopped=self.stopped)

    def plot(self, ax: "Axes | None" = None, name: str | None = None) -> "Axes":
        """Draw error against size, with the best expression marked and written out after `name`. Returns the axes."""
        import textwrap

        import matplotlib.pyplot as plt
        from matplotlib.ticker import MaxNLocator

        ax = plt.subplots(figsize=(6.4, 4), layout="constrained")[1] if ax is None else ax
        sizes, errors = [own.size for own in self], [own.error for own in self]
        ax.plot(sizes, errors, "o-", drawstyle="steps-post", markersize=4, label="least error at each size")
        ax.plot(self.best.size, self.best.error, "o", markersize=11, fillstyle="none", color="#c8500a", label="best")
        if min(errors) > 0:
            ax.set_yscale("log" if max(errors) > 10 * min(errors) else "linear")
        elif len(errors) > 1:  # an exact fit has no place on a logarithmic axis
            ax.set_yscale("symlog", linthresh=errors[-2] / 10)
        ax.set(xlabel="size (nodes)", ylabel="root mean square error")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        title = str(self.best) if name is None else f"{name}: {self.best}"
        ax.set_title(textwrap.fill(title, 52, max_lines=3), fontsize="small", parse_math=False)
        ax.grid(color="0.92")
        ax.legend(fontsize="small")
        return ax

    def __repr__(self) -> str:
        lines = [f"{'*' if own is self.best else ' '}{own.size:4}  {own.error:<9.3g}  {own}" for own in self]
        return "\n".join([self._title(), *self.findings, " size  error      expression", *lines])

    def _repr_html_(self) -> str:
        from html import escape

        table = self.to_frame().to_html(index=False, float_format="{:.3g}".format)
        return f"<b>{escape(self._title())}</b><p>{escape(' '.join(self.findings))}</p>{table}"

    def _title(self) -> str:
        return f"Front of {len(self)} from {self.effort.expressions:,} fitted; it stopped as {REASONS[self.stopped]}."
