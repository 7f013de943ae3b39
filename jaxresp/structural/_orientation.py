"""Which way a dependence within one row points, if any.

For normal noise, a link either way and correlated noise have one likelihood. They differ in how many lagged terms they
need, since a link also carries its cause's memory, in curvature, and in the noises that they leave: the true direction
leaves them independent, and farthest from normal (LiNGAM; Shimizu et al. 2006).
"""

from typing import NamedTuple

import numpy as np

from ..fitting import Selection
from ..series import Scaling
from ._design import Design
from ._inference import Slab
from ._knowledge import Knowledge
from ._search import Equation
from ._terms import SHAPES, Factor, Term

FEWEST_ROWS, MOST_ROWS = 10, 20_000
SKEW, TAILS = 7.4129, 79.047  # the weights of the two in Hyvarinen's (1998) approximation of negentropy
# The prior probability that a noise is clearly skewed, and again that its tails are not normal.
NOT_NORMAL = 0.2


class Directions(NamedTuple):
    """Log-likelihood ratios `[pair, direction]` against correlated noise. The first is the pair as given."""

    sparse: np.ndarray  # for a link that needs no lagged terms to go with it
    filtered: np.ndarray  # for one that may have them
    trust: np.ndarray  # [pair]: under 1 where neither direction leaves independent noises

    @classmethod
    def of(cls, design: Design, equations: list[Equation], knowledge: Knowledge, pairs: np.ndarray) -> "Directions":
        """`pairs[pair]` are `(effect, cause)`."""
        (saving, misfit), departures = np.zeros((2, len(pairs), 2)), np.zeros((len(pairs), 2, 2, 2))
        for at, way in np.ndindex(saving.shape):
            effect, cause = (equations[variable] for variable in pairs[at, :: 1 - 2 * way])
            saving[at, way], noises = _as_a_link(design, effect, cause, knowledge)
            departures[at, way], misfit[at, way] = _departures(noises), _misfit(noises)
        # Where neither direction leaves independent noises, their likelihoods are overdispersed, as in QAIC.
        trust = np.minimum(2 / misfit.min(axis=1, keepdims=True), 1)
        own = Slab.of(np.array([30.0])).evidence(departures)
        own = np.logaddexp(np.log1p(-NOT_NORMAL), np.log(NOT_NORMAL) + own).sum(axis=(2, 3))
        gain = trust**2 * own - 1.5 * trust * (1 - trust) * misfit
        filtered = (gain - gain[:, ::-1]) / 2
        # Selection alone moves a deviance by up to about 2.
        return cls(filtered + trust * (saving - saving.clip(-2, 2)) / 2, filtered, trust[:, 0] ** 2)


def shared_skew(design: Design, equations: list[Equation], dependent: np.ndarray) -> np.ndarray:
    """`[effect, cause]`: log-likelihood ratios of each direction against neither, from the robust skew measure of
    Hyvarinen and Smith (2013) on the errors and on the values.

    Variables of one kind are skewed the same way, which shows in all of them together where it does in none alone.
    How large an asymmetry that gives is learned from the pairs, each as far as it is `dependent`.
    """
    used = np.flatnonzero(np.all([equation.noise.precision for equation in equations], axis=0))[:MOST_ROWS]
    skew, total = 0.0, np.zeros(dependent.shape)
    if len(used) < FEWEST_ROWS:
        return total
    for part in np.array([equation.errors for equation in equations]), design.windows[0][0, : len(equations)]:
        bent = np.sqrt(1 + (values := _standard(part[:, used])) ** 2)
        bent -= bent.mean(axis=1, keepdims=True)
        signs, sums, squares, products = (
            np.sign(values @ values.T),
            values @ bent.T,
            values**2 @ bent.T**2,
            values * bent,
        )
        z = (signs * sums - sums.T) / np.sqrt((squares + squares.T - 2 * signs * (products @ products.T)).clip(1e-9))
        total += z * np.sqrt(np.clip(((dependent * z**2).sum() + 3) / (dependent.sum() + 2) - 1, 0.3, 4))
        skew -= np.mean(values * np.exp(-(values**2) / 2)) * np.sqrt(2 * SKEW * values.size) / 2
    return np.tanh((skew / 2) ** 3) * total


