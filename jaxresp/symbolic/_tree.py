"""Expression trees, always in one canonical form, so that equal expressions have equal keys.

A sum holds a weight for each term, and a product an exponent for each factor. A weight of 1 or -1, or an exponent
that is a multiple of a half, belongs to the structure. Every other number is a constant to be fitted.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..arrays import Array
from ._operators import COS, EXP, LOG, SIN, TANH, Operator

VARIABLE, SUM, PRODUCT, CALL = range(4)
Path = tuple[int, ...]
Pairs = Iterable[tuple[float, "Node"]]


class Node:
    """An immutable expression. Build one with `variable`, `add`, `multiply` and `call`.

    Attributes:
        head: A variable's position, or a call's operator.
        key: The structure, without the constants.
        constants: A node's own, then those of its arguments in order.
        size: The number of nodes in the expression as it is usually written.
        surcharge: What it costs beyond its size: one for each function, and three for a fraction in a denominator.
    """

    def __init__(self, kind: int, head: Any, numbers: tuple[float, ...], args: tuple["Node", ...]) -> None:
        self.kind, self.head, self.numbers, self.args = kind, head, numbers, args
        self.program: Array = None  # kept by the evaluator, since children share most of their parents' terms
        size, surcharge, own, inner, key = len(args) - 1, 0, (), (), ""
        for arg in args:
            size, surcharge, inner = size + arg.size, surcharge + arg.surcharge, inner + arg.constants
        for number, arg in zip(numbers, args, strict=False):
            if is_free(kind, number):
                own, key, size = (*own, number), f"{key}c{arg.key}", size + (2 if arg.key else 0)
            else:
                key, size = f"{key}{number:+g}{arg.key}", size + (0 if abs(number) == 1 else 2)
        if kind == VARIABLE:
            key, size = f"v{head},", 1
        elif kind == CALL:
            key, size, surcharge = (
                f"{{{head.name}:{';'.join([arg.key for arg in args])}}}",
                size + 2 - len(args),
                surcharge + 1,
            )
        elif kind == SUM:
            key, size = f"({key})", max(size, 1)
        elif args:
            key, size = f"[{key}]", size + (2 if numbers.count(-1) == len(args) else 0)
            if -1 in numbers:
                surcharge += 3 * sum(
                    number == -1 and _has_fraction(arg) for number, arg in zip(numbers, args, strict=True)
                )
        else:
            size = 1
        self.key: str = key
        self.size: int = size
        self.surcharge: int = surcharge
        self.constants: tuple[float, ...] = own + inner

    @property
    def pairs(self) -> list[tuple[float, "Node"]]:
        return list(zip(self.numbers, self.args, strict=True))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.key == other.key and self.constants == other.constants

    def __hash__(self) -> int:
        return hash((self.key, self.constants))

    def __repr__(self) -> str:
        return f"Node({self.key}, {self.constants})"


def is_free(kind: int, number: float) -> bool:
    return abs(number) != 1 if kind == SUM else number % 0.5 != 0


ONE = Node(PRODUCT, None, (), ())


def variable(position: int) -> Node:
    return Node(VARIABLE, position, (), ())


def constant(value: float) -> Node:
    return add([(value, ONE)])


def terms_of(node: Node) -> list[tuple[float, Node]]:
    return node.pairs if node.kind == SUM else [(1.0, node)]


def factors_of(node: Node) -> list[tuple[float, Node]]:
    return node.pairs if node.kind == PRODUCT else [(1.0, node)]


def add(pairs: Pairs) -> Node:
    """The sum of `weight * node`."""
    weights: dict[Node, float] = {}
    for weight, node in pairs:
        for inner, term in terms_of(node):
            weights[term] = weights.get(term, 0.0) + weight * inner
    return _collect(SUM, weights)


def multiply(pairs: Pairs) -> Node:
    """The product of `node ** exponent`. Plain numbers are taken out, as the weight of a sum of one term."""
    exponents: dict[Node, float] = {}
    scale, growth, waiting = 1.0, [], list(pairs)
    while waiting:
        exponent, node = waiting.pop()
        whole = exponent % 1 == 0
        if node.kind == SUM and (lead := _lead(node, whole)) != 1:
            scale *= _power(lead, exponent)
            if lead != 0:
                waiting.append((exponent, add([(number / lead, term) for number, term in node.pairs])))
        elif node.kind == PRODUCT and (whole or not node.args or (len(node.args) == 1 and node.numbers[0] % 2 != 0)):
            waiting += [(exponent * inner, factor) for inner, factor in node.pairs]
        elif node.head is EXP:
            growth.append((exponent, node.args[0]))
        elif node in exponents:  # the two exponents may add up to one that lets the node be opened
            waiting.append((exponents.pop(node) + exponent, node))
        else:
            exponents[node] = exponent
    for weight, term in terms_of(call(EXP, add(growth))) if growth else []:
        scale *= weight
        exponents[term] = float(term is not ONE)
    product = _collect(PRODUCT, exponents)
    return product if scale == 1 else add([(scale, product)])


def call(operator: Operator, *args: Node) -> Node:
    """`operator(*args)`, with constants folded and the plainest identities applied."""
    terms = terms_of(args[0])
    if all(term is ONE for arg in args for _, term in terms_of(arg)):
        with np.errstate(all="ignore"):
            return constant(float(operator(*(sum(weight for weight, _ in terms_of(arg)) for arg in args))))
    if operator is EXP:
        if terms[0][1] is ONE and abs(terms[0][0]) < 30:
            return add([(math.exp(terms[0][0]), call(EXP, add(terms[1:])))])
        if len(terms) == 1 and terms[0][1].head is LOG:
            return multiply([(terms[0][0], terms[0][1].args[0])])
    elif operator is LOG:
        if args[0].head is EXP:
            return args[0].args[0]
        if args[0].kind == SUM and (lead := _lead(args[0], whole=False)) != 1:
            inner = add([(number / lead, term) for number, term in terms])
            return add([(math.log(lead), ONE), (1.0, call(LOG, inner))])
    elif (operator is SIN or operator is COS or operator is TANH) and terms[-1][0] < 0:
        return add([(1.0 if operator is COS else -1.0, call(operator, add([(-1.0, args[0])])))])
    return Node(CALL, operator, (), args)


def rebuild(node: Node, args: Iterable[Node], numbers: Iterable[float] | None = None) -> Node:
    """A node of the same kind, with other arguments or numbers."""
    if node.kind == CALL:
        return call(node.head, *args)
    pairs = zip(node.numbers if numbers is None else numbers, args, strict=True)
    return node if node.kind == VARIABLE else add(pairs) if node.kind == SUM else multiply(pairs)


def replace(node: Node, path: Path, new: Node) -> Node:
    if not path:
        return new
    at = path[0]
    return rebuild(node, (*node.args[:at], replace(node.args[at], path[1:], new), *node.args[at + 1 :]))


def substitute(node: Node, value_of: Callable[[int], Node]) -> Node:
    """Put an expression in the place of each variable."""
    if node.kind == VARIABLE:
        return value_of(node.head)
    return rebuild(node, [substitute(arg, value_of) for arg in node.args])


def rescaled(node: Node, scales: np.ndarray, factor: float) -> Node:
    """`factor * node(scales * variables)`."""
    return add([(float(factor), substitute(node, lambda at: add([(float(scales[at]), variable(at))])))])


def with_constants(node: Node, values: Iterator[float]) -> Node:
    """Draw new constants from `values`, in the order of `node.constants`."""
    if not node.constants:
        return node
    numbers = [next(values) if is_free(node.kind, number) else number for number in node.numbers]
    return rebuild(node, [with_constants(arg, values) for arg in node.args], numbers)


def shape_of(node: Node) -> Node:
    """The tree with one dummy for all its constants, so that fits with the same structure are equal."""
    numbers = tuple(0.1 if is_free(node.kind, number) else number for number in node.numbers)
    return Node(node.kind, node.head, numbers, tuple(map(shape_of, node.args)))


def is_polynomial(node: Node) -> bool:
    whole = node.kind != PRODUCT or all(number > 0 and number % 1 == 0 for number in node.numbers)
    return whole and node.kind != CALL and all(map(is_polynomial, node.args))


def sites(node: Node, path: Path = ()) -> list[tuple[Path, Node]]:
    """Every subexpression, with the way to it."""
    found = [(path, node)]
    for at, arg in enumerate(node.args):
        found += sites(arg, (*path, at))
    return found


def variables_of(node: Node) -> list[int]:
    return sorted({leaf.head for _, leaf in sites(node) if leaf.kind == VARIABLE})


def _has_fraction(node: Node) -> bool:
    return node.kind == SUM and any(term.kind == PRODUCT and min(term.numbers, default=0) < 0 for term in node.args)


def _collect(kind: int, numbers: dict[Node, float]) -> Node:
    args = [node for node, number in numbers.items() if number != 0]
    if len(args) == 1 and numbers[args[0]] == 1:
        return args[0]
    if not args and kind == PRODUCT:
        return ONE
    args.sort(key=lambda node: (node.key, node.constants))
    return Node(kind, None, tuple([numbers[node] for node in args]), tuple(args))


def _lead(node: Node, whole: bool) -> float:
    """The factor to take out of a sum, so that one weight is 1 or -1 and the others can be told from the data."""
    sizes = [abs(number) for number in node.numbers]
    if not sizes:
        return 0.0
    if not all(1e-150 < size < 1e150 for size in sizes):
        return 1.0
    at = sizes.index(1) if 1 in sizes else 0
    return node.numbers[at] if whole else sizes[at]


def _power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        return math.nan
