"""`generalized_lyapunov`: the growth of moments of a tangent vector, which rare paths decide.

Populations of walkers are resampled in proportion to `|v|^q` (Vanneste, Phys. Rev. E 81, 036701, 2010).
"""

import functools
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import PyTree

from .. import arguments, parallel
from ..dynamics import AbstractSystem, Stream, key_words
from ..ensemble import MOST_DIFFERENTIATED, Lanes, Model, Starts, find_starts, in_enough_precision, kernel
from ..errors import InputError
from ..results import GeneralizedLyapunov
from ._estimators import Tangent
from ._kick_size import linear_range

CLONING, SHAKING, CHOOSING = 13, 2**12, 2**13  # purposes of the key and of streams
POPULATIONS = 6
INTERVALS, SETTLING = 400, 120
LONGEST_INTERVAL = 256
# The standard deviation of the log-weights that one interval should give.
SELECTION = 0.3
# Without noise, clones must be shaken apart. In standard deviations: a large jitter finds the rare paths near a
# saddle, and a small one has less bias.
JITTERS = (0.05, 0.025, 0.01, 1e-3)
EDGE = 0.1
AGREEMENT = 0.05


class Setting(NamedTuple):
    order: Any
    stride: Any
    jitter: Any
    walkers: Any  # how many of the lanes count
    population: Any


class CloningEstimate(NamedTuple):
    value: float
    se: float

    def agrees(self, other: "CloningEstimate", scale: float) -> bool:
        allowed = AGREEMENT * max(abs(self.value), scale)
        return max(self.se, other.se) <= allowed and abs(self.value - other.value) <= allowed + 2 * np.hypot(
            self.se, other.se
        )


def generalized_lyapunov(
    system: AbstractSystem,
    orders: Any,
    *,
    walkers: int = 8192,
    start: PyTree = None,
    burn_in: float | None = None,
    key: Any = None,
) -> GeneralizedLyapunov:
    """`L(q) = lim ln E|v|^q / t` for each order q, by cloning. It is not divided by q.

    Each value is checked against a run with a smaller population, or with a smaller jitter if the system has no
    noise. Where they disagree it is NaN, with a warning.

    Args:
        system: Any system.
        orders: The values of q.
        walkers: The size of each of six populations.
        start: States along a leading axis, in place of a burn-in.
        burn_in: The time to reach the stationary state. By default it is measured.
        key: A JAX key or an integer seed.

    Returns:
        `L(q)` for each unit of time, with its errors.
    """
    stage = functools.partial(Model.of, system, also=(key, start, orders))
    model, words = stage(), key_words(key, CLONING)
    if model.traced:
        raise InputError("generalized_lyapunov resamples its walkers, so it cannot run under jit, vmap or grad.")
    orders, walkers = _checked_orders(orders), arguments.count("walkers", walkers, 64, 2**24)
    lead = arguments.steps("burn_in", burn_in, system.dt)
    run = lambda model: _cloned(
        model, words, find_starts(system, model, words, start, lead, insist=False), orders, walkers
    )
    return in_enough_precision(model, lambda: stage(widen=True), run)


