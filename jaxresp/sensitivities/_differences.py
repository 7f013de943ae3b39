"""Time averages, and their derivatives by five-point central differences on common starts and noise."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ..arrays import Array
from ..dynamics import Stream
from ..ensemble import PILOT, AbstractMeasure, Lanes, Model, Moments, Pack, Tally, epsilon, iterate, namespace
from ..interventions import as_vector
from ._paths import LONGEST_STRIDE, Features, advance_summing, watched
from ._study import Estimate, Study, Wanted, with_numbers

BLOCKS, SETTLING = 64, 20
PER_RELAXATION = 6  # blocks
POINTS = np.array([-2, -1, 0, 1, 2])
# For a unit step: the slope to fourth order; its change from the three-point one; half a kink's jump in slope.
SLOPE, BEND, KINK = np.array([[1, -8, 0, 8, -1], [1, -2, 0, 2, -1], [3, -12, 18, -12, 3]]) / 12
# The outer points may move a mean or a spread of the state by this many standard deviations.
REACH = 0.3
MOST_TRIES, MOST_HALVINGS = 24, 6
NEGLIGIBLE, REMARKABLE = 1e-3, 0.03  # of a derivative


class TimeMeans(AbstractMeasure):
    """The sums `mean` and `drift` `[point, effect]` and `moments` `[point, 2, state]`, at each offset of the numbers.

    The weights fade in and out over a stretch (Tukey's window), which cancels oscillations sooner than equal ones.
    """

    offsets: Array | None  # [point, number]; None for the model as it is, which needs no time to settle
    stride: Array
    features: Features
    leaves: tuple[int, ...] = eqx.field(static=True, default=())

    @property
    def steps(self) -> int:
        return BLOCKS * int(self.stride)

    @property
    def copies(self) -> int:
        return 1 if self.offsets is None else len(self.offsets)

    @property
    def differentiates(self) -> bool:
        return False

    def __call__(self, lanes: Lanes, states: Pack, stream: Stream, tally: Tally) -> dict[str, jax.Array]:
        if self.offsets is None:
            return jax.tree.map(lambda sums: sums[None], self._along(lanes, states, stream, tally, 0))
        model: Model = lanes.model
        vector, unravel = as_vector([model.numbers[at] for at in self.leaves])

        def at(offset: Array) -> dict[str, jax.Array]:
            moved = Lanes(with_numbers(model, self.leaves, unravel(vector + offset.astype(vector.dtype))))
            return self._along(moved, moved.pack(lanes.unpack(states)), stream, tally, SETTLING)

        return lax.map(at, self.offsets)

    def _along(self, lanes: Lanes, states: Pack, stream: Stream, tally: Tally, settling: int) -> dict[str, jax.Array]:
        features, place = self.features, (np.arange(BLOCKS) - settling + 0.5) / (BLOCKS - settling)
        weights = np.sin(np.pi / 2 * (5 * np.minimum(place, 1 - place)).clip(0, 1)) ** 2
        weights, paths = weights / weights.sum(), len(tally.used)

        def block(carry: tuple[Pack, Array, Array], item: tuple[Array, ...]) -> tuple[tuple[Pack, Array, Array], None]:
            (states, means, moments), (index, weight, side) = carry, item
            states, sums = advance_summing(lanes, states, stream, index * self.stride, self.stride, features.level)
            standard = watched((lanes.unpack(states) - features.centre) / features.units)
            means += weight / self.stride * jnp.stack([sums, side * sums])
            return (states, means, moments + weight * jnp.stack([standard, standard**2])), None

        means, moments = (jnp.zeros((2, len(rows), paths)) for rows in (features.level, watched(features.centre)))
        items = np.arange(BLOCKS, dtype=np.int32), *(jnp.asarray(part, float) for part in (weights, 4 * place - 2))
        (_, (mean, drift), moments), _ = lax.scan(block, (states, means, moments), items)
        return {"mean": tally.by_group(mean), "drift": tally.by_group(drift), "moments": tally.total(moments)}


class _Stencil(NamedTuple):
    """The outcome at one step. The arrays are `[output]`, after any axis of groups."""

    value: Array
    scatter: Array
    bias: Array
    level: Array

    @property
    def variance(self) -> Array:
        return (self.scatter**2).sum(axis=0)

    @property
    def error(self) -> Array:
        return (self.variance + self.bias**2) ** 0.5


class _Search(NamedTuple):
    tries: Array
    halvings: Array
    step: Array
    stride: Array
    done: Array
    best: _Stencil
    roughness: "_Roughness"


class _Roughness(NamedTuple):
    """What the steps that left a clear misfit have shown. The arrays end with the axis of outputs."""

    step: Array  # the last one
    misfit: Array
    setbacks: Array  # how often it failed to fall as on a smooth curve, where it goes as the square of the step
    slopes: Array  # [3, output]: their number, their sum, and the sum of their squares

    def after(self, step: Array, stencil: _Stencil, usable: Array) -> "_Roughness":
        xp = namespace(self, stencil, usable)
        clear = usable & (stencil.bias > 3 * stencil.variance**0.5 + NEGLIGIBLE * xp.abs(stencil.value))
        setbacks = self.setbacks + (clear & (stencil.bias > self.misfit * (step / self.step) ** 1.5))
        slopes = self.slopes + xp.where(clear, xp.stack([1 + 0 * stencil.value, stencil.value, stencil.value**2]), 0)
        return _Roughness(
            xp.where(clear, step, self.step), xp.where(clear, stencil.bias, self.misfit), setbacks, slopes
        )

    def spread_about(self, value: Array) -> Array:
        count, total, squares = self.slopes
        return ((squares - 2 * total * value + count * value**2).clip(0) / count.clip(1)) ** 0.5


def time_average(study: Study, samples: int) -> tuple[Array, Array]:
    """`[effect]`: the stationary means, and their standard errors."""
    features, stride = study.survey.features, _stride(study)
    moments = study.run(TimeMeans(None, stride, features), samples, len(features.level), _apart(study, stride))
    return features.level[:, 0] + moments.mean("mean")[0], (moments.scatter("mean")[:, 0] ** 2).sum(axis=0) ** 0.5


def by_differences(study: Study, wanted: Wanted, samples: int, enough: Array = 0.0) -> Estimate:
    """One parameter after another. A bias below `enough`, or below the sampling error, is not worth a smaller step."""
    xp, vector = study.survey.xp, _numbers(study, wanted)

    def one(element: Array) -> tuple[Array, ...]:
        direction = xp.maximum(xp.abs(vector[element]), 1) * (xp.arange(len(vector)) == element)
        found = along(study, wanted, direction, samples, enough * direction[element])
        return *(part / direction[element] for part in found[:3]), *found[3:]

    value, scatter, bias, rough, level = (xp.moveaxis(a, 0, -1) for a in study.each(one, xp.asarray(wanted.elements)))
    return Estimate(value, scatter, bias, rough, level.mean(axis=-1))


def along(study: Study, wanted: Wanted, direction: Array, samples: int, enough: Array = 0.0) -> Estimate:
    """The derivative along a `direction` of the numbers, with a step of at most an eighth of it.

    The step shrinks until the stationary state moves little, and the run lengthens until it has settled. The step then
    halves for as long as the points clearly stray from a parabola, and the one with the least error is kept.
    """
    model, xp, features = study.model, study.survey.xp, study.survey.features
    floats, values = features.level.dtype, len(POINTS) * len(features.level)

    def run(step: Array, stride: Array, samples: int) -> Moments:
        offsets = (step * POINTS[:, None] * direction).astype(floats)
        return study.run(TimeMeans(offsets, stride, features, wanted.leaves), samples, values)

    def shrunk(step: Array, moments: Moments) -> Array:
        shift = _shift(study, moments)
        return xp.where(shift > 1.3 * REACH, step * xp.maximum(REACH / shift, 1 / 4), step).astype(floats)

    def attempt(last: _Search) -> _Search:
        moments = run(last.step, last.stride, samples)
        stencil, drifting = _stencil(study, wanted, moments, last.step)
        step = xp.where(last.halvings > 0, last.step, shrunk(last.step, moments))
        sized = step == last.step
        longer = sized & drifting & (2 * last.stride <= xp.minimum(64 * _stride(study), LONGEST_STRIDE))
        better = sized & ~longer & ~(stencil.error >= last.best.error) & xp.isfinite(stencil.error)
        # A smaller step that clearly gives another slope shows an error of the best one too.
        apart = xp.nan_to_num((stencil.value - last.best.value) ** 2 - 9 * (stencil.variance + last.best.variance))
        best = last.best._replace(bias=xp.maximum(last.best.bias, xp.sqrt(apart.clip(0)) * ~longer))
        value, scatter, bias = (xp.where(better, *pair) for pair in zip(stencil[:3], best[:3], strict=True))
        best = _Stencil(value, scatter, bias, stencil.level)
        floor = xp.maximum(xp.maximum(NEGLIGIBLE * xp.abs(stencil.value), enough), stencil.error / 2**0.5)
        halve = sized & ~longer & ~(stencil.bias <= floor).all()
        step, stride = xp.where(halve, step / 2, step), last.stride * (1 + longer)
        done = sized & ~longer & (~halve | (last.halvings == MOST_HALVINGS))
        roughness = last.roughness.after(last.step, stencil, ~longer)
        after = _Search(last.tries + 1, last.halvings + halve, step, stride, done, best, roughness)
        return jax.tree.map(lambda new, old: new.astype(old.dtype), after, last)

    step, stride, unknown = np.asarray(1 / 8, floats), _stride(study), np.full(len(wanted.weights), np.nan, floats)
    if not model.traced and samples > 2 * PILOT:  # a small run finds the first step sooner
        step = shrunk(step, run(step, stride, PILOT))
    blank = _Stencil(unknown, np.tile(unknown, (min(study.groups(values), samples), 1)), unknown, features.level[:, 0])
    smooth = _Roughness(unknown, unknown, np.zeros(len(unknown), np.int32), np.zeros((3, len(unknown)), floats))
    first = _Search(np.int32(0), np.int32(0), step, stride, np.False_, blank, smooth)
    with np.errstate(all="ignore"):
        *_, best, found = iterate(lambda last: ~last.done & (last.tries < MOST_TRIES), attempt, first, model.traced)
    rough = (found.setbacks >= 2) & (best.error > REMARKABLE * xp.abs(best.value))
    bias = xp.where(rough, xp.maximum(best.bias, found.spread_about(best.value)), best.bias)
    return Estimate(best.value, best.scatter, bias, rough, best.level)


def _stencil(study: Study, wanted: Wanted, moments: Moments, step: Array) -> tuple[_Stencil, Array]:
    """The stencil, and whether its slope still drifts along the stretch."""
    xp, level = study.survey.xp, study.survey.features.level[:, 0] + moments.mean("mean")[2]

    def combined(coefficients: np.ndarray, name: str = "mean") -> tuple[Array, Array]:
        parts = moments.mean(name), moments.scatter(name)
        mean, scatter = (
            ((coefficients[:, None] * part).sum(-2)[..., None, :] * wanted.weights).sum(-1) for part in parts
        )
        return mean / step, scatter / step

    # Rounding is the same along all paths of a system at rest, so their scatter does not show it.
    rounding = 4 * epsilon() * (xp.abs(wanted.weights) * xp.abs(level)).sum(axis=1) / step

    def clear(coefficients: np.ndarray, errors: float, name: str = "mean") -> Array:
        """The square of what exceeds that many standard errors."""
        mean, scatter = combined(coefficients, name)
        return xp.maximum(mean**2 - errors**2 * ((scatter**2).sum(axis=0) + rounding**2), 0)

    (value, scatter), tests = combined(SLOPE), (2 * np.log(len(wanted.weights))) ** 0.5
    drift = clear(np.sign(POINTS) / 6, np.hypot(3.5, tests), "drift")
    misfit = clear(BEND, np.hypot(2, tests)) + clear(KINK, np.hypot(3, tests))
    drifting = (drift > xp.maximum((NEGLIGIBLE * value) ** 2, misfit)).any()
    return _Stencil(value, scatter, (misfit + drift + rounding**2) ** 0.5, level), drifting


def _shift(study: Study, moments: Moments) -> Array:
    """The largest change of a mean or a spread of the state, in standard deviations. Infinite if paths blew up."""
    xp, (mean, square) = study.survey.xp, moments.mean("moments").swapaxes(0, 1)
    with np.errstate(all="ignore"):
        spread = xp.sqrt(xp.maximum(square - mean**2, 0))
        shifts = xp.maximum(xp.abs(mean - mean[2]), xp.abs(spread - spread[2])) / xp.maximum(spread[2], 1)
    finite = xp.isfinite(shifts).all() & xp.isfinite(moments.mean("mean")).all()
    return xp.where(finite, (shifts * watched(study.model.free & study.survey.forgetful[:, 0])).max(), np.inf) + 1e-9


def _stride(study: Study) -> Array:
    xp = study.survey.xp
    return xp.ceil(xp.clip(study.survey.relaxation / PER_RELAXATION, 1, LONGEST_STRIDE)).astype(np.int32)


def _apart(study: Study, stride: Array) -> Array:
    """Without noise, stretches that overlap on one path would repeat each other."""
    return 0 if study.model.system.noise_size else BLOCKS * stride


def _numbers(study: Study, wanted: Wanted) -> Array:
    return namespace(study.model.numbers).asarray(as_vector([study.model.numbers[at] for at in wanted.leaves])[0])
