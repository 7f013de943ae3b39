"""What a search for a `StateSpace` begins with: the numbers of states to try, the candidates, and their pieces."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from ._state_record import Segments, Signals
from ._state_training import Split, StateCandidate
from ._subspace import Subspace, coherence_time

LONGEST_WINDOW, MOST_STATES = 32, 24
SHORTEST_PIECE, LONGEST_PIECE, MOST_PIECES = 4, 128, 1600
# Pieces are taken from a long record in stretches of so many.
STRETCH = 16
# A curved start picks its units from so many.
POOL = 200


def plan(signals: Signals, states: int | None) -> tuple[Subspace, int, list[int]]:
    """The first guess of the states, the rows in a piece, and the numbers of states to try."""
    (rows, outputs), inputs = signals.outputs.shape, signals.inputs.shape[1]
    run = int(np.median(signals.age[signals.age >= 0])) + 1  # half of a typical run
    window = int(np.clip(min(rows // (24 * (inputs + outputs)), run // 2), 2, LONGEST_WINDOW))
    longest = max(_power_of_two(min(rows // 32, run, LONGEST_PIECE)), SHORTEST_PIECE)
    least = math.ceil((states or 1) / outputs)
    if not inputs:  # a piece lasts for about one turn of the motion
        orders = [states] if states else sorted({max(outputs, 2), outputs + 1, outputs + 2, outputs + 3})
        coherence = coherence_time(signals, window)
        subspace = Subspace.autonomous(signals, max(coherence, math.ceil(max(orders) / outputs)))
        return subspace, int(np.clip(_power_of_two(coherence), SHORTEST_PIECE, longest)), orders
    subspace = Subspace.driven(signals, max(window, least))
    most = min(subspace.projection.shape[1], MOST_STATES)
    tried = [count for count in (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24) if count <= min(most, 8 + 4 * outputs)]
    errors = np.array([subspace.linear_errors(count, longest) for count in tried])
    means = errors.mean(axis=1)
    # A piece ends before the linear model has lost the record. Its order is a guide only: curves can hide modes.
    lost = np.append(np.cumsum(errors[means.argmin()]) / np.arange(1, longest + 1) > 0.5, True).argmax()
    enough = tried[np.argmax(means <= 1.2 * means.min() + 1e-8)]
    orders = {math.ceil(enough / 2), enough, enough + 1, enough + 3, min(2 * enough + 2, enough + 5)}
    most = min(most, max(enough, rows // 250, 3))
    orders = [states] if states else sorted({min(max(count, min(enough, 2)), most) for count in orders})
    return subspace, max(_power_of_two(int(lost)), min(4 * SHORTEST_PIECE, longest)), orders


def candidates(
    subspace: Subspace, split: Split, orders: list[int], generator: np.random.Generator
) -> Iterator[StateCandidate]:
    """For each order, units that see the inputs and units that do not, from a linear start and from a curved one."""
    inputs, rows = len(subspace.direct), len(subspace.signals.age)
    units = 8 if rows < 3000 else 12 if inputs else 16
    variants = [(True, False), (False, False), (True, True)] if inputs else [(False, True)] * 3
    adding = np.zeros(max(orders), bool)
    if inputs:  # the fewest states give the clearest estimate of the slowest mode
        adding[: min(orders)] = subspace.integrators(min(orders))
    for count, (sees_inputs, curved) in itertools.product(orders, variants):
        # Nothing may depend on an integrator, or a drift would feed on itself.
        seen = np.concatenate([~adding[:count], np.full(inputs, sees_inputs)])
        inner = generator.standard_normal((POOL if curved else units, count + inputs + 1))
        inner[:, :-1] *= seen / math.sqrt(max(seen.sum(), 1))
        equations = subspace.equations(count, subspace.useful_units(inner, units) if curved else inner, curved)
        linear = np.array(equations.linear)
        linear[:count, :count] *= ~adding[:count]
        yield StateCandidate.begin(equations._replace(linear=linear), split)


def split_of(segments: Segments, subspace: Subspace, rows: int, states: int, holds_out: bool) -> Split:
    """Stretches from all over the record. Those for fewer rows are among those for more, and hold out the same."""
    places = np.arange(len(segments))
    turn = places // STRETCH * (math.sqrt(5) - 1) / 2 % 1
    kept = np.sort(np.argsort(turn, kind="stable")[: min(max(rows // segments.length, 2 * STRETCH), MOST_PIECES)])
    segments = segments.take(kept)
    held = (kept % 5 == 3) & segments.follows & holds_out
    return Split(segments, held, subspace.states(segments.first, states))


def _power_of_two(most: int) -> int:
    return 2 ** int(math.log2(max(most, 1)))
