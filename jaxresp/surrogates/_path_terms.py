"""The terms that a search for a flow's equations tries without being led to them."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ..fitting import Dictionary
from ..symbolic._edits import allowed
from ..symbolic._operators import COS, EXP, LOG, SIN, TANH, Grammar
from ..symbolic._tree import ONE, Node, add, call, multiply, variable
from ._symbolic_constants import Frame

MOST_MONOMIALS, MOST_TERMS = 60, 250


def monomial(term: Sequence[int]) -> Node:
    return multiply([(1.0, variable(at)) for at in term])


def usual_degree(size: int) -> int:
    """The highest degree, from 2 to 5, that keeps the monomials few."""
    return max(own for own in range(2, 6) if own == 2 or Dictionary.polynomial_length(size, own) <= MOST_MONOMIALS)


def monomials(size: int) -> list[Node]:
    return [monomial(term) for term in Dictionary.polynomial(size, usual_degree(size)).terms if isinstance(term, tuple)]


def dictionary_terms(dictionary: Dictionary, frame: Frame) -> tuple[list[Node], np.ndarray]:
    """A tree for each term, and `[term, tree]`: each tree as a sum of the dictionary's terms in standard units.

    A term that is no monomial is a further variable of the trees.
    """
    extra, size = [term for term in dictionary.terms if not isinstance(term, tuple)], len(frame.shifts)
    trees = [monomial(own) if isinstance(own, tuple) else variable(size + extra.index(own)) for own in dictionary.terms]
    stretches = [np.prod(frame.stretches[list(own)]) if isinstance(own, tuple) else 1.0 for own in dictionary.terms]
    return trees, dictionary.shifted(frame.shifts / frame.stretches) * stretches


def as_trees(dictionary: Dictionary, weights: np.ndarray, frame: Frame) -> tuple[Node, ...]:
    """A field with `weights[variable, term]`, in the frame's variables."""
    trees, basis = dictionary_terms(dictionary, frame)
    own = np.linalg.solve(basis, weights.T).T
    sizes = np.abs(own * np.diag(basis))
    own *= sizes > 1e-9 * sizes.max(axis=1, keepdims=True)  # or it is rounding
    return tuple(add(zip(row.tolist(), trees, strict=True)) for row in own)


def common_terms(columns: Sequence[np.ndarray], grammar: Grammar) -> list[Node]:
    """Monomials, the usual curves of each variable, and while they are few, each curve times each variable."""
    variables = [variable(at) for at in range(len(columns))]
    curves = [curve for own in zip(variables, columns, strict=True) for curve in _curves(*own)]
    curves += [call(SIN, add([(1.0, x), (-1.0, y)])) for x, y in itertools.combinations(variables, 2)]
    products = [multiply([(1.0, curve), (1.0, x)]) for curve in curves for x in variables]
    terms = [*monomials(len(columns)), *curves, *products * (len(products) <= MOST_TERMS)]
    return [term for term in dict.fromkeys(terms) if allowed(term, grammar)]


def _curves(x: Node, values: np.ndarray) -> Iterator[Node]:
    """Waves, decays, and the saturations of Michaelis and Menten and of Hill. Their own constants are fitted later."""
    size = float(np.abs(values).max())
    for power, share in itertools.product((1.0, 2.0), (0.06, 0.18, 0.55)):
        if power == 2 or values.min() > -0.1 * size:
            below = add([((share * size) ** power, ONE), (1.0, multiply([(power, x)]))])
            yield from (multiply([(-1.0, below), (above, x)]) for above in np.arange(power + 1).tolist())
    if np.ptp(values) < 100:
        yield from (call(SIN, x), call(COS, x), multiply([(1.0, call(SIN, x)), (1.0, call(COS, x))]))
        yield from (call(TANH, x), call(EXP, add([(-1.0, x)])))
    yield from (call(EXP, add([(rate / size, x)])) for rate in (-3.01, 3.01))
    if values.min() > 0:
        yield from (call(LOG, x), multiply([(-1.0, x)]), multiply([(0.5, x)]))
