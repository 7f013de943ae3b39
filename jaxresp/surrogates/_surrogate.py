"""What all learned systems share."""

import abc
import hashlib
import os
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from .. import arguments, storage
from ..arrays import Array
from ..dynamics import AbstractSystem, Origin
from ..ensemble import GROUPS, is_traced, namespace
from ..series import Baseline, Scaling, Series, Windows

# Not a power of two, so that evenly spaced origins come from every stretch of the record.
ORIGINS = 63 * GROUPS


class Record(eqx.Module):
    """What a learned system remembers of the record that it was fitted to."""

    states: Any  # [n, state]: windows in standard units, out of order
    scaling: Scaling
    names: tuple[str, ...] = eqx.field(static=True)
    dt: float = eqx.field(static=True)
    unit: str = eqx.field(static=True)
    inputs: tuple[str, ...] = eqx.field(static=True)
    rows: int = eqx.field(static=True)  # the windows that the fit used
    baseline: Baseline | None = None

    @classmethod
    def of(cls, series: Series, table: Windows, inputs: Iterable[str] = (), states: Any = None) -> "Record":
        states = table.past if states is None else states
        inputs = tuple(series.names[at] for at in arguments.positions("inputs", inputs, series.names))
        baseline = None if series.baseline is None else Baseline.of(series, table.scaling)
        return cls(sampled(states), table.scaling, series.names, series.dt, series.unit, inputs, len(states), baseline)

    @property
    def driven(self) -> np.ndarray:
        """`[variable]`: False for the inputs, which nothing causes."""
        return np.array([name not in self.inputs for name in self.names])


class AbstractSurrogate(AbstractSystem):
    """A learned system. Its state is the record's last few rows in standard units, the newest first.

    A subclass gives `fit`, `predict` and `next_row`. `draws` is `parameters` with a leading axis, or None.
    """

    record: eqx.AbstractVar[Record]
    parameters: eqx.AbstractVar[Any]
    draws: eqx.AbstractVar[Any]
    origin: ClassVar[Origin] = Origin.STATIONARY

    @abc.abstractmethod
    def predict(self, past: np.ndarray) -> np.ndarray:
        """`[window, variable]`: the mean of the row after each window, in standard units."""

    @abc.abstractmethod
    def next_row(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        """The row after one window, with its noise."""

    def step(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        return jnp.concatenate([self.next_row(state, noise), state[: -len(self.names)]])

    def lift(self, visible: Array) -> Array:
        """A start has been at rest for as long as the model remembers."""
        return namespace(visible).tile(visible, (1, self.lags))

    def drawn(self, index: jax.Array) -> Self:
        if not self.draw_count:
            return self
        pick = lambda own, draws: jnp.where(index > 0, jnp.asarray(draws)[jnp.maximum(index - 1, 0)], own)
        return eqx.tree_at(lambda system: system.parameters, self, jax.tree.map(pick, self.parameters, self.draws))

    @property
    def draw_count(self) -> int:
        return 0 if self.draws is None else len(jax.tree.leaves(self.draws)[0])

    @property
    def fit_digest(self) -> str:
        if is_traced(self.draws):
            return ""
        first = b"".join(np.asarray(leaf[0], np.float32).tobytes() for leaf in jax.tree.leaves(self.draws))
        return hashlib.blake2b(first, digest_size=8).hexdigest()

    @property
    def lags(self) -> int:
        return self.record.states.shape[1] // len(self.names)

    @property
    def origins(self) -> Any:
        return self.record.states

    @property
    def noise_size(self) -> int:
        return len(self.names)

    @property
    def names(self) -> tuple[str, ...]:
        return self.record.names

    @property
    def dt(self) -> float:
        return self.record.dt

    @property
    def scaling(self) -> Scaling:
        return self.record.scaling

    @property
    def unit(self) -> str:
        return self.record.unit

    @property
    def baseline(self) -> Baseline | None:
        return self.record.baseline

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.record.inputs

    def save(self, path: str | os.PathLike[str]) -> None:
        """Store the model in one file, which `jaxresp.load` reads."""
        storage.save(path, self)

    def __repr__(self) -> str:
        fit = f"lags={self.lags}, fitted to {self.record.rows:,} rows"
        return f"{type(self).__name__}({arguments.listed(self.names)}; {fit})"


def sampled(states: np.ndarray, count: int = ORIGINS) -> np.ndarray:
    """Enough of a record's states to start paths from, taken in turn from each of `GROUPS` stretches of it.

    Each of the engine's groups then has its own stretch, so that a response's error includes how little a record of
    slowly changing states says about their distribution.
    """
    generator, stretches = np.random.default_rng(0), np.array_split(np.arange(len(states)), GROUPS)
    turns = np.concatenate([generator.permutation(len(stretch)) for stretch in stretches])
    return states[np.argsort(turns, kind="stable")[:count]]


def noise_factor(residuals: np.ndarray, dof: int) -> np.ndarray:
    """The symmetric square root of the residuals' covariance, which does not depend on the order of columns."""
    variances, axes = np.linalg.eigh(residuals.T @ residuals / dof)
    return axes * np.sqrt(variances.clip(0)) @ axes.T
