"""`score_response` and `debiased_response`: the response from the score, the gradient of the log-density."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import arguments
from ..arguments import Adjust, Key
from ..fitting import FOLDS, held_out_error, ridge
from ..results import Response
from ..series import Lagged, SeriesLike
from ._bases import AbstractBasis, Polynomials, ladder
from ._direct import direct_curves, reachable
from ._setting import EstimatorSetup

SCORES = ("polynomial", "neural")
MOST_ROWS = 100_000


def score_response(
    series: SeriesLike,
    horizon: float | None = None,
    *,
    lags: int | str = "auto",
    score: str = "polynomial",
    degree: int | str = "auto",
    inputs: Iterable[str] = (),
    adjust: Adjust = "auto",
    key: Key = None,
) -> Response:
    """The fluctuation-response relation `-E[x(t) s(x(0))]`, with the score `s` fitted by score matching.

    Each lag is estimated by itself, so nothing is assumed about the dynamics. The record needs noise.

    Args:
        series: A `Series`, or anything that makes one.
        horizon: The last lag, in the unit of `dt`. By default, long enough for the response to die away.
        lags: Rows of memory. By default they are chosen from the record.
        score: "polynomial", or "neural" for a network. Its last layer is solved exactly, so that it is not smoothed.
        degree: The degree of a polynomial score. By default it is chosen on held-out data.
        inputs: The variables that are set from outside.
        adjust: What to allow for among trends, cycles and unit roots, as in `prepare`. "none" fits the record as it is.
        key: A JAX key or an integer seed, for the network.
    """
    arguments.choice("score", score, SCORES)
    setup = EstimatorSetup.of(series, horizon, lags, degree, inputs, adjust)
    basis, table = _score_basis(setup, score, degree, "degree", key), setup.table
    steps = reachable(table, table.terms + len(basis), setup.steps, horizon is None, setup.series.dt)
    return setup.response(direct_curves(table, steps, basis), "score", f"a score fitted with {basis}")


def debiased_response(
    series: SeriesLike,
    horizon: float | None = None,
    *,
    lags: int | str = "auto",
    score: str = "polynomial",
    degree: int | str = "auto",
    score_degree: int | str = "auto",
    inputs: Iterable[str] = (),
    adjust: Adjust = "auto",
    key: Key = None,
) -> Response:
    """The mean slope of a regression `m` at each lag, corrected by the score: `E[grad m - s (x(t) - m)]`.

    Its bias is the product of the two fits' errors, so it is right if either is. The record needs noise.

    Args:
        series: A `Series`, or anything that makes one.
        horizon: The last lag, in the unit of `dt`. By default, long enough for the response to die away.
        lags: Rows of memory. By default they are chosen from the record.
        score: "polynomial" or "neural".
        degree: The degree of the regression. By default it is chosen on held-out data.
        score_degree: The degree of a polynomial score, likewise.
        inputs: The variables that are set from outside.
        adjust: What to allow for among trends, cycles and unit roots, as in `prepare`. "none" fits the record as it is.
        key: A JAX key or an integer seed, for the network.
    """
    arguments.choice("score", score, SCORES)
    setup = EstimatorSetup.of(series, horizon, lags, degree, inputs, adjust)
    table, matched = setup.table, _score_basis(setup, score, score_degree, "score_degree", key)
    basis = best_basis(table, ladder(table, setup.terms)) if degree == "auto" else Polynomials.of_degree(table, degree)
    terms = table.terms + max(len(basis), len(matched))
    steps = reachable(table, terms, setup.steps, horizon is None, setup.series.dt)
    how = f"a regression on {basis} at each lag, corrected by a score fitted with {matched}"
    return setup.response(direct_curves(table, steps, basis, matched), "debiased", how)


def best_basis(table: Lagged, bases: list[Polynomials], *, for_score: bool = False) -> Polynomials:
    """The one of nested bases that best predicts the next row, or best matches the score, on held-out blocks."""
    table, top = table.where(slice(MOST_ROWS)), bases[-1]
    width = table.terms + len(top)

    def columns(batch: slice) -> tuple[np.ndarray, np.ndarray]:
        both = np.hstack([top.features(table, table.rows[batch]), table.values[table.rows[batch]]])
        return both, both

    folds = table.sums(columns, FOLDS, width)[:, :width]
    if for_score:  # integrating by parts turns products with the unknown score into slopes
        folds[..., width:] = top.slopes(table, FOLDS)

    def loss(basis: Polynomials) -> float:
        terms = table.terms + len(basis)
        tests = folds[:, :terms, np.r_[:terms, width : width + table.size]]
        trains = tests.sum(axis=0) - tests
        return held_out_error(tests, ridge(trains[..., :terms], trains[..., terms:])).sum()

    return min(bases, key=loss)


def _score_basis(setup: EstimatorSetup, score: str, degree: Any, name: str, key: Key) -> AbstractBasis:
    table = setup.table
    if score == "neural":
        from ._neural_score import Neurons

        return Neurons.fit(table, key)
    if degree != "auto":
        return Polynomials.of_degree(table, degree, name)
    return best_basis(table, ladder(table, setup.terms), for_score=True)
