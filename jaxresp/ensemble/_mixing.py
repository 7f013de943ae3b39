"""Wells between which paths hop so rarely that a pilot looks steady long before it is.

Stronger noise first scatters most paths over whatever wells it can reach, as the overdispersed starts of Gelman and
Rubin (1992) do. The lag then doubles until the paths forget where they were, which sets the burn-in. If they never do,
the answer stands only where the model responds alike in every well.
"""

from typing import Any, NamedTuple

import numpy as np

from ..dynamics import NoiseKind
from ._drift import differ, standardised, threshold
from ._pilot import REMEMBERED, BurnIn, Pilot
from ._probes import probe
from ._sampling import PILOT, ROUNDS
from ._schedule import CHECKING, LONGEST_BURN_IN, follow
from ._tracing import iterate, when

HEAT = 256.0  # each path's noise is 2 to this many times its own
NEGLIGIBLE = 0.005  # of a feature
SLOWEST = 4
PLAIN_GAIN = 4  # a burn-in that will not be differentiated may be this much longer


class _Stage(NamedTuple):
    states: Any
    index: Any  # the heating is 0
    lag: Any
    remembered: Any  # whether some element that should forget has not
    slow: Any  # whether the paths, as they are now, remember over the first lag
    trapped: Any  # the element that foretells how the model responds, or -1
    culprit: Any  # the last that did so twice running, or -1. Later, paths that hop meanwhile may hide it.
    given_up: Any


def mixed(pilot: Pilot, found: BurnIn) -> BurnIn:
    """`found`, with a longer burn-in if it needs one, or with the element that is `trapped` if none will do."""
    system = pilot.model.system
    heatable = system.noise_size > 0 and system.noise_kind is not NoiseKind.BITS
    wanted = found.settled & (heatable | found.changing.any())
    return when(wanted, lambda: _mixed(pilot, found, heatable), found, pilot.model.traced)


def _mixed(pilot: Pilot, found: BurnIn, heatable: bool) -> BurnIn:
    xp, model, home, first_lag = pilot.xp, pilot.model, found.states, found.steps // 2
    near = probe(model, home)
    forgetful = (near.change != 0).any(axis=1) & ~found.changing

    def unfinished(stage: _Stage) -> Any:
        affordable = (stage.culprit >= 0) | (4 * stage.lag <= pilot.affordable_steps)
        worth_it = (stage.trapped >= 0) | stage.remembered & affordable
        return (stage.index < 2) | worth_it & ~stage.given_up

    def longer(stage: _Stage) -> _Stage:
        lag, heating = xp.where(stage.index < 2, stage.lag, 2 * stage.lag), xp.asarray(stage.index == 0)
        gaps = xp.where(np.arange(ROUNDS) == 1, first_lag, xp.maximum(lag // ROUNDS, 1)) * ~heating
        how = {"purpose": CHECKING + 200 + stage.index, "heat": xp.where(heating, HEAT, 1)}
        later = follow(model, pilot.words, stage.states, lag * (1 + heating), gaps, ROUNDS, **how)
        later = xp.where(xp.isfinite(later).all(axis=(0, 1)), later, home)
        states = when(heating, lambda: _survivors(pilot, home, near.by_noise, later[-1]), later[-1], model.traced)
        memory = pilot.memory(stage.states, later[0])
        telltale = lambda: _telltale(pilot, stage.states, memory, later)
        trapped = when(~heating & (memory.max() > REMEMBERED), telltale, np.int32(-1), model.traced)
        remembered, slow = ((each * forgetful > REMEMBERED).any() for each in (memory, pilot.memory(*later[:2])))
        culprit = xp.where((trapped >= 0) & (stage.trapped >= 0), trapped, stage.culprit)
        given_up = xp.asarray(8 * lag > LONGEST_BURN_IN * (1 if model.traced else PLAIN_GAIN))
        if not model.traced and pilot.patience.runs_out():
            given_up |= culprit >= 0
        return _Stage(states, stage.index + 1, lag, remembered, slow, trapped, culprit, given_up)

    no = np.False_
    first = _Stage(home, xp.asarray(0 if heatable else 1), first_lag, no, no, np.int32(-1), np.int32(-1), no)
    last = iterate(unfinished, longer, first, model.traced)
    # Heated paths may just have been slow to come home, which says nothing about those that began there.
    with np.errstate(all="ignore"):
        astray = last.slow | found.changing.any() | (forgetful & differ(home, last.states, 0)).any()
    lengthen = (last.index > 2) & ~last.remembered & astray
    states, steps = xp.where(lengthen, last.states, home), xp.where(lengthen, 4 * last.lag, found.steps)
    return found._replace(
        states=states, steps=steps, trapped=xp.where(last.remembered | (last.trapped >= 0), last.culprit, -1)
    )


def _survivors(pilot: Pilot, home: Any, usual: Any, heated: Any) -> Any:
    """The heated paths, but for a quarter, and for those that have been absorbed where the noise cannot move them."""
    xp = pilot.xp
    least = 1e-4 * xp.quantile(xp.abs(usual), 0.05, axis=1, keepdims=True)
    absorbed = ~(xp.abs(probe(pilot.model, heated).by_noise) >= least).all(axis=0)
    return xp.where(absorbed | (np.arange(PILOT) < PILOT // 4), home, heated)


def _telltale(pilot: Pilot, states: Any, memory: Any, later: Any) -> Any:
    """Of the elements with the longest `memory`, one whose value foretells the mean features `later`; or -1."""
    xp, (features, rounding) = pilot.xp, pilot.features(later)
    slowest = xp.argsort(-memory)[:SLOWEST]
    labels, means = states[slowest], features.mean(axis=0)
    labels = xp.concatenate([labels, xp.abs(labels - xp.median(labels, axis=1, keepdims=True))])
    with np.errstate(all="ignore"):
        links = xp.abs(standardised(labels) @ standardised(means).T) / PILOT
        least = rounding + NEGLIGIBLE * xp.sqrt((features**2).mean(axis=(0, 2)))
        clear = (links > threshold(links.size)) & (links * means.std(axis=1) > least)
    clear = clear.any(axis=1).reshape(2, -1).any(axis=0) & (memory[slowest] > REMEMBERED)
    return xp.where(clear.any(), slowest[xp.argmax(clear)], -1).astype(np.int32)
