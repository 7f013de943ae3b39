"""Lyapunov exponents, plain and generalised."""

import abc
from typing import TYPE_CHECKING

import equinox as eqx
import jax
import jax.core
import numpy as np

from ..arrays import Array, namespace

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes


class _AbstractRates(eqx.Module):
    """Growth rates for each unit of time. One that has not converged is NaN, and `findings` says why."""

    if TYPE_CHECKING:

        @property
        def unit(self) -> str: ...

    @abc.abstractmethod
    def _columns(self) -> dict[str, Array]:
        """The position of each rate, its value and its error."""

    @abc.abstractmethod
    def _heading(self) -> list[str]:
        """The title, and then any notes."""

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame({name: np.asarray(column) for name, column in self._columns().items()})

    def to_xarray(self) -> "xr.Dataset":
        frame = self.to_frame()
        return frame.set_index(frame.columns[0]).to_xarray()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the rates with their 95% intervals. Returns the axes."""
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(5, 3.4), layout="constrained")[1] if ax is None else ax
        (across, positions), (_, values), (_, errors) = self._columns().items()
        ax.axhline(0, color="0.8", linewidth=0.8)
        ax.errorbar(positions, values, 1.96 * np.asarray(errors), marker="o", markersize=4, capsize=2)
        ax.set(xlabel=across, ylabel=f"rate per {self.unit or 'unit of time'}")
        ax.locator_params("x", integer=True, min_n_ticks=1)
        return ax

    def __repr__(self) -> str:
        values = list(self._columns().values())[1]
        if isinstance(values, jax.core.Tracer) or values.ndim > 1:
            return f"{self._heading()[0]}, of shape {values.shape}"
        table = self.to_frame().to_string(
            index=False, float_format="{:.5g}".format, na_rep="not converged", max_rows=40
        )
        return "\n".join([*self._heading(), table])


class Lyapunov(_AbstractRates):
    """The Lyapunov spectrum, largest first, for each unit of `dt`.

    Attributes:
        exponents: NaN where the estimate has not converged, and minus infinity for a direction that one step erases.
        se: Their standard errors.
        finite_time: `[sample, exponent]`, the exponents over single stretches of time `window` long.
        status: A `Status`, which matters under `jit`, `vmap` and `grad`.
        path: `[time, state]`, one path at every step, if vectors were asked for.
        vectors: `[time, state, exponent]`, the covariant Lyapunov vectors along it, each of unit length.
    """

    exponents: Array
    se: Array
    finite_time: Array
    window: Array
    status: Array = 0
    complete: bool = eqx.field(static=True, default=True)
    unit: str = eqx.field(static=True, default="")
    findings: tuple[str, ...] = eqx.field(static=True, default=())
    path: np.ndarray | None = None
    vectors: np.ndarray | None = None

    @property
    def dimension(self) -> Array:
        """The Kaplan-Yorke dimension. It is NaN if the exponents at hand do not reach far enough down.

        `D = k + (l[1] + ... + l[k]) / |l[k+1]|`, for the largest `k` whose sum is not negative (Kaplan and Yorke 1979).
        """
        xp = namespace(self.exponents)
        # The exponent along a flow is zero, and its error must not decide whether it counts.
        rates = xp.where(xp.abs(self.exponents) <= 3 * self.se + 1e-4 * xp.abs(self.exponents).min(), 0, self.exponents)
        totals, size = xp.cumsum(rates, axis=-1), rates.shape[-1]
        whole = (totals >= 0).sum(axis=-1, keepdims=True)
        total = xp.take_along_axis(totals, xp.maximum(whole - 1, 0), axis=-1) * (whole > 0)
        following = xp.abs(xp.take_along_axis(rates, xp.minimum(whole, size - 1), axis=-1))
        part = total / xp.where(following == 0, 1, following)
        return xp.where(whole < size, whole + part, size if self.complete else np.nan)[..., 0][()]

    def _columns(self) -> dict[str, Array]:
        return {"index": 1 + np.arange(self.se.shape[-1]), "exponent": self.exponents, "se": self.se}

    def _heading(self) -> list[str]:
        title = f"Lyapunov exponents per {self.unit or 'unit of time'}"
        known = isinstance(self.exponents, np.ndarray) and self.exponents.ndim == 1 and np.isfinite(self.dimension)
        return [title, *([f"Kaplan-Yorke dimension: {self.dimension:.4g}"] if known else []), *self.findings]


class GeneralizedLyapunov(_AbstractRates):
    """`L(q) = lim ln E|v|^q / t` for a tangent vector `v`, at each of the `orders` q.

    Attributes:
        value: NaN where the estimate has not converged.
        se: The standard error, with the change that a smaller population or jitter makes.
    """

    orders: np.ndarray
    value: np.ndarray
    se: np.ndarray
    unit: str = eqx.field(static=True, default="")
    findings: tuple[str, ...] = eqx.field(static=True, default=())

    @property
    def converged(self) -> np.ndarray:
        return np.isfinite(self.value)

    def _columns(self) -> dict[str, Array]:
        return {"order": self.orders, "value": self.value, "se": self.se}

    def _heading(self) -> list[str]:
        return [f"L(order) per {self.unit or 'unit of time'}", *self.findings]
