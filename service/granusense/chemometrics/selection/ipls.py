"""iPLS: intervals of equal width."""

import numpy as np

from granusense.chemometrics.arrays import Index
from granusense.chemometrics.selection.groups import best_groups
from granusense.chemometrics.selection.problem import Problem, Selection

INTERVALS = 20


def by_ipls(problem: Problem) -> Selection:
    return best_groups(problem, equal_intervals(problem))


def equal_intervals(problem: Problem) -> list[Index]:
    """Each range gets its share of the intervals, and at least one."""
    width = max(1.0, problem.X.shape[1] / INTERVALS)
    return [
        interval
        for columns in problem.ranges
        for interval in np.array_split(columns, max(1, round(len(columns) / width)))
    ]
