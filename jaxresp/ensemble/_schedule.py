"""The kernel that carries paths from their origins to their starts."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..dynamics import NoiseKind, Stream
from ._lanes import Lanes
from ._model import Model
from ._packing import Pack
from ._sampling import ROUNDS
from ._tracing import kernel, namespace

PILOT = 256
LONGEST_BURN_IN = 2**21
JITTER = 1e-3
# Purposes of random streams. The engine's rounds take those from 0 up.
SETTLING, CHECKING, SCATTERING = 2**10, 2**11, 2**20
# Half a burn-in is cut into this many halving spans, some of which a path may sit out.
SPANS = 21


class Seeds(NamedTuple):
    states: Any  # [state, path]
    paths: Any


class Schedule(NamedTuple):
    """The steps before each round's start, and what happens on the way."""

    counts: Any  # [round]
    purpose: Any
    jitter: Any  # [state, 1 or path]: the largest first nudge, which lets the paths of a chaotic system part
    stagger: Any  # stop each burn-in at between half and all of its steps, which spreads paths over a cycle
    heat: Any  # multiply the noise by up to this in the first half of the burn-in
    restart: Any  # each round begins again from the seeds
    time: Any  # for a system with a clock: the time of each start. NaN lets the clock run.
    shuffle: Any  # begin at a random time of the period

    @classmethod
    def of(
        cls,
        burn_in: Any,
        gap: Any = 0,
        rounds: int = 1,
        length: int = ROUNDS,
        *,
        purpose: Any = SETTLING,
        jitter: Any = 0.0,
        stagger: Any = True,
        heat: Any = 1.0,
        restart: bool = False,
        time: Any = np.nan,
        shuffle: Any = False,
    ) -> "Schedule":
        xp, index = namespace(burn_in, gap, purpose, jitter, stagger, heat, time, shuffle), np.arange(length)
        counts = xp.where(index == 0, burn_in, xp.where(index < rounds, gap, 0)).astype(np.uint32)
        jitter, heat, time = (xp.asarray(number, jnp.result_type(float)) for number in (jitter, heat, time))
        stagger, shuffle = xp.asarray(stagger), xp.asarray(shuffle)
        return cls(counts, xp.asarray(purpose, np.uint32), jitter, stagger, heat, np.asarray(restart), time, shuffle)


def follow(model: Model, words: Any, states: Any, steps: Any, gap: Any, rounds: int, **how: Any) -> Any:
    """`[round, state, path]`: the states after a burn-in of `steps`, and then after each gap."""
    paths = np.arange(states.shape[1], dtype=np.uint32)
    how["jitter"] = how.get("jitter", 0.0) * np.ones((len(states), 1))
    schedule = Schedule.of(steps, gap, rounds, rounds if model.traced else ROUNDS, **how)
    later = starts_along(model, words, schedule, Seeds(states, paths))
    return (later if model.traced else np.asarray(later))[:rounds]


def settle(model: Model, words: Any, states: Any, steps: Any, **how: Any) -> Any:
    """`[state, path]` after a burn-in of `steps`, with the options of `Schedule.of`."""
    return follow(model, words, states, steps, 0, 1, **how)[0]


@kernel
def starts_along(model: Model, words: Any, schedule: Schedule, seeds: Seeds) -> jax.Array:
    """`[round, state, path]`: one burn-in, and then a start after each gap."""
    lanes, clock, paths = Lanes(model), model.system.timing, seeds.paths
    scatter = Stream.open(words, schedule.purpose + SCATTERING, len(seeds.states) + 4, paths)
    draws, stream = scatter.uniform(0), lanes.stream(words, schedule.purpose, paths)
    first = seeds.states + draws[4:] * _nudges(seeds.states, schedule.jitter, model.free[:, None])
    half = jnp.asarray(schedule.counts[0]) // 2
    waits = jnp.where(schedule.stagger, half * draws[:3].mean(axis=0), 0).astype(jnp.uint32)
    heat = schedule.heat ** ((1 + 7 * draws[3]) / 8) * jnp.ones((model.system.noise_size, 1))

    def timed(states: jax.Array, steps: jax.Array, index: jax.Array, fresh: jax.Array) -> jax.Array:
        if clock is None:
            return states
        if clock.cycle is not None:
            phases = scatter._replace(keys=(scatter.keys[0][:1], scatter.keys[1])).uniform(1 + index)[0] * clock.cycle
            shuffled = clock.set(states, 0.0, -jnp.floor(phases))
            states = jnp.where(schedule.shuffle & fresh, shuffled, states)
        return jnp.where(jnp.isnan(schedule.time), states, clock.set(states, jnp.nan_to_num(schedule.time), steps))

    def span(carry: tuple[jax.Array, jax.Array], item: tuple[jax.Array, ...]) -> Any:
        (states, waits), (index, time, count) = carry, item
        early, later = index < SPANS, index > SPANS
        states = jnp.where(later & schedule.restart, first, states)
        states = jnp.where(later, timed(states, count, index, schedule.restart), states) if clock else states
        gain = lanes.pack_noise(jnp.where(early, heat, 1))

        def step(states: Pack, noise: Pack, _: jax.Array) -> Pack:
            heated = model.system.noise_size and model.system.noise_kind is not NoiseKind.BITS
            return lanes.step(states, jax.tree.map(jnp.multiply, noise, gain) if heated else noise)

        after = lanes.unpack(lanes.advance(step, lanes.pack(states), stream, time, count, LONGEST_BURN_IN))
        idle = early & (waits >= count)
        after = jnp.where(idle, states, after)
        return (after, jnp.where(idle, waits - count, waits)), after

    left = half >> jnp.arange(SPANS + 1, dtype=jnp.uint32)
    counts = jnp.concatenate([left[:-1] - left[1:], jnp.asarray(schedule.counts).at[0].subtract(half - left[-1])])
    items = jnp.arange(len(counts), dtype=jnp.uint32), jnp.cumsum(counts) - counts, counts
    begin = timed(first, schedule.counts[0] - waits, jnp.uint32(0), jnp.array(True))
    return lanes.scan(span, (begin, waits), items)[1][SPANS:]


def _nudges(states: jax.Array, most: jax.Array, free: np.ndarray) -> jax.Array:
    """Towards zero, or up from it, which keeps a state inside a range such as [0, 1]."""
    sizes = jnp.minimum(JITTER * jnp.abs(states), most) * free
    extent = sizes.max(axis=0)
    from_zero = JITTER * jnp.where(extent > 0, extent, JITTER) * (most > 0) * free
    return jax.lax.stop_gradient(jnp.where(states == 0, from_zero, -jnp.sign(states) * sizes))
