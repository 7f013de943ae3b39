"""Nonlinear least squares on the host, for problems that are too many or too varied to compile a solver for each."""

from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np

LEAST_DAMPING, MOST_DAMPING = 1e-14, 1e4


class Linearized(Protocol):
    """A sum of squares about one point: after a step it is about `floor - 2 pull @ step + step @ gram @ step`.

    `floor` is below `cost` only if the problem has further unknowns, which it has eliminated.
    """

    @property
    def cost(self) -> float: ...
    @property
    def floor(self) -> float: ...
    @property
    def gram(self) -> np.ndarray: ...
    @property
    def pull(self) -> np.ndarray: ...


Point = TypeVar("Point", bound=Linearized)


def levenberg_marquardt(
    point: Point,
    moved: Callable[[Point, np.ndarray, float, float], Point | None],
    *,
    steps: int,
    tolerance: float,
    damping: float = LEAST_DAMPING,
    scaled: bool = True,
) -> tuple[Point, float]:
    """Damped Gauss-Newton steps, `(gram + damping * D) step = pull`, with Nielsen's update of the damping.

    Args:
        point: Where to begin.
        moved: The problem after a step, or None where it is undefined. For the sake of eliminated unknowns it is also
            given the damping, and the share of their own step to take, which falls while steps fail.
        steps: The most steps to try.
        tolerance: Stop when an undamped step promises less than this share of the cost.
        damping: The first damping.
        scaled: `D` is the diagonal of `gram` (Marquardt), so that units do not matter. Otherwise it is the median
            of that diagonal (Levenberg), which keeps the idle weights of a network from running away.

    Returns:
        The best point, and the damping with which to go on from it.
    """
    failures, spectrum, axes, along = 0, np.empty(0), np.empty((0, 0)), np.empty(0)
    for _ in range(steps):
        if not failures:
            spectrum, axes = whitened(point.gram, scaled)
            along = point.pull @ axes
        own = point.cost - point.floor
        if own + along**2 @ (1 / spectrum) <= tolerance * point.cost or damping > MOST_DAMPING:
            break
        shrunk = along / (spectrum + damping)
        trial = moved(point, axes @ shrunk, damping, 0.5**failures)
        if trial is not None and trial.cost < point.cost:
            gain = (point.cost - trial.cost) / float(own + shrunk @ (2 * along - spectrum * shrunk))
            point, failures = trial, 0
            damping = max(damping * max(1 / 3, 1 - (2 * min(gain, 1) - 1) ** 3), LEAST_DAMPING)
        else:  # a damping below the curvature along the step would change nothing
            failures += 1
            curvature = float(shrunk @ (spectrum * shrunk) / (shrunk @ shrunk + 1e-300))
            damping = max(damping * 2**failures, 0.1 * curvature * (damping < 1e-3 * curvature))
    return point, min(damping, 1.0)


def whitened(gram: np.ndarray, scaled: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Positive values and axes for which `inverse(gram) = axes / values @ axes.T`, even if it is nearly singular."""
    diagonal = np.abs(np.diag(gram))
    norms = np.sqrt(diagonal if scaled else np.full_like(diagonal, np.median(diagonal))) + 1e-150
    spectrum, axes = np.linalg.eigh(gram / norms / norms[:, None])
    return spectrum.clip(0) + LEAST_DAMPING, axes / norms[:, None]
