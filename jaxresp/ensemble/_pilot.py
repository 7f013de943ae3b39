"""A pilot run, which finds how long to burn in and how far apart to take starts along one path."""

import dataclasses
import enum
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from ._drift import standardised, unsteady
from ._model import Model
from ._patience import Patience
from ._probes import linearisation, probe
from ._sampling import PILOT
from ._schedule import CHECKING, LONGEST_BURN_IN, settle
from ._tracing import iterate, when

LONGEST_MEMORY = 2**15
# The operations and steps to spend on waiting for a coordinate to settle, before taking it for one that diffuses.
WORK_OF_WAITING, SHORTEST_WAIT, LONGEST_WAIT = 2**32, 2**10, 2**16
# A search whose time is up goes on only if it is shorter than this, and nothing has moved one way for this many stages.
LONG_SEARCH, ONE_WAY = 2**15, 6
REMEMBERED = 0.3  # a correlation with the past


class Steady(enum.Enum):
    """What must have stopped changing."""

    LINEARISATION = enum.auto()  # how the step and the effects answer a push
    INCREMENTS = enum.auto()  # that, and the steps of the coordinates that diffuse
    EFFECTS = enum.auto()  # the linearisation, and the effects themselves
    LEVELS = enum.auto()  # every coordinate


class Search(NamedTuple):
    """A burn-in that doubles. The arrays are `[state, path]` or `[state]`."""

    before: Any  # the states at half the steps
    states: Any
    stage: Any
    steps: Any
    reach: Any  # the furthest that a path has moved in a stage
    moved: Any  # how far paths moved in the last one
    growth: Any  # for how many stages in a row most paths have moved, and further each time
    heading: Any  # for how many the mean has moved one way, with the sign of that way
    changing: Any
    kept: Any  # the states at `since`
    since: Any  # the steps from which the features have been steady although some coordinates are not; or 0
    accepted: Any  # those coordinates diffuse
    given_up: Any


class BurnIn(NamedTuple):
    states: Any
    steps: Any
    changing: Any  # [state]: the elements that have not settled
    settled: Any  # whether that is none, or does not matter
    trapped: Any  # the element that remembers in which of several unlike wells a path is; or -1


