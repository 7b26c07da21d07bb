"""Spectra from any mix of instrument files and tables, as one list."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from granusense.chemometrics.arrays import Array
from granusense.errors import UserError
from granusense.files.instruments import is_instrument_file, read_scans
from granusense.files.options import SpectraOptions
from granusense.files.progress import track
from granusense.files.spectral_table import already_averaged, row_spectra
from granusense.files.table import TABLE_SUFFIXES, Table, column_key, read_tables
from granusense.files.time_columns import read_times, time_columns
from granusense.files.times import Times, to_seconds
from granusense.model.spectrum import Spectrum

BATCH_COLUMNS = ("batch", "batch id", "batchid", "batch no", "batch number", "lot", "charge")


@dataclass(frozen=True)
class Measured:
    source: str
    spectrum: Spectrum
    time: float  # NaN where the file does not say
    zoned: bool
    is_file: bool = True  # the source is a file's name, not an id from a table
    batch: str | None = None
    averaged: int = 1


def is_data_file(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES or is_instrument_file(path)


def read_spectra(
    paths: Sequence[Path], options: SpectraOptions, timed: bool, batch_header: str | None = None
) -> list[Measured]:
    """Times are worked out only if `timed`, so that an ambiguous one matters only where it is used."""
    files = dict.fromkeys(filter(is_instrument_file, paths))
    tables = [path for path in paths if path not in files]
    scans = [scan for path in track(list(files), "Reading spectra") for scan in read_scans(path)]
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
    for table in read_tables(tables, options):
        batch = options.batch or table.first_of(filter(None, (batch_header, *BATCH_COLUMNS)))
        measured += _rows(table.with_labels(batch, options.match, "source"), options, timed, batch)
    return measured


def _rows(table: Table, options: SpectraOptions, timed: bool, batch: str) -> Iterator[Measured]:
    spectra, averaged = row_spectra(table, options.unit, options.signal), already_averaged(table)
    columns = time_columns(table, options.time)
    times = read_times(table, columns) if timed and columns else Times(np.full(len(table), np.nan), True)
    named_by = table.first_of(filter(None, (options.match, "source")))
    if options.match and not named_by:
        raise UserError(f'{table.path}: there is no column "{options.match}" to match the spectra by; add it')
    names = table.text(named_by).tolist() if named_by else [table.place(row) for row in range(len(table))]
    batches = table.text(batch).tolist() if batch else [None] * len(table)
    is_file = column_key(named_by) == "source"
    for name, spectrum, time, own in zip(names, spectra, times.seconds.tolist(), batches, strict=True):
        yield Measured(name, spectrum, time, times.zoned, is_file, own, averaged)
