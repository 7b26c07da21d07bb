"""From a score for each column to a selection."""

import numpy as np

from granusense.chemometrics.arrays import Array
from granusense.chemometrics.selection.problem import DECIMALS, Problem, Selection

CUTOFFS = 20


def above_best_cutoff(problem: Problem, scores: Array) -> Selection:
    """Try evenly spaced cut-offs on scores (K,), from the lowest, which keeps all, to the highest."""
    slack = scores.max() * 10.0**-DECIMALS
    cutoffs = np.linspace(scores.min(), scores.max(), CUTOFFS) - slack
    candidates = (np.flatnonzero(scores >= cutoff) for cutoff in cutoffs)
    distinct = {len(columns): columns for columns in candidates}
    return Selection(problem.best_of(list(distinct.values())), scores)
