"""One run of evolution on a sample of the rows."""

import collections
import math
from collections.abc import Iterable, Iterator

import numpy as np

from ._constants import FLOOR, fit_population
from ._edits import Breeder, allowed, simplifications
from ._evaluator import Evaluator, Program
from ._guidance import guided_children
from ._library import Library
from ._operators import FUNCTIONS, Grammar
from ._problem import RegressionProblem, loosened, varying_terms
from ._tree import ONE, Node, add, constant, multiply, sites, variable, with_constants

# How many members are kept at each cost.
NICHE = 5
PARENTS, INSERTIONS, RANDOM_EDITS, SIMPLIFIED = 12, 4, 80, 4


class Member:
    """A weighted sum of terms, plus a constant. Its tree is built only if it survives."""

    __slots__ = ("_numbers", "_terms", "_tree", "cost", "error", "key", "simplified", "uses")

    def __init__(self, terms: list[Node], key: str, cost: int, error: float, numbers: np.ndarray) -> None:
        self._terms, self._numbers, self._tree = terms, numbers, None
        self.key, self.cost, self.error, self.uses, self.simplified = key, cost, error, 0, False

    @property
    def tree(self) -> Node:
        if self._tree is None:
            numbers = iter(self._numbers[1:].tolist())
            pairs = [(next(numbers), with_constants(term, numbers)) for term in (ONE, *self._terms)]
            self._tree = loosened(add(pairs))
        return self._tree


