"""Scores that say which inputs matter."""

import numpy as np

from granusense.chemometrics.arrays import Array
from granusense.chemometrics.pls import PLSFit


def vip(fit: PLSFit, target_scale: Array) -> Array:
    """Variable importance in the projection (K,). Its squares average 1."""
    explained = ((fit.y_loadings / target_scale[:, None]) ** 2).sum(axis=0) * fit.score_variance
    scores: Array = np.sqrt(len(fit.weights) * (fit.weights**2 @ explained) / explained.sum())
    return scores
