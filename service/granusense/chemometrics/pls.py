"""Global PLS, with one target or several."""

from dataclasses import dataclass

import numpy as np

from granusense.chemometrics.arrays import Array
from granusense.chemometrics.library import Library
from granusense.chemometrics.scaling import Scaling, unbiased_share


@dataclass(frozen=True)
class PLSFit:
    """A fitted model. Its scores are `((X - x_mean) / x_scale) @ rotations`."""

    x_mean: Array  # (K,)
    x_scale: Array  # (K,)
    y_mean: Array  # (M,)
    weights: Array  # (K, A), unit vectors in scaled space
    rotations: Array  # (K, A), in scaled space
    loadings: Array  # (K, A), in scaled space
    y_loadings: Array  # (M, A), in Y's units
    score_variance: Array  # (A,)

    @property
    def components(self) -> int:
        return len(self.score_variance)

    def predict(self, X: Array) -> Array:
        """(N, A, M): the estimates for X (N, K) at every component count."""
        scores = (X - self.x_mean) @ (self.rotations / self.x_scale[:, None])
        estimates: Array = (scores[:, :, None] * self.y_loadings.T).cumsum(axis=1) + self.y_mean
        return estimates


def fit_pls(X: Array, Y: Array, components: int, scaling: Scaling, weights: Array | None = None) -> PLSFit:
    """Fit X (N, K) to Y (N, M), with fewer components where the data hold fewer: none, if Y is constant.

    Row weights (N,) also apply to the means and variances, and only their ratios matter.
    """
    if weights is None:
        weights = np.ones(len(X))
    elif weights.shape != (len(X),) or not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise ValueError(f"weights must be {len(X)} finite numbers, none negative and not all zero")
    weights = weights / weights.sum()
    library = Library.prepare(X, Y, scaling, weights)
    fit = library.fit(components, weights)
    found = fit.found[0]
    return PLSFit(
        x_mean=library.x_mean + fit.problems.x_mean[0] * library.x_scale,
        x_scale=library.x_scale,
        y_mean=fit.problems.y_mean[0],
        weights=fit.weights[0, found].T.copy(),
        rotations=fit.rotations[0, found].T.copy(),
        loadings=fit.loadings()[0, found].T.copy(),
        y_loadings=fit.y_loadings[0, found].T.copy(),
        score_variance=fit.variance[0, found] / unbiased_share(weights),
    )
