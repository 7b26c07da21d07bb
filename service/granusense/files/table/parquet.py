"""Tables saved as Parquet."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from granusense.files.table import limits
from granusense.files.table.grid import Column, Grid


def read_parquet(path: Path) -> Grid:
    with path.open("rb") as file:
        parquet = ParquetFile(file)
        about = parquet.metadata
        limits.check_shape(path, about.num_rows, about.num_columns)
        limits.check_size(path, sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups)))
        cells = parquet.read()
    # pandas saves the row labels of a filtered frame as a column.
    cells = cells.drop_columns([name for name in cells.column_names if name == "__index_level_0__"])
    return Grid(cells.column_names, list(map(_column, cells.columns)), np.arange(len(cells)) + 1, "row")


def _column(cells: pa.ChunkedArray) -> Column:
    if pa.types.is_float32(cells.type) or pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string()).cast(pa.float64())  # the doubles that a CSV of them would give
    if pa.types.is_floating(cells.type):
        return Column(pa.chunked_array([pa.nulls(len(cells), pa.string())]), np.asarray(cells, dtype=float))
    return Column(cells.cast(pa.string()))
