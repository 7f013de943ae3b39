"""From a fitted field to a system: its noise, its sub-steps, and what it does where the record never went."""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..dynamics import AbstractSystem, AbstractWrappedSystem, Origin, Steering, heun, rk4
from ..errors import NumericalError
from ..fitting import least_squares
from ._problem import Field, Problem, evaluate
from ._scatter import Scatter
from ._sensor_noise import noise_free
from ._surrogate import AbstractSurrogate

if TYPE_CHECKING:
    from ..results import Equations

# In a sub-step the field changes a typical state by at most the first share, and any state by at most the second.
TYPICAL_CHANGE, LARGEST_CHANGE = 0.33, 1.5
MOST_SUBSTEPS = 32
UNBOUNDED = 1e30


class Weights(NamedTuple):
    """The parameters of a model, or with a leading axis, their draws."""

    field: Any
    scatter: Any

    def split(self) -> tuple["Weights", "Weights | None"]:
        """From leaves `[1 + draw, ...]` to the estimate and its draws."""
        draws = jax.tree.map(lambda leaf: leaf[1:], self) if len(self.scatter) > 1 else None
        return jax.tree.map(lambda leaf: leaf[0], self), draws


class Motion(eqx.Module):
    """How a field moves the state from one row to the next."""

    scatter: Scatter
    # Normal noise can carry a path past every state in the record, where a fitted curve means nothing. Beyond
    # the bounds the field therefore goes on along its mean slope, which is stable if the record is.
    bounds: Any  # [2, state]
    slope: Any  # [variable, state]
    kind: str = eqx.field(static=True)
    substeps: int = eqx.field(static=True)
    attracting: bool = eqx.field(static=True)  # a flow that contracts volumes, and so finds its own stationary state
    single: bool = eqx.field(static=True, default=False)  # a step is one sub-step, and not a whole row

    @classmethod
    def fit(
        cls, problem: Problem, field: Field, multipliers: np.ndarray, *, extrapolates: bool = True, hidden: int = 0
    ) -> tuple["Motion", np.ndarray]:
        """The motion, and the weights of its noise, `[1 + draw, ...]`.

        Args:
            extrapolates: The field is a formula, which without noise is followed wherever it leads.
            hidden: How many of the last elements of a state are not rows of the record.
        """
        scatter, spreads = Scatter.fit(problem, field, multipliers)
        states, driven = problem.points[problem.first[:: 1 + len(problem) // 2048]], problem.record.driven
        values = field(states)
        if not (np.isfinite(values).all() and np.isfinite(scatter.mixing).all()):
            raise NumericalError("The fit failed: the fitted model is not finite on the record's own rows.")
        rows = states.shape[1] - hidden
        slope = least_squares(np.column_stack([np.ones(len(states)), states[:, :rows]]), values).coefficients[1:].T
        low, high = problem.points.min(axis=0), problem.points.max(axis=0)
        silent = bool(noise_free(np.abs(scatter.mixing[driven])).all())
        free = (np.arange(len(low)) >= rows) | (silent and extrapolates)
        margin, slope = (
            (high - low) * (0.25 if silent else 0.05) + UNBOUNDED * free,
            np.pad(slope, [(0, 0), (0, hidden)]),
        )
        substeps, attracting = (1, False) if problem.kind == "map" else _pace(field, states, driven)
        attracting = attracting and problem.kind == "flow" and bool(driven.all())
        return cls(scatter, np.stack([low - margin, high + margin]), slope, problem.kind, substeps, attracting), spreads

    @property
    def turns(self) -> int:
        """The sub-steps in one step."""
        return 1 if self.single else self.substeps

    def inside(self, states: Any) -> Any:
        return states.__array_namespace__().clip(states, self.bounds[0], self.bounds[1])

    def substep(self, field: Field, spreads: Any, states: Any, noise: Any, steering: Steering | None = None) -> Any:
        """One of the `substeps` to the next row, for NumPy's `states[..., state]` or for one JAX state."""
        own = lambda states: field(self.inside(states)) + (states - self.inside(states)) @ self.slope.T
        guarded = own if steering is None else lambda states: steering.field(own(states))
        if self.kind == "flow":
            return rk4(guarded, states, 1 / self.substeps)
        shock = self.scatter(spreads, self.inside(states)[..., : len(self.slope)], noise)
        if self.kind == "map":
            return guarded(states) + shock
        shock = shock if steering is None else steering.free * shock
        return heun(guarded, states, 1 / self.substeps, shock / self.substeps**0.5)


def _pace(field: Field, states: np.ndarray, driven: np.ndarray) -> tuple[int, bool]:
    """The sub-steps that a row needs, as a power of two, and whether the field contracts volumes."""
    states = states[:: 1 + len(states) // 512]
    nudges = 1e-4 * np.eye(states.shape[1])[driven]
    slopes = np.stack([(field(states + nudge) - field(states - nudge))[:, driven] / 2e-4 for nudge in nudges], -1)
    rates = np.abs(np.linalg.eigvals(slopes))
    typical = np.sqrt(np.mean(rates**2))
    needed = max(typical / TYPICAL_CHANGE, np.quantile(rates.max(axis=1), 0.99) / LARGEST_CHANGE, 1)
    divergence = np.trace(slopes, axis1=1, axis2=2).mean()
    return min(2 ** int(np.ceil(np.log2(needed))), MOST_SUBSTEPS), bool(divergence < -0.2 * typical)


class AbstractFieldModel(AbstractSurrogate):
    """A surrogate that is one fitted field, moved as a map, an SDE or a flow. Its parameters are `Weights`."""

    motion: eqx.AbstractVar[Motion]

    @abc.abstractmethod
    def field(self, states: Any) -> Any:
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
