"""How far a state can be pushed before the model stops answering in proportion."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ..ensemble import Model, Starts, epsilon, kernel, namespace, on_lattice, probe, require_precision, settle

PATHS = 64
RUNGS = 16
# A push is too large once doubling it changes the mean size of its effect by this share more or less than twofold,
# unless that would add up to less than the second share of the push over the whole horizon.
BENT, HARMLESS = 0.25, 0.01
# A kick of fewer units of rounding than this would be noisy.
LEAST_KICK = 1024
TYPICAL_SHARE, LARGEST_SHARE = 0.06, 0.2


class Scales(NamedTuple):
    centre: Any  # [effect]: typical values
    reach: Any  # [cause]: the push that moves the state by one standard deviation, or less if that is not linear
    rounding: Any  # [cause]: of the numbers that a push is added to
    counts: Any  # [cause]: whether it pushes whole numbers, between which a step with jumps may mean nothing
    at_zero: Any  # whether such a count is sometimes too small for a kick down
    imprecise: Any

    def kicks(self, samples: int) -> Any:
        """Bias grows as the square of the kick and the error in chaos as its inverse, so the best falls as N^(-1/6)."""
        share = min(LARGEST_SHARE, TYPICAL_SHARE * (1e6 / samples) ** (1 / 6))
        return self.at_least_resolved(share * self.reach)

    def at_least_resolved(self, kicks: Any) -> Any:
        xp = namespace(kicks, self)
        return xp.where(self.counts, xp.maximum(xp.round(kicks), 1), xp.maximum(kicks, LEAST_KICK * self.rounding))


def scales_of(model: Model, starts: Starts, words: Any, pushes: Any, steps: int, kicked: bool) -> Scales:
    """Survey the pilot's states. Unless they will be `kicked` by a size of our choosing, the spread is enough."""
    xp = jnp if model.traced else np
    near = probe(model, starts.pilot)
    spread, size = _spread(near.visible), xp.abs(near.visible).max(axis=1)
    if (starts.given or starts.restart) and model.system.noise_size and (model.traced or not spread.all()):
        ends = settle(model, words, starts.pilot, steps)  # see how far the paths part by themselves
        spread = xp.where(spread > 0, spread, xp.nan_to_num(_spread(probe(model, ends).visible)))
    lengths = xp.linalg.norm(pushes / or_at_rest(spread, size), axis=1)
    if model.system.inputs:
        lengths = _with_resting_inputs(model, starts, pushes, spread, lengths)
    reach, rounding = 1 / xp.where(lengths > 0, lengths, 1), epsilon() * (xp.abs(pushes) * size).max(axis=1)
    whole = on_lattice(near.visible, near.change[: len(size)]) & (model.system.noise_size > 0 and not model.smooth)
    counts = on_lattice(pushes) & ((pushes == 0) | whole).all(axis=1)
    at_zero = (counts[:, None] & (pushes != 0) & (near.visible.min(axis=1) == 0)).any()
    scales = Scales(near.effects.mean(axis=1), reach, rounding, counts, at_zero, False)
    if not kicked:
        return scales
    least = LEAST_KICK * rounding
    top = xp.maximum(reach, least / TYPICAL_SHARE)
    linear = linear_range(model, starts, pushes, top, rounding, steps)
    wanted, essential = (
        ((linear < top) & (least > share * linear) & ~counts).any() for share in (TYPICAL_SHARE, LARGEST_SHARE)
    )
    cause = "a kick that rounding leaves intact is too large to be linear"
    imprecise = require_precision(model, wanted, essential, cause)
    return scales._replace(reach=xp.minimum(reach, linear), imprecise=imprecise)


