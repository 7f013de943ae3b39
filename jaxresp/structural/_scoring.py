"""Fisher scoring, and stepwise selection on the likelihood's quadratic approximation."""

import abc
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..fitting import Selection, ridge
from ._knowledge import Knowledge
from ._parameters import LEAST_VARIANCE, Kind, Parameter, Values, penalties_of, total_penalty

MOST_STEPS = 12
# A fit has converged when a step promises less deviance than this.
CONVERGED = 0.3
# For each kind of parameter
LIMITS = np.array([[-np.inf, -np.inf, np.log(LEAST_VARIANCE), 0, -0.98], [np.inf, np.inf, 2, 1, 0.98]])
LONGEST_STEPS = np.array([np.inf, np.inf, 1.5, 0.3, 0.4])


class Quadratic(NamedTuple):
    deviance: float
    score: np.ndarray  # [parameter]: the gradient of the log-likelihood
    information: np.ndarray


class Mode(NamedTuple):
    cost: float  # the deviance and the penalties
    values: Values


class AbstractLikelihood(abc.ABC):
    @abc.abstractmethod
    def expanded(self, values: Values, by: list[Parameter], bar: float = -np.inf) -> Quadratic:
        """About these values. A deviance under the `bar` makes this the point that later ones build on."""

    def maximised(self, values: Values, goal: float = np.inf) -> tuple[Values, float]:
        """The best values and their deviance. It gives up once a deviance of `goal` is out of reach."""
        names, point = list(values), np.array(list(values.values()))
        kinds, step, best, least = np.array([name.kind for name in names]), 0 * point, point, np.inf
        low, high = LIMITS[:, kinds]
        for attempt in range(MOST_STEPS):
            found = self._attempted(dict(zip(names, point, strict=True)), names, least + 1)
            if not found.deviance < least + 1:
                point = (point + 2 * best) / 3
                if np.isinf(least) or (attempt > 3 and found.deviance < least + 10):
                    break
                continue
            best, least, free = point, found.deviance, np.ones(len(point), bool)
            for _ in range(3):  # a parameter that is pressed against its limit stays there
                block, step = found.information[np.ix_(free, free)], 0 * point
                step[free] = ridge(block, found.score[free], 1 + 1e-7 * np.diag(block))
                free &= ~((point <= low) & (step < 0) | (point >= high) & (step > 0))
            promise = step @ found.score
            if promise < CONVERGED or (attempt > 1 and least - 5 * promise > goal + 20):
                break
            room = np.where(step < 0, point - low, high - point).clip(1e-3, LONGEST_STEPS[kinds])
            step = (step / max((np.abs(step) / room).max(), 1) ** 0.5).clip(-LONGEST_STEPS[kinds], LONGEST_STEPS[kinds])
            point = (point + step).clip(low, high)
        return dict(zip(names, best.tolist(), strict=True)), least

    def selected(
        self,
        values: Values,
        knowledge: Knowledge,
        offered: Callable[[Values], list[Parameter]],
        cycles: int,
        goal: float = np.inf,
    ) -> Mode:
        """Maximise, and select among the parameters that are `offered`, in turn. A cost over `goal` is of no use."""
        best, tried = Mode(np.inf, values), []
        for cycle in range(cycles + 1):
            values, deviance = self.maximised(values, goal - total_penalty(values, knowledge) / 2)
            values = {name: value for name, value in values.items() if name.kind != Kind.SENSOR or value > 0}
            best = min(best, Mode(deviance + total_penalty(values, knowledge), values), key=lambda mode: mode.cost)
            if cycle == cycles or not np.isfinite(deviance):
                break
            tried.append(set(values))
            found = self._attempted(values, names := list(dict.fromkeys([*values, *offered(values)])))
            if not np.isfinite(found.deviance):
                break
            values, promised = _reselected(values, names, found, knowledge)
            if set(values) in tried or deviance + 2 * min(promised, 0) + total_penalty(values, knowledge) > goal + 30:
                break
        return best

    def _attempted(self, values: Values, by: list[Parameter], bar: float = -np.inf) -> Quadratic:
        """With an infinite deviance where the equations explode."""
        try:
            with np.errstate(all="ignore"):
                return self.expanded(values, by, bar)
        except np.linalg.LinAlgError:
            return Quadratic(np.inf, np.zeros(len(by)), np.eye(len(by)))


def _reselected(values: Values, names: list[Parameter], found: Quadratic, knowledge: Knowledge) -> tuple[Values, float]:
    """The best of `names` by the quadratic approximation, and the change in deviance that it promises."""
    point = np.array([values.get(name, 0.0) for name in names])
    stay = {(effect, term) for effect in range(len(knowledge.node)) for term in knowledge.kept(effect)}
    kept = np.array([name.kind in (Kind.CONSTANT, Kind.NOISE) or name[1:3] in stay for name in names])
    # A variance cannot fall below zero.
    allowed = np.array([name.kind != Kind.SENSOR or name in values for name in names]) | (found.score > 0)
    gram = found.information + np.diag(1 + 1e-8 * np.diag(found.information))
    cross, rows = gram @ (point * ~kept) + found.score, 1e6
    penalties = penalties_of(names, values, knowledge)
    empty = Selection(gram, cross, cross @ ridge(gram, cross) + rows, rows, kept, penalties)
    selection = empty.including(np.array([name in values for name in names])).improved(allowed)
    step = selection.coefficients - point * ~kept
    kinds = np.array([name.kind for name in names])
    moved = (point + step.clip(-LONGEST_STEPS[kinds], LONGEST_STEPS[kinds])).clip(*LIMITS[:, kinds])
    chosen = {name: value for name, value, wanted in zip(names, moved, selection.chosen | kept, strict=True) if wanted}
    return chosen, float(step @ (gram @ step - 2 * found.score))
