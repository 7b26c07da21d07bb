"""Which of a table's columns say when its rows were measured."""

import re
from collections.abc import Iterable

import numpy as np

from granusense.errors import UserError
from granusense.files.options import TimeColumns
from granusense.files.table import Table, column_key

# Most specific first.
USUAL = ("TimeString", "t_stamp", "timestamp", "time stamp", "datetime", "date time", "date/time", "time")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
_DATE_AND_TIME = re.compile(r"\w+[-./ ]\w+.*[ T]\d\d?:\d\d")
_NUMBERED_STAMP = re.compile(r"(.*\W)?(t|time) ?stamp\W*\d*\W*")


def time_columns(table: Table, named: TimeColumns | None = None) -> list[str]:
    """One column, or a date and a time of day; none if there is no time."""
    if named:
        return [named] if isinstance(named, str) else named
    usual = table.first_of(USUAL)
    if usual and "date" in table and _TIME_OF_DAY.match(table.first_text(usual)):
        return ["date", usual]
    return [usual] if usual else []


def refuse_separate_times(table: Table, tags: Iterable[str], assumed: Iterable[str] = ()) -> None:
    """Some exports give each tag its own time column, so that a row is not one moment."""
    wanted, clocks, nearest = set(map(column_key, tags)), [*assumed], None
    for column in table.columns:
        if column_key(column) in wanted:
            clocks += [nearest] if nearest and nearest not in clocks else []
        elif _NUMBERED_STAMP.fullmatch(column_key(column)) or _DATE_AND_TIME.match(table.first_text(column)):
            nearest = column
    for other in clocks[1:]:
        if not np.array_equal(table.text(clocks[0]), table.text(other)):
            raise UserError(
                f'{table.path}: "{clocks[0]}" and "{other}" hold different times; if each tag has its own, '
                "export a file for each tag, and otherwise remove the column that is not the readings' time"
            )
