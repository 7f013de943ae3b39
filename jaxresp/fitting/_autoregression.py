"""Linear recursions: their responses, their lifetimes, and the bias of their fits.

A recursion is `[..., variable, state]`, where the state is the last few rows, the newest first.
"""

import numpy as np

from ..arrays import Array, namespace
from ..findings import Finding
from ..series import Lagged

LONGEST_SUM = 500
MOST_ROWS = 20_000
NEGLIGIBLE = 1e-4
SHARES = 6
NOTABLE_GROWTH = 1.25


def impulse_response(recursion: Array, steps: int) -> Array:
    """`[..., lag, effect, cause]`, from lag 0."""
    (*batch, size, state), xp = recursion.shape, namespace(recursion)
    window = xp.broadcast_to(xp.eye(state, size), (*batch, state, size))
    rows = [window[..., :size, :]]
    with np.errstate(all="ignore"):
        for _ in range(steps):
            rows.append(recursion @ window)
            window = xp.concat([rows[-1], window[..., :-size, :]], axis=-2)
    return xp.stack(rows, axis=-3)


def roots(recursion: np.ndarray) -> np.ndarray:
    size, state = recursion.shape
    return np.linalg.eigvals(np.vstack([recursion, np.eye(state - size, state)]))


def instability(recursion: np.ndarray, steps: int) -> tuple[Finding, ...]:
    """A finding, if the recursion explodes fast enough to show within `steps` rows."""
    radius = np.abs(roots(np.asarray(recursion, float))).max()
    if radius <= NOTABLE_GROWTH ** (1 / steps):
        return ()
    text = (
        f"The fit is unstable: a push grows by {radius - 1:.1%} in each row, without end. The record may "
        "explode (try logarithms), be too short to tell, or be too smooth for so many lags. Do not trust long lags."
    )
    return (Finding("unstable", text),)


def least_squares_bias(table: Lagged, recursion: np.ndarray, inverse: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """`[variable, state]`: how far a fit falls from the truth on average, because its noise enters later windows.

    This is Pope's (1990) first-order bias, `-(1 + 3a) / T` for one variable, summed only over the pairs of windows
    that share a run, and with trends and cycles counted beside the constant. It is held back from making a stable
    recursion explosive (Kilian 1998).

    Args:
        inverse: `[state, state]`, the state's block of the inverse Gram matrix.
        noise: The covariance of the residuals.
    """
    spectrum = roots(recursion)
    ceiling, bias = max(np.abs(spectrum).max(), 1), 0 * recursion
    for _ in range(2):  # the bias is that at the truth, which the corrected fit is nearer to
        whole = -(inverse @ _bias_sum(table, recursion - bias, spectrum) @ noise).T
        if np.abs(whole).max() < NEGLIGIBLE:
            return whole
        for share in np.linspace(1, 0, SHARES):
            spectrum = roots(recursion - (bias := share * whole))
            if np.abs(spectrum).max() <= ceiling:
                break
    return bias


def _bias_sum(table: Lagged, recursion: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
    """`[state, variable]`: where one row's noise goes, weighted by the later windows' pull on that row's fit."""
    radius, reach = np.abs(spectrum).max(), table.reach
    damping, decay = 1 / max(radius, 1), np.log(1e-3) / np.log(np.clip(radius, 0.1, 0.999))
    delays = np.arange(1, int(max(1, min(LONGEST_SUM, reach.max() - 1, decay + table.lags))) + 1)
    paired = 1 - np.bincount(reach).cumsum()[delays] / len(table)
    traces = ((damping * spectrum) ** delays[:, None]).sum(axis=1).real
    weights = np.zeros(2 * len(delays))
    weights[delays - 1] += paired * (shared_leverage(table.known[table.rows], delays) + traces)
    weights[2 * delays - 1] += paired
    state = np.eye(recursion.shape[1], table.size)
    total = 0 * state
    for weight in weights:
        total += weight * state
        state = damping * np.vstack([recursion @ state, state[: -table.size]])
    return total


def shared_leverage(known: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """`[delay]`: the summed autocorrelations of `known[row, term]`, made orthonormal. A constant gives 1."""
    axes, sizes, _ = np.linalg.svd(known[:MOST_ROWS], full_matrices=False)
    power = np.abs(np.fft.rfft(axes[:, sizes > 1e-6 * sizes[0]], 2 * len(axes), axis=0)) ** 2
    return np.fft.irfft(power.sum(axis=1))[delays] * len(axes) / np.maximum(len(axes) - delays, 1)
