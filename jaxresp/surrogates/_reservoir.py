"""`Reservoir`: fixed random units, of which only the readout is fitted."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .. import arguments
from ..arguments import Adjust, Key
from ..arrays import Array, namespace
from ..dynamics import numpy_generator
from ..errors import InputError
from ..series import Series, SeriesLike, as_series, usable, window_rows
from ._field_model import AbstractFieldModel
from ._motion import Motion, Weights
from ._network import affine, gains_for, gentlest
from ._problem import FieldProblem
from ._readout import field_of, fit_readout, held_out_errors, lasso_solver, ridge_solver
from ._specification import specify
from ._surrogate import Record, sampled

READOUTS = {"ridge": ridge_solver, "lasso": lasso_solver}
RADIUS = 0.8
# Recurrence is used unasked only where it lowers the held-out error by this share.
WORTHWHILE = 0.02
MOST_UNITS = 5000
FEWEST_ROWS, MOST_RECURRENT_TRIALS, MOST_TRIAL_UNITS = 20, 5000, 64
# The activations of a record are held in memory, so only the start of a longer record is used.
MOST_ACTIVATIONS = 2**25


class Units(NamedTuple):
    """`units = tanh(rows @ weights + biases + ring * the units of the step before, moved on by one)`.

    A ring remembers as well as a random network of the same radius, at the cost of one product for each unit.
    """

    weights: Any  # [row element, unit]
    biases: Any
    ring: Any  # [unit], or None without recurrence

    def __call__(self, states: Array) -> Array:
        """The units, for states that hold the rows and then, with recurrence, the units of the step before."""
        xp, width = namespace(states), len(self.weights)
        drive = affine(states[..., :width], self.weights, self.biases)
        return xp.tanh(drive if self.ring is None else drive + self.ring * xp.roll(states[..., width:], 1, axis=-1))

    def features(self, states: np.ndarray) -> np.ndarray:
        """What the readout sees without recurrence."""
        rows = states[:, : len(self.weights)]
        return np.hstack([np.ones((len(rows), 1)), rows, self._replace(ring=None)(rows)])

    def times(self, gain: float) -> "Units":
        return self._replace(weights=gain * self.weights)


class Reservoir(AbstractFieldModel):
    """Reservoir computing. Without recurrence it is a map, an SDE or a flow. With it, a map that has a memory."""

    record: Record
    parameters: Weights
    draws: Weights | None
    motion: Motion
    units: Units

    @classmethod
    def fit(
        cls,
        series: SeriesLike,
        *,
        units: int = 50,
        recurrent: bool | str = "auto",
        radius: float = RADIUS,
        gain: float | None = None,
        readout: str = "ridge",
        penalty: float | None = None,
        kind: str = "auto",
        lags: int | str = "auto",
        inputs: Iterable[str] = (),
        draws: int = 48,
        adjust: Adjust = "auto",
        key: Key = None,
    ) -> "Reservoir":
        """Draw the units, and fit a readout of them and of the rows themselves.

        Args:
            series: A `Series`, or anything that makes one.
            units: How many.
            recurrent: Whether the units remember. By default, only if that predicts held-out rows better.
            radius: The spectral radius of the recurrence, between 0 and 1. A larger one remembers for longer.
            gain: The size of the input weights. By default, the smallest that does well on held-out rows.
            readout: "ridge" or "lasso".
            penalty: Its weight per row. By default it is chosen by generalised cross-validation.
            kind: "map", "sde" or "flow". By default it is read from the record.
            lags: Rows that enter directly; more than one makes the model a map. By default they are read from the
                record, and with `recurrent=True` there is one.
            inputs: The variables that are set from outside.
            draws: Bootstrap draws of the readout, which give every response its bands.
            adjust: The trends and cycles to take out, as in `prepare`. By default, those that are not the system's own.
            key: A JAX key or an integer seed.
        """
        series, count = usable(as_series(series)), arguments.count("units", units, most=MOST_UNITS)
        radius = arguments.fraction("radius", radius)
        if arguments.choice("recurrent", recurrent, ("auto", True, False)) is True and kind not in ("auto", "map"):
            raise InputError(f"A recurrent reservoir is a map, so kind cannot be {kind!r}.")
        if recurrent is True:
            kind, lags = "map", 1 if lags == "auto" else lags
        series, problem = specify(series, lags, inputs, kind, adjust)
        width, generator = problem.points.shape[1], numpy_generator(key, 2)
        penalty = None if penalty is None else arguments.positive("penalty", penalty)
        solve = READOUTS[arguments.choice("readout", readout, READOUTS)](1 + width, penalty)
        weights, biases = generator.normal(0, width**-0.5, (width, count)), generator.uniform(-1, 1, count)
        gains = gains_for(problem) if gain is None else [arguments.positive("gain", gain)]
        ring = generator.choice([-radius, radius], count) if recurrent and problem.kind == "map" else None
        chosen = _tuned(problem, series, Units(weights, biases, ring), gains, recurrent is True)
        features, hidden = chosen.features, 0
        if chosen.ring is not None:
            problem, features, hidden = (
                _with_activations(problem, series, chosen, MOST_ACTIVATIONS // count),
                _with_constant,
                count,
            )
        wild = problem.multipliers(key, draws)
        readouts = fit_readout(problem, features, solve, wild)
        linear = lambda points: readouts[0, :, 0] + points @ readouts[0, :, 1:].T
        field = linear if hidden else field_of(features, readouts[0])
        motion, spreads = Motion.fit(problem, field, wild, extrapolates=False, hidden=hidden)
        return cls(problem.record, *Weights(readouts, spreads).split(), motion, chosen)

    @property
    def recurrent(self) -> bool:
        return self.units.ring is not None

    @property
    def lags(self) -> int:
        return len(self.units.weights) // len(self.names)

    def field(self, states: Array) -> Array:
        readout, width = self.parameters.field, len(self.units.weights)
        linear = readout[:, 0] + states[..., :width] @ readout[:, 1 : 1 + width].T
        return linear + self.units(states) @ readout[:, 1 + width :].T

    def step(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        rows = [self.next_row(state, noise), state[: len(self.units.weights) - len(self.names)]]
        return jnp.concatenate([*rows, self.units(self.motion.inside(jnp.asarray(state)))] if self.recurrent else rows)

    def lift(self, visible: Array) -> Array:
        """A start has been at rest for as long as the model remembers."""
        rows = AbstractFieldModel.lift(self, visible)
        if not self.recurrent:
            return rows
        xp, activations = namespace(rows), 0 * rows @ self.units.weights
        for _ in range(100):
            activations = self.units(xp.hstack([rows, activations]))
        return xp.hstack([rows, activations])

    def predict(self, past: np.ndarray) -> np.ndarray:
        """With recurrence, `past` is whole states, or else windows that follow each other in time."""
        if self.recurrent and np.shape(past)[1] == len(self.units.weights):
            activations = _activations(self.units, past, np.arange(len(past)) == 0)
            past = np.hstack([past, np.pad(activations[:-1, len(self.units.weights) :], [(1, 0), (0, 0)])])
        return AbstractFieldModel.predict(self, past)


def _tuned(problem: FieldProblem, series: Series, units: Units, gains: Sequence[float], insist: bool) -> Units:
    """The units at the gentlest gain that does well on held-out rows, with their ring if it helps or is asked for."""
    if units.ring is not None and len(_settled(problem, series, units, MOST_RECURRENT_TRIALS)[1]) < FEWEST_ROWS:
        if insist:
            raise InputError("The record's runs are too short for recurrent units to forget their start.")
        units = units._replace(ring=None)
    if len(gains) == 1 and (insist or units.ring is None):
        return units.times(gains[0])
    # Some of the units and ridge regression are many times quicker than all and the lasso, and rank gains alike.
    width, few = len(units.weights), jax.tree.map(lambda leaf: leaf[..., :MOST_TRIAL_UNITS], units)
    error = lambda problem, features: held_out_errors(problem, [features], ridge_solver(1 + width))[0]
    within, without = np.full((2, len(gains)), np.inf)
    for at, trial in enumerate(map(few.times, gains)):
        rows = problem if units.ring is None else _with_activations(problem, series, trial, MOST_RECURRENT_TRIALS)
        if units.ring is not None:
            within[at] = error(rows, _with_constant)
        if not insist:
            without[at] = error(rows, trial.features)
    if within.min() < without.min() - WORTHWHILE - 20 / len(problem):
        return units.times(gentlest(problem, gains, within))
    return units.times(gentlest(problem, gains, without))._replace(ring=None)


def _settled(problem: FieldProblem, series: Series, units: Units, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the first `most` windows: whether each begins a run, and those in which the units have forgotten that."""
    rows = window_rows(series, problem.lags)[:most]
    fresh, at = np.diff(rows, prepend=-2) > 1, np.arange(len(rows))
    age = at - np.maximum.accumulate(at * fresh)
    return fresh, np.flatnonzero(age >= max(2, min(np.log(0.01) / np.log(abs(units.ring[0])), np.median(age))))


