"""Snapshots as rows, and back."""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
from sqlalchemy import ColumnElement, Connection, select

from granusense.live.snapshot import Snapshot
from granusense.model.spectrum import Axis, Spectrum
from granusense.store.schema.history import axes, snapshots

_DOUBLES = "<f8"
_COLUMNS = (("spectrum", "axis", "signal"), ("mean", "mean_axis", "mean_signal"))


def insert_snapshots(connection: Connection, taken: Sequence[tuple[str, Snapshot]]) -> None:
    used = {_key(s.axis): s.axis for _, one in taken for s in (one.spectrum, one.mean) if s and s.axis}
    known = set(connection.scalars(select(axes.c.key).where(axes.c.key.in_(used)))) if used else set()
    for key in used.keys() - known:
        points = used[key].points.astype(_DOUBLES).tobytes()
        connection.execute(axes.insert(), {"key": key, "unit": used[key].unit, "points": points})
    connection.execute(snapshots.insert(), [_row(line, snapshot) for line, snapshot in taken])


def read_snapshots(
    connection: Connection, *conditions: ColumnElement[bool], newest: int | None = None
) -> Iterator[Snapshot]:
    """Oldest first; or the `newest` few, newest first."""
    known = {
        row.key: Axis(np.frombuffer(row.points, _DOUBLES), row.unit)
        for row in connection.execute(select(axes))
    }
    query = select(snapshots).where(*conditions)
    query = (
        query.order_by(snapshots.c.time.desc()).limit(newest) if newest else query.order_by(snapshots.c.time)
    )
    for row in connection.execute(query.execution_options(yield_per=1000)).mappings():
        spectrum, mean = (
            Spectrum(np.frombuffer(row[values], _DOUBLES), known[row[axis]], row[signal])
            if row[values]
            else None
            for values, axis, signal in _COLUMNS
        )
        time, tags = datetime.fromtimestamp(row["time"], UTC), orjson.loads(row["tags"])
        yield Snapshot(
            time, row["batch"], row["phase"], tags, spectrum, mean, row["averaged"] or 1, row["key"]
        )


def _row(line: str, snapshot: Snapshot) -> dict[str, Any]:
    row = {
        "key": snapshot.key,
        "line": line,
        "time": snapshot.time.timestamp(),
        "batch": snapshot.batch,
        "phase": snapshot.phase,
        "tags": orjson.dumps(snapshot.tags).decode(),
        "averaged": snapshot.averaged if snapshot.mean else None,
    }
    for spectrum, (values, axis, signal) in zip((snapshot.spectrum, snapshot.mean), _COLUMNS, strict=True):
        row[values] = spectrum.values.astype(_DOUBLES).tobytes() if spectrum else None
        row[axis] = _key(spectrum.axis) if spectrum and spectrum.axis else None
        row[signal] = spectrum.signal if spectrum else None
    return row


@lru_cache(maxsize=256)
def _key(axis: Axis) -> str:
    return hashlib.sha256(axis.unit.encode() + axis.points.astype(_DOUBLES).tobytes()).hexdigest()[:16]
