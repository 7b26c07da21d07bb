"""A table of measurements, whose columns are interpreted when they are asked for."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from granusense.chemometrics.arrays import Array, Index, Mask
from granusense.errors import UserError
from granusense.files.options import FileOptions, TimeColumns
from granusense.files.progress import track
from granusense.files.settings import suggestion
from granusense.files.table import limits
from granusense.files.table.dates import parse_dates
from granusense.files.table.grid import Column, Grid, distinct, matches
from granusense.files.table.header import HEAD_ROWS
from granusense.files.table.numerals import are_numerals, marks_shown, parse_numbers
from granusense.files.times import Place, Times, from_clock

Texts = NDArray[np.str_]
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average", "summe", "gesamt", "mittelwert"}
_UNIT = re.compile(
    r"\[\D*]|%\D*|°\D*|deg ?[CF]|[mk]?(?:bar|Pa|g|W)|[µunm]m|rpm|min|\w+³?/(?:s|min|h|kg|m[3³])"
)
_MEASURED = re.compile(r"[-+]?\d(?!/[a-z])")


class NoRowsError(UserError):
    """The file is only a header."""


def column_key(name: str) -> str:
    """The same for all spellings of a header."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    options: FileOptions
    _grid: Grid  # the whole file, which settles the decimal mark whichever rows are taken
    _named: dict[str, Column]  # by header
    _spectral: dict[str, Column]
    _lines: Index

    @classmethod
    def from_grid(cls, path: Path, grid: Grid, options: FileOptions) -> "Table":
        """Without its empty rows and nameless empty columns."""
        headers = [header.strip() for header in grid.headers]
        strings = pa.array(headers, pa.string())
        are_points = are_numerals(strings) & matches(strings, r"\d.*")
        named: dict[str, Column] = {}
        spectral: dict[str, Column] = {}
        keys = set()
        empty = np.ones(len(grid.lines), dtype=bool)
        for index, (header, column) in enumerate(zip(headers, grid.columns, strict=True)):
            if header or column.filled().any():
                name = header or f"column {index + 1}"
                if column_key(name) in keys:
                    raise UserError(f'{path}: the column "{name}" appears twice; rename or remove one')
                keys.add(column_key(name))
                (spectral if are_points[index] else named)[name] = column
                if empty.any():
                    empty[empty] = ~column.take(empty).filled()
        if empty.all():
            raise NoRowsError(f"{path}: there are no rows under the header")
        table = cls(path, options, grid, named, spectral, grid.lines)
        table = table.take(~empty) if empty.any() else table
        table._refuse_summary_row()
        table._refuse_units_row()
        return table

    def _refuse_summary_row(self) -> None:
        """A sum or mean under the data would pass for one more sample."""
        for column in list(self._named.values())[:1]:
            label = (column.written[-1].as_py() or "").strip()
            if column_key(label).rstrip(":") in _SUMMARIES:
                raise UserError(
                    f'{self.place(len(self) - 1)}: "{label}" is not a measurement; remove the row'
                )

    def _refuse_units_row(self) -> None:
        if len(self) < 2:
            return
        tops = [column.head(2).text().to_pylist() for column in self._named.values()]
        units = [first for first, second in tops if _UNIT.fullmatch(first) and _MEASURED.match(second)]
        if units and not any(_MEASURED.match(first) for first, _ in tops):
            raise UserError(f'{self.place(0)}: this is a row of units, such as "{units[0]}"; remove it')

    @property
    def columns(self) -> list[str]:
        """The headers that are not spectral points."""
        return list(self._named)

    @property
    def has_spectra(self) -> bool:
        return len(self._spectral) > 1

    def __len__(self) -> int:
        return len(self._lines)

    def __contains__(self, column: str) -> bool:
        return column_key(column) in self._by_key

    def first_of(self, columns: Iterable[str]) -> str:
        """The first that the table has; empty if it has none."""
        return next((column for column in columns if column in self), "")

    def place(self, row: int) -> str:
        return f"{self.path}, {self._grid.line_word} {self._lines[row]}"

    def take(self, rows: Mask) -> "Table":
        named, spectral = (
            {header: column.take(rows) for header, column in columns.items()}
            for columns in (self._named, self._spectral)
        )
        return replace(self, _named=named, _spectral=spectral, _lines=self._lines[rows])

    def judged_by(self, columns: Iterable[str]) -> "Table":
        """The same rows, with only these columns and the spectra to show the decimal mark."""
        telling = [*(self._find(name) for name in columns if name in self), *self._spectral.values()]
        return replace(self, _grid=replace(self._grid, columns=telling))

    def with_labels(self, *labels: str | None) -> "Table":
        """Labels say nothing about the decimal mark: batch 2027.01 is no fraction."""
        keys = {column_key(label) for label in labels if label}
        return self.judged_by(column for column in self.columns if column_key(column) not in keys)

    def filled(self, column: str) -> Mask:
        return self._find(column).filled()

    def first_text(self, column: str) -> str:
        """The first cell that is filled, if one near the top is."""
        return next(filter(None, self._find(column).head(HEAD_ROWS).text().to_pylist()), "")

    def distinct(self, column: str) -> tuple[list[str], Index]:
        """The different texts, and each row's index among them."""
        texts, rows = distinct(self._find(column).text())
        return texts.to_pylist(), rows

    def text(self, column: str) -> Texts:
        texts, rows = distinct(self._find(column).text())
        lengths = np.asarray(pc.utf8_length(texts))
        if int(lengths.max(initial=0)) * len(self) > limits.MAX_COLUMN_CHARACTERS:
            place = self.place(int(lengths[rows].argmax()))
            raise UserError(f"{place}: {column} has {lengths.max():,} characters; shorten it")
        return np.array(texts.to_pylist(), dtype=str)[rows]

    def numbers(self, column: str) -> Array:
        """NaN where a cell is empty or is not a number."""
        return self._numbers(self._find(column), column)

    def times(self, columns: TimeColumns) -> Times:
        names = [columns] if isinstance(columns, str) else columns
        cells, *later = (self._find(name).text() for name in names)
        for time_of_day in later:
            # A column of dates is often stored as their midnights.
            dates = pc.replace_substring_regex(cells, r"[ T]00:00(:00(\.0+)?)?$", "")
            cells = pc.utf8_trim_whitespace(pc.binary_join_element_wise(dates, time_of_day, " "))
        clock, ahead = parse_dates(cells, self.options.dates, self._cell(" and ".join(names)))
        return from_clock(clock, ahead, self.options, self.place)

    @cached_property
    def spectra(self) -> tuple[Array, Array]:
        """The axis points and the values of the columns whose headers are numbers."""
        if not self.has_spectra:
            raise UserError(f"{self.path}: there is no spectrum; head its columns with their axis values")
        headers = list(self._spectral)
        cells = pa.chunked_array([headers])
        # Headers often keep their points above values with decimal commas.
        decimal = None if len(marks_shown([cells])) == 1 else self.options.decimal
        points = parse_numbers(cells, decimal, self._file_mark, lambda _: f"{self.path}: a header")
        order = np.arange(len(points)) if (np.diff(points) < 0).all() else np.argsort(points)
        values = np.empty((len(points), len(self)))
        for position, index in enumerate(track(order.tolist(), f"Reading the spectra of {self.path.name}")):
            values[position] = self._numbers(self._spectral[headers[index]], f"point {headers[index]}")
        return points[order], values.T

    @cached_property
    def _by_key(self) -> dict[str, Column]:
        return {column_key(header): column for header, column in self._named.items()}

    def _find(self, column: str) -> Column:
        if column in self:
            return self._by_key[column_key(column)]
        if column.strip() in self._spectral:
            raise UserError(
                f'{self.path}: "{column}" is a number, so it heads a spectral point; give the column a name'
            )
        raise UserError(f'{self.path}: there is no column "{column}"; {suggestion(column, self.columns)}')

    def _cell(self, column: str) -> Place:
        return lambda row: f"{self.place(row)}: {column}"

    def _numbers(self, column: Column, name: str) -> Array:
        if column.stored is None:
            return self._parse(column.written, self._cell(name))
        written = self._parse(column.written, self._cell(name)) if column.has_text else np.nan
        return np.where(np.isfinite(column.stored), column.stored, written)

    def _parse(self, cells: pa.ChunkedArray, place: Place) -> Array:
        return parse_numbers(cells, self.options.decimal, self._file_mark, place)

    def _file_mark(self, doubt_about_commas: bool) -> str | None:
        # Commas between the cells speak for a point, but a quoted "1,234" can still be either.
        marks = self._marks | {"."} if self._grid.comma_separated and not doubt_about_commas else self._marks
        return min(marks) if len(marks) == 1 else None

    @cached_property
    def _marks(self) -> set[str]:
        headers = pa.chunked_array([self._grid.headers], pa.string())
        return marks_shown([headers, *(column.written for column in self._grid.columns)])
