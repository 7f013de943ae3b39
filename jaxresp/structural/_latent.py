"""Accounts in which the state is inferred from the record: across gaps, under sensor noise, or with a hidden driver.

Sensor noise and hidden drivers both look like memory, feedback and correlated noise. Each is kept only if it explains
the record more simply than the terms that would mimic it.
"""

import copy
import dataclasses
import itertools

import numpy as np

from ..fitting import Selection, ridge
from ._accounts import Account, Inferred
from ._design import FEWEST_VALUES, Design
from ._flow import between
from ._knowledge import Knowledge
from ._layout import Layout
from ._likelihood import Kind, Likelihood, Parameter, Values
from ._noise import Noise, robust_inflation, summed
from ._parameters import PENALTIES, first_lags, offered, penalties_of, starts, total_penalty, values_of
from ._search import FRONTIER, Equation, refitted, search
from ._terms import EVEN, Factor, depth, linear

# A pass with derivatives may handle this many numbers. The state holds at most so many rows.
MOST_WORK, MOST_LAGS = 6e7, 3
CYCLES = 3


def with_inferred_state(
    account: Account, layout: Layout, noisy: np.ndarray, gaps: bool, memory: int
) -> tuple[Account, float]:
    """The best account, and the deviance that it saves over the given one. `noisy[variable]` are the suspects."""
    try:
        return _best_inferred(account, layout, noisy, gaps, memory)
    except np.linalg.LinAlgError:  # a curved model's filter can diverge, and is then no rival
        return account, 0.0


def _best_inferred(
    account: Account, layout: Layout, noisy: np.ndarray, gaps: bool, memory: int
) -> tuple[Account, float]:
    size, rows = layout.values.shape
    # If one sensor is noisy, any may be. Events and counts have no such noise.
    measured = account.design.distinct[:size] > FEWEST_VALUES
    noisy = (noisy & measured).any() & measured & account.knowledge.driven[:size]
    exact = not account.is_flow and not gaps and account.is_exact
    if account.loadings.size or exact or not ((linked := _may_hide_a_driver(account)) or gaps or noisy.any()):
        return account, 0.0
    affordable = lambda size, lags: rows * (size * lags) ** 2 * size * (size * lags + 6) < MOST_WORK
    start = values_of(account)
    firsts = first_lags(start)
    lags = max(
        2 - account.is_flow, *(depth(name.term) for name in firsts if name.term and depth(name.term) <= MOST_LAGS)
    )
    lags = max([1, *(lag for lag in range(1, min(lags, account.design.reach) + 1) if affordable(size, lag))])
    likelihood = _likelihood(account, layout, lags, 0)
    if not affordable(size, 1):
        return _by_regression(account, likelihood, memory) if gaps else account, 0.0
    plain = copy.copy(likelihood)
    if gaps:
        best = _selected(plain, account.knowledge, start, list(start), np.inf)
    else:
        plain.lags, plain.spreads = 1, plain.spreads[:size]
        best = (
            start,
            plain.deviance(plain.filtered(start)) + total_penalty(start, account.knowledge),
            plain,
            account.knowledge,
        )
    given = best
    for values, hidden in starts(account, firsts, noisy, linked and affordable(size + 1, lags)):
        own = _likelihood(account, layout, lags, hidden)
        found = _selected(own, account.knowledge.with_hidden(hidden), values, [*start, *values], best[1])
        if found[1] < best[1] and (
            (_has(found[0], Kind.SENSOR) and not hidden) or np.count_nonzero(_loadings(found[0], size)) > 1
        ):
            best = found
    if best is given and not gaps:
        return account, 0.0
    saving = given[1] - total_penalty(start, account.knowledge) + account.penalty() - best[1]
    return _account(account, *best, list(start), memory), saving


def _may_hide_a_driver(account: Account) -> bool:
    """A hidden driver with a memory correlates the noises of a pair, and makes one's past predict the other.

    It does so for every pair that it moves, which a sparse network of links within the row does not.
    """
    size = len(account.loadings)
    lagged = np.array([eq._replace(terms=[t for t in eq.terms if t[0].lag]).parents(size) for eq in account.equations])
    moved = (dependent := account.same.dependence > -1).any(axis=0).sum()
    return (
        bool((dependent & (lagged | lagged.T)).any() and dependent.sum() > 0.6 * moved * (moved - 1))
        and not account.is_flow
    )


