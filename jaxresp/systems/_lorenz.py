"""Lorenz's two chaotic flows."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from .. import arguments
from ..dynamics import AbstractDifferentialEquation, rk4
from ..results import Graph
from ._parameter import parameter, time_step

ON_THE_BUTTERFLY = (-5.9, -5.5, 24.6)


def lorenz(state: jax.Array, sigma: float = 10.0, r: float = 28.0, b: float = 8 / 3) -> jax.Array:
    x, y, z = state
    return jnp.array([sigma * (y - x), x * (r - z) - y, x * y - b * z])


class Lorenz63(AbstractDifferentialEquation):
    """`dx = sigma (y - x)`, `dy = r x - y - x z`, `dz = x y - b z`, with RK4."""

    sigma: float = parameter(10.0)
    r: float = parameter(28.0)
    b: float = parameter(8 / 3)
    dt: float = time_step(0.005)
    names: ClassVar[tuple[str, ...]] = ("x", "y", "z")

    @property
    def origins(self) -> np.ndarray:
        return np.array([ON_THE_BUTTERFLY])

    @property
    def graph(self) -> Graph:
        signs = [[0, 1, 0], [1, 0, 0], [0, 0, 0]]
        return Graph.known(self.names, [[0, 1, 0], [1, 0, 1], [1, 1, 0]], self.dt, signs)

    def field(self, state: jax.Array) -> jax.Array:
        return lorenz(state, self.sigma, self.r, self.b)

    def step_by(self, state: jax.Array, noise: jax.Array, dt: float) -> jax.Array:
        return rk4(self.field, state, dt)


class Lorenz96(AbstractDifferentialEquation):
    """`dx_i = ((x_{i+1} - x_{i-2}) x_{i-1} - x_i + forcing) dt + noise dW_i` on a ring, with RK4.

    Without `noise` it is deterministic.
    """

    size: int = eqx.field(default=40, static=True, converter=lambda size: arguments.count("size", size, 4))
    forcing: float = parameter(8.0)
    noise: float | None = parameter(None)
    dt: float = time_step(0.01)

    @property
    def names(self) -> tuple[str, ...]:
        return arguments.variable_names(None, self.size)

    @property
    def origins(self) -> np.ndarray:
        return 2 + 4 * np.sin(np.arange(self.size)[None] ** 2)

    @property
    def noise_size(self) -> int:
        return 0 if self.noise is None else self.size

    @property
    def graph(self) -> Graph:
        linked = sum(np.roll(np.eye(self.size), shift, axis=1) for shift in (1, -1, -2))
        return Graph.known(self.names, linked, self.dt)

    def field(self, state: jax.Array) -> jax.Array:
        return (jnp.roll(state, -1) - jnp.roll(state, 2)) * jnp.roll(state, 1) - state + self.forcing

    def step_by(self, state: jax.Array, noise: jax.Array, dt: float) -> jax.Array:
        if self.noise is None:
            return rk4(self.field, state, dt)
        half = self.noise * dt**0.5 / 2 * noise  # half on each side gives weak order 2
        return rk4(self.field, state + half, dt) + half
