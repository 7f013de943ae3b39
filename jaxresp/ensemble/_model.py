"""A system and what is observed of it, split into numbers and structure so that kernels are compiled once."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..dynamics import AbstractSystem
from ..errors import InputError
from ._internals import Identity, array_bytes, identify, with_derivative
from ._internals._jaxprs import equations
from ._tracing import is_traced

PROBED_STEPS = 64
# Where these occur, the derivative along a path may miss part of the response, or not exist.
JUMPS = frozenset(
    {"lt", "le", "gt", "ge", "eq", "ne", "sign", "floor", "ceil", "round", "rem", "argmax", "argmin"}
    | {"custom_vjp_call", "pure_callback", "io_callback", "ffi_call"}
)


@dataclasses.dataclass(frozen=True)
class _Structure:
    """All that a compiled kernel depends on, besides the shapes of its arguments."""

    # How to rebuild the system from its numbers. Kernels are told apart by what the code computes, and not by which
    # objects it is: a function may read a global that has changed, and a new lambda may be the same as the last.
    tree: Any = dataclasses.field(compare=False)
    fixed: tuple[Any, ...] = dataclasses.field(compare=False)  # the leaves that are not numbers
    identity: Identity = Identity()  # noqa: RUF009
    sizes: tuple[int, ...] = ()
    effects: tuple[str, ...] = ()
    cost: int = 0
    smooth: bool = True
    weak_noise: bool = False
    traced: bool = False


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Model:
    numbers: list[Any]
    structure: _Structure = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls,
        system: Any,
        observable: Any = None,
        condition: Any = None,
        *,
        weak_noise: bool = True,
        also: Any = None,
    ) -> "Model":
        """Stage a system.

        Args:
            observable: From the visible variables to a dict of the effects. By default, those variables.
            condition: From the visible variables to whether a start counts. By default, all do.
            weak_noise: Whether the steps of an SDE may take cheap increments in place of normal draws.
            also: The other arguments of the call, which is traced if any of them is.
        """
        if not isinstance(system, AbstractSystem):
            raise InputError(
                f"Expected a system, not {type(system).__name__}. Wrap equations in jaxresp.Map, ODE or SDE, "
                "or fit one of jaxresp.surrogates to a record."
            )
        for name, function in (("observable", observable), ("condition", condition)):
            if function is not None and not callable(function):
                raise InputError(f"{name} must be a function of one state vector, not {function!r}.")
        leaves, tree = jax.tree.flatten((system, observable, condition))
        numbers = [_as_number(leaf) for leaf in leaves]
        fixed = tuple(leaf if number is None else None for leaf, number in zip(leaves, numbers, strict=True))
        draft = cls(numbers, _Structure(tree, fixed))
        closed, effects = draft._probe()
        inside_jit = is_traced(jax.device_put(np.float32(0)))
        traced = inside_jit or is_traced(numbers, also)
        # A new function each time, since JAX would remember the trace of another draft.
        exercise = lambda model, vector: model._exercise(vector)
        whole = None if traced else jax.make_jaxpr(exercise)(draft, draft._example())
        traced = whole is None or is_traced(whole.consts)
        structure = dataclasses.replace(
            draft.structure,
            identity=Identity() if whole is None or traced else identify(whole),
            sizes=(*system.origins.shape, system.noise_size, len(system.names)),
            effects=effects,
            cost=sum(map(_cost, equations(closed.jaxpr))),
            smooth=not any(map(_jumps, equations(closed.jaxpr, opaque=("custom_jvp_call",)))),
            weak_noise=weak_noise and system.continuous,
            traced=traced,
        )
        return cls(jax.device_put(numbers), structure)

    @property
    def traced(self) -> bool:
        return self.structure.traced

    @property
    def effects(self) -> tuple[str, ...]:
        return self.structure.effects

    @property
    def cost(self) -> int:
        """Roughly, the arithmetic operations in one step of one path."""
        return self.structure.cost

    @property
    def smooth(self) -> bool:
        """Whether the step and the observable are certainly free of jumps."""
        return self.structure.smooth

    @property
    def fingerprint(self) -> str:
        """The same for the same equations, parameters and effects, in any process with this version of JAX."""
        system, identity = self.system, self.structure.identity
        digest = hashlib.blake2b(
            identity.digest + repr((system.names, system.dt, self.effects)).encode(), digest_size=16
        )
        # What a callback computes is in no program, so it is known by what it gives along a few paths.
        behaviour = _along_short_paths(self) if identity.opaque else None
        for array in jax.tree.leaves((self.numbers, system.origins, system.scaling, behaviour)):
            digest.update(array_bytes(array))
        return digest.hexdigest()

    @property
    def system(self) -> AbstractSystem:
        return self._parts()[0]

    def read(self, state: jax.Array) -> jax.Array:
        """The effects: the visible variables in the system's own units, or the observable's values."""
        system, observable, _ = self._parts()
        return system.observe(state) if observable is None else jnp.stack(list(self._observed(state).values()))

    def admits(self, state: jax.Array) -> jax.Array:
        """Whether a start meets the condition."""
        system, _, condition = self._parts()
        verdict = jnp.asarray(condition is None or condition(system.scaling.undo(system.observe(state))))
        if verdict.shape or verdict.dtype != bool:
            raise InputError("condition must return one truth value, as in lambda x: x[0] > 0.")
        return verdict

    def _parts(self) -> tuple[AbstractSystem, Any, Any]:
        pairs = zip(self.numbers, self.structure.fixed, strict=True)
        return self.structure.tree.unflatten([leaf if number is None else number for number, leaf in pairs])

    def _observed(self, state: jax.Array) -> dict[str, jax.Array]:
        system, observable, _ = self._parts()
        values = observable(system.scaling.undo(system.observe(state)))
        if not isinstance(values, Mapping) or not values or any(jnp.ndim(value) for value in values.values()):
            raise InputError(
                'observable must return a dict of named numbers, as in lambda x: {"energy": jnp.sum(x**2)}.'
            )
        return {str(name): jnp.asarray(value, state.dtype) for name, value in values.items()}

    def _example(self) -> jax.ShapeDtypeStruct:
        system = self.system
        size = system.origins.shape[1] + system.noise_size + len(system.names)
        return jax.ShapeDtypeStruct((size,), jnp.result_type(float))

    def _exercise(self, vector: jax.Array) -> tuple[jax.Array, ...]:
        """All that a kernel can ask of the model, from a state, its noise and a push laid end to end."""
        system = self.system
        state, noise, push = jnp.split(vector, np.cumsum([system.origins.shape[1], system.noise_size]))
        system = system.drawn(push[0].astype(jnp.int32)) if system.draw_count else system
        return (
            system.step(state, noise),
            system.kick(state, push),
            system.observe(state),
            self.read(state),
            1.0 * self.admits(state),
            jnp.asarray(system.origins, vector.dtype),
        )

    def _probe(self) -> tuple[Any, tuple[str, ...]]:
        """The traced step and reading, and the effects' names."""
        effects: list[str] = []

        def probe(model: Model) -> Any:
            system, observable, _ = model._parts()
            state, noise = jnp.asarray(system.origins)[0], jnp.zeros(system.noise_size)
            after = system.step(state, noise)
            if jnp.shape(after) != state.shape:
                raise InputError(f"A step must keep the state's shape, {state.shape}, not give {jnp.shape(after)}.")
            effects.extend(system.names if observable is None else model._observed(state))
            return after, model.read(state)

        return jax.make_jaxpr(probe)(self), tuple(effects)


