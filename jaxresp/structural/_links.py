"""What the posterior says of each ordered pair of nodes."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ..fitting import ridge
from ._accounts import Account
from ._averaging import absence, confounded
from ._posterior import Posterior, odds_of_a_link
from ._search import Scores
from ._slopes import Slopes
from ._terms import linear

# Absent links are simulated this often. Half get one z statistic that is uniform up to this, to reach the tail.
SIMULATED, FARTHEST_Z = 3000, 9.0
# A link has a sign if its mean slope is at least this share of its typical slope.
SIGNED = 0.4
REQUIRED = 0.1  # a required lag is the link's delay, unless another's slope is larger by this
# The marginal link of a list is about this many times as likely to be false as its average one (Efron 2007).
LOCAL_FDR = 4


class Evidence(NamedTuple):
    """Matrices `[effect, cause]` over nodes."""

    odds: np.ndarray  # the posterior log-odds of a link
    p_value: np.ndarray
    probable: np.ndarray  # whether its local false discovery rate is low enough to report it


class Links(NamedTuple):
    """Matrices `[effect, cause]` over nodes."""

    evidence: Evidence
    undirected: np.ndarray
    confounded: np.ndarray
    delay: np.ndarray  # in rows
    size: np.ndarray  # in standard units
    sign: np.ndarray
    strength: np.ndarray
    variables: np.ndarray  # [2, effect, cause]: the pair of variables that `size` is of


def between_nodes(values: np.ndarray, node: np.ndarray) -> np.ndarray:
    """`[2, effect, cause]`: for each pair of nodes, the pair of their variables with the largest of `values`."""
    size, pair = node.max() + 1, (node[:, None] * (node.max() + 1) + node).ravel()
    order = np.lexsort([values.ravel(), pair])
    return np.array(np.divmod(order[np.searchsorted(pair[order], np.arange(size**2), "right") - 1], len(node))).reshape(
        2, size, size
    )


def evidence(account: Account, posterior: Posterior, scores: Scores, fdr: float) -> Evidence:
    """The log-odds of each link, lagged or within a row, and its p-value: how often chance gives such odds."""
    same, node = account.same, account.knowledge.node[: len(account.loadings)]
    crowd = np.log(np.outer(*[np.bincount(node)] * 2))
    within = same.odds[*between_nodes(same.odds, node)] - crowd
    odds = np.logaddexp.reduce([posterior.links, within, posterior.links + within])
    absent = absence(account.rivals, len(node))
    doubt = lambda odds: np.minimum(odds, -logit(absent[*between_nodes(-absent, node)]))
    # Between variables that no direction tells apart, the test is of their dependence.
    either = np.where(_undirected(account, posterior), same.dependence - np.log(3), -np.inf)
    odds, tested = doubt(odds), doubt(np.maximum(odds, either[*between_nodes(either, node)] - crowd))
    p_value = _p_values(tested, posterior, scores, same.prior_odds * (not account.is_flow))
    return Evidence(odds, p_value, expit(-tested) < LOCAL_FDR * fdr)


def _undirected(account: Account, posterior: Posterior) -> np.ndarray:
    """Where a pair has a lagged link, that accounts for a dependence within the row."""
    node = account.knowledge.node[: len(account.loadings)]
    lagged = posterior.links[np.ix_(node, node)] > 0
    return account.same.undirected & ~lagged & ~lagged.T


def _p_values(odds: np.ndarray, posterior: Posterior, scores: Scores, same_step: float) -> np.ndarray:
    """By importance sampling of links whose z statistics are independent and normal."""
    weights = np.append(posterior.weights * [lag > 0 for _, lag in scores.kinds], 0)
    chances = np.append(weights[:-1], same_step / posterior.link_probability)
    chances /= chances.sum()
    generator, half = np.random.default_rng(0), SIMULATED // 2
    z, spread = generator.standard_normal((SIMULATED, len(weights))), (np.arange(half) + 0.5) / half
    z[np.arange(half), np.searchsorted(chances.cumsum(), spread * half * 0.618034 % 1).clip(max=len(weights) - 1)] = (
        FARTHEST_Z * spread
    )
    likelihood = 1 / (1 + np.sqrt(np.pi / 2) / FARTHEST_Z * np.exp(z**2 / 2) @ chances)
    factors = np.exp(posterior.typical.evidence(z))
    lagged = odds_of_a_link(
        np.log1p(weights * (factors - 1)).sum(axis=1), np.log1p(-weights).sum(), posterior.link_probability
    )
    null = np.log(np.exp(lagged) + same_step * factors[:, -1] * (1 + np.exp(lagged)))
    order = np.argsort(-null)
    tail = np.log(likelihood[order].cumsum() / likelihood.sum())[half // 8 :][::-1]
    null = null[order][half // 8 :][::-1]
    return np.exp(np.interp(odds, null, tail, left=0) - (odds - null[-1]).clip(0))


def links_of(account: Account, posterior: Posterior, evidence: Evidence, slopes: Slopes) -> Links:
    same, size, odds = account.same, len(account.loadings), evidence.odds
    node, each = account.knowledge.node[:size], np.arange(size)
    mean, typical = (
        part.reshape(len(part), -1, len(part)).swapaxes(0, 1)[:, :size, :size] for part in (slopes.mean, slopes.typical)
    )
    # A term that only takes back what an earlier one brought, as when a pulse passes through, is not the delay.
    carried, memory = 0 * mean[0], mean[1, each, each, None]
    weight = np.array(
        [
            np.minimum(now, np.abs(carried := memory * carried + new) + now - np.abs(new))
            for new, now in zip(mean, typical, strict=True)
        ]
    )
    weight[1] += 1e-300
    for effect, cause, lag in account.knowledge.required_lags:
        weight[lag, effect, cause] += REQUIRED
    delay = weight.argmax(axis=0)
    mean, typical = (np.take_along_axis(part, delay[None], 0)[0] for part in (mean, typical))
    sizes = np.sqrt([equation.variance for equation in account.equations[:size]])
    lagged = expit(posterior.links)[np.ix_(node, node)] > 0.5
    undirected = _undirected(account, posterior)
    instant = undirected | (same.odds > posterior.links[np.ix_(node, node)]) & ~same.oriented & ~lagged
    mean = np.where(undirected, same.correlation * sizes[:, None] / sizes, np.where(instant, 0, mean))
    sign = np.sign(mean) * (undirected | (np.abs(mean) >= SIGNED * typical))
    strength = np.where(undirected, 1 / (1 - same.correlation**2).clip(1e-9), _strengths(account, posterior))
    shared = np.abs(account.loadings @ account.loadings.T) > (
        0 if account.inferred else 3 / np.sqrt(account.equations[0].noise.rows)
    )
    unlinked = same.confounded | shared | confounded(account.rivals, size)
    best = between_nodes(np.where(undirected, np.abs(mean), typical), node)
    anywhere = lambda marked: marked[*between_nodes(marked, node)] & ~np.eye(len(odds), dtype=bool)
    delay, mean, sign, strength = (part[*best] for part in (np.where(instant, 0, delay), mean, sign, strength))
    return Links(evidence, undirected[*best], anywhere(unlinked), delay, mean, sign, strength, best)


def _strengths(account: Account, posterior: Posterior) -> np.ndarray:
    """`[effect, cause]` over variables: the error without the cause's node, over that with it.

    Without it, the effect's own past and the other terms are fitted afresh. For an unlikely link, the ratio is that
    of its best single term.
    """
    size, design, node = len(account.loadings), account.design, account.knowledge.node
    ratios = np.ones((size, design.size))
    candidates = posterior.candidates
    for block, span in zip(candidates.blocks, candidates.spans, strict=True):
        for at, z in enumerate(block.z, span.start):
            effect = candidates.effects[at]
            for factor in candidates.terms[at] if effect < size else ():
                ratios[effect, factor.variable] = max(
                    ratios[effect, factor.variable], 1 + z**2 / account.equations[effect].evidence
                )
    for equation in account.equations[:size]:
        effect, parents = equation.effect, equation.parents(design.size) & ~account.knowledge.free[equation.effect]
        if not parents.any():
            continue
        terms = list(
            dict.fromkeys(
                [*equation.terms, *(linear(effect, lag) for lag in range(1, min(design.reach, account.memory + 2) + 1))]
            )
        )
        sums = equation.sums(design, terms)[0]
        error = lambda kept, sums=sums: sums[-1, -1] - sums[-1, kept] @ ridge(sums[np.ix_(kept, kept)], sums[kept, -1])
        for cause in np.unique(node[parents]):
            others = [at for at, term in enumerate(terms) if all(node[factor.variable] != cause for factor in term)]
            ratios[effect, node == cause] = max(error(others) / max(error(list(range(len(terms)))), 1e-300), 1)
    return ratios[:, :size]
