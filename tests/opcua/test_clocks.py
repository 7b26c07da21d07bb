from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from asyncua import ua
from asyncua.server.internal_subscription import InternalSubscription
from hypothesis import given
from hypothesis import strategies as st

from granusense.model.prediction import Problem
from granusense.opcua.timing import JITTER, ServerClock, SourceClocks
from tests.support.faults import running_rig
from tests.support.plc import Plc
from tests.support.service import COMMERCIAL_ROWS, PLANT, configuration, serving
from tests.support.waiting import until

TAG = "product_temperature"
FIRST, SECOND = pytest.approx(3.970, abs=1e-3), pytest.approx(4.078, abs=1e-3)


@pytest.mark.parametrize("hours", [-3, 3])
@pytest.mark.parametrize("whole_server", [False, True])
async def test_a_clock_hours_off_changes_nothing(
    tmp_path, model_files, models, simulated, monkeypatch, hours, whole_server
):
    error, publish = timedelta(hours=hours), InternalSubscription._pop_publish_result

    def skewed(subscription):
        result = publish(subscription)
        result.NotificationMessage.PublishTime += error
        return result

    if whole_server:
        monkeypatch.setattr(InternalSubscription, "_pop_publish_result", skewed)
    async with running_rig(tmp_path, model_files, models["sizes"], simulated, error) as rig:
        await rig.api.shows(output="dv50", status="valid")
        await until(lambda: rig.streamed and rig.streamed[-1]["value"])
        rig.streamed.clear()
        await until(lambda: len(rig.streamed) >= 6)
        assert {dv50["status"] for dv50 in rig.streamed} == {"valid"}
        for dv50 in rig.streamed:
            assert abs(datetime.fromisoformat(dv50["time"]) - rig.truth[dv50["value"]]) < timedelta(seconds=1)
        assert await rig.api.metric("clock_skew_seconds") == pytest.approx(hours * 3600, abs=2)


@pytest.fixture
async def running(model_files, tmp_path):
    async with Plc(PLANT) as plc, serving(tmp_path, configuration(model_files, plc)) as api:
        await api.shows(value=FIRST)
        await plc.set(COMMERCIAL_ROWS[1])
        await api.shows(value=SECOND)
        yield plc, api


@pytest.mark.parametrize("seconds", [2, 600, 7200])
async def test_a_reading_out_of_order_is_doubted_until_the_next(running, seconds):
    plc, api = running
    await plc.put(TAG, 40.0, time=plc.now() - timedelta(seconds=seconds))
    assert "before its last reading" in (await api.shows(status="stale"))["reason"]
    await plc.put(TAG, COMMERCIAL_ROWS[1][TAG])
    await api.shows(value=SECOND)


@pytest.mark.parametrize("stamp", [None, datetime(1601, 1, 1, tzinfo=UTC)])
async def test_readings_without_a_time_count_from_their_arrival(running, stamp):
    plc, api = running
    for name, value in COMMERCIAL_ROWS[0].items():
        await plc.server.write_attribute_value(
            plc.id(name), ua.DataValue(ua.Variant(value), SourceTimestamp=stamp)
        )
    await api.shows(value=FIRST)


@given(st.lists(st.tuples(st.floats(0.01, 1), st.sampled_from([0, 0, 0, 3600, -3600])), max_size=30))
def test_a_message_is_placed_between_two_arrivals_however_the_clock_jumps(steps):
    clock, arrival, error = ServerClock(), 0.0, 1e9
    for gap, jump in steps:
        previous, arrival, error = arrival, arrival + gap, error + jump
        assert previous - JITTER <= clock.sent(arrival + error, arrival) <= arrival + JITTER


def test_a_clock_that_is_set_back_is_followed_from_its_second_reading():
    clocks = SourceClocks()
    assert clocks.tag(1, 5000, 5000) == 5000
    assert isinstance(clocks.tag(1, 1401, 5001), Problem)
    assert clocks.tag(1, 1402, 5002) == 5002


@pytest.mark.parametrize("stamps", [[4400, 4401, 4402], [1000, 1010, 1020]], ids=["slow", "backlog"])
def test_old_spectra_are_not_mistaken_for_a_wrong_clock(stamps):
    clocks = SourceClocks()
    clocks.tag(1, 5000, 5000)
    assert [clocks.spectrum(2, stamp, 5000 + second) for second, stamp in enumerate(stamps)] == stamps


def test_a_spectrometer_with_its_own_wrong_clock_is_believed_on_its_second_scan():
    clocks = SourceClocks()
    assert [clocks.spectrum(2, time - 3600, time) for time in (5000, 5060)] == [1400, 5060]


def test_a_source_that_was_on_time_and_falls_behind_is_late():
    clocks = SourceClocks()
    for follow in (partial(clocks.tag, 1), partial(clocks.spectrum, 2)):
        assert [follow(*times) for times in ((0, 0), (1, 5000), (2, 5001))] == [0, 1, 2]


def test_the_servers_declared_time_explains_the_first_spectrum():
    clocks = SourceClocks()
    clocks.server_lag = 3600.6
    assert clocks.spectrum(2, 1400, 5000) == 5000