def _as_a_link(design: Design, effect: Equation, cause: Equation, knowledge: Knowledge) -> tuple[float, np.ndarray]:
    """The deviance that a link saves over correlated noise, and the two noises `[2, row]` that it leaves."""
    present, allowed = Factor(cause.effect, 0), knowledge.allowed(design.reach)[:, effect.effect]
    instant = [(present._replace(shape=shape),) for shape in range(len(SHAPES))] + [(present,) * 2, (present,) * 3]
    inherited = [term for term in cause.terms if all(allowed[factor.lag, factor.variable] for factor in term)]
    terms = list(dict.fromkeys([*instant, *effect.terms, *inherited, *knowledge.kept(effect.effect)]))
    # Both directions get the same weights, so that their likelihoods compare.
    precision = np.sqrt(effect.noise.precision * cause.noise.precision)
    precision *= np.cumsum(precision > 0) <= MOST_ROWS
    weights = precision * np.sqrt(effect.noise.damping * cause.noise.damping)
    sums, known = design.sums(terms, np.array([cause.errors, design.targets[effect.effect]]), weights)
    sums[-1, -1] += 1e-12 * weights.sum()
    others = [term for term in effect.terms if all(factor.variable != cause.effect for factor in term)]
    start = effect._replace(terms=others, evidence=min(effect.evidence, np.count_nonzero(weights)))

    def best(columns: np.ndarray, named: list[Term]) -> Selection:
        return start.selection(sums[np.ix_(columns, columns)], named, knowledge, terms[0])

    linked = best(np.r_[: len(terms), -1], terms)
    shared = best(np.r_[-2, len(instant) : len(terms), -1], terms[:1] + terms[len(instant) :])
    chosen, baseline = np.flatnonzero(linked.chosen), known[:, -1] - known[:, :-2] @ linked.coefficients
    fit = effect._replace(
        terms=[terms[at] for at in chosen], coefficients=linked.coefficients[chosen], baseline=baseline
    )
    noises = np.array([cause.errors, fit.errors_on(design)]) * np.sqrt(precision)
    saving, noises = shared.cost - linked.cost, noises[:, precision > 0]
    if linked.chosen[1 : len(instant)].any():  # a curve shows most in the rows that robust weights play down
        both = np.cov((np.array([cause.errors, effect.errors]) * np.sqrt(precision))[:, precision > 0])
        saving += np.log(np.linalg.det(both) / both[0, 0] / noises[1].var() * linked.error / shared.error + 1e-300)
    return start.evidence * saving, noises


def _standard(values: np.ndarray) -> np.ndarray:
    return Scaling.of(values.T).apply(values.T).T


def _departures(noises: np.ndarray) -> np.ndarray:
    """`[noise, skew or tails]`: z statistics, whose squares make up Hyvarinen's (1998) negentropy."""
    values = _standard(noises)
    skew, tails = values * np.exp(-(values**2) / 2), np.logaddexp(values, -values) - np.log(2) - 0.37457
    rows, gap = values.shape[1], max(int(values.shape[1] ** 0.5) // 2, 1)
    z = np.sqrt(2 * rows * np.array([SKEW, TAILS])) * np.array([skew, tails]).mean(axis=2).T
    # Far from normal that formula overshoots, so it is held to Vasicek's estimate from the spacings.
    values.sort(axis=1)
    entropy = np.log((values[:, gap:] - values[:, :-gap]) * rows / gap + 1e-12).mean(axis=1)
    most = 2 * rows * np.maximum(np.log(2 * np.pi * np.e) / 2 - entropy, 0.05)
    return z * np.sqrt(np.minimum(most / ((z**2).sum(axis=1) + 1e-300), 1))[:, None]


def _misfit(noises: np.ndarray) -> float:
    """A chi-square for each of its three degrees of freedom, of the hypothesis that two noises are independent."""
    first, second = (_standard(np.array([part, part**2])) for part in np.tanh(_standard(noises)))
    return float(((first @ second.T).ravel()[1:] ** 2).mean() / noises.shape[1]) + 1e-12
