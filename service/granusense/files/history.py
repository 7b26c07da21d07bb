"""Historian exports played into the live line's buffer, so that the desk sees what the line would have."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from granusense.chemometrics.arrays import Array
from granusense.errors import UserError
from granusense.files.historian import Export, Readings, read_export
from granusense.files.options import HistorianOptions
from granusense.files.settings import suggestion
from granusense.files.table import Table
from granusense.model.buffer import Buffer
from granusense.model.inputs import Inputs
from granusense.model.prediction import Problem, bad_input, stale

# Without `max_gap`, silence on every tag is an outage after this long, or after so many usual intervals.
SHORTEST_OUTAGE = 600
USUAL_INTERVALS = 5
NOT_LOGGING = stale("the historian was not logging at that time")


@dataclass(frozen=True)
class History:
    moments: Array  # when anything was logged
    zoned: bool
    notes: list[str]


def play_history(tables: Sequence[Table], options: HistorianOptions, inputs: Inputs, into: Buffer) -> History:
    names = {tag.source: options.names.get(tag.source, tag.source) for tag in inputs.tags if tag.source}
    texts = [name for name in (options.batch, options.phase) if name]
    exports = [read_export(table, options, names.values(), texts) for table in tables]
    if len({export.times.zoned for export in exports}) > 1:
        raise UserError(f"{tables[0].path}: only some of the exports name a time zone; set `time_zone`")
    moments = np.unique(np.concatenate([export.times.seconds for export in exports]))
    stops = np.concatenate([_outages(moments, options.max_gap), *(export.stops for export in exports)])
    notes = []

    def played(label: str, name: str) -> Iterator[tuple[float, Any]]:
        readings = _gather(name, exports, tables[0])
        if bad := int((~readings.good).sum()):
            notes.append(f"{label}: {bad} of {len(readings.good)} readings are bad, and count as missing")
        return _in_order(readings, bad_input(f"{label} was of bad quality or not a number"), stops)

    for source, name in names.items():
        for time, value in played(source, name):
            into.tags[source].record(time, value)
    if options.batch:
        for time, batch in played("the batch", options.batch):
            into.record_batch(time, batch)
    if options.phase:
        for time, phase in played("the phase", options.phase):
            into.phases.record(time, options.phase_names.get(phase, phase))
    return History(moments, exports[0].times.zoned, notes)


def _gather(name: str, exports: list[Export], table: Table) -> Readings:
    parts = [export.tags[name] for export in exports if name in export.tags]
    if not parts:
        hint = suggestion(name, dict.fromkeys(known for export in exports for known in export.names))
        raise UserError(f'{table.path}: there is no tag "{name}" (`names` gives a tag another name); {hint}')
    return Readings(
        *(np.concatenate([getattr(p, field) for p in parts]) for field in ("times", "values", "good"))
    )


def _outages(moments: Array, max_gap: float | None) -> Array:
    """The instants after which nothing is known: the last reading before each long silence, and the end."""
    gaps = np.diff(moments, append=np.inf)
    longest = max_gap or max(
        SHORTEST_OUTAGE, USUAL_INTERVALS * float(np.median(gaps[:-1]) if len(gaps) > 1 else 0)
    )
    return np.nextafter(moments[gaps > longest], np.inf)


def _in_order(readings: Readings, bad: Problem, stops: Array) -> Iterator[tuple[float, Any]]:
    values = [
        v if good else bad for v, good in zip(readings.values.tolist(), readings.good.tolist(), strict=True)
    ]
    values += [NOT_LOGGING] * len(stops)
    times = np.concatenate([readings.times, stops])
    order = np.argsort(times, kind="stable")
    return zip(times[order].tolist(), (values[index] for index in order.tolist()), strict=True)