def _as_number(leaf: Any) -> Any:
    """A parameter as an array, and None for anything else. Whole numbers may be sizes, so they are structure."""
    if isinstance(leaf, jax.Array):
        return leaf
    if not (eqx.is_array(leaf) or isinstance(leaf, float)):
        return None
    array = np.asarray(leaf)
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)


@jax.jit
def _along_short_paths(model: Model) -> Any:
    origins = jnp.asarray(model.system.origins, float)
    draws = np.random.default_rng(0).standard_normal((PROBED_STEPS, 4, model._example().size - origins.shape[1]))

    def step(states: jax.Array, draws: jax.Array) -> Any:
        vectors = jnp.concatenate([states, draws], axis=1)
        values = jax.vmap(with_derivative(lambda vector: model._exercise(vector)[:-1]))(vectors)
        return jax.tree.leaves(values)[0], values

    return jax.lax.scan(step, origins[np.arange(4) % len(origins)] + 0.01 * np.arange(4)[:, None], jnp.asarray(draws))[
        1
    ]


def _cost(equation: Any) -> int:
    size = sum(getattr(variable.aval, "size", 0) for variable in equation.outvars)
    if equation.primitive.name != "dot_general":
        return size
    summed = equation.params["dimension_numbers"][0][0]
    return size * int(np.prod([equation.invars[0].aval.shape[axis] for axis in summed]))


def _jumps(equation: Any) -> bool:
    if not any(jnp.issubdtype(getattr(var.aval, "dtype", int), jnp.floating) for var in equation.invars):
        return False
    if equation.primitive.name == "convert_element_type":
        return not jnp.issubdtype(equation.params["new_dtype"], jnp.inexact)
    return equation.primitive.name in JUMPS
