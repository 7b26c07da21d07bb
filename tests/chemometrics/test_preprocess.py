import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import savgol_filter

from granusense.chemometrics.preprocess import SNV, SavitzkyGolay

SPECTRA = np.random.default_rng(0).normal(size=(3, 41)).cumsum(axis=1)


@given(st.integers(2, 20), st.integers(2, 4), st.integers(0, 2))
def test_savitzky_golay_matches_scipy(half, order, derivative):
    expected = savgol_filter(SPECTRA, 2 * half + 1, order, derivative, mode="nearest")
    np.testing.assert_allclose(SavitzkyGolay(2 * half + 1, order, derivative)(SPECTRA), expected, atol=1e-8)


@given(st.floats(1e-6, 1e6), st.floats(-10, 10))
def test_snv_removes_gain_and_offset(gain, offset):
    expected = (SPECTRA - SPECTRA.mean(axis=1, keepdims=True)) / SPECTRA.std(axis=1, ddof=1, keepdims=True)
    np.testing.assert_allclose(SNV()(gain * (SPECTRA + offset)), expected, atol=1e-10)