def _cloned(model: Model, words: Any, starts: Starts, orders: np.ndarray, walkers: int) -> GeneralizedLyapunov:
    system = model.system
    shared = parallel.replicate(
        (model, words, starts.pilot, _spread(model, starts), np.arange(walkers, dtype=np.uint32))
    )

    def grow(order: float, stride: float, jitter: float, alive: int, populations: int = POPULATIONS) -> list[Any]:
        setting = Setting(np.float32(order), np.uint32(stride), np.float32(jitter), np.int32(alive), None)
        settings = [setting._replace(population=np.uint32(at)) for at in range(populations)]
        return parallel.spread_batch(lambda own: _grow.each(*shared, own), settings)

    def estimate(order: float, jitter: float, alive: int) -> CloningEstimate:
        stride = np.clip(np.rint(SELECTION / (abs(order) * unevenness + 1e-30)), 1, LONGEST_INTERVAL)
        rates = np.array([growth[SETTLING:] for growth, _ in grow(order, stride, jitter, alive)], float) / (
            stride * system.dt
        )
        if not np.isfinite(rates).all():
            return CloningEstimate(np.nan, np.inf)
        early, late = (half.mean() for half in np.split(rates, 2, axis=1))
        error = rates.mean(axis=1).std(ddof=1) / np.sqrt(POPULATIONS)
        return CloningEstimate(rates.mean(), max(error, abs(early - late) / 4))

    steps = 16 if system.noise_size and system.continuous else 1  # noise adds up as the root of the steps
    unevenness = float(np.nan_to_num(np.median(grow(0, steps, 0, walkers, populations=1)[0][1][SETTLING:]))) / steps
    results = []
    with parallel.progress(len(orders), "orders", "cloning") as advance:
        for order in orders:
            rungs = (
                [(0, walkers // 4), (0, walkers)] if system.noise_size else [(jitter, walkers) for jitter in JITTERS]
            )
            scale = 0.1 * abs(order) * unevenness / system.dt
            results.append(
                _best_agreement((estimate(order, *rung) for rung in rungs), scale) if order else CloningEstimate(0, 0)
            )
            advance(1)
    value, se = np.transpose(results)
    findings = []
    if np.isnan(value).any():
        lost = ", ".join(f"{order:g}" for order in orders[np.isnan(value)])
        findings.append(
            f"The estimate did not converge at order {lost}: "
            f"paths too rare for {walkers:,} walkers decide it, or they blew up."
        )
        warnings.warn(findings[0], stacklevel=5)
    return GeneralizedLyapunov(orders, value, se, system.unit, tuple(findings))


def _spread(model: Model, starts: Starts) -> np.ndarray:
    """`[state, 1]`: the scale of the shakes. For a phase, which spreads without bound, it is the linear range."""
    spread, size = starts.pilot.std(axis=1) * model.free, len(model.effects)
    if not model.system.noise_size and spread[:size].all():
        linear = linear_range(model, starts, np.eye(size), spread[:size], 0 * spread[:size], 1)
        spread[:size] = np.where(linear < spread[:size] / 4, linear, spread[:size])
    return spread[:, None]


def _best_agreement(rungs: Iterable[CloningEstimate], scale: float) -> CloningEstimate:
    """The rung that agrees most closely with the one above it. Cloning that misses rare paths errs low."""
    best, above = CloningEstimate(np.nan, np.nan), None
    for rung in rungs:
        if above is not None and above.agrees(rung, scale):
            error = float(np.hypot(rung.se, rung.value - above.value))
            if error > best.se:
                break
            best = CloningEstimate((above if rung.se > 2 * above.se else rung).value, error)
        elif above is not None and (
            best.se >= 0 or above.value - rung.value > 4 * AGREEMENT * max(abs(above.value), scale)
        ):
            break
        above = rung
    return best


def _checked_orders(orders: Any) -> np.ndarray:
    try:
        values = np.array(orders, float, ndmin=1)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
        raise InputError(f"orders must be one or more finite numbers, not {orders!r}.")
    return values


@kernel
def _grow(
    model: Model, words: Any, pilot: Any, spread: Any, paths: Any, setting: Setting
) -> tuple[jax.Array, jax.Array]:
    """For each interval: the log of the mean weight, and the standard deviation of the log-stretches."""
    lanes, size = Lanes(model, most_operations=MOST_DIFFERENTIATED), len(pilot)
    noise = lanes.stream(words, setting.population, paths)
    shakes = Stream.open(words, SHAKING + setting.population, size, paths)
    offsets = Stream.open(words, CHOOSING + setting.population, 1, paths[:1])
    least, most = pilot.min(axis=1, keepdims=True), pilot.max(axis=1, keepdims=True)
    stride, alive = setting.stride, paths < setting.walkers
    step = lambda carry, noise, _: Tangent().step(lanes, carry, noise)

    def interval(carry: tuple[jax.Array, ...], index: jax.Array) -> Any:
        states, vectors, low, high = carry
        # The pilot is too small to find the very edge of the range, so the walkers may widen it a little.
        low = jnp.minimum(low, states.min(axis=1, keepdims=True)).clip(min=least - EDGE * spread)
        high = jnp.maximum(high, states.max(axis=1, keepdims=True)).clip(max=most + EDGE * spread)
        shaken = states + setting.jitter * spread * 12**0.5 * (shakes.uniform(index) - 0.5)
        # Shakes are reflected into the attractor's range, and a variable that is outside it is left alone.
        reflected = jnp.where(shaken < low, 2 * low - shaken, jnp.where(shaken > high, 2 * high - shaken, shaken))
        states = jnp.where((states >= low) & (states <= high), reflected, states)
        packed = lanes.pack(states), jax.vmap(lanes.pack)(vectors[None])
        states, vectors = lanes.advance(step, packed, noise, index * stride, stride, LONGEST_INTERVAL)
        vectors = jax.vmap(lanes.unpack)(vectors)[0]
        lengths = jnp.sqrt(sum(vectors**2) if size <= 12 else (vectors**2).sum(axis=0))
        logs = jnp.log(jnp.maximum(lengths, 1e-18))
        top = jnp.max(setting.order * logs, where=alive, initial=-jnp.inf)
        totals = jnp.cumsum(jnp.where(alive, jnp.exp(setting.order * logs - top), 0))
        # Systematic resampling: each walker has as many clones as there are evenly spaced marks in its weight.
        ends = jnp.floor(totals / totals[-1] * setting.walkers + offsets.uniform(index)[0, 0]).astype(jnp.int32)
        parents = jnp.cumsum(jnp.zeros(len(paths), jnp.int32).at[ends].add(1, mode="drop")).clip(
            max=setting.walkers - 1
        )
        clones = jnp.concatenate([lanes.unpack(states), vectors / jnp.exp(logs)])[:, parents]
        return (clones[:size], clones[size:], low, high), (top + jnp.log(totals[-1] / setting.walkers), logs.std())

    first = pilot[:, paths % pilot.shape[1]], (shakes.uniform(INTERVALS) - 0.5) * model.free[:, None], least, most
    return lax.scan(interval, first, jnp.arange(INTERVALS, dtype=jnp.uint32))[1]
