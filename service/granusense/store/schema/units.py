"""The unit that each tag and output of a line is known to have."""

from sqlalchemy import Column, Table, Text

from granusense.store.schema.base import metadata

line_units = Table(
    "line_units",
    metadata,
    Column("line", Text, primary_key=True),
    Column("kind", Text, primary_key=True),  # tag or output
    Column("name", Text, primary_key=True),
    Column("node", Text, nullable=False),  # the server and node of a tag; empty for an output
    Column("unit", Text, nullable=False),
)
