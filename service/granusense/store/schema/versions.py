"""Model files, and what was done with them. Rows are only ever added."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, LargeBinary, Table, Text

from granusense.store.schema.base import Serial, metadata

model_files = Table(
    "model_files",
    metadata,
    Column("id", Text, primary_key=True),
    Column("checksum", Text, nullable=False),  # in full; the id is only its start
    Column("content", LargeBinary, nullable=False),
)

# What is live, in shadow or signed under a name follows from its steps, in order.
model_steps = Table(
    "model_steps",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("name", Text, nullable=False),
    Column("model_id", Text, ForeignKey("model_files.id"), nullable=False),
    Column("action", Text, nullable=False),
    Column("who", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("reason", Text),  # of a signature, its meaning
    Column("at_batch_end", Boolean, nullable=False),
    Index(None, "name", "id"),
)
