"""Random changes to a tree: the mutations and the crossover of genetic programming, and its simplifications."""

import random
from collections.abc import Callable, Iterator

from ._operators import COS, EXP, SIN, Grammar
from ._tree import (
    CALL,
    ONE,
    PRODUCT,
    SUM,
    Node,
    add,
    call,
    factors_of,
    is_free,
    multiply,
    rebuild,
    replace,
    sites,
    terms_of,
    variable,
)


def allowed(node: Node, grammar: Grammar) -> bool:
    if node.kind == CALL and node.head not in grammar.functions:
        return False
    for exponent in node.numbers if node.kind == PRODUCT else ():
        if (exponent < 0 and not grammar.division) or (exponent % 1 != 0 and not grammar.powers):
            return False
    return all(allowed(arg, grammar) for arg in node.args)


class Breeder:
    """Makes children at random."""

    def __init__(self, size: int, grammar: Grammar, seed: int) -> None:
        self.variables = [variable(at) for at in range(size)]
        self.functions, self.random = grammar.functions, random.Random(seed)
        self.mutations: list[Callable[[Node], Node]] = [
            *[self._regrow, self._times, self._plus, self._inner_plus] * 2,
            *[self._wrap, self._raise, self._renumber, self._swap, self._stretch, self._fraction, self._rename],
        ]

    def tree(self, leaves: int) -> Node:
        draw = self.random.random()
        if leaves == 1:
            node = self.random.choice(self.variables)
            node = add([(1.0, ONE), (self._number(), node)]) if draw < 0.1 else node
        else:
            split = self.random.randrange(1, leaves)
            left, right = self.tree(split), self.tree(leaves - split)
            if draw < 0.7:
                node = multiply([(1.0, left), (1.0 if draw < 0.45 else -1.0, right)])
            else:
                node = add([(1.0, left), (self.random.choice((1.0, -1.0, self._number())), right)])
        draw = self.random.random()
        return self._wrap(node) if draw < 0.15 else self._raise(node) if draw < 0.3 else node

    def mutate(self, parent: Node) -> Node:
        path, node = self.random.choice(sites(parent))
        return replace(parent, path, self.random.choice(self.mutations)(node))

    def cross(self, parent: Node, donor: Node) -> Node:
        """A subtree of the donor takes the place of one of the parent's, or joins it."""
        (path, node), graft = self.random.choice(sites(parent)), self.random.choice(sites(donor))[1]
        draw = self.random.random()
        if draw < 0.2:
            return add([(1.0, parent), (1.0, graft)])
        if draw < 0.5:
            graft = multiply([(1.0, node), (self.random.choice((1.0, -1.0)), graft)])
        return replace(parent, path, graft)

    def _number(self) -> float:
        return self.random.choice((-1, 1, 1)) * self.random.lognormvariate(-0.3, 1)

    def _small(self) -> Node:
        return self.tree(self.random.choice((1, 1, 1, 2, 2, 3)))

    def _regrow(self, _: Node) -> Node:
        return self._small()

    def _times(self, node: Node) -> Node:
        return multiply([(1.0, node), (self.random.choice((1.0, -1.0)), self._small())])

    def _plus(self, node: Node) -> Node:
        return add([(1.0, node), (self._number() / 2, self._small() if self.random.random() < 0.7 else ONE)])

    def _inner_plus(self, node: Node) -> Node:
        """Adds a part of the node itself, or a variable that is squared where the node is."""
        inner = self.random.choice(sites(node))[1]
        other = self._rename(inner) if self.random.random() < 0.6 else inner
        return add([(1.0, node), (self.random.choice((1.0, -1.0, self._number())), other)])

    def _fraction(self, node: Node) -> Node:
        below = add([(1.0, ONE), (abs(self._number()), node if self.random.random() < 0.4 else self._small())])
        return multiply([(1.0, node), (-1.0, below)])

    def _wrap(self, node: Node) -> Node:
        if not self.functions:
            return node
        operator = self.random.choice(self.functions)
        args = [node if self.random.random() < 0.5 else add([(self._number(), node)])]
        args += [self._small() for _ in range(operator.arity - 1)]
        self.random.shuffle(args)
        return call(operator, *args)

    def _raise(self, node: Node) -> Node:
        return multiply([(self.random.choice((2.0, 2.0, -1.0, -1.0, -2.0, 0.5, -0.5, 3.0, 1.01)), node)])

    def _swap(self, node: Node) -> Node:
        return self._wrap(node.args[0]) if node.kind == CALL else self._rename(node)

    def _rename(self, node: Node) -> Node:
        leaves = [path for path, leaf in sites(node) if not leaf.args]
        return replace(node, self.random.choice(leaves), self.random.choice(self.variables))

    def _stretch(self, node: Node) -> Node:
        return add([(self._number(), node), (self._number() * (self.random.random() < 0.5), ONE)])

    def _renumber(self, node: Node) -> Node:
        if not node.numbers:
            return self._raise(node)
        numbers, at = list(node.numbers), self.random.randrange(len(node.numbers))
        if node.kind == SUM:
            numbers[at] *= self._number()
        else:
            numbers[at] += self.random.choice((-1, 1, -0.5, 0.5, 0.01, 0.01))
        return rebuild(node, node.args, numbers)


