"""A system whose parameters hide in closures, rewritten with those parameters as its own first leaves."""

from collections.abc import Callable
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from ..dynamics import AbstractSystem, Clock, NoiseKind
from ..ensemble import named_values
from ..internals import hoist

Observable = Callable[[PyTree], PyTree]
Pure = Callable[..., Array]  # takes the parameters first


class _Contract(NamedTuple):
    """All of a system's contract that holds no number."""

    names: tuple[str, ...]
    dt: float
    noise_size: int
    noise_kind: NoiseKind
    timing: Clock | None
    continuous: bool
    solver_tolerance: float

    @classmethod
    def of(cls, system: AbstractSystem) -> Self:
        return cls(*(getattr(system, name) for name in cls._fields))


class _Program(NamedTuple):
    step: Pure
    right_hand_side: Pure
    observe: Pure
    effects: Pure
    refined: Callable[[PyTree], "Staged | None"] = lambda _: None


class Staged(AbstractSystem):
    """A system together with its observable. `unflatten` gives the effects, so its own observable is `unchanged`."""

    parameters: PyTree
    first_states: Float[Array, "n state"]
    program: _Program = eqx.field(static=True)
    contract: _Contract = eqx.field(static=True)

    names = property(lambda self: self.contract.names)
    dt = property(lambda self: self.contract.dt)
    noise_size = property(lambda self: self.contract.noise_size)
    noise_kind = property(lambda self: self.contract.noise_kind)
    timing = property(lambda self: self.contract.timing)
    continuous = property(lambda self: self.contract.continuous)  # pyright: ignore[reportAssignmentType]
    solver_tolerance = property(lambda self: self.contract.solver_tolerance)
    origins = property(lambda self: self.first_states)

    @classmethod
    def hoisted(cls, system: AbstractSystem, observable: Observable) -> Self:
        """The parameters are a list of all the arrays and tracers that the functions use."""
        sizes = (system.origins.shape[1],), (system.noise_size,), (), (len(system.names),)
        state, noise, time, visible = (jax.ShapeDtypeStruct(size, jnp.result_type(float)) for size in sizes)
        found: dict[int, Array] = {}

        def pure(function: Pure, *examples: jax.ShapeDtypeStruct) -> Pure:
            replay, captured = hoist(lambda *inputs: function(*inputs), *examples)
            found.update((id(array), array) for array in captured)
            order = {key: place for place, key in enumerate(found)}
            places = [order[id(array)] for array in captured]
            return lambda arrays, *inputs: replay([arrays[place] for place in places], *inputs)

        program = _Program(
            pure(system.step, state, noise),
            pure(system.right_hand_side, state, noise, time),
            pure(lambda state: _observe(system, state), state),
            pure(lambda visible: _effects(system, observable, visible), visible),
        )
        return cls(list(map(jnp.asarray, found.values())), system.origins, program, _Contract.of(system))

    @classmethod
    def built(cls, build: Callable[[PyTree], AbstractSystem], parameters: PyTree, observable: Observable) -> Self:
        """The systems that `build` makes of a pytree of parameters."""
        system = build(parameters)
        finer = lambda parameters: build(parameters).refined()
        program = _Program(
            lambda parameters, *inputs: build(parameters).step(*inputs),
            lambda parameters, *inputs: build(parameters).right_hand_side(*inputs),
            lambda parameters, state: _observe(build(parameters), state),
            lambda _, visible: _effects(system, observable, visible),
            lambda parameters: finer(parameters) and cls.built(finer, parameters, observable),  # type: ignore
        )
        return cls(parameters, system.origins, program, _Contract.of(system))

    def step(self, state: Array, noise: Array) -> Array:
        return self.program.step(self.parameters, state, noise)

    def right_hand_side(self, state: Array, noise: Array, time: Array) -> PyTree:
        return self.program.right_hand_side(self.parameters, state, noise, time)

    def observe(self, state: Array) -> Array:
        return self.program.observe(self.parameters, state)

    def unflatten(self, values: Array) -> Array:
        return self.program.effects(self.parameters, values)

    def refined(self) -> "Staged | None":
        return self.program.refined(self.parameters)


def unchanged(effects: Array) -> Array:
    return effects


def _observe(system: AbstractSystem, state: Array) -> Array:
    return jnp.asarray(system.scaling.undo(system.observe(state)), state.dtype)


def _effects(system: AbstractSystem, observable: Observable, visible: Array) -> Array:
    return named_values(observable(system.unflatten(visible)))[1]
