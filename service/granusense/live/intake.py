"""Takes a line's events into its buffer, and knows how far each source can be believed."""

from collections.abc import Iterable
from math import inf
from typing import Any

import numpy as np

from granusense.config.line import BATCH, PHASE, SPECTRUM, LineSection
from granusense.live.axis import NodeAxis
from granusense.live.events import Delivery, Event, Loss, Reading, Unit
from granusense.model.buffer import Buffer
from granusense.model.prediction import Problem, Status, stale
from granusense.model.signal import Signal
from granusense.model.spectrum import Spectrum


class Intake:
    def __init__(self, config: LineSection) -> None:
        self.config = config
        self.buffer = Buffer(config.tags, config.spectrum.max_age if config.spectrum else inf)
        self.signals: dict[str, Signal[Any]] = {
            **self.buffer.tags,
            BATCH: self.buffer.batches,
            PHASE: self.buffer.phases,
            SPECTRUM: self.buffer.spectra,
        }
        self.sources = config.sources
        self.server_units: dict[str, str | None] = {}
        self.axis = NodeAxis(config.spectrum.axis) if config.spectrum else None
        self._deliveries: dict[str, Delivery] = {}
        self._losses: dict[str, Problem] = {}
        self._last_spectrum: Reading | None = None

    def take(self, event: Event) -> None:
        match event:
            case Delivery():
                if self._losses.pop(event.source, None) or event.source not in self._deliveries:
                    self.buffer.watching_since = event.until
                self._deliveries[event.source] = event
                for reading in event.readings:
                    self._record(reading)
            case Loss():
                self._lose(event.source, stale(event.reason))
            case Unit():
                self.server_units[event.tag] = event.unit

    def complete_until(self, sources: Iterable[str], now: float) -> float | Problem:
        """The last moment for which every one of `sources` has reported."""
        until = inf
        for source in sources:
            delivery = self._deliveries.get(source)
            if source in self._losses:
                return self._losses[source]
            if delivery is None:
                return Problem(Status.NO_DATA, f"{source} has not answered yet")
            if now - delivery.until > delivery.patience:
                return stale(f"{source} has gone silent")
            until = min(until, delivery.until)
        return until

    def _lose(self, source: str, problem: Problem) -> None:
        if source not in self._losses and source in self._deliveries:
            for name in self.sources:
                # A spectrum is an event, not a state: it stays true, and expires by its age.
                if self.sources[name] == source and name != SPECTRUM:
                    signal = self.signals[name]
                    signal.record(max([self._deliveries[source].until, *signal.times[-1:]]), problem)
        self._losses[source] = problem

    def _record(self, reading: Reading) -> None:
        name, time, value = reading
        signal = self.signals[name]
        if name == SPECTRUM and isinstance(value, Spectrum):
            self._record_spectrum(time, value)
            return
        # A fault, and the recovery from it, are news now, whatever timestamp they carry.
        if signal.times and (isinstance(value, Problem) or isinstance(signal.latest, Problem)):
            time = max(time, signal.times[-1])
        if name == BATCH and isinstance(value, str | Problem):
            self.buffer.record_batch(time, value)
        elif name == PHASE and isinstance(value, str) and self.config.phase:
            signal.record(time, self.config.phase.names.get(value, value))
        else:
            signal.record(time, value)

    def _record_spectrum(self, time: float, spectrum: Spectrum) -> None:
        spectra, last = self.buffer.spectra, self._last_spectrum
        # No detector gives the same noise twice. A repeat keeps the age of the original.
        if last and isinstance(last.value, Spectrum) and np.array_equal(spectrum.values, last.value.values):
            time = last.time
            if not isinstance(spectra.latest, Problem):
                return
        elif last and time < last.time:
            return
        self._last_spectrum = Reading(SPECTRUM, time, spectrum)
        spectra.retract_after(time)
        spectra.record(time, self.axis.attach(spectrum) if self.axis and not spectrum.axis else spectrum)
