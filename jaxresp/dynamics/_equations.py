"""A user's own equations as systems.

In each, `x0` may be any pytree of real or complex arrays, and the functions take and return that structure. A function
may be an Equinox module, whose floats and arrays are then parameters.
"""

import copy
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import PyTree

from ..errors import InputError
from ._solvers import timed_heun, timed_rk4
from ._system import AbstractDifferentialEquation, AbstractSystem, NoiseKind
from ._user import AbstractUserSystem, Function, Variables, checked_strength

if TYPE_CHECKING:  # half a second of imports, which only a user of `solver=` has already paid
    import diffrax

    from ._adaptive import AdaptiveSolver
    from ._diffrax import FixedSolver


class Map(AbstractUserSystem):
    """`x' = step(x) + noise * normal`.

    Args:
        step: A function of one state.
        x0: The initial state: any pytree of real or complex arrays.
        dt: The time that one step stands for.
        noise: The standard deviation: a number, an array or pytree like `x0`, a matrix `[variable, source]` that mixes
            independent draws, or a function of the state that returns one of these.
        keyed: The step is `step(x, key)`, and draws its own noise.
        timed: The functions take the time first, as in `step(t, x)`.
        period: The time after which they repeat, if they do.
        names: The variables' names.
    """

    rule: Function
    variables: Variables
    noise: Any
    sources: int = eqx.field(static=True)
    keyed: bool = eqx.field(static=True)

    def __init__(
        self,
        step: Function,
        x0: PyTree,
        *,
        dt: float = 1.0,
        noise: Any = None,
        keyed: bool = False,
        timed: bool = False,
        period: float | None = None,
        names: Iterable[str] | None = None,
    ) -> None:
        if keyed and noise is not None:
            raise InputError("A step with keyed=True draws its own noise. Leave out noise=, and add it in the step.")
        self.variables, self.keyed = Variables(x0, names, dt, timed, period), bool(keyed)
        self.rule = self.variables.check("step", step, *([jax.eval_shape(_key, jnp.zeros(2))] if keyed else []))
        self.noise = None if noise is None else checked_strength("noise", noise)
        self.sources = 0 if noise is None else self.variables.sources("noise", self.noise)
        self.variables.check_period(self)

    @property
    def noise_size(self) -> int:
        return 2 if self.keyed else self.sources

    @property
    def noise_kind(self) -> NoiseKind:
        return NoiseKind.BITS if self.keyed else NoiseKind.NORMAL

    def right_hand_side(self, state: jax.Array, noise: jax.Array, time: jax.Array) -> jax.Array:
        visible = self.observe(state)
        after = self.variables.vector("step", self.rule, time, visible, *([_key(noise)] if self.keyed else []))
        return after + self.variables.shock("noise", self.noise, time, visible, noise) if self.sources else after

    def step(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        state = jnp.asarray(state)
        return self.variables.joined(state, self.right_hand_side(state, noise, self.variables.split(state)[0]), self.dt)


class ODE(AbstractUserSystem, AbstractDifferentialEquation):
    """`dx/dt = field(x)`.

    Args:
        field: A function of one state.
        x0: The initial state: any pytree of real or complex arrays.
        dt: The time between rows, and the solver's step unless that is adaptive.
        solver: A diffrax solver. The default is a tuned fourth-order Runge-Kutta step, or `Tsit5` with `rtol`.
        rtol: Take adaptive steps between rows, to this relative tolerance. An implicit Runge-Kutta solver always
            does, by default to 1e-5.
        atol: Their absolute tolerance. By default, `rtol` times a thousandth of the largest variable.
        timed: The field is `field(t, x)`.
        period: The time after which it repeats, if it does.
        names: The variables' names.
    """

    field: Function
    variables: Variables
    solver: "FixedSolver | AdaptiveSolver | None" = eqx.field(static=True)

    def __init__(
        self,
        field: Function,
        x0: PyTree,
        *,
        dt: float,
        solver: "diffrax.AbstractSolver | None" = None,
        rtol: float | None = None,
        atol: float | None = None,
        timed: bool = False,
        period: float | None = None,
        names: Iterable[str] | None = None,
    ) -> None:
        self.variables = Variables(x0, names, dt, timed, period)
        self.field = self.variables.check("field", field)
        self.solver = None
        if (solver, rtol, atol) != (None, None, None):
            from ._adaptive import ode_solver

            self.solver = ode_solver(solver, rtol, atol)
        self.variables.check_period(self)

    def right_hand_side(self, state: jax.Array, noise: jax.Array | None, time: jax.Array) -> jax.Array:
        return self.variables.vector("field", self.field, time, self.observe(state))

    def step_by(self, state: jax.Array, noise: jax.Array, dt: float) -> jax.Array:
        time, visible = self.variables.split(state := jnp.asarray(state))
        field = lambda offset, visible: self.right_hand_side(visible, None, time + offset)
        after = timed_rk4(field, visible, dt)(1) if self.solver is None else self.solver.ode_step(field, visible, dt)
        return self.variables.joined(state, after, dt)

    @property
    def solver_tolerance(self) -> float:
        return getattr(self.solver, "rtol", math.inf)

    def refined(self) -> AbstractSystem | None:
        return AbstractDifferentialEquation.refined(self) if self.solver_tolerance == math.inf else None

    def for_tangents(self) -> Self:
        if self.solver_tolerance == math.inf:
            return self
        other = copy.copy(self)
        object.__setattr__(other, "solver", self.solver._replace(forward_only=True))  # type: ignore
        return other


class SDE(AbstractUserSystem, AbstractDifferentialEquation):
    """`dx = drift(x) dt + diffusion dW`, read as Ito whatever the solver.

    Args:
        drift: A function of one state.
        diffusion: A number, an array or pytree like `x0`, a matrix `[variable, source]`, or a function of the state
            that returns one of these. Unless it is a matrix, each variable has a Brownian motion of its own.
        x0: The initial state: any pytree of real or complex arrays.
        dt: The solver's fixed step.
        solver: A diffrax solver. The default is a tuned stochastic Heun step.
        timed: The functions take the time first, as in `drift(t, x)`.
        period: The time after which they repeat, if they do.
        names: The variables' names.
    """

    drift: Function
    diffusion: Any
    variables: Variables
    solver: "FixedSolver | None" = eqx.field(static=True)
    sources: int = eqx.field(static=True)

    def __init__(
        self,
        drift: Function,
        diffusion: Any,
        x0: PyTree,
        *,
        dt: float,
        solver: "diffrax.AbstractSolver | None" = None,
        timed: bool = False,
        period: float | None = None,
        names: Iterable[str] | None = None,
    ) -> None:
        self.variables = Variables(x0, names, dt, timed, period)
        self.drift = self.variables.check("drift", drift)
        self.diffusion = checked_strength("diffusion", diffusion)
        self.sources = self.variables.sources("diffusion", self.diffusion)
        self.solver = None
        if solver is not None:
            from ._diffrax import FixedSolver

            self.solver = FixedSolver.of(solver, noisy=True, additive=not callable(diffusion))
        self.variables.check_period(self)

    @property
    def noise_size(self) -> int:
        return self.sources * (1 if self.solver is None else self.solver.draws_per_source)

    def right_hand_side(self, state: jax.Array, noise: jax.Array, time: jax.Array) -> tuple[jax.Array, jax.Array]:
        visible = self.observe(state)
        return (
            self.variables.vector("drift", self.drift, time, visible),
            self.variables.shock("diffusion", self.diffusion, time, visible, noise[: self.sources]),
        )

    def step_by(self, state: jax.Array, noise: jax.Array, dt: float) -> jax.Array:
        time, visible = self.variables.split(state := jnp.asarray(state))
        drift = lambda offset, x: self.variables.vector("drift", self.drift, time + offset, x)
        shock = lambda offset, x, *draws: self.variables.shock("diffusion", self.diffusion, time + offset, x, *draws)
        if self.solver is None:  # the middle of the step keeps the second order for a noise that varies in time
            after = timed_heun(drift, visible, dt, shock(dt / 2, visible, noise, dt**0.5))
        else:
            after = self.solver.sde_step(drift, shock, visible, dt, noise)
        return self.variables.joined(state, after, dt)


def _key(noise: jax.Array) -> jax.Array:
    bits = lax.bitcast_convert_type(lax.stop_gradient(noise).astype(jnp.float32), jnp.uint32)
    return jax.random.wrap_key_data(bits, impl="threefry2x32")
