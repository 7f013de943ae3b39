"""Accounts in which the state is inferred from the record: across gaps, under sensor noise, or with a hidden driver.

A fast search proposes them, and the exact likelihood of a Kalman filter decides.
"""

import dataclasses

import numpy as np

from ..fitting import ridge
from ._accounts import Account
from ._design import FEWEST_VALUES, Design
from ._inferred import Candidate, account_of
from ._likelihood import Likelihood
from ._parameters import (
    Kind,
    Parameter,
    Values,
    has_a_driver,
    has_sensors,
    is_instant,
    offered,
    strongest_lags,
    total_penalty,
    values_of,
    with_sensors,
)
from ._proposals import Proposals, proposals
from ._search import FRONTIER, Equation, Scores, refitted, search
from ._suspects import suspects
from ._terms import depth, is_linear, varies
from ._timeline import Timeline

# A pass with derivatives may handle this many numbers in so many rows. The state holds at most so many lags.
MOST_WORK, USUAL_ROWS, MOST_LAGS = 6e7, 2000, 3
CYCLES = 3
PLANNED = 0.05  # the share of its variance that is new in each row
# With more parameters than this for each variable, no simple account is near, and scoring is slow.
MOST_PARAMETERS = 12


def with_inferred_state(
    account: Account, timeline: Timeline, scores: Scores, gaps: bool, memory: int
) -> tuple[Account, float]:
    """The best account, and the deviance that it saves over the given one."""
    size, rows = timeline.values.shape
    if account.loadings.size or (account.is_exact and not account.is_flow and not gaps):
        return account, 0.0
    start = values_of(account)
    work = lambda lags, rows=rows: rows * (size * lags) ** 2 * (size**2 * lags + len(start)) / MOST_WORK
    if work(1, min(rows, USUAL_ROWS)) > 1 or len(start) > MOST_PARAMETERS * size:
        return _by_regression(account, _likelihood(account, timeline, 1, 0), memory) if gaps else account, 0.0
    # Events and counts have no sensor noise, and nor has an input that follows a plan.
    noisy = account.knowledge.driven | (np.array([equation.variance for equation in account.equations]) > PLANNED)
    measured = (account.design.distinct[:size] > FEWEST_VALUES) & noisy
    proposed = Proposals(start) if account.is_flow else proposals(timeline, account, start, measured, gaps)
    starts, rivals = [proposed.latent] if proposed.latent else [], proposed.rivals
    # The linear search may not see the noise on a curve's cause.
    if _is_curved(account) and not any(map(has_sensors, starts)) and (suspects(account, scores) & measured).any():
        starts.append(with_sensors(strongest_lags(start), measured))
    if not (starts or gaps):
        return account._replace(rivals=rivals), 0.0

    depths = [depth(name.term) for values in starts or [strongest_lags(proposed.plain)] for name in values if name.term]
    lags = min(max(2 - account.is_flow, *(lag for lag in depths if lag <= MOST_LAGS)), account.design.reach)
    lags = max(lag for lag in range(1, lags + 1) if lag == 1 or work(lag) <= 1)
    best = plain = (
        _fitted(account, timeline, lags, proposed.plain, np.inf) if gaps else _as_it_is(account, timeline, lags)
    )
    for values in starts:
        correction = proposed.correction * (values is proposed.latent)
        found = _fitted(account, timeline, lags, values, best.cost - correction)
        found = found._replace(cost=found.cost + correction)
        if found.cost < best.cost and (has_a_driver(found.values, size) or has_sensors(found.values)):
            best, rivals = found, rivals if values is proposed.latent else ()
        elif values is proposed.latent:  # the search is overruled
            own, *_, other = proposed.rivals
            rivals = [other._replace(cost=plain.cost), own._replace(cost=max(found.cost, plain.cost))]
    if (best is plain and not gaps) or not np.isfinite(best.cost):
        return account._replace(rivals=rivals), 0.0
    saving = plain.cost - total_penalty(start, account.knowledge) + account.penalty() - best.cost
    try:
        return account_of(account, best, list(start), memory)._replace(rivals=rivals), saving
    except np.linalg.LinAlgError:  # a curved model's filter can diverge, and is then no rival
        return account, 0.0


