"""`Plan`: what `plan` returns."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import arguments
from ..dynamics import key_words
from ..rmt._planning import FEWEST, PowerStudy
from ..rmt._scores import FDR
from ..rmt._settings import shortest_record

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

COLUMNS = ("samples", "penalty", "auc", "detection", "threshold", "smallest_link")


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Plan:
    """A design for finding links by ridge responses, and what it reaches on average over the possible networks.

    Attributes:
        samples: Independent pairs of states, or for one record its rows less the lag.
        penalty: For `rmt.ridge_response`.
        auc: The chance that a link has a larger squared response than an absent link.
        detection: The share of links whose squared response exceeds `threshold`.
        threshold: On the squared response. It keeps the rate of errors that was asked for.
        smallest_link: The weight in `M` of a link that is found with probability `power`.
        spread: The range of the target's measure over the middle 80% of the possible networks.
        scale: With a pilot, what to divide each variable by, before the penalty and the threshold apply.
        findings: What a reader of the result should know, as sentences.
    """

    samples: int
    penalty: float
    auc: float
    detection: float
    threshold: float
    smallest_link: float
    power: float
    spread: tuple[float, float]
    scale: np.ndarray | None
    findings: tuple[str, ...]
    study: PowerStudy

    @property
    def matrices(self) -> tuple[np.ndarray, ...]:
        """The possible networks, as `M[effect, cause]`."""
        return tuple(each.network.matrix.copy() for each in self.study.networks)

    def check(self, repeats: int = 100, *, key: Any = None) -> dict[str, float]:
        """What these samples, penalty and threshold reach, on about `repeats` newly simulated data sets."""
        each = max(2, -(-arguments.count("repeats", repeats, 2, 10**6) // len(self.study.networks)))
        study = dataclasses.replace(self.study, repeats=each, key=key_words(key, 5))
        outcomes = study.outcomes(self.samples, self.penalty, self.threshold)
        return {name: float(outcomes[name].mean()) for name in ("auc", "detection", "fdr", "false_positive")}

    def curve(self) -> "pd.DataFrame":
        """The AUC and the detection rate at this penalty, from a quarter of the samples to twice as many."""
        import pandas as pd

        study, least = self.study, FEWEST
        if study.record and not study.repeats:
            least = max(shortest_record(each.network) for each in study.networks)
        counts = np.unique(np.ceil(np.maximum(self.samples * 2 ** np.arange(-2, 1.1, 0.5), least)).astype(int))
        outcomes = study.outcomes(counts, self.penalty)
        return pd.DataFrame({"samples": counts} | {name: outcomes[name].mean(axis=0) for name in ("auc", "detection")})

    def plot(self, ax: Any = None) -> Any:
        """Draw `curve()`, with the plan marked."""
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(5.2, 3.6), layout="constrained")[1] if ax is None else ax
        curve = self.curve()
        ax.plot(curve["samples"], curve["auc"], ".-", label="AUC")
        ax.plot(curve["samples"], curve["detection"], ".-", label=f"links found, {self._errors()}")
        ax.axvline(self.samples, color="0.5", linestyle="--", label=f"the plan: {self.samples:,}")
        ax.set(xlabel=self._kind(), ylabel="share", ylim=(-0.02, 1.02), title=f"penalty {self.penalty:g}")
        ax.legend(fontsize="small")
        return ax

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame([{name: getattr(self, name) for name in COLUMNS}])

    def to_xarray(self) -> "xr.Dataset":
        import xarray as xr

        return xr.Dataset({name: getattr(self, name) for name in COLUMNS})

    def __repr__(self) -> str:
        return "\n".join([self._title(), *(f"  {name:15}{text}" for name, text in self._lines()), *self.findings])

    def _repr_html_(self) -> str:
        from html import escape

        rows = "".join(f"<tr><th>{name}</th><td>{text}</td></tr>" for name, text in self._lines())
        return f"<b>{self._title()}</b><table>{rows}</table><p>{escape(' '.join(self.findings))}</p>"

    def _title(self) -> str:
        study = self.study
        source = "simulation" if study.repeats else "random-matrix theory"
        return f"Plan for {study.size} variables at lag {study.lag}, from {source}"

    def _lines(self) -> list[tuple[str, str]]:
        values = {"auc": f"{self.auc:.3f}", "detection": f"{self.detection:.1%} {self._errors()}"}
        if (count := len(self.study.networks)) > 1:
            form = ".3f" if self.study.goal == "auc" else ".0%"
            values[self.study.goal] += f" ({self.spread[0]:{form}} to {self.spread[1]:{form}} over {count} networks)"
        return [
            ("samples", f"{self.samples:,} {self._kind()}"),
            ("penalty", f"{self.penalty:g}"),
            ("AUC", values["auc"]),
            ("links found", values["detection"]),
            ("threshold", f"{self.threshold:.3g} on the squared response"),
            ("smallest link", f"{self.smallest_link:.2g}, found {self.power:.0%} of the time"),
        ]

    def _kind(self) -> str:
        return "rows of one record" if self.study.record else "independent pairs"

    def _errors(self) -> str:
        if (rate := self.study.errors["false_positive"]) is not None:
            return f"at a false positive rate of {rate:g}"
        return f"at a false discovery rate of {self.study.errors['fdr'] or FDR:g}"
