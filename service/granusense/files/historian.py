"""Historian exports, long or wide, as each tag's readings. Bad quality is missing data, never a value."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from granusense.chemometrics.arrays import Array, Mask
from granusense.errors import UserError
from granusense.files.options import HistorianOptions
from granusense.files.table import Table, column_key
from granusense.files.times import Times, from_excel_days
from granusense.model.inputs import HUGE

# The headers that historians use, most specific first.
NAME_COLUMNS = ("VarName", "tag", "tag name", "tagname", "tag path", "tagpath", "path", "variable", "name")
VALUE_COLUMNS = ("VarValue", "value")
TIME_COLUMNS = (
    "TimeString",
    "t_stamp",
    "timestamp",
    "time stamp",
    "datetime",
    "date time",
    "date/time",
    "time",
)
QUALITY_COLUMNS = ("Validity", "quality", "quality code", "status")
OPC_GOOD = ("192", "193", "194", "195", "good", "good_unspecified")
# What PI and others write in a cell in place of a value.
NO_VALUE = (
    "i/o timeout",
    "bad input",
    "no data",
    "bad",
    "shutdown",
    "comm fail",
    "intf shut",
    "pt created",
    "null",
)
# A wide column that is fuller than this was sampled on a grid, so an empty cell is a hole, not "unchanged".
GRID_SHARE = 0.9


@dataclass(frozen=True)
class Readings:
    times: Array
    values: NDArray[Any]  # numbers, or text
    good: Mask


@dataclass(frozen=True)
class Export:
    tags: dict[str, Readings]  # those asked for that the file has
    names: list[str]  # all that it has
    times: Times  # of every reading of any tag
    stops: Array  # when the historian said that it stopped logging


def is_long(table: Table) -> bool:
    return all(_column(table, names) for names in (NAME_COLUMNS, VALUE_COLUMNS, TIME_COLUMNS))


def read_export(
    table: Table, options: HistorianOptions, numeric: Iterable[str], text: Iterable[str]
) -> Export:
    wanted = dict.fromkeys(numeric, False) | dict.fromkeys(text, True)
    return (_read_long if is_long(table) else _read_wide)(table, options, wanted)


def time_column(table: Table, named: str | None) -> str:
    if found := named or _column(table, TIME_COLUMNS):
        return found
    raise UserError(f'{table.path}: no column is headed like a time; name it, as in time = "Logged"')


def _read_long(table: Table, options: HistorianOptions, wanted: dict[str, bool]) -> Export:
    name_column, value_column = _column(table, NAME_COLUMNS), _column(table, VALUE_COLUMNS)
    table = table.take(table.text(name_column) != "$RT_COUNT$")
    names, which = _distinct(table.text(name_column))
    times = _times(table, options)
    stopped = np.strings.startswith(names, "$RT_")[which]
    good = _good(table, _column(table, QUALITY_COLUMNS), options, counted=~stopped)
    tags = {}
    for name, is_text in wanted.items():
        if (found := _find(name, names.tolist(), table)) is not None:
            rows = which == found
            tags[name] = _readings(table, value_column, rows, is_text, times, good)
    logged = Times(times.seconds[~stopped], times.zoned)
    return Export(tags, names.tolist(), logged, times.seconds[stopped])


def _read_wide(table: Table, options: HistorianOptions, wanted: dict[str, bool]) -> Export:
    times, tags = _times(table, options), {}
    for name, is_text in wanted.items():
        if (found := _find(name, table.columns, table)) is None:
            continue
        column = table.columns[found]
        own_quality = [f"{column}{joint}{word}" for word in QUALITY_COLUMNS for joint in " ./"]
        quality = _column(table, own_quality) or _column(table, QUALITY_COLUMNS[:-1])
        filled = table.text(column) != ""
        rows = filled | (filled.mean() > GRID_SHARE)
        good = _good(table, quality, options, counted=filled)
        if quality:
            rows |= ~good & (table.text(quality) != "")
        tags[name] = _readings(table, column, rows, is_text, times, good)
    return Export(tags, table.columns, times, np.empty(0))


def _readings(table: Table, column: str, rows: Mask, is_text: bool, times: Times, good: Mask) -> Readings:
    if is_text:
        words = table.take(rows).text(column) if rows.any() else np.array([], dtype=str)
        return Readings(times.seconds[rows], words, good[rows] & ~np.isin(np.strings.lower(words), NO_VALUE))
    values = table.numbers(column)[rows]
    return Readings(times.seconds[rows], values, good[rows] & (np.abs(values) < HUGE))


def _times(table: Table, options: HistorianOptions) -> Times:
    column = time_column(table, options.time)
    times = None
    if "Time_ms" in table and not options.time:
        # WinCC's serial day has the milliseconds and no ambiguous date, unless a spreadsheet has rounded it.
        days = table.numbers("Time_ms") / 1e6
        if len(np.unique(days)) >= len(_distinct(table.text(column))[0]):
            times = from_excel_days(days, options, table.place)
    times = times or table.times(column)
    if (missing := np.isnan(times.seconds)).any():
        raise UserError(
            f"{table.place(int(missing.argmax()))}: the reading has no time; correct or remove it"
        )
    return Times(times.seconds.round(3), times.zoned)


def _good(table: Table, column: str, options: HistorianOptions, counted: Mask) -> Mask:
    if not column:
        return np.ones(len(table), dtype=bool)
    usual = ("1",) if column == "Validity" else OPC_GOOD
    qualities, which = _distinct(table.text(column))
    good: Mask = np.isin(np.strings.lower(qualities), [q.lower() for q in options.good_quality or usual])[
        which
    ]
    if counted.any() and not good[counted].any():
        raise UserError(
            f"{table.path}: no reading has a good {column}, only {', '.join(qualities[:5])}; "
            "if one of those means good, list it in `good_quality`"
        )
    return good


def _find(name: str, names: list[str], table: Table) -> int | None:
    """By its whole name, or by the last part of a tag path."""
    folded = [_fold(other) for other in names]
    found = [index for index, other in enumerate(folded) if other == _fold(name)] or [
        index for index, other in enumerate(folded) if other.endswith(f"/{_fold(name)}")
    ]
    if len(found) > 1:
        both = " or ".join(f'"{names[index]}"' for index in found[:2])
        raise UserError(f'{table.path}: "{name}" could be {both}; give the whole name in `names`')
    return found[0] if found else None


def _fold(name: str) -> str:
    return column_key(name).replace("\\", "/")


def _column(table: Table, names: Iterable[str]) -> str:
    return next((name for name in names if name in table), "")


def _distinct(cells: NDArray[np.str_]) -> tuple[NDArray[np.str_], NDArray[np.intp]]:
    """The distinct texts, and which of them each cell is. Hashing keeps this linear."""
    which, texts = pd.factorize(cells)
    return np.asarray(texts, dtype=str), which
