"""`SINDy`'s last step for a flow that was measured with noise: its terms are chosen and fitted again by shooting."""

import numpy as np

from ..fitting import Dictionary
from ..series import Series
from ..symbolic._tree import terms_of
from ._path_forms import SEARCH_ROWS, Forms, suits_shooting
from ._path_search import PathSearch
from ._path_terms import as_trees, dictionary_terms, usual_degree
from ._paths import Paths
from ._problem import FieldProblem
from ._sensor_noise import NOISE_FREE
from ._symbolic_constants import Frame, centres_of

MOST_TERMS = 150
# With more noise in the dynamics than this share of the sensors', the dictionary lacks the true terms.
MOST_SLACK = 1e-2


def refitted_by_shooting(
    series: Series,
    problem: FieldProblem,
    dictionary: Dictionary,
    weights: np.ndarray,
    degree: int | None,
    generator: np.random.Generator,
) -> tuple[Dictionary, np.ndarray]:
    """The terms and their `weights[1 + draw, variable, term]`. They are those given, if shooting cannot help."""
    size, scaling = len(series.names), problem.record.scaling
    if not suits_shooting(series, problem) or len(dictionary) > MOST_TERMS:
        return dictionary, weights
    wider = dictionary + Dictionary.polynomial(size, degree or usual_degree(size))
    frame, extra = Frame.of(problem, centres_of(scaling, "flow")), [t for t in wider.terms if not isinstance(t, tuple)]
    paths = Paths.of(series, scaling, frame, SEARCH_ROWS, extra)
    if paths.mean_variance.max() < (10 * NOISE_FREE) ** 2:
        return dictionary, weights
    terms, basis = dictionary_terms(wider, frame)
    seeds = [as_trees(wider, np.pad(weights[0], [(0, 0), (0, len(wider) - len(dictionary))]), frame)]
    search = PathSearch(paths, terms)
    search.begin(seeds)
    search.refine(seeds)
    if not search.ranking or search.paths.slack > MOST_SLACK:
        return dictionary, weights
    forms = Forms.of(search, Paths.of(series, scaling, frame, len(series), extra), seeds)
    draws, found = forms.draws(len(weights) - 1, generator), []
    estimate = forms.rivals[0].fit.shot.parameters[None]
    for own, constants in zip([forms.rivals[0], *forms.rivals], [estimate, *draws], strict=True):
        places = [(at, terms.index(term)) for at, tree in enumerate(own.fit.trees) for _, term in terms_of(tree)]
        found.append(table := np.zeros((len(constants), size, len(terms))))
        table[:, *zip(*places, strict=True)] = constants
    return wider, np.concatenate(found) @ basis.T
