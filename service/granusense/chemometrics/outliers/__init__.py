"""Batches that are unlike the rest of a campaign. The methods only report: none excludes a row."""

from granusense.chemometrics.outliers.elimination import eliminate_batches
from granusense.chemometrics.outliers.mahalanobis import BatchDistances, batch_distances
from granusense.chemometrics.outliers.probability import improbable_rows
from granusense.chemometrics.outliers.screen import BatchFinding, screen_batches

__all__ = [
    "BatchDistances",
    "BatchFinding",
    "batch_distances",
    "eliminate_batches",
    "improbable_rows",
    "screen_batches",
]
