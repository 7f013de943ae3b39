"""Multiple shooting: the parameters of a system, fitted so that its simulated paths follow a record.

The record is cut into pieces, and each is simulated from a state of its own, its node. The cost is

    sum |residuals(node[k], parameters)|**2 + sum |end(node[k], parameters) - node[k + 1]|**2 / slack[k]

A slack of zero joins two pieces into one path, an infinite one leaves them apart, and any other is the variance of
noise in the dynamics. Each Gauss-Newton step eliminates the nodes by one banded solve, as a Kalman smoother would. So
its time is linear in the record, and it is well conditioned in chaos, where one long simulation is not.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import get_lapack_funcs

from ._gauss_newton import levenberg_marquardt

# The precision of a pull on each node towards where it stands. It settles states that no row shows.
NODE_DAMPING = 1e-2
# The LU factors of a banded matrix, and solves with them. `solve_banded` would not give the determinant.
factorize, substitute = get_lapack_funcs(("gbtrf", "gbtrs"), dtype=np.float64)


class Pieces(NamedTuple):
    """Simulated pieces, to first order in their nodes and the parameters.

    For one piece, `r` is the record less the simulation, over the size of its noise. `X` and `P` are the derivatives
    of the simulation, likewise weighted, by the node and by the parameters.
    """

    square: float  # r'r, over all pieces
    gram: np.ndarray  # [parameter, parameter]: P'P, over all pieces
    pull: np.ndarray  # [parameter]: P'r, likewise
    node_gram: np.ndarray  # [piece, state, state]: X'X
    node_pull: np.ndarray  # [piece, state]: X'r
    cross: np.ndarray  # [piece, state, parameter]: X'P
    ends: np.ndarray  # [piece, state]: the state at the next node's time
    end_by_node: np.ndarray  # [piece, state, state]
    end_by_parameter: np.ndarray  # [piece, state, parameter]


@dataclasses.dataclass(frozen=True)
class Shot:
    """One simulation of all the pieces, as a least-squares problem in the parameters alone."""

    parameters: np.ndarray
    nodes: np.ndarray  # [piece, state]
    pieces: Pieces
    cost: float
    floor: float  # the cost once the nodes have taken `node_step`
    gram: np.ndarray
    pull: np.ndarray
    node_step: np.ndarray  # [piece, state]
    node_by_parameter: np.ndarray  # [piece, state, parameter]: how the best nodes move with the parameters
    log_determinant: float  # what integrating the nodes out adds to minus twice the log-likelihood


@dataclasses.dataclass(frozen=True)
class Shooting:
    """A multiple-shooting problem (Bock's method, with the nodes eliminated as in variable projection).

    Attributes:
        simulate: From the parameters and the nodes to their `Pieces`.
        slack: `[piece, state]`, from each piece to the next. It is infinite for the last piece of a run.
        precision: Of a normal prior, for each parameter.
        anchor: The mean of that prior.
        project: If given, it moves the nodes of each trial so that joined pieces meet exactly.
    """

    simulate: Callable[[np.ndarray, np.ndarray], Pieces]
    slack: np.ndarray
    precision: np.ndarray | float = 0.0
    anchor: np.ndarray | float = 0.0
    project: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    def at(self, parameters: np.ndarray, nodes: np.ndarray, damping: float = 0.0) -> Shot | None:
        """The problem about this point, or None if a simulation fails there."""
        with np.errstate(all="ignore"):
            nodes = nodes if self.project is None else self.project(parameters, nodes)
            return self.condensed(parameters, nodes, self.simulate(parameters, nodes), damping)

    def solve(
        self, shot: Shot, *, steps: int, tolerance: float, damping: float = 1e-6, scaled: bool = True
    ) -> tuple[Shot, float]:
        """The best point found from `shot`, and the last damping. The settings are `levenberg_marquardt`'s."""

        def moved(shot: Shot, step: np.ndarray, damping: float, share: float) -> Shot | None:
            nodes = shot.nodes + share * shot.node_step + shot.node_by_parameter @ step
            return self.at(shot.parameters + step, nodes, 0.0 if scaled else damping)

        return levenberg_marquardt(shot, moved, steps=steps, tolerance=tolerance, damping=damping, scaled=scaled)

    def condensed(self, parameters: np.ndarray, nodes: np.ndarray, pieces: Pieces, damping: float = 0.0) -> Shot | None:
        """Eliminate the nodes, and the multipliers of the joins, from the Karush-Kuhn-Tucker equations."""
        (count, size), joined = nodes.shape, np.isfinite(self.slack[:, :1])
        gaps = np.where(joined, np.roll(nodes, -1, axis=0) - pieces.ends, 0)
        sides = np.empty((count, 2 * size, 1 + len(parameters)))
        sides[:, :size, 0], sides[:, :size, 1:] = pieces.node_pull, pieces.cross
        sides[:, size:, 0], sides[:, size:, 1:] = gaps, np.where(joined[..., None], pieces.end_by_parameter, 0)
        sides, reach = sides.reshape(2 * size * count, -1), 2 * size - 1
        node_damping = NODE_DAMPING + (damping and damping * np.median(np.diag(pieces.gram))) * ~np.roll(joined, 1)
        node_gram = pieces.node_gram + node_damping[..., None] * np.eye(size)
        factors, pivots, singular = factorize(
            self._band(node_gram, pieces.end_by_node), reach, reach, overwrite_ab=True
        )
        if singular or not np.isfinite(log_determinant := np.log(np.abs(factors[2 * reach])).sum()):
            return None
        solved = substitute(factors, reach, reach, sides, pivots)[0]
        explained, moves = sides.T @ solved, solved.reshape(count, 2 * size, -1)[:, :size]
        precision, departure = self.precision + np.zeros(len(parameters)), parameters - self.anchor
        floor = pieces.square - explained[0, 0] + precision @ departure**2
        gram = pieces.gram - (explained[1:, 1:] + explained[1:, 1:].T) / 2 + np.diag(precision)
        pull = pieces.pull - explained[0, 1:] - precision * departure
        # Where pieces meet this is the plain cost. Elsewhere a gap costs what closing it would move the residuals.
        step = moves[..., 0]
        cost = floor + np.einsum("ks,kst,kt->", step, node_gram, step)
        if not (floor > 0 and np.isfinite(cost + gram.sum())):
            return None
        return Shot(parameters, nodes, pieces, cost, floor, gram, pull, step, -moves[..., 1:], log_determinant)

    def _band(self, node_gram: np.ndarray, end_by_node: np.ndarray) -> np.ndarray:
        """The matrix in LAPACK's band storage. Each node is followed by the multipliers of its join to the next."""
        (count, size), joined = self.slack.shape, np.isfinite(self.slack[:, :1])
        blocks, own = np.zeros((count, 2 * size, 2 * size)), np.arange(size)
        blocks[:, :size, :size] = node_gram
        blocks[:, size:, :size] = np.where(joined[..., None], end_by_node, 0)
        blocks[:, :size, size:] = blocks[:, size:, :size].mT
        blocks[:, size + own, size + own] = -np.where(joined, self.slack, 1)
        middle, band = 4 * size - 2, np.zeros((count, 2 * size, 6 * size - 2))
        rows, columns = _block_places(2 * size)
        band[:, columns, middle + rows - columns] = blocks.reshape(count, -1)
        band[:, size:, middle + size] = -1.0 * joined
        band[1:, :size, middle - size] = -1.0 * joined[:-1]
        return band.reshape(2 * size * count, -1).T


@functools.cache
def _block_places(size: int) -> tuple[np.ndarray, np.ndarray]:
    return np.divmod(np.arange(size * size), size)


def correlation_time(residuals: np.ndarray) -> np.ndarray:
    """`[variable]`: how many of `residuals[row, variable]` are worth one independent row.

    It is the sum of their autocorrelations, up to the first that is not positive.
    """
    power = np.abs(np.fft.rfft(residuals, 2 * len(residuals), axis=0)) ** 2
    covariances = np.fft.irfft(power, axis=0)[: len(residuals)]
    correlations = covariances / covariances[0].clip(1e-300)
    return (2 * (correlations * np.cumprod(correlations > 0, axis=0)).sum(axis=0) - 1).clip(1)
