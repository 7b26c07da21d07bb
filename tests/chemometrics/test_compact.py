import numpy as np
import pytest

from granusense.chemometrics.compact import CompactLibrary
from granusense.chemometrics.library import Library
from granusense.chemometrics.lwpls import LocalPLS
from granusense.chemometrics.scaling import Scaling
from tests.support import textbook

ROWS, INPUTS = 1200, 220
EVEN = np.full(ROWS, 1 / ROWS)


def redundant():
    """A library that twelve factors explain but for a little noise, and three queries like it."""
    random = np.random.default_rng(0)
    factors = random.normal(size=(ROWS + 3, 12)) * 0.8 ** np.arange(12)
    X = factors @ random.normal(size=(12, INPUTS)) + 0.005 * random.normal(size=(ROWS + 3, INPUTS))
    Y = factors.sum(axis=1, keepdims=True) + np.sin(factors[:, :1])
    return X[:ROWS], Y[:ROWS], X[ROWS:]


def check_alone(X, Y, queries, components, localization):
    model = LocalPLS(X, Y, Scaling())
    for query in queries[:, None]:
        expected = textbook.solve(X, Y, query, components, [localization], Scaling())
        textbook.assert_same_results(model.solve(query, components, [localization]), expected)


@pytest.mark.parametrize("localization", [0.1, 0.5, 5])
@pytest.mark.parametrize("components", [1, 3, 8, 16])
def test_lone_queries_match_the_textbook(components, localization):
    X, Y, queries = redundant()
    queries[0] = X[0]
    queries[1, 7] += 100
    check_alone(X, Y, queries, components, localization)


@pytest.mark.parametrize("unit", [1e-45, 1e45])
def test_units_beyond_single_precision(unit):
    X, Y, queries = redundant()
    check_alone(X * unit, Y / unit, queries * unit, 6, 1)


def test_columns_of_very_different_sizes():
    X, Y, queries = redundant()
    sizes = np.where(np.arange(INPUTS) == 100, 1e7, 1)
    check_alone(X * sizes, Y, queries * sizes, 4, 1)


def test_only_safe_fits_are_trusted():
    X, Y, _ = redundant()
    compact = CompactLibrary.of(Library.prepare(X, Y, Scaling()))
    usual, few = np.zeros(INPUTS), np.where(np.arange(ROWS) < 20, 1 / 20, 0)
    assert compact.trusted_fit(usual, 8, EVEN) is not None
    assert compact.trusted_fit(usual, 16, EVEN) is None
    assert compact.trusted_fit(usual, 8, few) is None
    assert compact.trusted_fit(usual + 1, 8, EVEN) is None


def test_small_or_unredundant_libraries_have_no_compact_form():
    X, Y, _ = redundant()
    noise = np.random.default_rng(0).normal(size=X.shape)
    for rows, targets in [(X[:500], Y[:500]), (noise, Y), (0 * X, Y)]:
        assert CompactLibrary.of(Library.prepare(rows, targets, Scaling())) is None
