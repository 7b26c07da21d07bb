"""What happened to each alarm."""

from sqlalchemy import Boolean, Column, Double, Index, Table, Text

from granusense.store.schema.base import Serial, metadata

# Rows are only ever added: an alarm's newest holds its state.
alarm_events = Table(
    "alarm_events",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("time", Double, nullable=False),
    Column("alarm", Text, nullable=False),
    Column("event", Text, nullable=False),
    Column("who", Text),
    Column("reason", Text),
    Column("listed", Boolean, nullable=False),
    Column("state", Text, nullable=False),  # JSON
    Index(None, "alarm", "id"),
)
