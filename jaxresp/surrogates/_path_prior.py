"""The prior over the forms of a flow's equations, as the nats that it takes to state them."""

import collections
import functools
import math

from ..symbolic._tree import CALL, PRODUCT, SUM, Node, sites, terms_of, variables_of
from ._paths import Paths, System

# A term costs for being there, for each of its nodes, and for each power above the square.
TERM, SYMBOL, POWER = 0.5, 0.8, 1.2
# Waves and quotients are common in models of motion, and other functions are not.
FUNCTIONS, OTHER_FUNCTION, QUOTIENT = {"sin": 1.5, "cos": 1.5, "exp": 2.5}, 4.0, 1.0
# For a denominator that vanishes at some positive state, as a saturation's never does.
POLE = 4.0
# Two weights of a shared term match if they are within this share, and that saves so many nats.
MATCHING, MATCH = 0.1, 1.5
# For a term that would drain a variable that is always positive, even when none of it is left.
DRAIN = 2.0


def system_penalty(system: System, paths: Paths) -> float:
    """A term that several equations share, as a reaction's rate or a flux is, is spelled out only once."""
    weights, nats = collections.defaultdict(list), 0.0
    for at, tree in enumerate(system):
        for weight, term in terms_of(tree):
            weight, earlier = weight * paths.frame.gains[at], weights[term.key]
            nats += term_penalty(term, paths, bool(earlier))
            nats -= MATCH * any(abs(abs(weight) - own) < MATCHING * own for own in earlier)
            nats += DRAIN * (weight < 0 and paths.positive[at] and at not in variables_of(term))
            earlier.append(abs(weight))
    return nats


def term_penalty(term: Node, paths: Paths, shared: bool) -> float:
    """Its weight costs as in Schwarz's criterion. A constant inside it is known less well, and costs half."""
    constant = math.log(paths.count / paths.lasting / len(paths.frame.gains) + 2) / 2
    return (
        TERM + (min(_spelling(term), SYMBOL) if shared else _spelling(term)) + constant * (1 + len(term.constants) / 2)
    )


@functools.lru_cache(4096)
def _spelling(term: Node) -> float:
    nats = SYMBOL * term.size
    for _, node in sites(term):
        nats += FUNCTIONS.get(node.head.name, OTHER_FUNCTION) if node.kind == CALL else 0
        for power in node.numbers if node.kind == PRODUCT else ():
            nats += POWER * max(abs(power) - 2, 0) + OTHER_FUNCTION * (power % 1 != 0) + QUOTIENT * (power < 0)
        for power, below in node.pairs if node.kind == PRODUCT else ():
            nats += POLE * (power < 0 and below.kind == SUM and min(below.numbers) < 0 < max(below.numbers))
    return nats
