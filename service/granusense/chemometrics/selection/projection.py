"""VIP: variable importance in the projection."""

import numpy as np

from granusense.chemometrics.arrays import Array
from granusense.chemometrics.pls import PLSFit, fit_pls
from granusense.chemometrics.selection.problem import Problem, Selection


def by_vip(problem: Problem) -> Selection:
    """Keep VIP ≥ 1, in the model with the lowest RMSECV."""
    fit = fit_pls(problem.X, problem.Y, int(problem.errors().argmin()) + 1, problem.scaling)
    if not fit.components:  # X and Y covary only by rounding.
        return Selection(np.arange(len(fit.weights)), np.zeros(len(fit.weights)))
    scores = vip(fit, problem.target_spread)
    # Equal inputs all score 1, give or take rounding.
    return Selection(np.flatnonzero(scores >= 1 - 1e-9), scores)


def vip(fit: PLSFit, target_scale: Array) -> Array:
    """Variable importance in the projection (K,). Its squares average 1."""
    explained = ((fit.y_loadings / target_scale[:, None]) ** 2).sum(axis=0) * fit.score_variance
    scores: Array = np.sqrt(len(fit.weights) * (fit.weights**2 @ explained) / explained.sum())
    return scores
