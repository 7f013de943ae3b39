"""`VAR`: the linear model."""

import dataclasses
from collections.abc import Iterable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..arguments import Adjust, Key
from ..fitting import LinearFit, LinearProblem, Penalty, covariance_root, draw_count, impulse_response, instability
from ..preparation import prepare
from ..series import Series, SeriesLike, Windows, as_series, most_draws, usable
from ._surrogate import ORIGINS, AbstractSurrogate, Record, noise_factor


class VAR(AbstractSurrogate):
    """A vector autoregression: each row is a weighted sum of the rows before it, plus correlated noise."""

    record: Record
    parameters: Any  # [variable, state]
    draws: Any
    intercept: Any
    mixing: Any  # [variable, noise]
    linear: ClassVar[bool] = True

    @classmethod
    def fit(
        cls,
        series: SeriesLike,
        *,
        lags: int | str = "auto",
        inputs: Iterable[str] = (),
        ridge: float | str | None = None,
        lasso: float | str | None = None,
        draws: int | None = None,
        adjust: Adjust = "auto",
        key: Key = None,
    ) -> "VAR":
        """Fit by least squares, or with a penalty.

        Args:
            series: A `Series`, or anything that makes one.
            lags: Rows of memory. By default they are chosen on held-out data, with a ridge if rows are scarce.
            inputs: The variables that are set from outside.
            ridge: A penalty on the squares of the standardised coefficients, or "auto" to cross-validate one.
            lasso: The same, on their absolute values.
            draws: Bootstrap refits, which give every response its bands. By default 1,000, or fewer for a large model.
            adjust: What to allow for among trends, cycles and unit roots, as in `prepare`.
            key: A JAX key or an integer seed.
        """
        inputs = [inputs] if isinstance(inputs, str) else list(inputs)
        series = prepare(usable(as_series(series)), inputs=inputs, adjust=adjust)
        problem = LinearProblem.of(series, lags, inputs, Penalty.of(ridge, lasso))
        return cls.of(series, problem, *problem.fit(draw_count(draws, problem.table, 0), key))

    @classmethod
    def of(cls, series: Series, problem: LinearProblem, recursions: np.ndarray, fit: LinearFit) -> "VAR":
        """The system, from the result of `problem.fit`."""
        table, driven = problem.table, problem.driven
        rows = table.rows[:: max(1, len(table) // ORIGINS)]
        starts = Windows(table.past(rows), table.values[rows], table.known[rows], rows, table.scaling)
        record = Record.of(series, starts, problem.inputs)
        # An input is not predicted, so all of it is noise.
        noise = np.where(np.outer(driven, driven), fit.covariances[0], np.diag(1.0 * ~driven))
        return cls(
            dataclasses.replace(record, rows=len(table)),
            parameters=recursions[0],
            draws=recursions[1:] if len(recursions) > 1 else None,
            intercept=fit.coefficients[0] * driven,
            mixing=noise_factor(covariance_root(noise).T, 1),
        )

    @property
    def coefficients(self) -> np.ndarray:
        """`[lag, effect, cause]` in the record's units, from lag 1."""
        size, scale = len(self.names), self.scaling.scale
        return np.reshape(self.parameters, (size, -1, size)).swapaxes(0, 1) * scale[:, None] / scale

    def cautions(self, steps: int) -> tuple[str, ...]:
        return instability(self.parameters, steps)

    def drawn(self, index: jax.Array) -> "VAR":
        """The intercept errs by the mean of the record's noises."""
        means = np.random.default_rng(0).standard_normal((1 + self.draw_count, len(self.names))) / self.record.rows**0.5
        intercept = self.intercept + (index > 0) * self.mixing @ jnp.asarray(means)[index]
        return eqx.tree_at(lambda model: model.intercept, AbstractSurrogate.drawn(self, index), intercept)

    def impulse_responses(self, steps: int, free: np.ndarray, at: float | None) -> np.ndarray:
        recursions = np.array([self.parameters, *([] if self.draws is None else self.draws)], float) * free[:, None]
        return impulse_response(recursions[: 1 + most_draws(steps, len(free))], steps) * free

    def predict(self, past: np.ndarray) -> np.ndarray:
        return past @ self.parameters.T + self.intercept

    def next_row(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        return self.parameters @ state + self.intercept + self.mixing @ noise
