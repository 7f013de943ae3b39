"""`StructuralModel`: the fitted equations as a system. One piece of code steps it in NumPy and in JAX.

Arrays of states are `[..., lag * variable, path]`, the newest row first, and hold the hidden variables too.
"""

import dataclasses
import functools
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from scipy.linalg import expm
from scipy.special import ndtr

from ..arrays import Array, namespace
from ..dynamics import Clock, Steering, rk4
from ..fitting import instability, product
from ..series import Series, most_draws
from ..surrogates._surrogate import AbstractSurrogate, Record
from ._context import Context
from ._linearised import linear_responses
from ._terms import Term, is_linear

# The normal deviates at which each noise's own quantiles are kept.
DEVIATES = np.linspace(-4, 4, 33)


class Coefficients(NamedTuple):
    """In standard units. Leading axes are draws."""

    linear: Array  # [..., effect, lag * variable], from lag 0
    curved: Array  # [..., effect, term]
    constant: Array  # [..., effect, 1], and then the level that each function of the regime adds


class Mechanism(eqx.Module):
    """What the coefficients multiply, and how they move a state: as a map, or as a field over sub-steps."""

    bounds: Array  # [2, variable]. A curve means nothing far past the record's range, so it stays level there.
    terms: tuple[Term, ...] = eqx.field(static=True)  # the curved ones
    substeps: int = eqx.field(static=True, default=0)  # none for a map
    chain: int = eqx.field(static=True, default=0)  # the longest path of links within a row
    functions: Array | None = None  # [function, path]: the context of the row being made. Without one, its mean.

    @property
    def size(self) -> int:
        return self.bounds.shape[1]

    def given(self, functions: Array | None) -> "Mechanism":
        return dataclasses.replace(self, functions=functions)

    def lagged(self, coefficients: Coefficients, past: Array) -> Array:
        """The terms of the past: a map's next row before its links within the row, or a flow's change in a row."""
        total, levels = (
            coefficients.constant[..., :1] + self._sum(coefficients, past, 1),
            coefficients.constant[..., 1:],
        )
        return total + levels @ self.functions if levels.size and self.functions is not None else total

    def instant(self, coefficients: Coefficients, row: Array) -> Array:
        return self._sum(coefficients, row, 0)

    def settled(self, coefficients: Coefficients, start: Array) -> Array:
        """The row that is `start` plus its own terms at lag 0. They form no cycle, so iteration ends exactly."""
        row = start
        for _ in range(self.chain):
            row = start + self.instant(coefficients, row)
        return row

    def advance(self, coefficients: Coefficients, past: Array, noise: list[Array]) -> Array:
        """The next row. `noise` has a row for each sub-step, which acts as a steady force during it."""
        if not self.substeps:
            return self.settled(coefficients, self.lagged(coefficients, past) + noise[0])
        for force in noise:
            field = lambda row, force=force: self.lagged(coefficients, row) + force * self.substeps**0.5
            past = rk4(field, past, 1 / self.substeps)
        return past

    def pushed(self, coefficients: Coefficients, row: Array, push: Array) -> Array:
        return self.settled(coefficients, row + push - self.instant(coefficients, row)) if self.chain else row + push

    def columns(self, terms: list[Term], rows: Array, first: int) -> Array:
        """`[..., term, path]`, for `rows` that begin at the lag `first`."""
        xp, known = namespace(rows), {}

        @functools.cache
        def value(variable: int, lag: int) -> Array:
            return xp.clip(rows[..., (lag - first) * self.size + variable, :], *self.bounds[:, variable])

        def column(term: Term) -> Array:
            if is_linear(term):
                return rows[..., (term[0].lag - first) * self.size + term[0].variable, :]
            return product(term, lambda at: at.of(value(*at[:2])), known)

        plain, functions = [(term[0]._replace(function=0), *term[1:]) for term in terms], [t[0].function for t in terms]
        if not any(functions):
            return xp.stack(list(map(column, terms)), axis=-2)
        # Many terms differ only in their function of the context, so each column is made once and then gathered.
        places = {term: at for at, term in enumerate(dict.fromkeys(plain))}
        columns = xp.stack(list(map(column, places)), axis=-2)[..., np.array([places[term] for term in plain]), :]
        context = xp.zeros((max(functions), 1)) if self.functions is None else self.functions
        return columns * xp.concatenate([xp.ones_like(context[:1]), context])[np.array(functions)]

    def _sum(self, coefficients: Coefficients, rows: Array, first: int) -> Array:
        total = coefficients.linear[..., first * self.size :][..., : rows.shape[-2]] @ rows
        if places := [at for at, term in enumerate(self.terms) if min(term[0].lag, 1) == first]:
            columns = self.columns([self.terms[at] for at in places], rows, first)
            return total + coefficients.curved[..., np.array(places)] @ columns
        return total