def simplifications(tree: Node) -> Iterator[Node]:
    """Each way to drop a part, to round a number, or to write a part differently."""
    if sum(map(len, (_loose_exponents(node) for _, node in sites(tree)))) > 1:
        yield _rounded(tree, 1.0)
        yield _rounded(tree, 0.5)
    for path, node in sites(tree):
        for simpler in _simpler(node, whole=not path):
            yield replace(tree, path, simpler)


def _simpler(node: Node, whole: bool) -> Iterator[Node]:
    if node.kind == CALL:
        yield from node.args
        if node.head is EXP:
            yield add([(1.0, ONE), (1.0, node.args[0])])
        elif node.head in (SIN, COS) and (terms := terms_of(node.args[0]))[0][1] is ONE:
            yield call(COS if node.head is SIN else SIN, add(terms[1:]))  # the phase may be a quarter turn
        return
    pairs, build = (node.pairs, add if node.kind == SUM else multiply)
    for at, (number, arg) in enumerate(pairs):
        others = pairs[:at] + pairs[at + 1 :]
        if others:
            yield build(others)
        if node.kind == PRODUCT and is_free(PRODUCT, number):
            for near in {round(number), round(2 * number) / 2} - {0}:
                yield multiply([*others, (float(near), arg)])
        elif node.kind == PRODUCT and arg.kind == SUM and number in (1, 2):
            rest = multiply([*others, (number - 1, arg)])
            yield add([(weight, _distributed(term, rest)) for weight, term in arg.pairs])
        elif node.kind == SUM and not whole and 0.6 < abs(number) < 1.6 and abs(number) != 1:
            yield add([*others, (number / abs(number), arg)])
        if node.kind == PRODUCT and arg.kind == SUM and abs(number) in (1, 2):
            yield from _multiplied_through(node, number, arg)
    if node.kind == SUM:
        yield from _factored(pairs)


def _multiplied_through(product: Node, exponent: float, total: Node) -> Iterator[Node]:
    """The product, with one of its factors moved into this sum, or with a denominator cleared from the sum."""
    moves = [(power / exponent, factor) for power, factor in product.pairs if factor.kind != SUM]
    moves += [(-power, factor) for term in total.args for power, factor in factors_of(term) if power < 0]
    for power, factor in dict.fromkeys(move for move in moves if move[0] % 1 == 0):
        inner = _distributed(multiply([(power, factor)]), total)
        yield multiply([(1.0, product), (-exponent, total), (exponent, inner), (-power * exponent, factor)])


def expanded(node: Node) -> Node:
    """A polynomial as a sum of monomials."""
    if node.kind == SUM:
        return add([(weight, expanded(term)) for weight, term in node.pairs])
    result = ONE if node.kind == PRODUCT else node
    for exponent, factor in node.pairs:
        for _ in range(int(exponent)):
            result = add([(weight, _distributed(term, result)) for weight, term in terms_of(expanded(factor))])
    return result


def _distributed(term: Node, factor: Node) -> Node:
    return add([(weight, multiply([(1.0, term), (1.0, other)])) for weight, other in terms_of(factor)])


def _factored(pairs: list[tuple[float, Node]]) -> Iterator[Node]:
    """The sum, with all that some of its terms have in common taken out."""
    factors = [{factor: exponent for exponent, factor in factors_of(term)} for _, term in pairs]
    holders = lambda factor, exponent: tuple(at for at, own in enumerate(factors) if own.get(factor, 0) * exponent > 0)
    for group in dict.fromkeys(holders(*item) for own in factors for item in own.items()):
        if len(group) > 1:
            shared = {factor: [factors[at].get(factor, 0) for at in group] for factor in factors[group[0]]}
            common = [(min(own, key=abs), factor) for factor, own in shared.items() if min(own) * max(own) > 0]
            without = [(-exponent, factor) for exponent, factor in common]
            inner = add([(pairs[at][0], multiply([(1.0, pairs[at][1]), *without])) for at in group])
            rest = [pair for at, pair in enumerate(pairs) if at not in group]
            yield add([*rest, (1.0, multiply([*common, (1.0, inner)]))])


def _loose_exponents(node: Node) -> list[float]:
    return [number for number in node.numbers if node.kind == PRODUCT and is_free(PRODUCT, number)]


def _rounded(node: Node, grid: float) -> Node:
    snap = lambda number: round(number / grid) * grid if number in _loose_exponents(node) else number
    return rebuild(node, [_rounded(arg, grid) for arg in node.args], map(snap, node.numbers))
