"""Samples, and what the laboratory found in them."""

from sqlalchemy import Column, Double, ForeignKey, Index, Table, Text, UniqueConstraint

from granusense.store.schema.base import Serial, metadata

lab_samples = Table(
    "lab_samples",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("line", Text, nullable=False),
    Column("label", Text, nullable=False),
    Column("drawn", Double, nullable=False),
    Column("batch", Text),
    Column("phase", Text),
    Column("max_age", Double, nullable=False),  # for how long a prediction of this line could hold
    Column("who", Text, nullable=False),
    UniqueConstraint("line", "label"),
    Index(None, "line", "drawn"),
    Index(None, "line", "batch"),
)

# Rows are only ever added: the newest of a sample and output counts.
lab_results = Table(
    "lab_results",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("sample", Serial, ForeignKey("lab_samples.id"), nullable=False),
    Column("output", Text, nullable=False),
    Column("value", Double),  # null voids the result
    Column("unit", Text),
    Column("reason", Text),
    Column("who", Text, nullable=False),
    Column("entered", Double, nullable=False),
    Index(None, "sample", "output", "id"),
)
