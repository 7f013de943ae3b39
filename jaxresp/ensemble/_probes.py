"""Single steps from chosen states, which show how a model behaves near them."""

import functools
import math
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ._model import Model
from ._tracing import kernel


class Probe(NamedTuple):
    """Each is `[element, path]`."""

    visible: Any
    effects: Any
    change: Any  # of the state in one step
    by_noise: Any  # how much of that change another draw of the noise would alter


def probe(model: Model, states: Any) -> Probe:
    draws = np.random.default_rng(0).standard_normal((2, model.system.noise_size, states.shape[1]))
    found = _probe(model, states, draws.astype(jnp.result_type(float)))
    return found if model.traced else jax.device_get(found)


@kernel.brief
def _probe(model: Model, states: Any, draws: Any) -> Probe:
    system = model.system
    with jax.default_matmul_precision("highest"):
        step = lambda noise: jax.vmap(model.step_of(system), -1, -1)(states, noise)
        after = lax.map(step, draws[: 1 + (system.noise_size > 0)])
        visible, effects = (jax.vmap(read, -1, -1)(states) for read in (system.observe, model.read))
        return Probe(visible, effects, after[0] - states, after[-1] - after[0])


@kernel.brief
def linearisation(model: Model, states: Any, sizes: Any, increments: Any, levels: Any) -> tuple[jax.Array, jax.Array]:
    """What a response depends on, at `[n, state, path]`: `[n, feature, path]`, and the rounding `[feature]` of each.

    The features are the slopes of the step and of the effects along one direction, whose elements have about the
    given `sizes`; whether the condition holds; if `increments`, the step's change itself; and if `levels`, the effects.
    A phase that winds on leaves them as they were, whereas a coordinate that has yet to settle does not.
    """
    system, eps = model.system, jnp.finfo(states.dtype).eps
    largest = jnp.abs(states).max(axis=(0, 2))
    signs = np.random.default_rng(0).uniform(0.5, 1, len(sizes)) * np.random.default_rng(1).choice([-1, 1], len(sizes))
    direction = (model.free * signs * sizes).astype(states.dtype)
    noise = jnp.zeros(system.noise_size, states.dtype)
    by_tangents = model.smooth and system.solver_tolerance == math.inf

    def both(state: jax.Array) -> tuple[jax.Array, jax.Array]:
        return (system.step(state, noise) - state) * model.free, model.read(state)

    def features(state: jax.Array) -> tuple[jax.Array, jax.Array]:
        if by_tangents:
            (change, effects), slopes = jax.jvp(both, (state,), (jnp.asarray(direction),))
        else:
            changes, readings = jax.vmap(both)(state + jnp.stack([direction, -direction]))
            change, effects, slopes = (
                changes.mean(axis=0),
                readings[0],
                (changes[0] - changes[1], readings[0] - readings[1]),
            )
        parts = slopes[0], increments * change, slopes[1], levels * effects, 1.0 * model.admits(state)[None]
        return jnp.concatenate(parts), jnp.abs(jnp.concatenate([slopes[1] if by_tangents else effects, effects]))

    with jax.default_matmul_precision("highest"):
        values, effects = lax.map(jax.vmap(features, -1, -1), states)
    rounded = jnp.abs(direction) if by_tangents else largest, largest, effects.max(axis=(0, 2)), jnp.zeros(1)
    return values, 4 * eps * jnp.concatenate(rounded)


def on_lattice(*arrays: Any) -> Any:
    """`[element]`: whether all these `[element, path]` values are whole numbers, as counts are."""
    whole = [(array == array.round()).all(axis=1) for array in arrays]
    return functools.reduce(operator.and_, whole)
