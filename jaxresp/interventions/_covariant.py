"""Covariant Lyapunov vectors along one path, by the backward iteration of Ginelli et al. (2007).

Forwards, `J Q = Q' R` keeps an orthonormal frame. Backwards, `C = R^-1 C'` converges from any triangular start, and
the columns of `Q C` are the vectors that the tangent map carries into each other.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ..arrays import Array
from ..ensemble import Lanes, Model, kernel
from ..errors import InputError
from ..findings import Finding
from ._estimators import Tangent
from ._frames import FRAMES, INTERVALS, LONGEST_INTERVAL, Frames

ROWS = 1000
USUAL_NUMBERS, MOST_NUMBERS = 2**22, 2**27
# Two vectors part at the difference of their exponents. This many e-folds are sought, and this many are too few.
E_FOLDS, FEWEST_E_FOLDS = 12.0, 4.0


class CovariantVectors(NamedTuple):
    path: np.ndarray  # [time, state]
    vectors: np.ndarray  # [time, state, vector]
    findings: tuple[Finding, ...]


def rows_for(steps: int | None, numbers: int) -> int:
    """How many steps of a path keep their vectors, which hold this many numbers."""
    rows = max(2, min(ROWS + 1, USUAL_NUMBERS // numbers)) if steps is None else steps + 1
    if rows * numbers > MOST_NUMBERS:
        raise InputError(
            f"Vectors at {rows:,} steps need about {rows * numbers * 1.6e-8:.0f} GB. "
            "Ask for a shorter time with vectors=, or for fewer with count=."
        )
    return rows


def covariant_vectors(
    model: Model, words: Array, frames: Frames, exponents: np.ndarray, rows: int, stride: int, settled: int
) -> CovariantVectors:
    """Along the first path of `frames`, which have had `settled` steps to align. `exponents` are for one step."""
    from scipy.linalg import solve_triangular

    gaps, count = np.nan_to_num(-np.diff(exponents[np.isfinite(exponents)]), nan=np.inf), len(exponents)
    wanted = E_FOLDS / max(gaps.min(initial=np.inf), 1e-12) if len(gaps) else 0
    longest = min(max(16 * settled, 2**14), stride * MOST_NUMBERS // (8 * count**2))
    spare = math.ceil(min(wanted, longest) / stride)
    lead = max(spare - settled // stride, 0)
    counts = np.concatenate([np.full(lead, stride), np.ones(rows, int), np.full(spare, stride)])
    counts = np.pad(counts, (0, -len(counts) % INTERVALS)).astype(np.uint32)
    state, frame, time = frames.states[:, :1], frames.vectors[..., :1], 0
    path, bases, triangles = [], [], []
    for first in range(0, len(counts), INTERVALS):
        own = counts[first : first + INTERVALS]
        states, found, factors = jax.device_get(_factors(model, words, np.uint32(time), own, state, frame))
        state, frame, time, index = states[-1], found[-1], time + int(own.sum()), first + np.arange(INTERVALS)
        shown = (index >= lead) & (index < lead + rows)
        path += list(states[shown, :, 0])
        bases += list(found[shown, :, :, 0])
        triangles += list(factors[index > lead])
    coefficients, vectors = np.triu(np.ones((count, count))), []
    for index in reversed(range(len(triangles))):
        triangle = triangles[index].astype(float)
        np.fill_diagonal(triangle, np.maximum(triangle.diagonal(), 1e-12 * triangle.diagonal().max() + 1e-30))
        coefficients = solve_triangular(triangle, coefficients, check_finite=False)
        coefficients /= np.linalg.norm(coefficients, axis=0)
        if index < rows:
            vectors.append(bases[index].T @ coefficients)
    findings = ()
    if (close := np.flatnonzero(gaps * spare * stride < FEWEST_E_FOLDS)).size:
        text = (
            f"Exponents {close[0] + 1} and {close[0] + 2}{' and others' * (len(close) > 1)} are nearly equal, "
            "so only the space that their vectors span is determined."
        )
        findings = (Finding("equal exponents", text),)
    return CovariantVectors(np.array(path, float)[:, model.free], np.array(vectors[::-1])[:, model.free], findings)


@kernel
def _factors(model: Model, words: Array, time: Array, counts: Array, state: Array, frame: Array) -> tuple[Array, ...]:
    """After each of `counts` steps: the state `[state, 1]`, the frame `[vector, state, 1]` and the factor `R`."""
    lanes = Lanes(model, most_operations=0)
    stream = lanes.stream(words, FRAMES, jnp.zeros(1, jnp.uint32))
    step = lambda carry, noise, _: Tangent().step(lanes, carry, noise)

    def interval(
        carry: tuple[Array, Array], span: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
        packed = lanes.pack(carry[0]), jax.vmap(lanes.pack)(carry[1])
        state, vectors = lanes.advance(step, packed, stream, time + span[0], span[1], LONGEST_INTERVAL)
        basis, triangle = jnp.linalg.qr(jax.vmap(lanes.unpack)(vectors)[..., 0].T)
        signs = jnp.where(triangle.diagonal() < 0, -1, 1)
        after = lanes.unpack(state), ((basis * signs).T * model.free)[..., None]
        return after, (*after, signs[:, None] * triangle)

    return lax.scan(interval, (state, frame), (jnp.cumsum(counts) - counts, counts))[1]
