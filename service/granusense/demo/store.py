"""What the demo does with its store before it starts. An earlier run may have left one."""

import re
import secrets

from sqlalchemy import Connection

from granusense.store import passwords, users
from granusense.store.batches import batch_page

USER = "demo"


def renew_login(connection: Connection) -> str:
    """Returns the engineer's password. An earlier run's, and its sessions, stop working."""
    password = "-".join(secrets.token_hex(2) for _ in range(4))
    if users.find(connection, USER):
        users.set_password(connection, USER, USER, passwords.hashed(password), "the demo started again")
    else:
        users.add(connection, USER, USER, users.Role.ENGINEER, passwords.hashed(password), "the demo started")
    return password


def next_batch_number(connection: Connection, line: str) -> int:
    latest, _ = batch_page(connection, line, None, 1)
    number = re.search(r"\d+$", latest[0]["batch"]) if latest else None
    return int(number[0]) + 1 if number else 1