def _has(values: Values, kind: Kind) -> bool:
    return any(name.kind == kind for name in values)


def _loadings(values: Values, size: int) -> np.ndarray:
    return np.array([[values.get(Parameter(Kind.TERM, at, linear(size, 0)), 0.0)] for at in range(size)])


def _likelihood(account: Account, layout: Layout, lags: int, hidden: int) -> Likelihood:
    design, more = account.design, [(0, hidden), (0, 0)]
    window = design.windows[0][: max(account.memory + FRONTIER, lags) + 1]
    window = np.pad(window, [(0, 0), *more])
    design = dataclasses.replace(design, windows=(window,), targets=window[0], usable=np.pad(design.usable, more))
    precision = np.array([equation.noise.precision * equation.noise.damping for equation in account.equations])
    sizes = np.pad(np.where(precision > 0, precision, 1) ** -0.5, more, constant_values=1)
    baseline = np.pad([equation.baseline[1:] @ design.known[1:] for equation in account.equations], more)
    counted = account.design.usable.max(axis=0) >= max(account.memory, lags)
    values = np.pad(layout.values, more, constant_values=np.nan)
    return Likelihood(values, layout.age, sizes, lags, counted, account.is_flow, design, baseline)


def _selected(
    likelihood: Likelihood, knowledge: Knowledge, values: Values, known: list[Parameter], goal: float
) -> tuple[Values, float, Likelihood, Knowledge]:
    """Maximise the likelihood, and select parameters on its quadratic approximation, in turn."""
    best, whole = (values, np.inf), not _has(values, Kind.SENSOR)
    for cycle in range(CYCLES + 1):
        floor = total_penalty({name: 1.0 for name in values if name.kind == Kind.TERM}, knowledge) / 2
        values, deviance = likelihood.maximised(values, goal - floor if cycle or not whole else np.inf)
        values = {name: value for name, value in values.items() if name.kind != Kind.SENSOR or value > 0}
        best = min(best, (values, deviance + total_penalty(values, knowledge)), key=lambda option: option[1])
        # A start with sensors has the first lag of every link, so selection could only prune it.
        spare = total_penalty(values, knowledge) - floor
        if (
            cycle == CYCLES
            or not np.isfinite(deviance)
            or not (whole or (_has(values, Kind.SENSOR) and best[1] - spare < goal))
        ):
            break
        names = offered(knowledge, [*values, *known], likelihood.lags)
        found, point = likelihood.filtered(values, names), np.array([values.get(name, 0.0) for name in names])
        kept = np.array(
            [name.kind in (Kind.CONSTANT, Kind.NOISE) or name.term in knowledge.kept(name.effect) for name in names]
        )
        # A variance cannot fall below zero.
        allowed = np.array([name.kind != Kind.SENSOR or name in values for name in names]) | (found.score > 0)
        gram = found.information + np.diag(1 + 1e-8 * np.diag(found.information))
        cross, rows = gram @ (point * ~kept) + found.score, 1e6
        empty = Selection(
            gram, cross, cross @ ridge(gram, cross) + rows, rows, kept, penalties_of(names, values, knowledge)
        )
        selection = empty.including(np.array([name in values for name in names])).improved(allowed)
        chosen = [name for name, wanted in zip(names, selection.chosen | kept, strict=True) if wanted]
        promised = (
            deviance
            + rows * (selection.error * empty.norms[-1] ** 2 / rows - 1)
            - found.score @ ridge(gram, found.score)
        )
        moved = dict(zip(names, selection.coefficients + point * kept, strict=True))
        if set(chosen) == set(values) or promised + total_penalty(
            {name: moved[name] for name in chosen}, knowledge
        ) > goal + 30 + abs(promised - deviance):
            break
        values = {name: _nearby(name, values.get(name, 0.0), moved[name]) for name in chosen}
    return *best, likelihood, knowledge


def _nearby(name: Parameter, old: float, new: float) -> float:
    low, high = {Kind.NOISE: (old - 1, old + 1), Kind.SENSOR: (old / 4, old + 0.2), Kind.CORRELATION: (-0.9, 0.9)}.get(
        name.kind, (new, new)
    )
    return float(np.clip(new, low, high))


