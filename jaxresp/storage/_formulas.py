"""SymPy expressions as trees `[head, *arguments]`. No text is ever parsed, since SymPy's parser runs code."""

from typing import Any

import sympy
from sympy.core.function import AppliedUndef

from ..errors import InputError
from ._schema import Schema

# The mark that `Equations` puts on a symbol that is not measured from a centre.
UNCENTRED = Schema("results._equations.Uncentred", "")
HEADS = {name: head for name, head in vars(sympy.functions).items() if isinstance(head, sympy.FunctionClass)}
HEADS |= {head.__name__: head for head in (sympy.Add, sympy.Mul, sympy.Pow)} | {"uncentred": UNCENTRED.kind}
CONSTANTS = {"pi": sympy.pi, "e": sympy.E}


def encode_formula(formula: Any, place: str) -> list[Any]:
    if formula.is_Symbol:
        return ["symbol", formula.name]
    if formula.is_Rational:
        return ["rational", formula.p, formula.q]
    if formula.is_Float:
        return ["float", float(formula)]
    arguments = [encode_formula(argument, place) for argument in formula.args]
    if isinstance(formula, AppliedUndef):
        return ["call", type(formula).__name__, *arguments]
    for name, head in (HEADS | CONSTANTS).items():
        if head is formula.func or head is formula:
            return [name, *arguments]
    raise InputError(f"Cannot save {place}: SymPy's {type(formula).__name__} has no stored form. Save its text.")


def decode_formula(tree: list[Any]) -> Any:
    match tree:
        case ["symbol", str(name)]:
            return sympy.Symbol(name)
        case ["rational", int(numerator), int(denominator)]:
            return sympy.Rational(numerator, denominator)
        case ["float", float(number)]:
            return sympy.Float(number)
        case ["call", str(name), *arguments]:
            return sympy.Function(name)(*map(decode_formula, arguments))  # pyright: ignore[reportCallIssue]
        case [name]:
            return CONSTANTS[name]
    name, *arguments = tree
    return HEADS[name](*map(decode_formula, arguments), evaluate=False)
