"""The leading principal components, in which the many refits of a screening are cheap."""

import numpy as np

from granusense.chemometrics.arrays import Array, Index
from granusense.chemometrics.outliers.batches import thinned
from granusense.chemometrics.pca import fit_pca
from granusense.chemometrics.scaling import Scaling, centre

DIMENSIONS = 40
FITTED_ROWS = 2000


def reduce(X: Array, groups: list[Index], scaling: Scaling) -> tuple[Array, Array]:
    """The scores (N, A) of X (N, K), and the squared residuals (N,) beside them. A is 0 if X is constant."""
    scaled, _, variance = centre(X, np.full(len(X), 1 / len(X)))
    scaled /= scaling.divisors(variance)
    if not variance.any():
        return np.empty((len(X), 0)), np.zeros(len(X))
    pca = fit_pca(scaled[np.concatenate(thinned(groups, FITTED_ROWS))], DIMENSIONS, Scaling())
    return (scaled - pca.mean) @ pca.loadings, pca.q(scaled)