def _is_curved(account: Account) -> bool:
    return account.is_flow or not all(is_linear(term) or varies(term) for eq in account.equations for term in eq.terms)


def _fitted(account: Account, timeline: Timeline, lags: int, values: Values, goal: float) -> Candidate:
    hidden = max(name.effect for name in values) + 1 - len(timeline.values)
    likelihood, knowledge = _likelihood(account, timeline, lags, hidden), account.knowledge.with_hidden(hidden)
    # Links within a row were settled by the search. Any other dependence there may come back as correlated noise.
    joined = account.same.oriented | account.same.undirected | account.same.confounded
    for name in filter(lambda name: is_instant(name, account.knowledge), values):
        joined[name.effect, name.term[0].variable] = joined[name.term[0].variable, name.effect] = False
    names = offered(knowledge, [name for name in values_of(account) if name.term and name.term[0].lag], lags)
    names = [name for name in names if not is_instant(name, account.knowledge)]
    names += [
        Parameter(Kind.CORRELATION, one, other=other) for one, other in np.argwhere(np.triu(joined | joined.T)).tolist()
    ]
    mode = likelihood.selected(values, knowledge, lambda _: names, CYCLES if _is_curved(account) else 1, goal)
    return Candidate(mode.cost, mode.values, likelihood, knowledge)


def _as_it_is(account: Account, timeline: Timeline, lags: int) -> Candidate:
    """The state is then the record, so the filter need not hold more than a row."""
    likelihood, values = _likelihood(account, timeline, lags, 0), values_of(account)
    likelihood.lags, likelihood.spreads = 1, likelihood.spreads[: len(timeline.values)]
    cost = likelihood.deviance(likelihood.filtered(values)) + total_penalty(values, account.knowledge)
    return Candidate(cost, values, likelihood, account.knowledge)


def _likelihood(account: Account, timeline: Timeline, lags: int, hidden: int) -> Likelihood:
    design, more = account.design, [(0, hidden), (0, 0)]
    window = design.windows[0][: max(account.memory + FRONTIER, lags) + 1]
    window = np.pad(window, [(0, 0), *more])
    design = dataclasses.replace(design, windows=(window,), targets=window[0], usable=np.pad(design.usable, more))
    precision = np.array([equation.noise.precision for equation in account.equations])
    sizes = np.pad(np.where(precision > 0, precision, 1) ** -0.5, more, constant_values=1)
    baseline = np.pad(_baselines(design, account.equations), more)
    counted = account.design.usable.max(axis=0) >= max(account.memory, lags)
    values = np.pad(timeline.values, more, constant_values=np.nan)
    return Likelihood(values, timeline.age, sizes, lags, counted, account.is_flow, design, baseline)


def _baselines(design: Design, equations: list[Equation]) -> np.ndarray:
    """`[variable, row]`. What an equation's own rows cannot tell, as of a cycle between its measurements, is zero."""
    known, baselines = design.known[1:], []
    for equation in equations:
        gram = (seen := known[:, equation.noise.precision > 0]) @ seen.T
        baselines.append(ridge(gram, gram @ equation.baseline[1:], 1.0) @ known)
    return np.array(baselines)


def _by_regression(account: Account, likelihood: Likelihood, memory: int) -> Account:
    """For gaps among many variables: regress each value on the state as the rows before it show it, and repeat."""

    def redesign(equations: list[Equation]) -> Design:
        likelihood.baseline = _baselines(account.design, equations)
        likelihood.remember(likelihood.filtered(values_of(account._replace(equations=equations))))
        return likelihood.design

    design = redesign(account.equations)
    design, equations = search(
        design, account.knowledge, refitted(design, account.equations, account.memory), memory, redesign, CYCLES
    )
    return account._replace(
        design=design, equations=equations, memory=max(memory, *(depth(t) for eq in equations for t in eq.terms))
    )
