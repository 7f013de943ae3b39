"""`simulate`: a record of a system."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .. import arguments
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
from ..parallel import progress
from ..results import Status, Trajectories
from ..series import Series

SIMULATION = 10  # the purpose of its key
MOST_VALUES = 10**9
ROWS_PER_CALL = 4096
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
    stage = functools.partial(Model.of, system, weak_noise=False, also=(key, start))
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
    values = system.scaling.undo(in_enough_precision(model, lambda: stage(widen=True), run))
    return Series(values, names=system.names, dt=dt, missing=()).replace(unit=unit)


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
    slots = np.arange(min(ROWS_PER_CALL, max(1, 2**22 // (runs * size))))
    at_once = int(np.clip(WORK_PER_CALL // (max(model.cost, 1) * stride * runs), 1, len(slots)))
    values, motion = np.empty((runs, rows, size)), np.zeros(size)
    with progress(rows, "rows", "simulate") as advance:
        for first in range(0, rows, at_once):
            last = min(first + at_once, rows)
            # The last row needs no step after it.
            strides = stride * (slots < min(last, rows - 1) - first)
            states, block = _rows(model, words, states, paths, np.uint32(first * stride % 2**32), strides)
            values[:, first:last] = np.asarray(block)[: last - first].transpose(2, 0, 1)
            _check_finite(system, values[:, first:last], first, stride)
            if last > 1:
                few = values[:PILOT, max(first - 1, 0) : last]
                motion = np.maximum(motion, _motion(few) / stride)
                coarse = epsilon() * np.abs(few).max(axis=(0, 1)) > COARSE * motion
                require_precision(model, coarse.any(), False, "the state is large beside its change in a step")
            advance(last - first)
    if not system.noise_size and not system.continuous:  # a chaotic map may have fallen onto a cycle
        repeats = (values[:, :-1] == values[:, -1:]).any(axis=1) & (np.ptp(values, axis=1) > 0)
        require_precision(model, repeats.any(), False, "the path repeats itself to the last bit")
    return values


@kernel
def _rows(model: Model, words: Any, states: Any, paths: Any, time: Any, strides: Any) -> tuple[jax.Array, jax.Array]:
    """Record a row, then take each of `strides` steps in turn. The first stride of zero ends it."""
    lanes, strides = Lanes(model), strides.astype(jnp.uint32)
    stream, times = lanes.stream(words, 0, paths), time + jnp.cumsum(strides) - strides

    def row(index: jax.Array, carry: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
        states, rows = carry
        rows = rows.at[index].set(lanes.read(states))
        return lanes.evolve(states, stream, times[index], strides[index], LONGEST_STRIDE), rows

    first = lanes.pack(states), jnp.zeros((len(strides), len(model.effects), len(paths)), states.dtype)
    after, rows = jax.lax.fori_loop(0, jnp.minimum((strides > 0).sum() + 1, len(strides)), row, first)
    return lanes.unpack(after), rows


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


def _check_finite(system: AbstractSystem, block: np.ndarray, first: int, stride: int) -> None:
    if np.isfinite(block).all():
        return
    row, column = np.argwhere(~np.isfinite(block).all(axis=0))[0]
    raise NumericalError(
        f"The path blew up: {system.names[column]!r} is not finite at time {(first + row) * stride * system.dt:g}. "
        f"The system is unstable{blow_up_hint(system)}."
    )
