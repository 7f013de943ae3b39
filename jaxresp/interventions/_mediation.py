"""`response(hold=)`: the response while some variables keep the course that they would have had without the kick.

This is the natural direct effect (Pearl 2001), for a small kick. The total less it is what passes through them.
"""

from collections.abc import Iterable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .. import arguments, internals
from ..arrays import Array, namespace
from ..dynamics import AbstractSystem, AbstractWrappedSystem, expand_names
from ..ensemble import is_traced
from ..errors import InputError, NumericalError
from ..fitting import spread_of
from ..results import Response
from ._causes import Causes
from ._experiment import checked_time
from ._steps import Actuator


class Mediated(AbstractWrappedSystem):
    """A path and, from its kick on, an unkicked twin with the same noise, which the held variables follow.

    The state is that of the path, that of the twin, and whether there has been a kick.
    """

    inner: AbstractSystem
    held: tuple[bool, ...] = eqx.field(static=True)

    origin = property(lambda self: self.inner.origin)  # pyright: ignore[reportAssignmentType]
    continuous = property(lambda self: self.inner.continuous)  # pyright: ignore[reportAssignmentType]
    linear = property(lambda self: self.inner.linear)  # pyright: ignore[reportAssignmentType]
    origins = property(lambda self: _untwinned(self.inner.origins))
    kick_spreads = property(lambda self: True)
    unit = property(lambda self: self.inner.unit)
    inputs = property(lambda self: self.inner.inputs)
    draw_count = property(lambda self: self.inner.draw_count)
    fit_digest = property(lambda self: self.inner.fit_digest)
    solver_tolerance = property(lambda self: self.inner.solver_tolerance)

    def step(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        (path, twin), kicked = jnp.split(state[:-1], 2), state[-1] > 0.5
        twin = self.inner.step(jnp.where(kicked, twin, path), noise)
        held, level, actuator = np.array(self.held), self.inner.observe(twin), self._actuator
        path = actuator.set(self.inner, actuator.advance(self.inner, path, noise, held, level, 0 * level), held, level)
        return jnp.concatenate([jnp.where(kicked, path[0], twin), jnp.where(kicked, twin, 0), state[-1:]])

    def kick(self, state: jax.Array, push: jax.Array) -> jax.Array:
        twin = state[: len(state) // 2]
        path, _ = self._actuator.set(self.inner, self.inner.kick(twin, push), np.array(self.held), self.observe(state))
        return jnp.concatenate([path, twin, jnp.ones(1, state.dtype)])

    def observe(self, state: jax.Array) -> jax.Array:
        return self.inner.observe(state[: len(state) // 2])

    def right_hand_side(self, state: jax.Array, noise: jax.Array, time: jax.Array) -> PyTree:
        return self.inner.right_hand_side(state[: len(state) // 2], noise, time)

    def lift(self, visible: Array) -> Array:
        return _untwinned(self.inner.lift(visible))

    def cautions(self, steps: int) -> tuple[str, ...]:
        return self.inner.cautions(steps)

    def drawn(self, index: jax.Array) -> "Mediated":
        return Mediated(self.inner.drawn(index), self.held)

    def refined(self) -> "Mediated | None":
        return None if (finer := self.inner.refined()) is None else Mediated(finer, self.held)

    def for_tangents(self) -> "Mediated":
        return Mediated(self.inner.for_tangents(), self.held)

    def impulse_responses(self, steps: int, free: np.ndarray, at: float | None) -> np.ndarray | None:
        return self.inner.impulse_responses(steps, free & ~np.array(self.held), at)

    @property
    def _actuator(self) -> Actuator:
        return Actuator.of(self.inner, sum(self.held))


def holding(system: AbstractSystem, hold: Iterable[str]) -> AbstractSystem:
    """The system whose response is that of `system` with these variables held."""
    if not isinstance(system, AbstractSystem) or not (names := [hold] if isinstance(hold, str) else list(hold)):
        return system
    if isinstance(hold, dict):
        raise InputError("Here hold lists names, which keep their own course. To set values, use jaxresp.intervene.")
    places = arguments.positions("hold", expand_names(names, system.names), system.names)
    return Mediated(system, tuple(at in places for at in range(len(system.names))))


def in_closed_form(
    system: AbstractSystem, horizon: float, every: float | None, causes: Any, kick: Array, at: Array
) -> Response | None:
    """The response of a linear fit, which needs neither a simulation nor a compilation."""
    if not isinstance(system, AbstractSystem) or internals.inside_jit() or is_traced(system, causes, kick, at):
        return None
    steps, stride = arguments.time_grid("horizon", horizon, every, system.dt)
    if (curves := system.impulse_responses(steps, np.ones(len(system.names), bool), checked_time(system, at))) is None:
        return None
    pushed = Causes.of(system, causes)
    with np.errstate(all="ignore"):
        curves = curves @ pushed.pushes.T * (system.scaling.scale[:, None] * pushed.norms)
    if not (np.abs(curves) < 1e100).all():
        raise NumericalError("The response overflowed before the horizon: the system is unstable. Shorten the horizon.")
    return Response(
        curves[0],
        system.names,
        pushed.names,
        system.dt,
        ("exact",),
        stride=stride,
        samples=1,
        **spread_of(curves[0], curves[1:]),
        mean_square=curves[0] ** 2,
        kick=np.full(len(pushed.names), 1.0 if kick is None else kick),
        time=at,
        inputs=system.inputs,
        unit=system.unit,
        fit=system.fit_digest,
        findings=system.cautions(steps),
    )


def _untwinned(states: Array) -> Array:
    return namespace(states).pad(states, [(0, 0), (0, states.shape[1] + 1)])
