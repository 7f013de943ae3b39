"""One expression search for each variable of a record."""

import functools
import math
import time
from collections.abc import Sequence

import numpy as np

from ..errors import InputError
from ..results import symbols
from ..series import Series
from ..symbolic import Expression, Front
from ..symbolic._edits import expanded
from ..symbolic._evaluator import warm_up
from ..symbolic._problem import RegressionProblem as Regression
from ..symbolic._regression import rejudged, search_front
from ..symbolic._search import Settings
from ..symbolic._tree import SUM, Node, add, constant, is_polynomial, multiply, substitute, variable
from ._design import RESOLUTION
from ._kind import choose_problem, pilot_field
from ._problem import Field, FieldProblem, evaluate
from ._sindy import SINDy
from ._stencils import flow_problem
from ._symbolic_constants import Frame

# Rows of a map are taken to be exact to this share of their spread, as a record in float32 is.
ROUNDING = 1e-6
MOST_POINTS = 20_000
# The seconds below which a search is not worth beginning again.
SHORTEST = 0.4
# In standard units, how far a flow may move within a window that is to count as one point.
REACH = 0.6
# The share of its velocity's variance that a flow may leave unexplained, beyond measurement noise.
SMOOTH = 0.01


class FieldSearch:
    """The searches see the user's own variables, in which laws are short, and the rates in the user's time."""

    def __init__(
        self,
        series: Series,
        problem: FieldProblem,
        parents: np.ndarray,
        settings: Settings,
        generator: np.random.Generator,
    ) -> None:
        self.series, pilot = series, SINDy.rough(problem)
        self.problem, self.pilot, self.settings, self.generator = problem, pilot, settings, generator
        self.polynomials, self.names = pilot.equations(), problem.record.names
        self.frame = Frame.of(problem, np.array(list(self.polynomials.centres.values())))
        self.columns = [np.flatnonzero(np.tile(row, pilot.lags)).tolist() for row in parents]
        self.driven = np.flatnonzero(problem.record.driven).tolist()

    def run(self, known: Sequence[Node] = ()) -> tuple[list[Node], dict[str, Front]]:
        """Each variable's tree, in the frame's variables, and each driven variable's front.

        Args:
            known: Trees like those returned, if there are better ones to begin from than the pilot's.
        """
        warm_up(
            len(self.columns[self.driven[0]]), self.settings.grammar.added
        )  # or it would use up one variable's share
        starts, is_map = {at: [self.polynomial(at)] for at in self.driven}, self.problem.kind == "map"
        starts |= {at: [self.outward(at, tree), *starts[at]] for at, tree in enumerate(known)}
        rough = functools.partial(self.frame.field, known) if known else self.pilot.field
        rough = rough if not known or np.isfinite(self.problem.pairs(rough)[1]).all() else self.pilot.field
        fronts = self._round(_narrowed(self.problem, self.series), rough, starts, 1 if is_map else 0.65)
        doubtful = {at: front for at, front in fronts.items() if self._doubtful(at, front)}
        again = {at: [front.best.tree, *starts[at], *(own.tree for own in front)] for at, front in doubtful.items()}
        field = functools.partial(self.frame.field, self._trees(fronts))
        in_time = time.perf_counter() + SHORTEST * len(again) < self.settings.deadline
        if again and in_time and np.isfinite(self.problem.pairs(field)[1]).all():
            fronts |= self._round(self.problem, field, again, 1)
        return self._trees(fronts), {self.names[at]: front for at, front in fronts.items()}

    def inward(self, at: int, tree: Node) -> Node:
        """A tree of this variable's search, in the frame's variables."""
        # Written out, each term has a constant of its own. A search ties those that happen to be alike.
        if is_polynomial(tree) and _terms_at_most(tree) < 64 and (plain := expanded(tree)).size < 2 * tree.size + 8:
            tree = plain
        stretched = [add([(float(self.frame.units[own]), variable(own))]) for own in self.columns[at]]
        return add([(1 / float(self.frame.gains[at]), substitute(tree, stretched.__getitem__))])

    def outward(self, at: int, tree: Node) -> Node:
        """The inverse of `inward`."""
        shrunk = lambda own: add([(1 / float(self.frame.units[own]), variable(self.columns[at].index(own)))])
        return add([(float(self.frame.gains[at]), substitute(tree, shrunk))])

    def with_best(self, at: int, front: Front, tree: Node) -> Front:
        """The front, with this tree in the frame's variables as its best."""
        weak = self.problem.sample(MOST_POINTS * len(self.problem) // len(self.problem.points))
        rows, tree = self._regression(weak, at, weak.points, weak.targets), self.outward(at, tree)
        with np.errstate(all="ignore"):
            error = float(np.sqrt(np.nanmean(rows._replace(average=weak.average).residuals(tree) ** 2)))
        best = Expression(tree, front.best.names, error)
        return Front.of([best, *front], front.stopped, front.effort, front.findings)

    def finds_a_flow(self) -> bool:
        """Whether expressions explain the velocities where the pilot does not. It gives up at the first that fails."""
        problem, narrow = self.problem, _narrowed(self.problem, self.series)
        bearable = 3 * problem.blur + SMOOTH * np.mean(problem.targets**2, axis=0)
        excess = np.mean(problem.residuals(self.pilot.field) ** 2, axis=0) / bearable
        unexplained = [at for at in np.argsort(-excess).tolist() if excess[at] > 1]
        error = lambda at: self._round(narrow, self.pilot.field, {at: [self.polynomial(at)]}, 0.5)[at].best.error
        return bool(unexplained) and all((error(at) / self.frame.gains[at]) ** 2 < bearable[at] for at in unexplained)

    def _doubtful(self, at: int, front: Front) -> bool:
        """Whether a second search may do better: with time that others saved, or from values that lean on the
        first one's field, and not on a polynomial that is poor."""
        if front.stopped == "time" or self.problem.kind == "map" or is_polynomial(front.best.tree):
            return front.stopped == "time"
        if self.problem.kind != "flow":
            return True
        noise = self.problem.blur[self.driven.index(at)]
        bearable = math.sqrt(6 * noise + RESOLUTION / 100 * self.problem.targets[:, at].var()) * self.frame.gains[at]
        return front.best.size > 20 or front.best.error > bearable

    def _round(
        self, problem: FieldProblem, rough: Field, starts: dict[int, list[Node]], share: float
    ) -> dict[int, Front]:
        """Search for these variables, in this share of the time that is left. What one saves, the next may use."""
        fronts, (states, values) = {}, problem.pairs(rough)
        scatter = lambda states: self.pilot.motion.scatter.sizes(self.pilot.parameters.scatter, states) + 0 * states
        sizes = evaluate(scatter, states[:, : len(self.names)]).T
        overlap = math.ceil(len(problem.weights) * len(problem) / len(problem.points)) * (problem.kind != "map")
        deadline = self.settings.deadline - 4e-6 * len(problem.points) * len(self.names)  # the constants' last fit
        deadline -= (1 - share) * min(deadline - time.perf_counter(), 1e9)
        for done, (at, start) in enumerate(starts.items()):
            now, weights = time.perf_counter(), 1 / sizes[at] / np.sqrt(np.mean(sizes[at] ** -2))
            rows = self._regression(problem, at, states, values)._replace(weights=weights, overlap=overlap)
            span = (deadline - now) / (len(starts) - done)
            settings = self.settings._replace(deadline=now + span * (0.85 if problem.kind == "flow" else 1))
            fronts[at] = search_front(rows, self._labels(self.columns[at]), settings, self.generator, start)
            if problem.kind == "flow":  # the weak form itself has the last word
                weak = self.problem.sample(MOST_POINTS * len(self.problem) // len(self.problem.points))
                rows = self._regression(weak, at, weak.points, weak.targets)._replace(average=weak.average)
                fronts[at] = rejudged(fronts[at], start, rows, settings._replace(deadline=now + span))
        return fronts

    def _regression(self, problem: FieldProblem, at: int, states: np.ndarray, values: np.ndarray) -> Regression:
        frame = self.frame
        inputs = np.ascontiguousarray((frame.variables(states) * frame.units)[:, self.columns[at]].T)
        target = (values[:, at] - frame.levels[at]) * frame.gains[at]
        resolution = {"map": ROUNDING, "sde": 0, "flow": math.sqrt(RESOLUTION) / 2}[problem.kind] * float(target.std())
        return Regression(inputs, target, np.ones(len(target)), resolution, problem.evidence)

    def polynomial(self, at: int) -> Node:
        """The pilot's equation, without the terms that the graph rules out."""
        columns, monomials = self.columns[at], []
        place = {symbol: columns.index(own) for own, symbol in enumerate(self.pilot.symbols) if own in columns}
        for term, weight in self.polynomials.expressions[self.names[at]].as_coefficients_dict().items():
            if term.free_symbols <= place.keys():
                powers = [
                    (float(n), variable(place[base])) for base, n in term.as_powers_dict().items() if base in place
                ]
                monomials.append((float(weight), multiply(powers)))
        return add(monomials) if monomials else constant(1.0)

    def _labels(self, columns: list[int]) -> tuple[str, ...]:
        names, centres = symbols(self.names, self.pilot.lags), np.tile(self.frame.centres, self.pilot.lags)
        return tuple(names[at].name + (f"{-centres[at]:+.15g}" if centres[at] else "") for at in columns)

    def _trees(self, fronts: dict[int, Front]) -> list[Node]:
        return [self.inward(at, fronts[at].best.tree) if at in fronts else add([]) for at in range(len(self.names))]


def choose_kind(series: Series, inputs: list[str], deadline: float, delayed: bool = False) -> str:
    """The kind that polynomials suggest, unless a short search finds a flow that no polynomial fits."""
    problem = choose_problem(series, 1, inputs, curved=True)
    if problem.kind == "flow" or (problem.kind == "sde" and not problem.blurred):
        return "map" if problem.kind == "sde" and delayed else problem.kind
    if problem.kind == "map":
        residuals = (sample := problem.sample(10_000)).residuals(pilot_field(sample))[:, problem.record.driven]
        correlations = (residuals[1:] * residuals[:-1]).sum(axis=0) / (residuals**2).sum(axis=0).clip(1e-300)
        if inputs or np.abs(correlations).min() < 0.1:  # white residuals are the dynamics' own noise
            return "map"
    try:
        as_flow = choose_problem(series, kind="flow")
    except InputError:  # too few rows without a break
        return problem.kind
    brief = Settings.of(None, 12, None, (), None)._replace(deadline=(time.perf_counter() + deadline) / 2)
    search = FieldSearch(series, as_flow, np.ones((len(series.names),) * 2, bool), brief, np.random.default_rng(0))
    return "flow" if search.finds_a_flow() else problem.kind


def _narrowed(problem: FieldProblem, series: Series) -> FieldProblem:
    """A flow's equations over short windows: noisier, but each says what the field is at one state."""
    if problem.kind != "flow":
        return problem
    speed = np.sqrt(np.mean(problem.targets**2, axis=0))[problem.record.driven].max()
    width = max(round(REACH / (speed + 1e-9)), 3)
    return flow_problem(problem.record, series, widest=width) if width < len(problem.weights) else problem


def _terms_at_most(node: Node) -> float:
    """A bound on the monomials of a polynomial, without writing them out."""
    if node.kind == SUM:
        return sum(map(_terms_at_most, node.args))
    return math.prod(min(_terms_at_most(arg), 64) ** min(power, 64) for power, arg in node.pairs)
