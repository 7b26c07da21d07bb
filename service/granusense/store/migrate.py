"""Brings a store's tables up to this version's."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from sqlalchemy import Connection, func, inspect, select

from granusense.store.migrations import append_only
from granusense.store.schema import metadata

_LOCK = int.from_bytes(b"gs-table")


def migrate(transaction: Callable[[str], AbstractContextManager[Connection]]) -> None:
    with transaction("BEGIN IMMEDIATE") as connection:
        if connection.dialect.name == "postgresql":  # a command and the service may start together
            connection.execute(select(func.pg_advisory_xact_lock(_LOCK)))
        had_trail = inspect(connection).has_table("audit")
        metadata.create_all(connection)
        if not had_trail:
            for statement in append_only.statements(connection.dialect.name):
                connection.exec_driver_sql(statement)
