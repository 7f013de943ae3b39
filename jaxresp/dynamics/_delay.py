"""Delay differential equations, by the method of steps."""

import copy
import itertools
import math
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .. import arguments
from ..errors import InputError
from ._solvers import timed_rk4
from ._user import AbstractUserSystem, Function, Variables

MOST_STEPS = 10**5
# The state at the start, the middle and the end of a step. A kick parts one step's end from the next one's start.
NODES = 3


class DDE(AbstractUserSystem):
    """`dx/dt = field(x, past)`, where `past[k]` is the state `delays[k]` ago. Before time 0 the state is `x0`.

    The solver is the classical Runge-Kutta step, with a parabola through each earlier step as its history. A step is
    split wherever a delayed time crosses the grid, so the jump that a kick leaves is never interpolated across. The
    order is 4 if the delays are multiples of `dt`. Otherwise it is 3, and 2 after a kick.

    Args:
        field: A function of one state and of its past. For an array, `past` is an array `[delay, ...]`, and for any
            other pytree a tuple of states.
        x0: The initial state: any pytree of real or complex arrays.
        delays: One or more constant delays, each at least `dt`.
        dt: The solver's fixed step.
        timed: The field is `field(t, x, past)`.
        period: The time after which it repeats, if it does.
        names: The variables' names.
    """

    field: Function
    variables: Variables
    lags: tuple[float, ...] = eqx.field(static=True)  # the delays, in steps
    halved: bool = eqx.field(static=True)
    continuous: ClassVar[bool] = True

    def __init__(
        self,
        field: Function,
        x0: PyTree,
        *,
        delays: float | Iterable[float],
        dt: float,
        timed: bool = False,
        period: float | None = None,
        names: Iterable[str] | None = None,
    ) -> None:
        self.variables, self.halved = Variables(x0, names, dt, timed, period), False
        self.lags = _checked_lags(delays, self.dt)
        self.field = self.variables.check("field", field, self._past(np.zeros((len(self.lags), len(self.names)))))
        self.variables.check_period(self)

    @property
    def present_size(self) -> int:
        """The state is this many numbers, and then a record of each earlier step, the newest first."""
        return len(self.names) + 2 * (self.timing is not None)

    @property
    def record_size(self) -> int:
        return NODES * len(self.names)

    @property
    def ages(self) -> list[int]:
        """The records that a step reads."""
        return sorted({whole(lag) - 1 for lag in self.lags for whole in (math.floor, math.ceil)})

    def lift(self, visible: Any) -> Any:
        xp = visible.__array_namespace__()
        history = xp.tile(visible, (1, NODES * (self.ages[-1] + 1)))
        return xp.concatenate([AbstractUserSystem.lift(self, visible), history], axis=1)

    def advance(self, present: jax.Array, *records: jax.Array) -> jax.Array:
        """The next present followed by this step's record, from the records of the `ages`."""
        time, visible = self.variables.split(present)
        nodes = {age: record.reshape(NODES, -1) for age, record in zip(self.ages, records, strict=True)}
        edges: list[float] = sorted(
            {0.0, 1.0, *(round(lag % 1, 9) for lag in self.lags), *([0.5] if self.halved else [])}
        )
        start = middle = visible
        for begin, end in itertools.pairwise(edges):
            ages = [math.floor(lag - (begin + end) / 2) for lag in self.lags]

            def field(offset: Any, visible: jax.Array, begin: float = begin, ages: list[int] = ages) -> jax.Array:
                share = begin + offset / self.dt
                past = [_parabola(nodes[age], share - lag + age + 1) for lag, age in zip(self.lags, ages, strict=True)]
                now = time + share * self.dt
                return self.variables.vector("field", self.field, now, visible, self._past(jnp.stack(past)))

            within = timed_rk4(field, visible, (end - begin) * self.dt)
            visible = within(1)
            if begin < 0.5 <= end:
                middle = within((0.5 - begin) / (end - begin))
        return jnp.concatenate([self.variables.joined(present, visible, self.dt), start, middle, visible])

    def step(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        state = jnp.asarray(state)
        history = state[self.present_size :].reshape(-1, self.record_size)
        head = self.advance(state[: self.present_size], *(history[age] for age in self.ages))
        return jnp.concatenate([head, history[:-1].ravel()])

    def right_hand_side(self, state: jax.Array, noise: jax.Array, time: jax.Array) -> jax.Array:
        past = jnp.stack([state[-len(self.names) :]] * len(self.lags))
        return self.variables.vector("field", self.field, time, self.observe(state), self._past(past))

    def refined(self) -> Self:
        other = copy.copy(self)
        object.__setattr__(other, "halved", True)
        return other

    def _past(self, rows: Any) -> PyTree:
        return self.unflatten(rows) if self.state_format.is_array else tuple(map(self.unflatten, rows))


def _parabola(nodes: jax.Array, share: float) -> jax.Array:
    """Lagrange's interpolation through the values at 0, 1/2 and 1."""
    weights = (1 - share) * (1 - 2 * share), 4 * share * (1 - share), share * (2 * share - 1)
    terms = [weight * nodes[at] for at, weight in enumerate(weights) if abs(weight) > 1e-8]
    return sum(terms[1:], terms[0])


def _checked_lags(delays: float | Iterable[float], dt: float) -> tuple[float, ...]:
    try:
        lags = np.array(delays, float, ndmin=1) / dt
    except (TypeError, ValueError):
        raise InputError(f"delays must be plain numbers, which cannot be traced, not {delays!r}.") from None
    if lags.ndim != 1 or not len(lags):
        raise InputError(f"delays must be one or more numbers, not {delays!r}.")
    for lag in lags:
        arguments.positive("Each delay", lag * dt)
    lags = np.where(np.abs(lags - lags.round()) < 1e-6 * lags, lags.round(), lags)
    if lags.min() < 1:
        raise InputError(f"The delay {lags.min() * dt:g} is shorter than the step, dt={dt:g}. Take a smaller dt.")
    if lags.max() > MOST_STEPS:
        raise InputError(f"The delay {lags.max() * dt:g} spans over {MOST_STEPS:,} steps. Take a larger dt.")
    return tuple(lags.tolist())
