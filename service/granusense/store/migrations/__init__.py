"""Alembic migrations. One that has been released never changes; each file is named for its revision."""
