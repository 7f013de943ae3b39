"""Whether a record needs hidden states: a quick look at a rival's forecasts, then a contest on held-out rows."""

import dataclasses
from collections.abc import Iterable

import numpy as np
from scipy.spatial import KDTree

from ..arguments import Key
from ..errors import InputError, NumericalError
from ..findings import Finding
from ..fitting import folds, least_squares
from ..results import ModelCheck
from ..series import Scaling, Series, window_rows
from ..surrogates import AbstractSurrogate, StateSpace
from ._analysis import Analysis
from ._kicks import kick

# Without inputs, more variables than this are likely to show the whole state.
LEAST_ROWS, MOST_VARIABLES, MOST_AUTONOMOUS = 400, 8, 2
# A forecast has so many rows of the past to go on, and is up to so many rows long.
PAST, LONGEST, MOST_STRETCHES = 50, 512, 16
# As shares of an output's variance: a smooth record's error one row ahead, a forecast's error that is still of use,
# and one that leaves nothing to gain.
SMOOTH, USEFUL, NEGLIGIBLE = 3e-3, 0.3, 1e-6
# The share of the rival's square error that a simple correction must remove, and those that analogues and hidden states
# may leave. The last contest favours the rival, which has seen the held-out rows, over a fit that is only brief.
CORRECTABLE, BY_ANALOGUES, CLEARLY = 0.15, 0.6, 0.8
FEATURES, NEIGHBOURS, BLOWN_UP = 48, 48, 30.0


def with_hidden_states(analysis: Analysis, inputs: Iterable[str], may_shorten: bool, key: Key) -> Analysis:
    """The analysis with a `StateSpace` as its model and with that model's response, if `hidden_states` finds one."""
    inputs = [name for name in inputs if name in analysis.series.names]
    if analysis.model is None or (model := hidden_states(analysis.series, inputs, analysis.model, key)) is None:
        return analysis
    response = kick(model, round(float(analysis.response.lags[-1]) / model.dt), may_shorten, key)
    text = (
        f"The response is that of a state-space model with {model.states} hidden states, which forecast held-out rows "
        "far better than the model behind the graph. It has no links of its own, and is not checked against them."
    )
    own = (Finding("hidden_states", text), *response.findings)
    kept = (finding for finding in analysis.findings if finding not in analysis.response.findings)
    response = dataclasses.replace(response, findings=own)
    check = ModelCheck({"state space": 1.0}, "state space", response)
    return dataclasses.replace(analysis, model=model, response=response, findings=(*kept, *own), check=check)


