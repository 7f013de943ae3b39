"""Proposing periods: the lines that stand out of a run's prewhitened and tapered periodogram."""

import dataclasses
from typing import Self

import numpy as np

from ..series import Series
from ._terms import Term, remove

FEWEST_TURNS = 3
FEWEST_ROWS = 36
MOST_VALUES = 4_000_000


@dataclasses.dataclass(frozen=True)
class Spectrum:
    tapered: np.ndarray  # [variable, tick], flattened by a first-order filter
    contrast: np.ndarray  # [variable, frequency]: power over that of the neighbourhood, two to a Fourier bin

    @classmethod
    def of(cls, series: Series, terms: list[Term]) -> Self | None:
        """The spectrum of what `terms` leave. None if the run is too short, or mostly gaps."""
        tick = series.tick - series.tick[0]
        if len(series) < FEWEST_ROWS or tick[-1] > 20 * len(series):
            return None
        values = remove(series, terms, counted=False).values
        grid = np.full((values.shape[1], min(tick[-1] + 1, max(MOST_VALUES // values.shape[1], 4096))), np.nan)
        kept = tick < grid.shape[1]
        grid[:, tick[kept]] = (values[kept] - np.nanmean(values, axis=0)).T
        autocorrelation = np.nansum(grid[:, 1:] * grid[:, :-1], axis=1) / np.nansum(grid**2, axis=1).clip(1e-300)
        flat = np.nan_to_num(grid[:, 1:] - autocorrelation.clip(0)[:, None] * grid[:, :-1])
        edge = np.minimum(np.arange(flat.shape[1]) + 0.5, np.arange(flat.shape[1])[::-1] + 0.5) / flat.shape[1]
        tapered = (flat - flat.mean(axis=1, keepdims=True)) * np.sin(np.pi * np.minimum(2 * edge, 0.5)) ** 2
        power = np.abs(np.fft.rfft(tapered, 2 << int(np.log2(flat.shape[1] - 1) + 1))) ** 2
        spectrum = cls(tapered, power / _background(power, 2 * (power.shape[1] - 1) / flat.shape[1]))
        spectrum.contrast[:, spectrum.frequencies < (FEWEST_TURNS - 0.2) / flat.shape[1]] = 0
        return spectrum

    @property
    def frequencies(self) -> np.ndarray:
        return np.linspace(0, 0.5, self.contrast.shape[1])

    def strongest(self, among: np.ndarray) -> tuple[float, int] | None:
        """The period in rows of the clearest line, and which harmonic of its cycle it seems to be."""
        contrast = self.contrast * among[:, None]
        at, peak = np.unravel_index(np.argmax(contrast), contrast.shape)
        if contrast[at, peak] < np.log(self.tapered.size) + 4:
            return None
        frequency = self._refined_peak(int(at), self.frequencies[peak])
        return 1 / frequency, self._multiple(int(at), frequency)

    def exclude(self, frequency: float) -> None:
        """Pass over a frequency and its harmonics from now on."""
        multiples = self.frequencies / frequency
        distance = np.abs(multiples - np.rint(multiples).clip(1, 30)) * frequency
        self.contrast[:, distance < 2 / self.tapered.shape[1]] = 0

    def _refined_peak(self, at: int, frequency: float) -> float:
        """The top of a peak, by Newton's method on its power."""
        length = self.tapered.shape[1]
        time = np.arange(length) / length - 0.5
        for _ in range(3):
            turned = self.tapered[at] * np.exp(-2j * np.pi * frequency * length * time)
            value, slope, curve = turned.sum(), -1j * (turned @ time), -(turned @ time**2)
            bend = abs(slope) ** 2 + (curve * value.conjugate()).real
            if bend < 0:
                frequency -= np.clip((slope * value.conjugate()).real / bend, -2, 2) / (2 * np.pi * length)
        return min(float(frequency), 0.5)

    def _multiple(self, at: int, frequency: float) -> int:
        """Which harmonic a line is: of the fundamental whose other harmonics stand out best."""
        scores = []
        for multiple in range(1, int(np.clip(frequency * self.tapered.shape[1] / FEWEST_TURNS, 1, 24)) + 1):
            lines = frequency / multiple * np.arange(1, 3 * multiple + 1)
            places = np.rint(lines[lines <= 0.5] * 2 * (self.contrast.shape[1] - 1)).astype(int)
            scores.append((self.contrast[at, places].clip(max=14) - 4).sum())
        return 1 + int(np.argmax(scores))


def _background(power: np.ndarray, per_bin: float) -> np.ndarray:
    """The level under the lines: medians of bands that widen with frequency, joined up."""
    edges = [0]
    while edges[-1] < power.shape[1]:
        edges.append(edges[-1] + int(max(12 * per_bin, edges[-1] / 4)))
    edges = [*edges[: max(len(edges) - 2, 1)], power.shape[1]]
    medians = np.array([np.median(band, axis=1) for band in np.split(power, edges[1:-1], axis=1)])
    levels = np.log(np.maximum(medians / np.log(2), 1e-14 * power.max(axis=1) + 1e-300))
    centres, places = np.convolve(edges, [0.5, 0.5], "valid"), np.arange(power.shape[1])
    return np.exp([np.interp(places, centres, level) for level in levels.T])
