"""Spectra from any mix of instrument files and tables, as one list."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from granusense.chemometrics.arrays import Array
from granusense.errors import UserError
from granusense.files.historian import TIME_COLUMNS
from granusense.files.instruments import is_instrument_file, read_scans
from granusense.files.options import SpectraOptions
from granusense.files.progress import track
from granusense.files.table import TABLE_SUFFIXES, Table, read_table
from granusense.files.times import to_seconds
from granusense.model.spectrum import Axis, AxisUnit, Spectrum


@dataclass(frozen=True)
class Measured:
    source: str
    spectrum: Spectrum
    time: float  # NaN where the file does not say
    zoned: bool


def is_data_file(path: Path) -> bool:
    return is_instrument_file(path) or path.suffix.lower() in TABLE_SUFFIXES


def table_spectra(table: Table, unit: AxisUnit, signal: str | None) -> Spectrum:
    points, values = table.spectra
    try:
        return Spectrum(values, Axis(points, unit), signal)
    except UserError as error:
        raise UserError(f"{table.path}: in the spectral columns' headers, {error}") from error


def read_spectra(paths: Sequence[Path], options: SpectraOptions, timed: bool) -> list[Measured]:
    """Times are worked out only if `timed`, so that an ambiguous one matters only where it is used."""
    tables = [path for path in paths if not is_instrument_file(path)]
    files = [path for path in paths if is_instrument_file(path)]
    scans = [scan for path in track(files, "Reading spectra") for scan in read_scans(path)]
    seconds: Array = np.full(len(scans), np.nan)
    dated = [index for index, scan in enumerate(scans) if scan.time and timed]
    zoned = True
    if dated:
        stamps = [scan.time for scan in scans if scan.time]
        times = to_seconds(stamps, options, lambda number: scans[dated[number]].source)
        seconds[dated], zoned = times.seconds, times.zoned
    measured = [
        Measured(scan.source, scan.spectrum(options.unit, options.signal), time, zoned)
        for scan, time in zip(scans, seconds.tolist(), strict=True)
    ]
    return measured + [row for path in tables for row in _rows(read_table(path, options), options, timed)]


def _rows(table: Table, options: SpectraOptions, timed: bool) -> Iterator[Measured]:
    spectra = table_spectra(table, options.unit, options.signal)
    column = options.time or next((name for name in TIME_COLUMNS if name in table), None)
    times = table.times(column) if timed and column else None
    named_by = next((name for name in (options.match, "source") if name and name in table), None)
    names = table.text(named_by).tolist() if named_by else [table.place(row) for row in range(len(table))]
    for row, (name, values) in enumerate(zip(names, spectra.values, strict=True)):
        spectrum = Spectrum(values, spectra.axis, spectra.signal)
        yield Measured(
            name, spectrum, times.seconds[row] if times else np.nan, times.zoned if times else True
        )
