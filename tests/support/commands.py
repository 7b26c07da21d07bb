"""The `granusense` command, run in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

import pandas as pd

from granusense.cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with patch("sys.argv", ["granusense", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            return Result(stop.code, out.getvalue(), err.getvalue())


def succeed(*arguments):
    result = run(*arguments)
    assert result.code == 0, result.err
    return result.out


def refusal(*arguments):
    """The message of a command that must refuse."""
    result = run(*arguments)
    assert (result.code, result.out) == (2, "")
    return result.err


def toml(value):
    """Any nested value, as inline TOML. Keys set to None are left out."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(k)} = {toml(v)}" for k, v in value.items() if v is not None) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, default=str, ensure_ascii=False)


def write_toml(path, content):
    lines = (f"{key} = {toml(value)}\n" for key, value in content.items() if value is not None)
    path.write_text("".join(lines), encoding="utf-8")
    return path


def calibrate(folder, recipe):
    """The figures of a recipe given as a dict."""
    path = write_toml(folder / f"{recipe['name']}.toml", recipe)
    return json.loads(succeed("calibrate", path, "--out", folder, "--json"))


def predict(model, *files):
    return pd.read_csv(io.StringIO(succeed("predict", model, *files)))
