"""`StructuralModel`: the fitted equations as a system. One piece of code steps it in NumPy and in JAX.

Arrays of states are `[..., lag * variable, path]`, the newest row first, and hold the hidden variables too.
"""

import functools
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from scipy.linalg import expm
from scipy.special import ndtr

from ..arrays import Array, namespace
from ..dynamics import rk4
from ..fitting import instability, product
from ..surrogates._surrogate import AbstractSurrogate, Record
from ._terms import Term

# The normal deviates at which each noise's own quantiles are kept.
DEVIATES = np.linspace(-4, 4, 33)


class Coefficients(NamedTuple):
    """In standard units. Leading axes are draws."""

    linear: Array  # [..., effect, lag * variable], from lag 0
    curved: Array  # [..., effect, term]
    constant: Array  # [..., effect, 1]


class Mechanism(eqx.Module):
    """What the coefficients multiply, and how they move a state: as a map, or as a field over sub-steps."""

    bounds: Array  # [2, variable]. A curve means nothing far past the record's range, so it stays level there.
    terms: tuple[Term, ...] = eqx.field(static=True)  # the curved ones
    substeps: int = eqx.field(static=True, default=0)  # none for a map
    chain: int = eqx.field(static=True, default=0)  # the longest path of links within a row

    @property
    def size(self) -> int:
        return self.bounds.shape[1]

    def lagged(self, coefficients: Coefficients, past: Array) -> Array:
        """The terms of the past: a map's next row before its links within the row, or a flow's change in a row."""
        return coefficients.constant + self._sum(coefficients, past, 1)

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

        return xp.stack([product(term, lambda at: at.of(value(*at[:2])), known) for term in terms], axis=-2)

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

    @property
    def linear(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return not self.mechanism.terms

    @property
    def kind(self) -> str:
        """Whether the record was taken for a "map" or a "flow"."""
        return "flow" if self.mechanism.substeps else "map"

    @property
    def lags(self) -> int:
        return self.record.states.shape[1] // self.mechanism.size

    @property
    def noise_size(self) -> int:
        return self.mechanism.size * max(self.mechanism.substeps, 1)

    @property
    def kick_spreads(self) -> bool:
        return self.mechanism.chain > 0

    def shocks(self, deviates: Array) -> Array:
        """From standard normal draws `[variable, path]` to the noises, by way of a Gaussian copula."""
        xp = namespace(mixed := self.mixing @ deviates)
        place = xp.clip((mixed - DEVIATES[0]) / (DEVIATES[1] - DEVIATES[0]), 0, len(DEVIATES) - 1.001)
        below, table = xp.astype(place, xp.int32), xp.asarray(self.quantiles)
        low, high = (xp.take_along_axis(table, below + step, axis=1) for step in (0, 1))
        return low + (place - below) * (high - low)

    def next_row(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        shocks = self.shocks(noise.reshape(self.mechanism.size, -1))
        noises = [shocks[:, at, None] for at in range(shocks.shape[1])]
        return self.mechanism.advance(self.parameters, state[:, None], noises)[:, 0]

    def step(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        return namespace(row := self.next_row(state, noise)).concatenate([row, state[: -self.mechanism.size]])

    def kick(self, state: jax.Array, push: jax.Array) -> jax.Array:
        xp, size = namespace(state, push), self.mechanism.size
        row = self.mechanism.pushed(self.parameters, state[:size, None], xp.pad(push, (0, size - len(push)))[:, None])
        return xp.concatenate([row[:, 0], state[size:]])

    def lift(self, visible: Array) -> Array:
        xp = namespace(visible)
        return xp.tile(xp.pad(visible, [(0, 0), (0, self.mechanism.size - len(self.names))]), (1, self.lags))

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
