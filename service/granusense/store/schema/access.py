"""Who may use the service, and what they did. No secret is stored, only its hash."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Table, Text

from granusense.store.schema.base import Serial, metadata

# Never deleted, so that a name in the trail always means the same person.
users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("password_hash", Text, nullable=False),
    Column("disabled", Boolean, nullable=False),
    Column("created", Double, nullable=False),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("name", Text, ForeignKey("users.name"), nullable=False),
    Column("expires", Double, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("name", Text, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("role", Text, nullable=False),
    Column("created", Double, nullable=False),
    Column("revoked", Double),
)

audit = Table(
    "audit",
    metadata,
    Column("id", Serial, primary_key=True, autoincrement=False),  # from 1, without gaps
    Column("time", Double, nullable=False),
    Column("who", Text, nullable=False),
    Column("action", Text, nullable=False, index=True),
    Column("subject", Text, nullable=False),
    Column("old", Text),  # JSON
    Column("new", Text),  # JSON
    Column("reason", Text),
    Column("hash", Text, nullable=False),  # of the previous row's hash and the columns above
)
