"""Every selection method beside iPLS written on scikit-learn, all on the same folds."""

from collections.abc import Sequence
from functools import partial
from typing import get_args

import numpy as np
from sklearn.cross_decomposition import PLSRegression

from benchmarks.data import spectra
from benchmarks.timing import beside, best_times
from granusense.chemometrics.arrays import Array, Index
from granusense.chemometrics.scaling import Scaling
from granusense.chemometrics.selection import Method, select
from granusense.chemometrics.selection.intervals import fluctuation_intervals
from granusense.chemometrics.selection.problem import Problem

INTERVALS = COMPONENTS = 20
# With 10 folds both sides do the same fits. With more, the interval methods also gain by merging folds.
FOLDS = 10


def lowest_rmsecv(X: Array, Y: Array, folds: list[Index]) -> float:
    """One fit a fold gives every component count, which is the cheapest way to use scikit-learn."""
    components = min(COMPONENTS, X.shape[1])
    squares = np.zeros(components)
    for held in folds:
        training = np.delete(np.arange(len(X)), held)
        model = PLSRegression(components, scale=False).fit(X[training], Y[training])
        estimates = (model.transform(X[held]) * model.y_loadings_).cumsum(axis=1) + Y[training].mean()
        squares += ((estimates - Y[held]) ** 2).sum(axis=0)
    return float(np.sqrt(squares.min() / len(X)))


def plain_ipls(X: Array, Y: Array, folds: list[Index]) -> Index:
    def error(columns: Index) -> float:
        return lowest_rmsecv(X[:, columns], Y, folds)

    ranked = sorted(np.array_split(np.arange(X.shape[1]), INTERVALS), key=error)
    candidates = [np.sort(np.concatenate(ranked[: count + 1])) for count in range(INTERVALS)]
    errors = np.array([error(columns) for columns in candidates])
    return candidates[np.argmax(errors <= 1.01 * errors.min())]


def compare(X: Array, Y: Array, count: int, methods: Sequence[Method]) -> None:
    intervals = fluctuation_intervals(Problem(X, Y, [], Scaling(), np.array([0, X.shape[1]])))
    print(f"{len(X)} × {X.shape[1]:,}, {len(intervals)} SFD intervals, {count} folds")
    folds = [np.arange(first, len(X), count) for first in range(count)]
    peer = partial(plain_ipls, X, Y, folds)
    ours = {method: partial(select, method, X, Y, folds, Scaling()) for method in methods}
    merging = count > FOLDS
    if not merging:
        np.testing.assert_array_equal(ours["ipls"]().kept, peer())
    theirs, *times = best_times(peer, *ours.values(), seconds=0, rounds=1 if merging else 3)
    print(f"  {'scikit-learn iPLS':<18}{theirs * 1e3:9.3f} ms")
    for method, seconds in zip(ours, times, strict=True):
        print(f"  {method:<18}{beside(seconds, theirs)}", flush=True)


def main() -> None:
    print("Selection on simulated spectra; one BLAS thread, best times")
    drawn = np.random.default_rng().integers([40, 200], [200, 3000]).tolist()
    for rows, points in [(96, 2201), (30, 256), drawn]:
        smooth, Y = spectra(rows, points)
        # SFD's time follows its number of intervals, which noise raises.
        noisy = smooth + np.random.default_rng(1).normal(size=smooth.shape)
        in_full = (rows, points) == (96, 2201)
        for name, X in {"smooth": smooth, "noisy": noisy}.items():
            for count in (FOLDS, rows) if in_full else (FOLDS,):
                print(name, end=", ")
                compare(X, Y, count, get_args(Method) if in_full else ("ipls", "sfd"))


if __name__ == "__main__":
    main()
