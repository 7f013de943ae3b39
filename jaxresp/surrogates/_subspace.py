"""First guesses of a record's hidden states, and of their equations, by linear algebra alone."""

import dataclasses

import numpy as np

from ..fitting import least_squares
from ._state_equations import StateEquations
from ._state_record import Signals

MOST_ROWS = 12_000
# A ridge for each row. Without it, a smooth input's past stands in for its future, with huge weights.
SHRINKAGE = 1e-5
# How many standard errors from zero an input's effect in its own row must be.
DIRECT = 5.0


@dataclasses.dataclass(frozen=True)
class Subspace:
    """States as weighted sums of the rows about each time, the most important first, each of unit variance."""

    signals: Signals
    offsets: np.ndarray  # [row]: of the window, from the time of the state
    projection: np.ndarray  # [1 + row * variable, state]
    direct: np.ndarray  # [input]

    @classmethod
    def driven(cls, signals: Signals, window: int) -> "Subspace":
        """N4SID: the part of the past that best predicts the coming outputs, given the coming inputs."""
        rows, ahead = signals.within(window, window, MOST_ROWS), np.arange(window)
        past = _windows(signals, rows, -1 - ahead)
        inputs, outputs = (
            own[rows[:, None] + ahead].reshape(len(rows), -1) for own in (signals.inputs, signals.filled)
        )
        weights = least_squares(np.hstack([past, inputs]), outputs, SHRINKAGE * len(rows)).coefficients[: past.shape[1]]
        now = least_squares(np.hstack([past, signals.inputs[rows]]), signals.filled[rows], 1e-9 * len(rows))
        own = slice(past.shape[1], None)
        errors = np.sqrt(np.outer(np.diag(now.inverse)[own], now.residuals.var(axis=0)))
        direct = (np.abs(now.coefficients[own]) > DIRECT * errors).any(axis=1)
        unforced = least_squares(np.column_stack([past[:, 0], inputs]), past @ weights, 1e-9 * len(rows)).residuals
        return cls(signals, -1 - ahead, _whitened(past, weights @ _principal_axes(unforced)), 1.0 * direct)

    @classmethod
    def autonomous(cls, signals: Signals, window: int) -> "Subspace":
        """The principal components of a delay embedding."""
        offsets = np.arange(window) - window // 2
        rows = _windows(signals, signals.within(window, window, MOST_ROWS), offsets)
        return cls(signals, offsets, _whitened(rows, _principal_axes(rows - rows.mean(axis=0))[:, :-1]), np.zeros(0))

    def states(self, rows: np.ndarray, count: int) -> np.ndarray:
        """`[row, state]`."""
        return _windows(self.signals, rows, self.offsets) @ self.projection[:, :count]

    def equations(self, count: int, inner: np.ndarray, curved: bool) -> StateEquations:
        """A regression of each state on the one before it, with the units `inner`. Unless `curved`, they stay idle."""
        rows, states, inputs, change = self._transitions(count)
        rates = np.sqrt(np.mean(change**2, axis=0)).clip(1e-8)
        blank, width = StateEquations(np.empty(0), inner, np.empty(0), rates, self.direct), inner.shape[1]
        penalty = len(rows) * np.concatenate([np.full(width, 1e-9), np.full(len(inner), 1e-5)])

        def fitted(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
            design = np.column_stack([states, inputs, np.ones(len(rows)), blank.units(states, inputs) * curved])
            return least_squares(design, targets, penalty).coefficients.T

        weights = np.vstack([fitted(inputs, change / rates), fitted(inputs * self.direct, self.signals.filled[rows])])
        if not curved:  # a mode that grows would swamp the first simulations
            modes, axes = np.linalg.eig(np.eye(count) + rates[:, None] * weights[:count, :count])
            stable = (axes * (modes / np.abs(modes).clip(1)) @ np.linalg.pinv(axes)).real
            weights[:count, :count] = (stable - np.eye(count)) / rates[:, None]
        return blank._replace(linear=weights[:, :width], outer=weights[:, width:])

    def useful_units(self, pool: np.ndarray, units: int) -> np.ndarray:
        """The rows of `pool[unit, argument]` that best explain the states' changes, by greedy forward selection.

        As many come from each half of the pool, since the halves are units of different kinds.
        """
        count, half = pool.shape[1] - len(self.direct) - 1, np.arange(len(pool)) >= len(pool) // 2
        _, states, inputs, change = self._transitions(count, MOST_ROWS // 4)
        values = StateEquations(pool, pool, pool, pool, pool).units(states, inputs)
        plain = np.column_stack([np.ones(len(states)), states, inputs])
        values, change = (least_squares(plain, own).residuals for own in (values, change / change.std(axis=0)))
        gram, cross, chosen = values.T @ values + 1e-5 * len(values) * np.eye(len(pool)), values.T @ change, []
        for turn in range(units):
            gains = (cross**2).sum(axis=1) / np.diag(gram).clip(1e-9)
            chosen.append(best := np.where(half == turn % 2, gains, -1).argmax())
            along = gram[best] / gram[best, best].clip(1e-9)
            gram, cross = gram - np.outer(along, gram[best]), cross - np.outer(along, cross[best])
        return pool[np.sort(chosen)]

    def integrators(self, count: int) -> np.ndarray:
        """`[state]`: those that only add up others, as a position does: their own mode outlasts the whole record."""
        _, states, inputs, change = self._transitions(count)
        slopes = least_squares(np.column_stack([states, inputs, np.ones(len(states))]), change).coefficients[:count].T
        decays, axes = np.linalg.eig(slopes)
        return np.asarray((np.abs(axes[:, np.abs(decays) * len(self.signals.age) < 1]) > 0.9).any(axis=1))

    def linear_errors(self, count: int, horizon: int) -> np.ndarray:
        """`[row]`: the mean square error of the linear model's simulation, so many rows after its start."""
        equations = self.equations(count, np.zeros((0, count + len(self.direct) + 1)), curved=False)
        rows, errors = self.signals.within(len(self.offsets), horizon, 256), []
        states = self.states(rows, count)
        for ahead in range(horizon):
            inputs = self.signals.inputs[rows + ahead]
            errors.append(np.mean((self.signals.filled[rows + ahead] - equations.output(states, inputs)) ** 2))
            states = equations.advance(states, inputs)
        return np.array(errors)

    def _transitions(self, count: int, most: int = MOST_ROWS) -> tuple[np.ndarray, ...]:
        """Some rows, their states and inputs, and the states' changes to the next row."""
        rows = self.signals.within(len(self.offsets), len(self.offsets) + 1, most)
        states = self.states(rows, count)
        return rows, states, self.signals.inputs[rows], self.states(rows + 1, count) - states


def coherence_time(signals: Signals, longest: int) -> int:
    """The rows after which an output's autocorrelation has fallen to a half, but at most `longest`."""
    rows = signals.within(0, longest, 2000)
    changes = signals.filled[rows[:, None] + np.arange(1, longest + 1)] - signals.filled[rows, None]
    return 1 + int(np.argmax(np.append((changes**2).mean(axis=0).max(axis=1) > 1, True)).clip(max=longest - 1))


def _windows(signals: Signals, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """`[row, 1 + offset * variable]`."""
    places = signals.shifted(rows, offsets)
    parts = (own[places].reshape(len(rows), -1) for own in (signals.filled, signals.inputs))
    return np.column_stack([np.ones(len(rows)), *parts])


def _principal_axes(values: np.ndarray) -> np.ndarray:
    return np.linalg.svd(np.linalg.qr(values, "r"))[2].T


def _whitened(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weights for which the columns of `design @ weights` are standardised, and each uncorrelated with those before."""
    weights = weights - np.eye(len(weights), 1) * (design.mean(axis=0) @ weights)
    values = design @ weights / np.sqrt(len(design))
    floor = 1e-7 * np.linalg.norm(values[:, 0]) * np.eye(values.shape[1])
    return weights @ np.linalg.inv(np.linalg.qr(np.vstack([values, floor]), "r"))
