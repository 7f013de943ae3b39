"""The one way that records are centred and scaled."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array


class Scaling(NamedTuple):
    """`user's value = offset + scale * standard value`, in float64."""

    offset: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Scaling":
        """Zero mean and unit variance for each column, ignoring what is missing."""
        mean, std = (np.nanmean, np.nanstd) if np.isnan(values).any() else (np.mean, np.std)
        scale = std(values, axis=0)
        return cls(mean(values, axis=0), np.where(scale > 0, scale, 1.0))

    def apply(self, values: Array) -> Array:
        return (values - self.offset) / self.scale

    def undo(self, values: Array) -> Array:
        return values * self.scale + self.offset
