"""The error that the solver's step leaves, from a small run at half the step along the same noise."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from ..ensemble import PILOT, Model, Moments, epsilon, frozen, probe, run
from ..findings import Finding
from ._estimators import Central, Tangent
from ._experiment import Experiment
from ._kick_size import or_at_rest
from ._recipe import Recipe
from ._sampler import curve_of

# By Richardson's rule a second-order solver errs by this many times the change. As a standard error it lets the
# 95% band hold the error of a first-order one too.
RICHARDSON = 4 / 3
# The second, larger run has at most this share of the samples, and this many.
SHARE, MOST_SAMPLES = 32, 2**18
# The first has this share, but no fewer than these and no more than a pilot.
FIRST_SHARE, FEWEST_SAMPLES = 16, 64
# Paths first run for this many gaps, in which their stationary state takes on the error too.
GAPS = 4
REMARKABLE = 0.01  # of the largest response


def finer_model(model: Model, states: Any, steps: int, negligible: float, *, shared: bool = False) -> Model | None:
    """The model at half its step; None if it has no step, or one whose error over `steps` is surely `negligible`.

    It may use the kernels of `model`, as `Model.in_half_steps` says, if they are to be `shared`.
    """
    finer = model.in_half_steps() if shared else model.refined()
    if finer is None or model.traced or model.system.noise_size:
        return finer
    units = or_at_rest(states.std(axis=1), np.abs(states).max(axis=1))[:, None] * model.free[:, None]
    around = (states + units * np.random.default_rng(0).uniform(-0.5, 0.5, states.shape)).astype(states.dtype)
    with np.errstate(all="ignore"):
        change = probe(finer, around).change
        change = change + probe(finer, around + change).change if finer.halved else change
        local = np.abs(change - probe(model, around).change) - 2 * epsilon() * np.abs(around)
        error = steps * (local.clip(0) / units)[model.free].mean(axis=1).max()
    return None if error < negligible else finer


def step_error(experiment: Experiment, recipe: Recipe, variance: Any, samples: int) -> Any:
    """`[lag, effect, cause]`: the estimated error of a response of this sampling `variance`, or None.

    Where chaos parts the two runs, their difference is mostly noise, and only what clearly exceeds it counts.
    """
    model, starts, grid = experiment.model, experiment.starts, experiment.grid
    negligible = 1e-5 if experiment.single_path else 0.1 / samples**0.5
    if (finer := finer_model(model, starts.pilot, grid.steps, negligible, shared=True)) is None:
        return None
    if not (starts.given or starts.restart):
        starts = starts.after_pilot(GAPS * starts.gap)
    exact = experiment.single_path and isinstance(recipe.switch, int) and recipe.switch == grid.lags
    measure = experiment.measure(Tangent() if exact else Central(), recipe.sizes)
    xp = jnp if model.traced else np

    def change(count: int) -> tuple[Any, Any]:
        def curves(model: Model, name: str) -> Any:
            entry = experiment.entry(f"{count} samples at {name}") if count > PILOT else None
            sampling = experiment.sampling(count)
            moments: Moments = run(model, [measure], starts, sampling, experiment.words, label=name, entry=entry)[0]
            return curve_of(moments, experiment.squares)

        with np.errstate(all="ignore"):
            difference = xp.nan_to_num(curves(model, "the step") - curves(finer, "half the step"), posinf=0, neginf=0)
        return difference[0], (difference[1:] ** 2).sum(axis=0)

    def estimate() -> Any:
        difference, noise = change(first := min(PILOT, samples, max(FEWEST_SAMPLES, samples // FIRST_SHARE)))
        if not model.traced and model.system.noise_size and recipe.early != "reverse":
            ratios = noise.sum(axis=(1, 2)) / (variance.sum(axis=(1, 2)) + 1e-30)
            if (count := int(min(4 * first * np.median(ratios[1:]), samples // SHARE, MOST_SAMPLES))) > 2 * PILOT:
                difference, noise = change(2 ** (count.bit_length() - 1))
        caution = xp.clip(25 * noise / (variance + 1e-30), 4, 25)  # two standard errors, and five where they are large
        return RICHARDSON * xp.sign(difference) * xp.maximum(xp.abs(difference) - xp.sqrt(caution * noise), 0)

    return frozen(estimate, model.traced)


def remarks(error: Any, curve: Any, variance: Any, dt: float) -> tuple[Finding, ...]:
    """A finding if the step is what limits the accuracy."""
    peaks = np.abs(curve).max(axis=0) + 1e-30
    shares = np.where(error**2 > 4 * variance, np.abs(error), 0) / np.maximum(peaks, REMARKABLE * peaks.max())
    if shares.max() < REMARKABLE:
        return ()
    text = f"The step dt={dt:g} errs by up to {shares.max():.0%} of a curve's peak. The bands include it. Halve dt."
    return (Finding("coarse step", text),)
