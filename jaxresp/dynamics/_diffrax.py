"""One fixed step of a diffrax solver, driven by our own noise."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import optimistix

from ..errors import InputError
from ._solvers import TimedField
from ._system import split_increment

Shock = Callable[[Any, jax.Array, jax.Array], jax.Array]  # the time, the state and the increments
# What a solver may ask of the Brownian path, and each part's variance in units of dt.
AREAS = {
    diffrax.BrownianIncrement: (1,),
    diffrax.SpaceTimeLevyArea: (1, 1 / 12),
    diffrax.SpaceTimeTimeLevyArea: (1, 1 / 12, 1 / 720),
}
IMPLICIT_EXPLICIT = diffrax.KenCarp3 | diffrax.KenCarp4 | diffrax.KenCarp5 | diffrax.Sil3
STOCHASTIC = diffrax.AbstractSRK | diffrax.EulerHeun | diffrax.ItoMilstein | diffrax.StratonovichMilstein
SEVERAL_VECTORS = diffrax.LeapfrogMidpoint | diffrax.ReversibleHeun | diffrax.SemiImplicitEuler


class _Increment(diffrax.AbstractPath):
    """A path of which one step is known."""

    area: Any
    t0: float = 0.0
    t1: float = 1.0

    def evaluate(self, t0: Any, t1: Any = None, left: bool = True, use_levy: bool = False) -> Any:
        return self.area if use_levy else self.area.W


class FixedSolver(NamedTuple):
    """A diffrax solver, set up for steps that can be differentiated in both modes."""

    method: diffrax.AbstractSolver
    halvings: int  # `HalfSolver` takes two half steps, and each needs its own noise
    additive: bool

    @classmethod
    def of(cls, solver: diffrax.AbstractSolver, *, noisy: bool, additive: bool = True) -> Self:
        method, halvings = checked_method(solver, noisy)
        name = type(method).__name__
        if not additive:
            if not isinstance(method, diffrax.AbstractItoSolver | diffrax.AbstractStratonovichSolver):
                raise InputError(f"{name} is not known to converge under state-dependent noise. Try Heun or Euler.")
            if isinstance(method, diffrax.ShARK | diffrax.SRA1 | diffrax.SEA):
                raise InputError(f"{name} is for additive noise only. Try diffrax.GeneralShARK().")
        changes: dict[str, object] = {}
        if isinstance(method, diffrax.AbstractRungeKutta):
            changes["scan_kind"] = "bounded"
        elif isinstance(method, diffrax.AbstractSRK):
            changes["scan_kind"] = "lax"
        return cls(dataclasses.replace(method, **changes), halvings, additive)

    @property
    def draws_per_source(self) -> int:
        return len(AREAS[self._area]) * 2**self.halvings

    def ode_step(self, field: TimedField, state: jax.Array, dt: float) -> jax.Array:
        length = dt / 2**self.halvings
        for index in range(2**self.halvings):
            state = self._step(ode_terms(self.method, field), state, index * length, length)
        return state

    def sde_step(self, drift: TimedField, shock: Shock, state: jax.Array, dt: float, noise: jax.Array) -> jax.Array:
        shares, pieces, length = AREAS[self._area], [noise], dt / 2**self.halvings
        for _ in range(self.halvings):
            pieces = [half for piece in pieces for half in split_increment(piece)]
        zeros = jnp.zeros(len(pieces[0]) // len(shares), state.dtype)
        matrix = lambda t, x: jax.jacfwd(shock, 2)(t, x, zeros)

        def solver_drift(t: jax.Array, x: jax.Array, _: None) -> jax.Array:
            if self.additive or isinstance(self.method, diffrax.AbstractItoSolver):
                return drift(t, x)
            # This solver converges to the Stratonovich solution, so it is given the drift whose solution is Ito's.
            return drift(t, x) - jnp.einsum("ijk,kj->i", jax.jacfwd(matrix, 1)(t, x), matrix(t, x)) / 2

        for index, piece in enumerate(pieces):
            parts = zip(shares, jnp.split(piece, len(shares)), strict=True)
            path = _Increment(self._area(length, *((share * length) ** 0.5 * part for share, part in parts)))
            terms = diffrax.ODETerm(solver_drift), diffrax.ControlTerm(lambda t, x, _: matrix(t, x), path)  # type: ignore
            # The noise is the explicit part of an implicit-explicit method.
            terms = terms[::-1] if isinstance(self.method, IMPLICIT_EXPLICIT) else terms
            state = self._step(diffrax.MultiTerm(*terms), state, index * length, length)
        return state

    @property
    def _area(self) -> Any:
        needed = self.method.minimal_levy_area if isinstance(self.method, diffrax.AbstractSRK) else object
        return next(area for area in AREAS if issubclass(area, needed))

    def _step(self, terms: diffrax.AbstractTerm, state: jax.Array, begin: float, dt: float) -> jax.Array:
        method, span = self.method, (jnp.asarray(begin, state.dtype), jnp.asarray(begin + dt, state.dtype))
        if isinstance(method, diffrax.AbstractImplicitSolver) and not isinstance(method.root_finder.rtol, float):
            tolerance = float(jnp.finfo(state.dtype).eps ** (2 / 3))
            method = dataclasses.replace(method, root_finder=optimistix.Newton(rtol=tolerance, atol=tolerance))
        memory = method.init(terms, *span, state, None)
        after, _, _, _, result = method.step(terms, *span, state, None, memory, False)
        # An implicit step that did not converge must not pass for a number.
        return after + jnp.where(eqx.tree_equal(result, diffrax.RESULTS.successful), 0, jnp.nan)


def checked_method(solver: object, noisy: bool) -> tuple[diffrax.AbstractSolver, int]:
    """The solver within any `HalfSolver`s, and how many of those there are."""
    if not isinstance(solver, diffrax.AbstractSolver):
        raise InputError(f"solver must be a diffrax solver, such as diffrax.Tsit5(), not {solver!r}.")
    if isinstance(solver, diffrax.HalfSolver):
        method, halvings = checked_method(solver.solver, noisy)
        return method, halvings + 1
    name = type(solver).__name__
    if isinstance(solver, diffrax.AbstractWrappedSolver):
        raise InputError(f"{name} may take steps of its own, which jaxresp cannot follow. Pass the solver within it.")
    if isinstance(solver, SEVERAL_VECTORS):
        raise InputError(f"{name} needs more than one state vector. Choose a one-step solver such as Heun.")
    if isinstance(solver, diffrax.AbstractFosterLangevinSRK):
        raise InputError(f"{name} needs diffrax's own Langevin terms. For a drift and a diffusion, try ShARK.")
    if isinstance(solver, STOCHASTIC) and not noisy:
        raise InputError(f"{name} is for equations with noise. For an ODE, try diffrax.Tsit5().")
    return solver, 0


def ode_terms(method: diffrax.AbstractSolver, field: TimedField) -> diffrax.AbstractTerm:
    """An implicit-explicit method takes the whole field as its implicit part."""
    term = diffrax.ODETerm(lambda t, x, _: field(t, x))  # type: ignore
    if isinstance(method, IMPLICIT_EXPLICIT):
        return diffrax.MultiTerm(diffrax.ODETerm(lambda t, x, _: jnp.zeros_like(x)), term)
    return term
