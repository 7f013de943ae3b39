"""Turns a population of trees into the machine's instructions, and runs them on a sample of the rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from .. import parallel
from . import _machine as m
from ._operators import FUNCTIONS, Operator
from ._tree import CALL, ONE, SUM, VARIABLE, Node, is_free, variable

# Instructions run in the order of `DEPTH * depth + operation`.
DEPTH = 128


class Operand(NamedTuple):
    row: int  # of the data, or the number of an instruction of the same term
    depth: int = 0
    scale: float = 1.0
    constant: int = -1  # which of the term's constants the scale is


class Program:
    """The instructions of a population, in which each member is a few terms.

    A member's columns are the target, ones, and for each term its values, then its derivative for each constant.

    Attributes:
        widths: `[member]`, how many columns each has.
        linear: `[member, column]`, True for the ones and the terms' values.
        term_column: `[member, column]`, where the values of the term that a column belongs to are.
        constants: `[member, column]`, as they stand in the trees.
    """

    def __init__(self, members: Sequence[Sequence[Node]], added: tuple[Operator, ...]) -> None:
        terms = [term for member in members for term in member]
        for term in terms:
            if term.program is None:
                term.program = _translate(term, added)
        table = np.concatenate([term.program for term in terms])
        lengths, spans = np.array([(len(term.program), 1 + len(term.constants)) for term in terms]).T
        owners = np.repeat(np.arange(len(members)), [len(member) for member in members])
        self.widths = 2 + np.bincount(owners, spans, len(members)).astype(int)
        self.lengths = np.bincount(owners, lengths, len(members)).astype(int)
        term_columns = 2 + _starts(spans) - _starts(self.widths - 2)[owners]

        self.member = np.repeat(owners, lengths)
        self.order = table[:, 0].astype(np.int32)
        self.scales = table[:, 5:7]
        rows, constants = table[:, 1:3].astype(int), table[:, 3:5].astype(int)
        self.computed = rows < m.DATA
        self.operands = np.where(self.computed, rows - np.repeat(lengths, lengths)[:, None], rows)
        self.operands += self.computed * (np.repeat(np.cumsum(lengths), lengths) - np.arange(len(table)))[:, None]
        own_columns = np.repeat(term_columns, lengths)
        self.columns = np.where(constants < 0, 0, own_columns[:, None] + 1 + constants)
        self.result = np.zeros(len(table), int)
        self.result[np.cumsum(lengths) - 1] = term_columns

        shape = len(members), self.widths.max()
        self.linear, self.term_column, self.constants = np.zeros(shape, bool), np.zeros(shape, int), np.zeros(shape)
        self.linear[:, 1] = self.linear[owners, term_columns] = True
        self.term_column[self.member[:, None], self.columns] = own_columns[:, None]
        self.constants[self.member[:, None], self.columns] = self.scales
        self.term_column[:, 0] = self.constants[:, 0] = 0

    def chunks(self, members: np.ndarray) -> Iterator[np.ndarray]:
        """Groups that fit one call. Members of a like width go together, so that little is padding."""
        members = members[np.argsort(self.widths[members], kind="stable")]
        while len(members):
            columns = np.arange(1, len(members) + 1) * self.widths[members]
            count = np.count_nonzero((np.cumsum(self.lengths[members]) <= m.SLOTS) & (columns <= m.COLUMNS))
            yield members[:count]
            members = members[count:]

    def plan(self, chunk: np.ndarray, constants: np.ndarray) -> m.Instructions:
        places = np.full(len(self.widths), -1)
        places[chunk] = np.arange(len(chunk)) * self.widths[chunk].max()
        picked = np.flatnonzero(places[self.member] >= 0)
        picked = picked[np.argsort(self.order[picked], kind="stable")]
        order, member, slots = self.order[picked], self.member[picked], np.arange(len(picked))
        slot_of = np.zeros(len(self.order), int)
        slot_of[picked] = slots
        starts = np.flatnonzero((slots - np.searchsorted(order, order)) % m.BLOCK == 0)

        operands, computed, columns = self.operands[picked], self.computed[picked], self.columns[picked]
        edges, sides = np.flatnonzero(computed), operands.reshape(-1)
        sides[edges] = slot_of[picked[edges // 2] + sides[edges]]
        parents = np.full(m.DATA, m.TOP, np.int32)
        parents[sides[edges]] = edges
        scales = np.where(columns > 0, constants[member[:, None], columns], self.scales[picked]).clip(-1e30, 1e30)

        results = np.repeat(np.array([[m.TOP], [m.ZEROS]], np.int32), m.COLUMNS, axis=1)
        results[1, places[chunk]], results[1, places[chunk] + 1] = m.TARGET, m.ONES
        roots, edges = np.flatnonzero(self.result[picked]), np.flatnonzero(columns)
        results[1, places[member[roots]] + self.result[picked[roots]]] = roots
        results[:, places[member[edges // 2]] + columns.reshape(-1)[edges]] = edges, sides[edges]
        return m.Instructions(
            np.int32(len(starts)),
            _padded(starts, m.SLOTS + 1, len(picked), np.int32),
            _padded(order[starts] % DEPTH, m.SLOTS, 0, np.int32),
            _padded(sides, m.TOP, m.ONES, np.int32),
            _padded(scales.reshape(-1), m.TOP + 1, 1, np.float32),
            parents,
            results,
        )


class Evaluator:
    """The machine, loaded with some rows. One compilation serves any number of rows, and up to 60 variables."""

    def __init__(
        self, inputs: np.ndarray, target: np.ndarray, weights: np.ndarray, added: tuple[Operator, ...]
    ) -> None:
        device = parallel.host_device()  # each operation is a branch, for which an accelerator would ask the host
        (size, rows), self.run = inputs.shape, m.machine(added, device.platform)
        height = -(-(size + m.FIRST_VARIABLE - m.DATA) // 64) * 64
        filled = np.arange(-(-rows // m.ROWS) * m.ROWS)
        own = np.vstack([np.ones(rows), np.zeros(rows), weights, target, inputs])
        data = np.zeros((height, len(filled)), np.float32)
        data[: len(own)] = own[:, filled % rows]
        data[m.WEIGHTS - m.DATA, rows:] = 0
        self.tiles = jax.device_put([tile.copy() for tile in np.hsplit(data, len(filled) // m.ROWS)], device)
        self.work, self.rows = jax.device_put(m.workspace(height), device), rows

    def columns(self, program: Program, chunk: np.ndarray, constants: np.ndarray) -> Iterator[np.ndarray]:
        """`[member, column, row]` for one tile of rows after another, times the rows' weights."""
        plan, width = program.plan(chunk, constants), program.widths[chunk].max()
        for tile in self.tiles:
            self.work, columns = self.run(self.work, tile, plan)
            yield np.asarray(columns)[: len(chunk) * width].reshape(len(chunk), width, m.ROWS)


