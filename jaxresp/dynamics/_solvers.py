"""One step of the built-in solvers."""

from collections.abc import Callable

import jax

Field = Callable[[jax.Array], jax.Array]
TimedField = Callable[[jax.Array | float, jax.Array], jax.Array]  # takes the time since the step began


def rk4(field: Field, state: jax.Array, dt: float) -> jax.Array:
    """The classical Runge-Kutta step: order 4, for four evaluations of the field."""
    return timed_rk4(lambda _, state: field(state), state, dt)(1)


def timed_rk4(field: TimedField, state: jax.Array, dt: float) -> Callable[[float], jax.Array]:
    """The state at any share of a classical Runge-Kutta step: order 4 at its end, and 3 within it.

    The continuous extension has the weights `s - 3s^2/2 + 2s^3/3`, `s^2 - 2s^3/3` twice, and `-s^2/2 + 2s^3/3`.
    """
    first = field(0.0, state)
    second = field(dt / 2, state + dt / 2 * first)
    third = field(dt / 2, state + dt / 2 * second)
    fourth = field(dt, state + dt * third)

    def at(share: float) -> jax.Array:
        if share == 1:
            return state + dt / 6 * (first + fourth + 2 * (second + third))
        middle, last = share**2 - 2 * share**3 / 3, 2 * share**3 / 3 - share**2 / 2
        return state + dt * ((share - 2 * middle - last) * first + middle * (second + third) + last * fourth)

    return at


def heun(drift: Field, state: jax.Array, dt: float, shock: jax.Array) -> jax.Array:
    """The stochastic Heun step, where `shock` is the diffusion at `state` times the Brownian increment.

    Holding the diffusion at the start of the step makes it converge to the Ito solution. The weak order is 2
    for additive noise, and 1 otherwise.
    """
    return timed_heun(lambda _, state: drift(state), state, dt, shock)


def timed_heun(drift: TimedField, state: jax.Array, dt: float, shock: jax.Array) -> jax.Array:
    first, shocked = drift(0.0, state), state + shock
    return shocked + dt / 2 * (first + drift(dt, shocked + dt * first))
