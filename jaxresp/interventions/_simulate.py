"""`simulate`: a record of a system."""

import dataclasses
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .. import arguments, parallel
from ..dynamics import AbstractSystem, Origin, key_words
from ..ensemble import (
    COARSE,
    PILOT,
    RUINOUS,
    Lanes,
    Model,
    Steady,
    blow_up_hint,
    epsilon,
    find_starts,
    frozen,
    given_starts,
    in_enough_precision,
    jitter_for,
    kernel,
    require_precision,
    settle,
    starts_of,
)
from ..errors import InputError, NumericalError
from ..results import Status, Trajectories
from ..series import Series

SIMULATION = 10  # the purpose of its key
MOST_VALUES = 10**9
ROWS_PER_CALL = 4096
# The values in one call: on a CPU, so few that they are still in its cache when they are put in order.
IN_CACHE, IN_MEMORY = 2**17, 2**24
WORK_PER_CALL = 1e9
LONGEST_STRIDE = 2**20


def simulate(
    system: AbstractSystem,
    duration: float,
    *,
    every: float | None = None,
    trajectories: int = 1,
    start: PyTree = None,
    burn_in: float | str | None = None,
    key: Any = None,
) -> Series:
    """Run a system, and record its visible variables from time 0 to `duration`.

    Your own `Map`, `ODE`, `SDE` or `DDE` begins at its `x0`. Systems from the catalogue or from a fit begin in their
    stationary state. Without noise, further trajectories from one `x0` begin up to a part in a thousand away from it.

    Args:
        system: Any system.
        duration: The length of each trajectory, in the unit of `dt`.
        every: The time between rows, a multiple of `dt`. By default, every step.
        trajectories: How many independent runs.
        start: States along a leading axis to begin from, taken in turn.
        burn_in: Time to run before the first row, or "auto" to begin any system in its stationary state.
        key: A JAX key or an integer seed.

    Returns:
        The record. Under `jax.jit`, `vmap` or `grad` it is `Trajectories`, a pytree with the same `values`, through
        which gradients reach the parameters, `x0` and `start`.
    """
    return record(system, duration, every, trajectories, start, burn_in, key, Steady.INCREMENTS)


def record(
    system: AbstractSystem,
    duration: float,
    every: float | None,
    trajectories: int,
    start: PyTree,
    burn_in: float | str | None,
    key: Any,
    steady: Steady,
) -> Any:
    """`simulate`, with what an automatic burn-in must leave `steady`."""

    def stage(widen: bool = False) -> Model:  # a record has no step error, so its step is never halved
        return dataclasses.replace(Model.of(system, weak_noise=False, widen=widen, also=(key, start)), halved=None)

    model, words = stage(), key_words(key, SIMULATION)
    steps, stride = arguments.time_grid("duration", duration, every, system.dt)
    runs, rows = arguments.count("trajectories", trajectories), steps // stride + 1
    if (size := runs * rows * len(system.names)) > MOST_VALUES:
        raise InputError(f"This record would need {8e-9 * size:,.0f} GB. Raise every=, or shorten duration.")
    paths = np.arange(runs, dtype=np.uint32)
    first = lambda model: _first_states(system, model, words, paths, start, burn_in, steady)
    dt, unit = float(f"{stride * system.dt:.12g}"), system.unit if stride == 1 else ""
    if model.traced:
        states, found = first(model)
        values = _traced_rows(model, words, states, paths, rows, stride)
        rounding, motion = epsilon() * jnp.abs(values).max(axis=(0, 1)), _motion(values)
        faults = {
            Status.NOT_STATIONARY: jnp.logical_not(found),
            Status.BLEW_UP: ~jnp.isfinite(values).all(),
            Status.IMPRECISE: ((rounding > RUINOUS * motion) & (motion > 0)).any(),
        }
        values = system.scaling.undo(values).reshape(runs * rows, -1)
        return Trajectories(values, Status.first_of(faults), system.names, dt, unit, runs)
    run = lambda model: _recorded(model, words, first(model)[0], paths, rows, stride)
    values = in_enough_precision(model, lambda: stage(widen=True), run).reshape(runs * rows, -1)
    if np.any(system.scaling.offset != 0) or np.any(system.scaling.scale != 1):
        values = system.scaling.undo(values)
    # The values are checked already, and a second pass over them would take as long as the run.
    layout = {"trajectory": np.arange(runs).repeat(rows), "tick": np.tile(np.arange(rows), runs)}
    first_row = Series(values[:1], names=system.names, dt=dt, missing=())
    return first_row.replace(values=values, regressors=np.empty((len(values), 0)), unit=unit, **layout)


def _first_states(
    system: AbstractSystem, model: Model, words: Any, paths: Any, start: PyTree, settling: Any, steady: Steady
) -> tuple[Any, Any]:
    """`[state, path]` at time 0, and whether a stationary state was found where one was wanted."""
    burn_in = None if settling == "auto" else arguments.steps("burn_in", settling, system.dt)
    at, jitter = None if system.timing is None else 0.0, 0.0
    if start is not None:
        states = given_starts(starts_of(system, start)).seeds(paths).states
    elif system.origin is Origin.GIVEN and settling != "auto":
        origin = given_starts(system.origins)
        states = origin.seeds(paths).states
        if len(paths) > 1 and not system.noise_size:
            jitter = frozen(lambda: jitter_for(model, origin.pilot), model.traced) * (paths > 0)
    else:
        starts = find_starts(system, model, words, None, burn_in, at=at, steady=steady)
        if starts.given:
            return starts.seeds(paths + words[0] % starts.pool).states, True
        padded = paths if model.traced else np.arange(max(len(paths), PILOT), dtype=np.uint32)  # as the pilot compiled
        return starts.settled(model, words, padded)[:, : len(paths)], starts.found
    if not burn_in and np.ndim(jitter) == 0:
        return states, True
    time = np.nan if at is None else at
    return settle(model, words, states, burn_in or 0, jitter=jitter, stagger=False, time=time), True


