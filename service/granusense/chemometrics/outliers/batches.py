"""Rows grouped by batch."""

import numpy as np

from granusense.chemometrics.arrays import Array, Index


def rows_by_batch(batch: Index, *tables: Array) -> list[Index]:
    """The rows of each batch, once `batch` (N,) and the `tables` (N, ...) are known to be usable."""
    if batch.ndim != 1 or not len(batch) or batch.min() < 0 or not np.bincount(batch).all():
        raise ValueError("batches must be numbered from 0, with no number left out")
    if any(table.ndim != 2 or len(table) != len(batch) or not np.isfinite(table).all() for table in tables):
        raise ValueError(f"inputs and targets must be tables of finite numbers, with {len(batch)} rows")
    return np.split(np.argsort(batch, kind="stable"), np.bincount(batch).cumsum()[:-1])


def thinned(groups: list[Index], total: int) -> list[Index]:
    """Evenly spaced rows of each batch, about `total` in all. Neighbouring rows say much the same."""
    if sum(map(len, groups)) <= total:
        return groups
    most = max(total // len(groups), 1)
    middles = (np.arange(most) + 0.5) / most
    return [rows if len(rows) <= most else rows[(middles * len(rows)).astype(np.intp)] for rows in groups]


def batch_means(values: Array, groups: list[Index]) -> Array:
    """(B, ...) means of `values` (N, ...)."""
    return np.array([values[rows].mean(axis=0) for rows in groups])
