"""A record replayed with its own noise, had some variables been held.

These are Pearl's three steps. Abduction: a row's noise is the push to each equation that takes the model's prediction
to the recorded value. Action: the held variables are set. Prediction: the same pushes act on the altered path.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ..arrays import Array
from ..dynamics import AbstractSystem
from ..ensemble import Model, kernel
from ..errors import InputError, NumericalError
from ..fitting import FEWEST_DRAWS
from ..results import Scenario
from ..series import Series
from ._controls import Controls, Settings, beyond_the_record
from ._history import GriddedRecord, dated
from ._steps import Actuator

# The numbers that the draws of a counterfactual usually hold, and at most.
USUAL_VALUES, MOST_VALUES = 2**23, 2**28


def counterfactual(system: AbstractSystem, series: Series, hold: Settings) -> Scenario:
    """The `Scenario` over the rows of `series`, which is the record that a fitted `system` describes."""
    controls = Controls.of(system, hold, None, len(series), "those of the record")
    if not controls.held:
        raise InputError(f"hold is empty. Name a variable and its value, as in {{{system.names[0]!r}: 0.0}}.")
    count = min(system.draw_count, max(USUAL_VALUES // series.values.size, FEWEST_DRAWS))
    if count * series.values.size > MOST_VALUES:
        raise InputError(f"The bands of {series.values.size:,} values would not fit in memory. Analyse fewer rows.")
    baseline, scaling = 0.0 if series.baseline is None else series.baseline, system.scaling
    positions = system.positions(series, np.arange(len(series)))
    rows, places = GriddedRecord.of(series, scaling.apply(series.values), positions)
    wanted = GriddedRecord.of(series, scaling.apply(controls.levels - baseline), None)[0]
    starts = np.asarray(system.lift(rows.values[rows.first]))
    actuators = Actuator.of(system, len(system.names)), Actuator.of(system, len(controls.held))
    found = _replayed(Model.of(system), *actuators, starts, rows, wanted, np.arange(1 + count))
    changes, filled = np.asarray(found[0], float)[:, places], np.asarray(found[1], float)[places]
    if not (finite := np.isfinite(changes).all(axis=(0, 2))).all():
        raise NumericalError(
            f"The replay blew up in row {finite.argmin() + 1}: with these variables held, the fit or a plausible "
            "draw of it is unstable."
        )
    factual = np.where(np.isnan(series.values), scaling.undo(filled) + baseline, series.given)
    changes = np.where(np.isnan(controls.levels), changes * scaling.scale, controls.levels - factual)
    courses = np.stack([np.where(np.isnan(controls.levels), factual + changes, controls.levels), changes], axis=-1)
    return Scenario(
        courses[0],
        series.tick * series.dt if series.time is None else series.time,
        system.names,
        held=controls.held,
        draws=courses[1:] if count else None,
        trajectory=series.trajectory if np.ptp(series.trajectory) else None,
        unit=system.unit,
        findings=beyond_the_record(system, scaling.apply(courses[0, ..., 0] - baseline), scaling.apply(series.values)),
    )


@kernel
def _replayed(
    model: Model,
    every: Actuator,
    some: Actuator,
    starts: Array,
    rows: GriddedRecord,
    wanted: GriddedRecord,
    draws: Array,
) -> tuple[jax.Array, jax.Array]:
    """`[draw, row, variable]`: the changes. And the record, with the first draw's predictions for what it lacks."""

    def replay(draw: jax.Array) -> tuple[jax.Array, jax.Array]:
        system = model.system.drawn(draw)
        quiet, nothing = jnp.zeros(system.noise_size), jnp.zeros(len(system.names))

        def step(carry: Any, item: Any) -> Any:
            (factual, altered, before), ((values, seen, first, position), (levels, held, *_), run) = carry, item
            # Both worlds take the held variables through the step in the same way, so that its error cancels.
            predicted = some.advance(system, factual, quiet, held & before & seen, values, nothing)
            altered = some.advance(system, altered, quiet, held & before, levels, nothing)
            predicted, altered = (
                dated(system, jnp.where(first, starts[run], own), position) for own in (predicted, altered)
            )
            factual, push = every.set(system, predicted, seen, values)
            altered = some.set(system, system.kick(altered, push), held, levels)[0]
            return (factual, altered, held), (
                system.observe(altered) - system.observe(factual),
                system.observe(factual),
            )

        first = starts[0], starts[0], wanted.seen[0]
        return lax.scan(step, first, (rows, wanted, jnp.cumsum(rows.first) - 1))[1]

    with jax.default_matmul_precision("highest"):
        changes, records = jax.vmap(replay)(draws)
    return changes, records[0]
