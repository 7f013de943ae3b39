"""Which coefficients vary with the season or the regime (a varying-coefficient model, Hastie and Tibshirani 1993)."""

import dataclasses

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from ..fitting import partial_out, ridge
from ._design import Design
from ._inference import SCALE_WEIGHTS, SCALES
from ._knowledge import Knowledge
from ._search import FRONTIER, Equation, memory_of, score_rows, search
from ._terms import LINEAR, Term, lag_weight, linear, varied, varies

# If anything varies, each of these shares of the terms is as likely to as another. The prior odds that anything does:
SHARES, PRIOR_ODDS = np.array([0.01, 0.03, 0.1, 0.3]), 0.2
# A term whose mean is zero is this much less likely to vary, and each further harmonic is this much less likely.
NO_MEAN, HARMONIC = 0.3, 0.3
ROUNDS, SCREENED = 3, 3


def with_varying_terms(
    design: Design, knowledge: Knowledge, equations: list[Equation], memory: int
) -> tuple[Knowledge, list[Equation]]:
    """In each round, every equation takes its most probable varying term, if that is more probable than not."""
    taken: list[tuple[float, float]] = []
    for _ in range(ROUNDS if design.context else 0):
        options = [_options(design, knowledge, equation, max(memory, memory_of(equations))) for equation in equations]
        weighed = [*taken, *(option for own in options for option in own.values())]
        evidence, weights = np.array(weighed).T
        odds = logit(SHARES[:, None] * weights)
        shares = (np.logaddexp(0, odds + evidence) - np.logaddexp(0, odds)).sum(axis=1)
        if logsumexp(shares, b=PRIOR_ODDS / len(SHARES)) < 0:
            break
        probability = lambda option, shares=shares: softmax(shares) @ expit(logit(SHARES * option[1]) + option[0])
        equations, new = list(equations), set()
        for effect, own in enumerate(options):
            terms = max(own, key=lambda terms, own=own: own[terms][0] + np.log(own[terms][1]), default=())
            if terms and probability(own[terms]) > 0.5:
                taken.append(own[terms])
                new |= {(effect, term) for term in terms}
                equations[effect] = equations[effect].refit(design, [*equations[effect].terms, *terms])
        if not new:
            break
        knowledge = dataclasses.replace(knowledge, varying=knowledge.varying | new)
        equations = search(design, knowledge, equations, memory)[1]
    return knowledge, equations


def _options(
    design: Design, knowledge: Knowledge, equation: Equation, memory: int
) -> dict[tuple[Term, ...], tuple[float, float]]:
    """For each term that might vary, the terms that would let it, their log Bayes factor and their prior weight."""
    assert design.context is not None
    if not knowledge.driven[equation.effect]:
        return {}
    sizes, present = design.context.groups, equation.parents(design.size) | knowledge.free[equation.effect]
    weights = {term: 1.0 for term in equation.terms if not varies(term)}
    for term in _screened(design, knowledge, equation, memory):
        cause, lag = term[0][:2]
        weights.setdefault(term, NO_MEAN * lag_weight(lag) * (1 if present[cause] else knowledge.link_probability))
    groups = {term: own for term in weights if (own := varied(term, sizes[-1]))[0] not in equation.terms}
    terms, active = [*equation.terms, *(term for own in groups.values() for term in own)], len(equation.terms)
    sums = partial_out(equation.sums(design, terms)[0], active)[0]
    variances = equation.inflation(design, terms)[active:] * equation.variance * equation.noise.rows / equation.evidence
    scores, priors, options = sums[-1, :-1] / np.sqrt(variances), HARMONIC ** np.arange(len(sizes)), {}
    for at, (term, own) in enumerate(groups.items()):
        parts = [slice(at * sizes[-1], at * sizes[-1] + size) for size in sizes]
        statistics = np.array([scores[part] @ ridge(sums[part, part], scores[part], 1e-6) for part in parts])
        # Zellner's g-prior, with the slab's scales for g.
        g, chances = SCALES[:, None] ** 2, SCALE_WEIGHTS[: len(SCALES), None] * priors
        evidence = logsumexp((statistics * g / (1 + g) - np.log1p(g) * sizes) / 2, axis=0, b=chances / chances.sum())
        options[tuple(own[: sizes[np.argmax(evidence)]])] = (logsumexp(evidence), weights[term])
    return options


def _screened(design: Design, knowledge: Knowledge, equation: Equation, memory: int) -> list[Term]:
    """The lagged values whose products with the first functions of the context have the largest score tests."""
    assert design.context is not None
    allowed = knowledge.allowed(min(memory + FRONTIER, design.reach))[:, equation.effect]
    pulls = score_rows(design, equation)[1] * design.functions[: design.context.groups[0]]
    merit = np.zeros(allowed.shape)
    for lag in np.flatnonzero(allowed.any(axis=1)).tolist():
        block = design.block(LINEAR, lag)
        merit[lag] = ((pulls @ block.T) ** 2 / (pulls**2 @ block.T**2 + 1e-300)).sum(axis=0) * allowed[lag]
    lags, causes = np.unravel_index(np.argsort(-merit, axis=None)[: min(SCREENED, allowed.sum())], merit.shape)
    return list(map(linear, causes, lags))
