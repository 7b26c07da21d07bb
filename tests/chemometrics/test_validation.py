import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from granusense.chemometrics.pls import fit_pls
from granusense.chemometrics.scaling import Scaling
from granusense.chemometrics.validation import cross_validate_lwpls, cross_validate_pls
from tests.support import textbook
from tests.support.textbook import assert_close, assert_same_results, mixtures

AUTO = Scaling(True, targets=True)


def interleaved(rows, folds):
    return [np.arange(first, rows, folds) for first in range(folds)]


def check(X, Y, folds, components, scaling, localizations=(0.5,), every=1):
    plain = cross_validate_pls(X, Y, folds, components, scaling, diagnostics=True)
    rows = plain.rows[::every]
    expected = textbook.cross_validate(X, Y, folds, rows, components, [np.inf, *localizations], scaling)
    sample = type(plain)(rows, plain.estimates[::every], plain.t2[::every], plain.q[::every])
    assert_same_results(sample, [part[:, :1] for part in expected])
    local = cross_validate_lwpls(X, Y, folds, components, localizations, scaling, True, rows[::-1])
    assert local.rows.tolist() == rows.tolist()
    assert_same_results(local, [part[:, 1:] for part in expected])


@pytest.mark.parametrize(
    ("tags", "components", "rmsecv", "rmsep"),
    [(None, 6, 1.581, 27.19), (textbook.KEPT_TAGS, 1, 1.778, 3.489)],
)
def test_granulation_pls_reference(tags, components, rmsecv, rmsep):
    X, Y, new, truth = textbook.granulation(tags)
    curve = cross_validate_pls(X, Y, interleaved(30, 30), X.shape[1], AUTO).rmse(Y)[0, :, 0]
    assert curve.argmin() + 1 == components
    assert curve.min() == pytest.approx(rmsecv, abs=5e-4)
    errors = fit_pls(X, Y, components, AUTO).predict(new)[:, -1] - truth
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(rmsep, rel=2e-4)


def test_granulation_lwpls_reference():
    X, Y, _, _ = textbook.granulation()
    held = cross_validate_lwpls(X, Y, interleaved(30, 30), 4, [0.4], AUTO)
    assert held.rmse(Y)[0, -1, 0] == pytest.approx(0.699, abs=5e-4)
    assert held.t2 is held.q is None
    check(X, Y, interleaved(30, 30), 4, AUTO, [0.05, 0.4])


@given(
    st.integers(20, 45),
    st.sampled_from([1, 6, 14, 70]),
    st.integers(1, 3),
    st.sampled_from([2, 7, 20]),
    st.sampled_from(["none", "some", "all"]),
    st.sampled_from([1e-6, 1, 1e6]),
    st.sampled_from([0, 1e5]),
)
def test_matches_refitting_each_fold(rows, inputs, targets, folds, scaled, unit, offset):
    X, Y = mixtures(rows, inputs, targets, seed=rows)
    scaling = {"none": Scaling(), "some": Scaling(np.arange(inputs) % 2 == 0), "all": AUTO}[scaled]
    X = (X + offset) * (1 if scaled == "some" else unit)
    # The last three rows are never held out.
    check(X, Y / unit, interleaved(rows - 3, min(folds, rows - 3)), min(inputs, 4), scaling, every=4)


@pytest.mark.parametrize("scaling", [Scaling(), AUTO])
@pytest.mark.parametrize(("name", "target"), [("tecator", "fat"), ("gasoline", "octane")])
def test_ill_conditioned_spectra(name, target, scaling):
    X, Y, _, _ = textbook.spectra(name, [target])
    check(X, Y, interleaved(len(X), 10), 20, scaling, every=23)


@pytest.mark.parametrize("scaling", [Scaling(), AUTO])
@pytest.mark.parametrize("inputs", [5, 60])
def test_a_column_that_varies_in_one_fold_only(inputs, scaling):
    X, Y = mixtures(30, inputs)
    folds = interleaved(30, 5)
    X[:, 0] = 0.1
    X[folds[2], 0] = 7.3
    check(X, Y, folds, 3, scaling)


def test_a_wild_value_does_not_blur_the_fold_that_holds_it_out():
    X, Y = mixtures(30, 5)
    X[0, 0] = 1e12
    folds = interleaved(30, 5)
    training = np.delete(X, folds[0], axis=0), np.delete(Y, folds[0], axis=0)
    held = cross_validate_pls(X, Y, folds, 3, AUTO)
    assert_close(held.estimates[folds[0][1:], 0], fit_pls(*training, 3, AUTO).predict(X[folds[0][1:]]))


@pytest.mark.parametrize(("shape", "rank"), [((6, 40), 4), ((30, 3), 3)])
def test_counts_past_the_rank_repeat_the_last(shape, rank):
    X, Y = mixtures(*shape)
    folds = interleaved(len(X), len(X))
    for held in (
        cross_validate_pls(X, Y, folds, 8, Scaling(), True),
        cross_validate_lwpls(X, Y, folds, 8, [1], Scaling(), True),
    ):
        for values in (held.estimates, held.t2, held.q):
            assert_close(values[:, :, rank:], values[:, :, [rank - 1] * (8 - rank)], 1e-14)


def test_many_folds_run_in_blocks():
    X, Y = mixtures(900, 100)
    check(X, Y, interleaved(900, 900), 8, AUTO, every=280)


@pytest.mark.parametrize(
    ("folds", "message"),
    [([[0, 1], [1]], "only once"), ([[10]], "0 to 9"), ([range(10)], "none to train"), ([], "at least one")],
)
def test_refuses_bad_folds(folds, message):
    with pytest.raises(ValueError, match=message):
        cross_validate_pls(*mixtures(10, 3), [np.array(fold) for fold in folds], 2, AUTO)