def _with_activations(problem: FieldProblem, series: Series, units: Units, most: int) -> FieldProblem:
    """The problem whose points are each window and the units that it leads to, of which the readout is linear."""
    fresh, kept = _settled(problem, series, units, most)
    points, starts = _activations(units, problem.points[: len(fresh)], fresh), sampled(kept)
    states = np.hstack([problem.points[starts], points[starts - 1, len(units.weights) :]])
    record = dataclasses.replace(problem.record, states=states, rows=len(kept))
    return dataclasses.replace(problem, record=record, points=points).take(kept)


def _with_constant(points: np.ndarray) -> np.ndarray:
    return np.hstack([np.ones((len(points), 1)), points])


def _activations(units: Units, past: np.ndarray, fresh: np.ndarray) -> np.ndarray:
    """Each window, and the units after it. They begin from zero where a run is `fresh`."""
    floats = functools.partial(np.asarray, dtype=jax.dtypes.canonicalize_dtype(float))
    return np.asarray(_scan(jax.tree.map(floats, units), floats(past), fresh))


@jax.jit
def _scan(units: Units, past: jax.Array, fresh: jax.Array) -> jax.Array:
    def step(before: jax.Array, window: Any) -> Any:
        after = units(jnp.concatenate([window[0], jnp.where(window[1], 0, before)]))
        return after, jnp.concatenate([window[0], after])

    with jax.default_matmul_precision("highest"):
        return jax.lax.scan(step, jnp.zeros_like(units.biases), (past, fresh))[1]
