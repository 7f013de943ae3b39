"""The surrogates that are one fitted field."""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import Array
from ..dynamics import AbstractSystem, AbstractWrappedSystem, Origin, Steering
from ._motion import Motion
from ._problem import evaluate
from ._sensor_noise import noise_free
from ._stability import field_cautions
from ._surrogate import AbstractSurrogate

if TYPE_CHECKING:
    from ..results import Equations


class AbstractFieldModel(AbstractSurrogate):
    """A surrogate that is one fitted field, moved as a map, an SDE or a flow. Its parameters are `Weights`."""

    motion: eqx.AbstractVar[Motion]

    @abc.abstractmethod
    def field(self, states: Array) -> Array:
        """`[..., variable]`: the next row of a map, or else the change per row, in standard units."""

    @property
    def kind(self) -> str:
        """Whether the record was taken for a "map", an "sde" or a "flow"."""
        return self.motion.kind

    @property
    def origin(self) -> Origin:  # pyright: ignore[reportIncompatibleVariableOverride]
        """Without noise, the record's few states would be all the samples that there are."""
        return Origin.GUESS if self.motion.attracting else Origin.STATIONARY

    @property
    def origins(self) -> Any:
        """From one state, the burn-in lasts until paths have mixed. From stationary ones it would end at once."""
        return self.record.states[:1] if self.motion.attracting else self.record.states

    @property
    def noise_size(self) -> int:
        return len(self.names) * (bool(self.inputs) if self.kind == "flow" else self.motion.turns)

    def cautions(self, steps: int) -> tuple[str, ...]:
        """Sentences, if the fit is unstable or its own paths blow up within `steps` rows."""
        return field_cautions(self, self.motion, self.field, steps)

    def subdivided(self) -> tuple[Self, int]:
        if self.inputs or self.record.states.shape[1] > len(self.names):
            return self, 1
        motion = dataclasses.replace(self.motion, single=True)
        return eqx.tree_at(lambda model: model.motion, self, motion), self.motion.turns

    def steered(self, steering: Steering) -> AbstractSystem | None:
        return None if self.kind == "map" else SteeredField(self, steering._replace(rate=steering.rate * self.dt))

    def next_row(self, state: jax.Array, noise: jax.Array, steering: Steering | None = None) -> jax.Array:
        size, substeps = len(self.names), self.motion.turns
        parts = jnp.zeros((substeps, size), state.dtype) if self.kind == "flow" else noise.reshape(substeps, size)
        substep = functools.partial(self.motion.substep, self.field, self.parameters.scatter, steering=steering)
        if substeps == 1:
            row = substep(jnp.asarray(state), parts[0])
        else:
            older = jnp.asarray(state)[size:]
            body = lambda row, part: (substep(jnp.concatenate([row, older]), part), None)
            row = jax.lax.scan(body, state[:size], parts)[0]
        if self.inputs and self.kind != "map":  # an input is held for one row, and then set anew
            return row * self.record.driven + noise[:size] * ~self.record.driven
        return row

    def predict(self, past: np.ndarray) -> np.ndarray:
        generator = np.random.default_rng(0)
        substep = functools.partial(self.motion.substep, self.field, self.parameters.scatter)

        def mean(past: np.ndarray) -> np.ndarray:
            shape = self.motion.substeps, len(past), len(self.names)
            # The noise within a step bends the mean. Opposite draws leave only that bend.
            draws = generator.standard_normal((2, *shape)) if self.kind == "sde" else None
            noises = [np.zeros(shape)] if draws is None else [*draws, *-draws]
            return np.mean([functools.reduce(substep, noise, past) for noise in noises], axis=0)

        return evaluate(mean, np.asarray(past, float)) * self.record.driven

    @property
    def symbols(self) -> list[Any]:
        """A SymPy symbol for each element of the state. Those of earlier rows are named as `x[t-1]`."""
        from ..results._equations import symbols

        return symbols(self.names, self.lags)

    def written(self, expressions: Sequence[Any], centres: Any = 0.0) -> "Equations":
        """The field as `Equations`, from an expression of `symbols` for each driven variable, in the user's units.

        Where `centres[variable]` are given, the symbols and a map's next row are measured from them.
        """
        from ..results import Equations

        scatter, newest = self.motion.scatter, self.record.states[:, : len(self.names)]
        sizes = np.sqrt(np.mean(np.atleast_2d(scatter.sizes(self.parameters.scatter, newest)) ** 2, axis=0))
        noise = sizes * np.linalg.norm(scatter.mixing, axis=1)
        noise = ~noise_free(noise) * noise * self.scaling.scale / (1 if self.kind == "map" else self.dt**0.5)
        driven = [name for name in self.names if name not in self.inputs]
        return Equations(
            self.kind,
            dict(zip(driven, expressions, strict=True)),
            dict(zip(self.names, np.broadcast_to(centres, len(self.names)).tolist(), strict=True)),
            dict(zip(driven, noise[self.record.driven].tolist(), strict=True)),
            self.lags,
            scatter.uniform,
        )

    def __repr__(self) -> str:
        return f"{AbstractSurrogate.__repr__(self)[:-1]}, kind={self.kind!r})"


class SteeredField(AbstractWrappedSystem):
    """A fitted flow under an intervention, whose rates are for each row."""

    inner: AbstractFieldModel
    steering: Steering

    def step(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        return jnp.concatenate([self.inner.next_row(state, noise, self.steering), state[: -len(self.names)]])
