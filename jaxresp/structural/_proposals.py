"""A search among linear accounts with noisy sensors, a hidden driver or links within a row, by Whittle's likelihood.

Sensor noise and hidden drivers both look like memory, feedback and correlated noise. Each is proposed only if it
explains the record more simply than the terms that would mimic it.
"""

import dataclasses
import functools
import graphlib
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..fitting import ridge
from ._accounts import Account, Rival
from ._knowledge import LOOP, OCCAM, Knowledge
from ._parameters import Kind, Parameter, Values, has_a_driver, has_sensors, loadings_of, strongest_lags, with_sensors
from ._scoring import Mode
from ._terms import depth, is_linear, linear
from ._timeline import Timeline
from ._whittle import Whittle

DEEPEST, CYCLES = 6, 4
# The pairs on which a hidden driver is tried, and the memory that it begins with.
MOST_PAIRS, HIDDEN_MEMORY = 4, 0.8
# Accounts within this deviance of the best are its rivals. So many have their links within a row turned round too.
CLOSE, MOST_TURNED = 12.0, 3
# The shapes of the first account's noises count for this much log-likelihood at most, since that account may be wrong.
SHAPES = 4.0
# The prior standard deviation of each kind of parameter
SPREADS = np.array([0.3, 0.3, 1.0, 0.15, 0.3])
COST = operator.attrgetter("cost")


class Proposals(NamedTuple):
    plain: Values
    latent: Values | None = None  # an account with sensors or a hidden driver, if one is better
    rivals: Sequence[Rival] = ()  # all that are nearly as good, the best first. After a latent one, plain is last.
    correction: float = 0.0  # the latent account's, less the plain one's


def proposals(timeline: Timeline, account: Account, values: Values, measured: np.ndarray, gaps: bool) -> Proposals:
    """The terms of `values` that are curved or very late are no part of the search, and stay as they are."""
    size, searched = len(measured), lambda name: not name.term or (is_linear(name.term) and depth(name.term) <= DEEPEST)
    rest = {name: value for name, value in values.items() if name.kind == Kind.CONSTANT or not searched(name)}
    start = {name: value for name, value in values.items() if name not in rest}
    knowledge = dataclasses.replace(account.knowledge, varying=frozenset())
    if not (gaps or _pairs(start, knowledge) or strongest_lags(start) != start):
        return Proposals(values)
    near = {frozenset((name.effect, at)) for name in values for at in _causes(name)}
    shapes = account.same.shapes.clip(-SHAPES, SHAPES) * (not gaps)  # a bridged gap gives an error a shape of its own
    search = _Stepwise(Whittle(timeline), knowledge, measured, near, start, shapes)
    base = plain = search.improved(start, latent=False)
    if not np.isfinite(plain.cost):  # it has no spectrum
        return Proposals(values)
    if gaps:
        base = plain = search.turned(plain, latent=False)
    if measured.any():
        base = min(plain, search.improved(with_sensors(strongest_lags(plain.values), measured), plain.cost), key=COST)
    for pair in _pairs(plain.values, knowledge)[:MOST_PAIRS]:
        for cause, effect in itertools.permutations(pair):
            search.improved(search.driven(base.values, cause, effect), base.cost)
    for mode in search.ranked()[:MOST_TURNED]:
        if _is_latent(mode.values, size):
            search.turned(mode)
    modes = [mode for mode in search.ranked() if gaps or _is_latent(mode.values, size)]
    modes = sorted([plain, *(mode for mode in modes if set(mode.values) != set(plain.values))], key=COST)
    # A linear term that only stands in for a curve is left to the exact likelihood.
    curved = {(name.effect, factor[:2]) for name in rest for factor in name.term}
    merged = lambda mode: (
        rest
        | {
            name: start.get(name, 0.0) if name.term and (name.effect, name.term[0][:2]) in curved else value
            for name, value in mode.values.items()
        }
    )
    best, close = modes[0], [mode for mode in modes if mode.cost < modes[0].cost + CLOSE]
    if not _is_latent(best.values, size):
        return Proposals(merged(best), None, list(map(search.rival, close)))
    rivals = [search.rival(mode) for mode in (*(mode for mode in close if mode is not plain), plain)]
    return Proposals(
        merged(plain), merged(best), rivals, search.correction(best.values) - search.correction(plain.values)
    )


