"""`Expression`: one formula that a search found."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ..errors import InputError
from ._table import Columns, columns_named
from ._tree import CALL, PRODUCT, SUM, VARIABLE, Node
from ._values import evaluate

if TYPE_CHECKING:
    import sympy


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Expression:
    """A formula in the user's variables and units.

    Attributes:
        error: The root mean square of its residuals on the rows that it was fitted to, with their weights.
    """

    tree: Node
    names: tuple[str, ...]
    error: float

    @property
    def size(self) -> int:
        """Its variables, numbers and operators, counted as it is written."""
        return self.tree.size

    def predict(self, X: Columns) -> np.ndarray:
        """Its value on each row of `X`, in float64. As in NumPy, it is NaN where it is not defined."""
        columns = columns_named(X, self.names)
        with np.errstate(all="ignore"):
            return evaluate(self.tree, list(columns)) + np.zeros(columns.shape[1])

    def jax(self) -> Callable[[ArrayLike], jax.Array]:
        """A function of an array `[..., variable]`, for `jit`, `grad` and `vmap`."""

        def function(values: ArrayLike) -> jax.Array:
            values = jnp.asarray(values) * 1.0
            if values.shape[-1:] != (len(self.names),):
                raise InputError(f"The last axis must hold {len(self.names)} variables; the shape is {values.shape}.")
            return evaluate(self.tree, jnp.unstack(values, axis=-1)) + jnp.zeros_like(values[..., 0])

        return jax.jit(function)

    def sympy(self) -> "sympy.Expr":
        """With a plain `Symbol` for each name, and every digit of its constants."""
        import sympy

        return to_sympy(self.tree, [sympy.Symbol(name) for name in self.names])

    def latex(self, digits: int = 5) -> str:
        from ..results._equations import latex_of

        return latex_of(self.sympy(), digits)

    def __str__(self) -> str:
        from ..results._equations import text_of

        return text_of(self.sympy())

    def __repr__(self) -> str:
        return f"Expression({self})"

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"


def to_sympy(node: Node, variables: Sequence["sympy.Expr"]) -> "sympy.Expr":
    """Built from objects alone: no name is ever parsed."""
    import sympy

    if node.kind == VARIABLE:
        return variables[node.head]
    if node.kind == SUM:
        node = Node(SUM, None, *zip(*map(_weight_inside, node.pairs), strict=True)) if node.args else node
    args = [to_sympy(arg, variables) for arg in node.args]
    if node.kind == CALL:
        name = node.head.name
        function: Any = getattr(sympy, name) if node.head.built_in else node.head.sympy or sympy.Function(name)
        return function(*args)
    exact = lambda number: number % (1 if node.kind == SUM else 0.5) == 0 and abs(number) < 1e6
    numbers = [sympy.Rational(number) if exact(number) else sympy.Float(number) for number in node.numbers]
    if node.kind == SUM:
        return sympy.Add(*(number * arg for number, arg in zip(numbers, args, strict=True)))
    return sympy.Mul(*(arg**number for number, arg in zip(numbers, args, strict=True)))


def _weight_inside(pair: tuple[float, Node]) -> tuple[float, Node]:
    """`3*x*(1 - y/3)`, the canonical form, as `x*(3 - y)`."""
    weight, term = pair
    for at, (exponent, factor) in enumerate(term.pairs if term.kind == PRODUCT else []):
        if exponent == 1 and factor.kind == SUM and not factor.args[0].key and 1 not in map(abs, factor.numbers[1:]):
            inner = Node(SUM, None, tuple(float(f"{weight * number:.15g}") for number in factor.numbers), factor.args)
            return 1.0, Node(PRODUCT, None, term.numbers, (*term.args[:at], inner, *term.args[at + 1 :]))
    return pair
