"""A system and what is observed of it, split into numbers and structure so that kernels are compiled once."""

import contextlib
import dataclasses
import functools
import hashlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .. import internals, parallel
from ..dynamics import ODE, AbstractDifferentialEquation, AbstractSystem, NoiseKind, free_elements
from ..errors import InputError
from ..internals import Identity, Smoothness, Source
from ._observable import named_values
from ._tracing import is_traced

PROBED_STEPS = 64
UNTRACEABLE = jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError


class Traits(NamedTuple):
    """What the code of a model is like."""

    cost: int = 0  # roughly, the arithmetic operations in one step of one path
    effort: int = 0  # the same, with slow operations counted by their time
    in_state: Smoothness = Smoothness.SMOOTH  # of the step and the effects, for tangents
    in_all: Smoothness = Smoothness.SMOOTH  # of those and the condition, in the parameters as well, for gradients
    halvable: bool = False  # the length of its step can be data


@dataclasses.dataclass(frozen=True)
class _Structure:
    """All that a compiled kernel depends on, besides the shapes of its arguments."""

    # How to rebuild the system from its numbers. Kernels are told apart by what the code computes, and not by which
    # objects it is: a function may read a global that has changed, and a new lambda may be the same as the last.
    tree: Any = dataclasses.field(compare=False)
    fixed: tuple[object, ...] = dataclasses.field(compare=False)  # the leaves that are not numbers
    identity: Identity | None = None  # None under a transformation, where nothing is compiled or stored
    contract: tuple[object, ...] = ()
    solver: object = None
    effects: tuple[str, ...] = ()
    traits: Traits = Traits()  # noqa: RUF009
    weak_noise: bool = False
    plain: bool = False


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Model:
    numbers: list[jax.Array | None]
    structure: _Structure = dataclasses.field(metadata={"static": True})
    # Whether `Lanes.advance` takes each step in two halves. As data, it lets the same kernels show the step's error.
    halved: np.ndarray | jax.Array | None = None

    @classmethod
    def of(
        cls,
        system: AbstractSystem,
        observable: Callable[[PyTree], PyTree] | None = None,
        condition: Callable[[PyTree], jax.Array] | None = None,
        *,
        weak_noise: bool = True,
        widen: bool = False,
        also: PyTree = None,
    ) -> Self:
        """Stage a system.

        Args:
            observable: From the visible variables to a dict of the effects. By default, those variables.
            condition: From the visible variables to whether a start counts. By default, all do.
            weak_noise: Whether Brownian increments may be cheap ones, where nothing in the model jumps.
            widen: Raise JAX arrays among the parameters to the present precision.
            also: The other arguments of the call, which is traced if any of them is.
        """
        if not isinstance(system, AbstractSystem):
            raise InputError(
                f"Expected a system, not {type(system).__name__}. Wrap equations in jaxresp.Map, ODE, SDE or DDE, "
                "or fit one of jaxresp.surrogates to a record."
            )
        if jnp.iscomplexobj(system.origins):
            raise InputError("A subclass's state must be real. Map, ODE, SDE and DDE take a complex x0.")
        for name, function in (("observable", observable), ("condition", condition)):
            if function is not None and not callable(function):
                raise InputError(f"{name} must be a function of one state, not {function!r}.")
        leaves, tree = jax.tree.flatten((system, observable, condition))
        traced = internals.inside_jit() or is_traced(leaves, also)
        try:
            return cls._staged(tree, leaves, [_as_number(leaf, widen) for leaf in leaves], traced, weak_noise)
        except UNTRACEABLE:  # the code branches on a float, or hands an array to NumPy: those are constants, then
            numbers = [_as_number(leaf, widen) if isinstance(leaf, jax.Array) else None for leaf in leaves]
            return cls._staged(tree, leaves, numbers, traced, weak_noise)

    @classmethod
    def _staged(cls, tree: Any, leaves: list[object], numbers: list[Any], traced: bool, weak_noise: bool) -> Self:
        fixed = tuple(leaf if number is None else None for leaf, number in zip(leaves, numbers, strict=True))
        draft, effects = cls(numbers, _Structure(tree, fixed)), []

        def exercise(numbers: list[jax.Array | None], vector: jax.Array) -> tuple[jax.Array, ...]:
            model = cls(numbers, draft.structure)
            effects.extend(model._effect_names())
            return model._exercise(vector)

        system, whole = draft.system, jax.make_jaxpr(exercise)(numbers, draft._example())
        traced |= is_traced(whole.consts)
        structure = dataclasses.replace(
            draft.structure,
            identity=None if traced else internals.identify(whole),
            contract=(system.origins.shape, system.noise_size, system.noise_kind, system.timing, len(system.names)),
            solver=_adaptive(system),
            effects=tuple(effects),
            plain=internals.is_plain(),
        )
        avals = jax.tree.map(lambda number: jax.ShapeDtypeStruct(number.shape, number.dtype), tuple(numbers))
        traits = (_traits.__wrapped__ if traced else _traits)(structure, avals)
        weak_noise &= system.noise_kind is NoiseKind.MOMENTS and traits.in_all < Smoothness.DISCONTINUOUS
        structure = dataclasses.replace(structure, traits=traits, weak_noise=weak_noise)
        halved = np.asarray(False) if traits.halvable and parallel.on_cpu() and not traced else None
        return cls(jax.device_put(numbers, None if traced else parallel.home_device()), structure, halved)

    def refined(self) -> "Model | None":
        """The same model with half the solver's step, if it has one."""
        system, observable, condition = self._parts()
        if (finer := system.refined()) is None:
            return None
        also = self.numbers if self.traced else None
        return Model.of(finer, observable, condition, weak_noise=self.structure.weak_noise, also=also)

    def in_half_steps(self) -> "Model | None":
        """`refined`, for kernels that step through `Lanes.advance` alone. Where it can, it compiles nothing new."""
        return self.refined() if self.halved is None else dataclasses.replace(self, halved=np.asarray(True))

    def step_of(self, system: AbstractSystem) -> Callable[[jax.Array, jax.Array], jax.Array]:
        """The step of this model's system or of one of its draws, which is a half step if it is `halved`."""
        if self.halved is None:
            return system.step
        assert isinstance(system, AbstractDifferentialEquation)
        dt = jnp.where(self.halved, system.dt / 2, system.dt)
        return lambda state, noise: system.step_by(state, noise, dt)  # type: ignore

    def with_system(self, system: AbstractSystem) -> "Model":
        """Another system, with the same observable and condition."""
        return Model.of(system, *self._parts()[1:], also=self.numbers if self.traced else None)

    @property
    def traced(self) -> bool:
        return self.structure.identity is None

    @property
    def effects(self) -> tuple[str, ...]:
        return self.structure.effects

    @property
    def has_observable(self) -> bool:
        return self._parts()[1] is not None

    @property
    def traits(self) -> Traits:
        return self.structure.traits

    @property
    def cost(self) -> int:
        return self.traits.cost

    @property
    def smooth(self) -> bool:
        """Whether the step and the observable are certainly free of jumps, so that tangents give the response."""
        return self.traits.in_state <= Smoothness.KINKED

    @property
    def free(self) -> np.ndarray:
        """`[state]`: the elements that a perturbation may move."""
        system = self.system
        return free_elements(system.origins.shape[1], system.timing)

    @property
    def fingerprint(self) -> str:
        """The same for the same equations, parameters and effects, in any process with this version of JAX."""
        system, identity = self.system, self.structure.identity or Identity()
        labels = repr((system.names, system.dt, system.timing, self.structure.solver, self.effects)).encode()
        digest = hashlib.blake2b(identity.digest + labels, digest_size=16)
        # What a callback computes is in no program, so it is known by what it gives along a few paths.
        behaviour = _along_short_paths(self) if identity.opaque else None
        for array in jax.tree.leaves((self.numbers, system.origins, system.scaling, behaviour)):
            digest.update(internals.array_bytes(array))
        return digest.hexdigest()

    @property
    def system(self) -> AbstractSystem:
        return self._parts()[0]

    def read(self, state: jax.Array) -> jax.Array:
        """The effects: the visible variables in the system's own units, or the observable's values."""
        system, observable, _ = self._parts()
        if observable is None:
            return system.observe(state)
        return named_values(observable(self._shown(state)))[1].astype(state.dtype)

    def admits(self, state: jax.Array) -> jax.Array:
        """Whether a start meets the condition."""
        condition = self._parts()[2]
        verdict = jnp.asarray(condition is None or condition(self._shown(state)))
        if verdict.size != 1 or verdict.dtype != bool:
            raise InputError("condition must return one truth value, as in lambda x: x[0] > 0.")
        return verdict.reshape(())

    def _parts(self) -> tuple[AbstractSystem, Any, Any]:
        pairs = zip(self.numbers, self.structure.fixed, strict=True)
        return self.structure.tree.unflatten([leaf if number is None else number for number, leaf in pairs])

    def _shown(self, state: jax.Array) -> PyTree:
        system = self.system
        return system.unflatten(system.scaling.undo(system.observe(state)))

    def _effect_names(self) -> tuple[str, ...]:
        system, observable, _ = self._parts()
        if observable is None:
            return system.names
        names: list[str] = []
        note = lambda state: names.extend(named_values(observable(self._shown(state)))[0])
        jax.eval_shape(note, jax.ShapeDtypeStruct(system.origins.shape[1:], jnp.result_type(float)))
        return tuple(names)

    def _example(self) -> jax.ShapeDtypeStruct:
        system = self.system
        size = system.origins.shape[1] + system.noise_size + len(system.names)
        return jax.ShapeDtypeStruct((size,), jnp.result_type(float))

    def _exercise(self, vector: jax.Array) -> tuple[jax.Array, ...]:
        """All that a kernel can ask of the model, from a state, its noise and a push laid end to end."""
        system = self.system
        state, noise, push = jnp.split(vector, np.cumsum([system.origins.shape[1], system.noise_size]))
        system = system.drawn(push[0].astype(jnp.int32)) if system.draw_count else system
        if _adaptive(system):  # its solver takes seconds to trace, and is known by its settings
            after = system.kick(state, system.right_hand_side(state, noise, push[0]))
        else:
            after = system.step(state, noise)
        if jnp.shape(after) != state.shape or jnp.iscomplexobj(after):
            raise InputError(f"A step must keep the state real and of the shape {state.shape}, not give {after!r}.")
        readings = system.observe(state), self.read(state), 1.0 * self.admits(state)
        return after, system.kick(state, push), *readings, jnp.asarray(system.origins, vector.dtype)


