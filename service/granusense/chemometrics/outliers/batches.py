"""Rows grouped by batch, and whether a batch stands out.

A batch's rows are correlated, so each batch counts as one observation.
"""

import numpy as np
from scipy.special import stdtr

from granusense.chemometrics.arrays import Array, Index
from granusense.chemometrics.pca import fit_pca
from granusense.chemometrics.scaling import Scaling, centre

DIMENSIONS = 40
FITTED_ROWS = 2000

# The chance of a false alarm that a method allows itself in a whole campaign.
LEVEL = 0.01
# With fewer, the other batches say nothing about how much batches differ.
FEWEST_BATCHES = 4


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


def reduce(X: Array, groups: list[Index], scaling: Scaling) -> tuple[Array, Array]:
    """The leading principal components, in which the many refits of a screening are cheap.

    The scores (N, A) of X (N, K), and the squared residuals (N,) beside them. A is 0 if X is constant.
    """
    scaled, _, variance = centre(X, np.full(len(X), 1 / len(X)))
    scaled /= scaling.divisors(variance)
    if not variance.any():
        return np.empty((len(X), 0)), np.zeros(len(X))
    pca = fit_pca(scaled[np.concatenate(thinned(groups, FITTED_ROWS))], DIMENSIONS, Scaling())
    return (scaled - pca.mean) @ pca.loadings, pca.q(scaled)


def most_outliers(batches: int) -> int:
    """Beyond a quarter of the campaign, they are a second population."""
    return batches // 4


def excess_p(sizes: Array, usual: Array, least_spread: float) -> Array:
    """The chance that one more batch like the `usual` (B, ...) reaches `sizes`: a t-test on logarithms.

    `least_spread` keeps batches that happen to agree closely from making a small difference significant.
    """
    tiny = np.finfo(np.float64).tiny
    logs, count = np.log(np.maximum(usual, tiny)), len(usual)
    spread = np.maximum(logs.std(axis=0, ddof=1), least_spread) * np.sqrt(1 + 1 / count)
    p: Array = stdtr(count - 1, (logs.mean(axis=0) - np.log(np.maximum(sizes, tiny))) / spread)
    return p
