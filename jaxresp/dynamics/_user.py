"""What `Map`, `ODE`, `SDE` and `DDE` share: a user's state, time and functions, and the checks of them."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .. import arguments
from ..errors import InputError
from ._clock import Clock
from ._format import StateFormat, as_numbers, is_array_like
from ._steering import Steering
from ._system import AbstractSystem, Origin

Function = Callable[..., PyTree]


class Variables(eqx.Module):
    """The initial state as one vector, and how a user's functions see a state and its time."""

    x0: Any
    format: StateFormat = eqx.field(static=True)
    names: tuple[str, ...] = eqx.field(static=True)
    dt: float = eqx.field(static=True)
    clock: Clock | None = eqx.field(static=True)
    steering: Steering | None = None

    def __init__(self, x0: PyTree, names: Iterable[str] | None, dt: float, timed: bool, period: float | None) -> None:
        self.format = StateFormat.of("x0", x0)
        self.x0 = finite("x0", self.format.flatten("x0", x0))
        self.names, self.dt = self.format.names(names), arguments.positive("dt", dt)
        if period is not None and not timed:
            raise InputError("period is for functions of (t, x). Pass timed=True as well.")
        if period is not None and arguments.positive("period", period) < self.dt:
            raise InputError(f"period={period} is shorter than the step, dt={self.dt:g}.")
        self.clock = Clock(self.format.size, self.dt, None if period is None else float(period)) if timed else None

    def call(self, function: Function, time: Any, visible: jax.Array, *more: PyTree) -> PyTree:
        return function(*([] if self.clock is None else [time]), self.format.unflatten(visible), *more)

    def vector(self, name: str, function: Function, time: Any, visible: jax.Array, *more: PyTree) -> jax.Array:
        """The value of a function that returns a state or its rate."""
        value = self.format.flatten(name, self.call(function, time, visible, *more), verb="return")
        return jnp.asarray(value if self.steering is None else self.steering.field(value), visible.dtype)

    def split(self, state: jax.Array) -> tuple[Any, jax.Array]:
        """The time, and the visible variables."""
        return 0.0 if self.clock is None else self.clock.time(state), state[: len(self.names)]

    def joined(self, state: jax.Array, visible: jax.Array, dt: float) -> jax.Array:
        """`visible`, followed by the clock of `state` a step of `dt` later."""
        return visible if self.clock is None else jnp.concatenate([visible, self.clock.ticked(state, dt / self.dt)])

    def shock(self, name: str, strength: Any, time: Any, visible: jax.Array, noise: jax.Array, gain: float = 1) -> Any:
        """`gain * strength * noise`, where the strength is a constant or a function."""
        value = self.call(strength, time, visible) if callable(strength) else strength
        shock = _mixer(name, self.format, value, gain)[1](noise)
        return (shock if self.steering is None else self.steering.free * shock).astype(visible.dtype)

    def sources(self, name: str, strength: Any) -> int:
        """How many independent draws a strength takes."""
        found = []

        def count(time: jax.Array, visible: jax.Array) -> None:
            value = self.call(strength, time, visible) if callable(strength) else strength
            found.append(_mixer(name, self.format, value, 1)[0])

        with self._tracing(name):
            jax.eval_shape(count, 0.0, np.zeros(len(self.names)))
        return found[0]

    def check(self, name: str, function: Function, *more: PyTree) -> Function:
        """`function`, once it is known to map a state like `x0` to another."""
        if not callable(function):
            raise InputError(f"{name} must be a function of one state, not {function!r}.")
        with self._tracing(name):
            jax.eval_shape(lambda *inputs: self.vector(name, function, *inputs), 0.0, np.zeros(len(self.names)), *more)
        return function

    def check_period(self, system: AbstractSystem) -> None:
        """The clock wraps, so a function that does not repeat would silently become one that does."""
        if self.clock is None or self.clock.period is None:
            return
        with jax.ensure_compile_time_eval():
            state, noise = jnp.asarray(system.origins, float)[0] * 1.01 + 0.01, jnp.ones(system.noise_size) / 2
            for share in (0.137, 0.412, 0.771):
                steps = share * self.clock.period / self.dt
                time = self.dt * (steps if system.continuous else int(steps))
                now, later = (
                    jax.tree.leaves(system.right_hand_side(state, noise, jnp.asarray(time + turn, float)))
                    for turn in (0, self.clock.period)
                )
                if any(isinstance(leaf, jax.core.Tracer) for leaf in now):
                    return
                for first, second in zip(map(np.asarray, now), map(np.asarray, later), strict=True):
                    if (np.abs(first - second) > 1e-3 * np.abs(first).max() + 1e-6).any():
                        raise InputError(
                            f"The equations differ between t={time:.4g} and one period later, so they do not have "
                            f"period={self.clock.period:g}. Correct it, or leave it out."
                        )

    @contextlib.contextmanager
    def _tracing(self, name: str) -> Iterator[None]:
        try:
            yield
        except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
            raise InputError(
                f"{name} cannot be traced by JAX. Write it with jax.numpy in place of numpy or math, "
                "and jnp.where in place of if."
            ) from error
        except TypeError as error:
            if "positional argument" not in str(error):
                raise
            raise InputError(
                f"{name} cannot be called with {'(x)' if self.clock is None else '(t, x)'}: {error}. A function of "
                "(t, x) needs timed=True, and a step of (x, key) needs keyed=True."
            ) from error


