"""How each equation changes with each of its values."""

from typing import NamedTuple

import numpy as np

from ._model import Coefficients, Mechanism

NUDGE = 1e-4


class Slopes(NamedTuple):
    """The derivatives of the equations by each of `[..., effect, lag * variable]`, over the record's windows."""

    mean: np.ndarray  # with the leading axes of the coefficients
    typical: np.ndarray  # the root mean square, for the first of them
    best: np.ndarray  # of the best linear fit to the first, which is stable if the record is

    @classmethod
    def of(cls, mechanism: Mechanism, coefficients: Coefficients, windows: np.ndarray) -> "Slopes":
        mean, typical, best = coefficients.linear.copy(), np.abs(coefficients.linear[0]), coefficients.linear[0].copy()
        places = [{at.lag * mechanism.size + at.variable for at in term} for term in mechanism.terms]
        windows = windows.copy()
        for place in sorted(set().union(*places)):
            own = [at for at, used in enumerate(places) if place in used]
            terms, weights = [mechanism.terms[at] for at in own], coefficients.curved[..., own]
            columns, values = mechanism.columns(terms, windows, 0), windows[place].copy()
            windows[place] += NUDGE
            slopes = (mechanism.columns(terms, windows, 0) - columns) / NUDGE
            windows[place] = values
            mean[..., place] += weights @ slopes.mean(axis=1)
            typical[:, place] = np.sqrt(
                mean[0, :, place] ** 2 + ((weights[0] @ np.atleast_2d(np.cov(slopes))) * weights[0]).sum(axis=1).clip(0)
            )
        for at, (term, used) in enumerate(zip(mechanism.terms, map(sorted, places), strict=True)):
            both = np.cov(windows[used], mechanism.columns([term], windows, 0))
            best[:, used] += np.outer(coefficients.curved[0, :, at], np.linalg.pinv(both[:-1, :-1]) @ both[:-1, -1])
        return cls(mean, typical, best)
