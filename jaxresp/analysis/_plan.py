"""`plan`: how much data it takes to find the links of a network."""

import dataclasses
import math
from typing import Any

import numpy as np

from .. import arguments
from ..dynamics import key_words, numpy_generator
from ..errors import InputError
from ..findings import Finding
from ..preparation import prepare
from ..rmt._network import Decomposition, decompose
from ..rmt._planning import FEWEST, MOST, PowerStudy, best_design, best_penalty, fewest_samples, weakest_link
from ..rmt._settings import MOST_LAG, largest_record_penalty, shortest_record
from ..series import as_series, screen
from ..systems._network import MOST_VARIABLES, RandomNetwork
from ._pilot import fit_pilot, renewal
from ._planned import Plan

POWER = 0.8
# The networks of a plan have about this many variables in all, so that their mean is that of their kind.
POOLED_VARIABLES, MOST_NETWORKS = 3000, 32
# Simulated data sets hold this many links in all, which gives a detection rate a standard error near 0.003.
POOLED_LINKS, MOST_DATA_SETS = 24_000, 4000
# The most values that one simulation of the plan may draw, each weighted by its share of the algebra.
MOST_DRAWS = 6e7
# Below this many variables the limit of the theory is not yet reached.
SMALL = 50
RANKING_ONLY = "This design can rank pairs, but singles out almost no link. To name links, plan for a detection rate."


def plan(
    pilot: Any = None,
    *,
    size: int | None = None,
    connectivity: float | None = None,
    eps: float | None = None,
    kind: str = "acyclic",
    matrix: Any = None,
    sigma: Any = 1.0,
    auc: float | None = None,
    detection: float | None = None,
    fdr: float | None = None,
    false_positive: float | None = None,
    samples: int | None = None,
    penalty: float | None = None,
    lag: int = 1,
    links: Any = "paths",
    record: bool | None = None,
    key: Any = None,
) -> Plan:
    """The samples needed to find a linear network's links by ridge responses, the best penalty and the weakest link.

    Describe the network in one way: by `size` and `connectivity`, by a `pilot` record, or by its `matrix`.

    Args:
        pilot: A short record of the network: a `Series`, or anything that makes one. With `connectivity`, it
            gives only the size and `eps` of random networks.
        size: The number of variables of random networks. See `systems.RandomNetwork` for it and the next three.
        connectivity: The mean number of links into a variable.
        eps: The share of each variable that is renewed in a step, and the weight of a link. By default 0.1.
        kind: "acyclic" or "rescaled".
        matrix: One known network: `M[effect, cause]`, or a `RandomNetwork`.
        sigma: Its noise, or that of the random networks, as in `rmt.ridge_theory`.
        auc: The wanted area under the ROC curve.
        detection: The wanted share of links found. This is the default target, at 0.8.
        fdr: The expected share of false links among those found, by default 0.05.
        false_positive: In place of `fdr`, the share of absent links that are found.
        samples: The samples that you have. The plan then says what they reach.
        penalty: The penalty to use, in place of the best.
        lag: The steps between cause and effect.
        links: The pairs that count as links, as in `rmt.ridge_theory`.
        record: Whether the samples are the rows of one record, or independent pairs. True by default with a pilot.
        key: A JAX key or an integer seed.
    """
    if auc is not None and detection is not None:
        raise InputError("Give one target: auc or detection.")
    goal = "detection" if auc is None else "auc"
    power = arguments.fraction("detection", POWER if detection is None else detection)
    target = power if auc is None else arguments.fraction("auc", auc)
    if auc is not None and target <= 0.5:
        raise InputError(f"auc must lie above 0.5, which guessing reaches, not {auc!r}.")
    errors = {"fdr": fdr, "false_positive": false_positive}
    samples = None if samples is None else arguments.count("samples", samples, FEWEST, MOST)
    penalty = None if penalty is None else arguments.positive("penalty", penalty)
    lag, record = arguments.count("lag", lag, most=MOST_LAG), pilot is not None if record is None else bool(record)
    networks, scale, findings = _networks(pilot, size, connectivity, eps, kind, matrix, sigma, key)
    study = PowerStudy(_telling(networks, lag, links), goal, errors, lag, links, record, key_words(key, 2))
    study, count, penalty, notes = (_record_design if record else _pairs_design)(study, target, samples, penalty)
    outcomes = study.outcomes(count, penalty)
    threshold = float(outcomes["threshold"][0])
    if outcomes["detection"].mean() < 0.05:
        notes += (Finding("ranking_only", RANKING_ONLY),)
    return Plan(
        samples=count,
        penalty=penalty,
        auc=float(outcomes["auc"].mean()),
        detection=float(outcomes["detection"].mean()),
        threshold=threshold,
        smallest_link=weakest_link(study, count, penalty, threshold, power),
        power=power,
        spread=(float(np.quantile(outcomes[goal], 0.1)), float(np.quantile(outcomes[goal], 0.9))),
        scale=scale,
        findings=(*findings, *notes),
        study=study,
    )


