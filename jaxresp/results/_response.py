"""`Response`: how each effect moves, on average, after a unit kick to each cause."""

import dataclasses
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import equinox as eqx
import jax
import jax.core
import numpy as np
from numpy.typing import ArrayLike

from .. import arguments, storage
from ..arguments import Panels
from ..arrays import Array, namespace
from ..dynamics import expand_names
from ..errors import InputError
from . import _derived
from ._bands import Band, Uncertain
from ._forcing import OptimalForcing
from ._frequency import FrequencyResponse
from ._merging import pooled

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

AXES, PARTS = ("effects", "causes"), ("curve", "scatter", "draws", "step_error")
ORTHOGONAL, SOME_SHOCKS = "response to orthogonal shocks", "response to an orthogonal shock"
CUMULATIVE, DIFFERENCE = "cumulative response", "difference in "


class Response(eqx.Module):
    """The mean impulse response `[lag, effect, cause]`, with its uncertainty.

    Attributes:
        curve: The response every `step`. `value` shows every `stride`-th lag of it, and integrals use all.
        scatter: `[group, lag, effect, cause]`, deviations whose squares sum to the sampling variance.
        draws: `[draw, lag, effect, cause]`, the response under draws of a fit's parameters.
        step_error: `[lag, effect, cause]`, the estimated error that the solver's step leaves in `curve`.
        time: The time of the kick, if one was chosen.
        mean_square: The mean square of single responses to a central kick of size `kick`.
        kick: `[cause]`, the size of the finite kicks.
        linear_range: `[cause]`, about the largest push to which a nonlinear model responds linearly.
        first_stage: `[draw, cause]`, each draw of an instrument's first stage over its estimate.
        first_stage_f: `[cause]`, the F statistic of that first stage.
        fit: A digest of the fit behind `draws`, by which a difference knows that two responses share them.
        choice: `[lag]`, which of `methods` gave each lag of `curve`.
        samples: How many starts were kicked.
        status: A `Status`. A plain call raises instead, so this matters under `jit`, `vmap` and `grad`.
        keys: `[run, 2]`, the random keys of the runs behind it.
        source: A digest of the system and the settings, by which `merge` knows runs of one experiment.
        continuous: Whether forcings act continuously, or once in each step.
        findings: What a reader of the result should know, as sentences.
    """

    curve: Array
    effects: tuple[str, ...] = eqx.field(static=True)
    causes: tuple[str, ...] = eqx.field(static=True)
    step: float = eqx.field(static=True)
    methods: tuple[str, ...] = eqx.field(static=True)
    scatter: Array = None
    draws: Array = None
    mean_square: Array = None
    kick: Array = None
    choice: Array = None
    status: Array = 0
    keys: Array = None
    source: str = eqx.field(static=True, default="")
    samples: int = eqx.field(static=True, default=0)
    stride: int = eqx.field(static=True, default=1)
    continuous: bool = eqx.field(static=True, default=False)
    inputs: tuple[str, ...] = eqx.field(static=True, default=())
    unit: str = eqx.field(static=True, default="")
    quantity: str = eqx.field(static=True, default="response")
    findings: tuple[str, ...] = eqx.field(static=True, default=())
    step_error: Array = None
    time: Array = None
    linear_range: Array = None
    first_stage: Array = None
    first_stage_f: Array = None
    fit: str = eqx.field(static=True, default="")

    @property
    def lags(self) -> np.ndarray:
        steps = np.arange(0, self.curve.shape[-3], self.stride)
        return np.round(steps * self.step, 12 - int(np.log10(self.step * max(steps[-1], 1))))

    @property
    def value(self) -> Array:
        return self._shown(self.curve)

    @property
    def se(self) -> Array:
        """The standard error, from the sampling, the solver's step and the fit."""
        fit = 0 if self.draws is None else self._shown(self.draws).var(axis=-4, ddof=1)
        return (self._sampling_variance() + self._step_variance() + fit) ** 0.5

    @property
    def rms(self) -> Array:
        """The root mean square of single responses. It shows links whose mean response is zero."""
        return None if self.mean_square is None else self._shown(self.mean_square) ** 0.5

    @property
    def estimator(self) -> tuple[str, ...]:
        """The method that gave each lag."""
        choice = np.zeros(len(self.lags), int) if self.choice is None else self.choice[:: self.stride]
        return tuple(self.methods[int(index)] for index in choice)

    def at(self, lag: float, *, cause: str, effect: str) -> Array:
        """The response of one effect to one cause, at a lag in the unit of `dt`."""
        row = self._row(lag)
        (column,), (index,) = (
            arguments.positions("cause", cause, self.causes),
            arguments.positions("effect", effect, self.effects),
        )
        return self.value[..., row, index, column][()]

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The low and high ends of a band that holds each value with probability `level`."""
        return self._uncertain(self._shown).band(level)[1:]

    def cumulative(self) -> "Response":
        """The step response, to a unit forcing that stays on: a held level of an input, or else a rate."""
        if self.quantity.endswith(CUMULATIVE):
            raise InputError("This response is already cumulative. Use the one that it was made from.")
        return self.mapped(self._accumulate, quantity=DIFFERENCE * self.quantity.startswith(DIFFERENCE) + CUMULATIVE)

    def forced(self, forcing: Array, *, level: float | None = None) -> Array | Band:
        """`[time, effect]`: the mean changes under `forcing[time, cause]`, each row held until the next lag.

        This is linear in the forcing, and warns if that is too large for a nonlinear model: use `jaxresp.intervene`.
        With a `level`, the result is `(value, low, high)`.
        """
        forcing = _derived.checked_forcing(forcing, self.causes, len(self.lags), self.stride * self.step)
        bare = self if level else dataclasses.replace(self, scatter=None, draws=None, step_error=None)
        steps = bare.cumulative()._uncertain(self._shown)
        if steps.first_stage is not None and level and len(self.causes) > 1:
            raise InputError("Each instrument has bands of its own. Take one with response.select(causes=[...]).")
        self._check_linear(forcing, steps.value)
        changes = jax.tree.map(lambda curves: _derived.superposed(curves, forcing).sum(axis=-1), steps[:4])
        below = None if steps.first_stage is None else steps.first_stage[..., 0]
        return changes[0] if level is None else Uncertain(*changes)._replace(first_stage=below).band(level)

    def variance_shares(self, *, level: float | None = None) -> Array | Band:
        """`[lag, effect, cause]`: each orthogonal shock's share in the variance of the error of a forecast.

        This is the forecast error variance decomposition, for forecasts `lag + 1` rows ahead. With a `level`, the
        result is `(value, low, high)`.
        """
        if self.quantity != ORTHOGONAL:
            raise InputError(
                "Variance shares need the responses to all orthogonal shocks. Take them straight from "
                "jaxresp.linear_response(series, horizon, orthogonal=True)."
            )
        shares = jax.tree.map(self._shown, _derived.variance_shares(self._uncertain(lambda array: array)))
        return shares.value if level is None else Band(*np.clip(shares.band(level), 0, 1))

    def __sub__(self, other: "Response") -> "Response":
        """The difference, over the lags, effects and causes that both have. Errors that the two share cancel."""
        if not isinstance(other, Response):
            return NotImplemented
        kinds = [(own.quantity.removeprefix(DIFFERENCE), own.step) for own in (self, other)]
        if kinds[0][0] != kinds[1][0] or not np.isclose(self.step, other.step):
            first, second = (f"a {quantity} every {step:g}" for quantity, step in kinds)
            raise InputError(f"Cannot subtract {second} from {first}. Compute both with the same settings.")
        effects, causes = ([name for name in getattr(self, axis) if name in getattr(other, axis)] for axis in AXES)
        if not effects or not causes:
            raise InputError(f"These responses have no {'cause' if effects else 'effect'} in common.")
        lags = min(own.curve.shape[-3] for own in (self, other))
        first, second = (own.select(causes=causes, effects=effects) for own in (self, other))
        estimates = (own._uncertain(lambda array: array[..., :lags, :, :]) for own in (first, second))
        found = _derived.difference(*estimates, paired=len({self.fit, other.fit} - {""}) < 2)
        return dataclasses.replace(
            first,
            **dict(zip(PARTS, found, strict=False)),
            first_stage=None if found.first_stage is None else found.first_stage[:, 0, 0],
            **dict.fromkeys(("mean_square", "kick", "keys", "time", "linear_range", "first_stage_f")),
            choice=None if self.choice is None else self.choice[:lags],
            status=namespace(self.status, other.status).maximum(self.status, other.status),
            quantity=DIFFERENCE + kinds[0][0],
            findings=tuple(dict.fromkeys(self.findings + other.findings)),
        )

    def frequency(self, frequencies: ArrayLike | None = None) -> FrequencyResponse:
        """The gain and phase under a steady sine forcing, at frequencies in cycles for each unit of time."""
        if self.quantity.endswith(CUMULATIVE):
            raise InputError("Take the frequency response of the response itself, not of its cumulative.")
        return FrequencyResponse.of(self, frequencies)

    def optimal_forcing(self, lag: float, effects: Iterable[str] | None = None) -> OptimalForcing:
        """The unit pattern of the causes that moves these effects most at a lag, and its gain."""
        own, row = self.select(effects=effects), self._row(lag)
        parts = jax.tree.map(lambda array: np.asarray(array[..., row, :, :], float), own._uncertain(own._shown)[:4])
        return OptimalForcing.of(Uncertain(*parts), float(self.lags[row]), own.causes, own.effects)

    def merge(self, *others: "Response") -> "Response":
        """One result from independent runs of the same experiment, each with its own key."""
        runs = [self, *others]
        if any(not isinstance(run, Response) or run.keys is None for run in runs):
            raise InputError("Only sampled results of plain calls of jaxresp.response can be merged.")
        if len({(run.source, run.effects, run.causes, run.quantity, run.curve.shape) for run in runs}) > 1:
            raise InputError("These responses come from different systems or settings, so they cannot be merged.")
        return dataclasses.replace(self, **pooled(runs), findings=())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Store it in a file that `jaxresp.load` reads."""
        storage.save(path, self)

    def mapped(self, linear: Callable[[Array], Array], **changes: object) -> "Response":
        """The result of a linear function of `[..., lag, effect, cause]`, with bands that follow from it."""
        parts = {name: getattr(self, name) for name in PARTS}
        return dataclasses.replace(self, **jax.tree.map(linear, parts) | {"mean_square": None} | changes)

    def select(self, *, causes: Iterable[str] | None = None, effects: Iterable[str] | None = None) -> "Response":
        """The response of some effects to some causes. The name of an array stands for all its elements."""
        rows = np.array(
            arguments.positions("effects", expand_names(effects or self.effects, self.effects), self.effects)
        )
        columns = np.array(arguments.positions("causes", expand_names(causes or self.causes, self.causes), self.causes))
        pick = lambda array: array[..., rows[:, None], columns]
        by_cause = {name: getattr(self, name) for name in ("kick", "linear_range", "first_stage", "first_stage_f")}
        return self.mapped(
            pick,
            mean_square=jax.tree.map(pick, self.mean_square),
            **jax.tree.map(lambda array: array[..., columns], by_cause),
            quantity=SOME_SHOCKS if self.quantity == ORTHOGONAL and len(columns) < len(self.causes) else self.quantity,
            effects=tuple(self.effects[row] for row in rows),
            causes=tuple(self.causes[column] for column in columns),
        )

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """A row for each lag, cause and effect."""
        import pandas as pd

        index = pd.MultiIndex.from_product([self.lags, self.causes, self.effects], names=["lag", "cause", "effect"])
        columns = {name: np.swapaxes(array, 1, 2).ravel() for name, array in self._columns(level).items()}
        return pd.DataFrame(columns, index=index).reset_index()

    def to_xarray(self, level: float = 0.95) -> "xr.Dataset":
        """`value`, `se`, `low`, `high` and `rms` as `(lag, effect, cause)`.

        Each array among the effects, such as a grid or a spectrum `u`, also has `u`, `u_se` and so on in its own shape.
        """
        from ._shapes import dataset

        arrays = self._columns(level) | ({} if self.rms is None else {"rms": np.asarray(self.rms)})
        labelled = dataset(arrays, "lag", self.lags, self.effects, self.causes)
        when = {} if self.time is None else {"kick_time": float(self.time)}
        return labelled.assign_attrs(quantity=self.quantity, lag_unit=self.unit, **when)

    def plot(self, ax: Panels = None, *, level: float = 0.95) -> Panels:
        """Draw each curve with its band: in a grid `[effect, cause]` of axes, or together on one. Returns them."""
        from ._response_plot import plot_curves

        labels = f"lag ({self.unit})" if self.unit else "lag", self.quantity
        columns = self._columns(level)
        band = columns["low"], columns["high"]
        return plot_curves(self.lags, columns["value"], band, self.effects, self.causes, labels, ax)

    def __repr__(self) -> str:
        title = f"{self.quantity.capitalize()} of {arguments.listed(self.effects)} to {arguments.listed(self.causes)}"
        if isinstance(self.curve, jax.core.Tracer) or self.curve.ndim != 3:
            return f"{title}, of shape {self.value.shape}"
        return "\n".join([title, *self._notes(), self._peaks().to_string(index=False, float_format="{:.4g}".format)])

    def _repr_html_(self) -> str | None:
        from html import escape

        if self.curve.ndim != 3:
            return None
        table = self._peaks().to_html(index=False, float_format="{:.4g}".format)
        return f"<b>{escape(self.quantity.capitalize())}</b><p>{escape(' '.join(self._notes()))}</p>{table}"

    def _notes(self) -> list[str]:
        used, lags = self.estimator, self.lags
        methods = ", then ".join(f"{name} from lag {lags[used.index(name)]:g}" for name in dict.fromkeys(used))
        count = f", {self.samples:,} samples" if self.samples > 1 else ""
        span = f"{lags[-1]:g} {self.unit}".strip()
        return [
            f"{len(lags)} lags up to {span}{count}; {methods}.",
            *self._kick_note(),
            *self.findings,
            "The largest values after lag 0:",
        ]

    def _kick_note(self) -> list[str]:
        if self.kick is None:
            return []
        if self.methods == ("exact",):
            return ["The system is linear, so a kick of any size gives this."]
        low, high = (f"{size:.3g}" for size in (np.min(self.kick), np.max(self.kick)))
        when = "" if self.time is None else f" at time {float(self.time):g}"
        use = "" if {"central", "one-sided"} & set(self.estimator) else "; the values are those of an infinitesimal one"
        return [f"The kick{when} is {low if low == high else f'{low} to {high}'}{use}."]

    def _peaks(self, most: int = 12) -> "pd.DataFrame":
        frame = self.to_frame().query("lag > 0")
        order = np.argsort(-np.abs(frame["value"].to_numpy()), kind="stable")
        return frame.iloc[order].drop_duplicates(["cause", "effect"]).head(most)

    def _columns(self, level: float) -> dict[str, np.ndarray]:
        if self.curve.ndim != 3:
            raise InputError("This is a batch of responses. Take one with jax.tree.map(lambda a: a[0], batch).")
        low, high = self.interval(level)
        return {"value": np.asarray(self.value), "se": np.asarray(self.se), "low": low, "high": high}

    def _row(self, lag: float) -> int:
        row = int(np.argmin(np.abs(self.lags - lag)))
        if not abs(self.lags[row] - lag) <= 0.01 * self.step:
            raise InputError(f"There is no lag {lag:g}. The nearest is {self.lags[row]:g}.")
        return row

    def _shown(self, array: Array) -> Array:
        return array[..., :: self.stride, :, :]

    def _sampling_variance(self) -> Array:
        return 0 * self.value**2 if self.scatter is None else (self._shown(self.scatter) ** 2).sum(axis=-4)

    def _step_variance(self) -> Array:
        return 0.0 if self.step_error is None else self._shown(self.step_error) ** 2

    def _uncertain(self, part: Callable[[Array], Array]) -> Uncertain:
        """A part of each array, with groups and draws first, also in a batch."""
        curve, scatter, draws, step_error = jax.tree.map(part, [getattr(self, name) for name in PARTS])
        scatter, draws = jax.tree.map(lambda array: namespace(array).moveaxis(array, -4, 0), (scatter, draws))
        below = None if self.first_stage is None else self.first_stage[:, None, None]
        return Uncertain(curve, scatter, draws, step_error, below)

    def _accumulate(self, curve: Array) -> Array:
        return _derived.integral(curve, self.step, self.continuous, np.isin(self.causes, self.inputs))

    def _check_linear(self, forcing: Array, steps: Array) -> None:
        if self.linear_range is None or self.mean_square is None or namespace(forcing, steps) is not np:
            return
        if _derived.is_state_dependent(self.curve, self.mean_square):
            # For a unit peak of its response, each effect moves about as far as the cause does.
            peaks = np.abs(self.curve).max(axis=0)
            moved = np.abs(_derived.superposed(steps, forcing)).max(axis=0) / np.where(peaks > 0, peaks, np.nan)
            moved = np.where(np.isin(self.causes, self.inputs), np.abs(forcing).max(axis=0), np.fmin.reduce(moved))
            _derived.warn_if_large(np.nan_to_num(moved), self.linear_range, self.causes)
