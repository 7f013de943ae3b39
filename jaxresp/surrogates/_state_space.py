"""`StateSpace`: a nonlinear system with hidden states, fitted by simulation."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from threadpoolctl import threadpool_limits

from .. import arguments
from ..arguments import Adjust, Key
from ..dynamics import numpy_generator
from ..errors import InputError, NumericalError
from ..fitting import least_squares
from ..series import Baseline, Scaling, Series, SeriesLike, as_series, usable
from ._specification import adjusted
from ._state_candidates import LONGEST_PIECE, MOST_STATES
from ._state_equations import Array, StateEquations
from ._state_filter import Disturbances, FilterOutput, InputProcess, kalman_filter
from ._state_record import Segments, Signals
from ._state_search import search
from ._state_training import StateCandidate
from ._surrogate import AbstractSurrogate, Record, sampled

LEAST_ROWS, LEAST_RUN, MOST_VARIABLES = 200, 16, 12
# The rows that set a state by default, and the guesses from which the filter seeks it.
WARM_UP, GUESSES = 50, 32


class StateSpace(AbstractSurrogate):
    """A nonlinear state-space model, `x[t+1] = f(x[t], u[t]) + noise` and `y[t] = h(x[t], u[t]) + noise`.

    `u` are the inputs, `y` the other variables and `x` the hidden states. `f` and `h` are a linear map plus one layer
    of units. As a system, its state is the visible row, then `x`, then the last two rows of the inputs' own course.
    """

    record: Record
    parameters: StateEquations
    draws: StateEquations | None
    noise: Disturbances
    input_process: InputProcess
    regression: np.ndarray  # [1 + variable, state]: of the hidden states on a constant and the visible row

    @classmethod
    def fit(
        cls,
        series: SeriesLike,
        *,
        inputs: Iterable[str] = (),
        states: int | str = "auto",
        draws: int = 100,
        adjust: Adjust = "auto",
        key: Key = None,
    ) -> "StateSpace":
        """Minimise the error of simulated paths, by multiple shooting from a subspace (N4SID) estimate.

        Args:
            series: A `Series`, or anything that makes one. Outputs may be missing anywhere.
            inputs: The variables that are set from outside.
            states: The number of hidden states. By default, the one that best simulates held-out stretches.
            draws: Draws of the weights from the Laplace approximation, which give every response its bands.
            adjust: The trends and cycles to take out, as in `prepare`. By default, those that are not the system's own.
            key: A JAX key or an integer seed.

        Returns:
            The fitted system.
        """
        count = None if states == "auto" else arguments.count("states", states, 1, MOST_STATES)
        inputs = [inputs] if isinstance(inputs, str) else list(inputs)
        draws = arguments.count("draws", draws, 0, 100_000)
        return cls.of(adjusted(usable(as_series(series)), inputs, adjust), inputs, count, draws, key)

    @classmethod
    def of(
        cls, series: Series, inputs: Iterable[str], count: int | None, draws: int, key: Key, brief: bool = False
    ) -> "StateSpace":
        """`fit`, for checked arguments. A `brief` fit takes under half the time, and shows whether one is worth it."""
        given, generator = arguments.positions("inputs", inputs, series.names), numpy_generator(key)
        driven, scaling = ~np.isin(np.arange(len(series.names)), given), Scaling.of(series.values)
        signals = _checked(Signals.of(series, driven, scaling), count)
        with threadpool_limits(1, "blas"):  # the matrices are small, and batches of pieces already use every core
            fit = search(signals, count, generator, brief)
            drawn = [fit.equations.with_weights(own) for own in fit.draws(draws, generator)] if draws else []
        origins, process, regression = _surroundings(fit, signals, driven)
        names = tuple(series.names[at] for at in given)
        baseline = None if series.baseline is None else Baseline.of(series, scaling)
        record = Record(sampled(origins), scaling, series.names, series.dt, series.unit, names, len(origins), baseline)
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *drawn) if drawn else None
        return cls(record, fit.fitted, stacked, Disturbances.fit(fit), process, regression)

    @property
    def states(self) -> int:
        """The number of hidden states."""
        return self.parameters.states

    @property
    def lags(self) -> int:
        """The rows that `predict` is meant to be given. It takes any number."""
        return WARM_UP

    @property
    def noise_size(self) -> int:
        return len(self.names) + self.states

    def free_run(self, series: SeriesLike, warm_up: int = WARM_UP) -> Series:
        """Simulate the outputs under the inputs of a record, without noise.

        Args:
            series: A record with the model's variables, in their units, and prepared if the fit took a baseline out.
                Each of its runs is simulated on its own.
            warm_up: The first rows of each run, whose outputs set the hidden state. Later outputs are never read, and
                may be NaN. With none, a run begins at the mean state.

        Returns:
            The record with the model's outputs. In the first rows, they are predictions one row ahead.
        """
        series, driven = as_series(series).select(self.names), self.record.driven
        warm_up, signals = arguments.count("warm_up", warm_up, 0), Signals.of(series, driven, self.scaling)
        if (signals.age < 0).any():
            raise InputError(f"A free run needs every input, but one is missing in row {signals.age.argmin() + 1}.")
        if series.dt != 1 and not np.isclose(series.dt, self.dt, rtol=1e-3):
            raise InputError(f"The model was fitted to rows {self.dt:g} apart, but these are {series.dt:g} apart.")
        begins, outputs = np.flatnonzero(signals.age == 0), np.empty(signals.outputs.shape)
        for rows in np.split(np.arange(len(series)), begins[1:]):
            first, rest = rows[:warm_up], rows[warm_up:]
            start = self._filtered(signals.inputs[None, first], signals.outputs[None, first], GUESSES if warm_up else 1)
            outputs[first], outputs[rest] = start.predictions[0], self._simulated(start.states[0], signals.inputs[rest])
        if not np.isfinite(outputs).all():
            raise NumericalError("The free run blew up. These inputs take the model far from its record.")
        values = series.values.copy()
        values[:, driven] = self.scaling.offset[driven] + self.scaling.scale[driven] * outputs
        return series.replace(values=values)

    def forecast(self, past: np.ndarray, inputs: np.ndarray, guesses: int = 1) -> np.ndarray:
        """`[window, row, output]` after the windows `past`, under `inputs[window, row, input]`, in standard units."""
        rows, driven = np.reshape(past, (len(past), -1, len(self.names)))[:, ::-1], self.record.driven
        states, outputs = self._filtered(rows[..., ~driven], rows[..., driven], guesses).states, []
        for given in inputs.swapaxes(0, 1):
            outputs.append(self.parameters.output(states, given))
            states = self.parameters.advance(states, given)
        return np.stack(outputs, axis=1)

    def predict(self, past: np.ndarray) -> np.ndarray:
        driven, means = self.record.driven, np.zeros((len(past), len(self.names)))
        newest = np.reshape(past, (len(past), -1, len(driven)))[:, [0, min(1, past.shape[1] // len(driven) - 1)]]
        expected = newest[..., ~driven].reshape(len(past), -1) @ self.input_process.recursion.T
        means[:, driven] = self.forecast(past, expected[:, None])[:, 0]
        return means

    def step(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        size, driven, (recursion, mixing) = len(self.names), self.record.driven, self.input_process
        row, hidden, course = jnp.split(jnp.asarray(state), [size, size + self.states])
        inputs, outputs = np.flatnonzero(~driven), np.flatnonzero(driven)
        hidden = self.parameters.advance(hidden, row[inputs]) + self.noise.states * noise[size:]
        given = recursion @ course + mixing @ noise[inputs]
        shown = self.parameters.output(hidden, given) + self.noise.outputs * noise[outputs]
        row = jnp.concatenate([given, shown])[np.argsort(np.concatenate([inputs, outputs]))]
        return jnp.concatenate([row, hidden, given, course[: len(inputs)]]).astype(state.dtype)

    def next_row(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        return self.step(state, noise)[: len(self.names)]

    @property
    def kick_spreads(self) -> bool:
        return bool(self.record.inputs)

    def kick(self, state: jax.Array, push: jax.Array) -> jax.Array:
        """A pushed input reaches the outputs in its own row, if it acts directly. A pushed output takes the hidden
        states along, by their regression on the visible row."""
        size, driven = len(self.names), self.record.driven
        row, hidden, course = jnp.split(jnp.asarray(state), [size, size + self.states])
        shown = lambda row: self.parameters.output(hidden, row[np.flatnonzero(~driven)])
        passed = (shown(row + push) - shown(row)) @ np.eye(size)[driven]
        moved = hidden + (push * driven) @ self.regression[1:]
        return jnp.concatenate([row + push + passed, moved, course]).astype(state.dtype)

    def lift(self, visible: Array) -> Array:
        """The hidden states are those that go with such a row on average."""
        inputs = visible[:, np.flatnonzero(~self.record.driven)]
        hidden = self.regression[0] + visible @ self.regression[1:]
        return hidden.__array_namespace__().concat([visible, hidden, inputs, inputs], axis=1)

    def __repr__(self) -> str:
        return f"StateSpace({arguments.listed(self.names)}; states={self.states}, fitted to {self.record.rows:,} rows)"

    def _filtered(self, inputs: np.ndarray, outputs: np.ndarray, guesses: int) -> FilterOutput:
        """The filter over `[window, row, ...]`, from whichever guess of the state ends up fitting best."""
        hidden = np.asarray(self.record.states, float)[:, len(self.names) :][:, : self.states]
        starts = np.vstack([hidden.mean(axis=0), hidden[: guesses - 1]])[:, None] + np.zeros((len(inputs), 1))
        covariance = np.atleast_2d(np.cov(hidden.T)) * np.where(np.arange(len(starts)), 0.1, 1)[:, None, None, None]
        found = kalman_filter(self.parameters, self.noise, starts, covariance, inputs, outputs)
        costs = (found.squares + found.log_determinants)[..., inputs.shape[1] // 2 :].sum(axis=-1)
        best = np.nan_to_num(costs, nan=np.inf).argmin(axis=0)
        return FilterOutput(*(part[best, np.arange(len(best))] for part in found))

    def _simulated(self, start: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """`[row, output]`, by the compiled simulation: its errors against zeros are minus the outputs."""
        zeros = np.zeros((len(inputs), self.record.driven.sum()))
        if not len(inputs):
            return zeros
        segments = Segments.of(Signals(inputs, zeros, zeros[:, :0], np.arange(len(inputs))), LONGEST_PIECE)
        nodes = np.tile(start, (len(segments), 1))
        errors = segments.run(self.parameters, self.parameters.weights, nodes, segments.follows)[1]
        return -errors.reshape(-1, zeros.shape[1])[: len(inputs)]


def _checked(signals: Signals, states: int | None) -> Signals:
    (_, outputs), inputs = signals.outputs.shape, signals.inputs.shape[1]
    if not outputs:
        raise InputError("Every variable is named in inputs, so there is nothing to fit.")
    if inputs + outputs > MOST_VARIABLES:
        raise InputError(
            f"StateSpace takes at most {MOST_VARIABLES} variables, and the record has {inputs + outputs}. "
            "Select some, or fit a VAR."
        )
    run = max(LEAST_RUN, 3 * (states or 0))
    needed, rows = max(LEAST_ROWS, 25 * (inputs + outputs + (states or 0))), (signals.age >= run).sum()
    if rows < needed - run or np.isfinite(signals.outputs).sum(axis=0).min() < needed / 2:
        raise InputError(
            f"Too few rows: StateSpace needs about {needed} here, with their outputs, in runs of more than {run} rows "
            f"without a gap or a missing input. The record has {rows} rows that far into a run."
        )
    return signals


def _surroundings(
    fit: StateCandidate, signals: Signals, driven: np.ndarray
) -> tuple[np.ndarray, InputProcess, np.ndarray]:
    """The system's state in each fitted row, the inputs' own process, and the hidden states' regression on a row."""
    segments, hidden = fit.split.segments, fit.run()[0]
    kept = segments.seen.any(axis=-1)
    rows, hidden = (segments.first[:, None] + np.arange(segments.length))[kept], hidden[kept]
    now, last, older = signals.inputs[signals.shifted(rows, -np.arange(3)).T]
    visible = np.empty((len(rows), len(driven)))
    visible[:, driven], visible[:, ~driven] = signals.filled[rows], now
    process = InputProcess.fit(now, np.hstack([last, older]))
    regression = least_squares(np.column_stack([np.ones(len(rows)), visible]), hidden, 1e-6 * len(rows)).coefficients
    return np.hstack([visible, hidden, now, last]), process, regression
