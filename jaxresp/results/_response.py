"""`Response`: how each effect moves, on average, after a unit kick to each cause."""

import dataclasses
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.core
import jax.numpy as jnp
import numpy as np

from .. import arguments, storage
from ..dynamics import expand_names
from ..errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from ._frequency import FrequencyResponse


class Response(eqx.Module):
    """The mean response `[lag, effect, cause]`, with its uncertainty.

    Attributes:
        curve: The response every `step`. `value` shows every `stride`-th lag of it, and integrals use all.
        scatter: `[group, lag, effect, cause]`, deviations whose squares sum to the sampling variance.
        draws: `[draw, lag, effect, cause]`, the response under draws of a fit's parameters.
        step_error: `[lag, effect, cause]`, the estimated error that the solver's step leaves in `curve`.
        time: The time of the kick, if one was chosen.
        mean_square: The mean square of single responses to a central kick of size `kick`.
        kick: `[cause]`, the size of the finite kicks.
        choice: `[lag]`, which of `methods` gave each lag of `curve`.
        samples: How many starts were kicked.
        status: A `Status`. A plain call raises instead, so this matters under `jit`, `vmap` and `grad`.
        keys: `[run, 2]`, the random keys of the runs behind it.
        source: A digest of the system and the settings, by which `merge` knows runs of one experiment.
        continuous: Whether forcings act continuously, or once in each step.
        findings: What a reader of the result should know, as sentences.
    """

    curve: Any
    effects: tuple[str, ...] = eqx.field(static=True)
    causes: tuple[str, ...] = eqx.field(static=True)
    step: float = eqx.field(static=True)
    methods: tuple[str, ...] = eqx.field(static=True)
    scatter: Any = None
    draws: Any = None
    mean_square: Any = None
    kick: Any = None
    choice: Any = None
    status: Any = 0
    keys: Any = None
    source: str = eqx.field(static=True, default="")
    samples: int = eqx.field(static=True, default=0)
    stride: int = eqx.field(static=True, default=1)
    continuous: bool = eqx.field(static=True, default=False)
    inputs: tuple[str, ...] = eqx.field(static=True, default=())
    unit: str = eqx.field(static=True, default="")
    quantity: str = eqx.field(static=True, default="response")
    findings: tuple[str, ...] = eqx.field(static=True, default=())
    step_error: Any = None
    time: Any = None

    @property
    def lags(self) -> np.ndarray:
        steps = np.arange(0, self.curve.shape[-3], self.stride)
        return np.round(steps * self.step, 12 - int(np.log10(self.step * max(steps[-1], 1))))

    @property
    def value(self) -> Any:
        return self._shown(self.curve)

    @property
    def se(self) -> Any:
        """The standard error, from the sampling, the solver's step and the fit."""
        fit = 0 if self.draws is None else self._shown(self.draws).var(axis=-4, ddof=1)
        return (self._sampling_variance() + self._step_variance() + fit) ** 0.5

    @property
    def rms(self) -> Any:
        """The root mean square of single responses. It shows links whose mean response is zero."""
        return None if self.mean_square is None else self._shown(self.mean_square) ** 0.5

    @property
    def estimator(self) -> tuple[str, ...]:
        """The method that gave each lag."""
        choice = np.zeros(len(self.lags), int) if self.choice is None else self.choice[:: self.stride]
        return tuple(self.methods[int(index)] for index in choice)

    def at(self, lag: float, *, cause: str, effect: str) -> Any:
        """One value."""
        row = int(np.argmin(np.abs(self.lags - lag)))
        if abs(self.lags[row] - lag) > 0.01 * self.step:
            raise InputError(f"There is no lag {lag:g}. The nearest is {self.lags[row]:g}.")
        (column,), (index,) = (
            arguments.positions("cause", cause, self.causes),
            arguments.positions("effect", effect, self.effects),
        )
        return self.value[..., row, index, column][()]

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The low and high ends of a band that holds each value with probability `level`."""
        from scipy.special import ndtri, stdtrit

        tail, value = (1 - arguments.fraction("level", level)) / 2, np.asarray(self.value)
        degrees = 1 if self.scatter is None else max(self.scatter.shape[-4] - 1, 1)
        sampling = stdtrit(degrees, 1 - tail) * np.sqrt(np.asarray(self._sampling_variance()))
        sampling = np.hypot(sampling, ndtri(1 - tail) * np.sqrt(np.asarray(self._step_variance())))
        if self.draws is None:
            return value - sampling, value + sampling
        low, high = np.quantile(self._shown(self.draws), [tail, 1 - tail], axis=-4, method="weibull")
        below, above = np.maximum(value - low, 0), np.maximum(high - value, 0)
        return value - np.hypot(below, sampling), value + np.hypot(above, sampling)

    def cumulative(self) -> "Response":
        """The response to a unit forcing that stays on: a held level of an input, or else a rate."""
        if self.quantity == "cumulative response":
            raise InputError("This response is already cumulative. Use the one that it was made from.")
        return self.mapped(self._accumulate, quantity="cumulative response")

    def forced(self, forcing: Any) -> Any:
        """`[time, effect]`: the mean changes under `forcing[time, cause]`, each row held until the next lag."""
        steps = dataclasses.replace(self, scatter=None, draws=None, step_error=None).cumulative().value
        xp = _namespace(steps, forcing)
        forcing = xp.asarray(forcing, float)
        forcing = forcing[:, None] if forcing.ndim == 1 else forcing
        if forcing.ndim != 2 or forcing.shape[1] != len(self.causes) or len(forcing) == 0:
            raise InputError(
                f"forcing must be [time, cause] with a column for each of {arguments.listed(self.causes)}, "
                f"but its shape is {forcing.shape}."
            )
        if len(forcing) > len(steps):
            raise InputError(
                f"forcing has {len(forcing)} rows, but the response has {len(steps)} lags. "
                f"Compute it with horizon={(len(forcing) - 1) * self.stride * self.step:g} or more."
            )
        if xp is np and not np.isfinite(forcing).all():
            raise InputError(f"forcing is not finite in row {np.argmin(np.isfinite(forcing).all(axis=1)) + 1}.")
        changes, size = xp.diff(forcing, axis=0, prepend=0), 2 * len(forcing)
        product = xp.einsum(
            "fec,fc->fe", xp.fft.rfft(steps[: len(forcing)], size, axis=0), xp.fft.rfft(changes, size, axis=0)
        )
        return xp.fft.irfft(product, size, axis=0)[: len(forcing)]

    def frequency(self, frequencies: Any = None) -> "FrequencyResponse":
        """The gain and phase under a steady sine forcing, at frequencies in cycles for each unit of time."""
        from ._frequency import FrequencyResponse

        return FrequencyResponse.of(self, frequencies)

    def merge(self, *others: "Response") -> "Response":
        """One result from independent runs of the same experiment, each with its own key."""
        from ._merging import merge

        return merge([self, *others])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Store it in a file that `jaxresp.load` reads."""
        storage.save(path, self)

    def mapped(self, linear: Any, **changes: Any) -> "Response":
        """The result of a linear function of `[..., lag, effect, cause]`, with bands that follow from it."""
        parts = {name: getattr(self, name) for name in ("curve", "scatter", "draws", "step_error")}
        return dataclasses.replace(self, **jax.tree.map(linear, parts) | {"mean_square": None} | changes)

    def select(self, *, causes: Iterable[str] | None = None, effects: Iterable[str] | None = None) -> "Response":
        """The response of some effects to some causes. The name of an array stands for all its elements."""
        rows = np.array(
            arguments.positions("effects", expand_names(effects or self.effects, self.effects), self.effects)
        )
        columns = np.array(arguments.positions("causes", expand_names(causes or self.causes, self.causes), self.causes))
        pick = lambda array: array[..., rows[:, None], columns]
        return self.mapped(
            pick,
            mean_square=jax.tree.map(pick, self.mean_square),
            kick=None if self.kick is None else self.kick[..., columns],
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

    def plot(self, ax: Any = None, *, level: float = 0.95) -> Any:
        """Draw each curve with its band: in a grid `[effect, cause]` of axes, or together on one."""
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

    def _shown(self, array: Any) -> Any:
        return array[..., :: self.stride, :, :]

    def _sampling_variance(self) -> Any:
        return 0 * self.value**2 if self.scatter is None else (self._shown(self.scatter) ** 2).sum(axis=-4)

    def _step_variance(self) -> Any:
        return 0.0 if self.step_error is None else self._shown(self.step_error) ** 2

    def _accumulate(self, curve: Any) -> Any:
        """The running integral over lags."""
        xp = _namespace(curve)
        total = xp.cumsum(curve, axis=-3)
        if not self.continuous:  # a push that is added in one step shows in the next
            return xp.where(np.isin(self.causes, self.inputs), total, (total - curve) * self.step)
        trapezoid = total - (curve + curve[..., :1, :, :]) / 2
        if curve.shape[-3] < 3:
            return trapezoid * self.step
        # The Euler-Maclaurin end correction makes the rule fourth order.
        before = 3 * curve[..., :1, :, :] - 3 * curve[..., 1:2, :, :] + curve[..., 2:3, :, :]
        after = 3 * curve[..., -1:, :, :] - 3 * curve[..., -2:-1, :, :] + curve[..., -3:-2, :, :]
        padded = xp.concatenate([before, curve, after], axis=-3)
        slope = (padded[..., 2:, :, :] - padded[..., :-2, :, :]) / 2
        return (trapezoid - (slope - slope[..., :1, :, :]) / 12) * self.step


def _namespace(*arrays: Any) -> Any:
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np
