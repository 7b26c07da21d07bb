"""Published and independently reproduced figures, reached through the commands."""

import json

import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

from tests.support.commands import calibrate, predict, succeed
from tests.support.data import GRANULATION, shared_data
from tests.support.recipes import COMMERCIAL, EIGHT_TAGS, FOUR_TAGS, granulation


def errors(figures, target="lod"):
    return figures["targets"][target]["rmsecv"], figures["targets"][target]["rmsep"]


def test_pls_on_eight_tags_fails_at_commercial_scale(tmp_path):
    figures = calibrate(tmp_path, granulation(tags={"columns": EIGHT_TAGS}, model={"method": "pls"}))
    assert figures["components"] == 6
    assert errors(figures) == (approx(1.581, abs=5e-4), approx(27.19, abs=5e-3))
    assert figures["targets"]["lod"]["rejected"] == 1


def test_vip_keeps_the_four_scale_free_tags(tmp_path):
    tags = {"columns": EIGHT_TAGS, "select": "vip"}
    figures = calibrate(tmp_path, granulation(tags=tags, model={"method": "pls"}))
    expected = [0.830, 1.046, 0.751, 0.827, 0.733, 1.244, 1.231, 1.170]
    assert list(figures["vip"].values()) == approx(expected, abs=5e-4)
    assert (figures["tags"], figures["components"]) == (FOUR_TAGS, 1)
    assert errors(figures) == approx((1.778, 3.489), abs=5e-4)


def test_the_shipped_recipe_is_the_papers_model(tmp_path):
    figures = json.loads(
        succeed("calibrate", GRANULATION.with_name("recipe.toml"), "--out", tmp_path, "--json")
    )
    assert errors(figures) == approx((0.699, 0.449), abs=5e-4)
    rows = predict(figures["model"], GRANULATION).query("set == 'validation'")
    assert list(rows["lod"][:3]) == approx([3.970, 4.078, 4.268], abs=5e-4)
    assert (rows["t2"].max(), rows["t2_limit"].max()) == (approx(17.7, abs=0.05), approx(19.09, abs=5e-3))
    assert (rows["q"] == 0).all()
    assert (rows["status"] == "valid").sum() >= 17


@pytest.mark.parametrize(("localization", "rmsep"), [(0.2, 1.42), (0.3, 0.86), (0.5, 0.67)])
def test_localization(tmp_path, localization, rmsep):
    model = {"method": "lwpls", "components": 4, "localization": localization}
    assert errors(calibrate(tmp_path, granulation(model=model)))[1] == approx(rmsep, abs=5e-3)


@pytest.mark.parametrize("tag", ["product_temperature", "exhaust_air_temperature"])
@pytest.mark.parametrize("bias", [-10, 10])
def test_a_biased_thermometer_is_caught_and_named(model_files, tmp_path, tag, bias):
    COMMERCIAL.assign(**{tag: COMMERCIAL[tag] + bias}).to_csv(tmp_path / "biased.csv", index=False)
    rows = predict(model_files / "lod-process.gsm", tmp_path / "biased.csv")
    withheld = rows[rows["status"] != "valid"]
    assert len(withheld) >= 17
    assert withheld["lod"].isna().all()
    assert withheld["reason"].str.startswith(tag).mean() > 0.5


def spectral(file, target, test, preprocess, components):
    return {
        "name": "spectral",
        "targets": {target: "%"},
        "data": {"file": shared_data(file), "test": {"set": test}},
        "spectrum": {"unit": "nm", "preprocess": preprocess, "scale": False},
        "model": {"method": "pls", "components": components},
    }


@pytest.mark.parametrize(
    ("components", "rmsep"), [(1, 1.1696), (2, 0.2445), (3, 0.2341), (4, 0.3287), (5, 0.2780)]
)
def test_gasoline(tmp_path, components, rmsep):
    figures = calibrate(tmp_path, spectral("gasoline.csv", "octane", ["test"], [], components))
    assert errors(figures, "octane")[1] == approx(rmsep, abs=5e-5)


def test_tecator(tmp_path):
    steps = ["snv", {"savgol": {"window": 15, "order": 3, "derivative": 2}}]
    figures = calibrate(tmp_path, spectral("tecator.csv", "fat", ["test", "val"], steps, 15))
    assert errors(figures, "fat")[1] == approx(2.2224756, abs=5e-7)


@pytest.mark.parametrize("preprocess", [None, [], ["snv"]])
def test_another_spectrometer_is_not_valid(tmp_path, preprocess):
    model = calibrate(
        tmp_path, spectral("tablets-instrument1.csv.gz", "assay", ["test", "val"], preprocess, None)
    )
    own, other = (
        predict(model["model"], shared_data(f"tablets-instrument{n}.csv.gz")).query("set == 'test'")
        for n in (1, 2)
    )
    assert (own["status"] == "valid").mean() >= 0.93
    assert (other["status"] == "valid").mean() <= 0.05


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_units_change_no_status(model_files, tmp_path, factor):
    rows = pd.read_csv(GRANULATION)
    rows[["lod", *FOUR_TAGS[:2]]] *= factor
    rows.to_csv(tmp_path / "rows.csv", index=False)
    recipe = granulation(targets={"lod": "any"})
    recipe["data"]["file"] = "rows.csv"
    scaled = predict(calibrate(tmp_path, recipe)["model"], tmp_path / "rows.csv")
    plain = predict(model_files / "lod-process.gsm", GRANULATION)
    assert list(scaled["status"]) == list(plain["status"])
    for column in ("lod_estimate", "lod_upper"):
        assert list(scaled[column] / factor) == approx(list(plain[column]), rel=1e-8)
