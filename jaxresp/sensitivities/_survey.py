"""A small run in the stationary state: how long the system remembers, and how its tangents grow."""

import math
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .. import parallel
from ..arrays import Array
from ..dynamics import DDE
from ..ensemble import MOST_DIFFERENTIATED, PILOT, Lanes, Model, Pack, iterate, kernel, namespace, probe
from ..internals import Smoothness
from ..interventions import or_at_rest
from ._paths import LONGEST_STRIDE, Features, advance_summing, apply, watched

SURVEY = 2**13  # the purpose of a stream
BLOCKS = 64
PER_MEMORY = 8  # blocks
# A correlation has died away below the first of these. Above the second a burn-in later, it never will.
FORGOTTEN, LASTING = 0.1, 0.3
MOST_PASSES = 4
RIDGE = 1e-3
LAGS = np.arange(BLOCKS // 2 + 1)
TRAILING = (LAGS[:, None] <= LAGS) & (2 * LAGS[:, None] >= LAGS)  # takes the mean from half of each lag up to it
TRAILING = TRAILING / TRAILING.sum(axis=0)


class Growth(NamedTuple):
    """Of tangent vectors, for each step."""

    exponent: Array  # the largest Lyapunov exponent
    expansion: Array  # the mean of the positive part of the logarithmic growth
    decay: Array  # the rate at which their root mean square falls
    evenness: Array  # the effective share of the paths in the mean square of a forced tangent; small for heavy tails
    shift: Array  # the mean square of the shift of the noise that damps a unit tangent

    @property
    def tame(self) -> Array:
        """Whether a mean over tangents converges, with a variance that a sample can estimate."""
        return (self.decay > 0) & (self.evenness > 0.5)


class Survey(NamedTuple):
    memory: Array  # the steps in which correlations die away
    growth: Growth
    features: Features
    critic: Array  # [effect, feature]: from the features to the expected sum of an effect's future excess
    forgetful: Array  # [state, 1]: False for an element that diffuses or is conserved

    @property
    def xp(self) -> ModuleType:
        return namespace(self.memory, self.critic)

    @property
    def relaxation(self) -> Array:
        """The steps in which a small change of the state fades to a tenth, on average."""
        return _relaxation(self.memory, self.growth)


class _Walk(NamedTuple):
    states: Array  # [state, path], at the end
    features: Array  # [block, feature, path], at the end of each
    sums: Array  # [block, effect, path]
    logs: Array  # [block, path]: the growth of a tangent
    totals: Array  # [3, path]: the sums behind `Growth`'s expansion, evenness and shift


class _Pass(NamedTuple):
    index: Array
    states: Array
    stride: Array
    done: Array
    lasting: Array  # [feature]
    survey: Survey


def has_tangents(model: Model) -> bool:
    """Whether derivatives along paths see every change, at a cost like the step's own."""
    system = model.system
    return model.traits.in_all <= Smoothness.KINKED and system.solver_tolerance == math.inf and type(system) is not DDE


def survey(model: Model, words: Array, states: Array, burn_in: Array) -> Survey:
    """Follow stationary `[state, path]` in blocks, whose length is adjusted until `PER_MEMORY` span the memory."""
    xp, clock = jnp if model.traced else np, model.system.timing
    if clock is not None:  # at one phase, the mean over paths takes out the periodic part
        states = xp.asarray(clock.set(states, 0.0))
    units = or_at_rest((states - states[:, :1]).std(axis=1), xp.abs(states).max(axis=1))[:, None]
    level = probe(model, states).effects.mean(axis=1, keepdims=True)
    features = Features(*(part.astype(states.dtype) for part in (states.mean(axis=1, keepdims=True), units, level)))
    count, longest = len(watched(states)), xp.maximum(2 * burn_in, BLOCKS)

    def again(last: _Pass) -> _Pass:
        walk = _walk(model, words, last.index, last.states, last.stride, features, _undamped(model))
        correlations = _correlations(walk.features)
        lasting = xp.where(last.index == 0, xp.abs(correlations[:, -8:]).max(axis=1) > LASTING, last.lasting)
        is_effect = np.arange(len(lasting)) >= 2 * count
        # An oscillation adds little to a sum over time, so it counts only while an effect shows it dying away.
        slow = (xp.abs(correlations @ TRAILING) > 2 * FORGOTTEN) & (is_effect | ~lasting)[:, None]
        alive = (slow | (xp.abs(correlations) > FORGOTTEN) & (is_effect & ~lasting)[:, None]).any(axis=0)
        memory = xp.minimum((1 + (alive * LAGS).max()) * last.stride, longest)
        growth = _growth(walk, last.stride)
        stride = _stride(_relaxation(memory, growth))
        nearest = np.arange(len(states)) * count // len(states)
        found = Survey(
            memory.astype(np.int32),
            growth,
            Features(features.centre, features.units, level + walk.sums.mean(axis=(0, 2))[:, None] / last.stride),
            _critic(walk, ~lasting),
            xp.where(last.index == 0, (correlations @ TRAILING)[nearest, -1:] < LASTING, last.survey.forgetful),
        )
        found = jax.tree.map(lambda new, old: new.astype(old.dtype), found, last.survey)
        done = (stride <= 1.5 * last.stride) & (3 * stride > last.stride)
        return _Pass(last.index + 1, walk.states, stride, done, lasting, found)

    size, zero = 2 * count + len(watched(level)), np.zeros((), states.dtype)
    critic = np.zeros((len(level), size), states.dtype)
    blank = Survey(np.int32(0), Growth(*[zero] * 5), features, critic, np.ones((len(states), 1), bool))
    first = _Pass(np.int32(0), states, _stride(longest / PER_MEMORY), np.False_, np.zeros(size, bool), blank)
    found = iterate(lambda last: ~last.done & (last.index < MOST_PASSES), again, first, model.traced).survey
    return found if model.traced else parallel.agreed(found)


def growth_under(model: Model, words: Array, states: Array, found: Survey, damping: Array) -> Growth:
    """How tangents grow when `damping`, `[noise, state]` or its diagonal, shifts the noise against them."""
    stride = _stride(found.memory / 2)
    growth = _growth(_walk(model, words, MOST_PASSES, states, stride, found.features, damping), stride)
    return growth if model.traced else parallel.agreed(growth)


def _stride(memory: Array) -> Array:
    xp = namespace(memory)
    return xp.ceil(xp.clip(memory / PER_MEMORY, 1, LONGEST_STRIDE)).astype(np.int32)


def _relaxation(memory: Array, growth: Growth) -> Array:
    xp = namespace(memory, growth)
    return xp.maximum(memory, xp.where(growth.tame, math.log(10) / xp.maximum(growth.decay, 1e-6), 0))


def _undamped(model: Model) -> np.ndarray:
    return np.zeros(min(model.system.noise_size, len(model.free)), jnp.result_type(float))


def _growth(walk: _Walk, stride: Array) -> Growth:
    xp, steps = namespace(walk), BLOCKS * stride
    with np.errstate(all="ignore"):
        settled = xp.cumsum(walk.logs[BLOCKS // 4 :], axis=0)
        spans = settled[PER_MEMORY:] - settled[:-PER_MEMORY]
        # A neutral direction must not pass for one that decays, so a fall within the rounding of a few steps is none.
        fall = -spans.max() - xp.log(xp.exp(2 * (spans - spans.max())).mean()) / 2
        decay = xp.where(fall > 0.02, fall, 0) / (PER_MEMORY * stride)
        forced = walk.totals[1] / walk.totals[1].max()
        evenness = forced.mean() ** 2 / (forced**2).mean()
        exponent = settled[-1].mean() / (len(settled) * stride)
        growth = Growth(exponent, walk.totals[0].mean() / steps, decay, evenness, walk.totals[2].mean() / steps)
    return Growth(*(xp.nan_to_num(part).astype(walk.logs.dtype) for part in growth))


def _standardised(features: Array) -> tuple[Array, Array]:
    """Centred over the paths of each block, and of unit spread; and the factor that made them so."""
    xp, centred = namespace(features), features - features.mean(axis=2, keepdims=True)
    with np.errstate(all="ignore"):
        spread = xp.sqrt((centred**2).mean(axis=(0, 2)))
        factor = xp.where(spread > 1e-5 * xp.abs(features).mean(axis=(0, 2)) + 1e-15, 1 / spread, 0)
    return centred * factor[:, None], factor


def _correlations(features: Array) -> Array:
    """`[feature, lag]`: each one's autocorrelation, up to half the blocks."""
    xp, rows = namespace(features), _standardised(features)[0].swapaxes(0, 1)
    products = rows @ rows.swapaxes(1, 2)
    spread = xp.sqrt(xp.diagonal(products, axis1=1, axis2=2)) + 1e-15
    first = np.arange(BLOCKS // 2)
    return (products / spread[:, None] / spread[:, :, None])[:, first, first + LAGS[:, None]].mean(axis=2)


def _critic(walk: _Walk, usable: Array) -> Array:
    """Least-squares temporal differences over one memory: `U(x) = E[sum of the effect's excess + U(x later)]`."""
    xp, (features, factor) = namespace(walk), _standardised(walk.features)
    totals = xp.cumsum(walk.sums - walk.sums.mean(axis=2, keepdims=True), axis=0)
    rows = lambda array: array.swapaxes(0, 1).reshape(array.shape[1], -1)
    now, later = (rows(part * usable[:, None]) for part in (features[:-PER_MEMORY], features[PER_MEMORY:]))
    returns = rows(totals[PER_MEMORY:] - totals[:-PER_MEMORY])
    with np.errstate(all="ignore"):
        matrix, sides = (xp.nan_to_num(now @ other.T / now.shape[1]) for other in (now - later, returns))
        return xp.nan_to_num(xp.linalg.solve(matrix + RIDGE * np.eye(len(matrix)), sides).T * factor)


def _walk(model: Model, words: Array, purpose: Array, states: Array, stride: Array, *rest: Array | Features) -> _Walk:
    walk = _follow(model, words, namespace(purpose).asarray(purpose, np.uint32), states, stride, *rest)
    return walk if model.traced else jax.device_get(walk)


@kernel
def _follow(
    model: Model, words: Array, purpose: Array, states: Array, stride: Array, features: Features, damping: Array
) -> _Walk:
    lanes, system = Lanes(model, most_operations=MOST_DIFFERENTIATED), model.system
    stream = lanes.stream(words, SURVEY + purpose, jnp.arange(PILOT, dtype=np.uint32))
    seed = (np.random.default_rng(0).standard_normal(states.shape) * model.free[:, None]).astype(states.dtype)
    seed = seed / np.linalg.norm(seed, axis=0)

    def step(carry: tuple[Pack, ...], noise: Pack, _: Array) -> tuple[Pack, ...]:
        states, tangent, sums, logs, forced, expansion, mass, shifts = carry
        shift, damped = noise, tangent
        if system.noise_size:
            if not system.continuous:
                still = jax.tree.map(jnp.zeros_like, noise)
                damped = jax.jvp(lambda states: lanes.step(states, still), (states,), (tangent,))[1]
            shift = lanes.pack_noise(apply(-damping, lanes.unpack(damped), system.noise_size))
            shifts += lanes.dot(shift, shift)
        states, tangent = jax.jvp(lanes.step, (states, noise), (tangent, shift))
        unit = lanes.unpack(tangent) / features.units + 1e-12 * seed  # so that a direction that is erased grows back
        square = lanes.dot(lanes.pack(unit), lanes.pack(unit))
        tangent = lanes.pack(unit * features.units * lax.rsqrt(square))
        forced, log = jnp.minimum((forced + 1) * square, 1e20), jnp.log(square) / 2
        sums += lanes.read(states) - features.level
        return states, tangent, sums, logs + log, forced, expansion + jnp.maximum(log, 0), mass + forced, shifts

    def block(carry: tuple[Pack, ...], index: Array) -> tuple[tuple[Pack, ...], tuple[Array, ...]]:
        (states, tangent, *totals), logs = carry, jnp.zeros(PILOT)
        if has_tangents(model):
            first = states, tangent, jnp.zeros((len(features.level), PILOT)), logs, *totals
            states, tangent, sums, logs, *totals = lanes.advance(
                step, first, stream, index * stride, stride, LONGEST_STRIDE
            )
        else:
            states, sums = advance_summing(lanes, states, stream, index * stride, stride, features.level)
        return (states, tangent, *totals), (features(model, lanes.unpack(states)), sums, logs)

    first = lanes.pack(jnp.asarray(states)), lanes.pack(jnp.asarray(seed * features.units)), *jnp.zeros((4, PILOT))
    last, (visited, sums, logs) = lax.scan(block, first, jnp.arange(BLOCKS, dtype=np.int32))
    return _Walk(lanes.unpack(last[0]), visited, sums, logs, jnp.stack(last[3:]))
