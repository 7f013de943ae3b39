"""`lyapunov`: the spectrum, from tangent vectors along many paths that are kept orthonormal."""

import dataclasses
import functools
import math
import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import PyTree

from .. import arguments, parallel
from ..dynamics import DDE, AbstractSystem, key_words
from ..ensemble import (
    PILOT,
    Model,
    Patience,
    Starts,
    blow_up_hint,
    check_collapse,
    check_rounding,
    find_starts,
    frozen,
    in_enough_precision,
    namespace,
    probe,
)
from ..errors import InputError, NumericalError
from ..findings import Finding
from ..internals import Smoothness
from ..results import Lyapunov, Status
from ._covariant import covariant_vectors, rows_for
from ._frames import E_FOLDS, INTERVALS, LONGEST_INTERVAL, Frames, Walk, stretch
from ._gradients import readings_after, with_central_differences
from ._step_error import RICHARDSON, finer_model

LYAPUNOV = 12  # the purpose of its key
MOST_WORK = 2e12
LONGEST_RUN = 2**23
TRACED_CALLS = 9
SHORTEST_SETTLING = 256  # steps
# A delay equation has infinitely many exponents. By default it gives this many more than it has variables.
BEYOND_THE_VARIABLES = 4


class _Summary(NamedTuple):
    """For one step, largest first."""

    exponents: Any
    se: Any
    shortfall: Any  # how many times longer the run must be for each to converge; at most 1 once it has

    @property
    def settled(self) -> Any:
        return self.shortfall <= 1