@functools.lru_cache(256)
def _traits(structure: _Structure, avals: tuple[jax.ShapeDtypeStruct | None, ...]) -> Traits:
    _, size = structure.contract[0]  # type: ignore
    floats = [jax.ShapeDtypeStruct(shape, jnp.result_type(float)) for shape in ((size,), structure.contract[1:2], ())]

    def trace(function: Callable[..., PyTree]) -> Any:
        staged = lambda numbers, *inputs: function(Model(list(numbers), structure), *inputs)
        return jax.make_jaxpr(staged)(avals, *floats).jaxpr

    def roughness(jaxpr: Any, matters: Callable[[int], bool], reverse: bool) -> Smoothness:
        parameters = [Source.PARAMETERS] * (len(jaxpr.constvars) + len(jaxpr.invars) - len(floats))
        return internals.smoothness(jaxpr, [*parameters, Source.STATE, Source.CHANCE, Source.CHANCE], matters, reverse)

    whole = trace(lambda model, state, noise, _: (model.system.step(state, noise), model.read(state)))
    own = trace(lambda model, state, *chance: (model.system.right_hand_side(state, *chance), model.read(state)))
    condition = trace(lambda model, state, *_: model.admits(state))
    # A threshold that a parameter moves is crossed by some paths if they differ by their noise, as by their state.
    moved = lambda sources: bool(sources & Source.STATE) or sources == Source.CHANCE | Source.PARAMETERS
    return Traits(
        internals.operation_count(whole),
        internals.operation_count(whole, weighted=True),
        roughness(own, lambda sources: bool(sources & Source.STATE), False),
        max(roughness(own, moved, True), roughness(condition, moved, True)),
        structure.identity is not None and _is_halvable(trace),
    )


