import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from granusense.errors import UserError
from granusense.model.spectrum import Axis, resample

TARGET = Axis(np.linspace(1100, 2100, 251), "nm")


def bands(nm):
    return np.exp(-(((nm - 1450) / 40) ** 2)) + np.exp(-(((nm - 1940) / 30) ** 2))


@given(st.integers(900, 2300), st.booleans())
def test_any_fine_grid_gives_the_same_spectrum(points, falling):
    wavenumbers = np.linspace(4000, 12500, points)[:: -1 if falling else 1]
    moved = resample(bands(1e7 / wavenumbers), Axis(wavenumbers, "cm-1"), TARGET)
    np.testing.assert_allclose(moved, bands(TARGET.points), atol=1e-4)


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (np.linspace(1101, 2100, 500), "does not cover"),
        (np.linspace(1000, 2200, 30), "too far apart"),
        (np.r_[1000:1400, 1500:2200], "too far apart for the model near 1400 nm"),
    ],
)
def test_nothing_is_invented(points, message):
    with pytest.raises(UserError, match=message):
        resample(bands(points), Axis(points.astype(float), "nm"), TARGET)
