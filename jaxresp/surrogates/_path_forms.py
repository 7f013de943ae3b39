"""The forms of a flow's equations that its record supports, and draws that span them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import arguments
from ..findings import Finding
from ..fitting import Dictionary, whitened
from ..series import Series, window_rows
from ..symbolic._operators import Grammar
from ._path_prior import system_penalty
from ._path_search import RIVAL, PathSearch, Ranked
from ._path_terms import as_trees, common_terms, monomials
from ._paths import Paths, System
from ._problem import FieldProblem
from ._sensor_noise import NOISE_FREE
from ._symbolic_constants import Frame, centres_of, curved_draws

# Beyond these sizes the weak form is left to itself: it is then accurate, and far cheaper.
MOST_ROWS, MOST_VARIABLES = 12_000, 6
# Forms are sought on so many rows, and the best few are then fitted to all.
SEARCH_ROWS = 1200
MOST_FORMS = 6
# Noise in the dynamics up to this share of the sensors' variance passes for a fault of the equations. From the second
# share on, no search for better ones is made.
SLIGHT_SLACK, HOPELESS_SLACK = 1e-3, 1.0
# The nats that a term of a map costs.
MAP_TERM = 5.0
KIND_BUDGET = 6e5
# The probability of other forms from which a reader is told of them.
DOUBTFUL = 0.2


def suits_shooting(series: Series, problem: FieldProblem, rows: float = MOST_ROWS) -> bool:
    plain = not problem.record.inputs and not series.regressors.shape[1] and len(series.names) <= MOST_VARIABLES
    return plain and len(series) <= rows and len(window_rows(series, 4)) >= 20


def likelier_as_flow(
    series: Series,
    problem: FieldProblem,
    rough: tuple[Dictionary, np.ndarray],
    map_variances: np.ndarray,
    map_terms: int,
    curved: bool,
) -> bool:
    """Whether a flow with measurement noise alone has a higher penalised likelihood than a map, or than any SDE.

    Args:
        rough: The polynomial terms and the weights of a first guess of the flow.
        map_variances: `[variable]`, of the map's residuals.
        curved: Whether the flow may have other terms than polynomials.
    """
    scaling = problem.record.scaling
    paths = Paths.of(series, scaling, Frame.of(problem, centres_of(scaling, "flow")), SEARCH_ROWS)
    size = len(series.names)
    search = PathSearch(
        paths,
        common_terms(paths.arguments(paths.guess), Grammar.of(None)) if curved else monomials(size),
        budget=KIND_BUDGET,
    )
    search.offer([as_trees(*rough, paths.frame)])
    # On many rows the first guess is good enough to show strong noise in the dynamics, and nothing need be sought.
    if len(series) > SEARCH_ROWS and search.ranking and not curved:
        first = paths.refitted(search.ranking[0].fit)
        if first.slack >= HOPELESS_SLACK / 10 and (first.mean_variance > (30 * NOISE_FREE) ** 2).all():
            return False
    search.begin()
    for last in (False, True):
        if not search.ranking:
            break
        paths = search.paths.refitted(search.ranking[0].fit)
        if not (fit := paths.fit(search.ranking[0].fit.trees)):
            break
        length = fit.misfit * paths.lasting + system_penalty(fit.trees, paths)
        beats_map = length < paths.count * np.log(map_variances + 1e-30).mean() / 2 + MAP_TERM * (map_terms + size)
        close = (paths.noise(fit) < 30 * NOISE_FREE).all()
        if beats_map and (paths.slack <= SLIGHT_SLACK or close):
            return True
        if last or (paths.slack >= HOPELESS_SLACK and not close):
            break
        search.refine()
    return False


class Forms(NamedTuple):
    """Systems that fit about equally well, the best first."""

    paths: Paths
    rivals: list[Ranked]

    @classmethod
    def of(cls, search: PathSearch, whole: Paths, seeds: Sequence[System]) -> "Forms":
        """The result of a search. If that saw only some rows, its leaders and the seeds are fitted to the `whole`."""
        if len(whole.values) > len(search.paths.values) and (first := whole.fit(search.ranking[0].fit.trees)):
            rivals = sum(own.length < search.ranking[0].length + RIVAL for own in search.ranking[:MOST_FORMS])
            search.move_to(whole.refitted(first, search.paths.slack), seeds, rivals)
        ranking = search.ranking[:MOST_FORMS]
        return cls(search.paths, [own for own in ranking if own.length < ranking[0].length + RIVAL])

    @property
    def best(self) -> System:
        return self.rivals[0].fit.trees

    @property
    def odds(self) -> np.ndarray:
        """`[form]`: posterior probabilities."""
        odds = np.exp([self.rivals[0].length - own.length for own in self.rivals])
        return odds / odds.sum()

    def draws(self, count: int, generator: np.random.Generator) -> list[np.ndarray]:
        """For each form, its share of `count` draws `[draw, constant]`, from the Laplace approximation."""
        shares = np.diff(np.round(np.append(0, self.odds.cumsum()) * count)).astype(int)
        return [self._drawn(own, share, generator) for own, share in zip(self.rivals, shares, strict=True)]

    def _drawn(self, own: Ranked, count: int, generator: np.random.Generator) -> np.ndarray:
        paths, (trees, shot, *_) = self.paths, own.fit
        spectrum, axes = whitened(shot.gram)
        variances = paths.scale(shot.floor) * paths.lasting / (spectrum + 1e-10)
        steps = np.vstack([0 * spectrum, generator.standard_normal((count, len(spectrum))) * variances**0.5]) @ axes.T
        inputs = np.array(paths.arguments(own.fit.path[:: 1 + len(paths.values) // 256]))
        parts = np.split(steps, np.cumsum([len(tree.constants) for tree in trees])[:-1], axis=1)
        with np.errstate(all="ignore"):
            return np.hstack([curved_draws(tree, part, inputs) for tree, part in zip(trees, parts, strict=True)])[1:]


def several_forms(names: Sequence[str], differs: np.ndarray, odds: np.ndarray | None = None) -> tuple[Finding, ...]:
    """A finding, if other forms are likely enough. `differs[form, variable]` says where each is not the best."""
    doubtful = [name for name, share in zip(names, np.average(differs, 0, odds), strict=True) if share > DOUBTFUL]
    if not doubtful:
        return ()
    text = (
        f"Several forms of the equations of {arguments.listed(doubtful)} fit the record about equally well, and the "
        "bands span them. They may differ away from its path: a run from another start would tell them apart."
    )
    return (Finding("several_forms", text, doubtful),)
