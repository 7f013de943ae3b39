"""Ways to turn one start and its noise into single responses to several pushes at once."""

import abc
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from ..ensemble import Lanes, Pack

Read = Callable[[Pack], jax.Array]


class AbstractEstimator(eqx.Module):
    """`pushes` is `[cause, variable]`, and `sizes` holds the multiple of each that a finite kick takes."""

    @abc.abstractmethod
    def begin(self, lanes: Lanes, states: Pack, pushes: jax.Array, sizes: jax.Array) -> Any: ...

    @abc.abstractmethod
    def step(self, lanes: Lanes, carry: Any, noise: Pack) -> Any: ...

    @abc.abstractmethod
    def read(self, lanes: Lanes, read: Read, carry: Any, sizes: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The effects `[effect, path]` without a kick, and their responses `[cause, effect, path]`."""


class Tangent(AbstractEstimator):
    """The derivative along each path. It has no bias, but heavy tails in chaos, and it misses jumps."""

    def begin(self, lanes: Lanes, states: Pack, pushes: jax.Array, sizes: jax.Array) -> Any:
        return _directions(lanes, states, pushes)

    def step(self, lanes: Lanes, carry: Any, noise: Pack) -> Any:
        return _along(lambda states: lanes.step(states, noise), *carry)

    def read(self, lanes: Lanes, read: Read, carry: Any, sizes: jax.Array) -> tuple[jax.Array, jax.Array]:
        return _along(read, *carry)


class Central(AbstractEstimator):
    """Paths kicked each way. The variance is bounded, and the bias falls as the square of the kick."""

    def begin(self, lanes: Lanes, states: Pack, pushes: jax.Array, sizes: jax.Array) -> Any:
        kicks = pushes * sizes[:, None]
        return lanes.kicked_copies(states, jnp.concatenate([kicks, -kicks]))

    def step(self, lanes: Lanes, carry: Any, noise: Pack) -> Any:
        return lanes.step_copies(carry, noise)

    def read(self, lanes: Lanes, read: Read, carry: Any, sizes: jax.Array) -> tuple[jax.Array, jax.Array]:
        up, down = jnp.split(lanes.read_copies(read, carry, 2 * len(sizes)), 2)
        return (up[0] + down[0]) / 2, (up - down) / (2 * sizes[:, None, None])


class OneSided(AbstractEstimator):
    """A kicked path against the unkicked one: the effect of a push of just that size and sign."""

    def begin(self, lanes: Lanes, states: Pack, pushes: jax.Array, sizes: jax.Array) -> Any:
        return lanes.kicked_copies(states, jnp.pad(pushes * sizes[:, None], ((1, 0), (0, 0))))

    def step(self, lanes: Lanes, carry: Any, noise: Pack) -> Any:
        return lanes.step_copies(carry, noise)

    def read(self, lanes: Lanes, read: Read, carry: Any, sizes: jax.Array) -> tuple[jax.Array, jax.Array]:
        values = lanes.read_copies(read, carry, 1 + len(sizes))
        return values[0], (values[1:] - values[0]) / sizes[:, None, None]


class PathKernel(AbstractEstimator):
    """Tangents that are damped by shifting the noise, and repaid by the likelihood ratio of that shift.

    Integration by parts over the noise makes it unbiased for any `damping`, and enough damping stops the
    exponential growth of tangents in noisy chaos (Ni, arXiv:2503.00718).
    """

    damping: jax.Array  # [noise, state]: the shift of the noise for a unit tangent

    def begin(self, lanes: Lanes, states: Pack, pushes: jax.Array, sizes: jax.Array) -> Any:
        paths = lanes.unpack(states).shape[-1]
        return *_directions(lanes, states, pushes), jnp.zeros((len(pushes), paths))

    def step(self, lanes: Lanes, carry: Any, noise: Pack) -> Any:
        states, tangents, scores = carry

        def one(tangent: Pack, score: jax.Array) -> Any:
            shift = lanes.times(-self.damping, tangent)
            after, tangent = jax.jvp(lanes.step, (states, noise), (tangent, shift))
            return after, tangent, score - lanes.dot(shift, noise)

        return jax.vmap(one, out_axes=(None, 0, 0))(tangents, scores)

    def read(self, lanes: Lanes, read: Read, carry: Any, sizes: jax.Array) -> tuple[jax.Array, jax.Array]:
        level, slopes = _along(read, *carry[:2])
        return level, slopes + level * carry[2][:, None]


def _directions(lanes: Lanes, states: Pack, pushes: jax.Array) -> tuple[Pack, Pack]:
    """The states after a kick of size zero, which is when a hold begins, and their tangents."""
    return _along(lambda push: lanes.kick(states, push), jnp.zeros_like(pushes[0]), pushes)


def _along(function: Callable[[Any], Any], point: Any, tangents: Any) -> tuple[Any, Any]:
    return jax.vmap(lambda tangent: jax.jvp(function, (point,), (tangent,)), out_axes=(None, 0))(tangents)
