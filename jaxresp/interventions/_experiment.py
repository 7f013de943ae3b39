"""The checked settings of one response experiment, in the system's own units."""

import dataclasses
import math
from typing import Any, Self

import jax.numpy as jnp
import numpy as np

from .. import arguments, parallel
from ..dynamics import AbstractSystem
from ..ensemble import (
    FEWEST_GROUPS,
    GROUPS,
    LARGE_STATE,
    PILOT,
    Checkpoint,
    Entry,
    Model,
    Moments,
    Sampling,
    Starts,
    blow_up_hint,
    frozen,
    is_traced,
    namespace,
    run,
)
from ..errors import InputError, NumericalError
from ._causes import Causes
from ._estimators import AbstractEstimator
from ._kick_size import Scales, scales_of
from ._measures import Kicks

MOST_SUMS = 2**27
WIDE_TRIAL = 32 * PILOT
MOST_STEPS = 10**9  # along one path, whose noise has a counter of 32 bits


@dataclasses.dataclass(frozen=True)
class Grid:
    """Lags are measured every `stride` steps, finely enough to integrate, and every `shown`-th is shown."""

    lags: int
    stride: int
    shown: int

    def __post_init__(self) -> None:
        _check_steps(self.steps)

    @classmethod
    def of(cls, system: AbstractSystem, horizon: float, every: float | None) -> "Grid":
        steps, apart = arguments.time_grid("horizon", horizon, every, system.dt)
        _check_steps(steps)
        if every is None and system.continuous and steps > 500:
            apart = _round_spacing(steps)
            steps = steps // apart * apart
        finest = max(2, steps // 64) if system.continuous and not system.inputs else 1  # an input's curve is summed
        stride = next(part for part in range(min(apart, finest), 0, -1) if apart % part == 0)
        stride = apart if 8 * stride < min(apart, finest) else stride
        return cls(steps // stride + 1, stride, apart // stride)

    @property
    def steps(self) -> int:
        return (self.lags - 1) * self.stride


@dataclasses.dataclass(frozen=True)
class Experiment:
    model: Model
    starts: Starts
    words: Any
    grid: Grid
    causes: Causes
    squares: bool
    scales: Scales
    checkpoint: Checkpoint | None

    @classmethod
    def of(
        cls,
        model: Model,
        starts: Starts,
        words: Any,
        grid: Grid,
        causes: Causes,
        *,
        squares: bool,
        kicked: bool,
        checkpoint: Checkpoint | None,
    ) -> Self:
        """`kicked` says whether finite kicks of our own choosing may be needed."""
        survey = lambda: tuple(scales_of(model, starts, words, causes.pushes, grid.steps, kicked))
        scales = frozen(survey, model.traced) if checkpoint is None else checkpoint.remembered("scales", survey)
        return cls(model, starts, words, grid, causes, squares, Scales(*scales), checkpoint)

    @property
    def single_path(self) -> bool:
        """Whether there is one start and no noise, so that its derivative is the whole answer."""
        return self.starts.pool == 1 and not self.model.system.noise_size

    @property
    def groups(self) -> int:
        most = groups_for(self.grid.lags * len(self.model.effects) * (1 + self.squares) * len(self.causes.names))
        if 0 < self.starts.pool <= FEWEST_GROUPS // 2 and not self.model.system.noise_size:
            return 2 ** (self.starts.pool - 1).bit_length()
        return FEWEST_GROUPS if len(self.starts.pilot) >= LARGE_STATE else most  # a CPU then steps one path of each

    def entry(self, name: str) -> Entry | None:
        return None if self.checkpoint is None else self.checkpoint.entry(name)

    def measure(self, estimator: AbstractEstimator, sizes: Any, active: Any = None) -> Kicks:
        xp = namespace(sizes, active, self.scales, self.causes.pushes)
        pushes, sizes, centre = (
            xp.asarray(x, jnp.result_type(float)) for x in (self.causes.pushes, sizes, self.scales.centre)
        )
        active = xp.asarray(self.grid.lags if active is None else active, np.int32)
        return Kicks(estimator, pushes, sizes, centre, active, self.grid.lags, self.grid.stride, self.squares)

    def sampling(self, samples: int) -> Sampling:
        return Sampling(samples, self.starts.pool, self.groups)

    def trials(self, *settings: tuple[AbstractEstimator, Any]) -> list[Moments]:
        """A small run for each estimator and its sizes. All trials share their starts and noise."""
        measures = [self.measure(*setting) for setting in settings]
        sampling = Sampling(PILOT, PILOT, self.groups)
        if sampling.few:
            return run(self.model, measures, self.starts, self.sampling(self.starts.pool), self.words, label="trial")
        starts = self.starts.from_pilot()
        if not (parallel.on_cpu() or self.starts.given or self.starts.restart):  # in the same time, many more paths
            starts, sampling = self.starts.after_pilot(self.starts.gap), Sampling(WIDE_TRIAL, 0, self.groups)
        return run(self.model, measures, starts, sampling, self.words, label="trial")


def check_finite(experiment: Experiment, moments: Moments) -> None:
    if failed := int(moments.sums["failed"].sum()):
        raise NumericalError(
            f"{failed:,} of {moments.samples:,} paths blew up before the horizon, or gave effects that are not finite. "
            f"The system is unstable, or the kick is too large{blow_up_hint(experiment.model.system)}."
        )


def checked_time(system: AbstractSystem, at: Any) -> Any:
    if at is None:
        return None
    if system.timing is None:
        raise InputError("at is the time of the kick, but this system does not depend on time. It needs timed=True.")
    if np.shape(at) or isinstance(at, str) or not (is_traced(at) or math.isfinite(at)):
        raise InputError(f"at must be one finite time, not {at!r}. For several, call once for each or use jax.vmap.")
    return 1.0 * at if is_traced(at) else float(at)


def groups_for(values: int) -> int:
    """How many groups of samples can each keep their own sums."""
    if values * FEWEST_GROUPS > MOST_SUMS:
        raise InputError(
            f"A response of {values:,} values needs about {values * FEWEST_GROUPS * 4e-8:.0f} GB with its errors. "
            "Choose fewer causes=, fewer effects with observable=, or a shorter horizon."
        )
    return GROUPS if values * GROUPS <= MOST_SUMS // 64 else FEWEST_GROUPS


def _check_steps(steps: int) -> None:
    if steps > MOST_STEPS:
        raise InputError(
            f"The horizon spans {steps:.1e} steps, and a path may take at most {MOST_STEPS:.0e}. "
            "It is in the unit of dt, not in steps. Shorten it, or take a larger dt."
        )


def _round_spacing(steps: int) -> int:
    """The steps between at most 128 lags: a round number, and one that divides the horizon if any does."""
    rounds = [base * 10**power for base in (5, 1, 25, 2, 4) for power in range(18)]  # the roundest first
    enough = [part for part in rounds if steps / 128 <= part <= steps / 32]
    exact = (part for part in (*enough, *range(min(enough), max(enough))[: 10**5]) if steps % part == 0)
    return next(exact, enough[0])
