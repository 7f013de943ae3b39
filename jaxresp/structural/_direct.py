"""The part of each link's response that passes through no other variable, at the model's mean slopes."""

import numpy as np

from ._linearised import linear_responses
from ._model import Coefficients, StructuralModel, reduced
from ._slopes import Slopes

MOST_DRAWS, MOST_WINDOWS = 200, 1000


def total_and_direct(model: StructuralModel, pairs: list[tuple[int, int]], steps: int) -> np.ndarray:
    """`[pair, 2, 1 + draw, lag]` for each `(effect, cause)`: the whole response, and that with all others held.

    Both are exact for a linear model. They are in the record's units.
    """
    size, context, starts = model.mechanism.size, model.context, model.starts()[:MOST_WINDOWS]
    draws = [part[None][:0] for part in model.parameters] if model.draws is None else model.draws
    parts = zip(model.parameters, draws, strict=True)
    coefficients = Coefficients(*(np.concatenate([own[None], drawn[:MOST_DRAWS]]) for own, drawn in parts))
    # No term mixes the present with the past, so one window can stand for both.
    windows = np.hstack([starts[:, :size], starts[:, : size * model.lags]]).T
    table = context.functions if context else np.zeros((0, 1))
    functions = context.at(starts[:, -2:].sum(axis=1)) if context else windows[:0]
    slopes = Slopes.of(model.mechanism, coefficients, windows, functions, table).by_phase

    def among(kept: np.ndarray) -> np.ndarray:
        columns = (size * np.arange(model.lags + 1)[:, None] + kept).ravel()
        return linear_responses(
            context, *reduced(slopes[..., kept[:, None], columns], model.kind == "flow"), starts, steps
        )

    total, scale = among(np.arange(size)), model.scaling.scale
    both = [[total[..., effect, cause], among(np.array([effect, cause]))[..., 0, 1]] for effect, cause in pairs]
    return np.array(both) * np.array([scale[effect] / scale[cause] for effect, cause in pairs])[:, None, None, None]
