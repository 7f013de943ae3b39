"""What is computed from the arrays of responses: differences, variance shares, integrals and forced changes."""

import warnings
from collections.abc import Sequence

import numpy as np

from .. import arguments
from ..arrays import Array, namespace
from ..errors import InputError
from ._bands import Uncertain

# A forcing is large once it moves its cause by this share of the linear range.
LARGE = 0.5
# Single responses to one kick differ from state to state if their variance is over this share of their mean square.
STATE_DEPENDENT = 0.01


def difference(first: Uncertain, second: Uncertain, paired: bool) -> Uncertain:
    """Draws and groups that are `paired` are subtracted one by one, so that the errors which they share cancel."""
    xp, both = namespace(first.value, second.value), (first, second)
    value, scatter, draws, first_stage = first.value - second.value, None, None, None
    if scatters := [sign * own.scatter for sign, own in zip((1, -1), both, strict=True) if own.scatter is not None]:
        alike = paired and len({len(own) for own in scatters}) == 1
        scatter = sum(scatters) if alike else xp.concatenate(scatters)
    if counts := [len(own.draws) for own in both if own.draws is not None]:
        # Two fits with one key have the same random numbers in each draw, so a draw of one meets the next of the other.
        picks = np.arange(min(counts)), np.roll(np.arange(min(counts)), 0 if paired else 1)
        (one, below_one), (other, below_other) = (
            (
                0 if own.draws is None else own.draws[pick] - own.value,
                1 if own.first_stage is None else own.first_stage[pick],
            )
            for own, pick in zip(both, picks, strict=True)
        )
        draws = value + one - other
        if any(own.first_stage is not None for own in both):
            # Ratios are put over one denominator, which is negative where either is.
            first_stage = np.sign(np.minimum(below_one, below_other)) * np.sqrt(np.abs(below_one * below_other))
            draws = value + (one / below_one - other / below_other) * first_stage
    errors = [sign * own.step_error for sign, own in zip((1, -1), both, strict=True) if own.step_error is not None]
    return Uncertain(value, scatter, draws, sum(errors) if errors else None, first_stage)


def variance_shares(estimate: Uncertain) -> Uncertain:
    """`sum_s R[s, i, j]^2 / sum_s sum_k R[s, i, k]^2`, over the lags `s` up to each (Lütkepohl 2005, section 2.3.3)."""

    def shares(curves: Array) -> Array:
        squares = (curves**2).cumsum(axis=-3)
        return squares / squares.sum(axis=-1, keepdims=True)

    value = shares(estimate.value)
    scatter = None if estimate.scatter is None else shares(estimate.value + estimate.scatter) - value
    return Uncertain(value, scatter, None if estimate.draws is None else shares(estimate.draws))


def integral(curve: Array, step: float, continuous: bool, inputs: np.ndarray) -> Array:
    """The running integral of `[..., lag, effect, cause]` over lags. `inputs[cause]` marks those that are levels."""
    xp = namespace(curve)
    total = xp.cumsum(curve, axis=-3)
    if not continuous:  # a push that is added in one step shows in the next
        return xp.where(inputs, total, (total - curve) * step)
    trapezoid = total - (curve + curve[..., :1, :, :]) / 2
    if curve.shape[-3] < 3:
        return xp.where(inputs, total, trapezoid * step)
    # The Euler-Maclaurin end correction makes the rule fourth order.
    before = 3 * curve[..., :1, :, :] - 3 * curve[..., 1:2, :, :] + curve[..., 2:3, :, :]
    after = 3 * curve[..., -1:, :, :] - 3 * curve[..., -2:-1, :, :] + curve[..., -3:-2, :, :]
    padded = xp.concatenate([before, curve, after], axis=-3)
    slope = (padded[..., 2:, :, :] - padded[..., :-2, :, :]) / 2
    return xp.where(inputs, total, (trapezoid - (slope - slope[..., :1, :, :]) / 12) * step)


def checked_forcing(forcing: Array, causes: Sequence[str], lags: int, spacing: float) -> Array:
    """`[time, cause]`."""
    xp = namespace(forcing)
    forcing = xp.asarray(forcing, float)
    forcing = forcing[:, None] if forcing.ndim == 1 else forcing
    if forcing.ndim != 2 or forcing.shape[1] != len(causes) or len(forcing) == 0:
        raise InputError(
            f"forcing must be [time, cause] with a column for each of {arguments.listed(causes)}, "
            f"but its shape is {forcing.shape}."
        )
    if len(forcing) > lags:
        raise InputError(
            f"forcing has {len(forcing)} rows, but the response has {lags} lags. "
            f"Compute it with horizon={(len(forcing) - 1) * spacing:g} or more."
        )
    if xp is np and not np.isfinite(forcing).all():
        raise InputError(f"forcing is not finite in row {np.argmin(np.isfinite(forcing).all(axis=1)) + 1}.")
    return forcing


def superposed(steps: Array, forcing: Array) -> Array:
    """`[..., time, effect, cause]`: Duhamel's sum of the step responses `[..., lag, effect, cause]` under a forcing."""
    xp, rows = namespace(steps, forcing), len(forcing)
    changes = xp.fft.rfft(xp.diff(forcing, axis=0, prepend=0), 2 * rows, axis=0)
    product = xp.fft.rfft(steps[..., :rows, :, :], 2 * rows, axis=-3) * changes[:, None]
    return xp.fft.irfft(product, 2 * rows, axis=-3)[..., :rows, :, :]


def is_state_dependent(curve: np.ndarray, mean_square: np.ndarray) -> bool:
    """Whether the response depends on the state that is kicked, as it does in no linear system."""
    peaks = mean_square.max(axis=0)
    return bool(((mean_square - curve**2).max(axis=0) > STATE_DEPENDENT * np.maximum(peaks, 1e-6 * peaks.max())).any())


def warn_if_large(moved: np.ndarray, linear_range: np.ndarray, causes: Sequence[str]) -> None:
    """`moved[cause]` is how far a forcing takes each cause."""
    worst = int(np.argmax(moved / linear_range))
    if moved[worst] > LARGE * linear_range[worst]:
        warnings.warn(
            f"This forcing moves {causes[worst]!r} by about {moved[worst]:.3g}, but the model is nonlinear, and its "
            f"linear response holds only up to about {LARGE * linear_range[worst]:.3g}. Simulate it with "
            "jaxresp.intervene(model, duration, hold=... or force=...).",
            stacklevel=6,  # Equinox adds a frame to each method
        )
