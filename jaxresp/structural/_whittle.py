"""The likelihood of linear equations in the frequency domain, whose cost does not grow with the rows.

It is the debiased Whittle likelihood (Sykulski et al. 2019): the record's smoothed periodogram is compared with what
the model expects of it, given the same lag window, the same gaps and the same ends of runs.
"""

import numpy as np

from ..fitting import roots
from ._model import reduced
from ._parameters import Kind, Parameter, Values, noise_of
from ._scoring import AbstractLikelihood, Quadratic
from ._timeline import Timeline

# The lag window's length, the bands in which spectra are compared, and the points on the circle that give a model's.
WINDOW, BANDS, POINTS = 28, 12, 64
# A variable with fewer gaps than this is prewhitened, so that its peak does not leak into other bands.
FEW_GAPS = 0.03
# A root past 1 has the spectrum of its inverse, so it must be barred. A random walk's may be fitted a little past it.
UNSTABLE = 1.02


class Whittle(AbstractLikelihood):
    def __init__(self, timeline: Timeline) -> None:
        """Arrays of spectra are `[frequency, variable, variable]`."""
        values, real = timeline.anomalies(), timeline.age >= 0
        pairs = np.nan_to_num([values[:, 1:] * values[:, :-1], (values[:, :-1] + 0 * values[:, 1:]) ** 2]).sum(axis=2)
        self.memory = pairs[0] / (pairs[1] + 1e-300) * (np.isnan(values[:, real]).mean(axis=1) < FEW_GAPS)
        values = np.where(self.memory[:, None] != 0, values - self.memory[:, None] * np.roll(values, 1, 1), values)
        seen, values = 1.0 * ~np.isnan(values), np.nan_to_num(values)
        self.size, self.rows = len(values), seen.any(axis=0).sum() / timeline.inflation
        lags, length = np.arange(1 - WINDOW, WINDOW), values.shape[1]

        def sums(part: np.ndarray) -> np.ndarray:
            """`[lag, variable, variable]`: products of a row with an earlier one of its run."""
            ahead = [
                (part * (timeline.age >= lag))[:, lag:] @ part[:, : max(length - lag, 0)].T for lag in range(WINDOW)
            ]
            return np.array([*(own.T for own in ahead[:0:-1]), *ahead]) / seen.any(axis=0).sum()

        shares = np.abs(lags) / WINDOW
        parzen = np.where(shares < 0.5, 1 - 6 * shares**2 + 6 * shares**3, 2 * (1 - shares) ** 3)
        smoothing = parzen * np.exp(-1j * np.pi * np.outer(np.arange(BANDS) + 0.5, lags) / BANDS)
        self.observed = np.tensordot(smoothing, sums(values), 1)
        # From a model's spectrum on the upper half of the circle, as real and imaginary parts, to the expected bands.
        self.angles = np.pi * (np.arange(POINTS // 2) + 0.5) / (POINTS // 2)
        inverse = np.stack([np.cos(turns := np.outer(lags, self.angles)), -np.sin(turns)], axis=-1) * 2 / POINTS
        kernel = (smoothing * sums(seen).transpose(1, 2, 0)[:, :, None]) @ inverse.reshape(len(lags), -1)
        self.kernel = np.stack([kernel.real, kernel.imag], axis=-2).reshape(self.size, self.size, 2 * BANDS, -1).mT

    def expanded(self, values: Values, by: list[Parameter], bar: float = -np.inf) -> Quadratic:
        size, whole = self.size, 1 + max(name.effect for name in values)
        (covariance, sensors), delay = noise_of(values, whole), np.exp(-1j * self.angles)
        terms = {
            (name.effect, name.term[0].lag, name.term[0].variable): own for name, own in values.items() if name.term
        }
        linear = np.zeros((whole, 1 + max(lag for _, lag, _ in terms), whole))
        linear[*zip(*terms, strict=True)] = list(terms.values())
        if np.abs(roots(reduced(linear.reshape(whole, -1), False)[1])).max() > UNSTABLE:
            return Quadratic(np.inf, np.zeros(len(by)), np.eye(len(by)))
        matrix = np.eye(whole) - np.tensordot(delay[:, None] ** np.arange(linear.shape[1]), linear, (1, 1))
        transfer, whitening = np.linalg.inv(matrix), 1 - np.outer(delay, self.memory)
        noises = transfer[:, :size] * whitening[..., None]  # [frequency, observed, noise]
        shaped, direct = noises @ covariance, whitening[..., None] * np.eye(size)
        states = shaped @ transfer.conj().mT
        spectrum = shaped @ noises.conj().mT + direct * sensors[:size] @ direct.conj()
        # Each parameter changes the spectrum by `left right^H`, plus its conjugate transpose.
        left, right = np.empty((2, size, len(by), len(delay)), complex)
        for at, (kind, effect, term, other) in enumerate(by):
            match kind:
                case Kind.TERM:
                    pair = noises[..., effect] * delay[:, None] ** term[0].lag, states[..., term[0].variable]
                case Kind.NOISE:
                    pair = noises[..., effect], shaped[..., effect] / 2
                case Kind.SENSOR:
                    pair = direct[..., effect], direct[..., effect] / 2
                case _:
                    both = np.sqrt(covariance[effect, effect] * covariance[other, other])
                    pair = noises[..., effect] * both, noises[..., other]
            left[:, at], right[:, at] = pair[0].T, pair[1].T
        expected = self._bands(spectrum.transpose(1, 2, 0)[:, :, None])[..., 0]
        root = np.linalg.cholesky(expected + 1e-9 * np.eye(size))
        whitener, weight = np.linalg.inv(root), self.rows / BANDS
        misfit = whitener @ self.observed @ whitener.conj().mT - np.eye(size)
        deviance = weight * (2 * np.log(np.einsum("bvv->bv", root).real).sum() + np.einsum("bvv->", misfit).real)
        halves = self._bands(left[:, None] * right.conj())
        halves = (whitener @ halves.reshape(BANDS, size, -1)).reshape(halves.shape)
        halves = whitener.conj()[:, None] @ halves
        # A Hermitian matrix holds as many numbers as the sum of its real and imaginary parts.
        changes = (halves.real + halves.imag + (halves.real - halves.imag).swapaxes(1, 2)).reshape(-1, len(by))
        score = (misfit.real + misfit.imag).ravel() @ changes
        return Quadratic(float(deviance), weight / 2 * score, weight / 2 * changes.T @ changes)

    def _bands(self, spectra: np.ndarray) -> np.ndarray:
        """From `[variable, variable, parameter, frequency]` to the expected `[band, variable, variable, parameter]`."""
        return (np.ascontiguousarray(spectra).view(float) @ self.kernel).view(complex).transpose(3, 0, 1, 2)
