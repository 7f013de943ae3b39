"""The adjoint estimators: their damping, the length of their stretches, and noise for a system that has too little."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import Array
from ..dynamics import AbstractSystem, AbstractWrappedSystem, NoiseKind
from ..ensemble import PILOT, Model, iterate, kernel, namespace, settle, tile_width
from ._adjoint import Adjoint, Stretch
from ._study import Estimate, Study, Wanted
from ._survey import Growth, growth_under, survey

# The adjoint settles for this many e-folds. Without damping there may be no sampling error to hide what is left.
DAMPED_E_FOLDS, UNDAMPED_E_FOLDS = 6.0, 10.0
COUNTED, FEWEST_COUNTED = 5, 128  # times the rest of a stretch, and steps
# In memories. Each one more leaves a tenth of the bias, and adds to the variance.
SHORTEST_WINDOW, USUAL_WINDOW, LONGEST_WINDOW = 0.5, 0.75, 3.0
# The replay of a block must stay on the forward pass's path, so it may magnify rounding by only this many e-folds.
REPLAYED_E_FOLDS = 4.0
LONGEST_REPLAY = 128
MOST_KEPT = 2**24  # numbers in the states that a stretch keeps; a plain call may take 16 times as many
LARGEST_DENSE = 128
# In the time that damping takes, noise moves the state by a share of its spread. Below this share the likelihood ratio
# is hopelessly noisy, and added noise has these.
WEAK, ADDED = 0.025, (0.08, 0.16)


class Damping(NamedTuple):
    matrix: Array | None  # [noise, state] or its diagonal; None or zero for the pathwise derivative
    growth: Growth  # of the damped tangents
    sound: Array


class AddedNoise(AbstractWrappedSystem):
    """`x' = step(x) + strength * normal`, with the new draws first."""

    inner: AbstractSystem
    strength: jax.Array  # [state]

    noise_size = property(lambda self: len(self.strength) + self.inner.noise_size)
    continuous = property(lambda self: self.inner.continuous)  # pyright: ignore[reportAssignmentType]

    @property
    def noise_kind(self) -> NoiseKind:
        brownian = self.continuous and (not self.inner.noise_size or self.inner.noise_kind is NoiseKind.MOMENTS)
        return NoiseKind.MOMENTS if brownian else NoiseKind.NORMAL

    def step(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        return self.inner.step(state, noise[len(state) :]) + self.strength * noise[: len(state)]

    def right_hand_side(self, state: jax.Array, noise: jax.Array, time: jax.Array) -> jax.Array:
        return self.inner.right_hand_side(state, noise[len(state) :], time)


def undamped(study: Study) -> Damping:
    return Damping(None, study.survey.growth, study.survey.growth.tame)


def damped(study: Study, *, only_if_needed: bool) -> Damping:
    """The weakest damping that tames the tangents, among rates a factor of two apart."""
    model, found, xp = study.model, study.survey, study.survey.xp
    if not model.system.noise_size or model.system.noise_kind is NoiseKind.BITS:
        return Damping(None, found.growth, found.growth.tame & only_if_needed)
    inverse = _inverse_gain(study)

    def stronger(last: tuple[Array, Growth, Array]) -> tuple[Array, Growth, Array]:
        rate = xp.clip(2 * last[0], _natural_rate(study), 1).astype(inverse.dtype)
        growth = growth_under(model, study.words, study.starts.pilot, found, rate * inverse)
        return rate, growth, growth.tame

    too_weak = lambda rate, growth: WEAK**2 * growth.shift > rate
    unfinished = lambda last: ~last[2] & (last[0] < 1) & ~too_weak(*last[:2])
    first = np.zeros((), inverse.dtype), found.growth, found.growth.tame & only_if_needed
    rate, growth, tame = iterate(unfinished, stronger, first, model.traced)
    return Damping(rate * inverse if model.traced or rate else None, growth, tame & ~too_weak(rate, growth))


def by_path_kernel(study: Study, wanted: Wanted, damping: Damping, samples: int) -> Estimate:
    """With a window that keeps its bias under the sampling error, which falls as 1 / sqrt(samples).

    Where errors are kept, a small run foretells how precise the answer will be.
    """
    if not wanted.errors or damping.matrix is None or samples <= PILOT:
        return by_adjoint(study, wanted, damping, samples, USUAL_WINDOW + np.log10(max(samples / PILOT, 1)) / 2)
    trial = by_adjoint(study.independent(0), wanted, damping, PILOT, USUAL_WINDOW)
    with np.errstate(all="ignore"):
        clear = np.nan_to_num(trial.value**2 / trial.variance).max() - 2 * np.log(trial.value.size)
        window = np.log10(0.6 * np.sqrt(max(clear, 1) * samples / PILOT)).clip(SHORTEST_WINDOW, LONGEST_WINDOW)
    return by_adjoint(study, wanted, damping, samples, window)


def by_adjoint(study: Study, wanted: Wanted, damping: Damping, samples: int, window: float) -> Estimate:
    """NaN if the damping is not sound, or a stretch would not fit in memory."""
    model, found, xp, size = study.model, study.survey, study.survey.xp, len(study.starts.pilot)
    is_damped = np.False_ if damping.matrix is None else (damping.matrix != 0).any()
    e_folds = xp.where(is_damped, DAMPED_E_FOLDS, UNDAMPED_E_FOLDS)
    stretch = _stretch(study, e_folds / xp.maximum(damping.growth.decay, 1e-9), window * is_damped)
    blocks, room = sum(stretch[1:4]), MOST_KEPT // (size * min(PILOT, tile_width(model)))
    most = int(np.clip(room, 192, 4096)) if model.traced else 768 if room > 4 * 768 else 192
    while not model.traced and most < min(blocks, 16 * room):  # few sizes, since each is a compilation
        most *= 4
    sound = damping.sound & (blocks <= most)
    shape, groups = (len(wanted.weights), len(wanted.elements)), _values(study, wanted)
    if not (model.traced or sound):
        return Estimate(np.full(shape, np.nan), np.zeros((1, *shape)), np.zeros(shape), np.zeros(shape, bool), None)
    stretch = Stretch(*(xp.where(sound, part, 1).astype(np.int32) for part in stretch))
    measure = Adjoint(
        stretch, damping.matrix, found.features, found.critic, wanted.weights, wanted.leaves, most, LONGEST_REPLAY,
        wanted.errors,
    )  # fmt: skip
    moments = study.run(measure, samples, groups)
    with np.errstate(all="ignore"):
        value = xp.where(sound, moments.mean("derivative")[:, wanted.elements], np.nan)
        scatter = moments.scatter("derivative")[..., wanted.elements] if wanted.errors else 0 * value[None]
        return Estimate(value, scatter, xp.exp(-e_folds) * xp.abs(value), xp.zeros(shape, bool), moments.mean("level"))


def by_added_noise(study: Study, wanted: Wanted, samples: int) -> Estimate:
    """The path-kernel estimate at two strengths of added noise, extrapolated to none by Richardson's rule.

    Smooth averages change as the noise's variance. The correction also counts as bias, since they may not be smooth.
    """
    model, found, xp = study.model, study.survey, study.survey.xp
    spread = study.starts.pilot.std(axis=1) * model.free * ~found.growth.tame

    def estimate(share: Array) -> Estimate:
        strength = (share * xp.sqrt(_natural_rate(study)) * spread).astype(spread.dtype)
        noisy = model.with_system(AddedNoise(model.system, strength))
        states = settle(noisy, study.words, study.starts.pilot, 2 * found.memory, stagger=False)
        starts = study.starts._replace(pilot=states)
        other = Study(noisy, study.words, starts, survey(noisy, study.words, states, 4 * found.memory))
        return by_adjoint(other, wanted, damped(other, only_if_needed=True), samples, USUAL_WINDOW)._replace(level=None)

    both = study.each(estimate, xp.asarray(ADDED))
    share = 1 / ((ADDED[1] / ADDED[0]) ** 2 - 1)
    value, scatter = (part[0] + share * (part[0] - part[1]) for part in both[:2])
    correction, noise = value - both.value[0], ((scatter - both.scatter[0]) ** 2).sum(axis=0)
    bias = xp.sqrt(xp.maximum(correction**2 - noise, 0) + both.bias[0] ** 2)
    return Estimate(value, scatter, bias, both.rough[0], None)


def _values(study: Study, wanted: Wanted) -> int:
    numbers = sum(np.size(study.model.numbers[at]) for at in wanted.leaves)  # type: ignore
    return len(wanted.weights) * numbers if wanted.errors else 1


def _natural_rate(study: Study) -> Array:
    """For each step: twice the rate at which tangents expand, which about minimises the variance as a damping."""
    found = study.survey
    return found.xp.minimum(found.xp.maximum(2 * found.growth.expansion, 2 / found.memory), 1)


def _stretch(study: Study, settling: Array, window: Array) -> Stretch:
    """As floats, for an adjoint that settles in these steps, and a `window` in memories."""
    found, xp = study.survey, study.survey.xp
    rest = xp.maximum(settling, (window + 1) * found.memory + settling / 4)
    faithful = REPLAYED_E_FOLDS / xp.maximum(found.growth.exponent, 1e-9)
    stride = xp.ceil(xp.clip(xp.minimum(rest / 20, faithful), 1, LONGEST_REPLAY))
    settling, rest, *windows = (xp.ceil(n / stride) for n in (settling, rest, window * found.memory, found.memory))
    return Stretch(
        stride, xp.maximum(COUNTED * rest, xp.ceil(FEWEST_COUNTED / stride)), settling, rest - settling, *windows
    )


def _inverse_gain(study: Study) -> Array:
    """From a change of the state to the noise that comes nearest to making it in one step, on average."""
    model, units = study.model, study.survey.features.units
    xp, sizes = namespace(units) if not model.traced else jnp, (model.system.noise_size, len(units))
    states, count = study.starts.pilot[:, :32], min(sizes)
    gain = lambda draws: xp.asarray(_mean_gain(model, states, draws.astype(units.dtype))) / units
    if type(model.system) is not AddedNoise and max(sizes) <= (LARGEST_DENSE if model.traced else 16 * LARGEST_DENSE):
        whole = gain(np.eye(sizes[0]))
        if model.traced or (np.diagonal(whole) ** 2).sum() < 0.9 * (whole**2).sum():
            return (xp.linalg.pinv(whole, rcond=1e-3) / units.T).astype(units.dtype)
        diagonal = np.diagonal(whole)
    else:
        diagonal = gain((np.arange(sizes[0]) < count)[:, None])[:count, 0]
    return (diagonal / (diagonal**2 + 1e-6 * (diagonal**2).max() + 1e-30) / units[:count, 0]).astype(units.dtype)


@kernel.brief
def _mean_gain(model: Model, states: Array, directions: Array) -> jax.Array:
    """`[state, n]`: how far one step moves along each of the `[noise, n]` directions of the noise."""
    step, zero = model.system.step, jnp.zeros(model.system.noise_size)
    along = lambda state, direction: jax.jvp(lambda noise: step(state, noise), (zero,), (direction,))[1]
    return jax.vmap(jax.vmap(along, (None, -1), -1), (-1, None))(states, directions).mean(axis=0)
