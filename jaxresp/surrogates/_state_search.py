"""The choice of a `StateSpace`: candidates of several sizes are raced, by successive halving."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .. import parallel
from ..errors import NumericalError
from ._state_candidates import candidates, plan, split_of
from ._state_record import Segments, Signals
from ._state_training import FINEST, Split, StateCandidate

# A further state must lower the held-out mean square error by the first share, plus the second number over that of
# the record's independent values, as in Akaike's criterion.
STATE_PENALTY, STATE_VALUES = 0.03, 30
# Without inputs it must gain this much more, in the logarithm of that error. The short paths of chaos hardly pin a
# spare state down, and it would add an exponent that the system does not have.
IDLE_STATE = 2.0
# In standard units, no error counts as larger than this.
BLOWN_UP = 100.0
# The record's inputs forwards or backwards, and scaled.
OTHER_INPUTS = ((-1, 1.0), (1, 1.2), (-1, 1.2), (1, 0.7))
# The most arithmetic for one unit of a stage's `share`, in rows times steps times squared weights.
WORK, TICKS = 5e11, 10_000


class Stage(NamedTuple):
    rows: int
    candidates: int  # that take part
    horizons: tuple[float, ...]  # of each round, in pieces
    steps: int  # in each round
    share: float  # of the work


STAGES = (
    Stage(6_000, 100, (1, 2, 8, math.inf), 12, 0.6),
    Stage(8_000, 4, (4, 16, math.inf, math.inf), 25, 0.6),
    Stage(32_000, 1, (math.inf,) * 5, 30, 1.0),
    Stage(100_000, 1, (math.inf,) * 2, 10, 0.5),  # with nothing held out
)
# The last stage without inputs. Nothing then steers the model along the record, and its own attractor and exponents
# go on improving long after its forecasts are good.
AUTONOMOUS = Stage(100_000, 1, (math.inf,) * 8, 30, 1.0)
# Fresh candidates with the chosen number of states, for a record of under half so many rows.
PEERS, SHORT = Stage(0, 0, (1, 4, math.inf, math.inf, math.inf), 15, 0.6), 16_000
# In logarithms of mean squares: how much worse than the best a peer may fit, and how much worse than on the record
# the best may do under other inputs.
PEER_ERROR, MADE_UP = 2.5, 1.4


def search(signals: Signals, states: int | None, generator: np.random.Generator, brief: bool = False) -> StateCandidate:
    """The candidate that best simulates held-out pieces, trained at last on those too, unless the search is `brief`."""
    subspace, length, orders = plan(signals, states)
    last = STAGES[-1] if signals.inputs.size else AUTONOMOUS
    segments, stages = Segments.of(signals, length), STAGES[:2] if brief else (*STAGES[:-1], last)
    splits = [split_of(segments, subspace, stage.rows, max(orders), stage is not last) for stage in stages]
    # A short record is cheap to fit and leaves much open, so more candidates begin, and more stay to the end.
    finalists = int(np.clip(SHORT // len(signals.age), 1, 4))
    averaged = finalists > 1 and signals.inputs.size > 0
    field = list(candidates(subspace, splits[0], orders * (1 + (finalists > 3)), generator))
    work = sum(stage.share for stage in (*stages, *[PEERS] * averaged))
    with parallel.progress(round(TICKS * work), "units of work", "state space") as advance:
        for stage, split in zip(stages, splits, strict=True):
            field = [own if stage is STAGES[0] else own.on(split) for own in field[: stage.candidates + finalists - 1]]
            if not (field := _raced(field, stage, advance)):
                raise NumericalError("The fit failed: the simulations of every candidate blew up.")
            risks, orders = _risks(field), np.array([own.equations.states for own in field])
            penalty = STATE_PENALTY + STATE_VALUES / field[risks.argmin()].evidence
            penalty += IDLE_STATE * (not signals.inputs.size)
            field = [field[at] for at in np.argsort(risks + penalty * orders)]
        if not averaged:
            return field[0]
        order = field[0].equations.states
        peers = _raced(list(candidates(subspace, splits[-1], [order] * (finalists - 1), generator)), PEERS, advance)
    return _distilled(field[0], [*(own for own in field if own.equations.states == order), *peers])


def _distilled(best: StateCandidate, peers: list[StateCandidate]) -> StateCandidate:
    """`best`, unless it makes up its response to other inputs. Then one that is trained on the peers' median as well.

    Where a short record leaves the response open, the median of several fits is far closer than any one of them.
    """
    segments, peers = best.split.segments, [own for own in peers if own is best or own.error < best.error + PEER_ERROR]
    if len(peers) < 3 or _risks(peers)[0] < best.error + MADE_UP:
        return best
    rows, made = segments.inputs.reshape(-1, segments.inputs.shape[-1]), []
    for turn, (way, gain) in enumerate(OTHER_INPUTS):
        inputs = gain * np.roll(rows, turn * len(rows) // len(OTHER_INPUTS), axis=0)[::way]
        other = dataclasses.replace(segments, inputs=inputs.reshape(segments.inputs.shape))
        made.append(dataclasses.replace(other, outputs=other.outputs - np.median(_errors(peers, other), axis=0)))
    whole = Segments(*map(np.concatenate, zip(*(vars(own).values() for own in [segments, *made]), strict=True)))
    split = Split(whole, np.zeros(len(whole), bool), np.empty(0))
    tiled = lambda own: np.tile(own.nodes, (1 + len(made), 1))
    students = [
        dataclasses.replace(own, split=split, nodes=tiled(own), joined=whole.follows, shot=None) for own in peers
    ]
    at = int(np.mean(_errors(students, whole) ** 2, axis=(1, 2, 3)).argmin())  # the peer that is nearest already
    student = students[at].trained(15, math.inf).trained(15, math.inf)
    # The bands must come from the record alone.
    taught = dataclasses.replace(peers[at], weights=student.weights, nodes=student.nodes[: len(segments)], shot=None)
    taught = taught.trained(0, math.inf)
    return taught if math.isfinite(student.error + taught.error) else best


def _errors(field: list[StateCandidate], segments: Segments) -> np.ndarray:
    """`[candidate, piece, row, output]`, in runs that are as long as the record's."""
    found = [segments.run(own.equations, own.weights, own.nodes, segments.follows)[1] for own in field]
    return np.nan_to_num(found, nan=BLOWN_UP).clip(-BLOWN_UP, BLOWN_UP)