def _recorded(model: Model, words: Any, states: Any, paths: Any, rows: int, stride: int) -> np.ndarray:
    """`[path, row, variable]`, in the system's own units."""
    system, runs, size = model.system, len(paths), len(model.effects)
    room = min(ROWS_PER_CALL, max(1, (IN_CACHE if parallel.on_cpu() else IN_MEMORY) // (runs * size)))
    if parallel.on_cpu():
        at_once, shape = (
            int(np.clip(WORK_PER_CALL // (max(model.cost, 1) * stride * runs), 1, room)),
            _Block(room, None),
        )
    else:
        at_once = math.ceil((rows - 1) / math.ceil((rows - 1) / room))
        shape = _Block(at_once, stride)
    values, motion, extent = np.empty((runs, rows, size)), np.zeros(size), np.zeros(size)
    with parallel.progress(rows - 1, "rows", "simulate") as advance:
        for first in range(1, rows, at_once):
            last = min(first + at_once, rows)
            counts = np.array([(first - 1) * stride % 2**32, stride, last - first], np.uint32)
            states, block = _rows(model, shape, words, states, paths, counts)
            begin = first - (first == 1)
            block = np.asarray(block)[begin - first + 1 : last - first + 1]
            values.reshape(runs, -1)[:, begin * size : last * size] = block.reshape(-1, runs).T
            extent = np.maximum(extent, np.maximum(block.max(axis=0), -block.min(axis=0)).max(axis=1))
            if not np.isfinite(extent).all():
                raise _blow_up(system, values[:, begin:last], begin, stride)
            if (epsilon() * extent > COARSE * motion).any():
                motion = np.maximum(motion, _motion(values[:PILOT, first - 1 : last]) / stride)
            if last == rows or last // ROWS_PER_CALL > first // ROWS_PER_CALL:
                coarse = (epsilon() * extent > COARSE * motion).any()
                require_precision(model, coarse, False, "the state is large beside its change in a step")
            advance(last - first)
    if not system.noise_size and not system.continuous:
        require_precision(model, _has_cycled(values), False, "the path repeats itself to the last bit")
    return values


class _Block(eqx.Module):
    """The rows that one call has room for. An accelerator fills them all, in loops that never wait for the host."""

    rows: int = eqx.field(static=True)
    stride: int | None = eqx.field(static=True)


@kernel
def _rows(model: Model, block: _Block, words: Any, states: Any, paths: Any, counts: Any) -> tuple[jax.Array, jax.Array]:
    """The last states, and `[row, variable, path]` from the first on. `counts` is the time, the stride and the rows."""
    lanes, (time, stride, rows) = Lanes(model, in_pairs=False), counts
    stream, first = lanes.stream(words, 0, paths), lanes.pack(states)

    def row(index: Any, carry: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
        index = jnp.asarray(index, jnp.uint32)
        states = lanes.evolve(
            carry[0], stream, time + index * stride, block.stride or stride, block.stride or LONGEST_STRIDE
        )
        return states, jax.lax.dynamic_update_index_in_dim(carry[1], lanes.read(states), index + 1, 0)

    blank = jnp.broadcast_to(lanes.read(first), (block.rows + 1, len(model.effects), len(paths)))
    after, recorded = jax.lax.fori_loop(0, block.rows if block.stride else rows.astype(jnp.int32), row, (first, blank))
    return lanes.unpack(after), recorded


def _traced_rows(model: Model, words: Any, states: Any, paths: Any, rows: int, stride: int) -> jax.Array:
    """`[path, row, variable]`, in a loop that can be differentiated."""
    lanes, indices = Lanes(model), jnp.arange(rows, dtype=jnp.uint32)
    stream = lanes.stream(words, 0, paths)

    def row(states: Any, index: jax.Array) -> tuple[Any, jax.Array]:
        return lanes.evolve(states, stream, index * stride, stride * (index < rows - 1), stride), lanes.read(states)

    return lanes.scan(row, lanes.pack(jnp.asarray(states)), indices)[1].transpose(2, 0, 1)


def _motion(values: Any) -> Any:
    """`[variable]`: the largest change from one row to the next."""
    return abs(values[:, 1:] - values[:, :-1]).max(axis=(0, 1))


def _has_cycled(values: np.ndarray) -> bool:
    """Whether a variable that has moved ends on two values that it has had before, as a chaotic map never should."""
    runs, variables = np.nonzero((values[:, :-1] == values[:, -1:]).any(axis=1))
    own = values[runs, :, variables]
    again = (own[:, 1:-1] == own[:, -1:]) & (own[:, :-2] == own[:, -2:-1])
    return bool((again.any(axis=1) & (np.ptp(own, axis=1) > 0)).any())


def _blow_up(system: AbstractSystem, block: np.ndarray, first: int, stride: int) -> NumericalError:
    row, column = np.argwhere(~np.isfinite(block).all(axis=0))[0]
    return NumericalError(
        f"The path blew up: {system.names[column]!r} is not finite at time {(first + row) * stride * system.dt:g}. "
        f"The system is unstable{blow_up_hint(system)}."
    )
