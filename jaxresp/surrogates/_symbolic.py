"""`Symbolic`: a short equation for each variable, found by genetic programming."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import equinox as eqx
import numpy as np

from .. import arguments
from ..arguments import Adjust, Key
from ..arrays import Array
from ..dynamics import numpy_generator
from ..errors import InputError
from ..findings import Finding
from ..results import Graph
from ..series import Series, SeriesLike, as_series, screen, window_rows
from ..symbolic import Front, Operator
from ..symbolic._expression import to_sympy
from ..symbolic._search import Settings
from ..symbolic._tree import SUM, Node, is_free, is_polynomial, rescaled, shape_of, variables_of, with_constants
from ..symbolic._values import evaluate
from ._field_model import AbstractFieldModel
from ._kind import KINDS, choose_problem, usable_as
from ._motion import UNBOUNDED, Motion, Weights
from ._path_forms import several_forms, suits_shooting
from ._specification import adjusted
from ._surrogate import Record
from ._symbolic_constants import Frame, fit_constants
from ._symbolic_paths import search_flow, spanning
from ._symbolic_search import FieldSearch, choose_kind

if TYPE_CHECKING:
    from ..results import Equations

Groups = Mapping[str, Iterable[str]] | None

# The rows of memory that are tried when neither the user nor the graph asks for more.
USUAL_MEMORY = 4


class Symbolic(AbstractFieldModel):
    """A map, an SDE or a flow whose field is one short expression for each variable."""

    record: Record
    parameters: Weights  # of the field: the constants of all the expressions, in a row
    draws: Weights | None
    motion: Motion
    frame: Frame
    shapes: tuple[Node, ...] = eqx.field(static=True)

    @classmethod
    def fit(cls, series: SeriesLike, graph: Graph | None = None, **settings: Any) -> "Symbolic":
        """Find each variable's equation. The settings are those of `search`."""
        return cls.search(series, graph, **settings)[0]

    @classmethod
    def search(
        cls,
        series: SeriesLike,
        graph: Graph | None = None,
        *,
        groups: Groups = None,
        kind: str = "auto",
        lags: int | str = "auto",
        inputs: Iterable[str] = (),
        seconds: float | None = None,
        generations: int | None = None,
        operators: Iterable[str | Operator] | None = None,
        extra_operators: Iterable[Operator] = (),
        max_size: int | None = None,
        draws: int = 100,
        adjust: Adjust = "auto",
        key: Key = None,
    ) -> tuple["Symbolic", dict[str, Front]]:
        """The model, and the front of each driven variable. Every search begins from the terms that `SINDy` finds.

        Args:
            series: A `Series`, or anything that makes one.
            graph: With one, an equation holds only its own variable and that variable's causes.
            groups: If the graph's nodes are groups of columns, the columns of each.
            kind: "map", "sde" or "flow". By default it is read from the record.
            lags: Rows of memory; more than one makes the model a map. By default, as far back as the graph's links
                or the record's own terms reach.
            inputs: The variables that are set from outside.
            seconds: The longest time for all the searches together.
            generations: The most generations for each variable: 100 if `seconds` is not given either.
            operators: As in `symbolic_regression`, like `extra_operators` and `max_size`.
            draws: Bootstrap draws of the constants, which give every response its bands.
            adjust: The trends and cycles to take out, as in `prepare`. By default, those that are not the system's own.
            key: A JAX key or an integer seed.
        """
        generations = 100 if seconds is None and generations is None else generations
        settings = Settings.of(seconds, generations, operators, extra_operators, max_size)
        whole = as_series(series)
        series, inputs = screen(whole), [inputs] if isinstance(inputs, str) else list(inputs)
        arguments.count("draws", draws, 0, 100_000)
        parents, delay = _parents(series, graph, groups)
        asked, delayed = arguments.choice("kind", kind, KINDS), delay > 1 and lags == "auto"
        reads = asked == "auto" and lags in ("auto", 1)
        kind = choose_kind(series, inputs, settings.deadline, delayed=delayed) if reads else asked
        if (anomalies := adjusted(series, inputs, adjust, asked, kind)) is not series:
            whole = anomalies
            kind = choose_kind(whole, inputs, settings.deadline, delayed=delayed) if reads else asked
        series = usable_as(kind if graph is None else "map", whole)
        parents = parents if len(parents) == len(series.names) else _parents(series, None, None)[0]
        problem = choose_problem(series, _memory(series, kind, lags, delay), inputs, kind)
        search = FieldSearch(series, problem, parents, settings, numpy_generator(key, 1))
        if problem.kind == "flow" and suits_shooting(series, problem) and (found := search_flow(search)):
            (forms, fronts), frame, wild = found, search.frame, problem.multipliers(key, draws)
            trees, (shapes, constants) = forms.best, spanning(forms, draws, numpy_generator(key, 2))
        else:
            trees, fronts = search.run()
            needed = 1 + max(max(variables_of(tree), default=0) for tree in trees) // len(series.names)
            if lags == "auto" and needed < problem.lags:
                problem = choose_problem(series, needed, inputs, "map")
            frame, wild = Frame.of(problem, search.frame.centres), problem.multipliers(key, draws)
            trees, constants = fit_constants(problem, frame, trees, wild)
            shapes = tuple(map(shape_of, trees))
        motion, spreads = Motion.fit(problem, lambda states: frame.field(trees, states), wild)
        if not all(map(is_polynomial, trees)) and motion.bounds.max() < UNBOUNDED:
            # A root or a pole may lie just beyond the record's states, where noise would carry a path.
            edges = np.stack([problem.points.min(axis=0), problem.points.max(axis=0)])
            motion = eqx.tree_at(lambda motion: motion.bounds, motion, edges)
        return cls(problem.record, *Weights(constants, spreads).split(), motion, frame, shapes), fronts

    def field(self, states: Array) -> Array:
        xp = states.__array_namespace__()
        constants = iter(xp.unstack(xp.asarray(self.parameters.field)))
        columns = xp.unstack(self.frame.variables(states), axis=-1)
        rates = [_sum_of_terms(shape, columns, constants) + xp.zeros_like(columns[0]) for shape in self.shapes]
        return xp.stack(rates, axis=-1) + self.frame.levels

    @property
    def graph(self) -> Graph:
        """The links that the equations hold, each with its shortest delay."""
        used = np.zeros((len(self.names), self.lags * len(self.names)), bool)
        for row, tree in zip(used, self._trees(self.parameters.field), strict=True):
            row[variables_of(tree)] = True
        used = used.reshape(len(self.names), self.lags, -1)
        return Graph.known(self.names, used.any(axis=1), (1 + used.argmax(axis=1)) * self.dt)

    def equations(self) -> "Equations":
        """The fitted equations in the record's units. They print as text, and have `.sympy()` and `.latex()`."""
        return self._written(self.parameters.field)

    def alternatives(self) -> list[tuple[float, "Equations"]]:
        """The other forms that fit about as well, the likeliest first, each with its share of the draws."""
        if self.draws is None:
            return []
        draws, own = np.asarray(self.draws.field, float), np.asarray(self.parameters.field) != 0
        supports, places, counts = np.unique(draws != 0, return_inverse=True, return_counts=True, axis=0)
        others = [at for at in np.argsort(-counts, kind="stable").tolist() if (supports[at] != own).any()]
        return [
            (float(counts[at] / len(draws)), self._written(np.median(draws[places.ravel() == at], axis=0)))
            for at in others
        ]

    def cautions(self, steps: int) -> tuple[str, ...]:
        return (*AbstractFieldModel.cautions(self, steps), *self.doubts())

    def doubts(self) -> tuple[Finding, ...]:
        """A finding that names the equations whose form the record leaves open, if there are any."""
        if self.draws is None:
            return ()
        differs = (np.asarray(self.draws.field) != 0) != (np.asarray(self.parameters.field) != 0)
        parts = np.split(differs, np.cumsum([len(shape.constants) for shape in self.shapes])[:-1], axis=1)
        return several_forms(self.names, np.column_stack([part.any(axis=1) for part in parts]))

    def _trees(self, constants: np.ndarray) -> list[Node]:
        numbers = iter(np.asarray(constants, float).tolist())
        return [with_constants(shape, numbers) for shape in self.shapes]

    def _written(self, constants: np.ndarray) -> "Equations":
        pairs = zip(self._trees(constants), self.frame.gains, strict=True)
        sides = [rescaled(tree, 1 / self.frame.units, gain) for tree, gain in pairs]
        driven = [to_sympy(side, self.symbols) for side, own in zip(sides, self.record.driven, strict=True) if own]
        return self.written(driven, self.frame.centres)


