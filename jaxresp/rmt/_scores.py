"""How the sizes of estimated responses are distributed among links and absent links, and the rates that follow."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .. import arguments
from ..arrays import Array
from ..ensemble import namespace
from ..errors import InputError

FDR = 0.05
SCALES, SHAPES = 128, 20
FINEST = 1 / 16  # the step of the grid in log |R|
BELOW, ABOVE = 112, 40  # steps of the grid that one entry reaches, around its root mean square
# The three weights of a quadratic B-spline, as polynomials of the place within a cell.
SPLINE = np.array([[0.5, -1.0, 0.5], [0.5, 1.0, -1.0], [0.0, 0.0, 0.5]])


class Roc(NamedTuple):
    """The shares of absent links and of links whose squared response exceeds each threshold."""

    false_positive: Array
    true_positive: Array


class ScoreDistribution(NamedTuple):
    """Any leading axes are those of a sweep."""

    levels: Array  # [level]: log |R|, evenly spaced and ascending
    above: Array  # [2, level]: the shares of absent links and of links above each level

    def auc(self) -> Array:
        """The area under the curve: the trapezoid rule at two step sizes, extrapolated."""
        false, true = self.curve()

        def area(stride: int) -> Array:
            widths = false[..., stride:] - false[..., :-stride]
            return (widths * (true[..., stride:] + true[..., :-stride])).sum(axis=-1) / (2 * stride)

        return ((4 * area(1) - area(2)) / 3).clip(0, 1)

    def curve(self) -> Roc:
        """From (0, 0) to (1, 1)."""
        xp = namespace(self.above)
        ends = xp.ones((*self.above.shape[:-1], 2), self.above.dtype)
        rates = xp.concatenate([0 * ends, self.above[..., ::-1], ends], axis=-1)
        return Roc(rates[..., 0, :], rates[..., 1, :])

    def rates(self, thresholds: Array, beta: Array = None) -> Roc:
        """The rates of `R**2 > threshold`, or with `beta` the means of `sigmoid(beta * (R**2 - threshold))`."""
        xp = namespace(self, thresholds, beta)
        flat = xp.ravel(thresholds)

        hard = lambda levels, above: _share_above(levels, above, flat)

        def soft(levels: Array, above: Array) -> Array:
            squares = xp.exp(2 * levels - (levels[1] - levels[0]))
            return (1 + xp.tanh(beta * (squares - flat[:, None]) / 2)) / 2 @ -xp.diff(above, prepend=1.0)

        each = xp.vectorize(hard if beta is None else soft, signature="(k),(k)->(t)")
        shape = (*self.levels.shape[:-1], *xp.shape(thresholds))
        return Roc(*(each(self.levels, self.above[..., kind, :]).reshape(shape)[()] for kind in (0, 1)))

    def rates_at(self, threshold: Array) -> Roc:
        """The rates at each point's own threshold."""
        each = namespace(self, threshold).vectorize(_share_above, signature="(k),(k),()->()")
        return Roc(*(each(self.levels, self.above[..., kind, :], threshold)[()] for kind in (0, 1)))

    def threshold(
        self, links_per_absent: Array, fdr: float | None = None, false_positive: float | None = None
    ) -> Array:
        """The lowest `R**2` that keeps one of the two rates of errors."""
        if of_true := false_positive is None:
            fdr = arguments.fraction("fdr", FDR if fdr is None else fdr)
            odds = fdr / (1 - fdr) * links_per_absent
        elif fdr is None:
            odds = arguments.fraction("false_positive", false_positive)
        else:
            raise InputError("Give fdr or false_positive, not both.")
        xp = namespace(self, odds)

        def crossing(levels: Array, above: Array, odds: Array) -> Array:
            excess = xp.log(above[0] + 1e-30) - xp.log(odds * (above[1] if of_true else 1) + 1e-30)
            passes = (excess <= 0) | (xp.arange(len(levels)) == len(levels) - 1)
            at = xp.maximum(xp.argmax(passes), 1)
            back = xp.clip(excess[at] / xp.minimum(excess[at] - excess[at - 1], -1e-9), 0, 1)
            return xp.exp(2 * (levels[at] - back * (levels[1] - levels[0])))

        return xp.vectorize(crossing, signature="(k),(c,k),()->()")(self.levels, self.above, odds)[()]


def pooled(parts: list[ScoreDistribution], counts: np.ndarray) -> ScoreDistribution:
    """The scores of several networks together, which have `counts[network]` absent links and links."""
    low = np.min([part.levels[..., 0] for part in parts], axis=0).astype(float)
    high = np.max([part.levels[..., -1] for part in parts], axis=0)
    levels = np.linspace(low, high, 2 * parts[0].levels.shape[-1], axis=-1)
    above = np.zeros((*low.shape, 2, levels.shape[-1]))
    for part, shares in zip(parts, counts / counts.sum(axis=0), strict=True):
        for *point, kind in np.ndindex(above.shape[:-1]):
            at = tuple(point)
            above[at][kind] += shares[kind] * _share_above(
                part.levels[at], part.above[at][kind], np.exp(2 * levels[at])
            )
    return ScoreDistribution(levels, above)


