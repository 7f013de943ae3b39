"""What the theory and the experiment both report."""

from typing import TYPE_CHECKING, ClassVar

import equinox as eqx
import numpy as np
from numpy.typing import ArrayLike

from .. import arguments
from ..arrays import Array
from ..ensemble import is_traced, namespace
from ..errors import InputError
from ._network import numbers_of
from ._scores import Roc, ScoreDistribution

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes


class AbstractRidgeResult(eqx.Module):
    """How well the squared ridge response tells links from absent links. Leading axes are those of a sweep.

    Attributes:
        mean: `[effect, cause]`, of the ridge response over data sets.
        variance: `[effect, cause]`, likewise.
        links: `[effect, cause]`, the pairs that count as links.
    """

    samples: Array
    penalty: Array
    lag: Array
    mean: Array
    variance: Array
    links: Array
    scores: ScoreDistribution
    columns: ClassVar[tuple[str, ...]]
    title: ClassVar[str]

    def roc(self, thresholds: ArrayLike | None = None, *, beta: ArrayLike | None = None) -> Roc:
        """The false and true positive rates of `R**2 > threshold`: the whole curve, or at these `thresholds`.

        With `beta`, they are the means of the soft predictor `sigmoid(beta * (R**2 - threshold))`.
        """
        self._require_both_kinds()
        if thresholds is None:
            if beta is not None:
                raise InputError("beta softens given thresholds: pass those too.")
            # Interpolation leaves ripples of about 1e-5 beside a sharp edge.
            return Roc(*(namespace(rates).maximum.accumulate(rates, axis=-1) for rates in self.scores.curve()))
        beta = beta if beta is None or is_traced(beta) else arguments.positive("beta", beta)
        return self.scores.rates(numbers_of("thresholds", thresholds), beta)

    def threshold(self, *, fdr: float | None = None, false_positive: float | None = None) -> Array:
        """The lowest threshold on `R**2` that keeps one rate of errors.

        Args:
            fdr: The expected share of false links among those found. This is the default, at 0.05.
            false_positive: The share of absent links that are found.
        """
        self._require_both_kinds()
        present, absent = self._counts()
        return self.scores.threshold(present / absent, fdr, false_positive)

    def detection(self, *, fdr: float | None = None, false_positive: float | None = None) -> Array:
        """The share of the links that are found, at `threshold(...)`."""
        return self.scores.rates_at(self.threshold(fdr=fdr, false_positive=false_positive)).true_positive

    def to_frame(self) -> "pd.DataFrame":
        """A row for each point of the sweep."""
        import pandas as pd

        return pd.DataFrame({name: np.ravel(values) for name, values in self._numbers().items()})

    def to_xarray(self) -> "xr.Dataset":
        import xarray as xr

        axes = tuple(f"sweep_{axis}" for axis in range(np.ndim(self.lag)))
        matrices = {name: getattr(self, name) for name in ("mean", "variance", "links")}
        return xr.Dataset(
            {name: (axes, values) for name, values in self._numbers().items()}
            | {name: ((*axes, "effect", "cause"), np.asarray(m)) for name, m in matrices.items() if m is not None}
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the ROC curve of each point: lines for the theory and dots for an experiment, in the same colours.

        Returns:
            The Axes.
        """
        from ._roc_plot import plot_roc

        return plot_roc(self.to_frame(), self.roc(), isinstance(self, RidgeTheory), ax)

    def __repr__(self) -> str:
        if is_traced(self):
            return f"{type(self).__name__}(traced)"
        return f"{self._title()}\n{self.to_frame().to_string(index=False, float_format='{:.4g}'.format, max_rows=40)}"

    def _repr_html_(self) -> str:
        table = self.to_frame().to_html(index=False, float_format="{:.4g}".format, max_rows=40)
        return f"<b>{self._title()}</b>{table}"

    def _title(self) -> str:
        return f"{self.title} for {self.links.shape[-1]} variables"

    def _numbers(self) -> dict[str, np.ndarray]:
        ranked = np.all(np.multiply(*self._counts()) > 0)
        names = "samples", "penalty", "lag", *(name for name in self.columns if ranked or not name.startswith("auc"))
        return {name: np.asarray(getattr(self, name)) for name in names}

    def _counts(self) -> tuple[Array, Array]:
        present, size = self.links.sum(axis=(-2, -1)), self.links.shape[-1]
        return present, size * (size - 1) - present

    def _require_both_kinds(self) -> None:
        if not is_traced(self.links):
            present, absent = self._counts()
            if not present.all() or not absent.all():
                raise InputError(
                    f"{'Every' if present.all() else 'No'} pair of variables is linked, so there is nothing to tell "
                    "apart. Choose the links with links='direct', or with a number that they must exceed."
                )


class RidgeTheory(AbstractRidgeResult):
    """The prediction of `ridge_theory`.

    Attributes:
        self_energy: Lambda.
        gamma: Gamma, which is `alpha / Lambda - 1`.
        q: Q. The variance grows as `1 / (1 - Q)`.
        delta: Delta, which is `Tr K / (N (1 - Q))`.
        chi: `[effect, cause]`, the squared causal response of the paper's eq. 34.
        status: A `Status`. A plain call raises instead. After a failure the numbers are NaN.
    """

    self_energy: Array
    gamma: Array
    q: Array
    delta: Array
    chi: Array
    status: Array
    columns: ClassVar[tuple[str, ...]] = ("auc", "self_energy", "gamma", "q", "delta")
    title: ClassVar[str] = "Theory of the ridge response"

    @property
    def auc(self) -> Array:
        """The chance that a link has a larger squared response than an absent link."""
        self._require_both_kinds()
        return self.scores.auc()

    __repr__ = AbstractRidgeResult.__repr__