def _sum_of_terms(shape: Node, columns: Sequence[Any], constants: Iterator[Any]) -> Any:
    """A term of another form has a weight of zero, and may be undefined here. It is then given harmless arguments."""
    if shape.kind != SUM or is_polynomial(shape):
        return evaluate(shape, columns, constants)
    xp, total = columns[0].__array_namespace__(), 0.0
    for weight, term in [(next(constants) if is_free(SUM, own) else own, term) for own, term in shape.pairs]:
        given = columns if is_polynomial(term) else [xp.where(weight == 0, 1.0, column) for column in columns]
        with np.errstate(all="ignore"):
            total = total + xp.where(weight == 0, 0.0, weight * evaluate(term, given, constants))
    return total


def _parents(series: Series, graph: Graph | None, groups: Groups) -> tuple[np.ndarray, int]:
    """`[effect, cause]`: what each equation may hold. Also the longest delay of a link, in rows."""
    if graph is None:
        return np.ones((len(series.names),) * 2, bool), 1
    if not isinstance(graph, Graph):
        raise InputError(f"graph must be a Graph, such as discover(series) gives, not a {type(graph).__name__}.")
    node_of = {name: name for name in series.names}
    for node, columns in (groups or {}).items():
        node_of |= dict.fromkeys([columns] if isinstance(columns, str) else columns, node)
    if absent := [name for name in series.names if node_of[name] not in graph.names]:
        raise InputError(
            f"The record has {arguments.listed(absent)}, but the graph's nodes are {arguments.listed(graph.names)}. "
            "Select the graph's columns from the record, or pass the groups that the graph was found with."
        )
    nodes = [graph.names.index(node_of[name]) for name in series.names]
    linked, delays = graph.linked[np.ix_(nodes, nodes)], graph.lag[np.ix_(nodes, nodes)]
    return linked | np.equal.outer(nodes, nodes), max(round(np.nanmax(delays[linked], initial=0) / series.dt), 1)


def _memory(series: Series, kind: str, lags: int | str, delay: int) -> int:
    """The rows of memory that the search is to have."""
    if lags == "auto":
        size, windows = len(series.names), lambda lags: len(window_rows(series, lags))
        affordable = lambda lags: windows(lags) >= max(windows(1) / 2, 20 * size * lags) and size * lags <= 200
        lags = max(delay, *filter(affordable, range(2, USUAL_MEMORY + 1)), 1) if kind == "map" else 1
    return arguments.count("lags", lags)
