"""Brings a store's tables up to this version's."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from sqlalchemy import Connection, inspect

from granusense.store.migrations import append_only
from granusense.store.schema import metadata


def migrate(transaction: Callable[[str], AbstractContextManager[Connection]]) -> None:
    with transaction("BEGIN IMMEDIATE") as connection:
        had_trail = inspect(connection).has_table("audit")
        metadata.create_all(connection)
        if not had_trail:
            for statement in append_only.statements(connection.dialect.name):
                connection.exec_driver_sql(statement)
