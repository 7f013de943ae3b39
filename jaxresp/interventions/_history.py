"""A record as a system's own past: its rows in the system's units, and the states at its end."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .. import arguments
from ..arrays import Array
from ..dynamics import AbstractSystem, numpy_generator
from ..ensemble import Model, kernel
from ..errors import InputError, NumericalError
from ..preparation import prepare
from ..series import Series, as_series, continued
from ._steps import Actuator

# A state is taken to forget after this many rows, beyond those that it holds.
MEMORY = 64
MEMBERS = 256
# A history from outside the fitted record needs this many rows to show its own trends and cycles.
FEWEST_ROWS = 100


class GriddedRecord(NamedTuple):
    """A record on its grid of time, with empty rows for its short gaps."""

    values: np.ndarray  # [row, variable], in the system's own units, with zeros where nothing is `seen`
    seen: np.ndarray
    first: np.ndarray  # [row]: whether it begins a run, or follows a long gap
    positions: np.ndarray  # [row, element]: of the system's clock or context

    @classmethod
    def of(cls, series: Series, values: np.ndarray, positions: np.ndarray | None) -> tuple["GriddedRecord", np.ndarray]:
        """The rows, and where each row of `series` stands among them."""
        steps = np.diff(series.tick, prepend=0)
        first = (np.diff(series.trajectory, prepend=-1) != 0) | (steps > MEMORY)
        places = np.cumsum(np.where(first, 1, steps)) - 1
        source = np.searchsorted(places, np.arange(places[-1] + 1))
        real = places[source] == np.arange(len(source))
        seen = ~np.isnan(values[source]) & real[:, None]
        positions = np.empty((len(series), 0)) if positions is None else positions
        return cls(np.where(seen, values[source], 0), seen, first[source] & real, positions[source]), places


def dated(system: AbstractSystem, state: jax.Array, position: jax.Array) -> jax.Array:
    """The state with its clock or its context set."""
    elements = slice(len(state) - len(position), None) if system.timing is None else system.timing.elements
    return state.at[elements].set(position) if len(position) else state


@dataclasses.dataclass(frozen=True)
class History:
    rows: GriddedRecord
    future: np.ndarray  # [row, variable]: the baseline from time 0 on, in the user's units

    @classmethod
    def of(cls, system: AbstractSystem, data: Any, ahead: int, at: float | None) -> "History":
        """The end of a record's last run, and the baseline for `ahead` rows after it."""
        series = _matching(system, as_series(data))
        series = series.take(np.flatnonzero(series.trajectory == series.trajectory[-1]))
        if np.isnan(series.values[-MEMORY:]).all(axis=0).any():
            empty = series.names[np.isnan(series.values[-MEMORY:]).all(axis=0).argmax()]
            raise InputError(f"history has no value of {empty!r} in its last {min(MEMORY, len(series))} rows.")
        removed, rows = _baseline(system, series, ahead)
        kept = np.arange(len(series))[-MEMORY - system.origins.shape[1] // len(system.names) :]
        values, series = system.scaling.apply(series.given - removed[: len(series)])[kept], series.take(kept)
        positions = None if at is not None else system.positions(series, None if rows is None else rows[kept])
        if positions is None and system.timing is not None:
            positions = np.transpose(system.timing.reading(at or 0.0, 1 + series.tick[-1] - series.tick))
        return cls(GriddedRecord.of(series, values, positions)[0], removed[-ahead:])

    def states(self, model: Model, words: Any) -> np.ndarray:
        """`[n, state]`: draws of the state in the last row."""
        system, rows = model.system, self.rows
        if system.origins.shape[1] == len(system.names) + rows.positions.shape[1] and rows.seen[-1].all():
            return np.hstack([rows.values[-1:], rows.positions[-1:]])
        rows = GriddedRecord(*(part[np.flatnonzero(rows.first)[-1] :] for part in rows))
        start = rows.values[rows.seen.argmax(axis=0), np.arange(len(system.names))]
        shape = len(rows.values) - 1, MEMBERS // 2 if system.noise_size else 0, system.noise_size
        noise = numpy_generator(words).standard_normal(shape)
        noise = np.concatenate([noise, -noise], axis=1) if system.noise_size else np.zeros((len(noise), 1, 0))
        arrays = np.asarray(system.lift(start[None]))[0], rows, noise
        states = np.asarray(_filtered(model, Actuator.of(system, len(system.names)), *arrays))
        if not np.isfinite(states).all():
            raise NumericalError("The system blew up along this history. Is it in the system's units?")
        return states


@kernel
def _filtered(model: Model, actuator: Actuator, start: Array, rows: GriddedRecord, noise: Array) -> jax.Array:
    """The ensemble Kalman filter (Evensen 1994) for exact observations. Without noise, a path is held to them."""
    system = model.system

    def assimilate(states: jax.Array, item: Any) -> tuple[jax.Array, None]:
        (values, seen, _, position), noise = item
        if system.noise_size:
            states = jax.vmap(system.step)(states, noise)
            visible = jax.vmap(system.observe)(states)
            spread, own = states - states.mean(axis=0), (visible - visible.mean(axis=0)) * seen
            gain = jnp.linalg.pinv(own.T @ own, rtol=1e-5, hermitian=True) @ (own.T @ spread)
            states += ((values - visible) * seen) @ gain
        else:
            states = actuator.advance(system, states[0], noise[0], seen, values, 0 * values)[None]
        return jax.vmap(lambda state: dated(system, actuator.set(system, state, seen, values)[0], position))(
            states
        ), None

    first = jnp.tile(dated(system, start, rows.positions[0]), (noise.shape[1], 1))
    with jax.default_matmul_precision("highest"):
        return lax.scan(assimilate, first, (GriddedRecord(*(part[1:] for part in rows)), noise))[0]


def _matching(system: AbstractSystem, series: Series) -> Series:
    """The record with the system's variables, which one without names of its own has in their order."""
    if series.names == arguments.variable_names(None, len(system.names)) and not set(system.names) <= set(series.names):
        series = series.replace(names=system.names)
    if missing := [name for name in system.names if name not in series.names]:
        raise InputError(
            f"history lacks {arguments.listed(missing)}. Its columns are {arguments.listed(series.names)}."
        )
    if (series.time is not None or series.dt != 1) and not np.isclose(series.dt, system.dt, rtol=1e-3):
        raise InputError(f"The rows of history are {series.dt:g} apart, but the system's step is {system.dt:g}.")
    return series.select(system.names)


def _baseline(system: AbstractSystem, series: Series, ahead: int) -> tuple[np.ndarray, np.ndarray | None]:
    """What to take out of each row and of `ahead` more, and the row of the fitted record that each is, if any."""
    known, steps = system.baseline, np.arange(1 - len(series), 1 + ahead)
    if known is not None and (found := known.end_of(series, system.scaling)) is not None:
        return known.at(found[1] + steps, found[0]), (found[1] + steps).clip(0, len(known.runs) - 1)
    if known is None or not (moved := known.removed.any(axis=0)).any():
        return np.zeros((len(steps), len(system.names))), None
    if len(series) < FEWEST_ROWS and not series.prepared:
        raise InputError(
            f"The model was fitted after trends or cycles were taken out of {system.names[moved.argmax()]!r}. So "
            f"history must overlap that record, or have {FEWEST_ROWS} rows in which to find its own."
        )
    own = prepare(series, inputs=system.inputs).select(system.names)
    level = (np.nanmean(own.values, axis=0) - system.scaling.offset) * moved
    return continued(level + (0 * np.nan_to_num(own.values) if own.baseline is None else own.baseline), ahead), None
