"""How many rows of memory a record has."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import arguments
from ..series import Series, window_rows, windows
from ._regression import JITTER
from ._resampling import block_sums

MOST_LAGS = 24
MOST_TERMS = 600
MOST_ROWS = 50_000
FOLDS = 10
# In deviance, for each further lag. With one or two variables, chance alone would often add one.
MARGIN = 2.0


def choose_lags(series: Series, lags: Any = "auto", inputs: Iterable[str] = ()) -> int:
    """`lags` if it is a number, and otherwise the memory with which a linear model best predicts held-out blocks.

    `inputs` need no predicting. Their lags are often nearly collinear, so that each adds an error to the step
    response which one-step errors do not show. With inputs, a term therefore pays Schwarz's higher penalty.
    """
    if not (isinstance(lags, str) and lags == "auto"):
        return arguments.count("lags", lags)
    size, rows = len(series.names), window_rows(series, 1)
    if len(rows) > MOST_ROWS:
        series, rows = series.take(np.arange(rows[MOST_ROWS])), rows[:MOST_ROWS]
    most = 1
    while most < min(MOST_LAGS, MOST_TERMS // size):
        if len(window_rows(series, most + 1)) < max(0.6 * len(rows), 4 * (most + 1) * size + 2 * FOLDS):
            break
        most += 1
    if most == 1:
        return 1
    table = windows(series, most)
    columns, terms = np.hstack([table.design, table.now]), table.known.shape[1] + most * size
    held_out = block_sums(columns, columns, FOLDS)
    ends = table.known.shape[1] + size * np.arange(1, most + 1) - 1
    errors = sum(_nested_errors(held_out.sum(axis=0) - fold, fold, terms)[ends] for fold in held_out)
    outside = arguments.positions("inputs", inputs, series.names)
    # Held-out errors already charge 2 for each term.
    penalty = max(np.log(len(columns)) - 2, 0) / len(columns) if outside else 0
    losses = np.log(np.maximum(errors, 1e-10 * len(columns))) + penalty * ends[:, None]
    return 1 + int(np.argmin(np.delete(losses, outside, axis=1).sum(axis=1) + MARGIN * np.arange(most) / len(columns)))


def _nested_errors(train: np.ndarray, test: np.ndarray, terms: int) -> np.ndarray:
    """`[term, target]`: the held-out sums of squares of the fits that end at each term."""
    gram = train[:terms, :terms]
    whiten = np.linalg.inv(np.linalg.cholesky(gram + 100 * JITTER * gram[0, 0] * np.eye(terms)))
    weights, cross = whiten @ train[:terms, terms:], whiten @ test[:terms, terms:]
    overlap = whiten @ test[:terms, :terms] @ whiten.T
    gains = weights * (2 * cross - 2 * np.tril(overlap, -1) @ weights - np.diag(overlap)[:, None] * weights)
    return np.diag(test)[terms:] - gains.cumsum(axis=0)
