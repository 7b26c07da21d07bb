"""Every selection method beside iPLS written on scikit-learn, all on the same folds."""

from functools import partial
from typing import get_args

import numpy as np
from sklearn.cross_decomposition import PLSRegression

from benchmarks.data import spectra
from benchmarks.timing import beside, best_times
from granusense.chemometrics.arrays import Array, Index
from granusense.chemometrics.scaling import Scaling
from granusense.chemometrics.selection import Method, select
from granusense.chemometrics.selection.problem import Problem
from granusense.chemometrics.selection.sfd import fluctuation_intervals

ROWS, POINTS = 96, 2201
INTERVALS = COMPONENTS = 20
# With 10 folds both sides do the same fits. With 96, the interval methods also gain by merging folds.
FOLDS = [10, 96]


def lowest_rmsecv(X: Array, Y: Array, folds: list[Index]) -> float:
    """One fit a fold gives every component count, which is the cheapest way to use scikit-learn."""
    squares = np.zeros(COMPONENTS)
    for held in folds:
        training = np.delete(np.arange(len(X)), held)
        model = PLSRegression(COMPONENTS, scale=False).fit(X[training], Y[training])
        estimates = (model.transform(X[held]) * model.y_loadings_).cumsum(axis=1) + Y[training].mean()
        squares += ((estimates - Y[held]) ** 2).sum(axis=0)
    return float(np.sqrt(squares.min() / len(X)))


def plain_ipls(X: Array, Y: Array, folds: list[Index]) -> Index:
    def error(columns: Index) -> float:
        return lowest_rmsecv(X[:, columns], Y, folds)

    ranked = sorted(np.array_split(np.arange(POINTS), INTERVALS), key=error)
    candidates = [np.sort(np.concatenate(ranked[: count + 1])) for count in range(INTERVALS)]
    errors = np.array([error(columns) for columns in candidates])
    return candidates[np.argmax(errors <= 1.01 * errors.min())]


def compare(X: Array, Y: Array, count: int) -> None:
    folds = [np.arange(first, ROWS, count) for first in range(count)]
    peer = partial(plain_ipls, X, Y, folds)
    ours = {method: partial(select, method, X, Y, folds, Scaling()) for method in get_args(Method)}
    merging = count > FOLDS[0]
    if not merging:
        np.testing.assert_array_equal(ours["ipls"]().kept, peer())
    theirs, *times = best_times(peer, *ours.values(), rounds=1 if merging else 3)
    print(f"  {'scikit-learn iPLS':<18}{theirs * 1e3:9.3f} ms")
    for method, seconds in zip(ours, times, strict=True):
        print(f"  {method:<18}{beside(seconds, theirs)}", flush=True)


def main() -> None:
    print(f"Selection on {ROWS} × {POINTS} simulated spectra; one BLAS thread, best times")
    smooth, Y = spectra(ROWS, POINTS)
    # SFD's time follows its number of intervals, which noise raises.
    noisy = smooth + np.random.default_rng(1).normal(size=smooth.shape)
    for name, X in {"smooth": smooth, "noisy": noisy}.items():
        intervals = fluctuation_intervals(Problem(X, Y, [], Scaling(), np.array([0, POINTS])))
        for count in FOLDS:
            print(f"{name}, {len(intervals)} SFD intervals, {count} folds")
            compare(X, Y, count)


if __name__ == "__main__":
    main()
