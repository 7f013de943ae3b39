"""A record cut into pieces of one length, and the compiled simulation of those pieces with its derivatives."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

from .. import parallel
from ..fitting import Pieces
from ..series import Scaling, Series, window_rows
from ._state_equations import StateEquations

# The pieces of one compiled call. Their derivatives then stay in the cache, and any record shares the compilation.
BATCH = 16


@dataclasses.dataclass(frozen=True)
class Signals:
    """A record in standard units. An output may be missing anywhere. A missing input ends a run."""

    inputs: np.ndarray  # [row, input]
    outputs: np.ndarray  # [row, output]
    known: np.ndarray  # [row, term]: the record's regressors, centred
    age: np.ndarray  # [row]: how many rows of its run come before it, or -1 where an input is missing

    @classmethod
    def of(cls, series: Series, driven: np.ndarray, scaling: Scaling) -> "Signals":
        values, rows = scaling.apply(series.values), np.arange(len(series))
        given = series.replace(values=np.where(driven, 0.0, values))
        first = ~np.isin(rows, window_rows(given, 1))
        age = np.where(np.isnan(given.values).any(axis=1), -1, rows - np.maximum.accumulate(rows * first))
        known = Scaling.of(series.regressors).apply(series.regressors)
        return cls(np.nan_to_num(values[:, ~driven]), values[:, driven], known, age)

    @functools.cached_property
    def filled(self) -> np.ndarray:
        """The outputs with their gaps bridged by straight lines, for first guesses only."""
        rows = np.arange(len(self.age))
        return np.column_stack([np.interp(rows, rows[~np.isnan(own)], own[~np.isnan(own)]) for own in self.outputs.T])

    def shifted(self, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """`[row, offset]`: the rows so far from each. Before a run begins, its first row stands in."""
        return (rows[:, None] + np.maximum(offsets, -self.age[rows, None])).clip(0, len(self.age) - 1)

    def within(self, before: int, after: int, most: int) -> np.ndarray:
        """Up to `most` rows, spread over the record, that have so many rows of their run before and after them."""
        rows = np.flatnonzero(self.age >= before + after) - after
        missing = np.append(0, np.isnan(self.outputs).mean(axis=1).cumsum())
        gaps = missing[rows + after + 1] - missing[rows - before]
        rows = rows[gaps <= 1.5 * np.median(gaps)] if len(rows) else rows  # a long gap is no straight line
        return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]


@dataclasses.dataclass(frozen=True)
class Segments:
    """Pieces of a record. Their weights are the equations', and then those of the known terms in each output."""

    first: np.ndarray  # [piece]: rows of the record
    inputs: np.ndarray  # [piece, row, input]
    outputs: np.ndarray  # [piece, row, output]: zero where not `seen`
    known: np.ndarray  # [piece, row, term]
    seen: np.ndarray  # [piece, row, output]
    begins: np.ndarray  # [piece]: whether it is the first of a run

    @classmethod
    def of(cls, signals: Signals, length: int) -> "Segments":
        first = np.flatnonzero((signals.age >= 0) & (signals.age % length == 0))
        rows = (first[:, None] + np.arange(length)).clip(max=len(signals.age) - 1)
        inside = signals.age[rows] == signals.age[first, None] + np.arange(length)
        seen = inside[..., None] & ~np.isnan(signals.outputs[rows])
        outputs = np.where(seen, signals.outputs[rows], 0)
        return cls(first, signals.inputs[rows], outputs, signals.known[rows], seen, signals.age[first] == 0)

    def __len__(self) -> int:
        return len(self.first)

    @property
    def length(self) -> int:
        return self.seen.shape[1]

    @property
    def follows(self) -> np.ndarray:
        """`[piece]`: whether it goes on where the one before it ends."""
        return (np.diff(self.first, prepend=-self.length - 1) == self.length) & ~self.begins

    def take(self, pieces: np.ndarray) -> "Segments":
        return Segments(*(getattr(self, field.name)[pieces] for field in dataclasses.fields(self)))

    def run(
        self, equations: StateEquations, weights: np.ndarray, nodes: np.ndarray, joined: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The states and the errors, `[piece, row, ...]`. A piece that is `joined` to the last ignores its node."""
        states, outputs, end = [], [], nodes[0]
        with jax.enable_x64(True):
            for batch in self._batches(nodes, joined, self.inputs, self.known):
                end, (own_states, own_outputs) = _run(equations, weights, end, *batch)
                states.append(own_states)
                outputs.append(own_outputs)
            states, outputs = (np.concatenate(parts)[: len(self)] for parts in (states, outputs))
        return states, np.where(self.seen, self.outputs - outputs, 0)

    def linearized(
        self, equations: StateEquations, precision: np.ndarray, weights: np.ndarray, nodes: np.ndarray
    ) -> Pieces:
        """`precision[piece, row, output]` is one over the size of the noise, or zero to leave a value out."""
        size = equations.states

        def sums(batch: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
            with jax.enable_x64(True):
                table, ends, moved = map(np.asarray, _linearize(equations, weights, *batch))
            flat = table.reshape(-1, table.shape[-1])
            with np.errstate(all="ignore"):  # a trial may blow up, and this is another thread than the caller's
                return (flat.T @ flat)[None], table[..., : 1 + size].mT @ table, ends, moved

        batches = self._batches(nodes, self.inputs, self.known, self.outputs, precision)
        whole, *parts = map(np.concatenate, zip(*parallel.spread(sums, batches), strict=True))
        whole, (own, ends, moved) = whole.sum(axis=0), (part[: len(self)] for part in parts)
        node, rest = slice(1, 1 + size), slice(1 + size, None)
        by_piece = whole[0, rest], own[:, node, node], own[:, 0, node], own[:, node, rest]
        return Pieces(whole[0, 0], whole[rest, rest], *by_piece, ends, moved[..., :size], moved[..., size:])

    def _batches(self, *arrays: np.ndarray) -> list[tuple[np.ndarray, ...]]:
        spare = -len(self) % BATCH
        padded = [np.concatenate([part, np.zeros_like(part, shape=(spare, *part.shape[1:]))]) for part in arrays]
        return [tuple(part[at : at + BATCH] for part in padded) for at in range(0, len(self), BATCH)]


def _step(
    equations: StateEquations, weights: jax.Array, state: jax.Array, inputs: jax.Array, known: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The next state, and this row's outputs."""
    own, fitted = equations.with_weights(weights), sum(part.size for part in equations[:3])
    output = own.output(state, inputs)
    return own.advance(state, inputs), output + weights[fitted:].reshape(len(output), len(known)) @ known


@jax.jit
def _run(equations: StateEquations, weights: jax.Array, end: jax.Array, *batch: jax.Array) -> tuple:
    def row(state: jax.Array, given: tuple[jax.Array, jax.Array]) -> tuple:
        after, output = _step(equations, weights, state, *given)
        return after, (state, output)

    def piece(end: jax.Array, own: tuple[jax.Array, ...]) -> tuple:
        node, joined, inputs, known = own
        return jax.lax.scan(row, jnp.where(joined, end, node), (inputs, known))

    return jax.lax.scan(piece, end, batch)


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, None, 0, 0, 0, 0, 0))
def _linearize(equations: StateEquations, weights: jax.Array, node: jax.Array, *piece: jax.Array) -> tuple:
    """A table `[row * output, 1 + state + weight]` of residuals and their derivatives, the end, and its derivatives.

    One reverse pass for each state gives a row's own derivatives. The chain rule then carries those of all the weights
    along together, at far less cost than a forward pass for each.
    """
    size = len(node)

    def row(carry: tuple[jax.Array, jax.Array], given: tuple[jax.Array, ...]) -> tuple:
        (state, moved), (inputs, known, output, precision) = carry, given
        both = lambda state, weights: (jnp.concatenate(_step(equations, weights, state, inputs, known)),) * 2
        (by_state, by_weight), values = jax.jacrev(both, (0, 1), has_aux=True)(state, weights)
        total = by_state @ moved + jnp.pad(by_weight, [(0, 0), (size, 0)])
        table = jnp.concatenate([(output - values[size:])[:, None], total[size:]], axis=1)
        return (values[:size], total[:size]), precision[:, None] * table

    (end, moved), table = jax.lax.scan(row, (node, jnp.eye(size, size + len(weights))), piece)
    return table.reshape(-1, table.shape[-1]), end, moved
