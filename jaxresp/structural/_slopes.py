"""How each equation changes with each of its values."""

from typing import NamedTuple

import numpy as np

from ._model import Coefficients, Mechanism

NUDGE = 1e-4


class Slopes(NamedTuple):
    """The derivatives of the equations by each of `[..., effect, lag * variable]`, over the record's windows."""

    by_phase: np.ndarray  # the mean, `[1 + draw, phase, ...]`. Without a context there is one phase.
    mean: np.ndarray  # of the estimate, over all phases
    typical: np.ndarray  # the root mean square, for the estimate
    variance: np.ndarray  # likewise, what of its square depends on the state
    best: np.ndarray  # of the best linear fit to the estimate, which is stable if the record is

    @classmethod
    def of(
        cls,
        mechanism: Mechanism,
        coefficients: Coefficients,
        windows: np.ndarray,
        context: np.ndarray,
        table: np.ndarray,
    ) -> "Slopes":
        """The functions of the context are given in each window, `context[function, row]`, and in each phase."""
        by_function = np.zeros((1 + len(table), *coefficients.linear.shape))
        by_function[0], plain = coefficients.linear, mechanism.given(np.ones((len(table), 1)))
        mean, typical, best = (
            coefficients.linear[0].copy(),
            np.abs(coefficients.linear[0]),
            coefficients.linear[0].copy(),
        )
        places = [{at.lag * mechanism.size + at.variable for at in term} for term in mechanism.terms]
        windows, variance = windows.copy(), 0 * mean
        for place in sorted(set().union(*places)):
            own = [at for at, used in enumerate(places) if place in used]
            terms, weights = [mechanism.terms[at] for at in own], coefficients.curved[..., own]
            columns, values = plain.columns(terms, windows, 0), windows[place].copy()
            windows[place] += NUDGE
            slopes = (plain.columns(terms, windows, 0) - columns) / NUDGE
            windows[place] = values
            functions = np.array([term[0].function for term in terms])
            by_function[..., place] += np.moveaxis(
                weights @ (slopes.mean(axis=1)[:, None] * np.eye(1 + len(table))[functions]), -1, 0
            )
            variance[:, place] = (weights[0] @ (slopes * (functions == 0)[:, None])).var(axis=1) + (
                weights[0] ** 2 * (functions > 0)
            ) @ slopes.var(axis=1)
            slopes[functions > 0] *= context[functions[functions > 0] - 1]
            mean[:, place] += weights[0] @ slopes.mean(axis=1)
            typical[:, place] = np.sqrt(
                mean[:, place] ** 2 + ((weights[0] @ np.atleast_2d(np.cov(slopes))) * weights[0]).sum(axis=1).clip(0)
            )
        for at, (term, used) in enumerate(zip(mechanism.terms, map(sorted, places), strict=True)):
            both = np.cov(windows[used], mechanism.given(context).columns([term], windows, 0))
            best[:, used] += np.outer(coefficients.curved[0, :, at], np.linalg.pinv(both[:-1, :-1]) @ both[:-1, -1])
        by_phase = np.einsum("fp,fd...->dp...", np.vstack([np.ones(table.shape[1]), table]), by_function)
        return cls(by_phase, mean, typical, variance, best)
