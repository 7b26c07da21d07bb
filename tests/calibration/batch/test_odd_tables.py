"""Batch tables as plants write them."""

import numpy as np
import pandas as pd
import pytest

from granusense import load_model
from granusense.model.batch import Trace
from tests.support.commands import calibrate, predict, run


def batch(name, phases=(4, 5, 6)):
    """Simulated. The moisture is recorded in phase 4 only."""
    random = np.random.default_rng(name)
    phase = np.concatenate([np.full(6 if code == 6 else 15, code) for code in phases])
    heat, moisture = 10 * phase + random.normal(0, 1, (2, len(phase)))
    columns = {"phase": phase, "step": np.arange(len(phase)), "heat": heat, "moisture": moisture}
    return pd.DataFrame(columns).assign(batch=f"B{name}", moisture=np.where(phase == 4, moisture, np.nan))


def calibrated(folder, batches):
    pd.concat(batches).to_csv(folder / "good.csv", index=False)
    data = {"file": "good.csv", "batch": "batch", "phase": "phase", "time": "step"}
    tags = {"columns": ["heat", "moisture"]}
    return calibrate(folder, {"name": "odd", "data": data, "tags": tags, "model": {"method": "tucker3"}})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return calibrated(tmp_path_factory.mktemp("odd"), map(batch, range(16)))["model"]


@pytest.fixture
def judge(model, tmp_path):
    def judge(rows):
        rows.to_csv(tmp_path / "new.csv", index=False)
        return predict(model, tmp_path / "new.csv").iloc[0]

    return judge


def test_a_tag_is_not_missed_where_no_good_batch_records_it(judge):
    assert judge(batch(50))["status"] == "valid"


@pytest.mark.parametrize(("column", "plus"), [("phase", 0.0), ("step", 12345), ("step", 45000)])
def test_codes_with_a_decimal_point_and_large_step_numbers_change_nothing(judge, column, plus):
    rows = batch(50)
    assert judge(rows.assign(**{column: rows[column] + plus}))["q"] == judge(rows)["q"]


def test_phases_in_another_order_are_not_valid(judge):
    assert judge(batch(50, (5, 4, 6)))["reason"] == "the phases did not run in the order 4, 5, 6"


def test_a_tag_that_is_missing_throughout_a_short_phase_is_not_valid(judge):
    rows = batch(50)
    rows.loc[rows["phase"] == 6, "heat"] = np.nan
    assert judge(rows)["reason"] == 'heat is missing in all of the phase "6"'


def test_predict_says_which_rows_it_did_not_judge(model, tmp_path):
    batch(50, (4, 9, 5, 6)).to_csv(tmp_path / "new.csv", index=False)
    assert 'phase "9" are not judged (batch B50)' in run("predict", model, tmp_path / "new.csv").err


def test_calibration_tells_of_a_name_used_twice_and_of_batches_that_would_get_no_verdict(tmp_path):
    again = batch(20).assign(batch="B0", step=lambda rows: rows["step"] + 5000)
    figures = calibrated(tmp_path, [*map(batch, range(9)), batch(9).assign(moisture=np.nan), again])
    assert "batch B0 goes on after a long break" in figures["account"][0]
    assert "good batches lack too much to get a verdict" in figures["cautions"][1]


def test_a_sensor_frozen_at_a_usual_value_is_not_valid(judge):
    rows = batch(50)
    rows.loc[rows["phase"] == 5, "heat"] = 50
    assert judge(rows)["reason"] == 'heat is frozen at 50 in all of the phase "5"'


def test_a_sensor_frozen_for_part_of_a_phase_is_not_valid(judge, model):
    rows = batch(50)
    rows.loc[16:27, "heat"] = 50
    assert judge(rows)["reason"].startswith('heat is frozen in the phase "5"')
    so_far = rows[:29]
    trace = Trace(
        so_far["step"].to_numpy(float), so_far[["heat", "moisture"]].to_numpy(), so_far["phase"].map(str)
    )
    assert load_model(model).follow(trace).outputs["deviation"].status == "bad_input"


def test_percent_cells_are_read_in_the_tags_unit(tmp_path):
    def in_percent(rows):
        return rows.assign(heat=rows["heat"].map("{}%".format))

    pd.concat(map(in_percent, map(batch, range(16)))).to_csv(tmp_path / "good.csv", index=False)
    data = {"file": "good.csv", "batch": "batch", "phase": "phase", "time": "step"}
    tags = {"columns": ["heat", "moisture"], "units": {"heat": "g/g"}}
    recipe = {"name": "odd", "data": data, "tags": tags, "model": {"method": "tucker3"}}
    model, new = calibrate(tmp_path, recipe)["model"], batch(50)
    new.assign(heat=new["heat"] / 100).to_csv(tmp_path / "new.csv", index=False)
    assert predict(model, tmp_path / "new.csv")["status"][0] == "valid"
    in_percent(new).to_csv(tmp_path / "new.csv", index=False)
    assert predict(model, tmp_path / "new.csv")["status"][0] == "valid"
