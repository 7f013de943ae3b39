"""From a fitted field to a system: its noise, its sub-steps, and what it does where the record never went."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from ..arrays import Array
from ..dynamics import Steering, heun, rk4
from ..errors import NumericalError
from ..fitting import least_squares
from ._problem import Field, FieldProblem
from ._scatter import Scatter
from ._sensor_noise import noise_free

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
        cls, problem: FieldProblem, field: Field, multipliers: np.ndarray, *, extrapolates: bool = True, hidden: int = 0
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

    def inside(self, states: Array) -> Array:
        return states.__array_namespace__().clip(states, self.bounds[0], self.bounds[1])

    def substep(
        self, field: Field, spreads: Array, states: Array, noise: Array, steering: Steering | None = None
    ) -> Array:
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