def _is_latent(values: Values, size: int) -> bool:
    return has_sensors(values) or bool(loadings_of(values, size).any())


def _causes(name: Parameter) -> list[int]:
    return [name.other] if name.kind == Kind.CORRELATION else [factor.variable for factor in name.term]


def _pairs(values: Values, knowledge: Knowledge) -> list[tuple[int, int]]:
    """Those that take more than one parameter, between them and in their own deeper memories. The most come first."""
    counts = np.zeros((len(knowledge.node),) * 2)
    for name in values:
        for cause in _causes(name):
            counts[name.effect, cause] += cause != name.effect or depth(name.term) > 1
    own, between = np.diag(counts).clip(max=1), np.triu(counts + counts.T, 1)
    total = (between + (counts * counts.T > 0) + (own[:, None] + own) / 2) * (between > 0)
    total *= np.outer(knowledge.driven, knowledge.driven)
    order = np.argsort(-total, axis=None, kind="stable")[: (total > 1).sum()]
    return list(zip(*(part.tolist() for part in np.divmod(order, len(total))), strict=True))


@dataclasses.dataclass
class _Stepwise:
    likelihood: Whittle
    knowledge: Knowledge
    measured: np.ndarray  # [variable]: whether its sensor may be noisy
    near: set[frozenset[int]]  # the pairs that have any dependence, which alone may have terms
    start: Values
    shapes: np.ndarray  # [effect, cause]: what the shapes of the noises say for a link within a row
    modes: dict[frozenset[Parameter], Mode] = dataclasses.field(default_factory=dict)

    def improved(self, values: Values, goal: float = np.inf, latent: bool = True, cycles: int = CYCLES) -> Mode:
        size, hidden = len(self.measured), max(name.effect for name in values) + 1 - len(self.measured)
        offered = functools.partial(self._offered, latent=latent)
        cost, values = self.likelihood.selected(values, self.knowledge.with_hidden(hidden), offered, cycles, goal)
        if not cost < goal + 3 * CLOSE or (hidden and not has_a_driver(values, size)):
            return Mode(np.inf, values)
        mode = Mode(cost + self.correction(values), values)
        self.modes[frozenset(values)] = min(mode, self.modes.get(frozenset(values), mode), key=COST)
        return mode

    def correction(self, values: Values) -> float:
        """In deviance: Laplace's Occam factor in place of a fixed one, and the evidence of the noises' shapes."""
        spreads = SPREADS[[name.kind for name in values]]
        information = self.likelihood.expanded(values, list(values)).information * np.outer(spreads, spreads)
        shapes = sum(self.shapes[name.effect, *_causes(name)] for name in values if name.term and self._within(name))
        fixed = OCCAM * sum(name.kind != Kind.NOISE for name in values)
        links = {(name.effect, *_causes(name)) for name in values if name.term}
        loops = sum((*_causes(name), name.effect) in links for name in values if name.term and self._within(name))
        return np.linalg.slogdet(np.eye(len(values)) + information)[1] - fixed - 2 * shapes + LOOP * loops

    def ranked(self) -> list[Mode]:
        least = min(map(COST, self.modes.values()))
        return sorted((mode for mode in self.modes.values() if mode.cost < least + CLOSE), key=COST)

    def rival(self, mode: Mode) -> Rival:
        names, size = list(mode.values), len(self.measured)
        covariance = ridge(self.likelihood.expanded(mode.values, names).information, np.eye(len(names)), 1.0)
        own = [at for at, name in enumerate(names) if name.term and max(name.effect, *_causes(name)) < size]
        places = np.array([(names[at].term[0].lag, names[at].effect, *_causes(names[at])) for at in own]).T
        means, hidden = np.array(list(mode.values.values()))[own], loadings_of(mode.values, size)[:, 0] != 0
        return Rival(mode.cost, places, means, covariance[np.ix_(own, own)], hidden)

    def driven(self, values: Values, cause: int, effect: int) -> Values:
        """With a hidden driver of a pair, and no more between them than a link this way."""
        size, pair, kept = len(self.measured), {cause, effect}, {}
        for name, value in strongest_lags(values).items():
            if name.effect not in pair or not {*_causes(name)} <= pair or name.kind == Kind.SENSOR:
                kept[name] = value
            elif name.kind == Kind.NOISE:
                kept[name] = value - 0.3
            elif name.term in self.knowledge.kept(name.effect) or (
                name.term and _causes(name) != [name.effect] == [effect]
            ):
                kept[name] = value * 0.7
        within = Parameter(Kind.TERM, effect, linear(cause, 0))
        if self._may_link(effect, cause) and _is_acyclic([*kept, within]):
            kept.setdefault(within, 0.0)
        # The part of their correlation that is not yet explained is the driver's.
        others = [value for name, value in values.items() if name not in kept and {name.effect, *_causes(name)} == pair]
        for at, sign in (cause, 1), (effect, np.sign(sum(others) or self.likelihood.observed[0, cause, effect].real)):
            kept[Parameter(Kind.TERM, at, linear(size, 0))] = sign * np.exp(values[Parameter(Kind.NOISE, at)] / 2) / 2.5
        return kept | {Parameter(Kind.TERM, size, linear(size, 1)): HIDDEN_MEMORY}

    def _may_link(self, effect: int, cause: int) -> bool:
        return self.knowledge.possible[effect, cause] and (effect, cause, 0) not in self.knowledge.forbidden_lags

    def turned(self, mode: Mode, latent: bool = True) -> Mode:
        """Try each dependence within a row as a link either way, and as correlated noise."""
        for name in [name for name in mode.values if self._within(name)]:
            for values in self._alternatives(mode.values, name) if name in mode.values else ():
                mode = min(mode, self.improved(values, mode.cost, latent, 2), key=COST)
        return mode

    def _within(self, name: Parameter) -> frozenset[int]:
        """The pair of driven variables that a parameter joins within a row, if it does."""
        cause = name.other if name.kind == Kind.CORRELATION else name.term[0].variable if name.term else -1
        joins = (
            0 <= cause < len(self.measured) and self.knowledge.driven[cause] and not (name.term and depth(name.term))
        )
        return frozenset((name.effect, cause) if joins and name.term not in self.knowledge.kept(name.effect) else ())

    def _alternatives(self, values: Values, name: Parameter) -> Iterator[Values]:
        others, pair = {own: value for own, value in values.items() if own != name}, sorted(self._within(name))
        sizes = {at: np.exp(values[Parameter(Kind.NOISE, at)] / 2) for at in pair}
        slope = values[name] * (sizes[name.term[0].variable] / sizes[name.effect] if name.term else 1)
        correlation = np.clip(slope / np.hypot(1, slope) if name.term else slope, -0.9, 0.9)
        options = {Parameter(Kind.CORRELATION, pair[0], other=pair[1]): correlation}
        for effect, cause in itertools.permutations(pair):
            if self._may_link(effect, cause):
                options[Parameter(Kind.TERM, effect, linear(cause, 0))] = correlation * sizes[effect] / sizes[cause]
        for option, value in options.items():
            if option != name and _is_acyclic([*others, option]):
                yield others | {option: value}

    def _offered(self, values: Values, latent: bool) -> list[Parameter]:
        size, driven = len(self.measured), np.flatnonzero(self.knowledge.driven).tolist()
        allowed = self.knowledge.allowed(min(max(depth(name.term) for name in self.start if name.term), 3))
        names = [name for name in self.start if name.term and not self._within(name)]
        for lag, effect, cause in np.argwhere(allowed).tolist():
            if frozenset((effect, cause)) in self.near and (lag or cause not in driven):
                names.append(Parameter(Kind.TERM, effect, linear(cause, lag)))
        for pair in self.near - set(map(self._within, values)):
            if len(pair) == 2 and pair <= set(driven):
                names.append(Parameter(Kind.CORRELATION, min(pair), other=max(pair)))
        if latent:
            names += [Parameter(Kind.SENSOR, at) for at in np.flatnonzero(self.measured).tolist()]
        if any(name.effect == size for name in values):
            names += [Parameter(Kind.TERM, at, linear(size, 0)) for at in driven]
        return names


def _is_acyclic(names: list[Parameter]) -> bool:
    graph = graphlib.TopologicalSorter()
    for name in names:
        if name.term and not depth(name.term):
            graph.add(name.effect, *_causes(name))
    try:
        graph.prepare()
    except graphlib.CycleError:
        return False
    return True
