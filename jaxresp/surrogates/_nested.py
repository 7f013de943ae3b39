"""`Nested`: a linear channel, and a small network for each variable."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import equinox as eqx
import numpy as np

from ..arguments import Adjust, Key
from ..arrays import Array
from ..errors import InputError
from ..series import SeriesLike, as_series
from ._field_model import AbstractFieldModel
from ._kind import usable_as
from ._motion import Motion, Weights
from ._network import Architecture, fit_network
from ._specification import specify
from ._surrogate import Record

if TYPE_CHECKING:
    import pandas as pd


class Channels(NamedTuple):
    """Parts of a field in the record's units: it is `constant + (linear + nonlinear).sum(axis=-1)`."""

    constant: np.ndarray  # [effect]
    linear: np.ndarray  # [state, effect, cause]
    nonlinear: np.ndarray  # [state, effect, cause]


class Nested(AbstractFieldModel):
    """Each variable passes through a linear channel and through a network of its own, and the results are summed.

    It needs few rows, and cannot represent a product of two variables.
    """

    record: Record
    parameters: Weights
    draws: Weights | None
    motion: Motion
    architecture: Architecture = eqx.field(static=True)

    @classmethod
    def fit(
        cls,
        series: SeriesLike,
        *,
        hidden: int | Iterable[int] = (4, 4),
        activation: str = "tanh",
        kind: str = "auto",
        lags: int | str = "auto",
        inputs: Iterable[str] = (),
        members: int = 4,
        steps: int = 2000,
        rate: float = 0.01,
        draws: int = 48,
        adjust: Adjust = "auto",
        key: Key = None,
    ) -> "Nested":
        """Train the network. The arguments are those of `MLP.fit`, and `hidden` is each variable's own layers."""
        shape = Architecture.of(hidden, activation, separate=True)
        _, problem = specify(usable_as(kind, as_series(series)), lags, inputs, kind, adjust)
        return cls(problem.record, *fit_network(problem, shape, members, steps, rate, draws, key), shape)

    def field(self, states: Array) -> Array:
        return self.architecture(self.parameters.field, states)

    def channels(self, states: Any = None) -> Channels:
        """What each cause adds to each effect's field through each channel.

        A network could also carry a straight line. That line is counted in the linear channel, so the split is
        unique: over the record, each nonlinear part has no mean and no correlation with its cause.

        Args:
            states: `(n, variable)` in the record's units, with any older rows after the newest. By default, a
                sample of the record.
        """
        known, (offset, scale) = self.record.states, np.tile(self.scaling, self.lags)
        if states is not None and np.shape(states)[-1:] != known.shape[1:]:
            raise InputError(f"states must have the shape (n, {known.shape[1]}), not {np.shape(states)}.")
        states = known if states is None else (np.atleast_2d(states) - offset) / scale
        typical, centred = self._parts(known), known - known.mean(axis=0)
        slopes = np.einsum("sec,sc->ec", typical, centred) / (centred**2).sum(axis=0)
        linear, means = slopes * (states - known.mean(axis=0))[:, None], typical.mean(axis=0)
        units = self.scaling.scale / (1 if self.kind == "map" else self.dt)
        constant = (self.parameters.field.readout[:, 0] + means.sum(axis=1)) * units
        nonlinear = self._parts(states) - means - linear
        return Channels(
            constant + self.scaling.offset * (self.kind == "map"), *np.stack([linear, nonlinear]) * units[:, None]
        )

    def to_frame(self) -> "pd.DataFrame":
        """For each `cause`, `effect` and `lag` in rows: the linear channel's `slope`, and each channel's spread."""
        import pandas as pd

        _, linear, nonlinear = self.channels()
        causes = self.record.states * np.tile(self.scaling.scale, self.lags)
        slopes = np.einsum("sec,sc->ec", linear, causes) / causes.var(axis=0) / len(causes)
        rows = [
            (self.names[at % len(self.names)], name, 1 + at // len(self.names), slopes[effect, at], *spreads)
            for effect, name in enumerate(self.names)
            for at, spreads in enumerate(
                zip(linear[:, effect].std(axis=0), nonlinear[:, effect].std(axis=0), strict=True)
            )
            if name not in self.inputs
        ]
        return pd.DataFrame(rows, columns=pd.Index(["cause", "effect", "lag", "slope", "linear", "nonlinear"]))

    def _parts(self, states: np.ndarray) -> np.ndarray:
        """`[state, effect, cause]`, in standard units."""
        (layers, readout), size = self.parameters.field, states.shape[1]
        units = self.architecture.features(layers, states)[:, 1 + size :].reshape(len(states), size, -1)
        curved = np.einsum("scu,ecu->sec", units, readout[:, 1 + size :].reshape(len(readout), size, -1))
        return curved + readout[:, 1 : 1 + size] * states[:, None]
