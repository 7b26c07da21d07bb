from dataclasses import replace
from math import inf, nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from granusense.model.prediction import Status
from granusense.model.sizes import ordered_pairs
from granusense.model.spectrum import Axis
from tests.support.recipes import COMMERCIAL, FOUR_TAGS, spectrum_of

ROW = COMMERCIAL.iloc[0][FOUR_TAGS].to_dict()


def test_status_codes_are_the_plcs():
    names = ["no_data", "valid", "out_of_model", "bad_input", "stale", "out_of_phase", "no_model"]
    assert [Status(name).code for name in names] == list(range(7))


def test_the_reason_names_the_failed_sensor(models):
    lod = models["lod-process"].predict(ROW | {"product_temperature": 150})["lod"]
    assert lod.reason == "product_temperature (150 °C) does not fit the other inputs"
    assert (lod.status, lod.value) == ("out_of_model", None)
    assert lod.estimate is not None


@pytest.mark.parametrize("value", [None, nan, inf, "41.3", [41.3], 3.4e38, 10**400])
def test_an_unusable_tag_gets_no_number(models, value):
    lod = models["lod-process"].predict(ROW | {"product_temperature": value})["lod"]
    assert (lod.status, lod.value, lod.estimate) == ("bad_input", None, None)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda s: None, "missing"),
        (lambda s: s[:-1], "has 255 points"),
        (lambda s: [s, s], "one list"),
        (lambda s: ["x"] * 256, "one list"),
        (lambda s: [nan, *s[1:]], "not finite at 1081 nm"),
        (lambda s: [0.0] * 256, "flat"),
    ],
)
def test_an_unusable_spectrum_gets_no_number(models, simulated, spoil, reason):
    lod = models["lod-nir"].predict(spectrum=spoil(spectrum_of(simulated[0])))["lod"]
    assert (lod.status, lod.estimate) == ("bad_input", None)
    assert reason in lod.reason


def test_a_foreign_band_is_located(models, simulated):
    spectrum = np.array(spectrum_of(simulated[0]))
    spectrum[130:140] += 0.05
    assert "most at 1604 to 1689 nm" in models["lod-nir"].predict(spectrum=spectrum)["lod"].reason


def test_one_tag_is_not_drowned_by_the_spectrum(models, simulated):
    row = simulated[0] | {"exhaust_air_temperature": simulated[0]["exhaust_air_temperature"] + 15}
    outputs = models["sizes"].predict(row, spectrum_of(row))
    assert {output.reason.split()[0] for output in outputs.values()} == {"exhaust_air_temperature"}


@pytest.mark.parametrize(
    ("limits", "reason"), [({"min": 5.0}, "not physically possible"), ({"low": 1, "high": 3}, "far outside")]
)
def test_an_implausible_estimate_is_not_valid(models, limits, reason):
    model = models["lod-process"]
    lod = replace(model, targets=(replace(model.targets[0], **limits),)).predict(ROW)["lod"]
    assert lod.value is None
    assert reason in lod.reason


@given(st.lists(st.floats() | st.floats(20, 90), min_size=4, max_size=4))
def test_any_numbers_give_a_status_and_only_a_sound_value(models, values):
    lod = models["lod-process"].predict(dict(zip(FOUR_TAGS, values, strict=True)))["lod"]
    if lod.status == "valid":
        assert 0 <= lod.lower <= lod.value <= lod.upper
        assert lod.t2 <= lod.t2_limit
    else:
        assert lod.value is None
        assert lod.reason


def test_the_axis_may_run_backwards_in_another_unit(models, simulated):
    model, spectrum = models["lod-nir"], spectrum_of(simulated[0])
    wavenumbers = 1e7 / model.inputs.spectrum.axis.points
    turned = model.predict(spectrum=spectrum[::-1], axis=Axis(wavenumbers[::-1], "cm-1"))
    assert turned["lod"].value == model.predict(spectrum=spectrum)["lod"].value is not None


def test_crossed_percentiles_are_not_valid(models, simulated):
    sizes, row = models["sizes"], simulated[0]
    targets = (
        replace(t, name=name)
        for t, name in zip(sizes.targets, ("Dv10", "Dv25", "Dv90", "Dv75", "Dv50"), strict=True)
    )
    outputs = replace(sizes, targets=tuple(targets)).predict(row, spectrum_of(row))
    assert {output.value for output in outputs.values()} == {None}
    assert "would be above" in outputs["Dv50"].reason


def test_only_percentiles_of_one_distribution_are_ordered():
    names = ["dv90", "dv10", "d50_dry", "d10_dry", "lod10", "lod20", "dn50"]
    assert ordered_pairs(names) == [("d10_dry", "d50_dry"), ("dv10", "dv90")]
    assert ordered_pairs(["x1", "x2", "lod10", "lod50"]) == []
    for pair in (("dv50um", "dv90um"), ("sizeDv10", "sizeDv50"), ("Dv0.1", "Dv0.9"), ("psd_010", "psd_050")):
        assert ordered_pairs(pair[::-1]) == [pair]
