"""Which estimator gives each lag, and with what kick, decided on small trial runs."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..dynamics import NoiseKind
from ..ensemble import PILOT, AbstractMeasure, Model, Moments, frozen, kernel, namespace
from ..errors import InputError
from ..internals import Smoothness
from ._estimators import AbstractEstimator, Central, OneSided, PathKernel, Tangent
from ._experiment import Experiment, check_finite
from ._measures import Adjoints

ESTIMATORS = ("auto", "tangent", "reverse", "central", "one-sided", "path-kernel")
# Tangents are given up once they stray from finite kicks by this share of the largest mean square so far.
STRAY = 0.02
ALIKE = 1.5
# Reverse mode costs about as much as this many tangents for each effect.
REVERSE_COST = 8


class Recipe(NamedTuple):
    """Derivatives up to the lag `switch`, and the `late` estimator from there on."""

    early: str
    late: str
    estimator: AbstractEstimator
    switch: Any
    sizes: Any  # [cause]
    central: Moments | None = None  # a trial run with central kicks

    def measures(self, experiment: Experiment) -> tuple[AbstractMeasure, AbstractMeasure]:
        grid, xp = experiment.grid, namespace(self.switch)
        early = experiment.measure(Tangent(), self.sizes, self.switch)
        if self.early == "reverse":
            early = Adjoints(early.pushes, early.active, grid.lags, grid.stride)
        return early, experiment.measure(self.estimator, self.sizes, xp.where(self.switch < grid.lags, grid.lags, 0))


def choose(experiment: Experiment, estimator: str, kick: Any, samples: int, stationary: bool) -> Recipe:
    model, lags = experiment.model, experiment.grid.lags
    sizes = experiment.scales.kicks(samples) if kick is None else _given_sizes(experiment, kick)
    reversible = stationary and not experiment.squares
    if estimator == "reverse" and not reversible:
        raise InputError('estimator="reverse" gives the mean response in the stationary state of equations only.')
    if estimator in ("tangent", "reverse"):
        return Recipe(estimator, "central", Central(), lags, sizes)
    if estimator == "path-kernel":
        return Recipe("tangent", estimator, _path_kernel(experiment, sizes)[0], 0, sizes)
    upwards = estimator == "auto" and kick is None and not model.traced and experiment.scales.at_zero
    if estimator == "one-sided" or upwards:
        return Recipe("tangent", "one-sided", OneSided(), 0, sizes)
    if kick is not None:
        return Recipe("tangent", "central", Central(), 0, sizes)
    if experiment.single_path and estimator == "auto" and model.traits.in_state < Smoothness.FOREIGN:
        return Recipe("tangent", "central", Central(), lags, sizes)
    if estimator == "central" or not model.smooth:
        return Recipe(
            "tangent",
            "central",
            Central(),
            0,
            frozen(lambda: _smaller_if_free(experiment, sizes), model.traced),
        )
    many_causes = len(experiment.causes.names) > REVERSE_COST * len(model.effects)
    many_causes &= model.system.solver_tolerance == math.inf  # an adaptive solver's reverse mode takes whole Jacobians
    early = "reverse" if reversible and many_causes and not model.traced else "tangent"
    trials = lambda: experiment.trials((Tangent(), sizes), (Central(), sizes))
    if model.traced:
        return Recipe(early, "central", Central(), frozen(lambda: _switch(*trials()), True), sizes)
    tangent, central = trials()
    check_finite(experiment, central)
    recipe = Recipe(early, "central", Central(), int(_switch(tangent, central)), sizes, central)
    if recipe.switch < lags / 4 and model.system.continuous and model.system.noise_size:
        damped, trial = _path_kernel(experiment, sizes)
        if _variance(trial)[recipe.switch :].sum() < _variance(central)[recipe.switch :].sum():
            return recipe._replace(late="path-kernel", estimator=damped)
    return recipe


def swamped_from(early: Moments, central: Moments, switch: int) -> int:
    """The first lag at which a full run of tangents shows tails that its trial missed."""
    with np.errstate(all="ignore"):
        excess = early.mean("square") > 4 * _yardstick(central) + 4 * central.mean("square")
        swamped = (excess | ~np.isfinite(early.mean("square"))).any(axis=(1, 2))
    return min(switch, int(np.argmax(swamped))) if swamped.any() else switch


def _switch(tangent: Moments, central: Moments) -> Any:
    """The first lag at which tangents no longer follow the finite kicks along the same paths."""
    xp = namespace(tangent.sums, central.sums)
    with np.errstate(all="ignore"):
        stray = ((tangent.scatter("response") - central.scatter("response")) ** 2).sum(axis=0) * central.sums[
            "count"
        ].sum()
        # Tangents have no bias, so they also stay while they scatter as the kicks do.
        ratio = _variance(tangent) / _variance(central)
        sound = ((stray <= STRAY * _yardstick(central) + 1e-30) | ((ratio < ALIKE) & (ratio > 1 / ALIKE))).all(
            axis=(1, 2)
        )
    return xp.where(sound[1:].all(), len(sound), 1 + xp.argmin(sound[1:]))


def _yardstick(central: Moments) -> Any:
    """`[lag, effect, 1]`: the largest mean square of each effect's responses so far."""
    square = central.mean("square").max(axis=2, keepdims=True)
    return np.maximum.accumulate(square, axis=0) if namespace(square) is np else jax.lax.cummax(square, axis=0)


