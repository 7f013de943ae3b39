"""What all the estimators share: the stationary state, the numbers that vary, and the form of an answer."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self, TypeVar

import jax
import numpy as np
from jax import lax

from ..arrays import Array
from ..dynamics import AbstractSystem, AbstractWrappedSystem, key_words
from ..ensemble import (
    FEWEST_GROUPS,
    LARGE_STATE,
    AbstractMeasure,
    Model,
    Moments,
    Sampling,
    Starts,
    Steady,
    find_starts,
    run,
)
from ..errors import InputError, NumericalError
from ..interventions import groups_for
from ._survey import Survey, survey

Result = TypeVar("Result")


class Study(NamedTuple):
    """A model in its stationary state."""

    model: Model
    words: Array
    starts: Starts
    survey: Survey

    @classmethod
    def of(cls, model: Model, words: Array, burn_in: int | None) -> Self:
        clock = model.system.timing
        if clock is not None and clock.cycle is None:
            raise InputError("A system that depends on time has a stationary state only if it is given its period=.")
        try:
            starts = find_starts(_Unsettled(model.system), model, words, None, burn_in, steady=Steady.EFFECTS)
        except NumericalError as error:
            cause, found, remedy = str(error).rpartition(". ")
            if found and "start=" in remedy:  # an average has no such setting
                raise NumericalError(f"{cause}. For the mean after a chosen time from x0, pass burn_in=.") from None
            raise
        return cls(model, words, starts, survey(model, words, starts.pilot, starts.burn_in))

    def independent(self, purpose: int) -> Self:
        """With other random numbers."""
        return self._replace(words=key_words(self.words, purpose))

    def run(self, measure: AbstractMeasure, samples: int, values: int, apart: Array = 0) -> Moments:
        """A measure's sums over stationary starts, which along one path are at least `apart` steps from each other."""
        starts = self.starts._replace(gap=self.survey.xp.maximum(self.starts.gap, apart))
        sampling = Sampling(samples, 0, self.groups(values))
        return run(self.model, [measure], starts, sampling, self.words, label="sensitivity")[0]

    def groups(self, values: int) -> int:
        """How many groups of samples keep their own sums of this many values."""
        return FEWEST_GROUPS if len(self.starts.pilot) >= LARGE_STATE else groups_for(values)

    def each(self, function: Callable[[Array], Result], items: Array) -> Result:
        """`lax.map`, or in a plain call a loop."""
        if self.model.traced:
            return lax.map(function, items)
        return jax.tree.map(lambda *leaves: np.stack(leaves), *map(function, items))


class Wanted(NamedTuple):
    """Which derivatives."""

    leaves: tuple[int, ...]  # places among the model's numbers
    elements: np.ndarray  # [parameter]: places among those leaves' real numbers, laid end to end
    weights: Array  # [output, effect]: each output is this sum of the effects
    errors: bool = True


class Estimate(NamedTuple):
    """`[output, parameter]`."""

    value: Array
    scatter: Array  # has a leading axis of groups: deviations whose squares sum to the sampling variance
    bias: Array  # the size of the error that more samples would leave
    rough: Array  # whether the average is clearly not smooth
    level: Array  # [effect]: the averages themselves

    @property
    def variance(self) -> Array:
        return (self.scatter**2).sum(axis=0)


def with_numbers(model: Model, places: Sequence[int], numbers: Sequence[Array]) -> Model:
    changed = dict(enumerate(model.numbers)) | dict(zip(places, numbers, strict=True))
    return dataclasses.replace(model, numbers=list(changed.values()))


class _Unsettled(AbstractWrappedSystem):
    """A fitted model's origins are its record's states, which are not quite its own stationary ones."""

    inner: AbstractSystem

    def step(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        return self.inner.step(state, noise)
