"""Historian exports, long or wide, as each tag's readings."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from granusense.chemometrics.arrays import Array, Mask
from granusense.errors import UserError
from granusense.files.codes import code
from granusense.files.options import HistorianOptions
from granusense.files.quality import Quality, is_quality_header
from granusense.files.readings import Readings
from granusense.files.table import Table, Texts, column_key
from granusense.files.tag_names import tag_key
from granusense.files.time_columns import refuse_separate_times, time_columns
from granusense.files.times import Times, from_excel_days
from granusense.model.inputs import HUGE

# The headers that historians use, most specific first.
NAME_COLUMNS = ("VarName", "tag", "tag name", "tagname", "tag path", "tagpath", "path", "variable", "name")
VALUE_COLUMNS = ("VarValue", "value")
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
# A wide export was sampled on a grid if this share of its steps are equal, or of a usual column is filled.
GRID_SHARE = 0.9


@dataclass(frozen=True)
class Export:
    tags: dict[str, Readings]  # those asked for that the file has
    times: Times  # of every reading of any tag
    stops: Array  # when the historian said that it stopped logging
    logged: frozenset[str] = frozenset()  # all tags of a long export, which leaves out those that are quiet
    notes: tuple[str, ...] = ()


def is_long(table: Table, options: HistorianOptions) -> bool:
    return all(
        (table.first_of(NAME_COLUMNS), table.first_of(VALUE_COLUMNS), time_columns(table, options.time))
    )


def tags_in(table: Table, options: HistorianOptions) -> list[str]:
    return table.distinct(table.first_of(NAME_COLUMNS))[0] if is_long(table, options) else table.columns


def read_export(
    table: Table, options: HistorianOptions, is_text: Mapping[str, bool], quality: Quality
) -> Export:
    """The tags are given by their whole names."""
    return (_read_long if is_long(table, options) else _read_wide)(table, options, is_text, quality)


def _read_long(
    table: Table, options: HistorianOptions, is_text: Mapping[str, bool], quality: Quality
) -> Export:
    name_column, value_column = table.first_of(NAME_COLUMNS), table.first_of(VALUE_COLUMNS)
    table = table.take(table.text(name_column) != "$RT_COUNT$")
    names, which = table.distinct(name_column)
    keys = np.array([tag_key(name) for name in names], dtype=str)
    is_marker = np.strings.startswith(keys, "$rt ")
    times, marks = _times(table, options), is_marker[which]
    # What is logged in the second of a start belongs to the new run.
    starts = np.nextafter(np.floor(times.seconds), -np.inf)
    stops = np.where((keys == tag_key("$RT_ON$"))[which], starts, times.seconds)[marks]

    table, which, seconds = table.take(~marks), which[~marks], times.seconds[~marks]
    codes = quality.columns(table, [value_column], "long").get(value_column)
    good = {text: quality.good(table, codes, measured=not text) for text in set(is_text.values())}
    # Only the measurements say what the decimal mark is: batch 2027.01 does not.
    measured = np.isin(keys, [tag_key(name) for name, text in is_text.items() if not text])[which]
    numbers = np.full(len(table), np.nan)
    numbers[measured] = table.take(measured).judged_by([value_column, "Time_ms"]).numbers(value_column)
    tags = {}
    for name, text in is_text.items():
        if (rows := (keys == tag_key(name))[which]).any():
            values = table.take(rows).text(value_column) if text else numbers[rows]
            tags[name] = _readings(seconds[rows], values, good[text][rows])
    return Export(tags, Times(seconds, times.zoned), stops, frozenset(keys[~is_marker].tolist()))


def _read_wide(
    table: Table, options: HistorianOptions, is_text: Mapping[str, bool], quality: Quality
) -> Export:
    headers = {tag_key(column): column for column in table.columns}
    columns = {name: headers[tag_key(name)] for name in is_text if tag_key(name) in headers}
    times, clock = _times(table, options), time_columns(table, options.time)
    refuse_separate_times(table, columns.values(), () if options.time or len(clock) > 1 else clock)
    table = table.judged_by(column for name, column in columns.items() if not is_text[name])
    qualities = quality.columns(table, list(columns.values()), "wide")
    empty = options.empty or ("missing" if _on_a_grid(table, times.seconds, clock) else "unchanged")
    tags = {}
    for name, column in columns.items():
        good = quality.good(table, qualities.get(column), measured=not is_text[name])
        rows = table.filled(column) | (empty == "missing")
        if column in qualities:
            rows |= ~good & table.filled(qualities[column])
        values = table.text(column) if is_text[name] else table.numbers(column)
        tags[name] = _readings(times.seconds[rows], values[rows], good[rows])
    other = "unchanged" if empty == "missing" else "missing"
    note = f'empty cells are taken to mean "{empty}"; if that is wrong, set tags.empty = "{other}"'
    assumed = not options.empty and not all(table.filled(column).all() for column in columns.values())
    return Export(tags, times, np.empty(0), notes=(note,) if assumed else ())


def _on_a_grid(table: Table, times: Array, clock: list[str]) -> bool:
    steps = np.abs(np.diff(times))
    if not len(steps) or np.isclose(steps, np.median(steps), rtol=0.1).mean() > GRID_SHARE:
        return True
    timing = set(map(column_key, clock))
    tags = [name for name in table.columns if column_key(name) not in timing and not is_quality_header(name)]
    return bool(np.median([table.filled(name).mean() for name in tags] or 1) > GRID_SHARE)


def _readings(times: Array, values: Array | Texts, good: Mask) -> Readings:
    if values.dtype.kind == "f":
        return Readings(times, values, good & (np.abs(values) < HUGE))
    words, which = np.unique(values.astype(str), return_inverse=True)
    codes = np.array([code(word) for word in words.tolist()], dtype=str)
    return Readings(times, codes[which], good & ~np.isin(np.strings.lower(codes), NO_VALUE)[which])


def _times(table: Table, options: HistorianOptions) -> Times:
    if not (columns := time_columns(table, options.time)):
        raise UserError(f'{table.path}: no column is headed like a time; name it, as in time = "Logged"')
    times = None
    if "Time_ms" in table and not options.time:
        # WinCC's serial day has the milliseconds and no ambiguous date, unless a spreadsheet has rounded it.
        days = table.numbers("Time_ms") / 1e6
        if len(np.unique(days)) >= len(table.distinct(columns[-1])[0]):
            times = from_excel_days(days, options, table.place)
    times = times or table.times(columns)
    if (missing := np.isnan(times.seconds)).any():
        fix = "if it is a row of units, remove it" if missing[0] else "correct or remove it"
        raise UserError(f"{table.place(int(missing.argmax()))}: the reading has no time; {fix}")
    return Times(times.seconds.round(3), times.zoned)
