from itertools import groupby

import pytest

from granusense.opcua.values import heartbeat_as, number_as
from tests.support.plc import RESULTS, Plc, T
from tests.support.service import COMMERCIAL_ROWS, PLANT, configuration, serving
from tests.support.waiting import until


@pytest.fixture
async def running(model_files, tmp_path):
    async with Plc(PLANT) as plc, serving(tmp_path, configuration(model_files, plc)) as api:
        await until(lambda: plc.holds("LodStatus") == 1)
        yield plc, api


async def beats(plc, count):
    wanted = len(plc.written("LodBeat")) + count
    await until(lambda: len(plc.written("LodBeat")) >= wanted)


async def test_the_plc_never_holds_an_old_value_as_valid(running):
    plc, _ = running
    await plc.set({"product_temperature": 150.0})
    await until(lambda: plc.holds("LodStatus") == 2)
    plc.writes.clear()
    await beats(plc, 3)
    assert (plc.written("Lod"), plc.holds("LodModel")) == ([], 0)

    await plc.set(COMMERCIAL_ROWS[9])
    await until(lambda: plc.holds("LodStatus") == 1)
    before = plc.writes[: plc.writes.index(("LodStatus", 1))]
    assert before[-2:] == [("Lod", pytest.approx(10.163, abs=1e-3)), ("LodModel", 1)]
    await beats(plc, 2)
    order = [name for name, _ in groupby(name for name, _ in plc.writes if name != "LodModel")]
    assert {order[i - 1] for i, name in enumerate(order) if i and name == "LodBeat"} == {"LodStatus"}


@pytest.mark.parametrize(("refused", "status"), [("Lod", 0), ("LodStatus", 1)])
async def test_a_refused_write_stops_the_heartbeat(running, refused, status):
    plc, api = running

    async def failures(count):
        return await api.metric("write_failures_total") >= count

    plc.refused.add(refused)
    await until(lambda: failures(1))
    last = plc.holds("LodBeat")
    await until(lambda: failures(5))
    assert (plc.holds("LodBeat"), plc.holds("LodStatus")) == (last, status)
    assert (await api.latest())["status"] == "valid"
    plc.refused.clear()
    await until(lambda: (plc.holds("LodBeat") > last) and plc.holds("LodStatus") == 1)


async def test_a_clamped_write_is_a_refusal(running):
    plc, api = running
    plc.ceilings["Lod"] = 2.0
    await until(lambda: plc.holds("LodStatus") == 0)
    plc.writes.clear()
    await until(lambda: len(plc.written("Lod")) > 3)
    assert (plc.holds("Lod"), set(plc.written("LodStatus")), plc.written("LodBeat")) == (2.0, {0}, [])
    assert await api.metric("write_failures_total") > 0


async def test_a_status_that_is_clamped_to_valid_is_taken_back(running):
    plc, _ = running
    plc.ceilings["LodStatus"] = 1
    await plc.set({"Phase": "drying"})
    await until(lambda: plc.written("LodStatus")[-2:] == [5, 0])


async def test_a_promised_write_is_read_back_before_the_status_and_the_heartbeat(running):
    plc, api = running
    await plc.set({"product_temperature": 150.0})
    await until(lambda: plc.holds("LodStatus") == 2)
    plc.deferred["Lod"] = 0.5
    await plc.set(COMMERCIAL_ROWS[9])
    await until(lambda: plc.written("Lod")[-1] > 10)
    beat = plc.holds("LodBeat")
    await until(lambda: plc.holds("LodStatus") == 1 or plc.holds("LodBeat") != beat)
    assert plc.holds("Lod") == pytest.approx(10.163, abs=1e-3)
    assert await api.metric("write_failures_total") == 0


@pytest.mark.parametrize(
    ("types", "value", "statuses"),
    [
        ({"Lod": T.Double, "LodStatus": T.Boolean, "LodBeat": T.Boolean}, 3.9695418, (True, False)),
        ({"Lod": T.Int32, "LodStatus": T.String, "LodBeat": T.Float}, 4, ("valid", "out_of_phase")),
    ],
)
async def test_each_node_gets_its_own_type(model_files, tmp_path, types, value, statuses):
    async with Plc(PLANT, RESULTS | types) as plc, serving(tmp_path, configuration(model_files, plc)):
        await until(lambda: plc.holds("LodStatus") == statuses[0])
        assert plc.holds("Lod") == pytest.approx(value)
        await plc.set({"Phase": "drying"})
        await until(lambda: plc.holds("LodStatus") == statuses[1])
        await until(lambda: len(set(plc.written("LodBeat"))) > 1)


@pytest.mark.parametrize(("kind", "top"), [(T.SByte, 127), (T.UInt16, 65535), (T.Float, 2**24 - 1)])
def test_the_heartbeat_wraps(kind, top):
    assert [heartbeat_as(kind, count).Value for count in (top, top + 1)] == [top, 0]


@pytest.mark.parametrize("kind", [T.Byte, T.Boolean, T.String])
def test_a_value_that_does_not_fit_is_not_written(kind):
    with pytest.raises(ValueError, match="cannot hold 300"):
        number_as(kind, 300.0)
