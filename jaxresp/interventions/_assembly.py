"""From the sums of an experiment to a `Response`."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..ensemble import Model, namespace, run_exact
from ..errors import NumericalError
from ..internals import Smoothness
from ..results import Response, Status
from ._causes import Causes
from ._estimators import Central, Tangent
from ._experiment import Experiment, Grid
from ._gradients import readings_after, with_central_differences, with_derivative_of
from ._measures import Kicks
from ._recipe import Recipe
from ._sampler import Sample, curve_of, fit_deviations, sample
from ._step_error import remarks


class Curves(NamedTuple):
    """`[..., lag, effect, cause]`, for a unit of each push in the system's own units."""

    mean: Any
    scatter: Any
    square: Any
    draws: Any
    failed: Any
    switch: Any
    refused: Any = 0  # whether a gradient through chaos was

    @property
    def variance(self) -> Any:
        return (self.scatter**2).sum(axis=0)


def curves_of(experiment: Experiment, recipe: Recipe, result: Sample) -> Curves:
    model, lags = experiment.model, experiment.grid.lags
    curves = result.blend(lambda moments: curve_of(moments, experiment.squares))
    square = result.central.mean("square")[:, -len(model.effects) :]
    # At lag 0 the answer is the push, free of rounding.
    if not (model.has_observable or experiment.squares or model.system.kick_spreads):
        xp, at_once, pushes = namespace(curves), (np.arange(lags) == 0)[:, None, None], experiment.causes.pushes.T
        curves = xp.where(at_once, np.eye(len(curves), 1)[..., None, None] * pushes, curves)
        square = xp.where(at_once, pushes**2, square)
    draws = curves[0] + fit_deviations(experiment, recipe, result.switch) if model.system.draw_count else None
    return Curves(curves[0], curves[1:], square, draws, result.failed, result.switch)


def differentiable_curves(experiment: Experiment, recipe: Recipe, samples: int, kick_is_given: bool) -> Curves:
    """Under a trace: the recipe's curves, with a derivative that kinks, jumps and chaos do not spoil."""
    model, starts, roughness = experiment.model, experiment.starts, experiment.model.traits.in_all

    def curves(recipe: Recipe) -> Curves:
        found = curves_of(experiment, recipe, sample(experiment, recipe, samples))
        return jax.tree.map(lambda leaf: jnp.asarray(leaf, float), found)

    # Without noise, a few fixed starts give a plain sum, whose derivative is the one along its paths.
    finite_sum = starts.given and not model.system.noise_size and roughness < Smoothness.FOREIGN
    estimator = recipe.estimator if recipe.late == "one-sided" else Central()
    kicks = recipe if kick_is_given else Recipe("tangent", "central", estimator, 0, experiment.scales.kicks(samples))
    gauge = lambda: readings_after(model, starts, experiment.words, experiment.grid.steps)
    value, other, only_if = lambda: curves(recipe), lambda: curves(kicks), starts.chaotic
    if roughness > Smoothness.KINKED and not finite_sum:
        only_if = True
    elif roughness is Smoothness.KINKED and not (finite_sum or kick_is_given):
        value = lambda: with_derivative_of(lambda: curves(recipe), other)
    found, refused = with_central_differences(value, other, gauge, samples, only_if=only_if)
    return found._replace(refused=refused)


def assemble(
    experiment: Experiment, recipe: Recipe, curves: Curves, step_error: Any, units: Any, blank: Response
) -> Response:
    model, starts, status, findings = experiment.model, experiment.starts, Status.OK, blank.findings
    if model.traced:
        status = Status.first_of(
            {
                Status.NOT_STATIONARY: jnp.logical_not(starts.found),
                Status.IMPRECISE: jnp.logical_or(starts.imprecise, experiment.scales.imprecise),
                Status.BLEW_UP: (curves.failed > 0) | ~jnp.isfinite(curves.mean).all(),
                Status.CHAOTIC_GRADIENT: curves.refused > 0,
            }
        )
    elif step_error is not None:
        findings += remarks(step_error, curves.mean, curves.variance, model.system.dt)
    return dataclasses.replace(
        blank,
        curve=curves.mean * units,
        scatter=curves.scatter * units,
        draws=None if curves.draws is None else curves.draws * units,
        step_error=None if step_error is None else step_error * units,
        mean_square=curves.square * units**2,
        kick=recipe.sizes / experiment.causes.norms,
        linear_range=experiment.scales.reach / experiment.causes.norms,
        methods=(recipe.early, recipe.late),
        choice=(np.arange(experiment.grid.lags) >= curves.switch).astype(np.int32),
        status=status,
        findings=findings,
    )


def exact(model: Model, grid: Grid, causes: Causes, units: Any, blank: Response, kick: Any) -> Response:
    """A linear system responds alike along every path, and to a kick of any size."""
    floats = lambda array: namespace(array).asarray(array, jnp.result_type(float))
    sizes, centre = floats(causes.norms), floats(np.zeros(len(model.effects)))
    measure = Kicks(Tangent(), floats(causes.pushes), sizes, centre, np.int32(grid.lags), grid.lags, grid.stride)
    curves = run_exact(model, measure, "response") * units
    finite = namespace(curves).isfinite(curves).all()
    if not model.traced and not finite:
        raise NumericalError("The response overflowed before the horizon: the system is unstable. Shorten the horizon.")
    return dataclasses.replace(
        blank,
        curve=curves[0],
        draws=curves[1:] if len(curves) > 1 else None,
        mean_square=curves[0] ** 2,
        kick=np.ones(len(sizes)) * (1.0 if kick is None else kick),
        status=Status.first_of({Status.BLEW_UP: ~finite}) if model.traced else Status.OK,
        samples=1,
    )
