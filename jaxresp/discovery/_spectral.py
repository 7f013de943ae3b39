"""Granger causality over frequency (Geweke), with each reduced model solved exactly from the full one."""

import numpy as np
import scipy.linalg

from ..errors import NumericalError


def spectra(weights: np.ndarray, noise: np.ndarray, nodes: list[np.ndarray], cycles: np.ndarray) -> np.ndarray:
    """`[frequency, effect, cause]` in nats, for `weights[lag, effect, cause]` and `cycles` per row.

    Without a cause, its past is a hidden state, which a Kalman filter estimates. An effect's error is then white.
    The measure is the logarithm of that error's power over the part that the effect's own noise gives it.
    """
    result, noise = np.zeros((len(cycles), len(nodes), len(nodes))), (noise + noise.T) / np.trace(noise)
    for cause, hidden in enumerate(nodes if len(nodes) > 1 else []):
        seen, states = np.delete(np.arange(len(noise)), hidden), len(weights) * len(hidden)
        observation = np.hstack(list(weights[:, :, hidden]))
        transition = np.vstack([observation[hidden], np.eye(states - len(hidden), states)])
        entry = np.zeros((states, len(noise)))
        entry[np.arange(len(hidden)), hidden] = 1
        shared, plain = entry @ noise[:, seen], noise[np.ix_(seen, seen)]
        try:
            state_covariance = scipy.linalg.solve_discrete_are(
                transition.T, observation[seen].T, entry @ noise @ entry.T, plain, s=shared
            )
        except (np.linalg.LinAlgError, ValueError) as error:
            raise NumericalError(
                f"The fitted model has no spectrum: it is unstable or has no noise ({error})"
            ) from error
        innovations = observation @ state_covariance @ observation.T + noise
        gain = np.linalg.solve(
            innovations[np.ix_(seen, seen)], (transition @ state_covariance @ observation[seen].T + shared).T
        ).T
        entry[:, seen] = -gain
        turns = np.exp(2j * np.pi * cycles)[:, None, None] * np.eye(states)
        carried = observation @ np.linalg.inv(turns - transition + gain @ observation[seen])
        for effect, own in enumerate(nodes):
            if effect != cause:
                mine = noise[np.ix_(own, own)]
                passed = mine + carried[:, own] @ (entry @ noise[:, own])
                power = 2 * np.linalg.slogdet(passed)[1] - np.linalg.slogdet(mine)[1]
                result[:, effect, cause] = np.maximum(np.linalg.slogdet(innovations[np.ix_(own, own)])[1] - power, 0)
    return result
