"""What the lines saw and said."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Table, Text

from granusense.store.schema.base import Serial, metadata

predictions = Table(
    "predictions",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("line", Text, nullable=False),
    Column("output", Text, nullable=False),
    # As `time`, but it never falls within an output, so that a reader who pages by it misses nothing.
    Column("at", Double, nullable=False),
    Column("time", Double),
    Column("batch", Text),
    Column("phase", Text),
    Column("status", Text, nullable=False),
    Column("reason", Text),
    Column("unit", Text),
    Column("model", Text),
    Column("model_id", Text),
    *(Column(name, Double) for name in ("value", "estimate", "lower", "upper")),
    *(Column(name, Double) for name in ("t2", "t2_limit", "q", "q_limit", "input_check")),
    Column("position", Integer, nullable=False),
    Column("skipped", Text),  # JSON
    Column("snapshot", BigInteger),
    Column("cause", Text),  # null, like its subject, in rows from before revision 0006
    Column("subject", Text),
    Index(None, "line", "output", "at", "id"),
    Index(None, "line", "batch", "output", "at", "id"),
)

# The inputs of every model that was evaluated, published or not.
snapshots = Table(
    "snapshots",
    metadata,
    Column("key", Serial, primary_key=True, autoincrement=False),
    Column("line", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("batch", Text),
    Column("phase", Text),
    Column("tags", Text, nullable=False),  # JSON
    Column("spectrum", LargeBinary),  # little-endian doubles, as received
    Column("axis", Text),
    Column("signal", Text),
    Column("averaged", Integer),  # how many spectra `mean` is of
    Column("mean", LargeBinary),
    Column("mean_axis", Text),
    Column("mean_signal", Text),
    Index(None, "line", "time"),
    Index(None, "line", "batch", "time"),
)

axes = Table(
    "axes",
    metadata,
    Column("key", Text, primary_key=True),
    Column("unit", Text, nullable=False),
    Column("points", LargeBinary, nullable=False),
)

# A name may come again; each time it ran is a row.
batches = Table(
    "batches",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("line", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("start", Double, nullable=False),
    Column("start_seen", Boolean, nullable=False),  # otherwise `start` is when it was first noticed
    Column("end", Double),
    Index(None, "line", "start"),
    Index(None, "line", "name"),
)

# What the batch models said of a finished batch.
verdicts = Table(
    "verdicts",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("run", BigInteger, nullable=False),  # its row in `batches`
    Column("verdict", Text, nullable=False),  # JSON
    Column("course", Text),  # JSON
    Index(None, "run"),
)

# Each lasts until the line's next row. A null phase is none, or not known.
phases = Table(
    "phases",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("line", Text, nullable=False),
    Column("batch", Text),
    Column("phase", Text),
    Column("start", Double, nullable=False),
    Index(None, "line", "start"),
)

# How far each run of the service has written, so that a commit whose answer was lost is not made twice.
recorders = Table(
    "recorders",
    metadata,
    Column("key", Text, primary_key=True),
    Column("written", BigInteger, nullable=False),
)
