"""`intervene`: the mean course of a system while variables are held or forced by a finite amount."""

import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .. import arguments
from ..arrays import Array
from ..dynamics import AbstractSystem, Origin, Stream, key_words
from ..ensemble import (
    AbstractMeasure,
    Lanes,
    Model,
    Pack,
    Sampling,
    Starts,
    Steady,
    Tally,
    blow_up_hint,
    find_starts,
    given_starts,
    in_enough_precision,
    run,
    run_draws,
)
from ..errors import InputError, NumericalError
from ..results import Scenario, Status, Uncertain
from ._controls import Controls, Settings, beyond_the_record
from ._experiment import checked_time, groups_for
from ._gradients import readings_after, with_central_differences
from ._history import History
from ._response import SAMPLES
from ._sampler import shared_by_halves
from ._steps import Actuator
from ._tolerance import MOST_SAMPLES

SCENARIO = 17  # the purpose of its key
# A fit's paths begin in its record, and run this many steps first, so that each draw has its own stationary state.
SETTLING = 48


class Courses(AbstractMeasure):
    """The sums `course`, `[row, variable, 2]`: each variable under the intervention, and its change."""

    actuator: Actuator
    held: Array  # [row, variable]
    levels: Array
    forces: Array
    centre: Array  # [variable]: taken off each value
    lead: int = eqx.field(static=True)  # the steps before row 0
    stride: int = eqx.field(static=True)

    steps = property(lambda self: self.lead + len(self.held) * self.stride)
    copies = property(lambda self: 2)
    differentiates = property(lambda self: False)

    def __call__(self, lanes: Lanes, states: Pack, stream: Stream, tally: Tally) -> dict[str, jax.Array]:
        system, controls = lanes.system, (self.held, self.levels, self.forces)
        each_path = lambda function, *arrays: jax.vmap(function, -1, -1)(*arrays)

        def read(free: Pack, steered: jax.Array) -> jax.Array:
            values = each_path(system.observe, steered)
            return tally.by_group(jnp.stack([values - self.centre[:, None], values - lanes.read(free)], axis=1))

        def row(carry: tuple[Pack, jax.Array], item: Any) -> Any:
            first, (held, level, force), (held_next, level_next, force_next) = item

            def step(at: jax.Array, carry: tuple[Pack, jax.Array]) -> tuple[Pack, jax.Array]:
                noise, last = lanes.noise(stream, first + at.astype(jnp.uint32)), at == self.stride - 1
                target = level_next + (level - level_next) * (1 - (at + 1) / self.stride)

                def one(state: jax.Array, noise: jax.Array) -> jax.Array:
                    state = self.actuator.advance(system, state, noise, held & held_next, target, force)
                    now = held_next & (held | last), target, jnp.where(last, force_next, force)
                    return self.actuator.arrive(system, state, *now).astype(state.dtype)

                draws = lanes.unpack(noise) if system.noise_size else carry[1][:0]
                return lanes.step(carry[0], noise), each_path(one, carry[1], draws)

            carry = lax.fori_loop(0, self.stride, step, carry) if self.stride > 1 else step(jnp.int32(0), carry)
            return carry, read(*carry)

        states = lanes.evolve(states, stream, 0, self.lead, self.lead) if self.lead else states
        times = (self.lead + self.stride * jnp.arange(len(self.held) - 1)).astype(jnp.uint32)
        with jax.default_matmul_precision("highest"):
            begin = lambda state: self.actuator.arrive(system, state, *(own[0] for own in controls))
            carry = states, each_path(begin, lanes.unpack(states))
            _, sums = lanes.scan(row, carry, (times, [own[:-1] for own in controls], [own[1:] for own in controls]))
            return {"course": jnp.concatenate([read(*carry)[None], sums])}


