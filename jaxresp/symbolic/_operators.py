"""The functions that an expression may call."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import arguments
from ..arrays import Array
from ..errors import InputError

ARITHMETIC = ("+", "-", "*", "/", "pow")
FUNCTIONS = ("exp", "log", "sin", "cos", "tanh")


@dataclasses.dataclass(frozen=True)
class Operator:
    """A function that the search may use.

    Attributes:
        name: How it is printed.
        function: An elementwise function of `arity` arrays, written with `jax.numpy`.
        arity: 1 or 2.
        sympy: Makes its SymPy form from its arguments. By default, an undefined function called `name`.
    """

    name: str
    function: Any
    arity: int = 1
    sympy: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.isidentifier():
            raise InputError(f"An operator's name must be one word, such as 'erf', not {self.name!r}.")
        if not callable(self.function) and not self.built_in:
            raise InputError(f"The operator {self.name!r} needs a function, not {self.function!r}.")
        arguments.choice("arity", self.arity, (1, 2))

    @property
    def built_in(self) -> bool:
        return self.name in FUNCTIONS

    def __call__(self, *values: Array) -> Array:
        """JAX arrays give a JAX array. Anything else is computed in float64."""
        if self.built_in:
            return getattr(np if isinstance(values[0], int | float) else values[0].__array_namespace__(), self.name)(
                *values
            )
        if any(isinstance(value, jax.Array) for value in values):
            return self.function(*values)
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            return np.asarray(self.function(*(jnp.asarray(value, float) for value in values)))


# They hold no function, so that an expression that uses only these can be saved.
BUILT_IN = {name: Operator(name, None) for name in FUNCTIONS}
EXP, LOG, SIN, COS, TANH = BUILT_IN.values()


@dataclasses.dataclass(frozen=True)
class Grammar:
    """What a search may build, beyond sums and products."""

    functions: tuple[Operator, ...]
    division: bool
    powers: bool  # exponents that are not whole numbers

    @classmethod
    def of(cls, operators: Iterable[str | Operator] | None, extra: Iterable[Operator] = ()) -> "Grammar":
        chosen = [*(ARITHMETIC + FUNCTIONS if operators is None else _listed(operators)), *_listed(extra)]
        own = tuple(dict.fromkeys(item for item in chosen if isinstance(item, Operator)))
        for item in chosen:
            if not isinstance(item, Operator) and item not in ARITHMETIC + FUNCTIONS:
                known = arguments.listed(ARITHMETIC + FUNCTIONS)
                raise InputError(f"{item!r} is not one of the operators {known}. Add it as Operator(name, function).")
        names = [*FUNCTIONS, *(operator.name for operator in own)]
        for operator in own:
            if names.count(operator.name) > 1:
                raise InputError(f"There is already an operator named {operator.name!r}. Give yours another name.")
            _check_elementwise(operator)
        return cls((*(BUILT_IN[name] for name in FUNCTIONS if name in chosen), *own), "/" in chosen, "pow" in chosen)

    @property
    def added(self) -> tuple[Operator, ...]:
        return tuple(operator for operator in self.functions if not operator.built_in)


def _listed(items: Iterable[str | Operator] | Operator) -> list[str | Operator]:
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def _check_elementwise(operator: Operator) -> None:
    block = jax.ShapeDtypeStruct((2, 3), jnp.float32)
    try:
        result = jax.eval_shape(operator.function, *[block] * operator.arity)
    except TypeError as error:
        raise InputError(
            f"The operator {operator.name!r} must take {operator.arity} JAX array(s). Write it with jax.numpy."
        ) from error
    if getattr(result, "shape", None) != block.shape:
        raise InputError(f"The operator {operator.name!r} must return one value for each value that it is given.")
