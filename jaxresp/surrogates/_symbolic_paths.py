"""`Symbolic`'s search of a flow: genetic programming proposes, and the simulated paths decide."""

import dataclasses
import functools
import math
import time

import numpy as np

from ..symbolic import Front
from ..symbolic._edits import allowed
from ..symbolic._tree import SUM, Node, shape_of, terms_of, variables_of
from ._path_forms import SEARCH_ROWS, SLIGHT_SLACK, Forms
from ._path_search import PathSearch, changed
from ._path_terms import common_terms
from ._paths import Paths
from ._sensor_noise import noise_free
from ._symbolic_search import FieldSearch

# The generations for each variable, once the paths leave nothing but noise.
BRIEF = 12
# Of each front, so many expressions about its best are simulated.
NEAREST = 6


def search_flow(search: FieldSearch) -> tuple[Forms, dict[str, Front]] | None:
    """The best forms and each variable's front, or None if no system could be simulated."""
    settings, series, scaling = search.settings, search.series, search.problem.record.scaling
    share = lambda part: time.perf_counter() + part * (settings.deadline - time.perf_counter())

    def admits(at: int, tree: Node) -> bool:
        within = tree.size <= (settings.largest or math.inf) and set(variables_of(tree)) <= set(search.columns[at])
        return within and allowed(tree, settings.grammar)

    paths = Paths.of(series, scaling, search.frame, SEARCH_ROWS)
    terms = common_terms(paths.arguments(paths.guess), settings.grammar)
    shooting = PathSearch(paths, terms, functools.cache(admits), share(0.4))
    seeds = [tuple(search.inward(at, search.polynomial(at)) for at in search.driven)]
    shooting.begin(seeds)
    shooting.refine(seeds)
    if not shooting.ranking:
        return None
    # A system that leaves more than noise is a patchwork, from which evolution would do worse than from the pilot.
    known = shooting.ranking[0].fit.trees if _explained(shooting) else ()
    generations = min(settings.generations, BRIEF if known else math.inf)
    search.settings = settings._replace(deadline=share(0.7), generations=generations)
    trees, fronts = search.run(known)

    shooting.deadline, before = settings.deadline, shooting.ranking[0]
    shooting.offer([tuple(trees)])
    for at, front in enumerate(fronts.values()):
        nearest = sorted(range(len(front)), key=lambda place: abs(place - front.chosen))[:NEAREST]
        shooting.offer(changed(shooting.ranking[0].fit.trees, at, search.inward(at, front[k].tree)) for k in nearest)
    if shooting.ranking[0] is not before or not _explained(shooting):
        shooting.terms += [term for tree in trees for _, term in terms_of(tree)]  # each may serve other equations too
        shooting.refine([tuple(trees)], rounds=1)
    explained = _explained(shooting)
    forms = Forms.of(shooting, Paths.of(series, scaling, search.frame, len(series)), [*seeds, tuple(trees)])
    for (name, front), (at, tree) in zip(fronts.items(), enumerate(forms.best), strict=True):
        stopped = "noise" if explained and front.stopped != "exact" else front.stopped
        fronts[name] = dataclasses.replace(search.with_best(at, front, tree), stopped=stopped)
    return forms, fronts


def spanning(forms: Forms, count: int, generator: np.random.Generator) -> tuple[tuple[Node, ...], np.ndarray]:
    """For each variable the sum of all its forms' terms, and their constants `[1 + draw, constant]`.

    In the estimate and in each draw, the terms of the other forms have weights of zero.
    """
    drawn = [forms.rivals[0].fit.shot.parameters[None], *forms.draws(count, generator)]
    systems = [own.fit.trees for own in [forms.rivals[0], *forms.rivals]]
    ends, shapes, tables = np.cumsum([len(own) for own in drawn]), [], []
    for at in range(len(systems[0])):
        columns: dict[tuple[str, int], tuple[Node, np.ndarray]] = {}  # a term, with its weight and its constants
        for system, constants, end in zip(systems, drawn, ends, strict=True):
            terms, start = [term for _, term in terms_of(system[at])], sum(len(own.constants) for own in system[:at])
            inner = start + len(terms)
            for place, term in enumerate(terms if len(constants) else []):
                blank = np.tile([0.0, *term.constants], (ends[-1], 1))
                name = term.key, sum(own.key == term.key for own in terms[:place])
                own = [start + place, *range(inner, inner := inner + len(term.constants))]
                columns.setdefault(name, (term, blank))[1][end - len(constants) : end] = constants[:, own]
        terms, parts = zip(*columns.values(), strict=True)
        shapes.append(shape_of(Node(SUM, None, (0.1,) * len(terms), terms)))
        tables += [*(part[:, :1] for part in parts), *(part[:, 1:] for part in parts)]
    return tuple(shapes), np.hstack(tables)


def _explained(shooting: PathSearch) -> bool:
    """Whether the best system leaves nothing, or only measurement noise that is white."""
    paths = shooting.paths
    return bool(noise_free(paths.noise(shooting.ranking[0].fit)).all()) or (
        paths.slack <= SLIGHT_SLACK and paths.lasting < 2
    )
