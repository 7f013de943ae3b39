"""The sample counts, penalties and lags of a sweep, and the range in which the theory holds for one record."""

from typing import NamedTuple

import numpy as np

from .. import arguments
from ..arrays import Array
from ..ensemble import is_traced, namespace
from ..errors import InputError
from ._network import LinearNetwork, numbers_of

MOST_SAMPLES = 10**12
MOST_LAG = 10**6
MOST_POINTS = 10**5
MOST_VALUES = 125_000_000
# The rule for one record was fitted up to this penalty, as a share of the variance of the noise.
RECORD_PENALTY = 0.1


class Sweep(NamedTuple):
    """Flat arrays, one element for each point of a sweep of this `shape`."""

    samples: Array
    penalty: Array
    lag: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def of(cls, samples: Array, penalty: Array, lag: Array, size: int) -> "Sweep":
        if is_traced(lag):
            raise InputError("Under jit, vmap or grad the lag is fixed. To sweep it, pass a list, as in lag=[1, 3].")
        parts = numbers_of("samples", samples), numbers_of("penalty", penalty), numbers_of("lag", lag)
        try:
            shape = np.broadcast_shapes(*(part.shape for part in parts))
        except ValueError:
            raise InputError(
                f"The shapes of samples, penalty and lag must broadcast: {[part.shape for part in parts]}. "
                "For every combination, give each its own axis, as in samples[:, None]."
            ) from None
        arguments.count("The number of points in a sweep", np.prod(shape), most=MOST_POINTS)
        samples, penalty, lag = (namespace(part).broadcast_to(part, shape).ravel() for part in parts)
        if not is_traced(samples) and not ((samples >= 1) & (samples <= MOST_SAMPLES)).all():
            worst = samples.min() if samples.min() < 1 else samples.max()
            raise InputError(f"samples must lie between 1 and {MOST_SAMPLES:.0e}, not {worst:g}.")
        if not is_traced(penalty) and (penalty < 0).any():
            raise InputError(f"penalty must be zero or positive, not {penalty.min():g}.")
        if not is_traced(samples, penalty) and ((penalty == 0) & (samples <= size + 1)).any():
            raise singular(size, samples.min())
        lags = [arguments.count("lag", each, most=MOST_LAG) for each in lag.tolist()]
        return cls(samples, penalty, np.array(lags), shape)

    def check_room(self, size: int) -> None:
        if len(self.lag) * size**2 > MOST_VALUES:
            raise InputError(
                f"The matrices of {len(self.lag)} points at {size} variables would fill gigabytes. "
                "Pass entries=False to keep the rest."
            )

    def stacked(self, points: list[Array]) -> Array:
        """One array of the sweep's shape from an array for each point."""
        array = namespace(points).stack(points)
        return array.reshape(*self.shape, *array.shape[1:])[()] if self.shape else array[0]


def singular(size: int, samples: float) -> InputError:
    return InputError(
        f"The sample covariance of {size} variables is singular, or nearly so, with {samples:g} samples. "
        "Raise the penalty, or use more samples."
    )


def shortest_record(network: LinearNetwork) -> Array:
    """The fewest rows for which `record_inflation` holds: four correlation times for each variable."""
    return 4 * _correlation_time(network) * len(network.matrix)


def largest_record_penalty(network: LinearNetwork) -> Array:
    return RECORD_PENALTY * network.unit * network.noise.diagonal().mean()


def record_inflation(network: LinearNetwork, samples: Array, lag: int) -> Array:
    """How much the variance grows when the pairs are the overlapping ones of one record. It is partly empirical."""
    memory, shifts = _squared_persistence(network), np.abs(np.arange(1 - lag, lag))
    overlap = (memory**shifts * (1 - memory ** (lag - shifts))).sum() / (1 - memory**lag)
    return overlap + 2 * (_correlation_time(network) - 1) * len(network.matrix) / samples


def _squared_persistence(network: LinearNetwork) -> Array:
    """The square of the share of itself that a typical variable keeps over one step."""
    return (network.matrix.diagonal() ** 2).mean()


def _correlation_time(network: LinearNetwork) -> Array:
    memory = _squared_persistence(network)
    return (1 + memory) / abs(1 - memory)
