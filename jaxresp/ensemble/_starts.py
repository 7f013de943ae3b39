"""Where samples start: at the user's states, or along paths that have reached the stationary state."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .. import arguments, parallel
from ..dynamics import AbstractSystem, Clock, Origin
from ..errors import InputError, NumericalError
from ._mixing import mixed
from ._model import Model
from ._patience import Patience
from ._pilot import BurnIn, Pilot, Steady
from ._precision import COARSE, check_collapse, check_rounding, epsilon, require_precision
from ._probes import on_lattice, probe
from ._sampling import PILOT
from ._schedule import CHECKING, JITTER, LONGEST_BURN_IN, Schedule, Seeds, settle
from ._tracing import frozen, is_traced, namespace

# A coordinate that diffuses is carried this many burn-ins far by the rounds of a run.
ROUNDS_OF_GROWTH = 5


class Starts(NamedTuple):
    origins: Any  # [n, state]
    pilot: Any  # [state, PILOT]: typical starts
    given: bool = False  # the origins are the starts themselves
    burn_in: Any = 0  # steps
    gap: Any = 0  # steps between the starts taken along one path
    jitter: Any = 0.0  # [state, 1]: the largest nudge of an origin
    restart: bool = False  # each start has a path of its own from the origins
    time: Any = np.nan  # of the starts, for a system with a clock. NaN spreads them over its period.
    mid_path: bool = False  # the origins are states along paths, whose clocks are already set
    found: Any = True  # whether a stationary state was reached
    chaotic: Any = False  # whether nearby paths part during the burn-in; only looked for under a trace
    imprecise: Any = False  # whether rounding spoils the paths; a plain call takes float64 instead
    first_round: bool = False  # the pilot is the first round of the first paths, under the key that found it

    @property
    def pool(self) -> int:
        return len(self.origins) if self.given else 0

    def from_pilot(self) -> "Starts":
        """The starts of a trial run, which need no second burn-in."""
        return self._replace(origins=self.pilot.T, given=True, burn_in=0, gap=0, restart=False)

    def after_pilot(self, steps: Any) -> "Starts":
        """Stationary starts along the pilot's own paths, from so many steps on."""
        return self._replace(origins=self.pilot.T, burn_in=steps, jitter=0.0, mid_path=True, first_round=False)

    def seeds(self, paths: Any) -> Seeds:
        """Where paths begin their burn-in."""
        return Seeds(namespace(self.origins, paths).asarray(self.origins)[paths % len(self.origins)].T, paths)

    def schedule(self, rounds: int, length: int) -> Schedule:
        return Schedule.of(self.burn_in, self.gap, rounds, length, restart=self.restart, **self._options)

    def settled(self, model: Model, words: Any, paths: Any) -> Any:
        """`[state, path]`: the first start of each of these paths."""
        seeds = self.seeds(paths).states
        return seeds if self.given else settle(model, words, seeds, self.burn_in, **self._options)

    @property
    def _options(self) -> dict[str, Any]:
        jitter = self.jitter * np.ones((len(self.pilot), 1))
        return {"jitter": jitter, "stagger": not self.restart, "time": self.time, "shuffle": not self.mid_path}


def find_starts(
    system: AbstractSystem,
    model: Model,
    words: Any,
    start: PyTree = None,
    burn_in: int | None = None,
    *,
    at: Any = None,
    steady: Steady = Steady.LINEARISATION,
    insist: bool = True,
) -> Starts:
    """Take the user's starts or the system's own, or else run a pilot until its statistics stop changing.

    Args:
        at: The time of the starts, for a system with a clock.
        insist: Refuse a system with no stationary state, in place of starting it from its origins.
    """
    patience, clock = Patience(), system.timing
    origins = system.origins if start is None else stop_gradient(starts_of(system, start))
    given = given_starts(origins)
    if clock is not None and (start is not None or clock.cycle is None):
        starts = _timed(model, words, given, clock, at, 0 if start is not None else burn_in)
    elif start is not None or (system.origin is Origin.STATIONARY and burn_in is None and at is None):
        starts = given
    else:
        search = lambda: _stationary(Pilot(model, words, steady, patience), given, burn_in, insist)
        chosen = frozen(search, model.traced)
        starts = given._replace(given="pilot" not in chosen, **chosen)
        return starts if at is None or starts.given else _at_phase(model, words, starts, clock, at)
    rounding = lambda: check_rounding(model, starts.pilot, probe(model, starts.pilot))
    return starts._replace(imprecise=frozen(rounding, model.traced))


