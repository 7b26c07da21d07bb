"""The `user`, `token` and `audit` commands."""

import csv
import io
import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.commands import refusal, run, succeed, write_toml
from tests.support.service import PASSWORD


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{PASSWORD}\n" * 5))
    return write_toml(tmp_path / "service.toml", {})


def test_every_change_is_audited_without_its_secret(config, store_url):
    write_toml(config, {"store": store_url})
    succeed("user", "add", config, "ann", "--role", "operator")
    succeed("user", "role", config, "ann", "engineer", "--reason", "=promoted")
    succeed("user", "password", config, "ann")
    succeed("user", "disable", config, "ann")
    assert "ann,engineer,disabled" in succeed("user", "list", config)
    succeed("user", "enable", config, "ann")
    token = succeed("token", "create", config, "mes").strip()
    succeed("token", "revoke", config, "mes")
    assert "mes,viewer," in succeed("token", "list", config)

    exported = succeed("audit", "export", config, "--format", "jsonl")
    rows = [json.loads(line) for line in exported.splitlines()]
    assert " ".join(row["action"] for row in rows) == (
        "user.add user.role user.password user.disable user.enable token.create token.revoke"
    )
    assert all(row["who"].startswith("os:") for row in rows)
    assert not any(secret in exported for secret in (token, PASSWORD, "argon2"))
    assert "'=promoted" in succeed("audit", "export", config)
    assert succeed("audit", "verify", config, "--head", rows[2]["hash"]).strip() == rows[-1]["hash"]


def test_a_carriage_return_starts_no_row_in_the_export(config):
    succeed("user", "add", config, "ann", "--reason", "new\r=1+1")
    header, row = csv.reader(io.StringIO(succeed("audit", "export", config), newline=""))
    assert row[header.index("reason")] == "new\n=1+1"


def test_mistakes(config, monkeypatch):
    assert "no store yet" in refusal("audit", "verify", config)
    succeed("user", "add", config, "ann")
    assert "already a user" in refusal("user", "add", config, "ann")
    assert "cannot be a name" in refusal("user", "add", config, "token:mes")
    assert "no user 'bob'" in refusal("user", "disable", config, "bob")
    assert "no token" in refusal("token", "revoke", config, "mes")
    assert run("user", "role", config, "ann", "admin").code == 2
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    assert "12 to 1024 characters" in refusal("user", "add", config, "bob")


def test_verify_fails_on_an_edited_row(config):
    token = succeed("token", "create", config, "mes").strip()
    with closing(sqlite3.connect(config.with_name("history.db"))) as store:
        assert token not in "".join(store.iterdump())
        store.executescript("DROP TRIGGER audit_no_update; UPDATE audit SET time = 'then', new = '{'")
    result = run("audit", "verify", config)
    assert (result.code, "row 1 was edited" in result.out) == (1, True)
    assert "then" in succeed("audit", "export", config)
