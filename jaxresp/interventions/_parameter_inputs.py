"""Parameters as causes: each becomes an input of the system, which a kick changes for one step."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .. import arguments
from ..arrays import Array, namespace
from ..dynamics import AbstractSystem, AbstractWrappedSystem, StateFormat, Steering, expand_names
from ..ensemble import Model, is_traced, stop_gradient
from ..errors import InputError
from ..series import Scaling
from ._gradients import as_vector
from ._parameters import Parameters


class ParameterInputs(AbstractWrappedSystem):
    """The state ends with the change of each parameter, in `units`, which a step uses and then sets back to zero."""

    inner: AbstractSystem
    units: Array  # [parameter]
    steering: Steering | None
    labels: tuple[str, ...] = eqx.field(static=True)
    leaves: tuple[int, ...] = eqx.field(static=True)
    elements: tuple[int, ...] = eqx.field(static=True)
    halved: bool = eqx.field(static=True, default=False)

    origin = property(lambda self: self.inner.origin)  # pyright: ignore[reportAssignmentType]
    continuous = property(lambda self: self.inner.continuous)  # pyright: ignore[reportAssignmentType]
    names = property(lambda self: self.inner.names + self.labels)
    inputs = property(lambda self: self.inner.inputs + self.labels)
    origins = property(lambda self: self.padded(self.inner.origins))
    noise_size = property(lambda self: self._stepper(self.inner).noise_size)
    state_format = property(lambda self: StateFormat.vector(len(self.names)))
    unit = property(lambda self: self.inner.unit)
    draw_count = property(lambda self: self.inner.draw_count)
    fit_digest = property(lambda self: self.inner.fit_digest)
    solver_tolerance = property(lambda self: self.inner.solver_tolerance)

    @property
    def scaling(self) -> Scaling:
        own, xp = self.inner.scaling, namespace(self.units, *self.inner.scaling)
        return Scaling(self.padded(own.offset), xp.concatenate([own.scale, self.units]))

    def step(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        own, changes = self._split(state)
        return self.padded(self._stepper(self._changed(changes)).step(own, noise))

    def right_hand_side(self, state: jax.Array, noise: jax.Array, time: jax.Array) -> PyTree:
        own, changes = self._split(state)
        return self._stepper(self._changed(changes)).right_hand_side(own, noise, time)

    def observe(self, state: jax.Array) -> jax.Array:
        own, changes = self._split(state)
        return jnp.concatenate([self.inner.observe(own), changes])

    def kick(self, state: jax.Array, push: jax.Array) -> jax.Array:
        (own, changes), (push, more) = self._split(state), self._split(push)
        return jnp.concatenate([self.inner.kick(own, push), changes + more])

    def unflatten(self, values: Array) -> PyTree:
        return self.inner.unflatten(self._split(values)[0])

    def lift(self, visible: Array) -> Array:
        return self.padded(self.inner.lift(self._split(visible)[0]))

    def cautions(self, steps: int) -> tuple[str, ...]:
        return self.inner.cautions(steps)

    def drawn(self, index: jax.Array) -> Self:
        return eqx.tree_at(lambda system: system.inner, self, self.inner.drawn(index))

    def refined(self) -> "ParameterInputs | None":
        return None if self.inner.refined() is None else self._with(self.steering, True)

    def steered(self, steering: Steering) -> "ParameterInputs | None":
        steering = Steering(*(self._split(part)[0] for part in steering))
        return None if self.inner.steered(steering) is None else self._with(steering, self.halved)

    def padded(self, array: Array) -> Array:
        return namespace(array).pad(array, [(0, 0)] * (array.ndim - 1) + [(0, len(self.labels))])

    def _split(self, array: Array) -> tuple[Array, Array]:
        return array[..., : -len(self.labels)], array[..., -len(self.labels) :]

    def _with(self, steering: Steering | None, halved: bool) -> "ParameterInputs":
        return ParameterInputs(self.inner, self.units, steering, self.labels, self.leaves, self.elements, halved)

    def _changed(self, changes: jax.Array) -> AbstractSystem:
        leaves, tree = jax.tree.flatten(self.inner)
        vector, unravel = as_vector([jnp.asarray(leaves[at]) for at in self.leaves])
        changes = (changes * self.units).astype(vector.dtype)
        every = self.elements == tuple(range(len(vector)))  # then no scatter keeps the step from being unrolled
        vector = vector + changes if every else vector.at[np.array(self.elements)].add(changes)
        return tree.unflatten((dict(enumerate(leaves)) | dict(zip(self.leaves, unravel(vector), strict=True))).values())

    def _stepper(self, system: AbstractSystem) -> AbstractSystem:
        system = (system.refined() or system) if self.halved else system
        return system if self.steering is None else system.steered(self.steering) or system


class Setup(NamedTuple):
    system: AbstractSystem
    causes: Iterable[str] | Mapping[str, PyTree] | None
    observable: Callable[[PyTree], PyTree] | None
    start: PyTree


def with_parameter_inputs(question: Setup) -> Setup:
    """The same question about a system that has an input for each cause that names a parameter and no variable."""
    system, causes, observable, start = question
    if not isinstance(system, AbstractSystem) or causes is None or isinstance(causes, Mapping):
        return question
    causes, variables = expand_names(causes, system.names), set(system.names)
    if not (others := [name for name in causes if name not in variables]):
        return question._replace(causes=causes)
    model = Model.of(system)
    try:
        chosen = Parameters.of(model, others)
    except InputError as error:
        unknown = f"causes names {arguments.listed(others)}, but the variables are {arguments.listed(system.names)}."
        raise InputError(f"{unknown} {error}") from None
    if clash := variables.intersection(chosen.names):
        raise InputError(f"A parameter and a variable are both named {clash.pop()!r}. Rename one.")
    sizes = abs(stop_gradient(as_vector([model.numbers[at] for at in chosen.leaves])[0]))[chosen.elements]
    sizes = sizes if is_traced(sizes) else np.asarray(sizes, float)
    units = namespace(sizes).where(sizes > 0, sizes, 1)
    wrapped = ParameterInputs(system, units, None, chosen.names, chosen.leaves, tuple(chosen.elements.tolist()))
    each = lambda name: [name] if name in variables else Parameters.of(model, name).names
    variables_only = lambda x: dict(zip(system.names, system.state_format.flatten("x", x), strict=True))
    return Setup(
        wrapped,
        [part for name in causes for part in each(name)],
        variables_only if observable is None else observable,
        None if start is None else wrapped.padded(system.state_format.flatten_batch("start", start)),
    )