def hidden_states(
    series: Series, inputs: Iterable[str], rival: AbstractSurrogate, key: Key = None
) -> StateSpace | None:
    """A `StateSpace`, if it forecasts held-out rows clearly better than `rival` many steps ahead, and otherwise None.

    Nothing is compiled unless a check in NumPy finds that the rival's forecasts leave something to learn.
    """
    inputs = tuple(inputs)
    if (
        len(series.names) > (MOST_VARIABLES if inputs else MOST_AUTONOMOUS)
        or len(window_rows(series, 2 * PAST)) < LEAST_ROWS
    ):
        return None
    record = _Forecasts(series, inputs, rival)
    with np.errstate(all="ignore"):
        horizon = record.driven_horizon() if inputs else record.autonomous_horizon()
    if horizon is None:
        return None
    # The inputs of a machine may be periodic, or drift, and that is no baseline: the states must explain all of it.
    plain = series.replace(regressors=series.regressors[:, :0])
    # The stretches are spread out, since the rival has seen every regime. A machine's inputs stay, to keep it running.
    count = int(np.clip(len(series) // (5 * horizon), 5, MOST_STRETCHES))
    starts = record.starts(horizon, 2 * count + 1)[1::2]
    held = np.isin(np.arange(len(series)), starts[:, None] + np.arange(horizon))
    blind = plain.replace(values=np.where(held[:, None] & record.driven, np.nan, plain.values))
    try:
        trial = StateSpace.of(blind if inputs else plain.take(np.flatnonzero(~held)), inputs, None, 0, key, brief=True)
        with np.errstate(all="ignore"):
            ours, theirs = record.errors_of(trial, starts, horizon), record.rival_errors(starts, horizon)
        ours, theirs = (np.mean(errors**2, axis=(1, 2)) for errors in (ours, theirs))
        if len(starts) and np.mean(np.log(ours / theirs)) < np.log(CLEARLY) and ours.mean() < 2 * theirs.mean():
            return StateSpace.fit(plain, inputs=inputs, adjust="none", key=key)
    except (InputError, NumericalError):  # the record is too broken for it, or every candidate blew up
        pass
    return None


class _Forecasts:
    """A record in standard units, and errors of forecasts from its rows, `[start, row, output]`."""

    def __init__(self, series: Series, inputs: tuple[str, ...], rival: AbstractSurrogate) -> None:
        self.series, self.rival, self.scaling = series, rival, Scaling.of(series.values)
        self.driven, self.past = np.array([name not in inputs for name in series.names]), max(PAST, rival.lags)
        self.values = self.adjusted = self.scaling.apply(series.values)
        if series.regressors.shape[1]:
            known, whole = Scaling.of(series.regressors).apply(series.regressors), window_rows(series, 0)
            self.adjusted = self.values - known @ least_squares(known[whole], self.values[whole], 1e-6).coefficients
        # The rival's system leaves out each run's own level, which its fit had.
        self.levels, rows = np.zeros(self.values.shape), self.starts(1, 20_000)
        errors, runs = self.rival_errors(rows, 1)[:, 0], series.trajectory
        for run in np.unique(runs[rows]):
            self.levels[np.ix_(runs == run, self.driven)] = errors[runs[rows] == run].mean(axis=0)

    def starts(self, horizon: int, most: int) -> np.ndarray:
        """Up to `most` rows, spread out, with a past before them and `horizon` rows from them on."""
        rows = window_rows(self.series, self.past + horizon - 1) - horizon + 1
        return rows[np.unique(np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int))]

    def rival_errors(self, starts: np.ndarray, horizon: int) -> np.ndarray:
        rival, driven, size = self.rival, self.driven, len(self.driven)
        theirs = lambda rows: rival.scaling.apply(self.scaling.undo(self.adjusted[rows]))
        past = theirs(starts[:, None] - np.arange(1, rival.lags + 1)).reshape(len(starts), rival.lags * size)
        truth, errors = theirs(starts[:, None] + np.arange(horizon)), []
        levels = self.levels[starts] * self.scaling.scale / rival.scaling.scale
        for row in truth.swapaxes(0, 1):
            errors.append(_bounded(row - rival.predict(past) - levels) * driven)
            past = np.hstack([row - errors[-1], past[:, :-size]])
        return (np.stack(errors, axis=1) * rival.scaling.scale / self.scaling.scale)[..., driven]

    def errors_of(self, model: StateSpace, starts: np.ndarray, horizon: int) -> np.ndarray:
        rows = model.scaling.apply(self.series.values[starts[:, None] + np.arange(-PAST, horizon)])
        found = model.forecast(rows[:, PAST - 1 :: -1], rows[:, PAST:, ~self.driven], guesses=8)
        return _bounded(rows[:, PAST:, self.driven] - found) * (model.scaling.scale / self.scaling.scale)[self.driven]

    def driven_horizon(self) -> int | None:
        """The horizon for a contest, if the rival's runs under the inputs have errors that are not mere noise.

        Either the record is so smooth that those errors are far above its noise, or a random-feature regression
        predicts them.
        """
        horizon = self._longest()
        short = min(horizon, 96)
        starts = self.starts(short, int(np.clip(len(self.series) // short, 4, 32)))
        if len(starts) < 4 or (errors := self.rival_errors(starts, short)).var() < NEGLIGIBLE:
            return None
        one_step, many_steps = self._one_step_variances(), np.mean(errors**2, axis=(0, 1))
        if ((one_step < SMOOTH) & (many_steps > 30 * one_step) & (many_steps < USEFUL)).any():
            return horizon
        simulated = self.adjusted[starts[:, None] + np.arange(-16, short)]
        simulated[:, 16:, self.driven] -= errors
        lagged = np.concatenate([simulated[:, 16 - lag : 16 + short - lag] for lag in (0, 1, 2, 4, 8, 16)], axis=-1)
        left = _uncorrected(lagged.reshape(-1, lagged.shape[-1]), errors.reshape(-1, errors.shape[-1]))
        if ((left < 1 - CORRECTABLE) & (left * many_steps < 2 * USEFUL)).any():
            return horizon
        # A resonance that shifts with the amplitude puts a long run out of phase, and shows only in single steps.
        starts = self.starts(1, 2000)
        lagged = self.adjusted[starts[:, None] - np.arange(1, 5)].reshape(len(starts), -1)
        errors = self.rival_errors(starts, 1)[:, 0]
        curved = (_uncorrected(lagged, errors) < 1 - CORRECTABLE) & (one_step < USEFUL / 10)
        # Small errors whose size follows the state are those of a model that is nearly right, and no sensor's.
        sizes = np.abs(errors) - np.abs(errors).mean(axis=0)
        uneven = (_uncorrected(lagged, sizes) < 1 - CORRECTABLE / 3) & (many_steps < USEFUL / 10)
        return horizon if (curved | uneven).any() else None

    def autonomous_horizon(self) -> int | None:
        """The horizon at which analogues in a delay embedding forecast well, and better than the rival, if any."""
        if self._one_step_variances().max() > USEFUL / 3:
            return None
        rows, ahead = self.starts(PAST, 20_000), np.arange(1, PAST)
        some = rows[:: 1 + len(rows) // 500]
        changes = np.mean((self.adjusted[some[:, None] + ahead] - self.adjusted[some, None]) ** 2, axis=(0, 2))
        coherence = 1 + int(np.argmax(np.append(changes > 1, True)))
        horizon = min(4 * coherence, self._longest())
        rows = self.starts(horizon, 20_000)[:: 1 + coherence // 16]
        starts = rows[:: 1 + len(rows) // 64]
        if len(rows) < 4 * NEIGHBOURS:
            return None
        delays = np.unique(np.linspace(1, min(max(coherence, 4), PAST), 4).round().astype(int))
        embedded = lambda rows: self.adjusted[rows[:, None] - delays].reshape(len(rows), len(delays) * len(self.driven))
        near = rows[KDTree(embedded(rows), balanced_tree=False).query(embedded(starts), NEIGHBOURS)[1]]
        errors = []
        for start, own in zip(starts, near, strict=True):  # a local linear forecast, from other times alone
            own = own[np.abs(own - start) > horizon]
            design = np.column_stack([np.ones(len(own)), embedded(own) - embedded(start[None])])
            futures = self.adjusted[own[:, None] + np.arange(horizon)].reshape(len(own), horizon * len(self.driven))
            level = least_squares(design, futures, 1e-5).coefficients[0]
            errors.append(np.mean((self.adjusted[start : start + horizon].ravel() - level) ** 2))
        if np.median(errors) > USEFUL / 3:
            return None
        theirs = np.median(np.mean(self.rival_errors(starts, horizon) ** 2, axis=(1, 2)))
        return horizon if theirs > NEGLIGIBLE and np.median(errors) < BY_ANALOGUES * theirs else None

    def _longest(self) -> int:
        """A horizon of which five make up to a fifth of the record, and that fits within its runs."""
        horizon = min(LONGEST, len(self.series) // 25)
        while horizon > 8 and len(window_rows(self.series, self.past + horizon)) < len(self.series) / 4:
            horizon //= 2
        return horizon

    def _one_step_variances(self) -> np.ndarray:
        """`[output]`: what a linear regression on the last eight rows leaves."""
        rows = self.starts(1, 2000)
        past = self.adjusted[rows[:, None] - np.arange(1, 9)].reshape(len(rows), -1)
        design = np.column_stack([np.ones(len(rows)), past])
        return least_squares(design, self.adjusted[rows][:, self.driven]).residuals.var(axis=0)


def _uncorrected(arguments: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """`[output]`: the share of square errors that a regression on random features leaves, by cross-validation."""
    generator, width = np.random.default_rng(0), arguments.shape[1]
    weights = generator.standard_normal((width, FEATURES)) * (generator.random((width, FEATURES)) < 2 / width)
    design = np.hstack([arguments, np.tanh(arguments @ weights + generator.standard_normal(FEATURES))])
    left = np.zeros(errors.shape[1])
    for held in folds(len(errors), 4, 8) == np.arange(4)[:, None]:
        found = least_squares(design[~held], errors[~held], 1e-3 * len(errors)).coefficients
        left += np.sum((errors[held] - design[held] @ found) ** 2, axis=0)
    return left / np.sum(errors**2, axis=0)


def _bounded(errors: np.ndarray) -> np.ndarray:
    return np.nan_to_num(errors, nan=BLOWN_UP).clip(-BLOWN_UP, BLOWN_UP)