def given_starts(origins: Any) -> Starts:
    origins = namespace(origins).asarray(origins, jnp.result_type(float))
    typical = np.linspace(0, len(origins), min(len(origins), PILOT), endpoint=False, dtype=int)
    return Starts(origins, origins[np.resize(typical, PILOT)].T, True)


def starts_of(system: AbstractSystem, start: PyTree) -> Any:
    """`[n, state]`: the user's starts, checked and in the system's own terms."""
    states = system.state_format.flatten_batch("start", start)
    if not len(states):
        raise InputError(f"start must have the shape (n, {len(system.names)}), not {states.shape}.")
    if not is_traced(states) and not np.isfinite(states).all():
        raise InputError(f"start is not finite in row {np.argmin(np.isfinite(states).all(axis=1)) + 1}.")
    return system.lift(system.scaling.apply(states))


def jitter_for(model: Model, states: Any) -> Any:
    """`[state, 1]`: no more than a step's change, since a part in a thousand of a large offset is no small nudge."""
    xp = jnp if model.traced else np
    change = probe(model, states).change
    least = epsilon() ** 0.75 * xp.abs(states).max(axis=1) + 1e-30
    jitter = xp.maximum(xp.nan_to_num(xp.abs(change).mean(axis=1)), least)
    if model.system.noise_size and not model.smooth:  # counts must stay whole
        jitter = xp.where(on_lattice(states, change), 0, jitter)
    return jitter[:, None]


def blow_up_hint(system: AbstractSystem) -> str:
    """The end of a sentence on why paths are not finite."""
    if system.solver_tolerance < math.inf:
        return ", or its solver failed, as an explicit one does on a stiff equation"
    return f", or its step dt={system.dt:g} is too large" if system.continuous else ""


def stop_gradient(array: Any) -> Any:
    return jax.lax.stop_gradient(array) if is_traced(array) else array