def warm_up(variables: int, added: tuple[Operator, ...]) -> None:
    """Compile the machine now."""
    program, ones = Program([[variable(0)]], added), np.ones(1)
    next(Evaluator(np.ones((variables, 1)), ones, ones, added).columns(program, np.arange(1), program.constants))


def _starts(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths) - lengths


def _padded(values: np.ndarray, length: int, fill: int, dtype: type) -> np.ndarray:
    result = np.full(length, fill, dtype)
    result[: len(values)] = values
    return result


def _translate(term: Node, added: tuple[Operator, ...]) -> np.ndarray:
    """`[instruction, field]`: its order, then the rows, the constants' numbers and the scales of its two operands."""
    lines: list[tuple[float, ...]] = []
    ones, used = Operand(m.ONES), 0

    def emit(operation: int, left: Operand, right: Operand = ones) -> Operand:
        depth = max(left[1], right[1]) + 1
        lines.append((DEPTH * depth + operation, left[0], right[0], left[3], right[3], left[2], right[2]))
        return Operand(len(lines) - 1, depth)

    def fold(operation: int, operands: list[Operand]) -> Operand:
        while len(operands) > 1:
            operands = [*operands[2:], emit(operation, operands[0], operands[1])]
        return operands[0] if operands else ones

    def plain(operand: Operand) -> Operand:
        return operand if operand[2:] == (1, -1) else emit(m.MULTIPLY, operand)

    def visit(node: Node) -> Operand:
        nonlocal used
        if node.kind == VARIABLE:
            return Operand(m.FIRST_VARIABLE + node.head)
        if node.kind == CALL:
            index = FUNCTIONS.index(node.head.name) if node.head.built_in else len(FUNCTIONS) + added.index(node.head)
            return emit(m.FIRST_FUNCTION + index, *map(visit, node.args))
        numbers = []
        for number in node.numbers:
            free = is_free(node.kind, number)
            numbers.append((number, used if free else -1))
            used += free
        parts = [(*number, ones if arg is ONE else visit(arg)) for number, arg in zip(numbers, node.args, strict=True)]
        if node.kind == SUM:
            scaled = [Operand(*plain(part)[:2], number, index) for number, index, part in parts]
            return fold(m.ADD, scaled) if scaled else Operand(m.ZEROS)
        above, below = [], []
        for number, index, part in parts:
            if abs(number) in (2, 0.5):
                part = emit(m.SQUARE if abs(number) == 2 else m.ROOT, part)
            elif abs(number) != 1:
                part, number = emit(m.POWER, part, Operand(m.ONES, 0, number, index)), 1
            (above if number > 0 else below).append(part)
        return emit(m.DIVIDE, fold(m.MULTIPLY, above), fold(m.MULTIPLY, below)) if below else fold(m.MULTIPLY, above)

    result = visit(term)
    if result.row >= m.DATA or result[2:] != (1, -1):
        emit(m.MULTIPLY, result)
    return np.array(lines)
