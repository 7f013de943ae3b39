"""Sums over samples, kept apart by group so that any linear function of them has an honest error."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ._tracing import is_traced, namespace


class Moments(NamedTuple):
    """Sums whose last axis is the group, or has length 1 where no error is wanted."""

    sums: dict[str, Any]
    counts: np.ndarray  # [group]: the starts that were tried. `sums["count"]` has those that met the condition.

    def merge(self, other: "Moments") -> "Moments":
        with np.errstate(invalid="ignore"):
            return jax.tree.map(lambda mine, theirs: mine + theirs, self, other)

    def regroup(self, clusters: np.ndarray) -> "Moments":
        """Join the columns that belong to one cluster."""
        if len(np.unique(clusters)) == len(clusters):
            return self
        member = np.equal.outer(clusters, np.unique(clusters)).astype(float)

        def join(sums: Any) -> Any:
            if sums.shape[-1] != len(clusters):
                return sums
            return jnp.matmul(sums, member, precision="highest") if is_traced(sums) else sums @ member

        with np.errstate(invalid="ignore"):  # paths that blew up are counted, and reported by the caller
            return jax.tree.map(join, self)

    @property
    def samples(self) -> int:
        return int(self.counts.sum())

    def mean(self, name: str) -> Any:
        return self.sums[name].sum(axis=-1) / self.sums["count"].sum()

    def scatter(self, name: str) -> Any:
        """`[group, ...]`: deviations whose squares sum to the variance of the mean."""
        used = np.flatnonzero(self.counts)
        excess = self.sums[name][..., used] - self.mean(name)[..., None] * self.sums["count"][used]
        correction = (len(used) / max(len(used) - 1, 1)) ** 0.5
        return namespace(excess).moveaxis(excess, -1, 0) * (correction / self.sums["count"].sum())
