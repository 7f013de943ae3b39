"""Coefficients that scatter between subjects (a random-effects model)."""

import dataclasses

import numpy as np
from scipy.special import chdtri

from ..fitting import ridge
from ._accounts import Account
from ._noise import FEWEST_SUBJECTS, summed
from ._search import refitted, search

FALSE_ALARM = 0.01
# A subject with fewer rows than this for each term says next to nothing of its own coefficients.
ROWS_PER_TERM = 3


def with_subjects(account: Account, memory: int) -> Account:
    """Each subject's own departure from a coefficient is taken out of its targets, or other terms would mimic it.

    The variance between subjects is DerSimonian and Laird's, and the departures are best linear unbiased predictions.
    """
    design, scatter = account.design, {}
    count, targets = design.subjects.max() + 1, design.targets.copy()
    for equation in account.equations:
        if count < FEWEST_SUBJECTS or equation.noise.rows < ROWS_PER_TERM * count * len(equation.terms):
            return account
        columns, weights = design.columns(equation.terms), equation.noise.precision / equation.variance
        columns -= (columns @ weights / weights.sum())[:, None]
        pulls = (columns * weights * equation.noise.tamed(equation.errors)).T
        scores, squares, sizes = (summed(part, design.subjects) for part in (pulls, pulls**2, (columns**2 * weights).T))
        statistics = (scores**2 / np.maximum(sizes, squares).clip(1e-9)).sum(axis=0)
        if not (varies := statistics > chdtri(count - 1, FALSE_ALARM / design.size)).any():
            continue
        variances, own = ((statistics - count + 1) / sizes.sum(axis=0))[varies], columns[varies]
        grams = summed((own[:, None] * own * weights).reshape(-1, len(weights)).T, design.subjects)
        departures = ridge(grams.reshape(count, len(own), -1), scores[:, varies, None], 1 / variances)[..., 0]
        targets[equation.effect] -= (own.T * (departures - departures.mean(axis=0))[design.subjects]).sum(axis=1)
        terms = [(equation.effect, equation.terms[at]) for at in np.flatnonzero(varies)]
        scatter |= dict(zip(terms, variances.tolist(), strict=True))
    if not scatter:
        return account
    design = dataclasses.replace(design, targets=targets)
    equations = search(design, account.knowledge, refitted(design, account.equations, account.memory), memory)[1]
    return account._replace(design=design, equations=equations, scatter=scatter)
