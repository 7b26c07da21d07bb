"""Simulated batches as a plant records them: in a historian, a spectrometer and a laboratory."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil

from granusense.simulator.batch import Batch
from granusense.simulator.export import BATCH_SPACING, FIRST_START
from granusense.simulator.spectrometer import Spectrometer

# In seconds. A scan falls between two logs, and the draw after the next one, so a careless join shows.
LOG_EVERY = 30
SCAN_EVERY = 60
SCAN_AFTER_LOG = 15
DRAW_AFTER_SCAN = 20
SCANS_PER_DRAW = 8
SAMPLED_PHASES = ("spraying", "drying")


@dataclass(frozen=True)
class Log:
    time: datetime
    batch: str  # empty between batches
    phase: str
    tags: dict[str, float]


@dataclass(frozen=True)
class Scan:
    time: datetime
    log: Log  # the newest one
    values: list[float]


@dataclass(frozen=True)
class Sample:
    drawn: datetime
    scan: Scan  # the newest one
    lod: float
    dv50: float


@dataclass(frozen=True)
class BatchRecord:
    logs: list[Log]
    scans: list[Scan]
    samples: list[Sample]


def record(batch: Batch, spectrometer: Spectrometer) -> BatchRecord:
    """Numbers are rounded here and nowhere else, so every file holds the same ones."""
    start = FIRST_START + (batch.number - 1) * BATCH_SPACING
    logs, scans, samples = [], [], []
    for seconds in range(0, ceil(batch.duration) + LOG_EVERY, LOG_EVERY):
        phase = batch.phase(seconds)
        tags = {name: round(float(value), 3) for name, value in batch.tags(seconds).items()}
        log = Log(start + timedelta(seconds=seconds), "" if phase == "idle" else batch.id, phase, tags)
        logs.append(log)
        if phase == "idle" or seconds % SCAN_EVERY:
            continue
        scanned = seconds + SCAN_AFTER_LOG
        values = [round(value, 5) for value in batch.spectrum(scanned, spectrometer).tolist()]
        scans.append(Scan(start + timedelta(seconds=scanned), log, values))
        drawn = scanned + DRAW_AFTER_SCAN
        if len(scans) % SCANS_PER_DRAW == 0 and phase in SAMPLED_PHASES and batch.phase(drawn) == phase:
            results = batch.references(drawn)
            lod, dv50 = round(float(results["lod"]), 2), round(float(results["dv50"]), 1)
            samples.append(Sample(start + timedelta(seconds=drawn), scans[-1], lod, dv50))
    return BatchRecord(logs, scans, samples)
