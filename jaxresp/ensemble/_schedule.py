"""The kernel that carries paths from their origins to their starts."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ..dynamics import NoiseKind, Stream
from ..internals import stored
from ._chunking import tile_width
from ._lanes import Lanes
from ._model import Model
from ._packing import Pack
from ._sampling import ROUNDS
from ._tracing import kernel, namespace

LONGEST_BURN_IN, LONGEST_SPAN = 2**21, 2**24  # that a pilot seeks, and that a gradient can pass back through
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

    counts: Any  # [SPANS + round]: the steps in each span
    times: Any  # when each begins
    rounds: Any  # how many are wanted
    paths: Any  # and how many of the paths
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
        whole = xp.where(index == 0, burn_in, xp.where(index < rounds, gap, 0)).astype(np.uint32)
        left = whole[0] // 2 >> np.arange(SPANS + 1, dtype=np.uint32)
        counts = xp.concatenate([left[:-1] - left[1:], whole[:1] - (left[0] - left[-1]), whole[1:]])
        spans = counts, xp.cumsum(counts, dtype=np.uint32) - counts, np.int32(rounds), np.int32(2**30)
        jitter, heat, time = (xp.asarray(number, jnp.result_type(float)) for number in (jitter, heat, time))
        stagger, shuffle = xp.asarray(stagger), xp.asarray(shuffle)
        return cls(*spans, xp.asarray(purpose, np.uint32), jitter, stagger, heat, np.asarray(restart), time, shuffle)

    def after_the_burn_in(self) -> "Schedule":
        """For seeds that are the first round's starts already."""
        counts = self.counts * (np.arange(len(self.counts)) > SPANS)
        return self._replace(
            counts=counts, jitter=0 * self.jitter, stagger=np.asarray(False), shuffle=np.asarray(False)
        )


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
    lanes, (size, paths), spans = Lanes(model, in_pairs=False), seeds.states.shape, len(schedule.counts)
    if model.traced:
        return lanes.scan(*_spans(lanes, words, schedule, seeds), jnp.arange(spans, dtype=jnp.uint32))[1][SPANS:]
    width = paths if paths % tile_width(model) else tile_width(model)

    def tile(at: Any, starts: jax.Array) -> jax.Array:
        own = lambda array: lax.dynamic_slice_in_dim(array, at * width, width, -1) if array.shape[-1] > width else array
        span, first = _spans(lanes, words, schedule._replace(jitter=own(schedule.jitter)), Seeds(*map(own, seeds)))

        def record(index: jax.Array, state: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
            carry, states = span(state[0], index.astype(jnp.uint32))
            corner = [jnp.asarray(place, jnp.uint32) for place in (jnp.maximum(index - SPANS, 0), 0, at * width)]
            return carry, lax.dynamic_update_slice(state[1], states[None], corner)

        return lax.fori_loop(0, SPANS + schedule.rounds, record, (first, starts))[1]

    starts = jnp.zeros((spans - SPANS, size, paths), seeds.states.dtype)
    return (
        tile(0, starts)
        if width == paths
        else lax.fori_loop(0, -(-schedule.paths.clip(max=paths) // width), tile, starts)
    )


def _spans(lanes: Lanes, words: Any, schedule: Schedule, seeds: Seeds) -> tuple[Any, tuple[jax.Array, jax.Array]]:
    """The body of a loop over the spans, and its first carry: the states, and the steps that each sits out."""
    model, clock, paths = lanes.model, lanes.model.system.timing, seeds.paths
    counts, times = jnp.asarray(schedule.counts), jnp.asarray(schedule.times)
    scatter = Stream.open(words, schedule.purpose + SCATTERING, len(seeds.states) + 4, paths)
    draws, stream = stored(scatter.uniform(0)), lanes.stream(words, schedule.purpose, paths)
    first = seeds.states + draws[4:] * _nudges(seeds.states, schedule.jitter, model.free[:, None])
    burn_in = times[SPANS] + counts[SPANS]
    waits = jnp.where(schedule.stagger, burn_in // 2 * ((draws[0] + draws[1] + draws[2]) / 3), 0).astype(jnp.uint32)
    heat = schedule.heat ** ((1 + 7 * draws[3]) / 8) * jnp.ones((model.system.noise_size, 1))

    def timed(states: jax.Array, steps: jax.Array, index: jax.Array, fresh: jax.Array) -> jax.Array:
        if clock is None:
            return states
        if clock.cycle is not None:
            phases = scatter._replace(keys=(scatter.keys[0][:1], scatter.keys[1])).uniform(1 + index)[0] * clock.cycle
            shuffled = clock.set(states, 0.0, -jnp.floor(phases))
            states = jnp.where(schedule.shuffle & fresh, shuffled, states)
        return jnp.where(jnp.isnan(schedule.time), states, clock.set(states, jnp.nan_to_num(schedule.time), steps))

    def span(carry: tuple[jax.Array, jax.Array], index: jax.Array) -> Any:
        (states, waits), count, early, later = carry, counts[index], index < SPANS, index > SPANS
        states = jnp.where(later & schedule.restart, first, states)
        states = jnp.where(later, timed(states, count, index, schedule.restart), states) if clock else states
        gain = lanes.pack_noise(jnp.where(early, heat, 1))

        def step(states: Pack, noise: Pack, _: jax.Array) -> Pack:
            heated = model.system.noise_size and model.system.noise_kind is not NoiseKind.BITS
            return lanes.step(states, jax.tree.map(jnp.multiply, noise, gain) if heated else noise)

        after = lanes.unpack(lanes.advance(step, lanes.pack(states), stream, times[index], count, LONGEST_SPAN))
        idle = early & (waits >= count)
        after = jnp.where(idle, states, after)
        return (after, jnp.where(idle, waits - count, waits)), after

    return span, (timed(first, burn_in - waits, jnp.uint32(0), jnp.array(True)), waits)


def _nudges(states: jax.Array, most: jax.Array, free: np.ndarray) -> jax.Array:
    """Towards zero, or up from it, which keeps a state inside a range such as [0, 1]."""
    sizes = jnp.minimum(JITTER * jnp.abs(states), most) * free
    extent = sizes.max(axis=0)
    from_zero = JITTER * jnp.where(extent > 0, extent, JITTER) * (most > 0) * free
    return jax.lax.stop_gradient(jnp.where(states == 0, from_zero, -jnp.sign(states) * sizes))
