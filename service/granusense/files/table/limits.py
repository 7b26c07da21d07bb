"""How large a table may be."""

from pathlib import Path

from granusense.errors import UserError

MAX_BYTES = 2 << 30
MAX_COLUMNS = 50_000
MAX_ROWS = 50_000_000
MAX_CELLS = 250_000_000
MAX_SHEET_CELLS = 50_000_000  # each becomes a Python object
MAX_COLUMN_CHARACTERS = 1 << 30  # as text, every cell takes the room of the longest


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{path}: a table may hold at most {MAX_BYTES >> 20:,} MiB, unpacked; split it")


def check_shape(path: Path, rows: int, columns: int, max_cells: int = MAX_CELLS) -> None:
    for count, limit, what in (
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (rows * columns, max_cells, "cells"),
    ):
        if count > limit:
            raise UserError(f"{path}: the table spans {count:,} {what}, and the limit is {limit:,}; split it")
