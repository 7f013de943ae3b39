"""`SINDy`: a few terms from a dictionary."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import numpy as np

from .. import arguments
from ..arguments import Adjust, Key
from ..arrays import Array
from ..dynamics import numpy_generator
from ..errors import InputError
from ..fitting import Dictionary, Elementary, Term, UserTerm
from ..series import Scaling, Series, SeriesLike, as_series
from ._field_model import AbstractFieldModel
from ._kind import usable_as
from ._motion import Motion, Weights
from ._path_forms import several_forms
from ._problem import FieldProblem, evaluate
from ._readout import field_of, fit_readout
from ._sindy_paths import refitted_by_shooting
from ._sparse import SparseSolver, polynomials
from ._specification import specify
from ._surrogate import Record
from ._symbolic_constants import centres_of

if TYPE_CHECKING:
    import pandas as pd

    from ..results import Equations

FAMILIES = {"trigonometric": Dictionary.trigonometric, "exponential": Dictionary.exponential}
MOST_TERMS = 3000
# A model simulates all its polynomials up to some degree while they are this few, so that fits share compilations.
MOST_IDLE = {"map": 60, "sde": 35, "flow": 20}

Terms = str | Mapping[str, Callable[[Any], Any]]


class SINDy(AbstractFieldModel):
    """Sparse identification of nonlinear dynamics: a map, an SDE or a flow with a few terms from a dictionary."""

    record: Record
    parameters: Weights  # of the field: [variable, term], in standard units
    draws: Weights | None
    motion: Motion
    dictionary: Dictionary = eqx.field(static=True)

    @classmethod
    def fit(
        cls,
        series: SeriesLike,
        *,
        degree: int | None = None,
        terms: Terms | Iterable[Terms] = (),
        kind: str = "auto",
        selection: str = "likelihood",
        penalty: float | None = None,
        prune: bool = True,
        lags: int | str = "auto",
        inputs: Iterable[str] = (),
        draws: int = 100,
        adjust: Adjust = "auto",
        key: Key = None,
    ) -> "SINDy":
        """Choose terms, and fit them by weighted least squares or, in a flow that was measured with noise, by shooting.

        Args:
            series: A `Series`, or anything that makes one.
            degree: The highest degree of the polynomial terms. By default up to 5, as the record allows.
            terms: More terms: "trigonometric", "exponential", a dict of named JAX functions of one state vector,
                or a list of these.
            kind: "map", "sde" or "flow". By default it is read from the record.
            selection: "likelihood" searches for the terms that each raise it by more than chance would. "lasso"
                takes the best set of terms along the lasso's path.
            penalty: The weight of a plain lasso, per row, on terms of unit size. Nothing is then refitted.
            prune: Whether to drop every term that the record does not need. Without it, linear terms are all
                kept, which suits bands on weak links, and the fit is exactly the same for any offset.
            lags: Rows of memory, by default read from the record. The older ones enter linearly, and make a map.
            inputs: The variables that are set from outside.
            draws: Bootstrap refits, each with its own choice of terms, which give every response its bands.
            adjust: The trends and cycles to take out, as in `prepare`. By default, those that are not the system's own.
            key: A JAX key or an integer seed.
        """
        series = usable_as(kind, as_series(series))
        arguments.choice("selection", selection, ("likelihood", "lasso"))
        penalty = None if penalty is None else arguments.positive("penalty", penalty)
        degree, extra = _checked_degree(degree, len(series.names)), _extra_terms(terms, series)
        series, problem = specify(series, lags, inputs, kind, adjust, extra)
        dictionary, wild = polynomials(problem, degree) + extra, problem.multipliers(key, draws)
        solver = functools.partial(SparseSolver, selection=selection, penalty=penalty, prune=prune)
        weights = _weak_fit(problem, dictionary, solver, wild)
        if problem.kind == "flow" and (selection, penalty, prune) == ("likelihood", None, True):
            dictionary, weights = refitted_by_shooting(
                series, problem, dictionary, weights, degree, numpy_generator(key, 2)
            )
        return cls.of(problem, dictionary, weights, wild)

    @classmethod
    def rough(cls, problem: FieldProblem) -> "SINDy":
        """The default fit, by regression alone and without draws, for a search to begin from."""
        dictionary, none = polynomials(problem), problem.multipliers(None, 0)
        solver = functools.partial(SparseSolver, selection="likelihood", penalty=None, prune=True)
        return cls.of(problem, dictionary, _weak_fit(problem, dictionary, solver, none), none)

    @classmethod
    def of(cls, problem: FieldProblem, dictionary: Dictionary, weights: np.ndarray, multipliers: np.ndarray) -> "SINDy":
        """The system with these `weights[1 + draw, variable, term]`."""
        divides = dictionary.shifted(np.ones(problem.points.shape[1])) > 0
        used = _simulated(dictionary, weights, problem.kind, divides)
        dictionary, weights = dictionary[used], weights[..., used]
        field = field_of(functools.partial(dictionary, scaling=problem.record.scaling), weights[0])
        motion, spreads = Motion.fit(problem, field, multipliers)
        return cls(problem.record, *Weights(weights, spreads).split(), motion, dictionary)

    def field(self, states: Array) -> Array:
        return self.dictionary(states, self.scaling) @ self.parameters.field.T

    def equations(self) -> "Equations":
        """The fitted equations in the record's units. They print as text, and have `.sympy()` and `.latex()`."""
        import sympy

        terms = [_expression(term, self.symbols, len(self.names)) for term in self.dictionary.terms]
        rows = self._coefficients(self.parameters.field)[self.record.driven]
        sums = [sympy.Add(*(float(c) * term for c, term in zip(row, terms, strict=True) if c)) for row in rows]
        return self.written(sums, centres_of(self.scaling, self.kind))

    def cautions(self, steps: int) -> tuple[str, ...]:
        found = AbstractFieldModel.cautions(self, steps)
        if self.kind != "flow" or self.draws is None:
            return found
        forms = self._coefficients(self.draws.field) != 0
        differs = (forms != (self._coefficients(self.parameters.field) != 0)).any(axis=-1)
        return (*found, *several_forms(self.names, differs))

    def to_frame(self) -> "pd.DataFrame":
        """A row for each term of each equation: `effect`, `term`, `coefficient` and its bootstrap `se`."""
        import pandas as pd

        equations, coefficients = self.equations(), self._coefficients(self.parameters.field)
        errors = self._coefficients(self.draws.field).std(axis=0) if self.draws else np.nan * coefficients
        label = lambda at: equations.text_of(_expression(self.dictionary.terms[at], self.symbols, len(self.names)))
        rows = [
            (self.names[effect], label(at), coefficients[effect, at], errors[effect, at])
            for effect, at in np.argwhere(coefficients * self.record.driven[:, None])
        ]
        return pd.DataFrame(rows, columns=pd.Index(["effect", "term", "coefficient", "se"]))

    def _coefficients(self, weights: Any) -> np.ndarray:
        """`[..., variable, term]`: the weights in the user's units, about their centres."""
        shifts, scale = _shifts(self.scaling, self.lags, self.kind), np.tile(self.scaling.scale, self.lags)
        inverse = self.dictionary.shifted(-shifts)
        levels = np.outer(shifts[: len(self.names)], self.dictionary.degrees == 0) * (self.kind == "map")
        written = np.asarray(weights, float) @ inverse.T + levels
        written *= np.abs(written) > 1e-11 * (np.abs(weights) @ np.abs(inverse.T) + np.abs(levels))  # or it is rounding
        units = [np.prod(scale[list(term)]) if isinstance(term, tuple) else 1.0 for term in self.dictionary.terms]
        return written * self.scaling.scale[:, None] / units / (1 if self.kind == "map" else self.dt)


