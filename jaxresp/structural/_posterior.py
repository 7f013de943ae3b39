"""The posterior of all equations, under a prior that the record itself sets (empirical Bayes).

A pair is linked with one probability. A linked pair has each term with a probability that depends on its shape and
lag. A term's coefficient comes from the slab. All three are learned by expectation maximisation.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ._candidates import Candidates
from ._inference import SCALE_WEIGHTS, Slab, propagate
from ._knowledge import LINK_COST, Knowledge
from ._search import Scores
from ._terms import LINEAR, SHAPES, Term, depth, is_linear, lag_weight, prior, varies

# Terms that stand in for each other would swing in and out together, so the steps shrink.
STEPS = np.geomspace(0.7, 0.12, 20)
# The learned probabilities start from priors that are worth this many links, and the slab this many coefficients.
PRIOR_LINKS, PRIOR_COEFFICIENTS = 2.0, 6.0
REPEATS = 10  # among many weak links the share of linked pairs converges slowly, and its step is cheap
UNLIKELY = 0.002  # a term that is less probable is in no draw
SURELY_CURVED = 0.95
CERTAIN = 50.0  # log-odds


class Posterior(NamedTuple):
    candidates: Candidates
    slab: Slab
    odds: np.ndarray  # [term]: each one's prior log-odds, given the rest of its links
    present: np.ndarray  # [term]: the probability that it is not zero
    links: np.ndarray  # [effect node, cause node]: the posterior log-odds of a lagged link
    link_probability: float
    weights: np.ndarray  # [kind]: the probability of each single factor in a link
    typical: Slab  # of a term in a link

    @classmethod
    def of(cls, candidates: Candidates, scores: Scores, knowledge: Knowledge, memory: int) -> "Posterior":
        pooled = list(zip(candidates.effects.tolist(), candidates.terms, strict=True))
        tree, count = _Hierarchy(pooled, scores, knowledge, memory), len(pooled)
        group = np.array(
            [int(knowledge.free[at, term[0].variable]) if is_linear(term) else 2 + varies(term) for at, term in pooled]
        )
        weights, middle = np.tile(SCALE_WEIGHTS[:, None], 4), np.median(candidates.signal, keepdims=True)
        tree.screened(Slab.of(middle).evidence(scores.z))
        odds = np.concatenate([np.where(block.mode == 0, -3.0, 3.0) for block in candidates.blocks])
        for step in STEPS:
            slab = Slab.of(candidates.signal, weights[:, group])
            evidence, shares = propagate(candidates.blocks, slab, odds, step)
            odds = tree.update(evidence)[:count]
            present = expit(evidence + odds)
            weights = PRIOR_COEFFICIENTS * SCALE_WEIGHTS[:, None] + (shares * present) @ np.eye(4)[group]
            weights /= weights.sum(axis=0)
        for block in candidates.blocks:
            block.cavities()
        links = np.maximum(tree.link_odds(), _first_terms(candidates, slab, present, tree))
        size = knowledge.node.max() + 1
        typical = Slab.of(middle, weights[:, :1])
        return cls(candidates, slab, odds, present, links.reshape(size, size), tree.linked, tree.kind_weights, typical)

    def with_smooth_curves(self) -> "Posterior":
        """No curve is exactly one of the shapes. So where a value surely acts through one, each shape has a part."""
        terms, effects = self.candidates.terms, self.candidates.effects.tolist()
        single = np.array([len(term) == 1 and not varies(term) for term in terms])
        keys = [(at, *term[0][:2]) for at, term in zip(effects, terms, strict=True)]
        places = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        curved = single & np.array([term[0].shape != LINEAR for term in terms])
        sure = single & (np.bincount(places, self.present * curved)[places] > SURELY_CURVED)
        return self._replace(odds=np.where(sure, CERTAIN, self.odds), present=np.where(sure, 1, self.present))

    def draws(self, kept: np.ndarray, count: int, generators: list[np.random.Generator]) -> np.ndarray:
        """`[1 + draw, term]`: the mean and the draws, in standard units, if only the `kept` terms can be present."""
        drawn = np.zeros((1 + count, len(kept)))
        blocks = [
            block.part(kept[span]) for block, span in zip(self.candidates.blocks, self.candidates.spans, strict=True)
        ]
        slab, places = Slab(*(part[:, kept] for part in self.slab)), np.flatnonzero(kept)
        for step in STEPS[4::3]:
            propagate(blocks, slab, self.odds[kept], step)
        for block, generator in zip(blocks, generators, strict=True):
            own, places = np.split(places, [len(block.mode)])
            block.cavities()
            drawn[0, own] = block.mean
            drawn[1:, own] = block.draws(
                Slab(*(part[:, own] for part in self.slab)),
                self.odds[own],
                self.present[own] > UNLIKELY,
                count,
                generator,
            )
        return drawn * self.candidates.errors


class _Hierarchy:
    """Messages between terms and their links. The pooled terms come first, and then the other screened ones."""

    def __init__(self, pooled: list[tuple[int, Term]], scores: Scores, knowledge: Knowledge, memory: int) -> None:
        node, self.expected = knowledge.node, knowledge.link_probability
        size, members = node.max() + 1, np.bincount(node[node >= 0])[node]
        self.pair = np.where(knowledge.free | ~knowledge.possible, -1, node[:, None] * size + node)
        self.share = np.where(self.pair < 0, 1, 1 / np.outer(members, members))
        kinds: dict[tuple[int, ...], int] = {kind: at for at, kind in enumerate(scores.kinds)}
        self.kind_priors = np.array([SHAPES[shape][1] * lag_weight(lag) for shape, lag in scores.kinds])
        beyond = lambda lag: np.exp(-LINK_COST * knowledge.memory_cost * max(lag - memory, 0) / 2) + 1e-100
        self.kind_priors *= [beyond(lag) for _, lag in scores.kinds]
        self.open = (scores.fresh > 0) & (self.pair >= 0)
        kept, rows, entries = {(at, term) for at in range(len(node)) for term in knowledge.kept(at)}, [], []
        for place, (effect, term) in enumerate(pooled):
            pairs = {self.pair[effect, factor.variable] for factor in term} - {-1}
            kind = (term[0].shape, term[0].lag) if len(term) == 1 else (-len(term), depth(term))
            kind = (-1, 0) if varies(term) else kind
            if kind[0] >= 0 and kinds.get(kind, np.inf) < len(self.open):
                self.open[kinds[kind], effect, term[0].variable] = False
            # A link within a row was weighed when it was oriented, so its terms stand alone.
            alone = not pairs or (term[0].lag == 0 and knowledge.driven[term[0].variable])
            entries += [(place, pair) for pair in pairs if not alone]
            weight = (
                prior(term)
                * (np.exp(-knowledge.cost_of_memory(effect, term, memory) / 2) + 1e-100)
                * min(self.share[effect, factor.variable] for factor in term)
            )
            kind = (*kind, alone) if alone else kind
            rows.append((kinds.setdefault(kind, len(kinds)), weight, (effect, term) in kept))
        self.near = np.array([lag <= (memory if shape == LINEAR else 1) for shape, lag in scores.kinds])[:, None, None]
        kind, effect, cause = np.nonzero(self.open & self.near)
        own = np.array(rows).T
        self.kind = np.append(own[0].astype(int), kind)
        self.base = np.append(own[1], self.kind_priors[kind] * self.share[effect, cause])
        self.kept = np.append(own[2] > 0, np.zeros(len(kind), bool))
        term, link = np.array(entries, int).reshape(-1, 2).T
        self.term, self.link = (
            np.append(term, len(pooled) + np.arange(len(kind))),
            np.append(link, self.pair[effect, cause]),
        )
        self.multipliers, self.linked, self.links = np.ones(len(kinds)), self.expected, size * size
        self.possible = np.bincount(self.pair[self.pair >= 0], minlength=self.links) > 0
        self.required = np.bincount(self.pair[knowledge.required], minlength=self.links) > 0
        self.messages = np.full(len(self.term), np.log(self.expected))  # the log probability of each term's link

    def screened(self, evidence: np.ndarray) -> None:
        """Take the log Bayes factors `[kind, effect, cause]`. Those of deep lags are summed once and for all."""
        self.others = evidence[self.open & self.near]
        weights, linked = self.kind_priors[:, None, None] * self.share * (self.open & ~self.near), self.pair >= 0
        parts = np.log1p(weights * np.expm1(evidence.clip(max=CERTAIN))).sum(axis=0), -weights.sum(axis=0)
        self.deep = [np.bincount(self.pair[linked], part[linked], self.links) for part in parts]

    @property
    def weights(self) -> np.ndarray:
        return np.where(self.kept, 0.5, np.minimum(self.base * self.multipliers[self.kind], 0.95))

    @property
    def kind_weights(self) -> np.ndarray:
        return np.minimum(self.kind_priors * self.multipliers[: len(self.kind_priors)], 0.95)

    def update(self, evidence: np.ndarray) -> np.ndarray:
        """From the pooled terms' log Bayes factors to every term's prior log-odds."""
        evidence, weights = np.append(evidence, self.others), self.weights
        gated = lambda: np.log(weights) + np.bincount(self.term, self.messages, len(weights))
        given = gated()[self.term] - self.messages
        absent = np.log1p(-np.exp(given))
        factors = np.logaddexp(absent, given + evidence[self.term])
        self.total = np.bincount(self.link, factors, self.links) + self.deep[0]
        self.empty = np.bincount(self.link, absent, self.links) + self.deep[1]
        link_odds = logit(self.linked) + self.total + CERTAIN * self.required
        self.messages = np.log(expit(link_odds[self.link] - factors) + 1e-300)
        odds = np.where(self.kept, CERTAIN, logit(np.exp(gated()).clip(1e-300)))
        on, free = expit(link_odds), self.possible & ~self.required
        chances = self.base * np.exp(np.bincount(self.term, np.log(on + 1e-300)[self.link], len(weights))) * ~self.kept
        found = np.bincount(self.kind, expit(odds + evidence) * ~self.kept, len(self.multipliers))
        self.multipliers = (found + PRIOR_LINKS) / (np.bincount(self.kind, chances, len(found)) + PRIOR_LINKS)
        for _ in range(REPEATS):
            count = expit(logit(self.linked) + self.total[free]).sum()
            self.linked = (count + PRIOR_LINKS) / (free.sum() + PRIOR_LINKS / self.expected)
        return odds

    def link_odds(self) -> np.ndarray:
        return odds_of_a_link(self.total, self.empty, self.linked)


def odds_of_a_link(total: np.ndarray, empty: np.ndarray, linked: float) -> np.ndarray:
    """The log-odds that a pair has a term, from the log evidence of its being linked, and of its having no term."""
    some = total + np.log(-np.expm1(np.minimum(empty - total, -1e-300)))
    return np.log(linked) + some - np.log(1 - linked + linked * np.exp(empty))


def _first_terms(candidates: Candidates, slab: Slab, present: np.ndarray, tree: _Hierarchy) -> np.ndarray:
    """`[link]`: the log-odds that each term would give a link by itself.

    Terms of one link that stand in for each other, such as neighbouring lags, hide each other's evidence.
    """
    odds, pooled, weights = np.full(tree.links, -np.inf), tree.term < len(present), tree.weights
    loose = np.concatenate([(block.mode != 0) | (block.sites < 10) for block in candidates.blocks])
    live = np.flatnonzero(pooled)[(loose | (present > 0.02))[tree.term[pooled]]]
    spans = candidates.spans
    owner = np.searchsorted([span.stop for span in spans], tree.term[live], "right")
    keys = owner * tree.links + tree.link[live]
    distinct, counts = np.unique(keys, return_counts=True)
    for key in distinct[counts > 1].tolist():
        (block, link), terms = divmod(key, tree.links), tree.term[live[keys == key]]
        own = Slab(*(part[:, terms] for part in slab))
        evidence = own.update(*candidates.blocks[block].jointly(terms - spans[block].start))[0]
        total = tree.empty[link] + np.logaddexp.reduce(np.append(evidence + logit(weights[terms]), 0))
        odds[link] = max(odds[link], odds_of_a_link(total, tree.empty[link], tree.linked))
    return odds
