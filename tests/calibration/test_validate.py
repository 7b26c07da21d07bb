import json

import pandas as pd
import pytest

from granusense.simulator.export import export_batches
from tests.support.commands import calibrate, refusal, run, succeed, write_toml
from tests.support.data import GRANULATION
from tests.support.recipes import COMMERCIAL, FOUR_TAGS, ROWS, granulation, nir

CRITERIA = {"max_rmsep": 0.5, "max_rejected": 0.1}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return calibrate(tmp_path_factory.mktemp("validate"), granulation(criteria=CRITERIA))["model"]


def saved(rows, folder):
    rows.to_csv(folder / "rows.csv", index=False)
    return folder / "rows.csv"


def test_a_good_model_passes_its_stored_criteria(model, tmp_path):
    result = json.loads(succeed("validate", model, saved(COMMERCIAL, tmp_path), "--json"))
    assert result["figures"]["lod"]["rmse"] == pytest.approx(0.449, abs=1e-3)
    assert (result["passed"], result["reused"]) == (True, [])


def test_a_failure_exits_1_and_names_the_criterion(model, tmp_path):
    result = run("validate", model, saved(COMMERCIAL.assign(lod=COMMERCIAL["lod"] + 1), tmp_path))
    assert result.code == 1
    assert "FAIL  RMSEP" in result.out
    assert "pass  Rejected share" in result.out


@pytest.mark.parametrize("missing", [5, 19])
def test_rows_that_cannot_be_predicted_count_as_rejected(model, tmp_path, missing):
    rows = COMMERCIAL.copy()
    rows.loc[rows.index[:missing], "product_temperature"] = None
    result = run("validate", model, saved(rows, tmp_path), "--json")
    figures = json.loads(result.out)["figures"]["lod"]
    assert (result.code, figures["unpredicted"], figures["rows"]) == (1, missing, 19 - missing)
    assert figures["rejected"] >= missing / 19
    assert f"{missing} of 19 rows cannot be predicted: product_temperature" in result.err


def test_the_calibration_data_is_recognised(model, tmp_path):
    result = run("validate", model, saved(ROWS[:0:-1], tmp_path), "--json")
    assert json.loads(result.out)["figures"]["lod"]["rows"] == 19
    assert "29 rows are calibration rows" in result.err
    assert "no row can be judged" in refusal("validate", model, saved(ROWS[:20], tmp_path))


def test_a_model_that_is_mostly_silent_fails(model, tmp_path):
    recipe = write_toml(tmp_path / "r.toml", granulation(criteria={"max_rmsep": 5}))
    rows = COMMERCIAL.assign(product_temperature=COMMERCIAL["product_temperature"][:2])
    assert run("validate", model, saved(rows, tmp_path), "--recipe", recipe).code == 1


def test_a_recipe_supplies_criteria_and_its_test_rows(model, tmp_path):
    recipe = granulation(criteria={"min_rows": 20}, tags={"columns": ["spray_rate", *FOUR_TAGS[::-1]]})
    result = run("validate", model, "--recipe", write_toml(tmp_path / "r.toml", recipe), "--json")
    figures = json.loads(result.out)["figures"]["lod"]
    assert (result.code, figures["rows"], round(figures["rmse"], 3)) == (1, 19, 0.449)


def test_a_recipe_joins_spectra_to_lab_results(model_files, tmp_path):
    export_batches(campaign := tmp_path / "new.csv", batches=3, seed=4, interval=120)
    saved(pd.read_csv(campaign)[["time", "batch", "phase", "lod"]][::7], tmp_path)
    recipe = nir("rows.csv", criteria={"min_r2": 0.9})
    recipe["spectrum"] |= {"file": campaign, "max_age": 60}
    out = succeed(
        "validate", model_files / "lod-nir.gsm", "--recipe", write_toml(tmp_path / "r.toml", recipe)
    )
    assert "simulated data" in out


def test_mistakes(model, model_files, tmp_path):
    assert "no criteria" in refusal("validate", model_files / "lod-process.gsm", GRANULATION)
    assert "give files" in refusal("validate", model)
    assert "lod" in refusal("validate", model, saved(COMMERCIAL.drop(columns="lod"), tmp_path))
    assert "no row can be judged" in refusal("validate", model, saved(COMMERCIAL.assign(lod=None), tmp_path))
    for changes, message in (
        ({"tags": {"columns": FOUR_TAGS[:3]}}, "give exhaust_air_humidity"),
        ({"targets": {"lod": "g/kg"}}, "does not predict"),
    ):
        recipe = write_toml(tmp_path / "r.toml", granulation(criteria=CRITERIA, **changes))
        assert message in refusal("validate", model, "--recipe", recipe)
