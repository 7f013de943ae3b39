"""A flow's equations, fitted by multiple shooting with a node at every row, and judged by their likelihood."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..dynamics import rk4
from ..fitting import Pieces, Shooting, Shot, correlation_time
from ..series import Scaling, Series, window_rows
from ..symbolic._problem import loosened
from ..symbolic._tree import Node, constant, terms_of, with_constants
from ..symbolic._values import evaluate
from ._sensor_noise import NOISE_FREE, smoothed, variances_from_differences, variances_from_residuals
from ._symbolic_constants import Frame

System = tuple[Node, ...]

# As good as zero, but with a constant to fit.
STILL = constant(1e-9)
NUDGE = 1e-7
# The most that the fastest mode may change in one sub-step, in noise and without it.
NOISY_CHANGE, EXACT_CHANGE, MOST_SUBSTEPS = 0.8, 0.25, 8
# The variances of noise in the dynamics that are tried, over that of the sensors. The first stands for none.
SLACKS = (1e-9, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 30.0)
# The gain in log-likelihood that shows such noise, or else a fault of the equations.
SLACK_GAIN = 5.0
# A value this many standard deviations from the path is a spike.
SPIKE = 6.0
FEWEST_INDEPENDENT = 30


class PathFit(NamedTuple):
    trees: System
    shot: Shot
    misfit: float  # minus the logarithm of the likelihood, with the path integrated out
    substeps: int
    work: float  # about the microseconds that the fit took, counted so that a search repeats exactly

    @property
    def path(self) -> np.ndarray:
        return self.shot.nodes + self.shot.node_step


@dataclasses.dataclass(frozen=True)
class Paths:
    """A record in standard units, with a model of its noise.

    Attributes:
        age: `[row]`, how many rows of its run come before it.
        extra: Functions of the user's values. As variables of the trees, they follow the frame's.
        variances: `[row, variable]`, of the sensors' noise, up to a common factor. Infinite for a spike.
        slack: The variance that each step adds to the state, over the sensors' mean variance.
        lasting: How many values are worth one independent value.
        guess: `[row, variable]`, the path from which fits begin.
    """

    values: np.ndarray
    age: np.ndarray
    scaling: Scaling
    frame: Frame
    extra: tuple[Callable[[np.ndarray], np.ndarray], ...]
    variances: np.ndarray
    guess: np.ndarray
    slack: float = 1e-2
    lasting: float = 1.0

    @classmethod
    def of(
        cls,
        series: Series,
        scaling: Scaling,
        frame: Frame,
        most: int,
        extra: Sequence[Callable[[np.ndarray], np.ndarray]] = (),
    ) -> "Paths":
        """Up to `most` rows, in long stretches."""
        present = series.replace(values=np.where(np.isnan(series.values).all(axis=1, keepdims=True), np.nan, 0.0))
        rows = np.arange(len(series))
        kept = ~np.isnan(present.values[:, 0]) & (rows // max(most // 4, 1) * most % len(rows) < most)
        follows = np.isin(rows, window_rows(present, 1)) & np.roll(kept, 1)
        age = (rows - np.maximum.accumulate(rows * ~follows))[kept]
        values, zero = scaling.apply(series.values[kept]), scaling.apply(0.0)
        variances = variances_from_differences(values, values - zero, age)
        spikes = _spikes(values, variances, age)
        guess = smoothed(np.where(spikes, np.nan, values), variances, age)

        return cls(values, age, scaling, frame, tuple(extra), np.where(spikes, np.inf, variances), guess)

    def arguments(self, states: np.ndarray) -> list[np.ndarray]:
        """The values of the trees' variables at `states[..., variable]`."""
        shifts, stretches = self.frame.shifts, self.frame.stretches
        columns = [shifts[at] + stretches[at] * states[..., at] for at in range(len(shifts))]
        return [*columns, *(term(self.scaling.undo(states)) for term in self.extra)]

    @functools.cached_property
    def precision(self) -> np.ndarray:
        return ~np.isnan(self.values) / self.variances

    @functools.cached_property
    def positive(self) -> np.ndarray:
        """`[variable]`: whether it stays above the user's zero, as an amount does."""
        return ~(self.values - self.scaling.apply(0.0) < -3 * np.sqrt(self.variances)).any(axis=0)

    @functools.cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.precision))

    @functools.cached_property
    def mean_variance(self) -> np.ndarray:
        return np.mean(self.variances, axis=0, where=self.precision > 0)

    @functools.cached_property
    def resolution(self) -> float:
        """The common factor of the variances at which the largest of them would count as none."""
        return (NOISE_FREE / 3) ** 2 / self.mean_variance.max()

    def scale(self, square: float) -> float:
        """The common factor of the variances, for this weighted sum of squares."""
        return square / self.count + self.resolution

    def noise(self, fit: PathFit) -> np.ndarray:
        """`[variable]`: the standard deviation of what a fit leaves unexplained in one row."""
        return np.sqrt(fit.shot.floor / self.count * self.mean_variance * (1 + self.slack))

    def fit(self, trees: Sequence[Node], path: np.ndarray | None = None, steps: int = 12) -> PathFit | None:
        """The likeliest constants, from the trees' own and from `path`. None if they cannot be simulated."""
        trees = tuple(loosened(tree if terms_of(tree) else STILL) for tree in trees)
        path = self.guess if path is None else path
        constants, calls = _constants(trees), itertools.count()
        with np.errstate(all="ignore"):
            substeps = self._substeps(trees, path)
            problem = self._problem(lambda *point: (next(calls), self._pieces(trees, substeps, *point))[1])
            if (shot := problem.at(constants, path)) is None:
                return None
            shot, _ = problem.solve(shot, steps=steps, tolerance=0.1 * self.lasting / self.count, damping=1e-9)
        numbers = iter(shot.parameters.tolist())
        fitted = tuple(loosened(with_constants(tree, numbers)) for tree in trees)
        if len(found := _constants(fitted)) != len(constants) or not np.allclose(found, shot.parameters, 1e-9, 0):
            return self.fit(fitted, shot.nodes, 0) if steps else None  # the trees' canonical form has changed
        lanes, nodes = 1 + len(trees) + len(constants), sum(tree.size + 4 for tree in trees)
        work = next(calls) * (300 + (4 * substeps * nodes + 100 * len(trees)) * (1 + lanes * len(path) / 2000))
        return PathFit(fitted, shot, self._misfit(shot), substeps, work)

    def refitted(self, fit: PathFit, slack: float | None = None) -> "Paths":
        """The record with the noise that this fit leaves: its size, how it grows, and how much is in the dynamics."""
        residuals = self.values - fit.path
        variances = variances_from_residuals(residuals, fit.path - self.scaling.apply(0.0))
        # Where a path bends to the rows, as it does with slack, its residuals are smaller than the noise.
        variances *= max(fit.shot.floor / np.nansum(residuals**2 * self.precision), 1)
        spikes = np.abs(residuals) > SPIKE * np.sqrt(variances)
        variances[spikes & (spikes.mean(axis=0) < 0.03)] = np.inf
        own = dataclasses.replace(self, variances=variances, guess=fit.path, lasting=1.0)
        if slack is None:
            misfits = own.misfits(fit)
            slack = SLACKS[0 if misfits[0] < misfits.min() + SLACK_GAIN else misfits.argmin()]
        white = np.nan_to_num(residuals / np.sqrt(variances))
        lasting = float(correlation_time(white).mean()) if slack < 0.1 else math.inf
        return dataclasses.replace(own, slack=slack, lasting=min(lasting, max(own.count / FEWEST_INDEPENDENT, 1)))

    def misfits(self, fit: PathFit) -> np.ndarray:
        """`[slack]`: the misfit of a fit's form with each of the `SLACKS`."""
        found = [dataclasses.replace(self, slack=slack).fit(fit.trees, fit.path, 3) for slack in SLACKS]
        return np.array([own.misfit if own else np.inf for own in found])

    def with_terms(self, trees: System, nodes: np.ndarray, substeps: int, terms: Sequence[Node]) -> Shot | None:
        """The linearisation about a path, with further weights `[variable, term]` for these terms."""
        (rows, size), stages = nodes.shape, 4 * substeps
        nudges, visited = NUDGE * np.eye(1 + stages * size, stages * size, -1).reshape(-1, stages, 1, size), []

        def field(
            states: np.ndarray,
        ) -> np.ndarray:  # each lane is nudged in one stage, which gives that stage's weight
            visited.append(states[0])
            return self._field(trees, None, states) + nudges[:, len(visited) - 1]

        with np.errstate(all="ignore"):
            ends = _stepped(field, np.broadcast_to(nodes, (len(nudges), rows, size)), substeps)
            weights = ((ends[1:] - ends[0]) / NUDGE).reshape(stages, size, rows, size).transpose(2, 3, 1, 0)
            columns = self.arguments(np.stack(visited, axis=1))
            values = np.stack([evaluate(term, columns) + 0 * columns[0] for term in terms], axis=-1)
            values[..., ~(np.abs(values[self._joined]) < 1e100).all(axis=(0, 1))] = 0
            added = (weights.reshape(rows, size * size, stages) @ values).reshape(rows, size, -1)
            own = self._pieces(trees, substeps, _constants(trees), nodes)
            pieces = self._observed(nodes, own.ends, own.end_by_node, np.concatenate([own.end_by_parameter, added], -1))
            return self._problem(None).condensed(np.zeros(len(pieces.pull)), nodes, pieces)

    @functools.cached_property
    def _joined(self) -> np.ndarray:
        return np.roll(self.age, -1) > 0

    def _problem(self, simulate: Callable[[np.ndarray, np.ndarray], Pieces] | None) -> Shooting:
        slack = self.slack * self.mean_variance + (NOISE_FREE / 5) ** 2  # any solver errs a little in each step
        return Shooting(simulate, np.where(self._joined[:, None], slack, np.inf))  # type: ignore

    def _misfit(self, shot: Shot) -> float:
        logs = shot.log_determinant - np.log(self.precision[self.precision > 0]).sum()
        free = self.count - self.values.shape[1] * np.count_nonzero(self.age == 0)
        return (free * math.log(self.scale(shot.cost)) + logs) / 2 / self.lasting

    def _field(self, trees: System, constants: np.ndarray | None, states: np.ndarray) -> np.ndarray:
        columns, rates = self.arguments(states), np.empty(states.shape[-1:] + states.shape[:-1])
        numbers = None if constants is None else iter(constants)
        for at, tree in enumerate(trees):
            rates[at] = evaluate(tree, columns, numbers)
        return np.moveaxis(rates, 0, -1)

    def _pieces(self, trees: System, substeps: int, constants: np.ndarray, nodes: np.ndarray) -> Pieces:
        """One step from every node, with its derivatives as forward differences: a lane for each, all run at once."""
        size = nodes.shape[1]
        sizes = NUDGE * np.concatenate([np.ones(size), np.abs(constants) + 1e-2 * np.median(np.abs(constants)) + 1e-4])
        nudges = np.vstack([0 * sizes, np.diag(sizes)])
        lanes = (constants + nudges[:, size:]).T[..., None]
        starts = np.moveaxis(nodes.T[:, None] + nudges.T[:size, :, None], 0, -1)  # each variable is contiguous
        ends = _stepped(functools.partial(self._field, trees, lanes), starts, substeps)
        slopes = np.moveaxis((ends[1:] - ends[0]) / sizes[:, None, None], 0, -1)
        return self._observed(nodes, ends[0], slopes[..., :size], slopes[..., size:])

    def _observed(self, nodes: np.ndarray, ends: np.ndarray, by_node: np.ndarray, by_constant: np.ndarray) -> Pieces:
        """Each piece's one row shows its node, whatever the constants."""
        errors, count = np.where(self.precision > 0, self.values - nodes, 0), by_constant.shape[-1]
        own = self.precision[..., None] * np.eye(nodes.shape[1]), self.precision * errors
        none = np.zeros((count, count)), np.zeros(count)
        return Pieces(np.sum(own[1] * errors), *none, *own, np.zeros(by_constant.shape), ends, by_node, by_constant)

    def _substeps(self, trees: System, path: np.ndarray) -> int:
        size = path.shape[1]
        rates = self._field(trees, None, path + NUDGE * np.eye(size + 1, size, -1)[:, None])
        slopes = np.nan_to_num(np.moveaxis(rates[1:] - rates[0], 0, -1) / NUDGE).clip(-1e6, 1e6)
        fastest = np.linalg.norm(np.linalg.matrix_power(slopes, 4), axis=(1, 2)).max() ** 0.25
        change = NOISY_CHANGE if self.mean_variance.min() > 1e-3**2 else EXACT_CHANGE
        return int(np.clip(math.ceil(fastest / change), 1, MOST_SUBSTEPS))


def _constants(trees: System) -> np.ndarray:
    return np.array([number for tree in trees for number in tree.constants])


def _stepped(field: Callable[[np.ndarray], np.ndarray], states: np.ndarray, substeps: int) -> np.ndarray:
    for _ in itertools.repeat(None, substeps):
        states = rk4(field, states, 1 / substeps)  # type: ignore
    return states


def _spikes(values: np.ndarray, variances: np.ndarray, age: np.ndarray) -> np.ndarray:
    """`[row, variable]`: values far beyond both neighbours, by much more than the rows about them move."""
    before, after = values - np.roll(values, 1, axis=0), values - np.roll(values, -1, axis=0)
    pace = np.abs(np.roll(before, 1, axis=0)) + np.abs(np.roll(after, -1, axis=0))
    far = np.minimum(np.abs(before), np.abs(after)) > SPIKE * np.sqrt(variances) + 2 * pace
    return far & (before * after > 0) & (np.roll(age, -2) >= 4)[:, None]
