"""Chaotic systems that drive one another: the usual tests of causal discovery."""

from collections.abc import Iterable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from .. import arguments
from ..dynamics import AbstractDifferentialEquation, AbstractSystem, rk4
from ..errors import InputError
from ..results import Graph
from ._lorenz import ON_THE_BUTTERFLY, Lorenz63, lorenz
from ._parameter import parameter, time_step

PATTERNS = {
    "independent": (),
    "single": ("XY",),
    "feedback": ("XY", "YX"),
    "chain": ("XY", "YZ"),
    "fork": ("XY", "XZ"),
    "collider": ("XZ", "YZ"),
    "loop": ("XY", "YZ", "ZX"),
}


def _links(pattern: str | Iterable[Any]) -> tuple[str, ...]:
    if isinstance(pattern, str):
        return PATTERNS[arguments.choice("pattern", pattern, PATTERNS)]
    links = tuple("".join(map(str, link)).upper() for link in pattern)
    if any(len(link) != 2 or len(set(link) & set("XYZ")) != 2 for link in links):
        raise InputError(f'pattern must be a name or pairs of cause and effect, such as ["XY", "ZY"], not {pattern!r}.')
    return tuple(dict.fromkeys(links))


class CoupledLorenz(AbstractDifferentialEquation):
    """Three Lorenz systems X, Y and Z. A link from X to Y adds `coupling x2^2` to `dy2/dt`.

    They stay bounded and unsynchronised at the default coupling, and may synchronise or diverge from 0.3.

    Attributes:
        pattern: "independent", "single", "feedback", "chain", "fork", "collider" or "loop", or any pairs of
            cause and effect, such as `["YX", "ZY", "XZ"]`.
        coupling: One strength for all links, or one for each.
    """

    pattern: Any = eqx.field(default="chain", static=True, converter=_links)
    coupling: Any = parameter(0.1)
    dt: float = time_step(0.005)
    names: ClassVar[tuple[str, ...]] = tuple(f"{letter}{index}" for letter in "xyz" for index in (1, 2, 3))

    def __check_init__(self) -> None:
        if np.shape(self.coupling) not in ((), (len(self.pattern),)):
            raise InputError(f"coupling must be one number, or one for each of the {len(self.pattern)} links.")

    @property
    def origins(self) -> np.ndarray:
        return np.array([[*ON_THE_BUTTERFLY, 1.5, 2.7, 12.1, 12.6, 9.3, 35.4]])

    @property
    def groups(self) -> dict[str, tuple[str, ...]]:
        """Each subsystem's variables, for `discover(groups=...)`."""
        return {letter: self.names[3 * at : 3 * at + 3] for at, letter in enumerate("XYZ")}

    @property
    def group_graph(self) -> Graph:
        linked = np.zeros((3, 3), bool)
        for (cause, effect), strength in zip(
            self._pairs(), np.broadcast_to(self.coupling, len(self.pattern)), strict=True
        ):
            linked[effect, cause] = strength != 0
        return Graph.known("XYZ", linked, self.dt)

    @property
    def graph(self) -> Graph:
        linked = np.kron(np.eye(3), Lorenz63().graph.linked) + np.kron(self.group_graph.linked, np.diag([0, 1, 0]))
        return Graph.known(self.names, linked, self.dt)

    def field(self, state: jax.Array) -> jax.Array:
        rates = [list(lorenz(state[at : at + 3])) for at in (0, 3, 6)]
        for (cause, effect), strength in zip(
            self._pairs(), jnp.broadcast_to(self.coupling, len(self.pattern)), strict=True
        ):
            rates[effect][1] += strength * state[3 * cause + 1] ** 2
        return jnp.array(rates).ravel()

    def step_by(self, state: jax.Array, noise: jax.Array, dt: float) -> jax.Array:
        return rk4(self.field, state, dt)

    def _pairs(self) -> list[tuple[int, int]]:
        return [("XYZ".index(cause), "XYZ".index(effect)) for cause, effect in self.pattern]


class CoupledHenon(AbstractSystem):
    """`x' = 1.4 - x^2 + 0.3 x_prev`, `y' = 1.4 - (coupling x y + (1 - coupling) y^2) + 0.3 y_prev`.

    The two synchronise above a coupling of 0.7.
    """

    coupling: float = parameter(0.3)
    names: ClassVar[tuple[str, ...]] = ("x", "y")
    dt: ClassVar[float] = 1.0

    @property
    def origins(self) -> np.ndarray:
        return np.array([[0.7, 0.91, 0.0, 0.7]])

    @property
    def graph(self) -> Graph:
        return Graph.known(self.names, [[0, 0], [self.coupling != 0, 0]], self.dt)

    def step(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        x, y, x_before, y_before = state
        mixed = self.coupling * x + (1 - self.coupling) * y
        return jnp.array([1.4 - x * x + 0.3 * x_before, 1.4 - mixed * y + 0.3 * y_before, x, y])


class RosslerLorenz(AbstractDifferentialEquation):
    """A Rossler system X (0.2, 0.2, 5.7), run six times faster, adds `coupling x2^2` to Lorenz Y's `dy2/dt`."""

    coupling: float = parameter(1.0)
    dt: float = time_step(0.005)
    names: ClassVar[tuple[str, ...]] = ("x1", "x2", "x3", "y1", "y2", "y3")

    @property
    def origins(self) -> np.ndarray:
        return np.array([[-6.0, 1.0, 0.02, *ON_THE_BUTTERFLY]])

    @property
    def groups(self) -> dict[str, tuple[str, ...]]:
        """Each subsystem's variables, for `discover(groups=...)`."""
        return {"X": self.names[:3], "Y": self.names[3:]}

    @property
    def group_graph(self) -> Graph:
        return Graph.known("XY", [[0, 0], [self.coupling != 0, 0]], self.dt)

    @property
    def graph(self) -> Graph:
        linked = np.zeros((6, 6), bool)
        linked[:3, :3], linked[3:, 3:] = [[0, 1, 1], [1, 0, 0], [1, 0, 0]], Lorenz63().graph.linked
        linked[4, 1] = self.coupling != 0
        return Graph.known(self.names, linked, self.dt)

    def field(self, state: jax.Array) -> jax.Array:
        x1, x2, x3 = state[:3]
        first, second, third = lorenz(state[3:])
        rossler = -6 * (x2 + x3), 6 * (x1 + 0.2 * x2), 6 * (0.2 + x3 * (x1 - 5.7))
        return jnp.array([*rossler, first, second + self.coupling * x2**2, third])

    def step_by(self, state: jax.Array, noise: jax.Array, dt: float) -> jax.Array:
        return rk4(self.field, state, dt)
