"""Coefficients that scatter between subjects (a random-effects model)."""

import dataclasses

import numpy as np
from scipy.special import chdtri

from ..fitting import partial_out, ridge
from ._accounts import Account
from ._design import Design
from ._noise import FEWEST_SUBJECTS, summed
from ._search import Equation, refitted, search
from ._terms import is_linear

FALSE_ALARM = 0.01
# A subject with fewer rows than this for each term says next to nothing of its own coefficients.
ROWS_PER_TERM = 3
SHORTEST_RUN = 100


def with_run_levels(design: Design, equations: list[Equation]) -> Design:
    """The design without each long run's own constant, such as a machine's ambient temperature.

    It shows even in runs that never settle, where it would pass for a curve. So it is fitted beside the linear terms
    alone, as a random effect, which leaves an input that differs only between the runs its share.
    """
    count, targets = design.subjects.max() + 1, design.targets.copy()
    if count < FEWEST_SUBJECTS or len(design.subjects) < SHORTEST_RUN * count:
        return design
    members = np.eye(count)[:, design.subjects]
    for equation in equations:
        terms, target = list(filter(is_linear, equation.terms)), design.targets[equation.effect]
        sums = design.sums(terms, np.vstack([members, target]), equation.noise.precision * equation.noise.damping)[0]
        sums = partial_out(sums, len(terms))[0] / equation.variance * equation.evidence / equation.noise.rows
        values, axes = np.linalg.eigh(sums[:-1, :-1])
        scores, variances = axes.T @ sums[:-1, -1], np.geomspace(0.1, 1e4, 21)[:, None] / values.max().clip(1e-9)
        gains = (scores**2 / (values + 1 / variances) - np.log1p(values * variances)).sum(axis=1)
        if gains.max() > chdtri(1, FALSE_ALARM / design.size):
            targets[equation.effect] -= axes @ (scores / (values + 1 / variances[gains.argmax()])) @ members
    return design if (targets == design.targets).all() else dataclasses.replace(design, targets=targets)


def with_subjects(account: Account, memory: int) -> Account:
    """Each subject's own departure from a coefficient is taken out of its targets, or other terms would mimic it.

    The variance between subjects is DerSimonian and Laird's, and the departures are best linear unbiased predictions.
    """
    design, scatter = account.design, {}
    count, targets = design.subjects.max() + 1, design.targets.copy()
    for equation in (equation for equation in account.equations if account.knowledge.driven[equation.effect]):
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