def _networks(
    pilot: Any, size: Any, connectivity: Any, eps: Any, kind: str, matrix: Any, sigma: Any, key: Any
) -> tuple[list[Decomposition], np.ndarray | None, tuple[str, ...]]:
    if sum(part is not None for part in (pilot, size, matrix)) != 1 or (size is not None and connectivity is None):
        raise InputError("Describe the network in one way: by size and connectivity, by a pilot record or by a matrix.")
    if connectivity is None or matrix is not None:
        if eps is not None or connectivity is not None or kind != "acyclic":
            raise InputError("connectivity, eps and kind describe random networks, and go with size or with a pilot.")
        if matrix is not None or isinstance(pilot, RandomNetwork):
            return [decompose(pilot if matrix is None else matrix, sigma)], None, ()
    findings: tuple[str, ...] = ()
    if pilot is not None:
        series = prepare(screen(as_series(pilot)), adjust={"unit_roots": False})
        size, findings = arguments.count("The pilot's variables", len(series.names), 2, MOST_VARIABLES), series.findings
        if connectivity is None:
            fit = fit_pilot(series, _pool(size), numpy_generator(key, 3))
            return [decompose(drawn, fit.sigma) for drawn in fit.matrices], fit.scale, findings + fit.findings
        eps = renewal(series) if eps is None else eps
        text = f"The plan is for random networks of the pilot's size, with eps={eps:.2g} and unit noise."
        findings += (Finding("random_networks", text),)
    eps = 0.1 if eps is None else arguments.positive("eps", eps)
    keys = (key_words(key, 4, number) for number in range(_pool(arguments.count("size", size, 2, MOST_VARIABLES))))
    draws = (RandomNetwork(size, connectivity, eps=eps, kind=kind, key=each) for each in keys)  # type: ignore
    return [decompose(drawn, sigma) for drawn in draws], None, findings


def _pool(size: int) -> int:
    """How many networks to draw. Large ones are costly, and more alike."""
    return max(1, min(MOST_NETWORKS, round(POOLED_VARIABLES / size * min(1, 300 / size))))


def _telling(networks: list[Decomposition], lag: int, links: Any) -> tuple[Decomposition, ...]:
    """The networks that have both links and absent links. If none has, the theory will say so of the first."""
    size = len(networks[0].network.matrix)
    return tuple(each for each in networks if 0 < each.propagator(lag, links).links.sum() < size * (size - 1)) or (
        networks[0],
    )


def _pairs_design(
    study: PowerStudy, target: float, samples: int | None, penalty: float | None
) -> tuple[PowerStudy, int, float, tuple[str, ...]]:
    size = study.size
    count, penalty = _search(study, study, target, samples, penalty, 2 * size)
    if size < SMALL and _affordable(simulated := _simulated(study), count):
        study = simulated
        count = samples or fewest_samples(lambda count: study.merit(count, penalty), target, count, tolerance=0.01)
    return study, count, penalty, ()


def _record_design(
    study: PowerStudy, target: float, samples: int | None, penalty: float | None
) -> tuple[PowerStudy, int, float, tuple[str, ...]]:
    """The theory's rule for one record holds in a narrow range, so simulation takes over wherever it is affordable."""
    size, simulated = study.size, _simulated(study)
    shortest = max(math.ceil(shortest_record(each.network)) for each in study.networks)
    mild = min(float(largest_record_penalty(each.network)) for each in study.networks)
    ruled = min(penalty or mild, mild)
    count = samples or fewest_samples(lambda count: study.merit(count, ruled), target, shortest, least=shortest, step=2)
    # At the start of the rule's range, the target is as a rule passed by far.
    start = count if samples or count > shortest else min(count, 4 * size)
    if _affordable(simulated, start):
        rough = dataclasses.replace(simulated, networks=simulated.networks[::4])
        rough = (
            rough if len(study.networks) >= 8 else dataclasses.replace(simulated, repeats=simulated.repeats // 4 + 2)
        )
        return simulated, *_search(rough, simulated, target, samples, penalty, start, 30 * count), ()
    limits = f"the theory for one record holds from {shortest:,} rows up and for a penalty of at most {mild:.3g}"
    if count < shortest or ruled != (penalty or ruled):
        raise InputError(f"This study is too large to simulate, and {limits}. Keep to that, or plan independent pairs.")
    note = f"The plan stays in range: {limits}."
    fewer = " Fewer rows may well do, which rmt.ridge_experiment(record=True) can show." * (
        not samples and count == shortest
    )
    return study, count, ruled, (Finding("in_range", note + fewer),)


def _search(
    rough: PowerStudy,
    fine: PowerStudy,
    target: float,
    samples: int | None,
    penalty: float | None,
    start: int,
    most: int = MOST,
) -> tuple[int, float]:
    """The penalty matters little near its best, so the rough study chooses it and the fine one counts the samples."""
    if samples is not None:
        return samples, penalty or _rounded(best_penalty(rough, samples)[0])
    if penalty is None:
        start, penalty = best_design(rough, target, start, most)
        penalty = _rounded(penalty)
    tolerance = 0.02 if fine.repeats else 0.002
    return fewest_samples(lambda n: fine.merit(n, penalty), target, start, most=most, tolerance=tolerance), penalty


def _rounded(penalty: float) -> float:
    return float(f"{penalty:.2g}")


def _simulated(study: PowerStudy) -> PowerStudy:
    links = sum(each.propagator(study.lag, study.links).links.sum() for each in study.networks)
    direct = sum(np.count_nonzero(each.network.matrix) - len(each.network.matrix) for each in study.networks)
    repeats = min(POOLED_LINKS / max(min(links, 2 * direct), 1), MOST_DATA_SETS / len(study.networks))
    return dataclasses.replace(study, repeats=max(4, round(repeats)))


def _affordable(study: PowerStudy, samples: int) -> bool:
    size = study.size
    return len(study.networks) * study.repeats * samples * size * (1 + size / 200) <= MOST_DRAWS
