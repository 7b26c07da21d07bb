import numpy as np

from granusense.chemometrics.pds import fit_pds, interpolation

AXIS = np.arange(40.0)
SPECTRA = np.random.default_rng(0).normal(size=(30, 40))


def test_interpolation_draws_straight_lines_and_repeats_the_ends():
    wanted = np.linspace(-1, 40, 57)
    expected = [np.interp(wanted, AXIS, spectrum) for spectrum in SPECTRA]
    for width in (3, 9, 99):
        np.testing.assert_allclose(interpolation(AXIS, wanted, width)(SPECTRA), expected, atol=1e-12)


def test_a_shift_gain_and_offset_are_recovered():
    wanted = 1.2 * interpolation(AXIS, AXIS + 0.7, 3)(SPECTRA) + AXIS
    (pds,) = fit_pds(SPECTRA[:20], wanted[:20], interpolation(AXIS, AXIS, 5), [1e-10])
    np.testing.assert_allclose(pds(SPECTRA[20:]), wanted[20:], atol=1e-6)


def test_a_stiff_ridge_leaves_only_the_offset():
    (pds,) = fit_pds(SPECTRA, 2 * SPECTRA + 1, interpolation(AXIS, AXIS, 5), [1e12])
    np.testing.assert_allclose(pds(SPECTRA), SPECTRA + SPECTRA.mean(axis=0) + 1, atol=1e-9)
