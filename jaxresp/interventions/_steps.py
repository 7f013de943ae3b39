"""One step of any system while some of its variables are held or forced: Pearl's `do`, through the contract."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import Array
from ..dynamics import AbstractSystem, Steering


class Actuator(eqx.Module):
    """Sets and pushes the variables of one system. Masks, levels and rates are `[variable]`, in its own units.

    Its fields are all that it reads of the system besides the step and the kick, so a kernel is keyed by them too.
    """

    rounds: int = eqx.field(static=True)  # of kicks that set the held variables. None are held if it is 0.
    forces: bool = eqx.field(static=True)
    inputs: tuple[bool, ...] = eqx.field(static=True)
    dt: float = eqx.field(static=True)
    kind: type = eqx.field(static=True)

    @classmethod
    def of(cls, system: AbstractSystem, held: int, forces: bool = False) -> "Actuator":
        """For so many held variables."""
        inputs = tuple(name in system.inputs for name in system.names)
        return cls(min(held, system.kick_depth + 1), forces, inputs, system.dt, type(system))

    def set(self, system: AbstractSystem, state: Array, held: Array, level: Array) -> tuple[Array, Array]:
        """The state with the held variables at their levels, and the push to their equations that does it.

        A kick is passed on within its row. Such links have no cycle, so each round settles one more generation.
        """
        total = jnp.zeros_like(level)
        for _ in range(self.rounds):
            push = jnp.where(held, level - system.observe(state), 0)
            state, total = system.kick(state, push), total + push
        return state, total

    def arrive(self, system: AbstractSystem, state: Array, held: Array, level: Array, force: Array) -> Array:
        """What acts within a row: the force on an input, which adds to its level, and the holds."""
        if self.forces and any(self.inputs):
            state = system.kick(state, force * np.array(self.inputs))
        return self.set(system, state, held, level)[0]

    def advance(
        self, system: AbstractSystem, state: Array, noise: Array, held: Array, level: Array, force: Array
    ) -> Array:
        """The step to the next row, before `arrive`. In a flow, held variables go straight to their next level."""
        held, rate = held & ~np.array(self.inputs), force * ~np.array(self.inputs)
        slope = jnp.where(held, (level - system.observe(state)) / self.dt, rate)
        if (flow := system.steered(Steering(1 - held.astype(state.dtype), slope))) is not None:
            return flow.step(state, noise)
        if not system.continuous:
            after = system.step(state, noise)
            return system.kick(after, rate * self.dt) if self.forces else after

        # The field is out of reach. Half a push on each side of the step is of second order (Strang splitting).
        def split(push: jax.Array) -> jax.Array:
            return system.kick(system.step(system.kick(state, push / 2), noise), push / 2)

        after = split(rate * self.dt)
        return split(rate * self.dt + jnp.where(held, level - system.observe(after), 0)) if self.rounds else after
