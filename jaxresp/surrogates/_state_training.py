"""One candidate for a `StateSpace`, and a round of its training by multiple shooting."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from ..fitting import Shooting, Shot, correlation_time, least_squares, whitened
from ._state_equations import StateEquations
from ._state_record import Segments

# A path ends where it has magnified a change of its start so many times, as chaos does, or has strayed so many
# standard deviations from the record.
FREE_GROWTH, DRIVEN_GROWTH, FARTHEST = 30.0, 1000.0, 0.7
MOST_CUTS = 8
# The precisions of the linear weights' prior, and of a weight that is to stay as it is.
WEAK, FIXED = 1e-3, 1e10
# However long errors last, they count as so many values, and the fit leaves this share of them.
LEAST_VALUES, LEAST_LEFT = 24, 0.5
TRIAL_DRAWS = 8
# In standard units, no error counts as smaller than this.
FINEST = 1e-6


class Split(NamedTuple):
    """The pieces of a round."""

    segments: Segments
    held: np.ndarray  # [piece]: only simulated, from the end of the piece before it
    guesses: np.ndarray  # [piece, state]: the subspace's states


@dataclasses.dataclass(frozen=True)
class StateCandidate:
    """Equations in training.

    Attributes:
        weights: The equations' own, then those of the known terms.
        precision: `[weight]`, of each one's normal prior, whose mean is `anchor`.
        joined: `[piece]`, whether it is simulated from the end of the one before it, and not from its node.
        sizes: `[output]`, what its errors are divided by.
        lasting: `[output]`, the correlation time of its errors.
        error: The mean logarithm of the outputs' mean square errors on the held-out pieces.
    """

    equations: StateEquations
    weights: np.ndarray
    precision: np.ndarray
    anchor: np.ndarray
    split: Split
    nodes: np.ndarray
    joined: np.ndarray
    shot: Shot | None = None
    sizes: np.ndarray | float = 1.0
    lasting: np.ndarray | float = 1.0
    damping: float = 1e-2
    error: float = np.inf

    @classmethod
    def begin(cls, equations: StateEquations, split: Split) -> "StateCandidate":
        """The units' prior is about their first weights, since about zero they would shrink before they were of use.

        A linear or inner weight that is exactly zero stays so.
        """
        known = np.zeros(split.segments.known.shape[-1] * split.segments.outputs.shape[-1])
        linear, inner, outer = (np.ones(part.shape) for part in equations[:3])
        inner = np.where(equations.inner == 0, FIXED, 1.0)
        precision = equations._replace(
            linear=np.where(equations.linear == 0, FIXED, WEAK), inner=inner, outer=outer
        ).weights
        anchor = equations._replace(linear=0 * linear, outer=0 * outer).weights
        weights, precision, anchor = map(np.append, (equations.weights, precision, anchor), (known, known + 1, known))
        return cls(equations, weights, precision, anchor, split, split.guesses[:, : equations.states], split.held)

    @property
    def fitted(self) -> StateEquations:
        return self.equations.with_weights(self.weights)

    def run(self) -> tuple[np.ndarray, np.ndarray]:
        """The simulated states and the errors, `[piece, row, ...]`."""
        return self.split.segments.run(self.equations, self.weights, self.nodes, self.joined)

    def on(self, split: Split) -> "StateCandidate":
        """The candidate with more pieces. The states have changed their meaning, so new guesses are translated."""
        old = np.searchsorted(split.segments.first, self.split.segments.first)
        design = np.column_stack([np.ones(len(split.guesses)), split.guesses[:, : self.equations.states]])
        nodes = design @ least_squares(design[old], self.nodes, 1e-6).coefficients
        joined = split.held.copy()
        nodes[old], joined[old] = self.nodes, self.joined | split.held[old]
        moved = dataclasses.replace(self, split=split, nodes=nodes, joined=joined, shot=None)
        moved = dataclasses.replace(moved, lasting=1.0) if split.held.any() else moved
        return moved._joined(split.segments.follows) if split.segments.inputs.size else moved

    def trained(self, steps: int, horizon: float) -> "StateCandidate":
        """After so many steps on paths of up to `horizon` pieces. Its error is infinite if it fails."""
        own = self if self.shot is None else self._joined(self._predictable(self.shot, horizon))
        with np.errstate(all="ignore"):
            own = own._weighted()
            problem = own._problem()
            if (shot := problem.at(own.weights, own.nodes, own.damping)) is None:
                return dataclasses.replace(self, error=np.inf)
            shot, damping = problem.solve(shot, steps=steps, tolerance=1e-5, damping=own.damping, scaled=False)
            own = dataclasses.replace(own, weights=shot.parameters, nodes=shot.nodes, shot=shot, damping=damping)
            scored = own.split.held if own.split.held.any() else slice(None)
            squares = _mean_squares(own.run()[1][scored], own.split.segments.seen[scored])
        return dataclasses.replace(own, error=float(np.nan_to_num(np.log(squares).mean(), nan=np.inf)))

    @property
    def evidence(self) -> float:
        """How many independent values its errors are worth."""
        errors = np.where(self._used, self.run()[1], 0)
        return float(np.sum(self._used.sum(axis=(0, 1)) / correlation_time(errors.reshape(-1, errors.shape[-1]))))

    @property
    def _used(self) -> np.ndarray:
        return self.split.segments.seen & ~self.split.held[:, None, None]

    def _weighted(self) -> "StateCandidate":
        """With each output's errors scaled for their size, and for how long they last.

        A fit that follows a slow disturbance would make both look small, and so weaken the prior that should stop it.
        So the size allows for the weights that were fitted (MacKay), and within a stage the duration never falls.
        """
        errors = np.where(self._used, self.run()[1], 0)
        lasting = np.maximum(correlation_time(errors.reshape(-1, errors.shape[-1])), self.lasting)
        lasting = np.minimum(lasting, (self._used.sum(axis=(0, 1)) / LEAST_VALUES).clip(1))
        left = 1.0
        if self.shot is not None:
            spectrum, axes = whitened(self.shot.gram)
            determined = (1 - self.precision * (axes**2 @ (1 / spectrum))).clip(0, 1).sum()
            left = max(1 - determined / np.sum(self._used.sum(axis=(0, 1)) / lasting), LEAST_LEFT)
        sizes = np.sqrt(_mean_squares(errors, self._used) * lasting / left)
        return dataclasses.replace(self, sizes=sizes, lasting=lasting)

    def _problem(self) -> Shooting:
        segments = self.split.segments
        simulate = functools.partial(segments.linearized, self.equations, self._used / self.sizes)
        slack = np.where(np.roll(self.joined, -1)[:, None], 0.0, np.inf) + np.zeros(self.equations.states)
        project = lambda weights, nodes: segments.run(self.equations, weights, nodes, self.joined)[0][:, 0]
        return Shooting(simulate, slack, self.precision, self.anchor, project)

    def _predictable(self, shot: Shot, horizon: float) -> np.ndarray:
        """`[piece]`: the joins that make paths of up to `horizon` pieces, or shorter ones in chaos."""
        pieces, (segments, held, _) = shot.pieces, self.split
        joined, traces = segments.follows, np.trace(pieces.node_gram, axis1=1, axis2=2)
        growth, length = np.eye(self.equations.states), 1
        most_growth = DRIVEN_GROWTH if len(self.equations.direct) else FREE_GROWTH
        for at in range(1, len(joined)):
            growth, length = pieces.end_by_node[at - 1] @ growth, length + 1
            chaotic = np.sum(growth * (pieces.node_gram[at] @ growth)) > most_growth**2 * traces[at]
            joined[at] &= held[at] or not (chaotic or length > horizon)
            if not joined[at]:
                growth, length = np.eye(len(growth)), 1
        return joined

    def _joined(self, joined: np.ndarray) -> "StateCandidate":
        """With these joins, except where the longer path would stray from the record."""
        segments, held, _ = self.split
        squares = lambda joined: np.mean(segments.run(self.equations, self.weights, self.nodes, joined)[1] ** 2, (1, 2))
        with np.errstate(all="ignore"):
            bearable = FARTHEST**2 + 2 * squares(self.joined)
            for _ in range(MOST_CUTS):
                if not (strayed := ~(squares(joined) < bearable) & joined & ~held).any():
                    return dataclasses.replace(self, joined=joined)
                joined = joined & ~(strayed & ~np.roll(strayed, 1))
        return self

    def draws(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """`[draw, weight]` from the Laplace approximation of the posterior.

        The cost is not quadratic along directions that the record leaves open. Those are narrowed until simulations
        of some draws depart from the estimate's by about as much as their linearisation says.
        """
        assert self.shot is not None
        shot, errors, sizes = self.shot, self.run()[1], self.sizes
        spectrum, axes = whitened(shot.gram, scaled=False)
        normals = generator.standard_normal((max(count, TRIAL_DRAWS), len(spectrum)))

        def excess(step: np.ndarray) -> float:
            nodes = self.nodes + shot.node_by_parameter @ step
            moved = self.split.segments.run(self.equations, self.weights + step, nodes, self.joined)[1]
            with np.errstate(all="ignore"):
                return float(np.sum(((moved - errors) / sizes) ** 2) / (step @ shot.gram @ step + 1))

        steps = 0 * normals
        for damping in np.geomspace(1e-10, 1e4, 29):
            steps = normals / np.sqrt(spectrum + damping) @ axes.T
            if all(excess(step) < 2 for step in steps[:TRIAL_DRAWS]):
                break
        return self.weights + steps[:count]


def _mean_squares(errors: np.ndarray, seen: np.ndarray) -> np.ndarray:
    return (errors**2).sum(axis=(0, 1)) / seen.sum(axis=(0, 1)).clip(1) + FINEST**2
