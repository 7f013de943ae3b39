"""The searches behind `jaxresp.plan`: the best penalty, the fewest samples and the weakest link."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import ndtr

from ..arrays import Array
from ..dynamics import key_words
from ..errors import InputError, NumericalError
from ..systems._stationary import square_root
from ._experiment import RidgeExperiment, measure
from ._network import Decomposition, LinkRule, decompose
from ._result import RidgeTheory
from ._scores import pooled
from ._theory import predict

FEWEST, MOST = 4, 10**9
PENALTIES = 1e-4, 1e4  # the range searched, as shares of the smallest stationary variance
STRIDE = math.log(2.5)  # between the penalties tried
MOST_VARIED = 48


@dataclasses.dataclass(frozen=True, eq=False)
class PowerStudy:
    """Networks that are all thought possible, and how their links will be looked for."""

    networks: tuple[Decomposition, ...]
    goal: str  # "auc" or "detection"
    errors: dict[str, float | None]  # the keywords of `threshold`
    lag: int
    links: LinkRule
    record: bool
    key: np.ndarray
    repeats: int = 0  # simulated data sets for each network; with none, the theory answers

    def results(
        self, samples: ArrayLike, penalty: ArrayLike, entries: bool = False
    ) -> list[RidgeTheory | RidgeExperiment]:
        settings = samples, penalty, self.lag, self.links, self.record
        if not self.repeats:
            return [predict(network, *settings, entries=entries) for network in self.networks]
        return [
            measure(network, *settings, self.repeats, entries, key_words(self.key, number))
            for number, network in enumerate(self.networks)
        ]

    def outcomes(self, samples: ArrayLike, penalty: ArrayLike, threshold: Array = None) -> dict[str, np.ndarray]:
        """Arrays `[network, ...]`. One threshold serves them all, since the user does not know which is theirs."""
        results, size = self.results(samples, penalty), self.size
        auc = np.array([result.auc for result in results], float)
        present = np.array([each.propagator(self.lag, self.links).links.sum() for each in self.networks])
        counts = np.column_stack([size * (size - 1) - present, present])
        if threshold is None:
            scores = pooled([result.scores for result in results], counts)
            threshold = scores.threshold(present.sum() / counts[:, 0].sum(), **self.errors)
        rates = np.array([result.scores.rates_at(threshold) for result in results])
        false, true = np.einsum("nk...,nk->k...", rates, counts)
        return {
            "auc": auc,
            "detection": rates[:, 1],
            "false_positive": rates[:, 0],
            "fdr": np.broadcast_to(false / (false + true), auc.shape),
            "threshold": np.broadcast_to(threshold, auc.shape),
        }

    def merit(self, samples: ArrayLike, penalty: ArrayLike) -> Array:
        """The mean of the goal. Where nothing is detected at all, the AUC still shows the way."""
        outcomes = self.outcomes(samples, penalty)
        return (outcomes[self.goal] - 1e-4 * (1 - outcomes["auc"])).mean(axis=0)

    @property
    def size(self) -> int:
        return len(self.networks[0].network.matrix)

    @property
    def unit(self) -> float:
        return float(np.mean([each.network.unit for each in self.networks]))


def best_penalty(study: PowerStudy, samples: int, near: float | None = None) -> tuple[float, float]:
    """The penalty of the highest merit, and that merit. The search climbs from `near`, or scans the whole range."""
    low, high = np.log(study.unit * np.array(PENALTIES))
    merits: dict[float, float] = {}

    def best_of(places: np.ndarray) -> float:
        if new := sorted({round(place, 6) for place in places if low <= place <= high} - set(merits)):
            merits.update(zip(new, study.merit(samples, np.exp(new)), strict=True))
        return max(merits, key=lambda place: (round(merits[place], 7), -abs(place - math.log(study.unit))))

    centre = None
    best = best_of(np.linspace(low, high, 9)[1:-1]) if near is None else round(math.log(near), 6)
    while best != centre:
        centre, best = best, best_of(best + STRIDE * np.arange(-1, 2))
    left, right = (merits.get(round(best + side * STRIDE, 6)) for side in (-1, 1))
    if left is None or right is None or (bend := 2 * merits[best] - left - right) <= 1e-7:
        return math.exp(best), merits[best]
    return math.exp(best + STRIDE * (right - left) / (2 * bend)), merits[best] + (right - left) ** 2 / (8 * bend)


def best_design(study: PowerStudy, target: float, start: int, most: int = MOST) -> tuple[int, float]:
    """Roughly the fewest samples that reach `target` with their best penalty, and that penalty."""
    penalties: dict[int, float] = {}

    def merit(samples: int) -> float:
        nearest = min(penalties, key=lambda tried: abs(math.log(tried / samples)), default=None)
        penalties[samples], reached = best_penalty(study, samples, nearest and penalties[nearest])
        return reached

    samples = fewest_samples(merit, target, start, most=most, step=3, tolerance=0.1)
    return samples, penalties[samples]


def fewest_samples(
    merit: Callable[[int], float],
    target: float,
    start: int,
    *,
    least: int = FEWEST,
    most: int = MOST,
    step: float = 1.15,
    tolerance: float = 0.002,
) -> int:
    """The count at which `merit` reaches `target`, to a relative `tolerance`; `least` if it already does there."""
    tried: dict[int, float] = {}

    def surplus(samples: float) -> float:
        if (count := min(max(round(samples), least), most)) not in tried:
            tried[count] = float(merit(count)) - target
        return tried[count]

    low = high = max(start, least)
    while surplus(high) < 0:
        if high >= most:
            raise InputError(
                f"The target {target:g} is out of reach: {most:,} samples give {surplus(high) + target:.3f}. "
                "Lower it or the penalty, or count only links that are strong enough to matter with links=."
            )
        low, high, step = high, min(high * step, most), min(step**2, 10)
    while surplus(low) >= 0 and low > least:
        low, high, step = max(low / step, least), low, min(step**2, 10)
    if surplus(low) < 0:
        close = tolerance * (1 - target) / 2
        miss = lambda place: 0.0 if 0 <= (above := surplus(math.exp(place))) <= close else above
        brentq(miss, math.log(low), math.log(high), xtol=tolerance / 4)
    return min(count for count, above in tried.items() if above >= 0)


def weakest_link(study: PowerStudy, samples: int, penalty: float, threshold: float, power: float) -> float:
    """The weight in `M` at which a link is found with probability `power`.

    Some of each network's own links are given other weights, since a link also changes the covariance through
    which it is seen. Their estimates are taken as linear in the weight, between zero and the last weight tried.
    """
    chosen = []
    for each in study.networks:
        links = np.argwhere((each.network.matrix != 0) & ~np.eye(len(each.network.matrix), dtype=bool))
        if sum(len(varied[0]) for _, varied in chosen) < MOST_VARIED and len(links):
            chosen.append((each, tuple(links[len(links) // 8 % 4 :: max(4, len(links) // MOST_VARIED)].T)))
    bar = threshold**0.5

    def estimates(weight: float | None) -> np.ndarray:
        """`[weight, mean and deviation, link]`, with the varied links at this weight or as they are."""
        networks = tuple(each if weight is None else _reweighted(each, varied, weight) for each, varied in chosen)
        results = dataclasses.replace(study, networks=networks, links="direct").results(samples, penalty, True)
        parts = (
            [np.abs(each.network.matrix[varied]), result.mean[varied], result.variance[varied] ** 0.5]
            for each, result, (_, varied) in zip(networks, results, chosen, strict=True)
        )
        return np.hstack(list(map(np.array, parts)))

    def surplus(weight: float, known: np.ndarray) -> float:
        mean = absent[1] + (known[1] - absent[1]) * weight / known[0]
        deviation = absent[2] + (known[2] - absent[2]) * np.minimum(weight / known[0], 1)
        return float((ndtr((mean - bar) / deviation) + ndtr((-mean - bar) / deviation)).mean()) - power

    def solve(known: np.ndarray) -> float:
        function, most = functools.partial(surplus, known=known), 1e4 * known[0].max()
        return 0.0 if function(0) >= 0 else math.inf if function(most) < 0 else float(brentq(function, 0, most))  # type: ignore

    # Where other weights make the network unstable, the straight line stands in for them.
    present = estimates(None)
    absent = present * np.array([[0], [0], [1]])
    with contextlib.suppress(InputError, NumericalError):
        absent = estimates(0.0)
    weight = solve(present)
    if 0 < weight < math.inf and np.abs(weight / present[0] - 1).mean() > 0.15:
        with contextlib.suppress(InputError, NumericalError):
            weight = solve(estimates(weight))
    return weight


def _reweighted(decomposition: Decomposition, varied: tuple[np.ndarray, ...], weight: float) -> Decomposition:
    network = decomposition.network
    matrix = network.matrix.copy()
    matrix[varied] = weight * np.sign(matrix[varied])
    return decompose(matrix, square_root(network.noise * network.unit))
