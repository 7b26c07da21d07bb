"""The methods that keep or drop whole spectral intervals: iPLS, SFD and SFD-NCSC."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from granusense.chemometrics.arrays import Array, Index
from granusense.chemometrics.library import Library
from granusense.chemometrics.selection.problem import DECIMALS, Problem, Selection

INTERVALS = 20

# Noise makes hundreds of minima, so no interval may be narrower than one part in this many.
MOST_INTERVALS = 40

LEAST_CORRELATION = 0.99
# The normalised affinity has one eigenvalue near 1 for each cluster, and the rest near 0.
_CLUSTER_EIGENVALUE = 0.5

MOST_FOLDS = 10


def by_ipls(problem: Problem) -> Selection:
    """iPLS: intervals of equal width."""
    return best_groups(problem, equal_intervals(problem))


def equal_intervals(problem: Problem) -> list[Index]:
    """Each range gets its share of the intervals, and at least one."""
    width = max(1.0, problem.X.shape[1] / INTERVALS)
    return [
        interval
        for columns in problem.ranges
        for interval in np.array_split(columns, max(1, round(len(columns) / width)))
    ]


def by_sfd(problem: Problem) -> Selection:
    """SFD, spectral fluctuation dividing: intervals that end where the spectra vary least."""
    return best_groups(problem, fluctuation_intervals(problem))


def fluctuation_intervals(problem: Problem) -> list[Index]:
    """Cut each range at the local minima of the standard deviation of each point."""
    fluctuation = problem.X.std(axis=0, ddof=1)
    narrowest = max(2, -(-len(fluctuation) // MOST_INTERVALS))
    return [
        interval
        for columns in problem.ranges
        for interval in np.split(columns, _cuts(fluctuation[columns], narrowest))
    ]


def _cuts(fluctuation: Array, narrowest: int) -> list[int]:
    """Minima of the smoothed profile, lowest first, that leave `narrowest` points on either side."""
    from scipy.ndimage import gaussian_filter1d  # slow to import, and every recipe imports this module

    profile = gaussian_filter1d(fluctuation / fluctuation.max(), narrowest / 8).round(DECIMALS)
    minima = 1 + np.flatnonzero((profile[1:-1] < profile[:-2]) & (profile[1:-1] <= profile[2:]))
    edges = [0, len(profile)]
    for minimum in minima[profile[minima].argsort(kind="stable")].tolist():
        if all(abs(minimum - edge) >= narrowest for edge in edges):
            edges.append(minimum)
    return sorted(edges[2:])


def by_sfd_ncsc(problem: Problem) -> Selection:
    """SFD-NCSC: SFD's intervals, grouped by nearest-correlation spectral clustering."""
    intervals = fluctuation_intervals(problem)
    rows = Library.prepare(problem.X, problem.Y, problem.scaling).rows
    areas = np.array([rows[:, interval].sum(axis=1) for interval in intervals])
    labels = spectral_clusters(nearest_correlations(areas))
    label_of_column = np.repeat(labels, [len(interval) for interval in intervals])
    return best_groups(problem, [np.flatnonzero(label_of_column == label) for label in np.unique(labels)])


def nearest_correlations(items: Array) -> Array:
    """(I, I): for each pair of centred items (I, N), how many anchors they correlate from."""
    affinity = np.zeros((len(items), len(items)))
    rounding = np.linalg.norm(items, axis=1).max() * 10.0**-DECIMALS
    for anchor in items:
        differences = items - anchor
        lengths = np.linalg.norm(differences, axis=1, keepdims=True)
        # The anchor and its copies have no direction, and so correlate with nothing.
        directions = differences / np.where(lengths > rounding, lengths, np.inf)
        affinity += np.abs(directions @ directions.T) >= LEAST_CORRELATION
    np.fill_diagonal(affinity, 0.0)
    return affinity


def spectral_clusters(affinity: Array) -> Index:
    """A label (I,) for each item of a symmetric affinity (I, I). An item with no link stays alone."""
    from scipy.cluster.hierarchy import cut_tree, linkage  # slow to import

    if not affinity.any():
        return np.arange(len(affinity))
    linked = affinity + np.eye(len(affinity))
    degree = linked.sum(axis=1)
    values, vectors = np.linalg.eigh(linked / np.sqrt(np.outer(degree, degree)))
    embedding = vectors[:, values.round(DECIMALS) > _CLUSTER_EIGENVALUE]
    embedding /= np.linalg.norm(embedding, axis=1, keepdims=True)
    # Ward's method, unlike k-means, needs no random start.
    labels: Index = cut_tree(linkage(embedding, "ward"), n_clusters=embedding.shape[1]).ravel()
    return labels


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
