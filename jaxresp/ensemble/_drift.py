"""Tests of whether the pilot's paths still change in distribution."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from ._sampling import PILOT


def unsteady(quarter: Any, half: Any, whole: Any, floor: Any) -> Any:
    """`[element]`: whether `[element, path]` values at a quarter, a half and all of a time differ."""
    return differ(quarter, half, floor) | differ(half, whole, floor) | differ(quarter, whole, floor)


def differ(before: Any, after: Any, floor: Any) -> Any:
    """For each element: has its mean, or its spread, changed along the same paths?"""
    xp = after.__array_namespace__()
    width = lambda states: xp.abs(states - states.mean(axis=1, keepdims=True))
    changes = xp.stack([after - before, width(after) - width(before)])
    size = xp.abs(changes).max(axis=(0, 2)) + jnp.finfo(after.dtype).tiny  # keeps the squares in range
    changes = changes / size[:, None]
    return ~(xp.abs(changes.mean(axis=2)) <= threshold(len(after)) * changes.std(axis=2) + floor / size).all(axis=0)


def threshold(tests: int) -> float:
    """In standard deviations, for a mean over the pilot: one false alarm in a few hundred."""
    return float(np.sqrt(2 * np.log(600 * tests) / PILOT))


def standardised(values: Any) -> Any:
    spread = values.astype(float).std(axis=1, keepdims=True)
    return (values - values.mean(axis=1, keepdims=True)) / values.__array_namespace__().where(spread > 0, spread, 1)
