"""What a file's clock showed, as seconds since 1970."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from granusense.chemometrics.arrays import Array, Index, Mask
from granusense.errors import UserError
from granusense.files.options import FileOptions

Place = Callable[[int], str]

_EXCEL_DAY_OF_1970 = 25569
_EXCEL_DAY_OF_2200 = 109575


@dataclass(frozen=True)
class Times:
    seconds: Array  # POSIX, less the clock offset; NaN where there is no time
    zoned: bool  # False if no zone was named, so that the clock was read as UTC


def to_seconds(stamps: Sequence[datetime], options: FileOptions, place: Place) -> Times:
    clock = np.array([stamp.replace(tzinfo=UTC).timestamp() for stamp in stamps])
    offsets = [stamp.utcoffset() for stamp in stamps]
    ahead = np.array([np.nan if offset is None else offset.total_seconds() for offset in offsets])
    return from_clock(clock, ahead, options, place)


def from_excel_days(days: Array, options: FileOptions, place: Place) -> Times:
    if (wrong := (days < _EXCEL_DAY_OF_1970) | (days > _EXCEL_DAY_OF_2200)).any():
        row = int(wrong.argmax())
        raise UserError(f"{place(row)}: day {days[row]:g} is not between 1970 and 2200; correct the time")
    return from_clock(excel_clock(days), np.full(len(days), np.nan), options, place)


def excel_clock(days: Array) -> Array:
    # A fraction of a day is never exact, and spreadsheets keep milliseconds.
    return np.round((days - _EXCEL_DAY_OF_1970) * 86_400_000) / 1000


def from_clock(clock: Array, ahead: Array, options: FileOptions, place: Place) -> Times:
    """`clock` is each reading taken as UTC; `ahead` is its zone's lead on UTC, or NaN if it names none."""
    seconds, named = clock - ahead, ~np.isnan(ahead)
    local = np.flatnonzero(~named & ~np.isnan(clock))
    if options.time_zone:
        seconds[local] = _from_local(clock[local], options, lambda row: place(int(local[row])))
    elif len(local) and named.any():
        raise UserError(
            f"{place(int(local[0]))}: {_show(clock[local[0]])} names no time zone, while other times do; "
            'set time_zone, such as "Europe/Berlin"'
        )
    else:
        seconds[local] = clock[local]
    return Times(seconds - options.clock_offset, bool(options.time_zone or named.any()))


def _from_local(clock: Array, options: FileOptions, place: Place) -> Array:
    import pandas as pd  # the service does without it

    whole = np.floor(clock)
    readings = pd.DatetimeIndex(whole.astype(np.int64).astype("datetime64[s]"))
    one, other = (
        readings.tz_localize(options.time_zone, ambiguous=np.full(len(clock), summer), nonexistent="NaT")
        .tz_convert(None)
        .to_numpy("datetime64[s]")
        for summer in (True, False)
    )
    if (skipped := np.isnat(one)).any():
        row = int(skipped.argmax())
        raise UserError(
            f"{place(row)}: {_show(clock[row])} does not exist in {options.time_zone}, where clocks went "
            'forward; correct it, or set time_zone to a zone without summer time, such as "UTC"'
        )
    first, second = np.minimum(one, other), np.maximum(one, other)
    chosen = np.where(_second_pass(clock, first != second, options, place), second, first)
    return np.asarray(chosen.astype(np.int64) + (clock - whole))


def _second_pass(clock: Array, repeated: Mask, options: FileOptions, place: Place) -> Mask:
    """Which readings were taken after the clocks went back."""
    second = np.full(len(clock), options.repeated_hour == "second")
    if not repeated.any() or options.repeated_hour in ("first", "second"):
        return second

    def refusal(rows: Index, fix: str) -> UserError:
        when = f"{_show(clock[rows[0]])} happened twice in {options.time_zone}, where clocks went back"
        return UserError(f"{place(int(rows[0]))}: {when}{fix}")

    rows = np.flatnonzero(repeated)
    if options.repeated_hour is None:
        raise refusal(rows, '; set repeated_hour = "first", "second" or "in-order"')
    newest_first = np.sign(np.diff(clock)).sum() < 0
    for run in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1):
        ordered = run[::-1] if newest_first else run
        steps_back = np.flatnonzero(np.diff(clock[ordered]) < 0)
        if len(steps_back) != 1:
            raise refusal(
                run,
                ', and the order of the rows does not show which is meant; set repeated_hour = "first" or '
                '"second", or export the times in UTC',
            )
        second[ordered[steps_back[0] + 1 :]] = True
    return second


def _show(clock: float) -> str:
    return f"{datetime.fromtimestamp(clock, UTC):%Y-%m-%d %H:%M:%S}"
