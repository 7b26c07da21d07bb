"""Spectral preprocessing. Each step treats every row of an (N, K) array on its own."""

from dataclasses import dataclass
from functools import cached_property
from math import factorial
from typing import Literal

import numpy as np

from granusense.chemometrics.arrays import Array


@dataclass(frozen=True)
class SNV:
    """Standard normal variate: removes each spectrum's offset and gain."""

    kind: Literal["snv"] = "snv"

    def __call__(self, spectra: Array) -> Array:
        points = spectra.shape[1]
        centred: Array = spectra - np.add.reduce(spectra, axis=1, keepdims=True) / points
        centred /= np.sqrt(np.vecdot(centred, centred) / (points - 1))[:, None]
        return centred

    def __str__(self) -> str:
        return "SNV"


@dataclass(frozen=True)
class SavitzkyGolay:
    """Smoothing or a derivative per point, from a moving polynomial fit. End values are repeated."""

    window: int
    order: int
    derivative: int
    kind: Literal["savgol"] = "savgol"

    @cached_property
    def _taps(self) -> Array:
        half = self.window // 2
        powers = np.vander(np.arange(-half, half + 1) / half, self.order + 1, increasing=True)
        taps: Array = np.linalg.pinv(powers)[self.derivative]
        return taps * factorial(self.derivative) / float(half**self.derivative)

    def __call__(self, spectra: Array) -> Array:
        half, points = self.window // 2, spectra.shape[1]
        padded = spectra.take(np.arange(-half, points + half), axis=1, mode="clip")
        # One pass over all rows laid end to end; the padding keeps them apart.
        filtered = np.correlate(padded.ravel(), self._taps, mode="same")
        return filtered.reshape(padded.shape)[:, half:-half]

    def __str__(self) -> str:
        return f"Savitzky-Golay (window {self.window}, order {self.order}, derivative {self.derivative})"


Step = SNV | SavitzkyGolay


def preprocess(spectra: Array, steps: tuple[Step, ...]) -> Array:
    for step in steps:
        spectra = step(spectra)
    return spectra
