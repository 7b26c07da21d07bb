from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import exc

from granusense.store import audit
from granusense.store.database import Database


def write(database, count=5):
    with database.writing() as connection:
        for number in range(count):
            audit.append(connection, "ann", "lab.enter", f"S-{number}", new={"lod": number / 3}, reason="why")


def verify(database, kept=None):
    with database.reading() as connection:
        return audit.verify(connection, kept)


def tamper(database, statement):
    """As the database's owner can."""
    drops = ["audit_no_update", "audit_no_delete"] if database.is_sqlite else ["audit_append_only ON audit"]
    with database.writing() as connection:
        for trigger in drops:
            connection.exec_driver_sql(f"DROP TRIGGER {trigger}")
        connection.exec_driver_sql(statement)


def test_the_database_refuses_to_change_the_trail(database):
    write(database)
    own = "REPLACE INTO audit SELECT * FROM audit" if database.is_sqlite else "TRUNCATE audit"
    for statement in ("UPDATE audit SET who = 'bob'", "DELETE FROM audit WHERE id = 5", own):
        with pytest.raises(exc.IntegrityError, match="append-only"), database.writing() as connection:
            connection.exec_driver_sql(statement)
    assert verify(database)[::2] == (5, None)


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("UPDATE audit SET who = 'bob' WHERE id = 3", "row 3 was edited"),
        ("UPDATE audit SET time = time + 0.000001 WHERE id = 1", "row 1 was edited"),
        ("UPDATE audit SET reason = NULL WHERE id = 5", "row 5 was edited"),
        ("DELETE FROM audit WHERE id = 1", "row 1 is missing"),
        ("DELETE FROM audit WHERE id = 4", "row 4 is missing"),
        (
            "INSERT INTO audit VALUES (6, 1, 'a', 'b', 'c', NULL, NULL, NULL, 'f')",
            "row 6 was edited or inserted",
        ),
        (
            "INSERT INTO audit VALUES (0, 1, 'a', 'b', 'c', NULL, NULL, NULL, 'f')",
            "row 0 was edited or inserted",
        ),
    ],
)
def test_tampering_is_detected(database, statement, fault):
    write(database)
    tamper(database, statement)
    assert fault in verify(database).fault


def test_a_cut_tail_shows_only_against_a_kept_head(database):
    write(database, 3)
    early = verify(database).head
    write(database, 2)
    late = verify(database).head
    tamper(database, "DELETE FROM audit WHERE id > 4")
    write(database, 2)
    assert verify(database).fault is verify(database, early).fault is None
    assert "cut or rewritten" in verify(database, late).fault


def test_writers_on_many_connections_make_one_chain(database, store_url):
    def writer(_):
        with closing(Database(store_url)) as own:
            for _ in range(5):
                write(own, 2)

    write(database, 1)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(writer, range(4)))
    assert verify(database)[::2] == (41, None)


def test_any_text_and_value_can_be_stored(database):
    with database.writing() as connection:
        audit.append(connection, "a", "b", "\0\ud800é", old=0, new=[float("nan"), "\0"], reason="\0", time=5)
        row = audit.page(connection, 0, 1, subject="\0\ud800é")[0].as_json()
    assert (row["old"], row["new"], row["time"]) == (0, ["NaN", "\0"], "1970-01-01T00:00:05.000Z")
    assert verify(database).fault is None
