"""PLS-beta: the size of each regression coefficient."""

import numpy as np

from granusense.chemometrics.arrays import Array
from granusense.chemometrics.kernel import extract
from granusense.chemometrics.library import Library, WeightedRows
from granusense.chemometrics.selection.cutoffs import above_best_cutoff
from granusense.chemometrics.selection.problem import Problem, Selection


def by_beta(problem: Problem) -> Selection:
    coefficients = standardised_coefficients(problem, np.ones((1, len(problem.X))))[0]
    return above_best_cutoff(problem, np.sqrt((coefficients**2).mean(axis=1)))


def standardised_coefficients(problem: Problem, weights: Array) -> Array:
    """(B, K, M): target spreads per column spread, in B fits with row weights (B, N)."""
    library = Library.prepare(problem.X, problem.Y, problem.scaling)
    rows = WeightedRows(library, weights / weights.sum(axis=1, keepdims=True))
    fits = extract(rows, problem.components(), library.y_scale)
    units = library.rows.std(axis=0, ddof=1)[:, None] / problem.target_spread
    coefficients: Array = fits.rotations.mT @ fits.y_loadings * units
    return coefficients
