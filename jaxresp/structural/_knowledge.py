"""What is known of the links before the fit."""

import dataclasses
import functools

import numpy as np

from ._terms import Term, depth, linear, prior

# Each variable is expected to have about this many causes, and no pair is more likely to be linked than not.
CAUSES = 1.5
# Twice the logarithm of the Occam factor of a typical coefficient.
OCCAM = 4.0
LINK_COST = 0.15
INPUT_LAGS = 3  # an input's own equation serves only to bridge its gaps
# In deviance. Feedback that is faster than the rows often passes for a link within the row and a lagged one back.
LOOP = 10.0


@dataclasses.dataclass(frozen=True, eq=False)
class Knowledge:
    """Matrices are `[effect, cause]` over variables, and triples are `(effect, cause, lag in rows)`."""

    node: np.ndarray  # [variable]: its node in the graph. Hidden variables have -1.
    driven: np.ndarray  # [variable]: False for the inputs
    possible: np.ndarray
    required: np.ndarray
    instant: np.ndarray  # the links that may act within a row. They form no cycle.
    required_lags: frozenset[tuple[int, int, int]] = frozenset()
    forbidden_lags: frozenset[tuple[int, int, int]] = frozenset()
    # The deviance that each further row of memory costs, for the rows that it loses at the starts of runs
    memory_cost: float = 0.0
    varying: frozenset[tuple[int, Term]] = frozenset()  # with their effects, the terms found to vary with the context

    @functools.cached_property
    def free(self) -> np.ndarray:
        """The causes that need no link: those in the effect's own node, and hidden ones."""
        return (self.node[:, None] == self.node) | (self.node < 0) & self.driven[:, None]

    @property
    def link_probability(self) -> float:
        return min(CAUSES / max(self.node.max(), 1), 0.4)

    def allowed(self, lags: int) -> np.ndarray:
        """`[lag, effect, cause]`, from lag 0."""
        allowed = np.stack([self.instant, *[self.possible | self.free] * lags])
        allowed[INPUT_LAGS + 1 :, ~self.driven] = False
        for effect, cause, lag in self.forbidden_lags:
            allowed[lag : lag + 1, effect, cause] = False
        return allowed

    def kept(self, effect: int) -> list[Term]:
        """The terms that stay whatever they explain: its own last value, what was required, and what varies."""
        lags = {(cause, lag) for at, cause, lag in self.required_lags if at == effect}
        named = {cause for cause, _ in lags}
        lags |= {(cause, 1) for cause in np.flatnonzero(self.required[effect]).tolist() if cause not in named}
        required = [linear(*at) for at in sorted(lags) if (effect, *at) not in self.forbidden_lags]
        return [linear(effect, 1), *required, *sorted(term for at, term in self.varying if at == effect)]

    def penalties(self, effect: int, terms: list[Term], parents: np.ndarray) -> np.ndarray:
        """`[term]`, in deviance: minus twice the log prior. A link is paid for unless it is from one of `parents`."""
        new = (~(self.free[effect] | parents)).tolist()
        links = np.array([len({factor.variable for factor in term if new[factor.variable]}) for term in terms])
        memory = np.array([self.cost_of_memory(effect, term, 1) for term in terms]) if self.memory_cost > 1 else 0
        return OCCAM - 2 * np.log([prior(term) for term in terms]) - 2 * np.log(self.link_probability) * links + memory

    def cost_of_memory(self, effect: int, term: Term, memory: int) -> float:
        """In deviance. A link is worth more lost rows than a variable's own past is."""
        return (
            self.memory_cost * max(depth(term) - memory, 0) * (1 if self.free[effect, term[0].variable] else LINK_COST)
        )

    def with_hidden(self, count: int) -> "Knowledge":
        padded = {name: np.pad(getattr(self, name), (0, count)) for name in ("possible", "required", "instant")}
        node, driven = np.append(self.node, np.full(count, -1)), np.append(self.driven, np.ones(count, bool))
        return dataclasses.replace(self, node=node, driven=driven, **padded)
