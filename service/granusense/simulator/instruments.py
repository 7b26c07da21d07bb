"""What the instruments report of a batch, with the faults that are in force."""

import numpy as np

from granusense.simulator.batch import Batch
from granusense.simulator.faults import Faults
from granusense.simulator.spectrometer import NOISE, Array, Spectrometer


class Instruments:
    def __init__(self, spectrometer: Spectrometer, faults: Faults, seed: int) -> None:
        self._spectrometer, self._faults = spectrometer, faults
        self._random = np.random.default_rng(seed)
        self._readings: dict[str, float] = {}
        self._scan: Array | None = None

    def tags(self, batch: Batch, seconds: float) -> dict[str, float | None]:
        """A dead sensor reads None."""
        faults = self._faults
        held = (faults.stuck_sensors | faults.forced_sensors) & self._readings.keys()
        self._readings = {
            tag: self._readings[tag] if tag in held else value + faults.biases.get(tag, 0.0)
            for tag, value in batch.tags(seconds).items()
        }
        return {tag: None if tag in faults.dead_sensors else value for tag, value in self._readings.items()}

    def spectrum(self, batch: Batch, seconds: float) -> Array:
        """A caked window goes on showing the granules that stuck to it, with a little noise."""
        faults = self._faults
        if faults.caked_probe and self._scan is not None:
            return self._scan + self._random.normal(0, NOISE / 4, self._scan.size)
        self._scan = batch.spectrum(seconds, self._spectrometer, fouled=faults.fouled_probe, film=faults.film)
        return self._scan