def _share_above(levels: Array, above: Array, threshold: Array) -> Array:
    xp = namespace(levels, above, threshold)
    at = xp.log(xp.maximum(threshold, np.finfo(levels.dtype).tiny)) / 2
    # Below the grid, the share that is under a level falls in proportion to the level.
    under = (1 - above[0]) * xp.exp(xp.minimum(at - levels[0], 0))
    log_odds = xp.interp(at, levels, xp.log(above + 1e-30) - xp.log(1 - above + 1e-9))
    return xp.where(at < levels[0], 1 - under, 1 / (1 + xp.exp(-log_odds)))


def normal_scores(mean: jax.Array, variance: jax.Array, links: jax.Array) -> ScoreDistribution:
    """The scores of independent normal entries `[effect, cause]`, off the diagonal.

    An entry's law is a smooth function of its scale, log sqrt(mean**2 + variance), and of its shape,
    sd / (sd + |mean|). So the entries are counted on a grid of both by spline weights, and the normal integrals
    are taken once for each node, not for each entry. The result has a continuous derivative.
    """
    counted = ~jnp.eye(len(mean), dtype=bool)
    variance = jnp.maximum(variance, 1e-36)
    square, deviation = mean**2 + variance, jnp.sqrt(variance)
    top = jnp.log(square.max()) / 2
    bottom = jnp.log(square.min()) / 2
    step = jnp.maximum((top - bottom) / SCALES, FINEST)
    counts = _count(
        (jnp.log(square) / 2 - bottom) / step,
        SHAPES * deviation / (deviation + jnp.abs(mean)),
        jnp.where(counted, links, 2),
    )
    mass = _overlap_and_add(jnp.matmul(counts, _cell_masses(step), precision="highest"))
    above = jnp.maximum(lax.cumsum(mass, axis=1, reverse=True), 0)
    levels = bottom + step * (np.arange(1, mass.shape[1]) - BELOW - 1.5)
    return ScoreDistribution(levels, jnp.minimum(above[:, 1:] / above[:, :1], 1))


def _count(scale: jax.Array, shape: jax.Array, kind: jax.Array) -> jax.Array:
    """`[2, scale, shape]`: the weight on each node. Node `n` lies at `n - 1/2`. Entries of kind 2 are left out."""
    cells = [
        jnp.clip(lax.stop_gradient(place).astype(jnp.int32), 0, size - 1)
        for place, size in ((scale, SCALES), (shape, SHAPES))
    ]
    across, along = (scale - cells[0]).reshape(-1, 1), (shape - cells[1]).reshape(-1, 1)
    first, second = np.repeat(SPLINE, 3, axis=0).T, np.tile(SPLINE, (3, 1)).T
    weights = (first[0] + across * (first[1] + across * first[2])) * (
        second[0] + along * (second[1] + along * second[2])
    )
    index = ((kind * SCALES + cells[0]) * SHAPES + cells[1]).ravel()
    table = _sums(index, weights, 3 * SCALES * SHAPES).reshape(3, SCALES, SHAPES, 3, 3)[:2]
    return sum(jnp.pad(table[..., a, b], ((0, 0), (a, 2 - a), (b, 2 - b))) for a, b in np.ndindex(3, 3))  # type: ignore


def _sums(index: jax.Array, weights: jax.Array, size: int) -> jax.Array:
    """Sums by index, in blocks: one float32 sum of millions of weights would drop the later ones."""
    blocks = -(-len(index) // 2**17)
    index = index + size * (lax.iota(jnp.int32, len(index)) >> 17)
    table = jnp.zeros((blocks * size, weights.shape[1]), weights.dtype)
    table = table.at[index].add(weights, mode="promise_in_bounds")
    return table.reshape(blocks, size, -1).sum(axis=0)


def _cell_masses(step: jax.Array) -> jax.Array:
    """`[shape, cell]`: the law of log |R| around an entry's scale, sharpened by as much as the splines blur it."""
    shape = (np.arange(-1, SHAPES + 3)[:, None] - 0.5) / SHAPES
    edges = jnp.exp(jnp.minimum(step * np.arange(-BELOW - 1, ABOVE + 2), 10)) * np.hypot(shape, 1 - shape)
    above = sum(lax.erfc((edges + sign * (1 - shape)) / (2**0.5 * np.abs(shape))) / 2 for sign in (1, -1))
    for axis in (0, 1):
        above = jnp.moveaxis(above, axis, 0)
        above = jnp.moveaxis(1.25 * above[1:-1] - (above[2:] + above[:-2]) / 8, 0, axis)
    return -jnp.diff(above, axis=1, prepend=1.0, append=0.0)


def _overlap_and_add(rows: jax.Array) -> jax.Array:
    """The sum of `[kind, row, cell]` over rows, each shifted by its own number."""
    kinds, count, width = rows.shape
    padded = jnp.pad(rows, ((0, 0), (0, 0), (0, count))).reshape(kinds, -1)
    return padded[:, : count * (width + count - 1)].reshape(kinds, count, -1).sum(axis=1)