def _raced(field: list[StateCandidate], stage: Stage, advance: Callable[[int], object]) -> list[StateCandidate]:
    """The candidates that survive a stage. Large models take fewer steps, so that the time is bounded."""
    values, rounds = field[0].split.segments.seen.size, len(stage.horizons)
    work = values * rounds * sum(len(own.weights) * (len(own.weights) + 100) for own in field)
    steps, trained = int(np.clip(stage.share * WORK / work, 2, stage.steps)), []
    part = int(TICKS * stage.share / len(field) / rounds)
    for own in field:
        kept = []
        for horizon in stage.horizons:
            own = own.trained(steps, horizon)
            kept += [own] * (horizon == math.inf and math.isfinite(own.error))
            advance(part)
        # Of its rounds, the one that did best on held-out pieces. A path that had to be cut counts against it.
        trained += sorted(kept, key=lambda own: own.error + np.log((~own.joined).sum()))[:1]
    return trained


def _risks(field: list[StateCandidate]) -> np.ndarray:
    """`[candidate]`: the logarithm of the mean square error to expect under new inputs.

    Held-out pieces lie near fitted ones. So the candidates are also run under the record's inputs backwards. If one
    departs from the others' median far more than under the true inputs, it has made that behaviour up.
    """
    errors, (segments, held, _) = np.array([own.error for own in field]), field[0].split
    if len(field) < 3 or not segments.inputs.size:
        return errors
    true, new = (
        _errors(field, segments),
        _errors(field, dataclasses.replace(segments, inputs=segments.inputs[::-1, ::-1])),
    )
    errors = (errors + np.log(np.mean(true[:, held if held.any() else ~held] ** 2, axis=(1, 2, 3)) + FINEST**2)) / 2
    better = np.argsort(errors)[: max(len(field) // 2, min(len(field), 5))]
    spread = lambda runs: np.mean((runs - np.median(runs[better], axis=0)) ** 2, axis=(1, 2, 3))
    return np.log(np.exp(errors) + (spread(new) - 2 * spread(true)).clip(0))
