"""The parameters of an account with an inferred state: where they start, which may join them, and what each costs."""

from collections.abc import Iterator

import numpy as np

from ._accounts import Account
from ._knowledge import OCCAM, Knowledge
from ._likelihood import Kind, Parameter, Values
from ._terms import depth, is_linear, linear

# In deviance: a sensor's noise, a hidden driver's part in a variable, and two correlated noises.
PENALTIES = {Kind.SENSOR: 4.0, Kind.TERM: 7.0, Kind.CORRELATION: 9.0}
# What a start supposes: the share of each error that is the sensor's, and a hidden driver's memory.
SENSOR_SHARE, HIDDEN_MEMORY = 0.3, 0.8


def values_of(account: Account) -> Values:
    values, same = {}, account.same
    errors = np.array(
        [equation.errors * np.sqrt(equation.noise.precision * equation.noise.damping) for equation in account.equations]
    )
    for (effect, terms, coefficients, baseline, _, noise, *_), own in zip(account.equations, errors, strict=True):
        values |= {Parameter(Kind.TERM, effect, term): value for term, value in zip(terms, coefficients, strict=True)}
        values[Parameter(Kind.CONSTANT, effect)] = baseline[0]
        values[Parameter(Kind.NOISE, effect)] = np.log(own @ own / noise.rows + 1e-10)
    for one, other in np.argwhere(np.triu(same.confounded | same.undirected)).tolist():
        values[Parameter(Kind.CORRELATION, one, other=other)] = 0.98 * np.corrcoef(errors[[one, other]])[0, 1]
    return values


def first_lags(values: Values) -> Values:
    """Without the terms that only extend the run of lags of another, as a sensor's noise makes them do."""
    echo = lambda name: (
        is_linear(name.term)
        and name.term[0].lag > 1
        and any(
            other.effect == name.effect
            and other.term
            and other.term[0].variable == name.term[0].variable
            and 0 < name.term[0].lag - depth(other.term) <= 2
            for other in values
        )
    )
    return {name: value for name, value in values.items() if not (name.term and echo(name))}


def starts(account: Account, firsts: Values, noisy: np.ndarray, hidden: bool) -> Iterator[tuple[Values, int]]:
    """Values to begin from, and how many hidden variables they have."""
    size = len(noisy)
    noises = {at: np.exp(firsts[Parameter(Kind.NOISE, at)]) for at in range(size)}
    quieter = {
        Parameter(Kind.NOISE, at): np.log(variance * (1 - SENSOR_SHARE * 1.5)) for at, variance in noises.items()
    }
    lagged = {name: value for name, value in firsts.items() if name.kind != Kind.CORRELATION}
    if noisy.any():
        sensors = {Parameter(Kind.SENSOR, at): SENSOR_SHARE * noises[at] for at in np.flatnonzero(noisy).tolist()}
        yield lagged | {name: quieter[name] for name in quieter if noisy[name.effect]} | sensors, 0
    if hidden:
        shared = np.where(account.same.dependence > 0, account.same.correlation, 0)
        loadings = np.linalg.eigh(shared)[1][:, -1] * np.sqrt(2 * SENSOR_SHARE * np.array(list(noises.values())))
        moved = np.abs(loadings) > 1e-6
        apart = lambda name: (
            not name.term
            or name.term in account.knowledge.kept(name.effect)
            or not (moved[name.effect] and moved[name.term[0].variable])
        )
        values = {
            name: value / (1 + (moved[name.effect] and bool(name.term)))
            for name, value in lagged.items()
            if apart(name)
        }
        values |= {Parameter(Kind.TERM, at, linear(size, 0)): loadings[at] for at in np.flatnonzero(moved).tolist()}
        yield values | {Parameter(Kind.TERM, size, linear(size, 1)): HIDDEN_MEMORY}, 1


def offered(knowledge: Knowledge, known: list[Parameter], lags: int) -> list[Parameter]:
    """The known parameters, and every linear term of the first lags."""
    allowed, size = knowledge.allowed(lags), int((knowledge.node >= 0).sum())
    allowed[:, :, size:], allowed[0, :size, size:] = False, knowledge.driven[:size, None]
    terms = [Parameter(Kind.TERM, effect, linear(cause, lag)) for lag, effect, cause in np.argwhere(allowed).tolist()]
    return list(dict.fromkeys([*known, *terms]))


def penalties_of(names: list[Parameter], values: Values, knowledge: Knowledge) -> np.ndarray:
    """In deviance. The first term of each link that is there pays for the link too."""
    paid, penalties = np.zeros(knowledge.free.shape, bool), {}
    for name in sorted(names, key=lambda name: -abs(values.get(name, 0))):
        kind, effect, term, _ = name
        if kind != Kind.TERM or knowledge.node[term[0].variable] < 0:
            penalties[name] = PENALTIES.get(kind, 0.0)
            continue
        penalties[name] = knowledge.penalties(effect, [term], paid[effect])[0] + OCCAM * (
            term[0].lag == 0 and knowledge.driven[term[0].variable]
        )
        paid[effect, [factor.variable for factor in term]] |= name in values
    return np.array([penalties[name] for name in names])


def total_penalty(values: Values, knowledge: Knowledge) -> float:
    return float(penalties_of(list(values), values, knowledge).sum())
