"""Whether a fitted field holds together beyond the record's range, where a rollout replaces it by its mean slope."""

import dataclasses

import numpy as np
from scipy.linalg import expm

from ..findings import Finding
from ..fitting import instability
from ._motion import Motion
from ._problem import Field
from ._surrogate import AbstractSurrogate

PATHS, MOST_SUBSTEPS = 256, 512
# In standard units.
BLOWN_UP = 1e3


def field_cautions(model: AbstractSurrogate, motion: Motion, field: Field, steps: int) -> tuple[str, ...]:
    """A sentence if the mean slope is unstable, or else if the fitted field's own paths blow up within `steps` rows."""
    size = len(model.names)
    width = model.lags * size
    slope = np.asarray(motion.slope, float)[:, :width] * model.record.driven[:, None]
    if motion.kind != "map":
        slope = slope + np.eye(size, width) if width > size else expm(slope)
    if (found := instability(slope, steps)) or motion.kind == "flow" or model.record.states.shape[1] > width:
        return found
    steps = min(steps, MOST_SUBSTEPS // motion.substeps)
    lost = _blown_up(model, motion, field, steps)
    if not lost.any():
        return ()
    text = (
        f"Under the fitted field, {lost.sum()} of {len(lost)} trial paths leave the record's range and blow up within "
        f"{steps} rows. Simulated paths follow the mean slope there instead, so they say nothing of such escapes."
    )
    return (Finding("blows_up", text),)


def _blown_up(model: AbstractSurrogate, motion: Motion, field: Field, steps: int) -> np.ndarray:
    """`[path]`, for paths from the record's states on which nothing replaces the field."""
    motion = dataclasses.replace(motion, bounds=np.array([-BLOWN_UP, BLOWN_UP]))
    states, size = np.array(model.record.states[:PATHS], float), len(model.names)
    generator, lost, driven = np.random.default_rng(0), np.zeros(len(states), bool), model.record.driven
    with np.errstate(all="ignore"):
        for _ in range(steps):
            older = states[:, :-size].copy()
            for noise in generator.standard_normal((motion.substeps, len(states), size)):
                states[:, :size] = motion.substep(field, model.parameters.scatter, states, noise)
            states[:, size:] = older
            states[:, :size][:, ~driven] = generator.standard_normal((len(states), (~driven).sum()))
            lost |= ~(np.abs(states) < BLOWN_UP).all(axis=1)
            states[lost] = 0
    return lost
