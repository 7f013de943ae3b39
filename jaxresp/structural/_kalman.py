"""The Kalman filter of a time-varying linear recursion, with the score and information of its parameters.

The derivatives of the filter's mean and covariance are carried along with them (Harvey 1989, section 3.4.5). A record
is cut into stretches that are filtered side by side, each after a run-up, so that NumPy's loop over time is short.
"""

from typing import NamedTuple

import numpy as np

RUN_UP, STRETCHES = 20, 24


class Recursion(NamedTuple):
    """`row = offset + matrix @ state + mixing @ noise`. The state is the last few rows, the newest first."""

    offset: np.ndarray  # [row, variable]
    matrix: np.ndarray  # [row, variable, state]
    mixing: np.ndarray  # [row, variable, variable]
    covariance: np.ndarray  # [row, variable, variable]: of `mixing @ noise`
    sensors: np.ndarray  # [variable]: the variances of the measurements


class Derivatives(NamedTuple):
    """A parameter adds `values + slopes @ (row, state)` to one noise, and `spread` to that noise's covariances."""

    effects: np.ndarray  # [parameter]: which noise
    values: np.ndarray  # [row, parameter]
    slopes: np.ndarray  # [variable + state, parameter]
    spread: np.ndarray  # [row, variable, parameter]
    sensors: np.ndarray  # [variable, parameter]: the derivatives of the sensors' variances


class Filtered(NamedTuple):
    deviance: np.ndarray  # [row]: minus twice the log-likelihood of each, given those before it
    predicted: np.ndarray  # [row, variable], from the rows before
    states: np.ndarray  # [row, state], from the rows up to and with it
    variances: np.ndarray  # likewise
    scores: np.ndarray  # [row, parameter]
    information: np.ndarray  # [parameter, parameter]

    @property
    def score(self) -> np.ndarray:
        return self.scores.sum(axis=0)


def kalman(values: np.ndarray, counted: np.ndarray, model: Recursion, by: Derivatives | None = None) -> Filtered:
    """Filter `values[row, variable]`, in which NaN is missing. The score sums the `counted` rows."""
    (rows, size), width = values.shape, model.matrix.shape[-1]
    length = int(np.clip(-(-rows // STRETCHES), 2 * RUN_UP, 6 * RUN_UP))
    starts, count = np.arange(0, rows, length), 0 if by is None else len(by.effects)
    mean, covariance = np.zeros((len(starts), width, 1)), np.tile(np.eye(width), (len(starts), 1, 1))
    moves, changes = np.zeros((len(starts), width, count)), np.zeros((len(starts), width, width, count))
    found = Filtered(
        *(np.zeros(shape) for shape in (rows, values.shape, *[(rows, width)] * 2, (rows, count), (count, count)))
    )
    shift, each = np.tile(np.eye(width), (len(starts), 1, 1)), np.arange(size)
    for step in range(-RUN_UP, length):
        real = (starts + step >= 0) & (starts + step < rows)
        at = (starts + step).clip(0, rows - 1)
        seen = ~np.isnan(values[at]) & real[:, None]
        # Predict the window of the new row and the old state.
        ahead = np.concatenate([model.matrix[at], shift], axis=1)
        mean, covariance = ahead @ mean, ahead @ covariance @ ahead.mT
        mean[:, :size, 0] += model.offset[at]
        covariance[:, :size, :size] += model.covariance[at]
        both = seen[:, :, None] & seen[:, None]
        root = np.linalg.cholesky(
            np.where(
                both, covariance[:, :size, :size] * (1 + 1e-9 * np.eye(size)) + np.diag(model.sensors), np.eye(size)
            )
        )
        whitener = np.linalg.inv(root) * both
        errors = whitener @ np.where(seen, values[at] - mean[:, :size, 0], 0)[..., None]
        gain, pull = covariance[:, :width, :size] @ whitener.mT @ whitener, whitener.mT @ errors
        keep = shift.copy()
        keep[..., :size] -= gain
        kept = real & (step >= 0)
        if by is not None:
            direction = model.mixing[at][..., by.effects]
            moves, changes = ahead[:, :width] @ moves, _sandwich(ahead[:, :width], changes)
            moves[:, :size] += direction * (by.values[at][:, None] + mean.mT @ by.slopes)
            partner = covariance[:, :width] @ by.slopes
            partner[:, :size] += model.mixing[at] @ by.spread[at]
            changes[:, :size] += (added := direction[:, :, None] * partner[:, None])
            changes[:, :, :size] += added.swapaxes(1, 2)
            spreads, weights = changes[:, :size, :size].copy(), whitener * (kept & counted[at])[:, None, None]
            spreads[:, each, each] += by.sensors
            # The mean and the variance of a normal each carry information.
            first, second = (
                (weights @ moves[:, :size]).reshape(-1, count),
                _sandwich(weights, spreads).reshape(-1, count),
            )
            surprise = (errors * errors.mT - np.eye(size)).reshape(len(at), 1, -1) / 2
            scores = errors.mT @ first.reshape(len(at), -1, count) + surprise @ second.reshape(len(at), -1, count)
            found.scores[at[kept]] = scores[kept, 0]
            found.information[:] += first.T @ first + second.T @ second / 2
            moves = keep @ (moves + (pull.mT[:, None] @ changes[:, :, :size])[:, :, 0]) - gain @ (pull * by.sensors)
            changes = _sandwich(keep, changes)
            noisy = np.flatnonzero(by.sensors.any(axis=0))
            changes[..., noisy] += (gain[:, :, None] * gain[:, None]) @ by.sensors[:, noisy]
        found.deviance[at[kept]] = ((errors[..., 0] ** 2 + 2 * np.log(root[:, each, each])).sum(axis=1))[kept]
        found.predicted[at[kept]] = mean[kept, :size, 0]
        mean = mean[:, :width] + covariance[:, :width, :size] @ pull
        covariance = keep @ covariance[:, :width, :width] @ keep.mT + gain * model.sensors @ gain.mT
        found.states[at[kept]] = mean[kept, :, 0]
        found.variances[at[kept]] = np.diagonal(covariance, axis1=1, axis2=2)[kept]
        mean[~real], covariance[~real], moves[~real], changes[~real] = 0, np.eye(width), 0, 0
    return found


def _sandwich(matrix: np.ndarray, middles: np.ndarray) -> np.ndarray:
    """`matrix @ middle @ matrix.T` for each of `middles[stretch, :, :, parameter]`."""
    left = matrix @ middles.reshape(*middles.shape[:2], -1)
    return matrix[:, None] @ left.reshape(*matrix.shape[:2], *middles.shape[2:])
