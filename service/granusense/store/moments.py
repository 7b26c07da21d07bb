"""What a line was doing and seeing at a past moment."""

from typing import NamedTuple

from sqlalchemy import Connection, select

from granusense.live.snapshot import Snapshot, stored_name
from granusense.model.inputs import Inputs
from granusense.store.schema.history import phases, predictions, snapshots
from granusense.store.snapshots import read_snapshots

# Other models' snapshots of about the same moment lie in between.
MOST_CANDIDATES = 50


class Stage(NamedTuple):
    batch: str | None
    phase: str | None


def stage_at(connection: Connection, line: str, time: float) -> Stage:
    """As last recorded by then."""
    query = select(phases.c.batch, phases.c.phase).where(phases.c.line == line, phases.c.start <= time)
    row = connection.execute(query.order_by(phases.c.start.desc(), phases.c.id.desc()).limit(1)).first()
    return Stage(*row) if row else Stage(None, None)


def was_publishing(connection: Connection, line: str, output: str, time: float, max_age: float) -> bool:
    """A service that is killed leaves its last batch and phase open, so those alone prove nothing."""
    row = predictions.c
    query = select(row.id).where(row.line == line, row.output == output, row.at.between(time - max_age, time))
    return connection.scalar(query.limit(1)) is not None


def snapshot_at(
    connection: Connection, line: str, time: float, inputs: Inputs, max_age: float
) -> Snapshot | None:
    """The newest inputs for such a model, from the batch of that time. They may be faulty."""
    row = snapshots.c
    conditions = [
        row.line == line,
        row.time.between(time - max_age, time),
        row.batch.is_not_distinct_from(stage_at(connection, line, time).batch),
    ]
    if inputs.spectrum:
        average = inputs.spectrum.average
        conditions.append(row.averaged == average if average > 1 else row.spectrum.is_not(None))
    candidates = list(read_snapshots(connection, *conditions, newest=MOST_CANDIDATES))
    # A derived tag is kept only where a model asked for it.
    derived = {stored_name(tag) for tag in inputs.tags if tag.derived}
    return next((snapshot for snapshot in candidates if derived <= snapshot.tags.keys()), None)