class Population:
    """The best few members at every cost, which counts an expression's nodes, functions and constants."""

    def __init__(
        self, problem: RegressionProblem, grammar: Grammar, largest: int, generator: np.random.Generator
    ) -> None:
        self.problem, self.grammar, self.largest = problem, grammar, largest
        self.evaluator = Evaluator(*problem[:3], grammar.added)
        self.library = Library(problem, grammar, generator)
        self.breeder = Breeder(len(problem.inputs), grammar, int(generator.integers(2**63)))
        self.restricted = not (grammar.division and grammar.powers) or len(grammar.functions) < len(FUNCTIONS) + len(
            grammar.added
        )
        mean = np.average(problem.target, weights=problem.weights**2)
        error = float(np.mean(((problem.target - mean) * problem.weights) ** 2))
        self.members = [Member([], "", 2, max(error, FLOOR**2), np.array([0, mean]))]
        self.front, self.layers = self.members, [self.members]
        self.seen: set[object] = set()
        self.fitted = self.evaluations = 0

    @property
    def best(self) -> Member:
        return min(self.front, key=self.description_length)

    def description_length(self, member: Member) -> float:
        return self.problem.count / 2 * math.log(member.error + self.problem.resolution**2) + self.problem.code_length(
            member.tree
        )

    def begin(self, trees: Iterable[Node]) -> None:
        self.admit([*trees, *(self.breeder.tree(1 + at % 4) for at in range(self._scaled(RANDOM_EDITS)))])

    def advance(self) -> None:
        """One generation."""
        self.admit(self._children())

    def admit(self, trees: Iterable[Node]) -> None:
        """Fit the trees that are new, and keep those that are good for their cost."""
        fresh = []
        for tree in trees:
            terms = varying_terms(tree)
            size, cost, key, constants = 1, 2, "", ()
            for term in terms:
                size, cost, key = size + term.size + 3, cost + term.surcharge + 1, key + term.key
                constants += term.constants
            # Constants that start within a factor of two of each other are taken to end in the same place.
            mark = key, *[(number > 0, math.frexp(number)[1]) for number in constants]
            if not terms or size > self.largest + 2 or mark in self.seen or not math.isfinite(sum(constants)):
                continue
            self.seen.add(mark)
            if 2 * (len(constants) + len(terms)) < self.problem.rows and (
                not self.restricted or allowed(tree, self.grammar)
            ):
                fresh.append((terms, key, size + cost + len(constants)))
        if not fresh:
            return
        program = Program([terms for terms, _, _ in fresh], self.grammar.added)
        bounds = self._error_bound(np.array([cost for _, _, cost in fresh]))
        errors, numbers, evaluations = fit_population(self.evaluator, program, 2 * bounds)
        self.fitted, self.evaluations = self.fitted + len(fresh), self.evaluations + evaluations
        offspring = []
        for at in np.flatnonzero(errors < 1e6 * bounds).tolist():
            terms, key, cost = fresh[at]
            offspring.append(Member(terms, key, cost, max(float(errors[at]), FLOOR**2), numbers[at]))
        self._select(offspring)

    def _error_bound(self, costs: np.ndarray) -> np.ndarray:
        """The least error so far at each cost or below."""
        places = np.searchsorted([member.cost for member in self.front], costs, side="right") - 1
        return np.array([member.error for member in self.front])[places.clip(0)]

    def _select(self, offspring: list[Member]) -> None:
        """Keep the first few Pareto fronts, in order. Of members with the same error, only the cheapest stays."""
        keys: dict[str, Member] = {}
        for member in self.members + offspring:
            if member.key not in keys or member.error < 0.999 * keys[member.key].error:
                keys[member.key] = member
        layers: list[list[Member]] = [[] for _ in range(NICHE)]
        errors = set()
        for member in sorted(keys.values(), key=lambda member: (member.cost, member.error)):
            mark = round(math.log(member.error) * 200 * self.problem.rows)
            if mark not in errors or member.error <= FLOOR**2:
                errors.add(mark)
                for layer in layers:
                    if not layer or member.error < layer[-1].error * (1 - 0.5 / self.problem.rows):
                        layer.append(member)
                        break
        self.layers, self.front = layers, layers[0]
        self.members = [member for layer in layers for member in layer]

    def _children(self) -> Iterator[Node]:
        rng = self.breeder.random
        ranks = {id(member): rank for rank, layer in enumerate(self.layers) for member in layer}
        best = self.best
        odds = [
            (1 + 2 * (member is best))
            * 0.6 ** ranks[id(member)]
            / (1 + member.uses)
            / (1 + 3 * (member.cost > best.cost))
            for member in self.members
        ]
        parents = rng.choices(self.members, odds, k=self._scaled(PARENTS))
        parts = collections.Counter(
            node for member in parents for path, node in sites(member.tree) if path and 3 <= node.size <= 15
        )
        self.library.renew(rng.sample(list(parts), min(len(parts), 16)))
        for parent in parents:
            parent.uses += 1
        yield from guided_children([parent.tree for parent in parents], self.library, INSERTIONS)
        waiting = [member for member in self.front if not member.simplified]
        waiting.sort(key=lambda member: (member is not best, rng.random()))
        for member in waiting[: self._scaled(SIMPLIFIED)]:
            member.simplified = True
            yield from simplifications(member.tree)
        for parent in rng.choices(self.members, odds, k=self._scaled(RANDOM_EDITS)):
            if rng.random() < 0.3:
                yield self.breeder.cross(parent.tree, rng.choice(self.members).tree)
            else:
                yield self.breeder.mutate(parent.tree)

    def _scaled(self, count: int) -> int:
        """Generations on many rows are smaller, so that they stay short."""
        return math.ceil(count / len(self.evaluator.tiles) ** 0.4)


def first_guesses(problem: RegressionProblem) -> list[Node]:
    """The linear model, and the power law that a regression of logarithms gives."""
    inputs, target = problem.inputs, problem.target
    variables = [variable(at) for at in range(len(inputs))]
    guesses = [constant(1.0), *variables, add([(1.0, x) for x in variables])]
    positive, rows = np.flatnonzero((inputs > 0).all(axis=1)), target != 0
    if len(positive) and rows.sum() > len(positive):
        design = np.vstack([np.log(inputs[positive]), np.ones(len(target))]).T
        exponents = np.linalg.lstsq(design[rows], np.log(np.abs(target[rows])))[0][:-1]
        near = np.abs(exponents - exponents.round()) < 0.1
        for rounded in (exponents.round(), (2 * exponents).round() / 2, np.where(near, exponents.round(), exponents)):
            guesses.append(
                multiply([(float(power), variables[at]) for power, at in zip(rounded, positive, strict=True)])
            )
    return guesses
