"""The time of a system that depends on it, kept in its state."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np

# A time within this share of a step of the grid is on it.
SNAP = 1e-4


@dataclasses.dataclass(frozen=True)
class Clock:
    """Two elements of the state, from `place` on: the whole steps since time 0, and the part of a step left over.

    Counting steps keeps the time exact where adding `dt` again and again would not. With a `period` the count wraps.
    """

    place: int
    dt: float
    period: float | None = None

    @property
    def elements(self) -> slice:
        return slice(self.place, self.place + 2)

    @property
    def cycle(self) -> float | None:
        """The period in steps."""
        if self.period is None:
            return None
        steps = self.period / self.dt
        return round(steps) if math.isclose(steps, round(steps), rel_tol=1e-7) else steps

    def time(self, state: jax.Array) -> jax.Array:
        return (state[self.place] + state[self.place + 1]) * self.dt

    def ticked(self, state: jax.Array, steps: float = 1) -> jax.Array:
        """The clock's two elements, at most one step later."""
        whole, part = state[self.place], state[self.place + 1]
        if steps == 1 and (self.cycle is None or isinstance(self.cycle, int)):
            return jnp.stack(
                [whole + 1 if self.cycle is None else jnp.where(whole + 1 < self.cycle, whole + 1, 0), part]
            )
        part = part + steps
        if self.cycle is not None:
            over = whole + part >= self.cycle
            whole, part = whole - over * math.floor(self.cycle), part - over * (self.cycle % 1)
        return jnp.stack([whole + jnp.floor(part), part - jnp.floor(part)])

    def reading(self, time: jax.Array | float, steps_before: jax.Array | int = 0) -> jax.Array:
        """`[2, ...]`: the clock's elements, a whole number of steps before `time`."""
        steps = jnp.asarray(time / self.dt, float)
        whole = jnp.floor(steps + SNAP + 4 * jnp.finfo(steps.dtype).eps * jnp.abs(steps))
        part = jnp.where(steps - whole < SNAP, steps - jax.lax.stop_gradient(steps), steps - whole)
        whole = whole - jnp.asarray(steps_before, float)
        if isinstance(self.cycle, int):
            whole = whole % self.cycle
        elif self.cycle is not None:
            steps = (whole + part) % self.cycle
            whole, part = jnp.floor(steps), steps % 1
        return jnp.stack(jnp.broadcast_arrays(whole, part))

    def set(self, states: jax.Array, time: jax.Array | float, steps_before: jax.Array | int = 0) -> jax.Array:
        """`[state, path]`, with their clocks set."""
        return jnp.asarray(states).at[self.elements].set(self.reading(time, steps_before).reshape(2, -1))


def free_elements(size: int, clock: Clock | None) -> np.ndarray:
    """`[state]`: False for the clock, which no perturbation may move."""
    free = np.ones(size, bool)
    if clock is not None:
        free[clock.elements] = False
    return free