def _by_regression(account: Account, likelihood: Likelihood, memory: int) -> Account:
    """For gaps among many variables: regress each value on the state as the rows before it show it, and repeat."""

    def redesign(equations: list[Equation]) -> Design:
        likelihood.baseline = np.array([equation.baseline[1:] @ account.design.known[1:] for equation in equations])
        likelihood.remember(likelihood.filtered(values_of(account._replace(equations=equations))))
        return likelihood.design

    design = redesign(account.equations)
    design, equations = search(
        design, account.knowledge, refitted(design, account.equations, account.memory), memory, redesign, CYCLES
    )
    return account._replace(
        design=design, equations=equations, memory=max(memory, *(depth(t) for eq in equations for t in eq.terms))
    )


def _account(
    given: Account,
    values: Values,
    _: float,
    likelihood: Likelihood,
    knowledge: Knowledge,
    known: list[Parameter],
    memory: int,
) -> Account:
    """The account of these values, with the joint likelihood of all terms that the posterior should weigh."""
    size, same = len(given.loadings), given.same
    likelihood.remember(found := likelihood.filtered(values))
    design, terms = (
        likelihood.design,
        [[name.term for name in values if name.term and name.effect == at] for at in range(len(knowledge.node))],
    )
    if given.is_flow:
        design = between(design, found.predicted.T, design.targets - design.windows[0][1])
    memory = max(memory, *map(depth, itertools.chain(*terms)))
    equations = [Equation.fit(design, at, own, Noise.even(design.usable[at] >= memory)) for at, own in enumerate(terms)]
    curved = [
        Parameter(Kind.TERM, at, (Factor(cause, 1, EVEN),))
        for at, cause in np.argwhere(knowledge.possible & (design.distinct > 2)).tolist()
        if size < 6
    ]
    known = [name for name in known if name.term and name.term[0].lag]
    names = offered(knowledge, [*values, *known, *curved], min(likelihood.lags, memory + (size < 6)))
    instant = lambda name: name.term and not name.term[0].lag and knowledge.driven[name.term[0].variable]
    names = [name for name in names if name in values or not (name.kind == Kind.SENSOR or instant(name))]
    found, own = likelihood.filtered(values, names), np.array([name.kind == Kind.TERM for name in names])
    # The other parameters are integrated out.
    other = ridge(found.information[np.ix_(~own, ~own)], found.information[np.ix_(~own, own)], 1.0).T
    information = found.information[np.ix_(own, own)] - other @ found.information[np.ix_(~own, own)]
    scores = found.scores[:, own] - found.scores[:, ~own] @ other.T
    listed = [name for name in names if name.kind == Kind.TERM]
    inferred = Inferred(
        np.array([name.effect for name in listed]),
        [name.term for name in listed],
        np.array([values.get(name, 0.0) for name in listed]),
        found.score[own] - other @ found.score[~own],
        information,
        robust_inflation((scores**2).sum(axis=0), np.diag(information), summed(scores, design.subjects)),
        np.array([values.get(Parameter(Kind.CONSTANT, at), 0.0) for at in range(design.size)]),
        *likelihood.noise(values),
    )
    within = np.array(
        [[any(term[0][:2] == (cause, 0) for term in own) for cause in range(size)] for own in terms[:size]]
    )
    correlated = (inferred.covariance[:size, :size] != 0) & ~np.eye(size, dtype=bool)
    oriented, stays = same.oriented & within, within | within.T | correlated
    gone = ~stays & (same.dependence > -2)
    same = same._replace(
        odds=np.where(gone, -PENALTIES[Kind.CORRELATION] / 2, same.odds),
        oriented=oriented,
        undirected=same.undirected & correlated,
        confounded=same.confounded & correlated,
        pervasive=False,
    )
    knowledge = dataclasses.replace(
        knowledge, instant=knowledge.instant & ~np.pad(given.same.oriented & ~oriented, (0, design.size - size))
    )
    return Account(
        design, knowledge, equations, same, memory, _loadings(values, size)[:, : design.size - size], inferred
    )