class StructuralModel(AbstractSurrogate):
    """The model that `analyze` fits: lagged, curved and same-step terms, hidden factors, and noise of any shape.

    It is a system with draws from the posterior, so `response`, `simulate` and `lyapunov` take it. It describes the
    state, without the baseline and without the sensors' noise.
    """

    record: Record
    parameters: Coefficients
    draws: Coefficients | None
    mechanism: Mechanism
    mixing: Array  # [variable, variable]: a root of the noises' correlation
    quantiles: Array  # [variable, deviate]
    slopes: Array  # [variable, lag * variable]: the best linear recursion for the next row
    context: Context | None = None  # the state then ends with its newest row's position, as a whole and a part

    @property
    def linear(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return not self.mechanism.terms

    @property
    def curved(self) -> bool:
        """Whether the response depends on the state, and not just on the season or regime."""
        return not all(is_linear((term[0]._replace(function=0), *term[1:])) for term in self.mechanism.terms)

    @property
    def timing(self) -> Clock | None:
        if self.context is None or self.context.cycle is None:
            return None
        return Clock(self.lags * self.mechanism.size, self.dt, self.context.cycle * self.dt)

    @property
    def kind(self) -> str:
        """Whether the record was taken for a "map" or a "flow"."""
        return "flow" if self.mechanism.substeps else "map"

    @property
    def lags(self) -> int:
        return self.slopes.shape[1] // self.mechanism.size

    @property
    def noise_size(self) -> int:
        return self.mechanism.size * max(self.mechanism.substeps, 1)

    @property
    def kick_spreads(self) -> bool:
        return self.mechanism.chain > 0

    @property
    def kick_depth(self) -> int:
        return self.mechanism.chain

    def steered(self, steering: Steering) -> "StructuralModel | None":
        if not self.mechanism.substeps:
            return None
        xp, hidden = namespace(*steering), (0, self.mechanism.size - len(self.names))
        free, rate = xp.pad(steering.free, hidden, constant_values=1)[:, None], xp.pad(steering.rate, hidden)[:, None]
        field = Coefficients(*(free * part for part in self.parameters))
        field = field._replace(
            constant=field.constant + self.dt * rate * np.eye(1, field.constant.shape[1], dtype="f4")
        )
        return dataclasses.replace(self, parameters=field, quantiles=free * self.quantiles)

    def impulse_responses(self, steps: int, free: np.ndarray, at: float | None) -> np.ndarray | None:
        if self.curved:
            return None
        size, most, context = self.mechanism.size, most_draws(steps, len(free)), self.context
        drawn = [self.parameters, *([] if self.draws is None else [jax.tree.map(lambda part: part[:most], self.draws)])]
        linear, curved, _ = (np.concatenate([parts[0][None], *parts[1:]]) for parts in zip(*drawn, strict=True))
        slopes = np.repeat(linear[:, None], len(context.names) if context else 1, axis=1)
        for ((variable, lag, _, function),), own in zip(self.mechanism.terms, np.moveaxis(curved, -1, 0), strict=True):
            slopes[..., lag * size + variable] += own[:, None] * context.functions[function - 1, :, None]  # type: ignore
        kept = np.pad(free, (0, size - len(free)), constant_values=True)[:, None]
        instant, recursions = reduced(slopes * kept, self.kind == "flow")
        starts = self.starts() if at is None else np.array([[at / self.dt, 0]])
        return linear_responses(context, instant, recursions, starts, steps)[..., : len(free), : len(free)] * free

    def positions(self, series: Series, rows: np.ndarray | None) -> np.ndarray | None:
        return None if self.context is None else np.column_stack(np.divmod(self.context.of_rows(series, rows), 1))

    def shocks(self, deviates: Array) -> Array:
        """From standard normal draws `[variable, path]` to the noises, by way of a Gaussian copula."""
        xp = namespace(mixed := self.mixing @ deviates)
        place = xp.clip((mixed - DEVIATES[0]) / (DEVIATES[1] - DEVIATES[0]), 0, len(DEVIATES) - 1.001)
        below, table = xp.astype(place, xp.int32), xp.asarray(self.quantiles)
        low, high = (xp.take_along_axis(table, below + step, axis=1) for step in (0, 1))
        return low + (place - below) * (high - low)

    def starts(self, label: object = None) -> np.ndarray:
        """`[window, state]`: the record's windows, or those whose newest row is in this month or has this label."""
        states = np.asarray(self.record.states)
        if label is None or self.context is None:
            return states
        return states[
            np.array([name == label for name in self.context.names])[self.context.phase(states[:, -2:].sum(1))]
        ]

    def within(self, position: Array) -> Mechanism:
        """The mechanism that makes the rows at these positions `[path]`."""
        return self.mechanism.given(self.context and self.context.at(position))

    def _ticked(self, state: jax.Array) -> jax.Array:
        """The position of the next row."""
        if (clock := self.timing) is not None:
            return clock.ticked(state)
        position = state[self.slopes.shape[1] :]
        return position if self.context is None else self.context.following(position.sum()) * np.array([1, 0], "f4")

    def next_row(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        shocks = self.shocks(noise.reshape(self.mechanism.size, -1))
        noises = [shocks[:, at, None] for at in range(shocks.shape[1])]
        mechanism = self.within(self._ticked(state).sum()[None])
        return mechanism.advance(self.parameters, state[: self.slopes.shape[1], None], noises)[:, 0]

    def step(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        row, older = self.next_row(state, noise), state[: self.slopes.shape[1] - self.mechanism.size]
        return namespace(row).concatenate([row, older, self._ticked(state)])

    def kick(self, state: jax.Array, push: jax.Array) -> jax.Array:
        xp, size = namespace(state, push), self.mechanism.size
        mechanism = self.within(state[self.slopes.shape[1] :].sum()[None])
        row = mechanism.pushed(self.parameters, state[:size, None], xp.pad(push, (0, size - len(push)))[:, None])
        return xp.concatenate([row[:, 0], state[size:]])

    def lift(self, visible: Array) -> Array:
        xp = namespace(visible)
        rows = xp.tile(xp.pad(visible, [(0, 0), (0, self.mechanism.size - len(self.names))]), (1, self.lags))
        places = self.record.states[np.arange(len(visible)) % len(self.record.states), rows.shape[1] :]
        return xp.concatenate([rows, places], axis=1)

    def predict(self, past: np.ndarray) -> np.ndarray:
        hidden = [(0, 0), (0, 0), (0, self.mechanism.size - len(self.names))]
        states = np.pad(past.reshape(len(past), self.lags, -1), hidden).reshape(len(past), -1).T
        quiet = [np.zeros(1)] * max(self.mechanism.substeps, 1)
        return self.mechanism.advance(self.parameters, states, quiet)[: len(self.names)].T

    def cautions(self, steps: int) -> tuple[str, ...]:
        return instability(self.slopes, steps)


def noise_quantiles(errors: np.ndarray) -> np.ndarray:
    """`[deviate]`: a table whose noise has the shape and the variance of these errors, and a mean of zero."""
    table, weights = np.quantile(errors, ndtr(DEVIATES)), np.exp(-(DEVIATES**2) / 2)
    table -= np.average(table, weights=weights)
    return table * np.sqrt(np.var(errors) / (np.average(table**2, weights=weights) + 1e-300))


def reduced(linear: np.ndarray, flow: bool) -> tuple[np.ndarray, np.ndarray]:
    """From `linear[..., effect, lag * variable]`: what a push does within its row, and the recursion after that."""
    size = linear.shape[-2]
    if flow:
        return np.eye(size) + 0 * linear[..., :size], expm(linear[..., size:])
    instant = np.linalg.inv(np.eye(size) - linear[..., :size])
    return instant, instant @ linear[..., size:]
