"""Kicks to a fitted model, within a budget of work."""

from typing import Any

import equinox as eqx
import jax
import numpy as np

from ..ensemble import PILOT, Model
from ..fitting import FEWEST_DRAWS
from ..interventions import response
from ..results import Response
from ..surrogates import AbstractSurrogate

# The operations of a first run. A cheap model gets a longer second one, if sampling errs by over this share.
MOST_WORK, SECOND_RUN, SAMPLING_ERROR = 2.5e10, 4, 0.01
FEWEST_SAMPLES, FIRST_SAMPLES = 2**11, 2**13
SHORTEST_HORIZON = 50


def kick(model: AbstractSurrogate, steps: int, may_shorten: bool, key: Any) -> Response:
    """A costly model gets fewer samples and draws, and if `may_shorten`, a shorter horizon."""
    path_steps = MOST_WORK / (Model.of(model).cost * 2 * len(model.names))
    if may_shorten:
        steps = min(steps, max(SHORTEST_HORIZON, int(path_steps / (FEWEST_SAMPLES + FEWEST_DRAWS * PILOT))))
    affordable = path_steps / steps
    if model.draw_count > (draws := max(FEWEST_DRAWS, int(affordable / 2 / PILOT))):
        model = eqx.tree_at(lambda model: model.draws, model, jax.tree.map(lambda leaf: leaf[:draws], model.draws))
    run = lambda samples: response(model, steps * model.dt, samples=int(samples), key=key)
    first = run(np.clip(affordable / 2, FEWEST_SAMPLES, FIRST_SAMPLES))
    units = model.scaling.scale / model.scaling.scale[:, None]
    share = np.linalg.norm(first.scatter * units) / max(np.linalg.norm(first.curve[1:] * units), 1)
    samples = min(first.samples * (share / SAMPLING_ERROR) ** 2, SECOND_RUN * affordable)
    return run(samples) if min(samples, affordable) > 4 * FIRST_SAMPLES else first
