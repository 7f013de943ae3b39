"""Three coupled particles in quartic wells."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from ..dynamics import AbstractDifferentialEquation, heun
from ..results import Graph
from ._parameter import parameter, time_step


class QuarticChain(AbstractDifferentialEquation):
    """`dx = -grad V dt + dW`, with `V = sum U(x_i) + (x - y)^2 / 2 + (y - z)^2 / 2`, `U = (1 - r) u^2 + r u^4`.

    It is linear at `r = 0`, and each well is double for `r > 1`.
    """

    r: float = parameter(2.5)
    dt: float = time_step(1e-3)
    names: ClassVar[tuple[str, ...]] = ("x", "y", "z")

    @property
    def origins(self) -> np.ndarray:
        return np.zeros((1, 3))

    @property
    def noise_size(self) -> int:
        return 3

    @property
    def graph(self) -> Graph:
        return Graph.known(self.names, [[0, 1, 0], [1, 0, 1], [0, 1, 0]], self.dt, 1)

    def drift(self, state: jax.Array) -> jax.Array:
        x, y, z = state
        springs = np.array([1.0, 2.0, 1.0])
        return state * (2 * (self.r - 1) - springs - 4 * self.r * state**2) + jnp.array([y, x + z, y])

    def step_by(self, state: jax.Array, noise: jax.Array, dt: float) -> jax.Array:
        return heun(self.drift, state, dt, dt**0.5 * noise)
