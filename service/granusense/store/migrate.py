"""Brings a store's tables up to this version's."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from sqlalchemy import Connection

from granusense.store.schema import metadata


def migrate(transaction: Callable[[str], AbstractContextManager[Connection]]) -> None:
    with transaction("BEGIN IMMEDIATE") as connection:
        metadata.create_all(connection)