def _weak_fit(
    problem: FieldProblem, dictionary: Dictionary, solver: Callable[..., SparseSolver], multipliers: np.ndarray
) -> np.ndarray:
    scaling = problem.record.scaling
    solve = solver(problem, dictionary, _shifts(scaling, problem.lags, problem.kind))
    return fit_readout(problem, functools.partial(dictionary, scaling=scaling), solve, multipliers)


def _shifts(scaling: Scaling, lags: int, kind: str) -> np.ndarray:
    return np.tile(-scaling.apply(centres_of(scaling, kind)), lags)


def _simulated(dictionary: Dictionary, weights: np.ndarray, kind: str, divides: np.ndarray) -> np.ndarray:
    """`[term]`: those that the model keeps. A term that only a few draws take is not worth a higher degree."""
    degrees, taken = dictionary.degrees, weights.any(axis=1)
    if kind == "map" and len(dictionary) <= MOST_IDLE[kind]:
        return (degrees >= 0) | taken.any(axis=0)
    within = (degrees >= 0) & (degrees <= degrees[taken.any(axis=0)].max(initial=0))
    return within * (within.sum() <= MOST_IDLE[kind]) | divides[:, taken.any(axis=0)].any(axis=1) | (degrees == 0)


def _expression(term: Term, symbols: list[Any], size: int) -> Any:
    import sympy

    from ..results._equations import Uncentred

    if isinstance(term, tuple):
        return sympy.Mul(*(symbols[at] for at in term))
    variables: list[Any] = [Uncentred(symbol) for symbol in symbols[:size]]
    if isinstance(term, Elementary):
        return getattr(sympy, term.name)(term.sign * variables[term.at])
    return sympy.Function(term.name)(*variables)  # pyright: ignore[reportCallIssue]


def _checked_degree(degree: Any, size: int) -> int | None:
    if degree is None:
        return None
    degree = arguments.count("degree", degree, most=12)
    if (length := Dictionary.polynomial_length(size, degree)) > MOST_TERMS:
        raise InputError(
            f"degree={degree} in {size} variables makes {length:,} terms, and at most {MOST_TERMS:,} are searched."
        )
    return degree


def _extra_terms(terms: Any, series: Series) -> Dictionary:
    dictionary = Dictionary(())
    for item in terms if isinstance(terms, list | tuple | set) else [terms]:
        if isinstance(item, Mapping) and all(map(callable, item.values())):
            dictionary += Dictionary(tuple(UserTerm(str(name), function) for name, function in item.items()))
        elif isinstance(item, str) and item in FAMILIES:
            dictionary += FAMILIES[item](len(series.names))
        else:
            raise InputError(
                f"terms takes {arguments.listed(FAMILIES)} or a dict of named functions, as in "
                f'{{"drag": lambda x: x[1] * jnp.abs(x[1])}}, not {item!r}.'
            )
    for term in dictionary.terms:
        _check_term(term, series)
    return dictionary


def _check_term(term: Any, series: Series) -> None:
    label = repr(term.name) + (f" of {series.names[term.at]!r}" if isinstance(term, Elementary) else "")
    if (shape := jax.eval_shape(term.function, series.values[0]).shape if isinstance(term, UserTerm) else ()) != ():
        raise InputError(f"The term {label} must give one number for one state vector, not the shape {shape}.")
    with np.errstate(over="ignore"):
        values = evaluate(term, series.values[~np.isnan(series.values).any(axis=1)])
    if not (np.abs(values) < 1e35).all():
        raise InputError(f"The term {label} is undefined or overflows on this record. Rescale it, or leave it out.")
