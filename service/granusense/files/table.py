"""A table of measurements, read from CSV."""

import csv
import gzip
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from granusense.chemometrics.arrays import Array
from granusense.errors import UserError
from granusense.files.settings import suggestion

Texts = NDArray[np.str_]


@dataclass(frozen=True)
class Table:
    path: Path
    frame: pd.DataFrame  # indexed by line number; only spectral columns are parsed

    @property
    def columns(self) -> list[str]:
        return [name for name in self.frame.columns if not _is_point(name)]

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: str) -> bool:
        return column in self.frame.columns

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.frame.index[row]}"

    def text(self, column: str) -> Texts:
        if column not in self:
            raise UserError(f'{self.path}: there is no column "{column}"; {suggestion(column, self.columns)}')
        return self.frame[column].fillna("").str.strip().to_numpy(dtype=str)

    def numbers(self, column: str) -> Array:
        """NaN where a cell is empty or is not a number."""
        return pd.to_numeric(pd.Series(self.text(column)), errors="coerce").to_numpy(dtype=float)

    def times(self, column: str) -> Array:
        """Seconds since 1970."""
        text = self.text(column)
        times = pd.to_datetime(pd.Series(text), format="ISO8601", utc=True, errors="coerce")
        if times.isna().any():
            row = int(times.isna().to_numpy().argmax())
            raise UserError(f'{self.place(row)}: {column} is "{text[row]}"; write it as 2027-01-02T10:00:00Z')
        return np.asarray((times - pd.Timestamp(0, tz="UTC")).dt.total_seconds(), dtype=np.float64)

    @cached_property
    def spectra(self) -> tuple[Array, Array]:
        """The axis points and the values of the columns whose headers are numbers."""
        names = [name for name in self.frame.columns if _is_point(name)]
        if len(names) < 2:
            raise UserError(f"{self.path}: there is no spectrum; head its columns with their axis values")
        if not (np.diff([float(name) for name in names]) < 0).all():
            names.sort(key=float)
        values = self.frame[names].apply(pd.to_numeric, errors="coerce").to_numpy(dtype=float)
        return np.array(names, dtype=float), values


def read_table(path: Path) -> Table:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            names = [name.strip() for name in next(csv.reader(file), [])]
        if repeated := [name for name in set(names) if names.count(name) > 1]:
            raise UserError(f'the column "{repeated[0]}" appears twice; rename or remove one')
        words = {name: str for name in names if not _is_point(name)}
        frame = pd.read_csv(
            path, header=0, names=names, dtype=words, skip_blank_lines=False, low_memory=False
        )
    except OSError as error:
        raise UserError(f"{path}: {error.strerror or error}") from error
    except (ValueError, EOFError, csv.Error) as error:
        raise UserError(f"{path}: {str(error).strip()}") from error
    if not isinstance(frame.index, pd.RangeIndex):
        raise UserError(f"{path}, line 2: the row has more cells than the header")
    frame.index += 2
    frame = frame.dropna(how="all")
    if frame.empty:
        raise UserError(f"{path}: there are no rows under the header")
    return Table(path, frame)


def _is_point(name: str) -> bool:
    return name.replace(".", "", 1).isdecimal()
