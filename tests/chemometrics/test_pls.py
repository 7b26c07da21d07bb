import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression

from granusense.chemometrics.pls import fit_pls
from granusense.chemometrics.scaling import Scaling
from tests.support import textbook
from tests.support.textbook import assert_close, mixtures

AUTO = Scaling(True, targets=True)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("shape", [(60, 12, 1), (25, 80, 1), (60, 12, 3)])
def test_matches_scikit_learn(shape, scale):
    X, Y = mixtures(*shape)
    fit = fit_pls(X, Y, 5, Scaling(scale, scale))
    peer = PLSRegression(5, scale=scale, tol=1e-26, max_iter=5000).fit(X, Y)
    signs = np.sign(np.sum(fit.weights * peer.x_weights_, axis=0))
    assert_close(fit.predict(X)[:, -1], peer.predict(X))
    assert_close(fit.weights * signs, peer.x_weights_)
    assert_close(fit.rotations * signs, peer.x_rotations_)
    assert_close(fit.loadings * signs, peer.x_loadings_)
    assert_close(fit.score_variance, peer.x_scores_.var(axis=0, ddof=1))


@pytest.mark.parametrize(("name", "target"), [("tecator", "fat"), ("gasoline", "octane")])
def test_stays_accurate_on_ill_conditioned_spectra(name, target):
    X, Y, new, _ = textbook.spectra(name, [target])
    expected = PLSRegression(20, scale=False).fit(X, Y).predict(new)
    assert_close(fit_pls(X, Y, 20, Scaling()).predict(new)[:, -1], expected)


def test_gasoline_reference():
    X, Y, new, truth = textbook.spectra("gasoline", ["octane"])
    errors = fit_pls(X, Y, 5, Scaling()).predict(new)[..., 0] - truth
    assert np.sqrt(np.mean(errors**2, axis=0)) == pytest.approx(
        [1.1696, 0.2445, 0.2341, 0.3287, 0.2780], abs=5e-5
    )


@given(st.integers(-6, 6), st.integers(-6, 6), st.sampled_from([0, 1e5]), st.booleans(), st.integers(1, 3))
def test_units_and_offsets_change_nothing(x_power, y_power, offset, scale, targets):
    X, Y = mixtures(30, 8, targets)
    moved, scaling = (X + offset) * 10.0**x_power, Scaling(scale, scale)
    actual = fit_pls(moved, Y * 10.0**y_power, 8, scaling).predict(moved) / 10.0**y_power
    assert_close(actual, fit_pls(X, Y, 8, scaling).predict(X))


def test_whole_weights_act_as_repeated_rows():
    X, Y = mixtures(30, 8, 2)
    counts = np.arange(30) % 4
    repeated = fit_pls(X.repeat(counts, axis=0), Y.repeat(counts, axis=0), 4, AUTO)
    assert_close(fit_pls(X, Y, 4, AUTO, counts * 1e-9).predict(X), repeated.predict(X))


def test_only_masked_columns_are_scaled():
    X, Y = mixtures(30, 4)
    mask = np.array([True, False, True, False])
    assert_close(fit_pls(X, Y, 2, Scaling(mask)).x_scale, np.where(mask, X.std(axis=0, ddof=1), 1))


def test_a_column_that_differs_only_by_rounding_is_constant():
    X, Y = mixtures(30, 4)
    padded = np.column_stack([X, np.resize([0.3, 0.1 + 0.2], 30) * 2.0**40])
    fit = fit_pls(padded, Y, 5, AUTO)
    assert (fit.components, fit.x_scale[-1]) == (4, 1)
    assert_close(fit.predict(padded), fit_pls(X, Y, 4, AUTO).predict(X))


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("targets", [1, 2])
def test_stops_at_the_rank(offset, targets):
    X, Y = mixtures(30, 3, targets)
    collinear = X @ np.random.default_rng(1).normal(size=(3, 40)) + offset
    assert fit_pls(collinear, Y, 10, AUTO).components == 3
    assert fit_pls(*mixtures(6, 40, targets), 10, AUTO).components == 5
    assert fit_pls(X, np.full_like(Y, 0.1), 2, AUTO).components == 0


def test_refuses_what_it_cannot_fit():
    X, Y = mixtures(10, 3)
    with pytest.raises(ValueError, match="finite"):
        fit_pls(np.where(X[0, 0] == X, np.nan, X), Y, 2, AUTO)
    with pytest.raises(ValueError, match="same rows"):
        fit_pls(X, Y[1:], 2, AUTO)
    with pytest.raises(ValueError, match="negative"):
        fit_pls(X, Y, 2, AUTO, -np.ones(10))
    with pytest.raises(ValueError, match="at least 1"):
        fit_pls(X, Y, 0, AUTO)
