"""`symbolic_regression`: from a table to the front of its expressions."""

import dataclasses
import math
import time
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from ..arguments import Key
from ..dynamics import numpy_generator
from ..errors import InputError
from ..findings import Finding
from ._expression import Expression
from ._front import Effort, Front
from ._operators import Operator
from ._polish import polish, prune, tidy
from ._problem import RegressionProblem
from ._search import Settings, SymbolicSearch
from ._table import Columns, columns_of, one_column
from ._tree import ONE, Node, add, substitute, variable

MOST_VARIABLES, LEAST_ROWS = 200, 5


def symbolic_regression(
    X: Columns,
    y: ArrayLike,
    *,
    names: Iterable[str] | None = None,
    seconds: float | None = None,
    generations: int | None = None,
    operators: Iterable[str | Operator] | None = None,
    extra_operators: Iterable[Operator] = (),
    max_size: int | None = None,
    weights: ArrayLike | None = None,
    key: Key = None,
) -> Front:
    """Search for short expressions of the columns of `X` that fit `y`, by genetic programming.

    Constants are fitted by variable projection, and expressions are ranked by minimum description length.
    The search ends early once a fit is exact, or once its residuals are only noise.

    Args:
        X: `(row, variable)`: an array, a DataFrame or a dict of columns. Rows with a NaN are left out.
        y: One value for each row.
        names: The variables' names. By default those of `X`, or x0, x1, ...
        seconds: The longest time to take. How far a search gets in it depends on the machine.
        generations: The most generations to breed: 400 if `seconds` is not given either.
        operators: Some of "+", "-", "*", "/", "pow", "exp", "log", "sin", "cos" and "tanh"; all by default.
            Sums, products and whole powers are always allowed.
        extra_operators: Your own functions, each as an `Operator`.
        max_size: The most nodes in an expression, up to 200. By default 50, or more where a linear model needs it.
        weights: For each row, a number that its squared error is multiplied by: one over its variance.
        key: A JAX key or an integer seed. Without `seconds`, the same key gives the same front.

    Returns:
        The Pareto front of error against size. Its `best` has the minimum description length.
    """
    settings = Settings.of(seconds, generations, operators, extra_operators, max_size)
    columns, names = columns_of(X, names)
    problem, findings = _checked(columns, names, y, weights)
    front = search_front(problem, names, settings, numpy_generator(key))
    return dataclasses.replace(front, findings=(*findings, *front.findings))


def search_front(
    problem: RegressionProblem,
    names: tuple[str, ...],
    settings: Settings,
    generator: np.random.Generator,
    start: Sequence[Node] = (),
) -> Front:
    """The search on rows that have been checked. `start` holds trees to begin from."""
    began = time.perf_counter()
    used, findings = _distinct(problem.inputs, names)
    offsets, level = np.array([_offset(column) for column in problem.inputs]), _offset(problem.target)
    centred = problem._replace(inputs=(problem.inputs - offsets[:, None])[used], target=problem.target - level)
    shifted = lambda at, offset: add([(1.0, variable(at)), (float(offset), ONE)])
    inward = lambda at: shifted(used.index(at), offsets[at]) if at in used else ONE
    outward = lambda at: shifted(used[at], -offsets[used[at]])

    # The matrices are small: more threads would only spin.
    with np.errstate(all="ignore"), threadpool_limits(1, "blas"):
        search, ranked = SymbolicSearch(centred, settings, generator), []
        stopped = search.run([add([(1.0, substitute(tree, inward)), (-level, ONE)]) for tree in start])
        for fit in search.ranking():
            tree = add([(1.0, substitute(tidy(fit, search.problem), outward)), (level, ONE)])
            if math.isfinite(error := math.sqrt(np.mean(problem.residuals(tree) ** 2))):
                ranked.append(Expression(tree, names, error))
    effort = Effort(time.perf_counter() - began, search.generations, search.fitted, search.evaluations, search.screened)
    return Front.of(ranked, stopped, effort, tuple(findings))


def rejudged(front: Front, rivals: Sequence[Node], problem: RegressionProblem, settings: Settings) -> Front:
    """The front again, with these rivals, from rows that can judge expressions but are too costly to search on."""
    late, fits = lambda: time.perf_counter() > settings.deadline, []
    with np.errstate(all="ignore"):
        for tree in [front.best.tree, front[0].tree, *rivals, *(own.tree for own in front.expressions[1:])]:
            if not (fits and late()) and (fit := polish(tree, problem, 8)):
                fits.append(fit)
        fits += prune(min(fits, key=lambda fit: fit.length), problem, settings.grammar, late)
    ranked = [Expression(fit.tree, front.best.names, fit.error) for fit in sorted(fits, key=lambda fit: fit.length)]
    return Front.of(ranked, front.stopped, front.effort, front.findings)


def _offset(column: np.ndarray) -> float:
    """A round number near the mean, for a column whose changes float32 would lose beside it."""
    mean, spread = float(column.mean()), float(column.std())
    return round(mean, -math.ceil(math.log10(spread))) if abs(mean) > 300 * spread > 1e-13 * abs(mean) else 0.0


def _distinct(inputs: np.ndarray, names: tuple[str, ...]) -> tuple[list[int], list[str]]:
    """The columns that vary and are no copy of another, and a sentence on each of the rest."""
    first: dict[bytes, int] = {}
    findings = []
    for at, column in enumerate(inputs):
        if column.min() == column.max():
            findings.append(Finding("constant", f"Column {names[at]!r} is constant, and was left out.", [names[at]]))
        elif (original := first.setdefault(column.tobytes(), at)) != at:
            text = f"Column {names[at]!r} is a copy of {names[original]!r}, and was left out."
            findings.append(Finding("copy", text, [names[at]]))
    return list(first.values()), findings


def _checked(
    columns: np.ndarray, names: tuple[str, ...], y: ArrayLike, weights: ArrayLike | None
) -> tuple[RegressionProblem, list[str]]:
    size, rows = columns.shape
    if size > MOST_VARIABLES:
        raise InputError(f"X has {size:,} columns, and the limit is {MOST_VARIABLES}. It must be (row, variable).")
    target = one_column("y", y, rows)
    weights = np.ones(rows) if weights is None else one_column("weights", weights, rows)
    for name, column in [*zip(names, columns, strict=True), ("y", target), ("weights", weights)]:
        if (huge := np.abs(column) > 1e150).any():
            row = int(huge.argmax())
            raise InputError(f"Column {name!r} is {column[row]:g} in row {row + 1}. Write NaN for a missing value.")
    if (weights < 0).any():
        raise InputError(f"weights must not be negative, but row {(weights < 0).argmax() + 1} is.")
    kept = ~np.isnan(columns).any(axis=0) & ~np.isnan(target) & (weights > 0)
    if kept.sum() < LEAST_ROWS:
        raise InputError(f"Too few rows: {kept.sum()} of {rows} are complete, and a search needs {LEAST_ROWS}.")
    text = f"{rows - kept.sum():,} of {rows:,} rows lack a value, and were left out."
    findings: list[str] = [] if kept.all() else [Finding("missing", text)]
    relative = weights[kept] / weights[kept].max()
    return RegressionProblem(
        np.ascontiguousarray(columns[:, kept]), target[kept], np.sqrt(relative / relative.mean())
    ), findings