class AbstractUserSystem(AbstractSystem):
    """The state is the visible variables, then the clock if there is one."""

    variables: eqx.AbstractVar[Variables]
    origin: ClassVar[Origin] = Origin.GIVEN
    names = property(lambda self: self.variables.names)
    dt = property(lambda self: self.variables.dt)
    timing = property(lambda self: self.variables.clock)
    state_format = property(lambda self: self.variables.format)

    @property
    def x0(self) -> PyTree:
        return self.unflatten(self.variables.x0)

    @property
    def origins(self) -> Any:
        return self.lift(self.variables.x0[None])

    def steered(self, steering: Steering) -> AbstractSystem | None:
        other, variables = copy.copy(self), copy.copy(self.variables)
        object.__setattr__(variables, "steering", steering)
        object.__setattr__(other, "variables", variables)
        return other if self.continuous else None

    def lift(self, visible: Any) -> Any:
        return visible if self.timing is None else visible.__array_namespace__().pad(visible, ((0, 0), (0, 2)))


def finite(name: str, array: Any) -> Any:
    if not isinstance(array, jax.core.Tracer) and not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, not {array!r}.")
    return array


def checked_strength(name: str, strength: Any) -> Any:
    """A function as it is, and constants as arrays, which makes them parameters."""
    if callable(strength):
        return strength
    return jax.tree.map(lambda leaf: finite(name, as_numbers(name, leaf)), strength, is_leaf=is_array_like)


def _mixer(name: str, format: StateFormat, strength: PyTree, gain: float) -> tuple[int, Callable[[jax.Array], Any]]:
    """The number of draws that a strength takes, and the function from them to the change of the variables."""
    flatten = lambda leaves: jnp.asarray(format.flatten(name, format.tree.unflatten(leaves)))
    flat = is_array_like(strength) and not format.is_array
    if flat and np.ndim(as_numbers(name, strength)) == 0:
        strength, flat = format.tree.unflatten([strength] * len(format.shapes)), False
    leaves = [as_numbers(name, strength)] if flat else format.leaves(name, strength)
    leaves = [gain * jnp.asarray(leaf) for leaf in leaves]
    if len(leaves) == 1 and not jnp.iscomplexobj(leaves[0]) and leaves[0].shape in ((), (format.size,)):
        return format.size, lambda noise: leaves[0] * noise
    pairs = [] if flat else list(zip(leaves, format.shapes, strict=True))
    if pairs and all(_broadcasts(leaf.shape, shape) for leaf, shape in pairs):
        scaled = lambda noise: list(map(jnp.multiply, leaves, jax.tree.leaves(format.unflatten(noise))))
        return format.size, lambda noise: flatten(scaled(noise))
    if pairs and all(leaf.shape == (*shape, *leaves[0].shape[-1:]) and leaf.ndim for leaf, shape in pairs):
        return leaves[0].shape[-1], lambda noise: flatten([leaf @ noise for leaf in leaves])
    if len(leaves) == 1 and leaves[0].ndim == 2 and len(leaves[0]) == format.size and not jnp.iscomplexobj(leaves[0]):
        return leaves[0].shape[1], lambda noise: leaves[0] @ noise
    raise InputError(
        f"{name} must be a number, have the shape of x0, {format}, or have one more axis for the sources of noise, "
        f"but its shape is {', '.join(str(leaf.shape) for leaf in leaves)}."
    )


def _broadcasts(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    return len(shape) <= len(target) and all(
        own in (1, full) for own, full in zip(shape[::-1], target[::-1], strict=False)
    )
