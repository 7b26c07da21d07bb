"""PLS and LW-PLS the slow and obvious way, by deflation in extended precision, and data to try them on."""

import numpy as np
import pandas as pd

from tests.support.data import GRANULATION, shared_data

KEPT_TAGS = [
    "inlet_air_temperature",
    "product_temperature",
    "exhaust_air_temperature",
    "exhaust_air_humidity",
]


def divisors(X, autoscale):
    return np.where(autoscale & (np.ptp(X, axis=0) > 0), X.std(axis=0, ddof=1), 1)


def local_pls(X, Y, query, components, localization, scaling):
    """Estimates (A, M), T² (A,) and Q (A,) for one query. An infinite localization gives plain PLS."""
    X, Y, query = (np.asarray(values, dtype=np.longdouble) for values in (X, Y, query))
    x_scale, y_scale = divisors(X, scaling.autoscale), divisors(Y, scaling.targets)
    X, query, Y = (X - X[0]) / x_scale, (query - X[0]) / x_scale, Y / y_scale
    distances = np.sqrt(((X - query) ** 2).sum(axis=1))
    weights = np.exp(-(distances - distances.min()) / (distances.std(ddof=1) * localization))
    weights /= weights.sum()
    estimate = weights @ Y
    X, query, Y = X - weights @ X, query - weights @ X, Y - estimate
    t2, steps = 0, []
    for count in range(1, components + 1):
        cross = X.T @ (weights[:, None] * Y)
        w = cross @ np.linalg.svd(cross.astype(float), full_matrices=False).Vh[0]
        w /= np.sqrt(w @ w)
        t, score = X @ w, query @ w
        regressor = weights * t / (weights @ t**2)
        p, q = regressor @ X, regressor @ Y
        X, Y, query = X - np.outer(t, p), Y - np.outer(t, q), query - score * p
        estimate = estimate + score * q
        t2 = t2 + (score - t.mean()) ** 2 / t.var(ddof=1)
        steps.append((estimate * y_scale, t2, query @ query if count < len(query) else 0))
    return tuple(np.array(values, dtype=float) for values in zip(*steps, strict=True))


def solve(X, Y, queries, components, localizations, scaling):
    """Estimates (Q, L, A, M), T² (Q, L, A) and Q (Q, L, A)."""
    fits = [[local_pls(X, Y, x, components, phi, scaling) for phi in localizations] for x in queries]
    return tuple(np.array([[fit[part] for fit in row] for row in fits]) for part in range(3))


def cross_validate(X, Y, folds, rows, components, localizations, scaling):
    """As `solve`, for each of `rows` against the rows outside its fold."""
    results = []
    for row in rows:
        fold = next(fold for fold in folds if row in fold)
        training = np.delete(X, fold, axis=0), np.delete(Y, fold, axis=0)
        results.append(solve(*training, X[[row]], components, localizations, scaling))
    return tuple(np.concatenate(parts) for parts in zip(*results, strict=True))


def assert_close(actual, expected, tolerance=1e-8):
    """Equal to a part of the largest expected value, so that no unit is favoured."""
    assert np.shape(actual) == np.shape(expected)
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


def assert_same_results(result, expected, tolerance=1e-8):
    estimates, t2, q = expected
    for target in range(estimates.shape[-1]):
        assert_close(result.estimates[..., target], estimates[..., target], tolerance)
    np.testing.assert_allclose(result.t2, t2, rtol=100 * tolerance, atol=tolerance * t2[..., 0].max())
    # Late residuals are far smaller than early ones, and each must be right for its own size.
    np.testing.assert_allclose(result.q, q, rtol=100 * tolerance, atol=tolerance**2 * q.max())


def mixtures(rows, inputs, targets=1, seed=0):
    """Simulated correlated inputs (N, K), and targets (N, M) on unlike scales that are not quite linear."""
    random = np.random.default_rng(seed)
    amounts = random.normal(size=(rows, 6))
    X = amounts @ random.normal(size=(6, inputs)) + 0.3 * random.normal(size=(rows, inputs))
    Y = amounts @ random.normal(size=(6, targets)) + np.sin(2 * amounts[:, :1])
    return X * random.uniform(0.5, 3, inputs) + 5, (Y + 3) * 4.0 ** np.arange(targets)


def granulation(tags=KEPT_TAGS):
    """Calibration X and Y, then test X and Y. With `tags=None`, the eight process tags."""
    table = pd.read_csv(GRANULATION)
    return _split(table, list(table.columns[4:12]) if tags is None else tags, ["lod"], "calibration")


def spectra(name, targets):
    """Calibration X and Y, then test X and Y, of a public NIR set."""
    table = pd.read_csv(shared_data(f"{name}.csv"))
    return _split(table, [column for column in table if column.isdigit()], targets, "cal")


def _split(table, inputs, targets, calibration):
    chosen = table["set"] == calibration
    return [table.loc[rows, part].to_numpy(float) for rows in (chosen, ~chosen) for part in (inputs, targets)]
