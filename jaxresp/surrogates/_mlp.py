"""`MLP`: a fully connected network."""

from collections.abc import Iterable

import equinox as eqx

from .. import arguments
from ..arguments import Adjust, Key
from ..arrays import Array
from ..series import SeriesLike, as_series
from ._field_model import AbstractFieldModel
from ._kind import usable_as
from ._motion import Motion, Weights
from ._network import Architecture, fit_network
from ._specification import specify
from ._surrogate import Record

PAPER = Architecture((50, 50, 50), "leaky_relu", skip=False)


class MLP(AbstractFieldModel):
    """A multilayer perceptron for the field of a map, an SDE or a flow."""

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
        hidden: int | Iterable[int] = 32,
        activation: str = "tanh",
        architecture: str = "default",
        kind: str = "auto",
        lags: int | str = "auto",
        inputs: Iterable[str] = (),
        members: int = 4,
        steps: int = 2000,
        rate: float = 0.01,
        draws: int = 48,
        adjust: Adjust = "auto",
        key: Key = None,
    ) -> "MLP":
        """Train several networks with Adam, make them as smooth as held-out rows allow, and keep the best.

        Args:
            series: A `Series`, or anything that makes one.
            hidden: The width of each hidden layer. The inputs also reach the last layer directly.
            activation: "tanh", "silu" or "leaky_relu".
            architecture: "paper" gives three layers of 50 leaky units and no direct path, by default as a map.
            kind: "map", "sde" or "flow". By default it is read from the record.
            lags: Rows of memory; more than one makes the model a map. By default they are read from the record.
            inputs: The variables that are set from outside.
            members: How many networks to train. Those that diverge are dropped.
            steps: The most steps of training.
            rate: The first learning rate.
            draws: Draws for the bands: the members in turn, each with a bootstrap of its last layer.
            adjust: The trends and cycles to take out, as in `prepare`. By default, those that are not the system's own.
            key: A JAX key or an integer seed.
        """
        paper = arguments.choice("architecture", architecture, ("default", "paper")) == "paper"
        shape = PAPER if paper else Architecture.of(hidden, activation)
        kind = "map" if paper and kind == "auto" else kind
        _, problem = specify(usable_as(kind, as_series(series)), lags, inputs, kind, adjust)
        return cls(problem.record, *fit_network(problem, shape, members, steps, rate, draws, key), shape)

    def field(self, states: Array) -> Array:
        return self.architecture(self.parameters.field, states)
