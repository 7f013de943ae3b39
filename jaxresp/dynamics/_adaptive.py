"""Adaptive steps of a diffrax solver from one row to the next, with derivatives from the variational equation.

Differentiating the solver's own steps would be wrong twice. They are sized for the state alone, so near a fixed point
they are far too long for a tangent; and the rejected steps of an implicit solver are not finite.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree

from .. import arguments
from ..errors import InputError
from ..internals import hoist
from ._diffrax import FixedSolver, checked_method, ode_terms
from ._solvers import TimedField

IMPLICIT_RTOL = 1e-5
MOST_STEPS = 2**14  # in one row
# The error estimate itself is rounded, so a tolerance below this many units of rounding cannot be met.
FINEST = 32

PureField = Callable[..., jax.Array]  # takes the time, the state, and then each parameter


class AdaptiveSolver(NamedTuple):
    method: diffrax.AbstractSolver
    rtol: float
    atol: float | None
    forward_only: bool = False

    def ode_step(self, field: TimedField, state: jax.Array, dt: float) -> jax.Array:
        """NaN if the solver fails, or needs more than `MOST_STEPS`."""
        pure, parameters = hoist(field, jnp.zeros((), state.dtype), state)
        solve = self._differentiable(lambda time, state, *parameters: pure(list(parameters), time, state), dt)
        return solve(state, *parameters)

    def _differentiable(self, field: PureField, dt: float) -> Callable[..., jax.Array]:
        solve = jax.custom_jvp(lambda state, *parameters: self._solve(field, dt, state, parameters))

        def rule(primals: tuple[jax.Array, ...], tangents: tuple[Any, ...]) -> tuple[jax.Array, jax.Array]:
            moved = [at for at, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero)]
            direction, unravel = ravel_pytree([tangents[at] for at in moved])

            def along(direction: jax.Array) -> jax.Array:
                return self._tangent(field, dt, primals, dict(zip(moved, unravel(direction), strict=True)))

            if self.forward_only:
                return solve(*primals), along(direction)
            # Step sizes depend on the tangent, so only a whole Jacobian is linear in it, as reverse mode needs.
            jacobian = jax.vmap(along)(jnp.eye(len(direction), dtype=direction.dtype))
            return solve(*primals), jnp.matmul(direction, jacobian, precision="highest")

        solve.defjvp(rule, symbolic_zeros=True)
        return solve

    def _tangent(
        self, field: PureField, dt: float, primals: tuple[jax.Array, ...], tangents: dict[int, jax.Array]
    ) -> jax.Array:
        """Solve for the state and its tangent together, the tangent scaled so that one tolerance suits both."""
        relative = jnp.stack([_largest(tangent, 0) / _largest(primals[at]) for at, tangent in tangents.items()]).max()
        scale, count = jnp.where(relative > 0, relative, 1), len(primals) - 1
        first = tangents.get(0, jnp.zeros_like(primals[0])) / scale
        moved = [at - 1 for at in tangents if at]

        def variational(time: jax.Array, both: jax.Array, *numbers: jax.Array) -> jax.Array:
            def varied(state: jax.Array, *own: jax.Array) -> jax.Array:
                replaced = dict(enumerate(numbers[:count])) | dict(zip(moved, own, strict=True))
                return field(time, state, *replaced.values())

            state, tangent = jnp.split(both, 2)
            return jnp.concatenate(
                jax.jvp(varied, (state, *(numbers[at] for at in moved)), (tangent, *numbers[count:]))
            )

        numbers = *primals[1:], *(tangents[at + 1] / scale for at in moved)
        both = self._differentiable(variational, dt)(jnp.concatenate([primals[0], first]), *numbers)
        return scale * both[len(first) :]

    def _solve(self, field: PureField, dt: float, state: jax.Array, parameters: tuple[jax.Array, ...]) -> jax.Array:
        rtol, finite = max(self.rtol, FINEST * float(jnp.finfo(state.dtype).eps)), jnp.isfinite(state).all()
        state = jnp.where(finite, state, 0)
        atol = 1e-3 * rtol * _largest(state) if self.atol is None else self.atol
        solution = diffrax.diffeqsolve(
            ode_terms(self.method, lambda time, state: field(jnp.asarray(time, state.dtype), state, *parameters)),
            self.method,
            0.0,
            jnp.where(finite, dt, 0.0),  # a path that has failed must not cost every later row its most steps
            dt,
            state,
            stepsize_controller=diffrax.PIDController(rtol, atol),  # type: ignore
            adjoint=diffrax.ForwardMode(),
            max_steps=MOST_STEPS,
            throw=False,
        )
        solved = finite & eqx.tree_equal(solution.result, diffrax.RESULTS.successful)
        return jnp.where(solved, solution.ys[0], jnp.nan)  # type: ignore


def ode_solver(solver: object, rtol: float | None, atol: float | None) -> FixedSolver | AdaptiveSolver:
    solver = diffrax.Tsit5() if solver is None else solver
    method = checked_method(solver, noisy=False)[0]
    assert isinstance(solver, diffrax.AbstractSolver)
    stiff = isinstance(solver, diffrax.AbstractImplicitSolver) and isinstance(method, diffrax.AbstractRungeKutta)
    if rtol is None and not stiff:
        if atol is not None:
            raise InputError("atol is for adaptive steps. Pass rtol= as well.")
        return FixedSolver.of(solver, noisy=False)
    if not isinstance(solver, diffrax.AbstractAdaptiveSolver):
        raise InputError(
            f"{type(solver).__name__} has no error estimate, so it cannot meet rtol. Try diffrax.Tsit5(), or "
            "diffrax.Kvaerno5() for a stiff equation."
        )
    return AdaptiveSolver(
        solver,
        IMPLICIT_RTOL if rtol is None else arguments.fraction("rtol", rtol),
        None if atol is None else arguments.positive("atol", atol),
    )


def _largest(array: jax.Array, otherwise: float = 1) -> jax.Array:
    largest = jnp.abs(lax.stop_gradient(array)).max(initial=0)
    return jnp.where(largest > 0, largest, otherwise)
