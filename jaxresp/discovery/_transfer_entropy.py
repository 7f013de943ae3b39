"""`transfer_entropy`: the information that one variable's past adds about another's next value."""

import functools
from collections.abc import Callable, Iterable

import numpy as np

from .. import arguments
from ..arguments import Adjust, Key
from ..dynamics import numpy_generator
from ..errors import InputError
from ..findings import Finding
from ..fitting import choose_lags, least_squares
from ..parallel import progress
from ..results import Graph
from ..series import SeriesLike, as_series, usable, windows
from ._information import MOST_CENTRES, gaussian_information, neighbour_information
from ._question import GraphQuestion, Groups, Links
from ._surrogates import ShiftTest, p_value_of, z_score_of

MOST_NEIGHBOUR_LAGS = 3
# Surrogates are made and measured in batches of at most this many values.
BATCH = 2**25
Information = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # (sources, target, given) -> [version]


def transfer_entropy(
    series: SeriesLike,
    *,
    lags: int | str = "auto",
    estimator: str = "knn",
    conditional: bool = True,
    neighbours: int = 10,
    surrogates: int | None = None,
    fdr: float = 0.05,
    inputs: Iterable[str] = (),
    groups: Groups = None,
    targets: Iterable[str] | None = None,
    require: Links = (),
    forbid: Links = (),
    adjust: Adjust = "auto",
    key: Key = None,
) -> Graph:
    """The transfer entropy of each pair, as `graph.information` in nats, tested against surrogates.

    It is the conditional mutual information `I(effect[t]; cause's past | the other pasts)` (Schreiber 2000).
    A surrogate shifts in time the part of the cause's past that the conditions do not predict. It keeps the cause's
    autocorrelation and its ties to the conditions, and loses any further tie to the effect.

    Args:
        series: A `Series`, or anything that makes one.
        lags: Rows of memory. By default they are chosen on held-out data, and for "knn" are at most 3.
        estimator: "knn" counts nearest neighbours among ranks (Kraskov, Stogbauer and Grassberger), and sees links
            of any shape between a few variables. "gaussian" sees linear links between many.
        conditional: Measure each pair given the past of all others. Otherwise each pair is looked at alone.
        neighbours: For "knn". More of them give less scatter and more bias.
        surrogates: The least p-value is 1 / (1 + this). By default at least 100, and enough for a lone link to pass
            the correction for many tests, up to 2,000. With "knn", a pair that is clearly not linked stops at 31.
        fdr: The expected share of false links among those found.
        inputs: The variables that are set from outside, which nothing causes.
        groups: Maps a node's name to its columns. A column that is in no group is a node of its own.
        targets: The nodes whose causes are wanted. By default, all.
        require: Pairs `(cause, effect)` that are known to be linked.
        forbid: Pairs `(cause, effect)` that are known not to be.
        adjust: What to allow for among trends, cycles and unit roots, as in `prepare`.
        key: A JAX key or an integer seed.

    Returns:
        The `Graph`. Its `score` is the information in standard deviations above the surrogates' mean.
    """
    series = as_series(series)
    question = (
        GraphQuestion.of(series, fdr, inputs, targets, groups, require, forbid).about(usable(series)).prepared(adjust)
    )
    series, size, asked = question.series, len(question.names), question.tested | question.required
    knn = arguments.choice("estimator", estimator, ("knn", "gaussian")) == "knn"
    neighbours = arguments.count("neighbours", neighbours)
    surrogates = None if surrogates is None else arguments.count("surrogates", surrogates)
    lags = min(choose_lags(series), MOST_NEIGHBOUR_LAGS) if knn and lags == "auto" else choose_lags(series, lags)
    at_once = len(series.names) if conditional else sum(sorted(map(len, question.members))[-2:])
    table = windows(series, lags, least=2 * (lags + 1) * at_once + series.regressors.shape[1] + 20)
    rows, owner, generator = len(table.rows), np.tile(question.node, lags), numpy_generator(key)
    if knn and neighbours >= rows // 2:
        raise InputError(f"neighbours={neighbours} is too many for {rows} complete windows.")
    past, now = (least_squares(table.known, part).residuals for part in (table.past, table.now))
    test = ShiftTest.of(question, surrogates, rows, lags, generator)
    test = test if knn else test._replace(early=len(test.shifts))
    ties = generator.random(rows)
    by_neighbours = functools.partial(neighbour_information, neighbours=neighbours, ties=ties)
    measure = by_neighbours if knn else gaussian_information
    information, p_value, score, delay, sign = np.zeros((5, size, size))
    with progress(int(asked.sum()), "pairs", "transfer entropy") as advance:
        for effect, cause in np.argwhere(asked).tolist():
            pair, target, source = (effect, cause), now[:, question.members[effect]], past[:, owner == cause]
            given = past[:, (owner == effect) | (conditional & (owner != cause) & question.possible[effect, owner])]
            curved = knn and given.shape[1] < rows / 20
            design = np.hstack([table.known[:, :1], given, *[np.sqrt(1 + given**2)] * curved])
            rest = least_squares(design, source).residuals
            versions = functools.partial(_measured, measure, source, rest, target, given)
            found = versions(test.shifts[: test.early])
            found = np.append(found, versions(test.shifts[test.early :])) if test.goes_on(found) else found
            information[pair], p_value[pair], score[pair] = found[0], p_value_of(found), z_score_of(found)
            delay[pair], sign[pair] = _strongest_lag(source, target, given, lags, measure)
            advance(1)
    findings = test.findings()
    if knn and rows > MOST_CENTRES:
        findings.append(
            Finding("subsampled", f"Neighbours were counted among all rows, around {MOST_CENTRES:,} of them.")
        )
    return question.graph(
        f"{'conditional' if conditional else 'pairwise'} transfer entropy ({estimator})",
        score=score,
        p_value=p_value,
        delay=delay,
        strength=np.exp(2 * information / np.bincount(question.node)[:, None]),
        sign=sign,
        memory=lags,
        rows=rows,
        findings=findings,
        information=information,
    )


def _measured(
    measure: Information,
    source: np.ndarray,
    rest: np.ndarray,
    target: np.ndarray,
    given: np.ndarray,
    shifts: np.ndarray,
) -> np.ndarray:
    """The information of the source with its part `rest` moved by each of the `shifts`."""
    batches, rows = np.array_split(shifts, min(1 + len(shifts) * source.size // BATCH, len(shifts))), len(source)
    copies = ((source - rest) + rest[(np.arange(rows) + batch[:, None]) % rows] for batch in batches)
    return np.concatenate([measure(sources, target, given) for sources in copies])


def _strongest_lag(
    source: np.ndarray, target: np.ndarray, given: np.ndarray, lags: int, measure: Information
) -> tuple[int, float]:
    """The lag that the information would miss most, and its sign if it has a clear linear part."""
    lag, by_lag = 0, source.reshape(len(source), lags, -1)
    if lags > 1:
        others = np.array([np.delete(by_lag, at, axis=1).reshape(len(source), -1) for at in range(lags)])
        lag = int(np.argmin(measure(others, target, given)))
    fit = least_squares(np.hstack([source, given]), target)
    t = fit.coefficients / np.sqrt(np.outer(np.diag(fit.inverse), fit.residuals.var(axis=0) + 1e-300))
    t = t[: source.shape[1]].reshape(lags, -1)[lag]
    return lag + 1, np.sign(t[np.abs(t).argmax()]) * (np.abs(t).max() > 3)
