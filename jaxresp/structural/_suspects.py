"""Which sensors may be noisy. Inferring the state is slow, so cheap regressions say first whether it could pay."""

import dataclasses

import numpy as np

from ._accounts import Account
from ._search import Equation, Scores
from ._terms import LINEAR, Term, is_linear

# The score test of a sensor's noise must reach this z, and recover this share of what the terms that mimic it gain.
LEAST_Z, LEAST_SHARE = 2.0, 0.25


def suspects(account: Account, scores: Scores) -> np.ndarray:
    """`[variable]`: those that show what a noisy sensor would bring: a second lag, or a link back from an effect."""
    size, equations = len(account.loadings), account.equations
    if account.is_flow:  # its errors then alternate
        return np.array([eq.shocks[1:] @ eq.shocks[:-1] < -2.5 * eq.variance * eq.noise.rows**0.5 for eq in equations])
    parents = np.array([equation.parents(account.design.size)[:size] for equation in equations[:size]])
    strong = {
        lag: np.abs(scores.z[scores.kinds.index((LINEAR, lag)), :size, :size]) > np.sqrt(2 * np.log(size) + 2)
        for lag in (1, 2)
        if (LINEAR, lag) in scores.kinds
    }
    found = ((parents | strong[1]) & parents.T & ~np.eye(size, dtype=bool)).any(axis=1) | (
        strong.get(2, False) & parents
    ).any(axis=0)
    for equation in equations[:size]:
        places = {factor[:2] for term in equation.terms for factor in term}
        found[[cause for cause, lag in places if cause < size and (cause, lag + 1) in places]] = True
    found &= account.knowledge.driven[:size]
    return np.array([found[at] and _noise_explains(account, at) for at in range(size)])


def _noise_explains(account: Account, sensor: int) -> bool:
    """To first order, a sensor's noise makes each of its effects take back a part of its last error."""
    design, equations = account.design, account.equations[: len(account.loadings)]
    lags = lambda terms: [at.lag for term in terms for at in term if at.variable == sensor and at.lag]
    effects = {eq.effect: min(lags(eq.terms)) for eq in equations if lags(eq.terms)}

    def mimics(effect: int, term: Term) -> bool:
        back = effect == sensor and any(at.variable in effects.keys() - {sensor} for at in term)
        return back or max(lags([term]), default=0) > effects[effect]

    plain = {at: equations[at].refit(design, [t for t in equations[at].terms if not mimics(at, t)]) for at in effects}
    score, information, lost = 0.0, 1e-300, 0.0
    for effect, equation in plain.items():
        weights = equation.noise.precision * equation.noise.damping
        errors = np.square([equation.errors, equations[effect].errors]) @ weights + 1e-300
        lost += equation.evidence * np.log(errors[0] / errors[1])
        slope = sum(c for t, c in zip(equation.terms, equation.coefficients, strict=True) if is_linear(t) and lags([t]))
        last = np.broadcast_to(np.roll(plain[sensor].errors, effects[effect]), design.targets.shape)
        fresh = (
            slope
            * Equation.fit(dataclasses.replace(design, targets=last), effect, equation.terms, equation.noise).errors
        )
        score -= (fresh * weights) @ equation.errors / equation.variance
        information += fresh**2 @ weights / equation.variance
    return bool(score > np.sqrt(information * max(LEAST_Z**2, LEAST_SHARE * lost)))
