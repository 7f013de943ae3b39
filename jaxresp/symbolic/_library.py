"""The small expressions that guided mutations put into trees, with their values on the sampled rows."""

import itertools
import random
from collections.abc import Sequence

import numpy as np

from ._operators import COS, EXP, SIN, Grammar
from ._problem import RegressionProblem
from ._tree import ONE, Node, add, call, multiply, variable
from ._values import evaluate

PIECES = 2048
FACTORS = 5
MOST_PAIRS = 40
# A piece must leave this share less of the error for each node that it adds.
SIZE_PENALTY = 0.04


class Library:
    """Products of a few atoms. The atoms are powers of the variables, functions of them, and parts of good trees."""

    def __init__(self, problem: RegressionProblem, grammar: Grammar, generator: np.random.Generator) -> None:
        self.problem, self.grammar, self.generator = problem, grammar, generator
        self.random = random.Random(int(generator.integers(2**63)))
        self.screened = 0  # score tests so far
        self.variables = [variable(at) for at in range(len(problem.inputs))]
        self.exponents = [1.0, 2.0] + [-1.0, -2.0] * grammar.division
        self.plain = self._tabulate([multiply([(power, x)]) for power in self.exponents for x in self.variables])
        self.single = self._tabulate([atom for x in self.variables for atom in self._functions_of(x)])
        some = self.random.sample(self.variables, min(len(self.variables), 8))
        self.waves = self._tabulate([atom for x in some for atom in self._waves_of(x)])

    def renew(self, parts: Sequence[Node]) -> None:
        """Draw new pieces. Every atom is one by itself, and small products are the likeliest others."""
        powers = [multiply([(power, part)]) for part in parts for power in self.exponents[::2]]
        groups = [self.plain, self.single, self.waves, self._tabulate(self._drawn()), self._tabulate(powers)]
        groups = [group for group in groups if group[0]]
        self.atoms = [ONE, *itertools.chain(*(atoms for atoms, _ in groups))]
        values = np.concatenate([np.ones((1, self.problem.rows), np.float32), *(values for _, values in groups)])
        sizes = np.array([0] + [atom.size + atom.surcharge + len(atom.constants) + 1 for atom in self.atoms[1:]])
        odds = np.concatenate([[0], *(np.full(len(atoms), 1 / len(atoms)) for atoms, _ in groups)]) / (sizes + 1) ** 1.5
        count = PIECES if self.problem.rows <= 512 else PIECES // 4

        plain = np.where(np.arange(len(odds)) <= len(self.plain[0]), odds, 0)
        draw = lambda odds, shape: self.generator.choice(len(odds), shape, p=odds / odds.sum())
        factors = np.hstack([draw(odds, (count, 2)), draw(plain if plain.any() else odds, (count, FACTORS - 2))])
        factors = factors[:, [2, 0, 3, 1, 4]] * (
            np.arange(FACTORS) < self.generator.choice([2, 2, 3, 3, 4, 5], (count, 1))
        )
        alone = np.arange(len(self.atoms))[:, None] * (np.arange(FACTORS) == 0)
        factors = np.sort(np.vstack([alone, factors]), axis=1)
        self.factors = factors[np.unique(factors @ len(self.atoms) ** np.arange(FACTORS), return_index=True)[1]]
        self.values = values[self.factors[:, -1]]
        for column in self.factors.T[:-1]:
            used = np.flatnonzero(column)
            self.values[used] *= values[column[used]]
        self.squares = self.values**2
        self.penalties = np.exp(
            SIZE_PENALTY * 128 / max(self.problem.rows, 128) * sizes[self.factors].sum(axis=1), dtype=np.float32
        )

    def piece(self, index: int) -> Node:
        return multiply([(1.0, self.atoms[at]) for at in self.factors[index].tolist()])

    def _functions_of(self, node: Node) -> list[Node]:
        atoms = [call(operator, node) for operator in self.grammar.functions if operator.arity == 1]
        waves = [atom for atom in atoms if atom.head is SIN or atom.head is COS]
        atoms += [multiply([(power, wave)]) for wave in waves for power in self.exponents[1:3]]
        atoms += [multiply([(power, node)]) for power in [3.0] + [0.5, -0.5] * self.grammar.powers]
        square = multiply([(2.0, node)])
        atoms += [multiply([(-1.0, add([(1.0, ONE), (1.0, square)]))])] * self.grammar.division
        return atoms + [call(EXP, add([(-1.0, inner)])) for inner in (node, square) if EXP in self.grammar.functions]

    def _waves_of(self, x: Node) -> list[Node]:
        """A periodogram's worth: a frequency can be fitted only from within about a turn over the range."""
        span = float(np.ptp(self.problem.inputs[x.head])) or 1.0
        angles = [add([(3 * (step + self.random.random()) / span, x)]) for step in range(1, 13)]
        return [call(wave, angle) for wave in (SIN, COS) if wave in self.grammar.functions for angle in angles]

    def _drawn(self) -> list[Node]:
        """Functions of two or three variables, or of one that is shifted and stretched to its range."""
        atoms, pick = [], self.random.choice
        pairs = list(itertools.combinations(self.random.sample(self.variables, min(len(self.variables), 12)), 2))
        for x, y in self.random.sample(pairs, min(len(pairs), MOST_PAIRS // 2)):
            both = add([(1.0, x), (pick((1.0, -1.0, -1.0)), y)])
            atoms += [multiply([(pick(self.exponents), both)])]
        for _ in range(MOST_PAIRS if self.grammar.functions else 0):
            x, y, z = (pick(self.variables) for _ in range(3))
            row, operator = self.problem.inputs[x.head], pick(self.grammar.functions)
            if (draw := self.random.random()) < 0.3:
                rate = pick((-1, 1)) * self.random.lognormvariate(0, 1) / (float(row.std()) or 1.0)
                inner = add([(rate, x), (-rate * float(pick(row)) * pick((0, 1)), ONE)])
            elif draw < 0.5:
                inner = add([(1.0, x), (pick((1.0, -1.0, -1.0)), y)])
            else:
                inner = multiply([(1.0, x), (pick(self.exponents[::2]), y), (pick((0, 0, *self.exponents[::2])), z)])
                inner = add([(pick((1.0, 1.0, -1.0, 2.0, 0.5)), inner)])
            atoms.append(call(operator, inner) if operator.arity == 1 else call(operator, x, y))
        return atoms

    def _tabulate(self, atoms: list[Node]) -> tuple[list[Node], np.ndarray]:
        inputs, values = list(self.problem.inputs), np.empty((len(atoms), self.problem.rows), np.float32)
        for at, atom in enumerate(atoms):
            values[at] = evaluate(atom, inputs)
        usable = np.abs(values).max(axis=1, initial=0) < 1e8
        return list(itertools.compress(atoms, usable)), values[usable]
