"""Running a recipe, and turning its sums into a curve with errors."""

from typing import Any, NamedTuple

import jax
import numpy as np

from ..dynamics import key_words
from ..ensemble import PILOT, AbstractMeasure, Moments, namespace, run, run_draws
from ..errors import InputError, NumericalError
from ._estimators import Central
from ._experiment import Experiment, check_finite
from ._recipe import Recipe, swamped_from

# Where derivatives give the value, this share of the samples is kicked as well, for `rms`.
RMS_SHARE = 64


class Sample(NamedTuple):
    """The sums of the early and the late estimator, where each ran, and of central kicks."""

    early: Moments | None
    late: Moments | None
    central: Moments
    switch: Any

    def merge(self, other: "Sample") -> "Sample":
        switch = min(self.switch, other.switch)
        early, late = (
            None if mine is None or theirs is None else mine.merge(theirs)
            for mine, theirs in zip(self[:2], other[:2], strict=True)
        )
        if late is None and self.switch != other.switch:  # the earlier batch has nothing for the late lags
            return other
        return Sample(early, late, self.central.merge(other.central), switch)

    @property
    def main(self) -> Moments:
        return self.late or self.early or self.central

    def blend(self, function: Any) -> Any:
        """`function(moments)`, `[..., lag, effect, cause]`, taking each lag from its estimator."""
        if self.early is None or self.late is None:
            return function(self.main)
        with np.errstate(all="ignore"):
            return _blend(self.switch, function(self.early), function(self.late))

    @property
    def failed(self) -> Any:
        return sum(moments.sums["failed"].sum() for moments in (self.late, self.central) if moments is not None)


def sample(experiment: Experiment, recipe: Recipe, samples: int, batch: int = 0) -> Sample:
    model, lags = experiment.model, experiment.grid.lags
    words = key_words(experiment.words, batch) if batch else experiment.words

    def summed(measures: dict[str, AbstractMeasure], samples: int = samples) -> dict[str, Moments]:
        name = f"{', '.join(measures)}: {samples} samples in batch {batch}, switching at {recipe.switch}"
        totals = run(
            model,
            list(measures.values()),
            experiment.starts,
            experiment.sampling(samples),
            words,
            label="response",
            entry=experiment.entry(name),
            after_pilot=not batch,
        )
        return dict(zip(measures, totals, strict=True))

    known = isinstance(recipe.switch, int)
    needed = {"early": not known or recipe.switch > 0, "late": not known or recipe.switch < lags}
    totals = summed(
        {name: measure for name, measure in zip(needed, recipe.measures(experiment), strict=True) if needed[name]}
    )
    early, late = totals.get("early"), totals.get("late")
    if early is not None and recipe.central is not None:
        recipe = recipe._replace(switch=swamped_from(early, recipe.central, recipe.switch))
        if late is None and recipe.switch < lags:
            late = summed({"late": recipe.measures(experiment)[1]})["late"]
    if late is not None and known and recipe.late == "central":
        central = late
    elif early is not None and late is None and experiment.single_path:
        central = early
    elif recipe.central is not None and samples <= RMS_SHARE * PILOT:
        central = recipe.central
    else:
        share = min(samples, max(PILOT, samples // RMS_SHARE))
        central = summed({"rms": experiment.measure(Central(), recipe.sizes)}, share)["rms"]
    result = Sample(early, late, central, recipe.switch)
    if not model.traced:
        _check(experiment, result)
    return result


def curve_of(moments: Moments, squares: bool) -> Any:
    """`[1 + group, lag, effect, cause]`: the mean, and then the scatter. With `squares`, those of the variance."""
    mean, scatter = moments.mean("response"), moments.scatter("response")
    xp = namespace(mean)
    if not squares:
        return xp.concatenate([mean[None], scatter])
    (first, second), (first_scatter, second_scatter) = (
        xp.split(mean, 2, axis=-2),
        xp.split(scatter, 2, axis=-2),
    )
    level, level_scatter = (
        xp.split(part, 2, axis=-1)[0][..., None] for part in (moments.mean("level"), moments.scatter("level"))
    )
    return xp.concatenate(
        [
            (second - 2 * level * first)[None],
            second_scatter - 2 * (level * first_scatter + first * level_scatter),
        ]
    )


def fit_deviations(experiment: Experiment, recipe: Recipe, switch: Any) -> Any:
    """`[draw, lag, effect, cause]`: how far each draw of a fit's parameters moves the response."""
    early, late = recipe._replace(switch=switch, early="tangent").measures(experiment)
    draw = lambda measure: run_draws(
        experiment.model, measure, experiment.starts, experiment.words, "response", experiment.groups
    )
    if isinstance(switch, int) and switch in (0, experiment.grid.lags):
        halves = draw(early if switch else late)
    else:
        halves = namespace(switch, experiment.scales).stack(
            [_blend(switch, *pair) for pair in zip(*(_halves(draw(m)) for m in (early, late)), strict=True)],
            axis=-1,
        )
    xp = namespace(halves)
    if experiment.squares:
        halves = xp.split(halves, 2, axis=2)[1]
    if not experiment.model.traced and (lost := ~np.isfinite(halves).all(axis=(1, 2, 3, 4))).any():
        raise NumericalError(
            f"The paths blew up under {lost.sum()} of {len(lost)} plausible values of the fitted parameters, so the "
            "record does not settle this response. Use more rows, a simpler model or a shorter horizon."
        )
    return shared_by_halves(halves)


def shared_by_halves(halves: Any) -> Any:
    """The deviation of each draw, from its means `[draw, ..., half]` over two halves of the paths."""
    xp = namespace(halves)
    first, second = _halves(halves - xp.median(halves, axis=0))
    both = (first + second) / 2
    # What the two halves share is the fit's doing. The rest is sampling noise, which chaos makes large.
    shared = xp.maximum((first * second).mean(axis=0), 0) / xp.maximum((both**2).mean(axis=0), 1e-30)
    return both * xp.sqrt(xp.where(shared > 0, shared, 1e-30))


def _halves(array: Any) -> tuple[Any, Any]:
    return array[..., 0], array[..., 1]


def _blend(switch: Any, early: Any, late: Any) -> Any:
    return namespace(switch, early, late).where((np.arange(early.shape[-3]) < switch)[:, None, None], early, late)


def _check(experiment: Experiment, result: Sample) -> None:
    main = result.main
    if (admitted := int(main.sums["count"].sum())) < min(main.samples, 10):
        raise InputError(f"Only {admitted} of {main.samples:,} starts meet the condition. Widen it, or raise samples=.")
    for moments in (result.late, result.central):
        if moments is not None:
            check_finite(experiment, moments)
    if not all(
        np.isfinite(leaf).all() for leaf in jax.tree.leaves(result.blend(lambda moments: moments.mean("response")))
    ):
        raise NumericalError(
            "The derivatives along the paths overflowed or are undefined. Use finite kicks, with kick=."
        )
