import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import savgol_filter

from granusense.chemometrics.preprocess import MSC, SNV, Detrend, SavitzkyGolay, preprocess

SPECTRA = np.random.default_rng(0).normal(size=(3, 41)).cumsum(axis=1)


@given(st.integers(2, 20), st.integers(2, 4), st.integers(0, 2))
def test_savitzky_golay_matches_scipy(half, order, derivative):
    expected = savgol_filter(SPECTRA, 2 * half + 1, order, derivative, mode="nearest")
    np.testing.assert_allclose(SavitzkyGolay(2 * half + 1, order, derivative)(SPECTRA), expected, atol=1e-8)


@given(st.floats(1e-6, 1e6), st.floats(-10, 10))
def test_snv_removes_gain_and_offset(gain, offset):
    expected = (SPECTRA - SPECTRA.mean(axis=1, keepdims=True)) / SPECTRA.std(axis=1, ddof=1, keepdims=True)
    np.testing.assert_allclose(SNV()(gain * (SPECTRA + offset)), expected, atol=1e-10)


@given(st.floats(0.1, 10), st.floats(-10, 10))
def test_msc_restores_its_reference(gain, offset):
    np.testing.assert_allclose(MSC(SPECTRA[0])(gain * SPECTRA[:1] + offset), SPECTRA[:1], atol=1e-9)


def test_detrend_leaves_what_a_parabola_cannot_fit():
    x = np.arange(41)
    expected = [row - np.polyval(np.polyfit(x, row, 2), x) for row in SPECTRA]
    np.testing.assert_allclose(Detrend()(SPECTRA), expected, atol=1e-9)


def test_no_derivative_spans_the_gap_between_ranges():
    steps = np.r_[np.zeros(20), np.ones(21)][None]
    assert np.abs(preprocess(steps, (SavitzkyGolay(7, 2, 1),), breaks=(20,))).max() < 1e-12