def _is_halvable(trace: Callable[[Callable[..., PyTree]], object]) -> bool:
    """Whether the system is refined by two plain half steps, whose length may be traced."""
    verdict = []

    def attempt(model: Model, state: jax.Array, noise: jax.Array, dt: jax.Array) -> None:
        system = model.system
        if isinstance(system, AbstractDifferentialEquation) and system.takes_any_step:
            verdict.append(system.step_by(state, noise, dt))  # type: ignore

    with contextlib.suppress(TypeError):  # as JAX raises wherever a traced number will not do
        trace(attempt)
    return bool(verdict)


def _adaptive(system: AbstractSystem) -> object:
    return (system.solver, system.dt) if type(system) is ODE and system.solver_tolerance < math.inf else None


def _as_number(leaf: object, widen: bool) -> Any:
    """A parameter as an array, and None for anything else. Whole numbers may be sizes, so they are structure."""
    if isinstance(leaf, jax.Array):
        inexact = widen and jnp.issubdtype(leaf.dtype, jnp.inexact)
        return leaf.astype(complex if jnp.iscomplexobj(leaf) else float) if inexact else leaf
    if not (eqx.is_array(leaf) or isinstance(leaf, float | complex)):
        return None
    array = np.asarray(leaf)
    dtype = np.promote_types(array.dtype, float) if widen and array.dtype.kind in "fc" else array.dtype
    return array.astype(jax.dtypes.canonicalize_dtype(dtype), copy=False)


@jax.jit
def _along_short_paths(model: Model) -> PyTree:
    origins = jnp.asarray(model.system.origins, float)
    draws = np.random.default_rng(0).standard_normal((PROBED_STEPS, 4, model._example().size - origins.shape[1]))

    def step(states: jax.Array, draws: jax.Array) -> tuple[jax.Array, PyTree]:
        vectors = jnp.concatenate([states, draws], axis=1)
        values = jax.vmap(internals.with_derivative(lambda vector: model._exercise(vector)[:-1]))(vectors)
        return jax.tree.leaves(values)[0], values

    first = origins[np.arange(4) % len(origins)] + 0.01 * np.arange(4)[:, None]
    return jax.lax.scan(step, first, jnp.asarray(draws))[1]
