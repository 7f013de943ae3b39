"""The parameters of an account with an inferred state: where they start, which may join them, and what each costs."""

import enum
import itertools
from typing import NamedTuple

import numpy as np

from ._accounts import Account
from ._knowledge import OCCAM, Knowledge
from ._terms import Term, depth, is_linear, linear


class Kind(enum.IntEnum):
    TERM = 0
    CONSTANT = 1
    NOISE = 2  # the logarithm of its variance
    SENSOR = 3  # its variance
    CORRELATION = 4  # of two noises


class Parameter(NamedTuple):
    kind: Kind
    effect: int
    term: Term = ()
    other: int = 0


Values = dict[Parameter, float]
# In deviance: a sensor's noise, a hidden driver's part in a variable, and two correlated noises.
PENALTIES = {Kind.SENSOR: 4.0, Kind.TERM: 7.0, Kind.CORRELATION: 9.0}
SENSOR_SHARE = 0.3  # of each error, to begin with
LEAST_VARIANCE, LEAST_MEMORY = 1e-10, 0.5


def noise_of(values: Values, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The covariance of the noises, and the sensors' variances."""
    table, correlation = np.zeros((len(Kind), size)), np.eye(size)
    for (kind, effect, _, other), value in values.items():
        table[kind, effect] = value
        if kind == Kind.CORRELATION:
            correlation[effect, other] = correlation[other, effect] = value
    correlation += max(0.01 - np.linalg.eigvalsh(correlation)[0], 0) * np.eye(size)
    return correlation * np.exp((table[Kind.NOISE, :, None] + table[Kind.NOISE]) / 2), table[Kind.SENSOR]


def is_instant(name: Parameter, knowledge: Knowledge) -> bool:
    """Whether it is a term of a recorded variable's present, other than an input's."""
    cause = name.term[0].variable if name.term and not name.term[0].lag else len(knowledge.node)
    return bool(cause < len(knowledge.node) and knowledge.node[cause] >= 0 and knowledge.driven[cause])


def has_sensors(values: Values) -> bool:
    return any(name.kind == Kind.SENSOR for name in values)


def has_a_driver(values: Values, size: int) -> bool:
    """A hidden variable that moves only one other is a longer memory, and one with no memory is correlated noise."""
    memory = values.get(Parameter(Kind.TERM, size, linear(size, 1)), 0.0)
    return bool(np.count_nonzero(loadings_of(values, size)) > 1 and memory > LEAST_MEMORY)


def loadings_of(values: Values, size: int) -> np.ndarray:
    """`[variable, 1]`: of the hidden driver."""
    return np.array([[values.get(Parameter(Kind.TERM, at, linear(size, 0)), 0.0)] for at in range(size)])


def values_of(account: Account) -> Values:
    values, same = {}, account.same
    errors = np.array([equation.errors * np.sqrt(equation.noise.precision) for equation in account.equations])
    for (effect, terms, coefficients, baseline, _, noise, *_), own in zip(account.equations, errors, strict=True):
        values |= {Parameter(Kind.TERM, effect, term): value for term, value in zip(terms, coefficients, strict=True)}
        values[Parameter(Kind.CONSTANT, effect)] = baseline[0]
        values[Parameter(Kind.NOISE, effect)] = np.log(own @ own / noise.rows + 1e-10)
    for one, other in np.argwhere(np.triu(same.confounded | same.undirected)).tolist():
        values[Parameter(Kind.CORRELATION, one, other=other)] = 0.98 * np.corrcoef(errors[[one, other]])[0, 1]
    return values


def strongest_lags(values: Values) -> Values:
    """Without the linear terms beside a stronger lag of their cause, which a sensor's noise would bring."""
    lagged = {
        name: abs(value) for name, value in values.items() if name.term and is_linear(name.term) and depth(name.term)
    }
    beside = lambda one, other: (
        (one.effect, one.term[0].variable) == (other.effect, other.term[0].variable)
        and abs(depth(one.term) - depth(other.term)) <= 2
    )
    weaker = {
        one for one, other in itertools.product(lagged, lagged) if lagged[one] < lagged[other] and beside(one, other)
    }
    return {name: value for name, value in values.items() if name not in weaker or name.term == linear(name.effect, 1)}


def with_sensors(values: Values, noisy: np.ndarray) -> Values:
    """With a share of the errors of the `noisy[variable]` put down to their sensors."""
    values = dict(values)
    for at in np.flatnonzero(noisy).tolist():
        values[Parameter(Kind.SENSOR, at)] = SENSOR_SHARE * np.exp(values[Parameter(Kind.NOISE, at)])
        values[Parameter(Kind.NOISE, at)] += np.log(1 - 1.5 * SENSOR_SHARE)
    return values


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
