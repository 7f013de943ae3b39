"""`cross_map`: convergent cross mapping."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from .. import arguments
from ..arguments import Adjust, Key
from ..dynamics import numpy_generator
from ..errors import InputError
from ..findings import Finding
from ..parallel import progress, spread
from ..results import Graph, PairCurves
from ..series import Series, SeriesLike, as_series, usable, window_rows
from ._neighbours import BATCH
from ._question import GraphQuestion, Links
from ._simplex import (
    LARGEST_DIMENSION,
    TRIAL_CENTRES,
    Manifold,
    best_dimension,
    correlation_rows,
    evenly,
    skill,
    standardised,
)
from ._surrogates import ShiftTest, p_value_of

USUAL_LAGS, SIZES, REPEATS = 3, 3, 4
ROWS_PER_DIMENSION = 10


def cross_map(
    series: SeriesLike,
    *,
    dimension: int | str = "auto",
    delay: int | str = "auto",
    exclusion: int | str = "auto",
    lags: int = USUAL_LAGS,
    libraries: Iterable[int] | None = None,
    surrogates: int | None = None,
    fdr: float = 0.05,
    inputs: Iterable[str] = (),
    targets: Iterable[str] | None = None,
    require: Links = (),
    forbid: Links = (),
    adjust: Adjust = "auto",
    key: Key = None,
) -> Graph:
    """Convergent cross mapping (Sugihara et al. 2012), for weakly coupled deterministic dynamics.

    A cause leaves its trace in its effect, so the effect's delay embedding can estimate it. A pair is linked if that
    skill beats surrogates in which the cause is shifted in time, grows with the library, and is not best for the
    cause's future (Ye et al. 2015). Pairs are looked at alone, so an indirect path or a shared driver counts too.

    Args:
        series: A `Series`, or anything that makes one.
        dimension: Of each embedding. By default, the least with which a variable forecasts itself about best.
        delay: The rows between an embedding's values. By default, until the autocorrelation is below `1 - 1/e`.
        exclusion: Neighbours must be more rows away in time than this. By default, those with a correlation over `1/e`.
        lags: The cause is estimated up to this many delays earlier and later. With 0 it is the classical method.
        libraries: The smaller libraries for `graph.convergence`, in rows. With none, convergence is not required.
        surrogates: The least p-value is 1 / (1 + this). By default at least 100, and enough for a lone link to pass
            the correction for many tests, up to 2,000. A pair that is clearly not linked stops at 31.
        fdr: The expected share of false links among those found.
        inputs: The variables that are set from outside, which nothing causes.
        targets: The variables whose causes are wanted. By default, all.
        require: Pairs `(cause, effect)` that are known to be linked.
        forbid: Pairs `(cause, effect)` that are known not to be.
        adjust: What to allow for among trends and cycles, as in `prepare`.
        key: A JAX key or an integer seed.

    Returns:
        The `Graph`. Its `score` is the skill: the correlation of the cause, at its best `lag`, with its estimates.
    """
    series = as_series(series)
    question = (
        GraphQuestion.of(series, fdr, inputs, targets, None, require, forbid).about(usable(series)).prepared(adjust)
    )
    series, asked, generator = question.series, question.tested | question.required, numpy_generator(key)
    values = np.nan_to_num((series.values - np.nanmean(series.values, axis=0)) / np.nanstd(series.values, axis=0))
    lags, effects = arguments.count("lags", lags, 0, 64), np.flatnonzero(asked.any(axis=1)).tolist()
    manifolds, rows, delay = _embedded(series, values, effects, dimension, delay, exclusion)
    test, sizes = (
        ShiftTest.of(question, surrogates, len(rows), 2 * lags * delay, generator),
        _sizes(libraries, manifolds),
    )
    everything, values, offsets = np.arange(len(rows)), values.astype(np.float32), delay * np.arange(lags + 1)

    def skills(weights: list[csr_array], causes: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """`[weights, cause, ...]`, with the causes taken `shifts[...]` rows earlier."""
        variable, shift, found = np.repeat(causes, shifts.size), np.tile(shifts.ravel(), len(causes)), []
        for part in np.array_split(np.arange(len(shift)), min(1 + len(shift) * len(rows) // BATCH, len(shift))):
            columns = standardised(_shifted(values, rows, variable[part], shift[part]))
            found.append([skill(own, columns, columns) for own in weights])
        return np.hstack(found).reshape(len(weights), len(causes), *shifts.shape)

    score, p_value, best, ahead = (np.zeros(asked.shape) for _ in range(4))
    with progress(len(effects), "variables", "cross map") as advance:
        weights = list(spread(lambda manifold: manifold.weights(everything, everything), manifolds))
        causes = np.arange(len(asked))
        first = skills(weights, causes, test.shifts[: test.early, None] + offsets)
        best[effects], first = first[:, :, 0].argmax(axis=-1), first.max(axis=-1)
        score[effects], p_value[effects] = first[..., 0], p_value_of(first)
        ahead[effects] = skills(weights, causes, -offsets[1:]).max(axis=-1) if lags else -1
        unsettled = test.goes_on(first) & asked[effects]
        for cause in np.flatnonzero(unsettled.any(axis=0)):
            own = np.flatnonzero(unsettled[:, cause])
            rest = skills([weights[at] for at in own], causes[[cause]], test.shifts[test.early :, None] + offsets)
            p_value[np.array(effects)[own], cause] = p_value_of(np.hstack([first[own, cause], rest[:, 0].max(axis=-1)]))
        curves = np.zeros((len(sizes), *asked.shape))
        samples = [[np.sort(generator.choice(len(rows), size, False)) for _ in range(REPEATS)] for size in sizes]
        for effect, manifold in zip(effects, manifolds, strict=True):
            if sizes:
                columns = _shifted(values, rows, causes, offsets[best[effect].astype(int)])
                curves[:, effect] = _convergence(manifold, columns, samples)
            advance(1)
    sound = (score >= ahead) & (score > (curves[0] if sizes else 0))
    dimensions = sorted({len(manifold.points) for manifold in manifolds})
    text = (
        f"The embeddings have dimension={' to '.join(map(str, sorted({dimensions[0], dimensions[-1]})))}, "
        f"delay={delay} and exclusion={manifolds[0].window}."
    )
    return question.graph(
        "convergent cross mapping",
        score=score,
        p_value=p_value,
        linked=(question.discoveries(p_value) & sound) | question.required,
        delay=best * delay,
        strength=1 / (1 - score.clip(0, 1 - 1e-6) ** 2),
        sign=0 * score,
        memory=1 + (dimensions[-1] - 1) * delay,
        rows=len(rows),
        findings=[Finding("embedding", text), *test.findings()],
        over_library=PairCurves(np.array([*sizes, len(rows)]), np.concatenate([curves, score[None]]) * asked),
    )


def _embedded(
    series: Series, values: np.ndarray, effects: list[int], dimension: int | str, delay: int | str, exclusion: int | str
) -> tuple[list[Manifold], np.ndarray, int]:
    """The manifold of each effect, the rows that they all share, and the delay."""
    if not effects:
        raise InputError("There is no pair to test. Cross mapping needs two variables, of which one is no input.")
    longest = max(len(series) // (np.ptp(series.trajectory) + 1) // 20, 1)
    if delay == "auto":
        delay = int(np.clip(np.median(correlation_rows(series, 1 - 1 / np.e)), 1, longest))
    if exclusion == "auto":
        exclusion = int(np.clip(correlation_rows(series, 1 / np.e).max() - 1, 0, longest))
    delay, window = arguments.count("delay", delay), arguments.count("exclusion", exclusion, 0)
    times = series.tick + series.trajectory * (np.ptp(series.tick) + window + 1)
    rows_of = lambda dimension: window_rows(series, (dimension - 1) * delay)
    needed = lambda dimension: ROWS_PER_DIMENSION * dimension + 2 * window
    least = 2 if dimension == "auto" else arguments.count("dimension", dimension)
    if len(rows_of(least)) < needed(least):
        raise InputError(
            f"Too few rows: {least} dimensions with delay={delay} and exclusion={window} need {needed(least)} complete "
            f"windows, and the record has {len(rows_of(least))}."
        )
    dimensions = [least] * len(effects)
    has_enough_rows = lambda own: len(rows_of(own + 1)) >= max(needed(own), len(rows_of(2)) / 2)
    if dimension == "auto" and (most := next(filter(has_enough_rows, range(LARGEST_DIMENSION, 2, -1)), None)):
        later = rows_of(most + 1)
        trial = lambda at: Manifold.of(values[:, at], later - delay, times[later], most, delay, window)
        dimensions = list(spread(lambda at: best_dimension(trial(at), values[later, at]), effects))
    rows = rows_of(max(dimensions))
    pairs = zip(effects, dimensions, strict=True)
    return [Manifold.of(values[:, at], rows, times[rows], own, delay, window) for at, own in pairs], rows, delay


def _sizes(libraries: Iterable[int] | None, manifolds: list[Manifold]) -> list[int]:
    rows = len(manifolds[0].times)
    least = max(len(manifold.points) for manifold in manifolds) + 2 + 2 * manifolds[0].window
    usual = np.geomspace(min(2 * least, (least + rows) / 2), rows, SIZES, endpoint=False).astype(int)
    libraries = map(int, usual) if libraries is None else libraries
    return sorted({arguments.count("Each library", size, least, rows) for size in libraries} - {rows})


def _shifted(values: np.ndarray, rows: np.ndarray, variables: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """`[row, column]`: each of these variables, so many rows earlier. The record wraps around."""
    return values.take((rows * values.shape[1])[:, None] + (variables - shifts * values.shape[1]), mode="wrap")


def _convergence(manifold: Manifold, columns: np.ndarray, samples: list[list[np.ndarray]]) -> np.ndarray:
    """`[size, cause]`: the mean skill over random libraries."""
    centres = evenly(len(manifold.times), TRIAL_CENTRES)
    truth = standardised(columns[centres])
    found = [[skill(manifold.weights(centres, library), columns, truth) for library in own] for own in samples]
    return np.mean(found, axis=1)
