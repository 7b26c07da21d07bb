"""The running batch as rows on an even grid, whatever model may come to ask for them."""

from collections.abc import Sequence
from itertools import takewhile
from math import ceil, nan

import numpy as np

from granusense.config.line import LineSection
from granusense.live.intake import Intake
from granusense.model.batch import Trace
from granusense.model.buffer import Batch, Buffer
from granusense.model.inputs import HUGE
from granusense.model.prediction import BATCH, PHASE, Problem

# Rows start this many seconds apart. When there would be too many, every other one is dropped.
FINEST, MOST_ROWS = 0.25, 2048


class Recording:
    def __init__(self, batch: Batch, config: LineSection, from_start: bool) -> None:
        self.batch, self.from_start = batch, from_start
        self.until = batch.since
        self.end_seen = False
        self.went_on = False  # after it had seemed to end
        self._columns = {name: column for column, name in enumerate(config.tags)}
        self._has_phases = config.phase is not None
        self._spacing = FINEST
        self._values = np.empty((MOST_ROWS, len(config.tags)))
        self._phases: list[str] = []

    def __len__(self) -> int:
        return len(self._phases)

    def extend(self, buffer: Buffer, until: float, unheard: set[str]) -> None:
        """Up to `until`, but not including it. The `unheard` inputs hold values that nobody vouches for."""
        self.until = until
        if not (self.from_start and self.batch.id):
            return
        while (rows := ceil((until - self.batch.since) / self._spacing)) > MOST_ROWS:
            self._spacing, self._phases = 2 * self._spacing, self._phases[::2]
            self._values[: len(self)] = self._values[: 2 * len(self) : 2].copy()
        del self._phases[max(rows, 0) :]  # a source that was silent may report an end in the past
        for row in range(len(self), rows):
            time = self.batch.since + row * self._spacing
            phase = buffer.phases.at(time) if self._has_phases else ""
            placed = buffer.batches.at(time) == self.batch and unheard.isdisjoint((BATCH, PHASE))
            if placed and isinstance(phase, str):
                readings = (nan if name in unheard else buffer.tags[name].at(time) for name in self._columns)
                self._values[row] = [nan if isinstance(v, Problem) or abs(v) >= HUGE else v for v in readings]
                self._phases.append(phase)
            else:
                self._values[row] = nan
                self._phases.append(self._phases[-1] if self._phases else "")

    def outage(self, tags: Sequence[str], longest: float) -> int | None:
        """The row at which `tags` were first all unknown for more than `longest` seconds."""
        heard = np.isfinite(self._values[: len(self), [self._columns[name] for name in tags]]).any(axis=1)
        edges = np.concatenate([[-1], np.flatnonzero(heard), [len(self)]])
        too_long = np.flatnonzero((np.diff(edges) - 1) * self._spacing > max(longest, self._spacing))
        return int(edges[too_long[0]]) + 1 if len(too_long) else None

    def trace(self, tags: Sequence[str], attributes: Sequence[str], rows: int | None = None) -> Trace:
        """An attribute is the median of its tag, which a PLC may load a moment late or clear early."""
        values = self._values[: len(self)][:rows]
        known = {name: (v := values[:, self._columns[name]])[np.isfinite(v)] for name in attributes}
        return Trace(
            np.arange(len(values), dtype=np.float64) * self._spacing,
            values[:, [self._columns[name] for name in tags]],
            self._phases[:rows] if self._has_phases else None,
            {name: float(np.median(readings)) for name, readings in known.items() if len(readings)},
        )


class Tracer:
    def __init__(self) -> None:
        self.running: Recording | None = None  # between batches, of one with an empty id
        self._ended: list[Recording] = []  # the last two that ended, as they may turn out to go on

    def is_at(self, batch: Batch | Problem) -> bool:
        return self.running is not None and self.running.batch == batch

    def advance(self, intake: Intake, now: float) -> Recording | None:
        """Returns the batch that has just ended, if one has."""
        buffer, config = intake.buffer, intake.config
        names = [BATCH, *config.tags, *[PHASE] * bool(config.phase)]
        reports = {s: intake.complete_until([s], now) for s in {intake.sources[name] for name in names}}
        unheard = {name for name in names if isinstance(reports[intake.sources[name]], Problem)}
        until = min((time for time in reports.values() if not isinstance(time, Problem)), default=now)
        until = min(until, buffer.clock.settled_until)
        batch, ended = buffer.batches.at(until), None
        if isinstance(batch, Batch) and not self.is_at(batch):
            # After a restart a batch's start may be known from the store, but not what happened since.
            from_start = batch.start_seen and self.running is not None
            ended = self._end(buffer, batch, until, unheard)
            self.running = next((r for r in self._ended if r.batch == batch), None)
            if self.running is None:
                self.running = Recording(batch, config, from_start)
            else:
                self.running.went_on = True
        if self.running is not None:
            self.running.extend(buffer, max(until, self.running.until), unheard)
        return ended

    def _end(self, buffer: Buffer, batch: Batch, until: float, unheard: set[str]) -> Recording | None:
        if (ended := self.running) is None or not ended.batch.id:
            return None
        later = takewhile(lambda value: value != ended.batch, reversed(buffer.batches.values))
        successor = [batch, *(value for value in later if isinstance(value, Batch))][-1]
        ended.extend(buffer, successor.since if successor.since > ended.batch.since else until, unheard)
        ended.end_seen = successor.start_seen
        self._ended = [*self._ended[-1:], ended]
        # If it did end the first time after all, the verdict given then stands.
        return None if ended.went_on and successor.id == ended.batch.id else ended
