from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from granusense.estimators import LWPLS, PLS
from tests.support.commands import calibrate, predict, refusal, succeed, write_toml
from tests.support.data import GRANULATION
from tests.support.recipes import COMMERCIAL, FOUR_TAGS, ROWS, granulation, nir

AUTO = granulation(model=None, validation=None)


def on_tags(tmp_path, X, y, **model):
    rows = pd.DataFrame(X).add_prefix("x")
    rows.assign(y=y, batch=np.arange(len(y)) // 10).to_csv(tmp_path / "rows.csv", index=False)
    data = {"file": "rows.csv", "batch": "batch"}
    return calibrate(
        tmp_path,
        {"name": "y", "targets": {"y": "-"}, "data": data, "tags": {"columns": list(rows)}, "model": model},
    )


def test_the_model_is_the_mean_of_the_settings_it_lists(tmp_path):
    figures, known = calibrate(tmp_path, AUTO), ROWS[ROWS["set"] == "calibration"]
    assert len(figures["averaged"]) > 1
    members = [
        LWPLS(s["components"], s["localization"]) if s["localization"] else PLS(s["components"])
        for s in figures["averaged"]
    ]
    each = [member.fit(known[FOUR_TAGS], known["lod"]).predict(COMMERCIAL[FOUR_TAGS]) for member in members]
    estimates = predict(figures["model"], GRANULATION).loc[COMMERCIAL.index, "lod_estimate"]
    assert list(estimates) == pytest.approx(list(np.mean(each, axis=0)), rel=1e-8)


def test_a_straight_line_gets_plain_pls_and_a_curve_does_not(tmp_path):
    random = np.random.default_rng(0)
    X, noise = random.normal(size=(120, 3)), 0.1 * random.normal(size=120)
    straight = on_tags(tmp_path, X, X @ [1, 2, 3] + noise)
    assert [setting["method"] for setting in straight["averaged"]] == ["pls"]
    curved, plain = (
        on_tags(tmp_path, X, X[:, 0] ** 2 + noise, method=m)["targets"]["y"] for m in ("auto", "pls")
    )
    assert curved["expected_error"] < 0.5 * plain["expected_error"]


def test_few_biased_rows_stay_valid_and_wrong(tmp_path):
    figures = calibrate(tmp_path, AUTO)
    assert figures["targets"]["lod"]["rmsep"] <= 0.5
    assert figures["targets"]["lod"]["rejected"] <= 2 / 19
    biased = [
        COMMERCIAL.assign(**{tag: COMMERCIAL[tag] + sign * size})
        for tag in FOUR_TAGS
        for size in ((10, 20, 30) if "humidity" in tag else (3, 6, 10))
        for sign in (-1, 1)
    ]
    pd.concat(biased).to_csv(tmp_path / "biased.csv", index=False)
    rows = predict(figures["model"], tmp_path / "biased.csv")
    assert ((rows["lod"] - rows["lod_reference"]).abs() > 2).mean() <= 0.05
    assert rows["reason"].str.contains("settings disagree on lod").any()


@pytest.mark.parametrize("select", [None, "uve"])
def test_a_permuted_target_shows_no_skill(tmp_path, campaign, select):
    rows = pd.read_csv(campaign).query("phase in ('spraying', 'drying')")[::8]
    rows.assign(lod=np.random.default_rng(0).permutation(rows["lod"])).to_csv(
        tmp_path / "rows.csv", index=False
    )
    spectrum = {"unit": "nm", "select": select, "preprocess": ["first-derivative"] if select else None}
    lod = calibrate(tmp_path, nir("rows.csv", spectrum=spectrum, model=None))["targets"]["lod"]
    assert lod["q2"] < 0.05
    assert lod["expected_error"] > lod["rmsecv"]


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_any_workers_give_the_same_file(tmp_path):
    recipe, files = write_toml(tmp_path / "recipe.toml", AUTO), set()
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        for options in (("--jobs", 1), ("--jobs", 2), ("--cluster", cluster.scheduler_address)):
            succeed("calibrate", recipe, "--out", tmp_path, *options)
            files.add(Path(tmp_path / "lod-process.gsm").read_bytes())
        assert cluster.scheduler.n_tasks > 0
    assert len(files) == 1


def test_a_cluster_that_is_no_address(tmp_path):
    recipe = write_toml(tmp_path / "recipe.toml", AUTO)
    assert "no Dask scheduler" in refusal("calibrate", recipe, "--out", tmp_path, "--cluster", "nonsense://x")
