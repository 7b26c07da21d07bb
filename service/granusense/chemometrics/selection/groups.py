"""From groups of columns, such as spectral intervals, to a selection."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from granusense.chemometrics.arrays import Index
from granusense.chemometrics.selection.problem import DECIMALS, Problem, Selection

MOST_FOLDS = 10


def best_groups(problem: Problem, groups: Sequence[Index]) -> Selection:
    """Rank groups by their own RMSECV, add them in that order, and keep the best count.

    A column's score is the Q² of its group alone, or 0 if that is negative.
    """
    problem = replace(problem, folds=_merged(problem.folds))
    errors = np.array([problem.errors(group).min() for group in groups])
    scores = np.zeros(problem.X.shape[1])
    for group, error in zip(groups, errors, strict=True):
        scores[group] = max(0.0, 1 - error**2)
    ranked = [groups[place] for place in errors.round(DECIMALS).argsort(kind="stable")]
    return Selection(problem.best_of(list(accumulate(ranked, np.union1d))), scores)


def _merged(folds: Sequence[Index]) -> Sequence[Index]:
    """Whole folds are dealt out in turn, so rows that were held out together still are."""
    folds = [fold for fold in folds if len(fold)]
    return [np.concatenate(folds[start::MOST_FOLDS]) for start in range(min(MOST_FOLDS, len(folds)))]