def _stationary(pilot: Pilot, given: Starts, burn_in: int | None, insist: bool) -> dict[str, Any]:
    """The fields of `Starts` that a pilot run decides."""
    model, words, xp = pilot.model, pilot.words, jnp if pilot.model.traced else np
    seeds = xp.asarray(given.pilot)
    jitter = jitter_for(model, seeds)
    if burn_in is None:
        outcome = mixed(pilot, pilot.search(seeds, jitter))
    else:
        states = settle(model, words, seeds, burn_in, jitter=jitter, shuffle=True)
        outcome = BurnIn(states, burn_in, np.zeros(len(seeds), bool), xp.isfinite(states).all(), -1)
    states, steps, found = outcome.states, outcome.steps, outcome.settled & (outcome.trapped < 0)
    if not model.traced:
        states, steps, found = parallel.agreed((states, steps, found))
    if not model.traced and not found:
        offset = (epsilon() * np.abs(seeds) > COARSE * jitter)[jitter[:, 0] > 0].any() and not np.isfinite(states).all()
        require_precision(model, offset, False, "the state is large beside its change in a step")
        if insist:
            raise NumericalError(_failure(model.system, outcome))
        return {"found": False}
    growth = xp.where(outcome.changing, ROUNDS_OF_GROWTH, 1)
    imprecise = check_rounding(model, states, probe(model, states), growth)
    check_collapse(model, states)
    gap, clock = pilot.gap(states, steps // 8), model.system.timing
    if clock is not None and isinstance(clock.cycle, int):  # so that one path's starts fall on every phase
        gap = gap + xp.argmax(xp.gcd(gap + np.arange(64), clock.cycle) == 1)
    if not model.traced:
        chosen = {"pilot": states, "burn_in": int(steps), "gap": int(parallel.agreed(gap)), "jitter": jitter}
        return chosen | {"first_round": burn_in is not None and len(given.origins) == 1}
    nudge = JITTER * states.std(axis=1, keepdims=True) * model.free[:, None]
    later = lambda states: settle(model, words, states, steps, purpose=CHECKING + 100)
    ends = jax.lax.map(later, jnp.stack([states, states + nudge]))
    return {
        "pilot": jnp.where(outcome.settled, states, seeds),
        "burn_in": jnp.where(outcome.settled, steps, 0),
        "gap": gap,
        "jitter": jitter,
        "found": found,
        "chaotic": ~(jnp.mean((ends[1] - ends[0]) ** 2) <= 30**2 * jnp.mean(nudge**2)),
        "imprecise": imprecise,
    }


def _at_phase(model: Model, words: Any, starts: Starts, clock: Clock | None, at: Any) -> Starts:
    """Stationary starts at one time of the period, whole periods apart."""
    assert clock is not None and clock.cycle is not None
    xp = namespace(starts.gap)
    gap = xp.round(xp.ceil(starts.gap / clock.cycle) * clock.cycle).astype(int)
    starts = starts._replace(time=at, gap=gap, first_round=False)
    pilot = lambda: starts.settled(model, words, np.arange(PILOT, dtype=np.uint32))
    return starts._replace(pilot=frozen(pilot, model.traced))


def _timed(model: Model, words: Any, given: Starts, clock: Clock, at: Any, lead: int | None) -> Starts:
    """Starts that are `lead` steps after the origins, by default as many as lie between time 0 and the kick."""
    time = at if at is not None else np.nan if clock.cycle is not None else 0.0
    if lead is None:
        if not is_traced(time) and not 0 <= time <= LONGEST_BURN_IN * clock.dt:
            raise InputError(
                f"Paths begin at time 0, so at must lie between 0 and {LONGEST_BURN_IN * clock.dt:g}, not {at!r}. "
                "Give the system's period=, or pass burn_in= or start=."
            )
        lead = stop_gradient(namespace(time).round(time / clock.dt).astype(int))
    starts = given._replace(given=False, burn_in=lead, gap=lead, restart=True, time=time)
    still = not is_traced(lead) and lead == 0
    if (at is not None or clock.cycle is None) and (still or not model.system.noise_size):
        return given_starts(starts.settled(model, words, np.arange(len(given.origins), dtype=np.uint32)).T)
    pilot = lambda: starts._replace(origins=given.pilot.T).settled(model, words, np.arange(PILOT, dtype=np.uint32))
    return starts._replace(pilot=frozen(pilot, model.traced))


def _failure(system: AbstractSystem, outcome: BurnIn) -> str:
    span = f"{outcome.steps * system.dt:g} time units"
    name = lambda at: arguments.listed([system.names[at]]) if at < len(system.names) else "its hidden state"
    if not np.isfinite(outcome.states).all():
        return (
            f"The paths blew up within {span}: the system has no stationary state, or it starts too far out"
            f"{blow_up_hint(system)}. To follow it from chosen states, pass start=."
        )
    if outcome.trapped >= 0:
        return (
            f"The answer would depend on the initial state: {name(int(outcome.trapped))} stays in one of "
            "several wells, and the system responds differently in each. Paths hop too rarely for a burn-in "
            "to find their shares. Pass burn_in= for the answer near x0, or start= with the states that you mean."
        )
    return (
        f"The system reached no stationary state in {span}: {name(int(np.argmax(outcome.changing)))} still drifts or "
        "spreads, and the answer with it. Pass start= to begin from chosen states, or burn_in= to set the time."
    )
