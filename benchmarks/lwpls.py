"""LW-PLS queries beside weighted ikpls. Both sides scale their library before the clock starts."""

import numpy as np
from ikpls.numpy import PLS

from benchmarks.data import spectra
from benchmarks.timing import beside, best_times
from granusense.chemometrics.arrays import Array
from granusense.estimators import LWPLS

# Library rows, inputs, components and queries.
CASES = [
    (30, 4, 4, 1),
    (150, 256, 10, 1),
    (96, 2201, 10, 1),
    (2000, 273, 10, 1),
    (22000, 273, 10, 1),
    (150, 256, 10, 1000),
    (2000, 273, 10, 200),
]
LOCALIZATION = 0.5


def compare(rows: int, inputs: int, components: int, count: int) -> str:
    X, Y = spectra(rows + count, inputs)
    X, y, queries = X[:rows], Y[:rows, 0], X[rows:]
    model = LWPLS(components, LOCALIZATION).fit(X, y)
    mean, scale = X.mean(axis=0), X.std(axis=0, ddof=1)
    library = (X - mean) / scale
    lengths = np.vecdot(library, library)

    def peer_query(query: Array) -> float:
        distances = np.sqrt(lengths - 2 * (library @ query) + query @ query)
        weights = np.exp((distances.min() - distances) / (distances.std(ddof=1) * LOCALIZATION))
        fit = PLS(1, scale_X=False, scale_Y=False).fit(library, y, components, sample_weight=weights)
        return float(fit.predict(query[None], n_components=components)[0, 0])

    def peer() -> list[float]:
        return [peer_query(query) for query in (queries - mean) / scale]

    np.testing.assert_allclose(model.predict(queries), peer(), rtol=1e-8)
    theirs, ours, diagnosed = best_times(
        peer, lambda: model.predict(queries), lambda: model.model_.solve(queries, components, [LOCALIZATION])
    )
    case = f"{rows:>6} × {inputs:<5}{components:>4}{count:>9}"
    return f"{case}{theirs * 1e3:11.3f} ms{beside(ours, theirs)}{beside(diagnosed, theirs)}"


def main() -> None:
    print("LW-PLS on simulated spectra; one BLAS thread, best times, answers checked equal")
    print(f"{'library':>12}{'A':>6}{'queries':>9}{'ikpls':>14}{'LWPLS.predict':>19}{'with T² and Q':>19}")
    for case in CASES:
        print(compare(*case), flush=True)


if __name__ == "__main__":
    main()