def _variance(trial: Moments) -> Any:
    with np.errstate(all="ignore"):
        return namespace(trial.sums).nan_to_num(trial.mean("square") - trial.mean("response") ** 2, nan=np.inf)


def _smaller_if_free(experiment: Experiment, sizes: Any) -> Any:
    """An eighth of the kick has a 64th of the bias, and outside chaos and jumps it adds no variance."""
    xp = namespace(sizes)
    smaller = experiment.scales.at_least_resolved(sizes / 8)
    large, small = (
        _variance(trial).max(axis=0) for trial in experiment.trials((Central(), sizes), (Central(), smaller))
    )
    return xp.where(((small <= 2 * large + 1e-6) & (small >= large / 2 - 1e-6)).all(axis=0), smaller, sizes)


def _given_sizes(experiment: Experiment, kick: Any) -> Any:
    sizes = kick * experiment.causes.norms
    if not experiment.model.traced and (lost := np.abs(sizes) < 64 * experiment.scales.rounding).any():
        raise InputError(
            f"kick={kick:g} is lost to rounding in {experiment.causes.names[np.argmax(lost)]!r}. "
            'Use a larger kick, estimator="tangent", or jax.enable_x64.'
        )
    return sizes


def _path_kernel(experiment: Experiment, sizes: Any) -> tuple[PathKernel, Any]:
    """The damping with the least variance among rates a factor of two apart, and its trial run."""
    model, steps = experiment.model, experiment.grid.lags * experiment.grid.stride
    if not model.system.noise_size or model.system.noise_kind is NoiseKind.BITS:
        raise InputError('estimator="path-kernel" needs a system with normal noise, given as noise= or diffusion.')
    if not model.smooth:
        raise InputError('estimator="path-kernel" needs a smooth system and observable. Use "central".')
    rates = 2.0 ** np.arange(0, -math.log2(steps) - 1, -1)[:12]  # for each step

    def best() -> tuple[Any, Any]:
        xp = jnp if model.traced else np
        inverse = xp.linalg.pinv(xp.asarray(_noise_gain(model, experiment.starts.pilot)))
        dampings = [(rate * inverse).astype(inverse.dtype) for rate in rates]
        if model.traced:
            cost = lambda damping: _variance(experiment.trials((PathKernel(damping), sizes))[0]).sum()
            return jnp.stack(dampings)[jnp.argmin(jax.lax.map(cost, jnp.stack(dampings)))], None
        trials = experiment.trials(*((PathKernel(damping), sizes) for damping in dampings))
        # A trial is too small to meet the tails of weakly damped tangents, so take the next stronger rate.
        least = max(int(np.argmin([_variance(trial).sum() for trial in trials])) - 1, 0)
        return dampings[least], trials[least]

    damping, trial = frozen(best, model.traced)
    return PathKernel(damping), trial


@kernel
def _noise_gain(model: Model, states: Any) -> jax.Array:
    """`[state, noise]`: how much the noise moves the state in one step, on average."""
    system = model.system
    gain = lambda state: jax.jacfwd(system.step, 1)(state, jnp.zeros(system.noise_size))
    return jax.vmap(gain, -1)(states[:, : PILOT // 8]).mean(axis=0)
