"""A field in place of a map, for rows that resolve a flow or a stochastic differential equation.

The estimating equation is the trapezoid rule, `x1 - x0 = (f(x0) + f(x1)) / 2 + noise`. The rule's own error is taken
from a simulation of the last fit (deferred correction). In the regressors, the simulated mean stands in for `x1`,
which holds the noise (instrumental variables).
"""

import dataclasses
import functools

import numpy as np

from ._design import Design
from ._knowledge import Knowledge
from ._model import Coefficients, Mechanism
from ._search import Equation, first_equations, search
from ._terms import Term, is_linear

MOST_SUBSTEPS = 16
# In a sub-step the field changes a typical state by at most this share, and any state by at most four times that.
TYPICAL_CHANGE = 0.4
# How far past the record's range a curve is followed, as a share of that range.
MARGIN = 0.2
SAMPLED_ROWS, MOST_PRODUCTS = 512, 50_000_000


def assembled(
    effects: np.ndarray, terms: list[Term], values: np.ndarray, design: Design, lags: int
) -> tuple[Mechanism, Coefficients]:
    """A map of these terms, whose coefficients are `values[..., term]`. Its constants are zero."""
    size, rows = design.size, design.windows[0][1]
    curved = {term: at for at, term in enumerate(sorted({term for term in terms if not is_linear(term)}))}
    width = (lags + 1) * size
    places = [term[0].lag * size + term[0].variable if is_linear(term) else width + curved[term] for term in terms]
    matrix = np.zeros((*values.shape[:-1], size, width + len(curved) + 1))
    matrix[..., effects, places] = values
    bounds = np.array([rows.min(axis=1), rows.max(axis=1)]) + [[-MARGIN], [MARGIN]] * np.ptp(rows, axis=1)
    return Mechanism(bounds, tuple(curved)), Coefficients(*np.split(matrix, [width, -1], axis=-1))


def mode_of(equations: list[Equation], design: Design, lags: int) -> tuple[Mechanism, Coefficients]:
    effects = np.concatenate([[equation.effect] * len(equation.terms) for equation in equations])
    values = np.concatenate([equation.coefficients for equation in equations])
    mechanism, coefficients = assembled(
        effects, [t for equation in equations for t in equation.terms], values, design, lags
    )
    return mechanism, coefficients._replace(constant=np.array([equation.baseline[:1] for equation in equations]))


def jacobians(mechanism: Mechanism, coefficients: Coefficients, states: np.ndarray) -> np.ndarray:
    """`[state, effect, cause]` of a field, at `states[variable, row]`."""
    moved = mechanism.lagged(coefficients, states + 1e-6 * np.eye(len(states))[..., None])
    return (moved - mechanism.lagged(coefficients, states)).T / 1e-6


def as_a_field(mechanism: Mechanism, coefficients: Coefficients, states: np.ndarray) -> Mechanism:
    slopes = jacobians(
        mechanism.given(None), coefficients, states[:, :: 1 + states.shape[1] * len(states) // (8 * SAMPLED_ROWS)]
    )
    rates = np.linalg.norm(slopes @ slopes, axis=(1, 2)) ** 0.5 / mechanism.size**0.25  # about those of its modes
    needed = max(np.median(rates), np.quantile(rates, 0.99) / 3) / TYPICAL_CHANGE
    return dataclasses.replace(mechanism, substeps=int(np.clip(np.ceil(np.nan_to_num(needed)), 1, MOST_SUBSTEPS)))


def fit_flow(design: Design, knowledge: Knowledge, guess: np.ndarray) -> tuple[Design, list[Equation]]:
    """The field's last design and its equations. `guess[variable, row]` predicts each row from the past."""
    flow = between(design, guess, design.targets - design.windows[0][1])
    return search(flow, knowledge, first_equations(flow, knowledge, 1), 1, functools.partial(corrected, design))


def corrected(design: Design, equations: list[Equation]) -> Design:
    """The regressions whose solution improves on these equations of a field."""
    start, end = design.windows[0][1], design.targets
    mechanism, field = mode_of(equations, design, 1)
    typical = as_a_field(mechanism, field, start)
    sizes = np.sqrt([equation.variance for equation in equations])[:, None]
    # Variables are ranked by their noise, so that the draws do not depend on the order of the columns.
    generator, ranks = np.random.default_rng(0), np.argsort(np.argsort(sizes[:, 0]))
    baseline, means, targets = np.array([equation.baseline[1:] for equation in equations]), [], []
    for rows in design.batches():
        mechanism = typical.given(design.functions[:, rows])
        drift = functools.partial(mechanism.lagged, field)
        force = baseline @ design.known[1:, rows] / mechanism.substeps**0.5
        noise = sizes * generator.standard_normal((mechanism.substeps, *force.shape))[:, ranks]
        paths = mechanism.advance(field, start[:, rows], [force + np.array([part, -part]) for part in noise])
        paths = np.nan_to_num(paths).clip(*mechanism.bounds[..., None])
        means.append(mean := paths.mean(axis=0))
        errors = end[:, rows] - mean - (drift(end[:, rows]) - drift(paths).mean(axis=0)) / 2
        targets.append(errors + (drift(start[:, rows]) + drift(mean)) / 2 + force * mechanism.substeps**0.5)
    return between(design, np.hstack(means), np.hstack(targets))


def between(design: Design, ends: np.ndarray, targets: np.ndarray) -> Design:
    now = design.windows[0][:2]
    return dataclasses.replace(design, windows=(now, np.array([now[0], ends])), targets=targets)


def errors_of(design: Design, equations: list[Equation]) -> np.ndarray:
    """`[variable, row]` of just this field. An equation's own errors come from the field before its fit."""
    flow = corrected(dataclasses.replace(design, targets=design.windows[0][0]), equations)
    return np.array([equation.errors_on(flow) for equation in equations])


def volume(design: Design, equations: list[Equation], rows: np.ndarray) -> float:
    """The mean of `log det(1 - J / 2)`, which turns the density of a field's errors into that of the next row."""
    ends, field = design.windows[0][0][:, rows], mode_of(equations, design, 1)
    ends = ends[:, :: 1 + ends.size * design.size**2 // MOST_PRODUCTS]
    parts = np.array_split(ends, 1 + ends.shape[1] // SAMPLED_ROWS, axis=1)
    return float(
        np.concatenate(
            [np.linalg.slogdet(np.eye(design.size) - jacobians(*field, part) / 2)[1] for part in parts]
        ).mean()
    )
