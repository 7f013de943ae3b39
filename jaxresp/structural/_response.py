"""The response of the structural model, in NumPy, so that an analysis compiles nothing."""

import numpy as np

from ..dynamics import numpy_generator
from ..ensemble import GROUPS
from ..fitting import FEWEST_DRAWS, impulse_response, spread_of
from ..results import Response
from ..series import most_draws
from ._fit import Structure
from ._model import Coefficients, StructuralModel, reduced

NUDGE = 1e-5
# About the nanoseconds that the estimate's paths, and again those of its draws, may take.
MOST_WORK = 1.2e9
FEWEST_PATHS, MOST_PATHS, PATHS_PER_DRAW, MOST_DRAWS = 2 * GROUPS, 2**15, 48, 200
USUAL_PATHS = 2048
CACHED_VALUES, DRAWN_VALUES = 2**15, 2**23


def simulated_response(fit: Structure, steps: int, life: int, key: object, drawn: bool = True) -> Response:
    """A linear model's is exact. A curved one's is the mean derivative of paths, whose number follows the
    response's `life` in rows, so that no lag depends on the horizon."""
    model, size = fit.model, len(fit.model.names)
    most = min(max(DRAWN_VALUES // ((steps + 1) * size**2), FEWEST_DRAWS), most_draws(steps, size)) * drawn
    instant, recursions = reduced(fit.slopes.mean[: 1 + most], model.kind == "flow")
    curves = (impulse_response(recursions, steps) @ instant[:, None])[..., :size, :size]
    value, squares, scatter, paths = curves[0], curves[0] ** 2, None, 1
    if not model.linear:
        mechanism, ranks = model.mechanism, np.argsort(np.argsort(np.ptp(model.quantiles, axis=1)))
        cost = 4 * len(mechanism.terms) + mechanism.size * (4 + model.lags * mechanism.size / 16)
        affordable = MOST_WORK / (cost * max(4 * mechanism.substeps, 1 + mechanism.chain) * (size + 1) * life)
        paths = np.clip(min(affordable, max(USUAL_PATHS, fit.rows / 2)) / (1 if drawn else 4), FEWEST_PATHS, MOST_PATHS)
        paths = int(paths) // GROUPS * GROUPS
        groups, squares = _tangents(model, model.parameters, paths, GROUPS, steps, numpy_generator(key, 0, 1), ranks)
        value = groups.mean(axis=0)
        scatter = (groups - value) / np.sqrt(GROUPS * (GROUPS - 1))
        # Where the draws' own paths would cost too much, the spread of their mean slopes' response stands in.
        if (
            model.draws is not None
            and (count := min(int(affordable / PATHS_PER_DRAW), MOST_DRAWS, most)) >= FEWEST_DRAWS
        ):
            parts = zip(model.parameters, model.draws, strict=True)
            both = Coefficients(*(np.concatenate([own[None], draws[:count]])[:, None] for own, draws in parts))
            curves = _tangents(model, both, PATHS_PER_DRAW, 1, steps, numpy_generator(key, 0, 2), ranks)[0][0]
    units = model.scaling.scale[:, None] / model.scaling.scale
    spread = spread_of(value, np.where(curves[1:] == 0, 0, value + curves[1:] - curves[0]) * units)
    if scatter is not None:
        spread["scatter"] = np.concatenate([scatter * units, spread.get("scatter", scatter[:0])])
    return Response(
        value * units,
        effects=model.names,
        causes=model.names,
        step=model.dt,
        methods=("markov" if model.linear else "tangent",),
        **spread,
        mean_square=squares * units**2,
        kick=model.scaling.scale * NUDGE,
        linear_range=model.scaling.scale,
        fit=model.fit_digest,
        samples=paths,
        continuous=model.continuous,
        inputs=model.inputs,
        unit=model.unit,
    )


def _tangents(
    model: StructuralModel,
    coefficients: Coefficients,
    paths: int,
    groups: int,
    steps: int,
    generator: np.random.Generator,
    ranks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`[group, ..., lag, effect, cause]`: the mean derivative of paths from the record, and its mean square."""
    mechanism, size, batch = model.mechanism, len(model.names), coefficients.linear.shape[:-3]
    pushes = NUDGE * np.eye(size + 1, mechanism.size, -1)[..., None] * (np.arange(mechanism.size) < size)[:, None]
    sums, squares = np.zeros((*batch, steps + 1, size, size, groups)), np.zeros((*batch, steps + 1, size, size))
    width = max(CACHED_VALUES // (size + 1) // mechanism.size // groups, 1) * groups
    for first, seed in zip(range(0, paths, width), generator.spawn(paths // width + 1), strict=False):
        starts = model.record.states[np.arange(first, min(first + width, paths)) % len(model.record.states)].T
        row = mechanism.pushed(coefficients, starts[: mechanism.size], pushes)
        row = np.broadcast_to(row, (*batch, size + 1, *row.shape[-2:]))
        state = np.concatenate(
            [row, np.broadcast_to(starts[mechanism.size :], (*row.shape[:-2], *starts[mechanism.size :].shape))], -2
        )
        with np.errstate(all="ignore"):
            for lag in range(steps + 1):
                slopes = (state[..., 1:, :size, :] - state[..., :1, :size, :]) / NUDGE
                sums[..., lag, :, :, :] += slopes.reshape(*slopes.shape[:-1], -1, groups).sum(axis=-2)
                squares[..., lag, :, :] += np.einsum("...p,...p->...", slopes, slopes)
                deviates = seed.standard_normal((max(mechanism.substeps, 1), mechanism.size, starts.shape[1]))[:, ranks]
                row = mechanism.advance(coefficients, state, [model.shocks(part) for part in deviates])
                state = np.concatenate([row, state[..., : -mechanism.size, :]], axis=-2)
    return np.moveaxis(sums, -1, 0).swapaxes(-1, -2) * groups / paths, squares.swapaxes(-1, -2) / paths
