"""Sampling until the standard errors are small enough."""

import math
import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..findings import Finding
from ._experiment import Experiment
from ._recipe import Recipe
from ._sampler import Sample, curve_of, sample
from ._step_error import step_error

FIRST_BATCH = 2048
MOST_SAMPLES = 10**11
MOST_UNASKED = 10**9
# A run of more operations than this, about two seconds' worth, is announced.
LONG_RUN = 5e10
LEAST_ROOM = 0.25


class Outcome(NamedTuple):
    recipe: Recipe
    sample: Sample
    step_error: np.ndarray | None
    findings: tuple[Finding, ...]


def to_tolerance(
    experiment: Experiment, recipe_for: Callable[[int], Recipe], precision: np.ndarray, most: int | None
) -> Outcome:
    """Sample in batches until each standard error times its `precision` is at most 1."""
    if experiment.model.traced:
        raise InputError(
            "Under jit, vmap or grad the number of samples is fixed: pass samples= in place of tolerance=."
        )

    shown, room = experiment.grid.shown, 1.0  # what the step's error leaves of the squared tolerance

    def variance(result: Sample) -> np.ndarray:
        return (result.blend(lambda moments: curve_of(moments, experiment.squares))[1:] ** 2).sum(axis=0)

    def needed(result: Sample) -> int:
        return math.ceil(result.main.samples * (variance(result) * precision**2 / room)[::shown].max())

    def unmet(text: str) -> Outcome:
        warnings.warn(text, stacklevel=6)
        return Outcome(recipe, result, error, (Finding("tolerance not reached", text),))

    first = min(FIRST_BATCH, most or FIRST_BATCH)
    recipe = recipe_for(first)
    result, batch = sample(experiment, recipe, first), 1
    if result.late is not None and needed(result) > 8 * first:  # choose the kick again, for the size of the real run
        recipe = recipe_for(min(needed(result), most or MOST_SAMPLES))
        result = sample(experiment, recipe, first)
    total = min(max(needed(result), first), most or MOST_UNASKED)
    error = step_error(experiment, recipe, variance(result) * first / total, total)
    taken = 0 * variance(result) if error is None else (error * precision) ** 2
    room = np.where(taken < 1, np.maximum(1 - taken, LEAST_ROOM), 1)
    pool, at_first = experiment.starts.pool, needed(result)
    while (total := needed(result)) > (done := result.main.samples) and done != most:
        if pool > 1 and done > 4 * pool and total > 4 * at_first:  # more noise no longer helps
            return unmet(
                f"The tolerance was not reached: the differences between the {pool:,} starts keep the errors above it."
            )
        if most is None and total > MOST_UNASKED:
            raise InputError(f"This tolerance takes about {total:.1e} samples. Raise it, or allow them with samples=.")
        more = min(max(math.ceil(1.1 * total) - done, first), (most or MOST_SAMPLES) - done)
        more = min(more, 7 * done) if pool > 1 else more
        measure = recipe.measures(experiment)[1]
        if more * experiment.model.cost * measure.steps * measure.copies > LONG_RUN:
            print(f"The tolerance takes about {done + more:,} samples.", file=sys.stderr)
        result = result.merge(sample(experiment, recipe._replace(switch=result.switch), more, batch))
        batch += 1
    if total > done:
        return unmet(f"The tolerance was not reached with {done:,} samples. It takes about {total:,}.")
    if (variance(result) * precision**2 + taken)[::shown].max() > 1:
        dt = experiment.model.system.dt
        return unmet(f"The tolerance was not reached: the error of the step dt={dt:g} is too large for it. Halve dt.")
    return Outcome(recipe, result, error, ())
