"""`Sensitivity`: how stationary means change with parameters."""

import dataclasses
import os
from typing import TYPE_CHECKING

import numpy as np

from .. import arguments, storage

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes

MOST_LABELLED = 24


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Sensitivity:
    """Derivatives `[observable, parameter]`, with their uncertainty.

    Attributes:
        value: The derivatives.
        sampling_error: The part of their standard error that more samples would shrink.
        bias: The estimated size of the rest: a finite step in the parameter or in time, or added noise.
        average: `[observable]`, the means themselves.
        estimator: The method that gave the derivatives.
        samples: How many stretches of path it took.
        groups: How many independent groups of them give the sampling error.
        findings: What a reader of the result should know, such as that an average is not smooth.
    """

    value: np.ndarray
    sampling_error: np.ndarray
    bias: np.ndarray
    average: np.ndarray
    observables: tuple[str, ...]
    parameters: tuple[str, ...]
    estimator: str
    samples: int
    groups: int
    findings: tuple[str, ...] = ()

    @property
    def se(self) -> np.ndarray:
        """The standard error, from the sampling and the bias."""
        return np.hypot(self.sampling_error, self.bias)

    def at(self, parameter: str, observable: str | None = None) -> float:
        """One derivative, by default of the first observable."""
        (row,) = [0] if observable is None else arguments.positions("observable", observable, self.observables)
        (column,) = arguments.positions("parameter", parameter, self.parameters)
        return float(self.value[row, column])

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The low and high ends of a band that holds each value with probability `level`."""
        from scipy.special import ndtri, stdtrit

        share = (1 + arguments.fraction("level", level)) / 2
        half = np.hypot(stdtrit(self.groups - 1, share) * self.sampling_error, ndtri(share) * self.bias)
        return self.value - half, self.value + half

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """A row for each observable and parameter, with `value`, `se`, `low` and `high`."""
        import pandas as pd

        index = pd.MultiIndex.from_product([self.observables, self.parameters], names=["observable", "parameter"])
        return pd.DataFrame({name: array.ravel() for name, array in self._columns(level).items()}, index).reset_index()

    def to_xarray(self, level: float = 0.95) -> "xr.Dataset":
        """`value`, `se`, `low` and `high` as `(observable, parameter)`, and `average`."""
        import xarray as xr

        arrays = {name: (("observable", "parameter"), array) for name, array in self._columns(level).items()}
        labels = {"observable": list(self.observables), "parameter": list(self.parameters)}
        return xr.Dataset(arrays | {"average": ("observable", self.average)}, labels, {"estimator": self.estimator})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Store it in a file that `jaxresp.load` reads."""
        storage.save(path, self)

    def plot(self, ax: "Axes | None" = None, *, level: float = 0.95) -> "Axes":
        """Draw each derivative with its interval, in a colour for each observable. Returns the axes."""
        import matplotlib.pyplot as plt
        from matplotlib.ticker import FuncFormatter, MaxNLocator

        literal = lambda text: text.replace("$", r"\$")
        ax = plt.subplots(figsize=(6, 3.6), layout="constrained")[1] if ax is None else ax
        places, count = np.arange(len(self.parameters)), len(self.observables)
        ax.axhline(0, color="0.8", linewidth=0.8)
        halves = self.interval(level)[1] - self.value
        bars = [
            ax.errorbar(places + 0.5 * (row - (count - 1) / 2) / count, values, half, fmt="o", markersize=4)
            for row, (values, half) in enumerate(zip(self.value, halves, strict=True))
        ]
        label = lambda place, _: literal(self.parameters[int(place)]) if place in places else ""
        ax.xaxis.set(
            major_locator=MaxNLocator(MOST_LABELLED, integer=True, min_n_ticks=1), major_formatter=FuncFormatter(label)
        )
        ax.tick_params("x", labelrotation=90 * (sum(map(len, self.parameters)) > 40))
        of = literal(self.observables[0]) if count == 1 else "the mean"
        ax.set(xlim=(-0.6, len(places) - 0.4), xlabel="parameter", ylabel=f"derivative of {of}")
        if 1 < count <= 10:
            ax.legend(bars, list(map(literal, self.observables)), frameon=False)
        return ax

    def __repr__(self) -> str:
        table = self.to_frame().to_string(index=False, float_format="{:.4g}".format, max_rows=20)
        title = f"Sensitivities by the {self.estimator} estimator, from {self.samples:,} samples"
        return "\n".join([title, *self.findings, table])

    def _columns(self, level: float) -> dict[str, np.ndarray]:
        low, high = self.interval(level)
        return {"value": self.value, "se": self.se, "low": low, "high": high}
