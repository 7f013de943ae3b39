"""The two equations of a `StateSpace`, in standard units, for NumPy or JAX arrays."""

import math
from typing import NamedTuple, TypeVar, cast

import jax
import numpy as np

Array = np.ndarray | jax.Array
Values = TypeVar("Values", np.ndarray, jax.Array)


class StateEquations(NamedTuple):
    """`next x = x + rates * g(x, u)[:states]` and `y = g(x, direct * u)[states:]`.

    Here `g(x, u) = linear @ z + outer @ activation(inner @ z)` for `z = (x, u, 1)`. The first half of the units are
    `tanh`, for friction and saturation. The others are softplus, for rectifiers and for curves that go on rising.
    """

    linear: Array  # [state + output, state + input + 1]
    inner: Array  # [unit, state + input + 1]
    outer: Array  # [state + output, unit]
    rates: Array  # [state]: a typical change in one row, so that the weights are of order one at any sampling rate
    direct: Array  # [input]: 1 if it moves the outputs in its own row, and otherwise 0

    @property
    def states(self) -> int:
        return self.rates.shape[-1]

    @property
    def weights(self) -> np.ndarray:
        """All that is fitted, as one vector."""
        return np.concatenate([np.ravel(part) for part in self[:3]])

    def with_weights(self, weights: Array) -> "StateEquations":
        parts, start = [], 0
        for part in self[:3]:
            parts.append(weights[start : (start := start + math.prod(part.shape))].reshape(part.shape))
        return self._replace(linear=parts[0], inner=parts[1], outer=parts[2])

    def advance(self, states: Values, inputs: Array) -> Values:
        """`[..., state]`: the states one row later."""
        return cast(Values, states + self.rates * self._rows(slice(self.states), states, inputs))

    def output(self, states: Values, inputs: Array) -> Values:
        """`[..., output]`."""
        return self._rows(slice(self.states, None), states, inputs * self.direct)

    def units(self, states: Values, inputs: Array) -> Values:
        """`[..., unit]`."""
        sums, half = _affine(self.inner, states, inputs), len(self.inner) // 2
        xp = sums.__array_namespace__()
        return xp.concat([xp.tanh(sums[..., :half]), xp.logaddexp(sums[..., half:], 0.0)], axis=-1)

    def _rows(self, rows: slice, states: Values, inputs: Array) -> Values:
        return cast(
            Values, _affine(self.linear[rows], states, inputs) + self.units(states, inputs) @ self.outer[rows].T
        )


def _affine(weights: Array, states: Array, inputs: Array) -> Array:
    size = states.shape[-1]
    return states @ weights[:, :size].T + inputs @ weights[:, size:-1].T + weights[:, -1]
