"""The training loop: many small networks at once, each stopped on rows that it never sees."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ..dynamics import numpy_generator
from ..errors import InputError, NumericalError
from ..parallel import filling, progress, replicate, shard

# `loss(parameters, rows, setting)`: one member's mean loss over a batch of rows.
Loss = Callable[[Any, Any, Any], jax.Array]

STEPS_PER_CHECK = 50
MOST_HELD_OUT = 4096
# A member has diverged when it ends this many times further from its best loss than that loss is from zero.
DIVERGED = 100.0


class Trained(NamedTuple):
    parameters: Any  # [member, ...]: each member where its held-out loss was least
    loss: np.ndarray  # [member]: that loss, and infinity for a member that diverged
    steps: int

    @property
    def sound(self) -> np.ndarray:
        """`[member]`: False for those that diverged, which must not be used."""
        return np.isfinite(self.loss)

    def survivors(self) -> "Trained":
        """The members that did not diverge, the best first."""
        order = np.argsort(self.loss)[: self.sound.sum()]
        return Trained(jax.tree.map(lambda leaf: leaf[order], self.parameters), self.loss[order], self.steps)


class _Progress(NamedTuple):
    parameters: Any
    moments: Any
    best: Any
    least: Any
    latest: Any


def train(
    loss: Loss,
    members: Any,
    rows: Any,
    held_out: np.ndarray,
    *,
    usable: np.ndarray | None = None,
    settings: Any = None,
    steps: int = 2000,
    batch: int = 128,
    rate: float = 0.01,
    decay: float = 0.0,
    patience: int = 8,
    key: Any = None,
) -> Trained:
    """Train every member with AdamW, in one `vmap`, at a rate that falls along a cosine.

    Args:
        loss: `loss(parameters, rows, setting)`, one member's mean loss over a batch. Define it once, at the top
            of a module: the loop is compiled for each function and set of shapes, and for nothing else.
        members: A pytree of the first parameters, each leaf `[member, ...]`.
        rows: A pytree of data, each leaf `[row, ...]`.
        held_out: `[row]` or `[member, row]`, True for the rows that only decide when to stop.
        usable: Likewise, False for rows that a member must not see at all, as in cross-fitting.
        settings: A pytree, each leaf `[member, ...]`, that is not trained, such as a mask of inputs.
        steps: The most steps to take.
        batch: Rows in each step.
        rate: The first learning rate.
        decay: The weight decay.
        patience: Stop when no member has improved in this many checks, which are 50 steps apart.
        key: A JAX key or an integer seed.

    Raises:
        NumericalError: More than half of the members diverged.
    """
    count, generator = len(jax.tree.leaves(members)[0]), numpy_generator(key, 1)
    seen = np.ones_like(held_out) if usable is None else usable
    training, checking = (
        [np.flatnonzero(mask) for mask in np.atleast_2d(seen & part)] for part in (~held_out, held_out)
    )
    if min(map(len, training + checking)) == 0:
        raise InputError("Too few rows to train a network and check it on others. Use a longer record.")
    length = min(MOST_HELD_OUT, -(-max(map(len, checking)) // 64) * 64)
    checks = np.stack([own[np.arange(length) * len(own) // length] for own in checking]).astype(np.int32)
    filled = lambda leaf: _on_device(leaf)[filling(count)]  # the members, repeated to fill every device
    per_member = lambda picks: picks if len(picks) == 1 else filled(picks)
    members, settings = shard(jax.tree.map(filled, (members, settings)))
    rows, checks = replicate((jax.tree.map(_on_device, rows), per_member(checks)))
    state = _begin(loss, members, rows, settings, checks)
    record, stale, done = np.asarray(state.least), 0, 0
    with progress(steps, "steps", "training") as advance:
        while done < steps and stale < patience:
            picks = [own[generator.integers(len(own), size=(STEPS_PER_CHECK, batch))] for own in training]
            rates = rate * (1 + np.cos(np.pi * np.minimum((done + np.arange(STEPS_PER_CHECK)) / steps, 1))) / 2
            schedule = per_member(np.stack(picks).astype(np.int32)), _on_device(rates), _on_device(decay)
            state = _advance(loss, state, rows, settings, checks, *schedule)
            least = np.asarray(state.least)
            with np.errstate(invalid="ignore"):
                improved = least < record - 1e-4 * np.abs(least)
            record, stale = np.where(improved, least, record), 0 if improved.any() else stale + 1
            done += STEPS_PER_CHECK
            advance(STEPS_PER_CHECK)
    best, least, latest = jax.tree.map(lambda leaf: np.asarray(leaf)[:count], (state.best, state.least, state.latest))
    with np.errstate(invalid="ignore"):
        sound = latest - least <= DIVERGED * np.maximum(np.abs(least), 1)
    if 2 * sound.sum() < count:
        raise NumericalError(
            f"Training diverged for {count - sound.sum()} of {count} networks. Lower the learning rate from {rate:g}."
        )
    return Trained(best, np.where(sound, least, np.inf), done)


def _on_device(leaf: Any) -> np.ndarray:
    array = np.asarray(leaf)
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)


def _optimiser(decay: Any) -> optax.GradientTransformation:
    return optax.chain(optax.scale_by_adam(), optax.add_decayed_weights(decay))


def _over_members(function: Callable[..., Any], state: Any, settings: Any, *picks: jax.Array) -> Any:
    """Members that share their rows take them once."""
    shared = len(picks[0]) == 1
    axes = (0, 0, *[None if shared else 0] * len(picks))
    with jax.default_matmul_precision("highest"):
        return jax.vmap(function, axes)(state, settings, *(pick[0] if shared else pick for pick in picks))


def _taken(rows: Any, picks: jax.Array) -> Any:
    return jax.tree.map(lambda leaf: leaf[picks], rows)


@functools.partial(jax.jit, static_argnums=0)
def _begin(loss: Loss, members: Any, rows: Any, settings: Any, checks: jax.Array) -> _Progress:
    def member(parameters: Any, setting: Any, check: jax.Array) -> _Progress:
        first = loss(parameters, _taken(rows, check), setting)
        return _Progress(parameters, _optimiser(0.0).init(parameters), parameters, first, first)

    return _over_members(member, members, settings, checks)


@functools.partial(jax.jit, static_argnums=0)
def _advance(
    loss: Loss, state: _Progress, rows: Any, settings: Any, checks: Any, picks: Any, rates: Any, decay: Any
) -> _Progress:
    def member(state: _Progress, setting: Any, check: jax.Array, picks: jax.Array) -> _Progress:
        def step(carry: Any, plan: Any) -> Any:
            (parameters, moments), (pick, rate) = carry, plan
            slopes = jax.grad(loss)(parameters, _taken(rows, pick), setting)
            updates, moments = _optimiser(decay).update(slopes, moments, parameters)
            return (jax.tree.map(lambda value, update: value - rate * update, parameters, updates), moments), None

        (parameters, moments), _ = jax.lax.scan(step, (state.parameters, state.moments), (picks, rates))
        latest = loss(parameters, _taken(rows, check), setting)
        best = jax.tree.map(lambda new, old: jnp.where(latest < state.least, new, old), parameters, state.best)
        return _Progress(parameters, moments, best, jnp.fmin(latest, state.least), latest)

    return _over_members(member, state, settings, checks, picks)
