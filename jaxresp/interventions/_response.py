"""`response`: the mean effect of a kick, over an ensemble of paths that share their noise."""

import dataclasses
import functools
import hashlib
import math
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from .. import arguments
from ..dynamics import AbstractSystem, key_words
from ..ensemble import (
    Checkpoint,
    Model,
    Starts,
    Steady,
    find_starts,
    in_enough_precision,
    is_traced,
    starts_of,
)
from ..errors import InputError
from ..results import Response
from ._assembly import assemble, curves_of, differentiable_curves, exact
from ._causes import Causes
from ._experiment import Experiment, Grid, checked_time, groups_for
from ._mediation import Mediated, holding, in_closed_form
from ._parameter_inputs import Setup, with_parameter_inputs
from ._recipe import ESTIMATORS, choose
from ._sampler import sample
from ._step_error import step_error
from ._tolerance import FIRST_BATCH, MOST_SAMPLES, to_tolerance

RESPONSE = 11  # the purpose of its key
SAMPLES = 10_000


def response(
    system: AbstractSystem,
    horizon: float,
    *,
    every: float | None = None,
    samples: int | None = None,
    tolerance: float | None = None,
    causes: Iterable[str] | Mapping[str, PyTree] | None = None,
    hold: Iterable[str] = (),
    kick: float | jax.Array | None = None,
    observable: Callable[[PyTree], PyTree] | None = None,
    start: PyTree = None,
    at: float | jax.Array | None = None,
    estimator: str = "auto",
    statistic: str = "mean",
    condition: Callable[[PyTree], jax.Array] | None = None,
    burn_in: float | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    key: Any = None,
) -> Response:
    """How each variable moves, on average, after a unit kick to another: `d E[effect(t)] / d cause(0)`.

    It works under `jax.jit`, `vmap` and `grad`, where a failure is the result's `.status`.

    Args:
        system: Any system. The bands of a fitted one include the uncertainty of its fit.
        horizon: The last lag, in the unit of `dt`. It is rounded down to a whole number of `every`.
        every: The time between lags, a multiple of `dt`. By default every step, or about 100 lags of a finely
            stepped equation.
        samples: How many starts. Each is kicked in every cause. With `tolerance`, the most to take.
        tolerance: Sample until no standard error of the sampling is above this.
        causes: The variables to kick, or a dict of named patterns, each like the state. The name of an array in the
            state stands for all its variables. A name may be a parameter's, which then changes for one step.
        hold: The variables that keep their unkicked course. The total response less this one passes through them.
        kick: The size of finite kicks. By default the estimator and the size are chosen, lag by lag.
        observable: From one state to a dict of named numbers or arrays, which become the effects.
        start: States along a leading axis, reused in turn in place of a burn-in, and fixed under `grad`.
        at: The time of the kick, for a system that depends on time. By default, the mean over its period, or time 0.
        estimator: "auto", "tangent", "reverse", "central", "one-sided" or "path-kernel".
        statistic: "mean" or "variance": which statistic of each effect responds.
        condition: From one state to whether that start counts.
        burn_in: The time to reach the stationary state. By default it is measured.
        checkpoint: A file that keeps the progress of a long run. The same call resumes from it.
        key: A JAX key or an integer seed.

    Returns:
        The curves `[lag, effect, cause]`. Their errors cover the sampling, the solver's step and any fit.
    """
    arguments.choice("estimator", estimator, ESTIMATORS)
    squares = arguments.choice("statistic", statistic, ("mean", "variance")) == "variance"
    samples = None if samples is None else arguments.count("samples", samples, most=MOST_SAMPLES)
    tolerance = None if tolerance is None else arguments.positive("tolerance", tolerance)
    system, causes, observable, start = with_parameter_inputs(Setup(system, causes, observable, start))
    system, kick = holding(system, hold), _checked_kick(kick)
    plain = observable is None and condition is None and not squares and estimator == "auto"
    if plain and start is None and (found := in_closed_form(system, horizon, every, causes, kick, at)) is not None:
        return found
    fine, substeps = system.subdivided() if isinstance(system, AbstractSystem) else (system, 1)
    others = key, start, kick, at, list(causes.values()) if isinstance(causes, Mapping) else None
    weak_noise = observable is None or start is None
    stage = functools.partial(Model.of, fine, observable, condition, weak_noise=weak_noise, also=others)
    model, at = stage(), checked_time(system, at)
    grid, pushed, words = Grid.of(system, horizon, every), Causes.of(system, causes), key_words(key, RESPONSE)
    groups_for(grid.lags * len(model.effects) * len(pushed.names))
    scales = system.scaling.scale if observable is None else np.ones(len(model.effects))
    units = scales[:, None] ** (1 + squares) * pushed.norms
    blank = Response(
        None,
        effects=model.effects,
        causes=pushed.names,
        step=grid.stride * system.dt,
        methods=("exact",),
        stride=grid.shown,
        continuous=system.continuous,
        inputs=system.inputs,
        unit=system.unit,
        quantity="response of the variance" if squares else "response",
        time=at,
        fit="" if model.traced else system.fit_digest,
        findings=() if model.traced else system.cautions(math.ceil(horizon / system.dt)),
    )
    grid = dataclasses.replace(grid, stride=grid.stride * substeps)
    if system.linear and plain and system.timing is None:
        return exact(model, grid, pushed, units, blank, kick)
    lead, checkpointed = arguments.steps("burn_in", burn_in, system.dt / substeps), None
    if not model.traced:
        identity = _identity(model, grid, pushed, start, kick, at, statistic, lead)
        blank = dataclasses.replace(blank, source=_digest(identity), keys=words[None])
        extent = {"number of samples": repr((samples, tolerance)), "estimator": estimator, "key": repr(words.tolist())}
        checkpointed = None if checkpoint is None else Checkpoint(checkpoint, identity | extent)
    elif checkpoint is not None:
        raise InputError("A checkpoint cannot be written under jit, vmap or grad.")

    def run(model: Model) -> Response:
        steady = Steady.LEVELS if squares else Steady.LINEARISATION
        find = lambda: tuple(find_starts(system, model, words, start, lead, at=at, steady=steady))
        starts = Starts(*(find() if checkpointed is None else checkpointed.remembered("starts", find)))
        by_derivative = starts.pool == 1 and not system.noise_size and model.smooth and estimator in ESTIMATORS[:2]
        options = {"squares": squares, "kicked": kick is None and not by_derivative, "checkpoint": checkpointed}
        experiment = Experiment.of(model, starts, words, grid, pushed, **options)
        # Reverse mode takes every point of a path as a start.
        stationary = not (starts.given or starts.restart) and at is None and condition is None
        stationary &= not isinstance(system, Mediated)
        stationary &= burn_in is None or estimator == "reverse"
        recipe_for = lambda samples: choose(experiment, estimator, kick, samples, stationary)
        if starts.given and not system.noise_size:  # a second run from the same start would say nothing new
            count = min(samples or starts.pool, starts.pool)
        elif tolerance is not None:
            recipe, result, error, findings = to_tolerance(experiment, recipe_for, units / tolerance, samples)
            known = dataclasses.replace(blank, findings=(*blank.findings, *findings), samples=result.main.samples)
            return assemble(experiment, recipe, curves_of(experiment, recipe, result), error, units, known)
        elif (count := samples or max(SAMPLES, 0 if start is None else len(starts.origins))) < 2:
            raise InputError("samples must be at least 2, to give a standard error.")
        recipe = recipe_for(count)
        if model.traced:
            curves = differentiable_curves(experiment, recipe, count, kick is not None)
        else:
            curves = curves_of(experiment, recipe, sample(experiment, recipe, count))
        error = step_error(experiment, recipe, curves.variance, count)
        return assemble(experiment, recipe, curves, error, units, dataclasses.replace(blank, samples=count))

    return in_enough_precision(model, lambda: stage(widen=True), run)


