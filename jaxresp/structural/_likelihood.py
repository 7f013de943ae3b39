"""The likelihood of structural equations whose state is not the record: it has gaps, noisy sensors or hidden variables.

Curved equations are linearised about the last pass of the filter, by central differences as wide as its uncertainty
(Norgaard et al. 2000).
"""

import dataclasses
from collections.abc import Callable

import numpy as np

from ..fitting import ridge
from ._design import Design, lagged
from ._flow import as_a_field, assembled
from ._kalman import Derivatives, Filtered, Recursion, kalman
from ._parameters import LEAST_VARIANCE, Kind, Parameter, Values, noise_of
from ._scoring import AbstractLikelihood, Quadratic
from ._terms import depth, is_linear

NARROWEST = 1e-4


@dataclasses.dataclass(eq=False)
class Likelihood(AbstractLikelihood):
    """It remembers its last pass, from which the next is linearised.

    Attributes:
        values: `[variable, row]`, with NaN for what is missing or hidden.
        age: `[row]`, as in the timeline.
        sizes: `[variable, row]`: each noise's size, relative to its typical one.
        lags: The rows in the filter's state. Deeper terms use the last pass's estimates as if they were exact.
        counted: `[row]`, those in the likelihood.
        design: The regressions on the state as it was last estimated from earlier rows.
        baseline: `[variable, row]`: the known functions of time in each equation.
    """

    values: np.ndarray
    age: np.ndarray
    sizes: np.ndarray
    lags: int
    counted: np.ndarray
    flow: bool
    design: Design
    baseline: np.ndarray

    def __post_init__(self) -> None:
        self.present = self.design.windows[0][0]
        self.spreads = np.zeros((self.lags * len(self.values), len(self.age)))

    def filtered(self, values: Values, by: list[Parameter] | None = None) -> Filtered:
        """One pass, with the score and information of the parameters `by`."""
        (covariance, sensors), size = noise_of(values, len(self.values)), len(self.values)
        offset, matrix, mixing, curvature = self._linearised(values)
        noise = covariance * self.sizes.T[:, None] * self.sizes.T[..., None]
        total = mixing @ noise @ mixing.mT + (curvature + LEAST_VARIANCE)[..., None] * np.eye(size)
        # A run begins from the spread of all states.
        fresh = self.age <= 0
        total[fresh] = np.atleast_2d(np.cov(self.present[:, self.age >= 0])) + np.diag(
            self.spreads[:size].mean(axis=1) ** 2 + 1e-3
        )
        offset, matrix, mixing = (
            offset * ~fresh[:, None],
            matrix * ~fresh[:, None, None],
            mixing * ~fresh[:, None, None],
        )
        derivatives = None if by is None else self._derivatives(by, noise, offset, matrix)
        found = kalman(self.values.T, self.counted, Recursion(offset, matrix, mixing, total, sensors), derivatives)
        return found._replace(
            **{name: getattr(found, name) / self.design.inflation for name in ("deviance", "scores", "information")}
        )

    def remember(self, found: Filtered) -> None:
        size, known = len(self.values), self.design.known
        states = np.pad(found.states.T, [(0, 0), (1, 0)])[:, :-1].reshape(self.lags, size, -1)
        self.present, self.spreads = found.states.T[:size], np.roll(np.sqrt(found.variances.T.clip(0)), 1, axis=1)
        seen, hidden = ~np.isnan(self.values), np.isnan(self.values).all(axis=1, keepdims=True)
        now = np.where(seen, self.values, np.where(hidden, self.present, found.predicted.T)) * (self.age >= 0)
        older = lagged(states[-1], self.design.reach - self.lags)[1:]
        self.design = dataclasses.replace(
            self.design,
            windows=(np.concatenate([now[None], states, older]),),
            targets=now,
            usable=np.where(seen | hidden, self.age, -1),
        )
        errors, basis = ((now - found.predicted.T) * seen)[:, self.counted], known[1:, self.counted]
        self.baseline = self.baseline + ridge(basis @ basis.T, basis @ errors.T, 1.0).T @ known[1:]

    def expanded(self, values: Values, by: list[Parameter], bar: float = -np.inf) -> Quadratic:
        found = self.filtered(values, by)
        if (deviance := self.deviance(found)) < bar:
            self.remember(found)
        return Quadratic(deviance, found.score, found.information)

    def deviance(self, found: Filtered) -> float:
        return float(found.deviance[self.counted].sum())

    def _linearised(self, values: Values) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For each row, the recursion's offset, matrix and mixing, and the variance that curvature adds."""
        size, window = len(self.values), self.design.windows[0]
        names = [name for name in values if name.kind == Kind.TERM]
        terms, lags = [name.term for name in names], max(self.lags, *(depth(name.term) for name in names))
        effects, weights = np.array([name.effect for name in names]), np.array([values[name] for name in names])
        mechanism, coefficients = assembled(effects, terms, weights, self.design, lags)
        mechanism = mechanism.given(self.design.functions)
        force = self.baseline + np.c_[[values.get(Parameter(Kind.CONSTANT, at), 0.0) for at in range(size)]]
        past, width = window[1 : lags + 1].reshape(lags * size, -1), self.lags * size
        if self.flow:
            mechanism = as_a_field(mechanism, coefficients, past)
            forces = [force / mechanism.substeps**0.5] * mechanism.substeps
            mean, matrix, curvature = _expanded(
                lambda at: mechanism.advance(coefficients, at, forces), past, self.spreads
            )
            return mean - (matrix @ past.T[..., None])[..., 0], matrix, (matrix + np.eye(size)) / 2, curvature
        if not mechanism.terms:
            mixing = np.linalg.inv(np.eye(size) - coefficients.linear[:, :size])
            offset = mixing @ (force + coefficients.linear[:, size + width :] @ past[width:])
            return (
                offset.T,
                (mixing @ coefficients.linear[:, size : size + width])[None],
                mixing[None],
                np.zeros((1, size)),
            )
        mean, matrix, curvature = _expanded(lambda at: mechanism.lagged(coefficients, at), past, self.spreads)
        within, slopes, _ = _expanded(lambda at: mechanism.instant(coefficients, at), self.present, self.spreads[:size])
        mixing = np.linalg.inv(np.eye(size) - slopes)
        offset = (
            (mean + within + force.T)[..., None]
            - matrix @ past[:width].T[..., None]
            - slopes @ self.present.T[..., None]
        )
        return (mixing @ offset)[..., 0], mixing @ matrix, mixing, curvature

    def _derivatives(
        self, names: list[Parameter], noise: np.ndarray, offset: np.ndarray, matrix: np.ndarray
    ) -> Derivatives:
        (size, rows), window = self.values.shape, self.design.windows[0]
        values, slopes = np.zeros((len(names), rows)), np.zeros((self.lags + 1, size, len(names)))
        spread, sensors = np.zeros((rows, size, len(names))), np.zeros((size, len(names)))
        window = np.concatenate(
            [self.present[None], window[1 : 1 + max(self.lags, *(depth(n.term) for n in names if n.term))]]
        )
        if self.flow:
            window[0] = (offset + (matrix @ window[1].T[..., None])[..., 0]).T
        design = dataclasses.replace(self.design, windows=(window, window[[0, 0]]) if self.flow else (window,))
        for at, (kind, effect, term, other) in enumerate(names):
            if kind == Kind.TERM:
                # A term's slopes are its regression on its own factors, which is exact for a linear one.
                places = sorted(
                    {
                        (lag - back, cause)
                        for cause, lag, *_ in term
                        for back in range(1 + self.flow)
                        if lag <= self.lags
                    }
                )
                factors, values[at] = (
                    window[[lag for lag, _ in places], [cause for _, cause in places]],
                    design.columns([term])[0],
                )
                centred = factors - factors.mean(axis=1, keepdims=True)
                weights = (
                    np.full(len(places), 1 / len(design.windows))
                    if is_linear(term)
                    else ridge(centred @ centred.T, centred @ values[at], 1e-3 * rows)
                )
                slopes[[lag for lag, _ in places], [cause for _, cause in places], at] = weights
                values[at] -= weights @ factors
            values[at] += kind == Kind.CONSTANT
            if kind == Kind.NOISE:
                spread[..., at] = noise[:, effect] / 2
            if kind == Kind.CORRELATION:
                spread[:, other, at] = np.sqrt(noise[:, effect, effect] * noise[:, other, other])
            sensors[effect, at] = kind == Kind.SENSOR
        return Derivatives(
            np.array([name.effect for name in names]), values.T, slopes.reshape(-1, len(names)), spread, sensors
        )


def _expanded(
    function: Callable[[np.ndarray], np.ndarray], points: np.ndarray, spreads: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A function's mean `[row, output]`, slopes and unexplained variance, as its first inputs scatter by `spreads`."""
    steps, centre = np.maximum(3**0.5 * spreads, NARROWEST), function(points)
    slopes, bends = np.zeros((2, len(spreads), *centre.shape))
    for at, step in enumerate(steps):
        nudge = np.eye(len(points))[:, at, None] * step
        up, down = function(points + nudge), function(points - nudge)
        slopes[at], bends[at] = (up - down) / (2 * step), up + down - 2 * centre
    return (centre + bends.sum(axis=0) / 6).T, slopes.T, (bends**2).sum(axis=0).T / 18