def intervene(
    system: AbstractSystem,
    duration: float,
    *,
    hold: Settings = None,
    force: Settings = None,
    history: Any = None,
    every: float | None = None,
    at: float | None = None,
    samples: int | None = None,
    key: Any = None,
) -> Scenario:
    """The mean course of a system while some variables are held or forced: `E[x(t) | do(...)]`.

    The system is simulated, so an intervention may be of any size. Each path has a twin without the intervention,
    with the same start and noise. It works under `jax.jit`, `vmap` and `grad`, unless there is a `history`.

    Args:
        system: Any system. The bands of a fitted one include the uncertainty of its fit.
        duration: The rows are the times 0, `dt`, ..., `duration`.
        hold: `{name: value}` sets a variable, to one number or to one for each row. NaN leaves it free in that row.
        force: The same, but added to the variable's rate of change until the next row, or to the level of an input.
        history: A record to continue, whose last row is at time `-dt`. Without one, starts are stationary.
        every: The time between rows, a multiple of `dt`.
        at: The system's own time at row 0, if it depends on time. By default 0, or for a fit what follows `history`,
            or the mean over its seasons.
        samples: How many pairs of paths.
        key: A JAX key or an integer seed.

    Returns:
        The `Scenario`, with `value` and `change` as `[time, variable]` in the user's units.
    """
    stage = functools.partial(Model.of, system, also=(key, at, hold, force))
    model, words, at = stage(), key_words(key, SCENARIO), checked_time(system, at)
    steps, stride = arguments.time_grid("duration", duration, every, system.dt)
    times = np.round(np.arange(0, steps + 1, stride) * system.dt, 12)
    groups = groups_for(2 * len(times) * len(system.names))
    controls = Controls.of(system, hold, force, len(times), f"the times 0 to {times[-1]:g}")
    count = SAMPLES if samples is None else arguments.count("samples", samples, 2, MOST_SAMPLES)
    if history is not None and model.traced:
        raise InputError("A history cannot be continued under jit, vmap or grad.")
    past = None if history is None else History.of(system, history, steps + 1, at)
    baseline, fitted = 0.0 if past is None else past.future[::stride], system.origin is Origin.STATIONARY
    lead = 1 if past is not None else SETTLING * bool(fitted and system.draw_count)

    def scenario(model: Model) -> Scenario:
        if past is not None:
            starts = given_starts(past.states(model, words))
        else:
            time = at if at is not None or fitted or system.timing is None else 0.0
            time = None if time is None else time - lead * system.dt
            starts = _stationary(system, model, words, time)
        xp, (held, levels, forces) = jnp if model.traced else np, controls.own(system, baseline)
        centre = xp.asarray(starts.pilot)[: len(system.names)].mean(axis=1)
        levels, forces, centre = (xp.asarray(own, jnp.result_type(float)) for own in (levels, forces, centre))
        actuator = Actuator.of(system, len(controls.held), bool(controls.forced))
        measure = Courses(actuator, held, levels, forces, centre, lead, stride)
        courses = _mean_courses(model, measure, starts, words, count, groups)
        own = courses.value[..., 0] + centre
        value = xp.where(held, controls.levels, system.scaling.undo(own) + baseline)
        mean, scatter, deviations = jax.tree.map(lambda part: part * system.scaling.scale[:, None], courses[:3])
        mean, fixed = xp.stack([value, mean[..., 1]], axis=-1), held[..., None] & np.array([True, False])
        faults = {Status.NOT_STATIONARY: xp.logical_not(starts.found), Status.BLEW_UP: ~xp.isfinite(own).all()}
        return Scenario(
            mean,
            times,
            system.names,
            controls.held,
            controls.forced,
            scatter=xp.where(fixed, 0, scatter),
            draws=None if deviations is None else mean + xp.where(fixed, 0, deviations),
            status=Status.first_of(faults) if model.traced else Status.OK,
            unit=system.unit,
            findings=() if model.traced else (*system.cautions(steps), *beyond_the_record(system, own, system.origins)),
        )

    return in_enough_precision(model, lambda: stage(widen=True), scenario)


def _stationary(system: AbstractSystem, model: Model, words: Any, time: float | None) -> Starts:
    try:
        return find_starts(system, model, words, at=time, steady=Steady.LEVELS)
    except NumericalError as error:  # its remedies are the settings of other verbs
        raise NumericalError(f"{str(error).partition('. ')[0]}. To begin from a chosen state, pass history=.") from None


def _mean_courses(model: Model, measure: Courses, starts: Starts, words: Any, count: int, groups: int) -> Uncertain:
    """The mean in the system's own units. Its `draws` are deviations from it."""
    system = model.system
    if starts.given and not system.noise_size:  # a second run from the same start would say nothing new
        count, groups = min(count, starts.pool), 1 if starts.pool == 1 else groups

    def sampled() -> tuple[Any, Any]:
        moments = run(model, [measure], starts, Sampling(count, starts.pool, groups), words, label="scenario")[0]
        with np.errstate(all="ignore"):
            return moments.mean("course"), moments.scatter("course")

    gauge = lambda: readings_after(model, starts, words, measure.steps)
    mean, scatter = with_central_differences(sampled, None, gauge, count, only_if=starts.chaotic)[0]
    halves = run_draws(model, measure, starts, words, "course", groups) if system.draw_count else None
    for own, whose in ((mean[None, ..., None], "The paths"), (halves, "The paths under some draws of the fit")):
        if not model.traced and own is not None and not (finite := np.isfinite(own).all(axis=(0, 2, 3, 4))).all():
            raise NumericalError(
                f"{whose} blew up by time {finite.argmin() * measure.stride * system.dt:g}. The system is unstable "
                f"under this intervention{blow_up_hint(system)}."
            )
    return Uncertain(mean, scatter, None if halves is None else shared_by_halves(halves))
