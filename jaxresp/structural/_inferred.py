"""From the maximum of a filter's likelihood to an account, whose terms the posterior can weigh."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ..fitting import ridge
from ._accounts import Account, Inferred
from ._flow import between
from ._kalman import Filtered
from ._knowledge import Knowledge
from ._likelihood import Likelihood
from ._noise import Noise, robust_inflation, summed
from ._parameters import PENALTIES, Kind, Parameter, Values, is_instant, loadings_of, noise_of, offered
from ._same_step import SameStep
from ._search import Equation
from ._terms import EVEN, Factor, depth

# The chance that a link within a row is real, though an account with an inferred state does without it
MISSPECIFIED = 0.2
# Up to so many variables, the posterior also weighs every square, and a further lag.
FEW_VARIABLES = 5


class Candidate(NamedTuple):
    cost: float  # the deviance and the penalties
    values: Values
    likelihood: Likelihood
    knowledge: Knowledge


def account_of(given: Account, candidate: Candidate, known: list[Parameter], memory: int) -> Account:
    """The lagged terms among the `known` parameters are weighed too."""
    (_, values, likelihood, knowledge), size = candidate, len(given.loadings)
    likelihood.remember(found := likelihood.filtered(values))
    design = likelihood.design
    if given.is_flow:
        design = between(design, found.predicted.T, design.targets - design.windows[0][1])
    terms = [[name.term for name in values if name.term and name.effect == at] for at in range(design.size)]
    memory, few = max(memory, *map(depth, itertools.chain(*terms))), size <= FEW_VARIABLES
    equations = [Equation.fit(design, at, own, Noise.even(design.usable[at] >= memory)) for at, own in enumerate(terms)]

    pairs = np.argwhere(knowledge.possible & (design.distinct > 2) & few).tolist()
    squares = [Parameter(Kind.TERM, effect, (Factor(cause, 1, EVEN),)) for effect, cause in pairs]
    known = [name for name in known if name.term and name.term[0].lag]
    names = offered(knowledge, [*values, *known, *squares], min(likelihood.lags, memory + few))
    names = [name for name in names if name in values or not is_instant(name, knowledge)]
    found = likelihood.filtered(values, names)
    inferred = _inferred(values, names, found, design.subjects)
    same = _same_step(given.same, values, names, found.information, inferred.covariance[:size, :size] != 0, knowledge)
    instant = knowledge.instant & ~knowledge.driven | np.pad(same.oriented, (0, design.size - size))
    loadings = loadings_of(values, size)[:, : design.size - size]
    return Account(design, dataclasses.replace(knowledge, instant=instant), equations, same, memory, loadings, inferred)


def _inferred(values: Values, names: list[Parameter], found: Filtered, subjects: np.ndarray) -> Inferred:
    """The likelihood of the terms, with the other parameters integrated out."""
    own, size = np.array([name.kind == Kind.TERM for name in names]), found.predicted.shape[1]
    other = ridge(found.information[np.ix_(~own, ~own)], found.information[np.ix_(~own, own)], 1.0).T
    information = found.information[np.ix_(own, own)] - other @ found.information[np.ix_(~own, own)]
    scores, listed = found.scores[:, own] - found.scores[:, ~own] @ other.T, list(itertools.compress(names, own))
    return Inferred(
        np.array([name.effect for name in listed]),
        [name.term for name in listed],
        np.array([values.get(name, 0.0) for name in listed]),
        scores.sum(axis=0),
        information,
        robust_inflation((scores**2).sum(axis=0), np.diag(information), summed(scores, subjects)),
        np.array([values.get(Parameter(Kind.CONSTANT, at), 0.0) for at in range(size)]),
        *noise_of(values, size),
    )


def _same_step(
    same: SameStep,
    values: Values,
    names: list[Parameter],
    information: np.ndarray,
    correlated: np.ndarray,
    knowledge: Knowledge,
) -> SameStep:
    """A dependence that stays keeps its odds. A new link is as sure as its Wald statistic makes it."""
    size, chosen = len(correlated), [at for at, name in enumerate(names) if name in values]
    variances = np.diag(ridge(information[np.ix_(chosen, chosen)], np.eye(len(chosen)), 1.0))
    wald, correlated = np.full((size, size), -np.inf), correlated & ~np.eye(size, dtype=bool)
    for name, variance in zip((names[at] for at in chosen), variances, strict=True):
        if is_instant(name, knowledge):
            odds = (values[name] ** 2 / variance - PENALTIES[Kind.CORRELATION]) / 2
            wald[place] = max(wald[place := (name.effect, name.term[0].variable)], odds)
    oriented, undirected = np.isfinite(wald), same.undirected & correlated
    stays = oriented & same.oriented | correlated & (same.undirected | same.confounded)
    odds = np.maximum(np.where(stays, same.odds, logit(MISSPECIFIED * expit(same.odds))), wald)
    confounded = correlated & ~undirected
    return same._replace(odds=odds, oriented=oriented, undirected=undirected, confounded=confounded, pervasive=False)
