"""PCA-Mahalanobis distances with SIMCA p-values, each batch judged by a PCA that has not seen it."""

from dataclasses import dataclass

import numpy as np

from granusense.chemometrics.arrays import Array, Index, Mask
from granusense.chemometrics.outliers.batches import batch_means, rows_by_batch
from granusense.chemometrics.outliers.reduction import reduce
from granusense.chemometrics.outliers.significance import FEWEST_BATCHES, LEVEL, excess_p, most_outliers
from granusense.chemometrics.scaling import Scaling

# Every variance is raised by this share of the mean column variance, since minor components are ill known.
RIDGE = 0.01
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
        p = np.array([excess_p(median[b], median[~flagged & (np.arange(count) != b)]) for b in range(count)])
    rejected = distances > np.quantile(distances[~flagged[batch]], ROW_QUANTILE)
    return BatchDistances(distances, median, p, batch_means(rejected.astype(float), groups), flagged)


def _standing_out(median: Array) -> Mask:
    """Test the largest suspect group first, so that outliers do not widen each other's yardstick (Rosner)."""
    order, flagged = np.argsort(-median, kind="stable"), np.zeros(len(median), dtype=bool)
    for suspects in range(most_outliers(len(median)), 0, -1):
        if excess_p(median[order[suspects - 1]], median[order[suspects:]]) < LEVEL / len(median):
            flagged[order[:suspects]] = True
            break
    return flagged


class _Campaign:
    """Each batch's moments, from which the PCA of any set of batches follows. Batches weigh the same."""

    def __init__(self, scores: Array, residuals: Array, groups: list[Index]) -> None:
        self.scores, self.residuals, self.groups = scores, residuals, groups
        self.means = batch_means(scores, groups)
        self.products = np.array([scores[rows].T @ scores[rows] / len(rows) for rows in groups])
        self.total = self.products.sum(axis=0)

    def distances(self, number: int) -> Array:
        """Of a batch's rows, from the campaign without it and the batches that best explain it."""
        left_out = [number]
        mean, covariance = self._without(left_out)
        for _ in range(min(most_outliers(len(self.groups)) - 1, MOST_LOOKALIKES)):
            likeness = (self.means - mean) @ np.linalg.solve(covariance, self.means[number] - mean)
            likeness[left_out] = -np.inf
            left_out.append(int(likeness.argmax()))
            mean, covariance = self._without(left_out)
        rows = self.groups[number]
        centred = self.scores[rows] - mean
        within = np.vecdot(centred, np.linalg.solve(covariance, centred.T).T)
        distances: Array = np.sqrt(within + self.residuals[rows] / self._beside)
        return distances

    @property
    def _beside(self) -> float:
        return RIDGE + float(self.residuals.mean()) / 10

    def _without(self, left_out: list[int]) -> tuple[Array, Array]:
        count = len(self.groups) - len(left_out)
        mean = (self.means.sum(axis=0) - self.means[left_out].sum(axis=0)) / count
        covariance = (self.total - self.products[left_out].sum(axis=0)) / count - np.outer(mean, mean)
        return mean, covariance + RIDGE * np.eye(len(mean))