def linear_range(model: Model, starts: Starts, pushes: Any, top: Any, rounding: Any, steps: int) -> Any:
    """`[cause]`: the push, up to `top`, at which one step or an effect stops being linear on average.

    A phase that winds on spreads without bound, but its sine bends within a radian. Kinks and jumps do not count: the
    paths that straddle one grow in number as the push does.
    """
    xp, floats = jnp if model.traced else np, jnp.result_type(float)
    paths = min(PATHS, 2 ** starts.pool.bit_length() // 2) if starts.pool and not model.system.noise_size else PATHS
    noise = np.random.default_rng(0).standard_normal((paths, model.system.noise_size))
    rungs = xp.floor(xp.log2(top / (64 * rounding + 1e-30))).clip(1, RUNGS)
    units = or_at_rest(_spread(starts.pilot), xp.abs(starts.pilot).max(axis=1))
    arrays = starts.pilot[:, :paths].T, noise, units, pushes, top / 2**rungs, top, HARMLESS / steps
    return xp.asarray(_linear_range(model, *(xp.asarray(array, floats) for array in arrays)))


def _with_resting_inputs(model: Model, starts: Starts, pushes: Any, spread: Any, lengths: Any) -> Any:
    """An input that never varies, such as a parameter, is pushed by up to its unit, as far as one step lets it."""
    xp, system = jnp if model.traced else np, model.system
    resting = ((pushes == 0) | (np.isin(system.names, system.inputs) & (spread == 0))).all(axis=1)
    if not model.traced and not resting.any():
        return lengths
    states, floats = starts.pilot[:, :PATHS].T, starts.pilot.dtype
    noise = np.random.default_rng(0).standard_normal((PATHS, system.noise_size)).astype(floats)
    moved = xp.asarray(_moved(model, states, noise, (pushes / 64).astype(floats))) * 64
    units = or_at_rest(spread, xp.abs(probe(model, starts.pilot).visible).max(axis=1))
    return xp.where(resting, xp.maximum(xp.nan_to_num(xp.linalg.norm(moved / units, axis=1)), 1), lengths)


@kernel.brief
def _moved(model: Model, states: Any, noise: Any, pushes: Any) -> jax.Array:
    """`[cause, variable]`: the root mean square change that each push makes one step later."""
    system = model.system
    later = lambda push: jax.vmap(lambda x, e: system.observe(system.step(system.kick(x, push), e)))(states, noise)
    ends = lax.map(later, jnp.concatenate([0 * pushes[:1], pushes]))
    return jnp.sqrt(((ends[1:] - ends[0]) ** 2).mean(axis=1))


def or_at_rest(spread: Any, size: Any) -> Any:
    """The spread, or for a variable that has none, a fiftieth of its size."""
    xp = namespace(spread, size)
    return xp.where(spread <= 8 * epsilon() * size + 1e-18, 0.02 * xp.where(size > 1e-15, size, 1), spread)


@kernel.brief
def _linear_range(
    model: Model, states: Any, noise: Any, units: Any, pushes: Any, bottom: Any, top: Any, harmless: Any
) -> jax.Array:
    system, size = model.system, len(units)

    def answer(state: jax.Array, noise: jax.Array, push: jax.Array) -> tuple[jax.Array, ...]:
        kicked = jax.vmap(system.kick, (None, 0))(state, jnp.stack([push, -push]))
        after, effects = jax.vmap(system.step, (0, None))(kicked, noise), jax.vmap(model.read)(kicked)
        both, rounded = (jnp.concatenate(pair, axis=1) for pair in ((after - kicked, effects), (after, effects)))
        return jnp.abs(both[0] - both[1]), jnp.abs(rounded).max(axis=0), jnp.abs(kicked[0] - kicked[1])

    def climb(cause: tuple[jax.Array, ...]) -> jax.Array:
        push, bottom, top = cause

        def rung(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            length, below, _ = carry
            above, rounded, moved = jax.vmap(answer, (0, 0, None))(states, noise, length * push)
            misses, expected = above - 2 * below, 2 * below.mean(axis=0)
            slack = 3 * misses.std(axis=0) / len(states) ** 0.5 + 8 * epsilon() * rounded.mean(axis=0)
            excess = jnp.maximum(jnp.abs(misses.mean(axis=0)) - slack, 0) - BENT * expected
            step_is_linear = (excess[:size] / units).sum() <= harmless * (moved.mean(axis=0) / units).sum()
            return 2 * length, above, (length == bottom) | (step_is_linear & (excess[size:] <= 0).all())

        first = bottom, jnp.zeros((len(states), size + len(model.effects))), jnp.array(True)
        length, _, linear = lax.while_loop(lambda carry: carry[2] & (carry[0] < 1.5 * top), rung, first)
        return jnp.where(linear, top, length / 4)

    with jax.default_matmul_precision("highest"):
        return lax.map(climb, (pushes, bottom, top))


def _spread(values: Any) -> Any:
    return (values - values[:, :1]).std(axis=1)