@dataclasses.dataclass(frozen=True)
class Pilot:
    model: Model
    words: Any
    steady: Steady
    patience: Patience

    def search(self, seeds: Any, jitter: Any) -> BurnIn:
        """Double the time until the states at a quarter, a half and all of it have the same statistics.

        The pilot can see a drift of a quarter of a standard deviation, so with exponential relaxation less than a
        hundredth is left at four times the time. A coordinate that never settles, such as a phase, is let go if the
        model's linearisation does not depend on it.
        """
        xp, zeros = self.xp, np.zeros(len(seeds), seeds.dtype)
        counts = zeros.astype(np.int32)
        several, no = (seeds != seeds[:, :1]).any(), np.False_

        def unfinished(search: Search) -> Any:
            settled = (~search.changing.any() & (search.stage >= 3)) | search.accepted
            return ~settled & ~search.given_up & xp.isfinite(search.states).all()

        first = Search(seeds, seeds, 0, 8, zeros, zeros, counts, counts, zeros == 0, seeds, 0, no, no)
        last = iterate(unfinished, lambda search: self._double(search, jitter, several), first, self.model.traced)
        states, steps = (
            xp.where(last.accepted, *pair) for pair in ((last.kept, last.states), (last.since, last.steps))
        )
        settled = (last.accepted | ~last.changing.any()) & xp.isfinite(last.states).all()
        return BurnIn(states, steps, last.changing, settled, np.int32(-1))

    def gap(self, states: Any, longest: Any) -> Any:
        """The first power of two at which no element keeps a correlation of 0.6 with its past."""
        later = lambda lag: settle(self.model, self.words, states, lag, purpose=CHECKING + 99, stagger=False)
        remembered = lambda lag: (lag < longest) & (self.memory(states, later(lag)).max() > 0.6)
        return iterate(remembered, lambda lag: 2 * lag, self.xp.maximum(longest // 16, 1), self.model.traced)

    def _double(self, last: Search, jitter: Any, several: Any) -> Search:
        xp, free, quarter, half, steps = self.xp, self.model.free, last.before, last.states, 8 << last.stage
        how = {"purpose": CHECKING + last.stage, "jitter": jitter * (last.stage == 0), "shuffle": last.stage == 0}
        states = settle(self.model, self.words, half, last.steps, **how)
        with np.errstate(all="ignore"):
            distances = xp.abs(states - half)
            reach = xp.maximum(last.reach, distances.max(axis=1))
            moved = reach * xp.sqrt(((distances / (reach[:, None] + 1e-30)) ** 2).mean(axis=1))
            # Below this, a change is rounding, or the tail of an approach to a fixed point.
            floor = 1e-5 * reach + 4 * jnp.finfo(states.dtype).eps * xp.abs(states).max(axis=1)
            changing = unsteady(quarter, half, states, floor)
            # Origins that are spread out already look steady at once, so the paths must also forget them.
            changing = free & (
                changing | several & (last.steps < LONGEST_MEMORY) & (self.memory(quarter, states) > REMEMBERED)
            )
            growth = xp.where((moved > 1.15 * last.moved) & (distances.mean(axis=1) > 0.6 * moved), last.growth + 1, 0)
            way = xp.sign(xp.nan_to_num((states - half).mean(axis=1))).astype(np.int32)
            heading = way + xp.where(way * last.heading > 0, last.heading, 0)
        diffusing = (~changing | (growth >= 3)).all()
        waited = steps >= min(self.affordable_steps, LONGEST_WAIT)
        given_up = xp.asarray(steps >= LONGEST_BURN_IN)
        if not self.model.traced and self.patience.runs_out():
            waited |= steps >= SHORTEST_WAIT
            given_up |= (steps >= LONG_SEARCH) | (changing & (xp.maximum(growth, abs(heading)) >= ONE_WAY)).any()
        look = changing.any() & (last.stage >= 3) & (diffusing | waited & (self.steady is Steady.LINEARISATION))

        def features_are_steady() -> Any:
            features, rounding = self.features(xp.stack([quarter, half, states]))
            with np.errstate(all="ignore"):
                return ~unsteady(
                    features[0], features[1], features[2], rounding + 1e-3 * xp.abs(features).mean(axis=(0, 2))
                ).any()

        look &= xp.isfinite(states).all() & (self.steady is not Steady.LEVELS)
        steady = when(look, features_are_steady, np.False_, self.model.traced)
        since = xp.where(steady, xp.where(last.since > 0, last.since, steps), 0)
        kept, accepted = xp.where(last.since > 0, last.kept, states), steady & (waited | given_up)
        return Search(
            half,
            states,
            last.stage + 1,
            steps,
            reach,
            moved,
            growth,
            heading,
            changing,
            kept,
            since,
            accepted,
            given_up,
        )

    def features(self, states: Any) -> tuple[Any, Any]:
        xp, change = self.xp, probe(self.model, states[-1]).change
        sizes = xp.maximum(
            xp.sqrt((change**2).mean(axis=1)), 64 * jnp.finfo(states.dtype).eps * xp.abs(states[-1]).max(1)
        )
        also = self.steady is Steady.INCREMENTS, self.steady is Steady.EFFECTS
        found = linearisation(self.model, states, sizes.astype(states.dtype), *also)
        return tuple(map(xp.asarray, found))  # type: ignore

    def memory(self, before: Any, after: Any) -> Any:
        """`[state]`: each element's correlation with its past."""
        with np.errstate(all="ignore"):
            return self.xp.nan_to_num((standardised(before) * standardised(after)).mean(axis=1)) * self.model.free

    @property
    def affordable_steps(self) -> int:
        """As many as it is worth waiting for a coordinate that may not matter."""
        return max(SHORTEST_WAIT, WORK_OF_WAITING // (PILOT * max(self.model.traits.effort, 1)))

    @property
    def xp(self) -> Any:
        return jnp if self.model.traced else np
