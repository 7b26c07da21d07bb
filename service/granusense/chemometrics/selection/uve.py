"""UVE: eliminate the uninformative columns, whose coefficients change with the rows that are fitted."""

import numpy as np

from granusense.chemometrics.selection.beta import standardised_coefficients
from granusense.chemometrics.selection.cutoffs import above_best_cutoff
from granusense.chemometrics.selection.problem import Problem, Selection

RESAMPLES = 50
RESAMPLED_SHARE = 0.8
# An exact fit leaves only rounding as the spread of a standardised coefficient.
_LEAST_SPREAD = 1e-6


def by_uve(problem: Problem) -> Selection:
    # Drawn afresh, since a few folds would be too few to measure a spread.
    rows = len(problem.X)
    drawn = np.arange(rows) < max(2, int(RESAMPLED_SHARE * rows))
    weights = np.random.default_rng(0).permuted(np.tile(drawn, (RESAMPLES, 1)), axis=1).astype(float)
    coefficients = standardised_coefficients(problem, weights)
    stability = coefficients.mean(axis=0) / np.maximum(coefficients.std(axis=0, ddof=1), _LEAST_SPREAD)
    return above_best_cutoff(problem, np.sqrt((stability**2).mean(axis=1)))
