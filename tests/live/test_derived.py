"""Runtime, moving averages and averaged spectra, live and at the desk."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from granusense import load_model
from granusense.live.events import Loss, Reading
from granusense.model.prediction import SPECTRUM, Cause, Problem
from granusense.model.signal import Signal, time_weighted_mean
from tests.support.bench import Bench, context, spectrum, tags
from tests.support.commands import calibrate, predict, refusal, write_toml
from tests.support.recipes import nir

RUNTIME = {"runtime": {"runtime": "min"}}
MEAN = {"mean_temperature": {"mean": "product_temperature", "seconds": 300}}


def recipe(campaign, derived, average=1):
    spectra = {"unit": "nm", "preprocess": ["snv"], "scale": True, "average": average}
    return nir(campaign, tags={"columns": ["spray_rate"], "derived": derived}, spectrum=spectra)


def bench_for(tmp_path, campaign, derived, average=1):
    return Bench(load_model(calibrate(tmp_path, recipe(campaign, derived, average))["model"]), max_age=200)


def play(bench, rows, start=0, batch="B-1"):
    times = range(start, start + 120 * len(rows), 120)
    running = bench.line.state.batch
    if running and running != batch:  # another id must hold for a moment to end a batch
        bench.deliver(start - 3, context(start - 3, batch))
    return [
        bench.deliver(time, context(time, batch, row["phase"]), tags(time, row), spectrum(time, row))
        for time, row in zip(times, rows, strict=True)
    ]


def test_the_line_and_the_predict_command_agree(tmp_path, campaign):
    bench = bench_for(tmp_path, campaign, RUNTIME | MEAN, average=3)
    rows = pd.read_csv(campaign).query("batch == 'SIM-0003'")
    bench.deliver(0, context(0, "", "idle"))
    live = play(bench, rows.to_dict("records"), start=60)
    at_the_desk = predict(tmp_path / "lod-nir.gsm", campaign, "--whole-batches").loc[rows.index]
    assert [p.status for p in live] == list(at_the_desk["status"])
    valid = [p.value for p in live if p.status == "valid"]
    assert len(valid) > 30
    assert valid == pytest.approx(list(at_the_desk["lod"].dropna()), rel=1e-9)


def test_runtime_is_known_only_from_a_start_that_was_seen(tmp_path, campaign, simulated):
    bench = bench_for(tmp_path, campaign, RUNTIME)
    assert "the start of batch B-1 was not seen" in play(bench, simulated[:2])[-1].reason
    assert play(bench, simulated[2:3], 500, "B-2")[0].estimate is not None
    bench.line.intake.take(Loss("plc", "down"))
    assert play(bench, simulated[3:4], 700, "B-2")[0].estimate is not None
    bench.line.intake.take(Loss("plc", "down"))
    assert play(bench, simulated[4:5], 900, "B-3")[0].status == "bad_input"


@pytest.mark.parametrize(("derived", "average", "waiting"), [(MEAN, 1, 3), ({}, 3, 2)])
def test_windows_fill_anew_in_each_batch(tmp_path, campaign, simulated, derived, average, waiting):
    bench = bench_for(tmp_path, campaign, derived, average)
    for start, batch in ((0, "B-1"), (600, "B-2")):
        results = play(bench, simulated[:5], start, batch)
        assert [p.status == "bad_input" for p in results] == [True] * waiting + [False] * (5 - waiting)


def test_the_desk_guesses_no_more_than_the_line(tmp_path, campaign):
    model = calibrate(tmp_path, recipe(campaign, RUNTIME))["model"]
    assert predict(model, campaign)["lod_estimate"].isna().all()
    model = calibrate(tmp_path, recipe(campaign, {}, average=3))["model"]
    pd.read_csv(campaign).drop(columns="time").to_csv(tmp_path / "timeless.csv", index=False)
    assert "add their time column" in refusal("predict", model, tmp_path / "timeless.csv")


def test_a_repeat_does_not_fill_an_average(tmp_path, campaign, simulated):
    bench = bench_for(tmp_path, campaign, {}, average=3)
    play(bench, simulated[:2])
    bench.deliver(130, [Reading(SPECTRUM, 130, Problem(Cause.BAD_QUALITY, "blip"))])
    assert "not full" in bench.deliver(140, spectrum(140, simulated[1])).reason


def test_a_longer_window_takes_over_without_a_gap(tmp_path, campaign, simulated):
    bench = bench_for(tmp_path, campaign, MEAN)
    play(bench, simulated[:8])
    longer = {"mean_temperature": {"mean": "product_temperature", "seconds": 900}}
    successor = load_model(calibrate(tmp_path, recipe(campaign, longer))["model"])
    bench.line.install(successor)
    results = play(bench, simulated[8:14], start=960)
    assert all(p.estimate for p in results)
    assert [p.model_id == successor.id for p in (results[0], results[-1])] == [False, True]


def test_a_line_stays_heavy_while_a_heavy_version_is_on_its_way_out(models, tmp_path, campaign, monkeypatch):
    old, successor = models["lod-nir"], load_model(calibrate(tmp_path, recipe(campaign, MEAN))["model"])
    monkeypatch.setattr(type(old), "heavy", property(lambda model: model is old))
    bench = Bench(old)
    bench.line.install(successor)
    assert bench.line.heavy


@pytest.mark.parametrize("cause", ["fault", "batch", "rollback"])
def test_an_old_version_does_not_linger(models, tmp_path, campaign, simulated, cause):
    bench = Bench(models["lod-nir"], max_age=200)
    play(bench, simulated[:1])
    successor = load_model(calibrate(tmp_path, recipe(campaign, MEAN))["model"])
    bench.line.install(successor, bridge=cause != "rollback")
    if cause != "rollback":
        assert play(bench, simulated[1:2], start=120)[0].model_id != successor.id
    row = simulated[2] | (
        {"product_temperature": Problem(Cause.BAD_QUALITY, "dead")} if cause == "fault" else {}
    )
    (result,) = play(bench, [row], start=200, batch="B-2" if cause == "batch" else "B-1")
    assert (result.status, result.model_id) == ("bad_input", successor.id)


def test_one_sources_return_leaves_anothers_windows(tmp_path, campaign, simulated):
    tags_only = nir(campaign, tags={"columns": ["spray_rate"], "derived": MEAN}, spectrum=None, model=None)
    bench = Bench(load_model(calibrate(tmp_path, tags_only)["model"]), spectrum_server="nir")
    play(bench, simulated[:5])
    assert bench.deliver(481, source="nir").estimate is not None


def test_rows_too_sparse_for_a_window(tmp_path, campaign):
    short = {"mean": {"mean": "product_temperature", "seconds": 30}}
    path = write_toml(tmp_path / "recipe.toml", recipe(campaign, short))
    assert "rows are 120 s apart" in refusal("calibrate", path, "--out", tmp_path)


@given(st.lists(st.integers(0, 3), min_size=10, max_size=10))
def test_a_mean_does_not_depend_on_how_often_a_value_is_sent(values):
    changes = Signal(Problem(Cause.BAD_QUALITY, "unknown"))
    for second, value in enumerate(values):
        if value != changes.latest:
            changes.record(second, value)
    assert time_weighted_mean(changes, 0, 10) == pytest.approx(sum(values) / 10)
    assert time_weighted_mean(changes, -1, 9) is None
