"""PCA-Mahalanobis distances with SIMCA p-values, each batch judged by a PCA that has not seen it."""

from dataclasses import dataclass

import numpy as np

from granusense.chemometrics.arrays import Array, Index, Mask
from granusense.chemometrics.outliers.batches import (
    FEWEST_BATCHES,
    LEVEL,
    batch_means,
    excess_p,
    most_outliers,
    reduce,
    rows_by_batch,
)
from granusense.chemometrics.scaling import Scaling

# Every variance is raised by this share of a column's, since minor components are ill known.
RIDGE = 0.001
LEAST_SPREAD = 0.2  # of log distances
MOST_LOOKALIKES = 3
ROW_QUANTILE = 0.99


@dataclass(frozen=True, eq=False)
class BatchDistances:
    rows: Array  # (N,) Mahalanobis distances
    median: Array  # (B,)
    p: Array  # (B,), the chance that a usual batch lies as far out
    beyond: Array  # (B,), the share of rows past the usual batches' limit
    flagged: Mask  # (B,)


def batch_distances(X: Array, batch: Index) -> BatchDistances:
    """Judge the batches (N,) of X (N, K), with every column autoscaled."""
    groups = rows_by_batch(batch, X)
    count = len(groups)
    scores, residuals = reduce(X, groups, Scaling(True))
    distances = np.zeros(len(X))
    if count > 1 and scores.size:
        campaign = _Campaign(scores, residuals, groups)
        for number, rows in enumerate(groups):
            distances[rows] = campaign.distances(number)
    median = np.array([np.median(distances[rows]) for rows in groups])
    flagged = _standing_out(median)
    p = np.ones(count)
    if count >= FEWEST_BATCHES and distances.any():
        for number in range(count):
            usual = ~flagged & (np.arange(count) != number)
            p[number] = excess_p(median[number], median[usual], LEAST_SPREAD)
    rejected = distances > np.quantile(distances[~flagged[batch]], ROW_QUANTILE)
    return BatchDistances(distances, median, p, batch_means(rejected.astype(float), groups), flagged)


def _standing_out(median: Array) -> Mask:
    """Test the largest suspect group first, so that outliers do not widen each other's yardstick (Rosner)."""
    order, flagged = np.argsort(-median, kind="stable"), np.zeros(len(median), dtype=bool)
    for suspects in range(most_outliers(len(median)), 0, -1):
        if excess_p(median[order[suspects - 1]], median[order[suspects:]], LEAST_SPREAD) < LEVEL / len(
            median
        ):
            flagged[order[:suspects]] = True
            break
    return flagged


class _Campaign:
    """Each batch's moments, from which the PCA of any set of batches follows. Batches weigh the same."""

    def __init__(self, scores: Array, residuals: Array, groups: list[Index]) -> None:
        self.scores, self.groups = scores, groups
        # What the components leave over counts as one more of them.
        self.residuals = residuals / (residuals.mean() + RIDGE)
        self.means = batch_means(scores, groups)
        self.products = np.array([scores[rows].T @ scores[rows] / len(rows) for rows in groups])
        self.total = self.products.sum(axis=0)
        self.directions = _directions(self.means, (self.total - self.means.T @ self.means) / len(groups))

    def distances(self, number: int) -> Array:
        """Of a batch's rows, from the campaign without it and the batches that deviate the same way."""
        likeness = self.directions @ self.directions[number]
        likeness[number] = np.inf
        lookalikes = int(np.clip(most_outliers(len(self.groups)) - 1, 0, MOST_LOOKALIKES))
        mean, covariance = self._without(np.argsort(-likeness, kind="stable")[: 1 + lookalikes])
        rows = self.groups[number]
        centred = self.scores[rows] - mean
        within = np.vecdot(centred, np.linalg.solve(covariance, centred.T).T)
        distances: Array = np.sqrt(within + self.residuals[rows])
        return distances

    def _without(self, left_out: Index) -> tuple[Array, Array]:
        count = len(self.groups) - len(left_out)
        mean = (self.means.sum(axis=0) - self.means[left_out].sum(axis=0)) / count
        covariance = (self.total - self.products[left_out].sum(axis=0)) / count - np.outer(mean, mean)
        return mean, covariance + RIDGE * np.eye(len(mean))


def _directions(means: Array, within: Array) -> Array:
    """(B, A) unit vectors towards the batch means, scaled by the `within`-batch covariance (A, A).

    No batch's offset inflates that covariance, so a shared fault stands out however many share it.
    """
    root = np.linalg.cholesky(within + RIDGE * np.eye(len(within)))
    offsets = np.linalg.solve(root, (means - np.median(means, axis=0)).T).T
    lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
    directions: Array = offsets / np.where(lengths > 0, lengths, 1.0)
    return directions