def samples_needed(system: AbstractSystem, horizon: float, tolerance: float, **settings: Any) -> int:
    """About how many samples `response` takes to bring every standard error under `tolerance`.

    The error falls as the standard deviation of single responses over the square root of their number.
    This measures that deviation on a small run with the same `settings`.
    """
    trial = response(system, horizon, samples=FIRST_BATCH, **settings)
    if trial.scatter is None:
        return 1
    variance = np.sum(np.asarray(trial.scatter) ** 2, axis=0)[:: trial.stride].max(axis=(1, 2))
    needed = trial.samples * variance / arguments.positive("tolerance", tolerance) ** 2
    # The default kick shrinks as samples grow, and in chaos the variance rises with it.
    shrinking = np.equal(trial.estimator, "central") & (settings.get("kick") is None) & (needed > FIRST_BATCH)
    return max(2, math.ceil(np.where(shrinking, needed * (needed / FIRST_BATCH) ** 0.5, needed).max()))


def _identity(model: Model, grid: Grid, causes: Causes, start: Any, *settings: Any) -> dict[str, str]:
    """What a run estimates. A checkpoint, or a run that is merged with it, must have the same."""
    return {
        "system, observable or version of JAX": model.fingerprint,
        "horizon or spacing of lags": repr(dataclasses.astuple(grid)),
        "set of causes": _digest(causes.names, causes.pushes, causes.norms),
        "set of starts": _digest(None) if start is None else _digest("", starts_of(model.system, start)),
        "kick, its time, statistic or burn-in": repr(settings),
    }


def _digest(label: Any, *arrays: Any) -> str:
    parts = repr(label).encode(), *(np.asarray(array, float).tobytes() for array in arrays)
    return hashlib.blake2b(b"".join(parts), digest_size=16).hexdigest()


def _checked_kick(kick: Any) -> Any:
    if kick is None or (is_traced(kick) and not np.shape(kick)):
        return kick
    if np.shape(kick) or isinstance(kick, str) or not 0 < abs(kick) < math.inf:
        raise InputError(
            f'kick must be a number other than zero, not {kick!r}. For the limit, use estimator="tangent".'
        )
    return float(kick)
