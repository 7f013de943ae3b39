"""The response of the structural model, in NumPy, so that an analysis compiles nothing."""

from typing import NamedTuple

import numpy as np

from ..dynamics import numpy_generator
from ..ensemble import GROUPS
from ..fitting import FEWEST_DRAWS, spread_of
from ..results import Response
from ..series import most_draws
from ._fit import Structure
from ._linearised import linear_responses
from ._model import Coefficients, StructuralModel, reduced

NUDGE = 1e-5
# A record shows responses over this share of its length. What comes later spreads by this share of the gain.
SEEN, SLOW_GAIN = 0.25, 0.4
# About the nanoseconds that the estimate's paths, and again those of its draws, may take.
MOST_WORK = 1.2e9
FEWEST_PATHS, MOST_PATHS, PATHS_PER_DRAW, MOST_DRAWS = 2 * GROUPS, 2**15, 48, 200
USUAL_PATHS = 2048
CACHED_VALUES, DRAWN_VALUES = 2**15, 2**23


class StandardResponse(NamedTuple):
    """A response in standard units. Arrays are `[..., lag, effect, cause]`."""

    value: np.ndarray
    squares: np.ndarray
    deviations: np.ndarray  # of the draws
    scatter: np.ndarray  # of groups of paths. Their squares sum to the sampling variance.
    paths: int


def simulated_response(
    fit: Structure, steps: int, life: int, key: object, drawn: bool = True
) -> tuple[Response, dict[object, Response]]:
    """The mean response, and that to a push in each month or under each label.

    A linear model's is exact. A curved one's is the mean derivative of paths, whose number follows the response's
    `life` in rows, so that no lag depends on the horizon.
    """
    model, size = fit.model, len(fit.model.names)
    labels = dict.fromkeys(model.context.names if model.context else [None])
    starts = {label: own for label in labels if len(own := model.starts(label))}
    most = max(DRAWN_VALUES // ((steps + 1) * size**2 * len(starts)), FEWEST_DRAWS)
    most = min(most, most_draws(steps, size)) * drawn
    instant, recursions = reduced(fit.slopes.by_phase[: 1 + most], model.kind == "flow")
    # The mean slopes' response errs by about the slopes' variance, which may be far within the error of the fit.
    uneven = model.curved and fit.slopes.variance.sum(axis=1).max() > fit.rows**-0.5
    parts = {}
    for at, (label, own) in enumerate(starts.items()):
        curves = linear_responses(model.context, instant, recursions, own, steps)[..., :size, :size]
        parts[label] = StandardResponse(curves[0], curves[0] ** 2, curves[1:] - curves[0], curves[:0], 1)
        if uneven:
            generators = [numpy_generator(key, at, stream) for stream in (1, 2)]
            parts[label] = _along_paths(fit, parts[label], own, life, len(starts), generators)
    parts = {label: _beyond_the_record(own, fit.rows, numpy_generator(key, 0, 4)) for label, own in parts.items()}
    shares = np.array([len(own) for own in starts.values()]) / len(model.record.states)
    mean = StandardResponse._make(np.tensordot(shares, np.array(own), 1) for own in zip(*parts.values(), strict=True))
    return _response(model, mean), {label: _response(model, own) for label, own in parts.items() if model.context}


def _beyond_the_record(estimate: StandardResponse, rows: int, generator: np.random.Generator) -> StandardResponse:
    """A memory about as long as the record, such as a deep reservoir's, would not show in it. So each draw gets one."""
    value, _, deviations, *_ = estimate
    if len(value) <= (seen := int(SEEN * rows)):
        return estimate
    late = np.arange(len(value)) - seen
    shape = (late >= 0) * np.exp(-late / rows) / rows
    gains = (value + deviations)[:, :seen].sum(axis=1) * generator.standard_normal((len(deviations), 1, 1))
    return estimate._replace(deviations=deviations + SLOW_GAIN * gains[:, None] * shape[:, None, None])


def _response(model: StructuralModel, estimate: StandardResponse) -> Response:
    units, (value, squares, deviations, scatter, paths) = model.scaling.scale[:, None] / model.scaling.scale, estimate
    spread = spread_of(value, (value + deviations) * units)
    if len(scatter):
        spread["scatter"] = np.concatenate([scatter * units, spread.get("scatter", scatter[:0])])
    return Response(
        value * units,
        effects=model.names,
        causes=model.names,
        step=model.dt,
        methods=("tangent" if len(scatter) else "markov",),
        **spread,
        mean_square=squares * units**2,
        kick=model.scaling.scale * NUDGE,
        linear_range=model.scaling.scale,
        fit=model.fit_digest,
        samples=round(float(paths)),
        continuous=model.continuous,
        inputs=model.inputs,
        unit=model.unit,
    )


def _along_paths(
    fit: Structure,
    linear: StandardResponse,
    starts: np.ndarray,
    life: int,
    parts: int,
    generators: list[np.random.Generator],
) -> StandardResponse:
    """The estimate of a curved model, for one of so many `parts` that share the work."""
    model, steps, draws = fit.model, len(linear.value) - 1, len(linear.deviations)
    mechanism, ranks = model.mechanism, np.argsort(np.argsort(np.ptp(model.quantiles, axis=1)))
    cost = 4 * len(mechanism.terms) + mechanism.size * (4 + model.lags * mechanism.size / 16)
    cost *= max(4 * mechanism.substeps, 1 + mechanism.chain) * (len(model.names) + 1) * life * parts
    paths = min(affordable := MOST_WORK / cost, max(USUAL_PATHS, fit.rows / 2)) / (1 if draws else 4)
    paths = int(np.clip(paths, FEWEST_PATHS, MOST_PATHS)) // GROUPS * GROUPS
    groups, squares = _tangents(model, model.parameters, starts, paths, GROUPS, steps, generators[0], ranks)
    value, curves = groups.mean(axis=0), np.concatenate([linear.value[None], linear.value + linear.deviations])
    # Where the draws' own paths would cost too much, the spread of their mean slopes' response stands in.
    if model.draws is not None and (count := min(int(affordable / PATHS_PER_DRAW), MOST_DRAWS, draws)) >= FEWEST_DRAWS:
        pairs = zip(model.parameters, model.draws, strict=True)
        both = Coefficients(*(np.concatenate([own[None], drawn[:count]])[:, None] for own, drawn in pairs))
        curves = _tangents(model, both, starts, PATHS_PER_DRAW, 1, steps, generators[1], ranks)[0][0]
    deviations = np.where(curves[1:] == 0, -value, curves[1:] - curves[0])
    return StandardResponse(value, squares, deviations, (groups - value) / np.sqrt(GROUPS * (GROUPS - 1)), paths)


def _tangents(
    model: StructuralModel,
    coefficients: Coefficients,
    states: np.ndarray,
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
        starts = states[np.arange(first, min(first + width, paths)) % len(states)].T
        starts, position = starts[: model.slopes.shape[1]], starts[model.slopes.shape[1] :].sum(axis=0)
        row = model.within(position).pushed(coefficients, starts[: mechanism.size], pushes)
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
                position = model.context.following(position) if model.context else position
                row = model.within(position).advance(coefficients, state, [model.shocks(part) for part in deviates])
                state = np.concatenate([row, state[..., : -mechanism.size, :]], axis=-2)
    return np.moveaxis(sums, -1, 0).swapaxes(-1, -2) * groups / paths, squares.swapaxes(-1, -2) / paths
