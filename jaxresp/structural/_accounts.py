"""The rival accounts of a record, each at its mode: a map, with its factors and same-step links, and a flow."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ._design import FEWEST_VALUES, Design
from ._factors import factor_loadings, factor_values, less_common_noise
from ._flow import errors_of, fit_flow, volume
from ._knowledge import OCCAM, Knowledge
from ._same_step import SameStep, same_step
from ._search import Equation, first_equations, memory_of, search
from ._terms import Term, depth, linear
from ._varying import with_varying_terms

# Rows cannot resolve a flow in which a variable keeps less than this of its last value.
RESOLVED = 0.3
# In comparing accounts, errors below this share of a typical step count as equal. The simpler one then wins.
EXACT = 0.01


class Inferred(NamedTuple):
    """The joint likelihood of the terms, about its maximum, where the state is inferred from the record."""

    effects: np.ndarray  # [term]
    terms: list[Term]
    mode: np.ndarray
    score: np.ndarray
    information: np.ndarray
    inflation: np.ndarray  # the robust variance of each score over the plain one
    constants: np.ndarray  # [variable]
    covariance: np.ndarray  # of the noises
    sensors: np.ndarray  # [variable]: the variance of each one's noise


class Rival(NamedTuple):
    """The linear terms of an account that explains the record nearly as well as the chosen one."""

    cost: float  # in deviance
    places: np.ndarray  # [lag or effect or cause, term]
    means: np.ndarray
    covariance: np.ndarray
    confounded: np.ndarray  # [variable]: whether a hidden driver moves it


class Account(NamedTuple):
    design: Design
    knowledge: Knowledge
    equations: list[Equation]
    same: SameStep
    memory: int
    loadings: np.ndarray  # [variable, factor]
    inferred: Inferred | None = None
    scatter: Mapping[tuple[int, Term], float] = {}  # the variance between subjects of an effect's coefficient
    rivals: Sequence[Rival] = ()  # the first is this account itself

    @property
    def is_flow(self) -> bool:
        return len(self.design.windows) > 1

    @property
    def is_exact(self) -> bool:
        """Whether some equation leaves next to no noise."""
        driven = [equation for equation in self.equations if self.knowledge.driven[equation.effect]]
        return any(
            equation.evidence * self.design.inflation < equation.noise.rows / 2 - len(self.design.known)
            for equation in driven
        )

    def penalty(self) -> float:
        """Minus twice the log prior of the terms and of the correlated noises."""
        knowledge, total = self.knowledge, 0.0
        for equation in self.equations:
            parents = equation.parents(self.design.size)
            total += knowledge.penalties(equation.effect, equation.terms, parents).sum()
            total -= 2 * np.log(knowledge.link_probability) * (parents & ~knowledge.free[equation.effect]).sum()
        # A flow's feedback can be written as one lagged link and one within the row, which is then no saving.
        feedback = (
            self.same.oriented
            & np.array([eq.parents(self.design.size) for eq in self.equations]).T[
                : len(self.loadings), : len(self.loadings)
            ]
        )
        pairs = (self.same.confounded | self.same.undirected).sum() / 2 + feedback.sum()
        # A flow is tried in order to explain correlated noise, so it pays twice for any that it leaves.
        pairs = 2 * pairs + 0.5 if self.is_flow else pairs
        return total + pairs * (OCCAM - 2 * np.log(self.same.prior_odds)) + 2 * OCCAM * self.loadings.size

    def deviance(self, rows: np.ndarray, weights: np.ndarray) -> float:
        """Minus twice the log posterior, up to a constant. Rivals are given the same `rows` and robust `weights`."""
        size, design, count = len(self.loadings), self.design, rows.sum()
        errors = np.array([equation.errors for equation in self.equations[:size]])
        errors = (
            errors_of(design, self.equations)
            if self.is_flow
            else errors + (design.windows[0][0] - design.targets)[:size]
        )
        precision = np.array([equation.noise.precision[rows] for equation in self.equations[:size]]) + 1e-300
        shocks = errors[:, rows] * np.sqrt(precision * weights[rows])
        covariance, steps = (
            shocks @ shocks.T / count,
            np.var(np.diff(design.windows[0][:2, :size], axis=0)[0][:, rows], axis=1),
        )
        covariance += np.diag(EXACT**2 * steps + np.diag(covariance) * (size / count) ** 2)
        mean = np.linalg.slogdet(covariance)[1] - 2 * (volume(design, self.equations, rows) if self.is_flow else 0)
        return float((count * mean - np.log(precision).sum()) / design.inflation + self.penalty())


def as_a_map(design: Design, knowledge: Knowledge, memory: int) -> Account:
    """The lagged terms first. Then the factors that their errors share, and last the links within a row."""
    size, driven = design.size, np.flatnonzero(knowledge.driven)
    equations = search(design, knowledge, first_equations(design, knowledge, memory), memory, rounds=3)[1]
    found = factor_loadings([equations[at] for at in driven])
    loadings, redesign = np.zeros((size, found.shape[1])), None
    loadings[driven] = found
    if found.size:
        whole = design.with_hidden(factor_values(loadings, equations, design.windows[0]))
        knowledge = knowledge.with_hidden(found.shape[1])
        redesign = functools.partial(less_common_noise, whole, loadings, np.sqrt([eq.variance for eq in equations]))
        # The search begins afresh, or terms that only predict the factors would keep each other in every equation.
        start = first_equations(whole, knowledge, memory)
        design = redesign(start)
        equations = [equation.refit(design) for equation in start]
    design, equations = search(design, knowledge, equations, memory, redesign)
    knowledge, equations = with_varying_terms(design, knowledge, equations, memory)
    same = same_step(design, equations[:size], knowledge)
    if same.oriented.any():
        knowledge = dataclasses.replace(
            knowledge, instant=knowledge.instant | np.pad(same.oriented, (0, design.size - size))
        )
        for effect in np.flatnonzero(same.oriented.any(axis=1)).tolist():
            terms = [
                *(linear(cause, 0) for cause in np.flatnonzero(same.oriented[effect]).tolist()),
                *equations[effect].terms,
            ]
            equations[effect] = equations[effect].refit(design, list(dict.fromkeys(terms)))
        knowledge, equations = with_varying_terms(
            design, knowledge, search(design, knowledge, equations, memory)[1], memory
        )
    return Account(design, knowledge, equations, same, max(memory, memory_of(equations)), loadings)


def may_be_a_flow(rival: Account) -> bool:
    """A map misses a flow only by the paths within a row, and those show as correlated or as vanishing noise."""
    size, design = len(rival.loadings), rival.design
    now, before = design.windows[0][:2, :size] * (design.usable[:size] >= 1)
    shows = (rival.same.dependence > 0).any() or rival.loadings.size or rival.is_exact
    resolved = ((now * before).sum(axis=1) > RESOLVED * (now**2).sum(axis=1)).all()
    resolved &= (design.distinct > FEWEST_VALUES).all()
    return bool(shows and resolved and rival.knowledge.driven.all() and not rival.knowledge.required_lags)


def as_a_flow(design: Design, knowledge: Knowledge, rival: Account) -> Account:
    # The rival's errors leave its prediction from the past alone, once its links within the row are undone.
    size = design.size
    resolved = lambda effect, term: effect < size and depth(term) == 1 and all(at.variable < size for at in term)
    knowledge = dataclasses.replace(knowledge, varying=frozenset(at for at in rival.knowledge.varying if resolved(*at)))
    terms = [[term for term in eq.terms if term[0].lag] + knowledge.kept(eq.effect) for eq in rival.equations[:size]]
    raw = dataclasses.replace(rival.design, targets=rival.design.windows[0][0])
    usable = [eq.noise._replace(precision=1.0 * (design.usable[eq.effect] >= 1)) for eq in rival.equations[:size]]
    errors = [Equation.fit(raw, at, list(dict.fromkeys(terms[at])), usable[at]).errors for at in range(size)]
    flow, equations = fit_flow(design, knowledge, design.targets - np.array(errors))
    same = same_step(flow, equations, knowledge, links=False)
    return Account(flow, knowledge, equations, same, 1, np.zeros((size, 0)))
