"""Which columns name the batch, the phase, the time and the test rows."""

import re
from dataclasses import dataclass

from granusense.calibration.starter import headers
from granusense.errors import UserError
from granusense.files.options import TimeColumns
from granusense.files.table import Table, column_key
from granusense.files.time_columns import time_columns
from granusense.files.traces import holds_plain_numbers


@dataclass(frozen=True)
class Layout:
    batch: str | None
    phase: str | None
    time: TimeColumns | None
    time_unit: str | None  # of a time that is a plain number
    test: dict[str, list[str]]

    @property
    def columns(self) -> list[str]:
        times = self.time if isinstance(self.time, list) else [self.time]
        return [column for column in (self.batch, self.phase, *times, *self.test) if column]


def find_layout(table: Table, whole_batches: bool, doubts: list[str]) -> Layout:
    time, unit = _dates(table, doubts), None
    if whole_batches and not time and (time := _one(table, headers.ELAPSED, "time", doubts)):
        unit = headers.words(time).split()[-1]
    batch = _one(table, headers.BATCH, "batch", doubts)
    if not batch:
        doubts.append("no batch column was found; set data.batch if there is one, or errors look too small")
    return Layout(batch, _one(table, headers.PHASE, "phase", doubts), time, unit, _test(table, doubts))


def as_written(table: Table, name: str) -> str:
    """The header of the column that the name stands for."""
    table.filled(name)  # refuses a column that is not there
    return next((column for column in table.columns if column_key(column) == column_key(name)), name)


def _one(table: Table, pattern: re.Pattern[str], role: str, doubts: list[str]) -> str | None:
    found = [c for c in table.columns if pattern.fullmatch(headers.words(c)) and table.filled(c).any()]
    found.sort(key=lambda column: role not in headers.words(column))
    if len(found) > 1:
        doubts.append(f'"{found[0]}" is taken as the {role}, but "{found[1]}" could be it')
    return found[0] if found else None


def _dates(table: Table, doubts: list[str]) -> TimeColumns | None:
    names = [as_written(table, name) for name in time_columns(table)]
    time = names[0] if len(names) == 1 else names
    if not time or holds_plain_numbers(table, time):
        return None
    try:
        table.times(time)
    except UserError as error:
        doubts.append(f"data.time is not set, so rows count in the file's order: {error}")
        return None
    return time


def _test(table: Table, doubts: list[str]) -> dict[str, list[str]]:
    if not (column := _one(table, headers.SET, "set", doubts)):
        return {}
    values = table.distinct(column)[0]
    tests = [value for value in values if headers.TEST.fullmatch(value)]
    if len(tests) == len(values):
        doubts.append(f'"{column}" calls every row a test row; they all calibrate')
        return {}
    if others := [v for v in values if v not in tests and not headers.CALIBRATION.fullmatch(v)]:
        doubts.append(f'rows whose "{column}" is "{others[0]}" calibrate; to test on them, set data.test')
    return {column: tests} if tests else {}
