"""The dictionary: functions of a state, of which a model is a weighted sum."""

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import Array
from ..series import Scaling

# A monomial is the sorted positions of its factors: (0, 0, 2) is x0^2 x2, and () is the constant.
Monomial = tuple[int, ...]
F = TypeVar("F")


@dataclasses.dataclass(frozen=True)
class Elementary:
    """`sin`, `cos` or `exp` of plus or minus one variable, in the user's units."""

    name: str
    at: int
    sign: int = 1

    def __call__(self, values: Any) -> Any:
        return getattr(values.__array_namespace__(), self.name)(self.sign * values[..., self.at])


@dataclasses.dataclass(frozen=True)
class UserTerm:
    """The user's function of one state vector, in the user's units."""

    name: str
    function: Callable[[Any], Any]

    def __call__(self, values: Any) -> Any:
        if isinstance(values, jax.Array):
            return jnp.vectorize(self.function, signature="(n)->()")(values).astype(values.dtype)
        with jax.enable_x64(True):
            return np.asarray(_over_rows(self.function, values.reshape(-1, values.shape[-1])), float).reshape(
                values.shape[:-1]
            )


@functools.partial(jax.jit, static_argnums=0)
def _over_rows(function: Callable[[Any], Any], rows: Any) -> jax.Array:
    return jax.vmap(function)(rows)


Term = Monomial | Elementary | UserTerm


@dataclasses.dataclass(frozen=True)
class Dictionary:
    terms: tuple[Term, ...]

    @classmethod
    def polynomial(cls, size: int, degree: int, *, mixed: bool = True) -> "Dictionary":
        """The monomials of `size` variables up to `degree`, the constant first. Unless `mixed`, plain powers."""
        if not mixed:
            return cls(((), *((at,) * order for order in range(1, degree + 1) for at in range(size))))
        orders = (itertools.combinations_with_replacement(range(size), order) for order in range(degree + 1))
        return cls(tuple(itertools.chain(*orders)))

    @classmethod
    def trigonometric(cls, size: int) -> "Dictionary":
        return cls(tuple(Elementary(name, at) for at in range(size) for name in ("sin", "cos")))

    @classmethod
    def exponential(cls, size: int) -> "Dictionary":
        return cls(tuple(Elementary("exp", at, sign) for at in range(size) for sign in (1, -1)))

    @staticmethod
    def polynomial_length(size: int, degree: int) -> int:
        return math.comb(size + degree, degree)

    def __len__(self) -> int:
        return len(self.terms)

    def __add__(self, other: "Dictionary") -> "Dictionary":
        return Dictionary(tuple(dict.fromkeys(self.terms + other.terms)))

    def __getitem__(self, kept: np.ndarray) -> "Dictionary":
        return Dictionary(tuple(self.terms[at] for at in np.arange(len(self))[kept]))

    @property
    def degrees(self) -> np.ndarray:
        """Each monomial's degree, and -1 for other terms."""
        return np.array([len(term) if isinstance(term, tuple) else -1 for term in self.terms])

    def shifted(self, shifts: np.ndarray) -> np.ndarray:
        """`[term, term]`: column `j` is term `j` of `state + shifts`, as a sum of the terms of `state`.

        The dictionary must hold every divisor of its monomials.
        """
        place, matrix = {term: at for at, term in enumerate(self.terms)}, np.zeros((len(self), len(self)))
        for at, term in enumerate(self.terms):
            parts: dict[Any, float] = {(): 1.0} if isinstance(term, tuple) else {term: 1.0}
            for factor in term if isinstance(term, tuple) else ():
                raised = {(*part, factor): weight for part, weight in parts.items()}
                parts = raised | {part: shifts[factor] * weight + raised.get(part, 0) for part, weight in parts.items()}
            matrix[[place[part] for part in parts], at] = list(parts.values())
        return matrix

    def columns(self, states: Array, scaling: Scaling | None = None) -> list[Any]:
        """Each term's values, for `states[..., variable]`.

        Terms other than monomials see the newest row in the user's units, which `scaling` gives.
        """
        raw = functools.cache(lambda: states if scaling is None else scaling.undo(states[..., : len(scaling.scale)]))
        known = {(): states.__array_namespace__().ones_like(states[..., 0])}
        factor = lambda at: states[..., at]
        return [product(term, factor, known) if isinstance(term, tuple) else term(raw()) for term in self.terms]

    def __call__(self, states: Array, scaling: Scaling | None = None) -> Array:
        """`[..., term]`."""
        if isinstance(states, jax.Array):
            return jnp.stack(self.columns(states, scaling), axis=-1)
        return np.moveaxis(np.stack(self.columns(np.asfortranarray(states), scaling)), 0, -1)


def product(term: tuple[F, ...], factor: Callable[[F], Array], known: dict[tuple[F, ...], Array]) -> Array:
    """The product of a term's factors. It builds on the shorter products that are `known`, and joins them."""
    if term not in known:
        parts = term[:-1], term[-1:]
        known[term] = factor(term[0]) if len(term) == 1 else operator.mul(*(product(p, factor, known) for p in parts))
    return known[term]
