from contextlib import closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext

from granusense.store import units
from granusense.store.database import Database
from granusense.store.migrate import MIGRATIONS, NewerStoreError
from granusense.store.schema import metadata


def test_the_migrations_arrive_at_the_schema(database):
    with database.reading() as store:
        assert compare_metadata(MigrationContext.configure(store), metadata) == []


def test_a_store_from_a_later_version_is_left_alone(database, store_url):
    with database.writing() as store:
        store.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with closing(Database(store_url)) as later, pytest.raises(NewerStoreError), later.reading():
        pass


def test_a_store_of_revision_0004_keeps_every_row(store_url):
    def contents(store):
        return {table.name: store.execute(table.select()).all() for table in tables}

    tables = [table for table in metadata.sorted_tables if table.name != "line_units"]
    with closing(Database(store_url)) as database:
        with database.engine.connect() as store:
            config = Config(attributes={"connection": store})
            config.set_main_option("script_location", str(MIGRATIONS))
            command.upgrade(config, "0004")
            for table in tables:
                store.execute(table.insert(), {column.name: column.type.python_type(1) for column in table.c})
            store.commit()
            before = contents(store)
            assert units.read(store, "1") == []  # as `check` reads it
        with database.writing() as store:
            assert contents(store) == before
            units.write(store, "1", known := units.published(store, "1", ["1"]))
            assert units.read(store, "1") == known == [("output", "1", "", "1")]
            assert compare_metadata(MigrationContext.configure(store), metadata) == []
