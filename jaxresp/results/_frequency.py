"""`FrequencyResponse`: what a steady sine forcing does."""

import dataclasses
import warnings
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike

from .. import arguments
from ..arguments import Panels
from ..arrays import Array
from ..errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

# A response has not died away if its last tenth still reaches this share of its peak, beyond its errors.
UNDECAYED = 0.05


class Transformable(Protocol):
    """What the Fourier transform reads of a `Response`."""

    curve: Array
    scatter: Array
    draws: Array
    step_error: Array
    effects: tuple[str, ...]
    causes: tuple[str, ...]
    inputs: tuple[str, ...]
    step: float
    unit: str
    continuous: bool

    @property
    def value(self) -> Array: ...
    @property
    def se(self) -> Array: ...


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class FrequencyResponse:
    """Under the forcing `cos(2 pi f t)`, an effect's mean follows `gain * cos(2 pi f t + phase)`.

    This is the transfer function, or susceptibility: the Fourier transform of the impulse response.

    Attributes:
        value: `[frequency, effect, cause]`, complex.
        deviations: `[n, frequency, effect, cause]`, whose squares sum to the variance of any part of `value`.
    """

    frequencies: np.ndarray
    value: np.ndarray
    deviations: np.ndarray
    effects: tuple[str, ...]
    causes: tuple[str, ...]
    unit: str = ""

    @classmethod
    def of(cls, response: Transformable, frequencies: ArrayLike | None) -> "FrequencyResponse":
        lags, step, curve = len(response.curve), response.step, np.asarray(response.curve)
        given = np.fft.rfftfreq(2 * lags - 2, step) if frequencies is None else np.array(frequencies, float, ndmin=1)
        if given.ndim != 1 or not ((given >= 0) & (given <= 0.500001 / step)).all():
            raise InputError(f"frequencies must lie between 0 and {0.5 / step:g}, half the rate of the lags.")
        tail = (np.abs(response.value) - 3 * response.se)[-max(1, len(response.value) // 10) :].max(axis=0)
        if (tail > UNDECAYED * np.abs(curve).max(axis=0)).any():
            warnings.warn(
                "The response has not died away by its horizon, which distorts low frequencies.", stacklevel=3
            )
        turn = 2 * np.pi * given * step
        weights = waves = np.exp(-1j * np.outer(turn, np.arange(lags)))
        if response.continuous:  # exact for a curve that is straight between lags
            small = np.where(turn > 1e-4, turn, 1)
            edge = np.where(turn > 1e-4, (1 - 1j * small - np.exp(-1j * small)) / small**2, 0.5)
            weights = waves * np.column_stack([edge, *[2 * np.real(edge)] * (lags - 2), edge.conj()])
            if lags > 2:  # chords lie above a convex curve by a twelfth of its second difference, on average
                inner = weights[:, 1:-1].copy()
                inner[:, 0] += weights[:, 0]
                inner[:, -1] += weights[:, -1]
                weights -= np.diff(np.pad(inner, [(0, 0), (2, 2)]), 2) / 12
            weights *= step
            waves = waves * np.exp(0.5j * turn)[:, None]  # an input that is held for a step acts at its middle
        else:  # a push that is added in one step shows in the next
            weights = waves * step * np.exp(-1j * turn)[:, None]
        inputs = np.isin(response.causes, response.inputs)

        def transform(curves: np.ndarray) -> np.ndarray:
            along = lambda weights: np.einsum("fl,...lec->...fec", weights, curves, optimize=True)
            return np.where(inputs, along(waves), along(weights)) if inputs.any() else along(weights)

        parts = [0 * curve[None] if response.scatter is None else response.scatter]
        if response.step_error is not None:
            parts.append(response.step_error[None])
        if response.draws is not None:
            parts.append((response.draws - response.draws.mean(axis=0)) / np.sqrt(len(response.draws) - 1))
        return cls(
            given, transform(curve), transform(np.concatenate(parts)), response.effects, response.causes, response.unit
        )

    @property
    def gain(self) -> np.ndarray:
        return np.abs(self.value)

    @property
    def phase(self) -> np.ndarray:
        """In radians; negative for a delay."""
        return np.angle(self.value)

    @property
    def se(self) -> np.ndarray:
        """The standard error of the gain."""
        return np.linalg.norm(np.real(self.deviations * np.exp(-1j * self.phase)), axis=0)

    @property
    def phase_se(self) -> np.ndarray:
        across = np.linalg.norm(np.imag(self.deviations * np.exp(-1j * self.phase)), axis=0)
        return np.minimum(across / np.maximum(self.gain, 1e-300), np.pi)

    def to_xarray(self) -> "xr.Dataset":
        """`gain`, `se`, `phase` and `phase_se`, with arrays among the effects also in their own shapes."""
        from ._shapes import dataset

        return dataset(self._columns(), "frequency", self.frequencies, self.effects, self.causes)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each frequency, cause and effect."""
        return self.to_xarray()[list(self._columns())].to_dataframe(["frequency", "cause", "effect"]).reset_index()

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in ("gain", "se", "phase", "phase_se")}

    def plot(self, ax: Panels = None) -> Panels:
        """Draw each gain with its 95% band: in a grid `[effect, cause]` of axes, or together on one. Returns them."""
        from ._response_plot import plot_curves

        band = np.maximum(self.gain - 1.96 * self.se, 0), self.gain + 1.96 * self.se
        across = f"frequency (1 / {self.unit})" if self.unit else "frequency"
        return plot_curves(self.frequencies, self.gain, band, self.effects, self.causes, (across, "gain"), ax)

    def __repr__(self) -> str:
        names = f"{arguments.listed(self.effects)} to {arguments.listed(self.causes)}"
        return f"Frequency response of {names}, at {len(self.frequencies)} frequencies up to {self.frequencies.max():g}"
