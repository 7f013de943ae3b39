"""The noise of a `StateSpace`, and the extended Kalman filter that reads its hidden state from rows."""

from typing import NamedTuple

import numpy as np

from ..fitting import least_squares
from ._state_equations import StateEquations
from ._state_training import FINEST, StateCandidate

# The ratios of noise in the states to noise in the outputs that are tried, in variance, and the rows that judge them.
RATIOS, TRIAL_PATHS, TRIAL_ROWS = np.geomspace(1e-6, 1e8, 15), 32, 128
NUDGE = 1e-5
# While the state is still vague its linearisation is poor, so each row is trusted a little less (underweighting).
UNDERWEIGHT = 1.1


class Disturbances(NamedTuple):
    """Standard deviations of independent normal noise, in standard units."""

    states: np.ndarray  # [..., state]: added in each step
    outputs: np.ndarray  # [..., output]: of the sensors

    @classmethod
    def fit(cls, fit: StateCandidate) -> "Disturbances":
        """The split of the errors between the states and the sensors that has the highest likelihood."""
        equations, (segments, _, _), (states, errors) = fit.fitted, fit.split, fit.run()
        sizes = np.sqrt((errors**2).sum(axis=(0, 1)) / segments.seen.sum(axis=(0, 1))) + FINEST
        ratios = np.sqrt(RATIOS)[:, None, None]
        tried = cls(ratios * sizes.mean() * equations.rates, sizes)
        # Runs of pieces, less what the known terms explain.
        span = max(min(TRIAL_ROWS // segments.length, len(segments)), 1)
        pieces = np.unique(np.linspace(0, len(segments) - span, TRIAL_PATHS).astype(int))[:, None] + np.arange(span)
        unbroken = np.cumprod(segments.follows[pieces] | (np.arange(span) == 0), axis=1)[..., None, None] > 0
        outputs = (equations.output(states, segments.inputs) + errors)[pieces]
        outputs = np.where(segments.seen[pieces] & unbroken, outputs, np.nan)
        rows = lambda values: values.reshape(len(pieces), span * segments.length, values.shape[-1])
        start = states[pieces[:, 0], 0] + 0 * ratios
        spread = sizes.mean() ** 2 * np.eye(equations.states)
        found = kalman_filter(equations, tried, start, spread, rows(segments.inputs[pieces]), rows(outputs))
        count = np.isfinite(outputs).sum()
        scales = found.squares.sum(axis=(1, 2)) / count + 1e-300
        best = np.nanargmin(count * np.log(scales) + found.log_determinants.sum(axis=(1, 2)))
        return cls(tried.states[best, 0] * scales[best] ** 0.5, (sizes * scales[best] ** 0.5).clip(FINEST / 100))


class FilterOutput(NamedTuple):
    states: np.ndarray  # [..., state]: one row after the last
    predictions: np.ndarray  # [..., row, output]: each from the rows before it
    squares: np.ndarray  # [..., row]: of the whitened innovations
    log_determinants: np.ndarray  # [..., row]: of their covariances


def kalman_filter(
    equations: StateEquations,
    noise: Disturbances,
    states: np.ndarray,
    covariance: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
) -> FilterOutput:
    """The extended Kalman filter over `outputs[..., row, output]`, in which NaN is missing."""
    size, rows = equations.states, outputs.shape[-2]
    nudges, identity = NUDGE * np.eye(size + 1, size, -1), np.eye(outputs.shape[-1])
    predictions = np.empty((*states.shape[:-1], rows, outputs.shape[-1]))
    squares, log_determinants = np.empty((2, *predictions.shape[:-1]))
    slopes = lambda values: (values[..., 1:, :] - values[..., :1, :]).mT / NUDGE
    with np.errstate(all="ignore"):
        for row in range(rows):
            given, seen = inputs[..., row, None, :], ~np.isnan(outputs[..., row, :])
            shown = equations.output(states[..., None, :] + nudges, given)
            predictions[..., row, :], sensing = shown[..., 0, :], slopes(shown) * seen[..., None]
            innovation = np.where(seen, outputs[..., row, :] - shown[..., 0, :], 0)[..., None]
            sensors = np.where(seen, noise.outputs**2, 1)[..., None] * identity
            total = UNDERWEIGHT * sensing @ covariance @ sensing.mT + sensors
            inverse = np.linalg.inv(total)
            squares[..., row] = (innovation.mT @ inverse @ innovation)[..., 0, 0]
            log_determinants[..., row] = np.linalg.slogdet(total)[1]
            gain = covariance @ sensing.mT @ inverse
            moved = equations.advance((states + (gain @ innovation)[..., 0])[..., None, :] + nudges, given)
            # Joseph's form keeps the covariance positive.
            kept, gain = slopes(moved) @ (np.eye(size) - gain @ sensing), slopes(moved) @ gain
            covariance = kept @ covariance @ kept.mT + gain @ sensors @ gain.mT
            states, covariance = moved[..., 0, :], covariance + noise.states[..., None] ** 2 * np.eye(size)
    return FilterOutput(states, predictions, squares, log_determinants)


class InputProcess(NamedTuple):
    """A vector autoregression of order 2 for the inputs, so that simulations visit the states that the record did."""

    recursion: np.ndarray  # [input, 2 * input]: the newest row first
    mixing: np.ndarray  # [input, noise]

    @classmethod
    def fit(cls, now: np.ndarray, past: np.ndarray) -> "InputProcess":
        found = least_squares(past, now, 1e-7 * len(now))
        variances, axes = np.linalg.eigh(found.residuals.T @ found.residuals / len(now))
        return cls(found.coefficients.T, axes * np.sqrt(variances.clip(0)) @ axes.T)