def lyapunov(
    system: AbstractSystem,
    *,
    count: int | None = None,
    tolerance: float = 0.003,
    duration: float | None = None,
    window: float | None = None,
    vectors: bool | float = False,
    start: PyTree = None,
    burn_in: float | None = None,
    key: Any = None,
) -> Lyapunov:
    """The rates at which nearby paths part or meet, by repeated QR decomposition along an ensemble of paths.

    The run doubles in length until the exponents stop changing. Under `jax.jit`, `vmap` or `grad` it has one
    length, and a failure is the result's `.status`.

    Args:
        system: Any system. Nearby paths share their noise.
        count: How many of the largest exponents. By default all, or for a `DDE` four more than its variables.
        tolerance: The standard error wanted, as a share of each exponent or of the largest, whichever is more.
        duration: The length of each path after its vectors have settled, in place of a tolerance.
        window: The time that each finite-time exponent spans.
        vectors: Also find the covariant Lyapunov vectors at each step of one path: for this much time, or if True for
            up to 1,000 steps.
        start: States along a leading axis, in place of a burn-in.
        burn_in: The time to reach the stationary state. By default it is measured.
        key: A JAX key or an integer seed.

    Returns:
        The exponents for each unit of time, largest first. Their errors cover the sampling and the solver's step.
    """
    stage = functools.partial(Model.of, system, also=(key, start))
    model, words = stage(), key_words(key, LYAPUNOV)
    if model.traits.in_state is Smoothness.FOREIGN:
        raise InputError("Exponents need the step's derivative in forward mode. Give its callback a jax.custom_jvp.")
    size, tolerance = int(model.free.sum()), arguments.fraction("tolerance", tolerance)
    usual = min(size, len(system.names) + BEYOND_THE_VARIABLES) if isinstance(system, DDE) else size
    count = arguments.count("count", usual if count is None else count, most=size)
    if count * size > 10**7:
        raise InputError(
            f"{count} vectors of {size} numbers need about {count * size * 1e-6:.0f} GB. Ask for fewer with count=."
        )
    steps, span = (
        None if time is None else arguments.time_grid(name, time, None, system.dt)[0]
        for name, time in [("duration", duration), ("window", window)]
    )
    lead = arguments.steps("burn_in", burn_in, system.dt)
    if vectors is not False and model.traced:
        raise InputError("Covariant vectors cannot be found under jit, vmap or grad.")
    along = None if isinstance(vectors, bool) else arguments.time_grid("vectors", vectors, None, system.dt)[0]
    rows = 0 if vectors is False else rows_for(along, count * size)
    numbers, most = (2**15, PILOT // 2) if parallel.on_cpu() else (2**24, 16 * PILOT)
    width = int(np.clip(2 ** int(math.log2(1 + numbers / (count * size))), 16, most))

    def run(model: Model) -> Lyapunov:
        starts = find_starts(system, model, words, start, lead, insist=False)
        if 2 * width > PILOT:
            wider = lambda: starts.settled(model, words, np.arange(2 * width, dtype=np.uint32))
            starts = starts._replace(pilot=frozen(wider, model.traced))
        walk = Walk(model, words, count, width)
        settings = walk, starts, steps, span, tolerance
        result = _traced(*settings) if model.traced else _plain(*settings, patience, rows)
        return dataclasses.replace(result, complete=count == size, unit=system.unit)

    patience = Patience()
    return in_enough_precision(model, lambda: stage(widen=True), run)


def _plain(
    walk: Walk, starts: Starts, steps: int | None, span: int | None, tolerance: float, patience: Patience, rows: int
) -> Lyapunov:
    model, dt, (size, count) = walk.model, walk.model.system.dt, (len(starts.pilot), walk.count)
    frames, stride = walk.begin(starts.pilot, max((steps or LONGEST_RUN) // 4, SHORTEST_SETTLING))
    frames, before = walk.advance(frames, math.ceil((steps or 4 * INTERVALS * stride) / 4), stride)
    length, late = steps or INTERVALS * stride, False
    longest = min(LONGEST_RUN, MOST_WORK / (2 * (model.cost + count * size) * count * walk.width))
    while True:
        frames, rates = walk.advance(frames, length, stride)
        states = np.concatenate([own.states for own in frames], axis=1)
        if not np.isfinite(rates).all():
            raise NumericalError(f"The paths blew up: the system is unstable{blow_up_hint(model.system)}.")
        check_collapse(model, states)
        states = states[:, np.arange(PILOT) % states.shape[1]]
        check_rounding(model, states, probe(model, states))
        summary = _summary(rates, before, tolerance, length, stride, strict=steps is None)
        if summary.settled.all() or steps or 2 * length > longest:
            break
        # A long run is begun only if it promises to converge, and then it is never made in vain.
        if not late and (late := patience.runs_out()) and length * summary.shortfall.max() > 2 * longest:
            late = False
            break
        before, length = rates, 2 * length
    findings = []
    if not starts.found:
        text = "The system has no one stationary state, so the paths begin at its initial state."
        findings.append(Finding("not stationary", text))
    if not summary.settled.all():
        text = (
            f"Over {length * dt:g} time units, {(~summary.settled).sum()} of the exponents did not converge"
            f"{' to the tolerance' if late else ''}. Raise tolerance=, or set a longer duration=."
        )
        findings.append(Finding("not converged", text))
        warnings.warn(text, stacklevel=5)
    span = int(span or min(4 * stride, max(length // 4, 1)))
    error = _step_error(walk, frames, states, summary, max(length // 8, 1), stride, tolerance)
    path = vectors = None
    if rows:
        path, vectors, more = covariant_vectors(model, walk.words, frames[0], summary.exponents, rows, stride, length)
        findings += more
    return Lyapunov(
        exponents=np.where(summary.settled | late, summary.exponents, np.nan) / dt,
        se=np.hypot(summary.se, error) / dt,
        finite_time=walk.advance(frames, span, stride)[1].T / dt,
        window=span * dt,
        status=Status.OK if summary.settled.all() else Status.NOT_CONVERGED,
        findings=tuple(findings),
        path=path,
        vectors=vectors,
    )


def _step_error(
    walk: Walk, frames: list[Frames], states: Any, summary: _Summary, steps: int, stride: int, tolerance: float
) -> Any:
    """How far the exponents clearly move at half the step, along the same noise."""
    if (finer := finer_model(walk.model, states, stride, tolerance / 10, shared=True)) is None:
        return 0.0
    other = Walk(finer, walk.words, walk.count, walk.width)
    other.calls, rates = walk.calls, []
    for each in (walk, other):  # the first stretch lets the vectors turn to the new step's directions
        rates.append(each.advance(each.advance(frames, steps, stride)[0], steps, stride)[1])
    changes = np.nan_to_num(rates[0] - rates[1])[np.argsort(-rates[0].mean(axis=1))]
    clear = np.maximum(changes.mean(axis=1) ** 2 - 9 * changes.var(axis=1) / changes.shape[1], 0)
    return np.where(np.isfinite(summary.exponents), RICHARDSON * np.sqrt(clear), 0)


def _summary(rates: Any, before: Any, tolerance: float, steps: Any, stride: Any, strict: bool) -> _Summary:
    """From `[vector, path]` rates. An exponent has converged once it agrees with the stretch `before`."""
    xp, root = namespace(rates), math.sqrt(rates.shape[1] - 1)
    exponents, se = rates.mean(axis=1), xp.sqrt(rates.var(axis=1) + 1e-30) / root
    erased = exponents < np.log(jnp.finfo(jnp.result_type(float)).eps) + 4  # all that is left of it is rounding
    sizes = xp.where(erased, 0, xp.abs(exponents))
    neutral = sizes * steps < 1.5  # no more than a power of time would give, so it only falls as 1 / time
    # An erased direction shortens the stride, and says nothing of how fast the others are.
    pace = xp.minimum(E_FOLDS / stride, xp.where(erased.any(), 3 * sizes.max(), np.inf))
    allowed = tolerance * xp.maximum(xp.maximum(sizes, sizes[0]), pace * xp.where(neutral, 3, 0.1)) + 1e-7
    change = xp.abs(exponents - before.mean(axis=1))
    shortfall = xp.maximum(change / (allowed + 3 * (rates - before).std(axis=1) / root), strict * (se / allowed) ** 2)
    # Paths that all see the same Jacobian agree to the last digit, and then the remaining drift is the error.
    se = xp.where(neutral | (change > 4 * (rates - before).std(axis=1) / root), xp.hypot(se, change), se)
    order = xp.argsort(-exponents)
    parts = (-np.inf, exponents), (0, se), (0, shortfall)
    return _Summary(*(xp.where(erased, *pair)[order] for pair in parts))


def _traced(walk: Walk, starts: Starts, steps: int | None, span: int | None, tolerance: float) -> Lyapunov:
    model, dt = walk.model, walk.model.system.dt
    (first,), natural = frozen(lambda: walk.begin(starts.pilot), True)
    calls, stride = (TRACED_CALLS, natural) if steps is None else (max(3, math.ceil(1.5 * steps / INTERVALS)), 1)
    settling, paths = calls // 3, np.arange(2 * walk.width, dtype=np.uint32)
    pieces = 4 if span is None else math.ceil(span / LONGEST_INTERVAL) if steps is None else span
    counts = (
        jnp.full(4, stride)
        if span is None
        else np.diff(np.linspace(0, span, min(span, max(pieces, INTERVALS)) + 1, dtype=int))
    )

    def call(frames: Frames, purpose: jax.Array) -> tuple[Frames, jax.Array]:
        frames, logs = stretch(model, walk.words, purpose, jnp.full(INTERVALS, stride, jnp.uint32), frames)
        return frames, logs.sum(axis=0) / (INTERVALS * stride)

    def measured() -> tuple[jax.Array, jax.Array]:
        # The states begin again from the origins, so that a gradient sees the stationary state change.
        frames = first._replace(states=jnp.asarray(starts.settled(model, walk.words, paths)))
        frames, rates = lax.scan(jax.checkpoint(call), frames, 2 + jnp.arange(1, calls + 1, dtype=jnp.uint32))
        return rates, stretch(model, walk.words, 2 + calls + 1, jnp.asarray(counts, jnp.uint32), frames)[1].sum(axis=0)

    def parting() -> jax.Array:
        rates = lax.scan(call, first, jnp.arange(2, dtype=jnp.uint32))[1][1]
        return rates[0].mean() > 3 * rates[0].std() / len(paths) ** 0.5 + 1e-3 * jnp.abs(rates[-1].mean())

    # Along paths a gradient is meaningless in chaos, and misses the Jacobian's jumps, which even a kink makes.
    smooth = model.traits.in_all is Smoothness.SMOOTH
    chaotic = frozen(parting, True) & starts.found if smooth else True
    gauge = lambda: readings_after(model, starts, walk.words, INTERVALS * stride)
    samples = len(paths) * INTERVALS * calls
    (rates, logs), refused = with_central_differences(measured, None, gauge, samples, only_if=chaotic)
    stretches = rates[settling:].mean(axis=0), rates[settling // 2 : settling].mean(axis=0)
    exponents, se, shortfall = _summary(*stretches, tolerance, (calls - settling) * INTERVALS * stride, natural, False)
    faults = {
        Status.IMPRECISE: starts.imprecise,
        Status.BLEW_UP: ~jnp.isfinite(rates).all(),
        Status.CHAOTIC_GRADIENT: refused > 0,
        Status.NOT_CONVERGED: ~(shortfall <= 1).all(),
    }
    window = counts.sum() * dt
    return Lyapunov(exponents / dt, se / dt, logs.T / window, window, Status.first_of(faults))
