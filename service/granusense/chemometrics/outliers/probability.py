"""The probability method: rows that lie in the tails of many columns at once."""

import numpy as np

from granusense.chemometrics.arrays import Array, Index, Mask
from granusense.chemometrics.outliers.batches import FEWEST_BATCHES, LEVEL, rows_by_batch

# The cut is sought among this share of the rows: room for a quarter of the batches.
UPPER_TAIL = 0.3


def improbable_rows(X: Array, batch: Index) -> Mask:
    """(N,): the rows of X (N, K) past the cut. Only the order within each column matters."""
    groups = rows_by_batch(batch, X)
    if len(groups) < FEWEST_BATCHES:
        return np.zeros(len(X), dtype=bool)
    surprise = np.zeros(len(X))
    for column in X.T:
        surprise += _surprise(column, batch)
    return surprise > _cut(surprise)


def _surprise(column: Array, batch: Index) -> Array:
    """(N,): −log of each value's two-sided tail probability among the rows of the other batches."""
    _, rank, ties = np.unique(column, return_inverse=True, return_counts=True)
    _, own_rank, own_ties = np.unique(batch * len(ties) + rank, return_inverse=True, return_counts=True)
    sizes = np.bincount(batch)
    earlier = (sizes.cumsum() - sizes)[batch]
    at_most = ties.cumsum()[rank] - (own_ties.cumsum()[own_rank] - earlier)
    others = len(column) - sizes[batch]
    at_least = others - at_most + ties[rank] - own_ties[own_rank]
    surprise: Array = -np.log(np.minimum(2 * (np.minimum(at_most, at_least) + 1) / (others + 1), 1))
    return surprise


def _cut(surprise: Array) -> float:
    """The score below the largest jump of the running mean μ, or infinity if chance explains that jump."""
    ordered = np.sort(surprise)[len(surprise) // 2 :]
    # Every row scores about 1 a column, which would dwarf any jump, so μ follows the excess over the median.
    excess, count = ordered[1:] - ordered[0], len(ordered) - 1
    k = np.arange(1, count + 1)
    totals = excess.cumsum() + (count - k) * excess  # k μ_k
    first = count - int(UPPER_TAIL * len(surprise)) - 1
    if first < 0 or totals[first] <= 0:
        return np.inf
    # Where the excess is exponential, each of these is about exponential with mean 1.
    jumps = k[first:-1] * (totals[first + 1 :] / totals[first:-1] - 1)
    return float(ordered[1 + first + jumps.argmax()]) if jumps.max() > np.log(len(jumps) / LEVEL) else np.inf
