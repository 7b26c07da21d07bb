import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import pytest_asyncio
from asyncua import Client, ua

from granusense.simulator.nodes import NAMESPACE
from granusense.simulator.server import PlantServer, node_id
from granusense.simulator.tags import TAGS
from tests.support.waiting import free_port, until

# A server takes seconds to start and stop, so these tests share one.
pytestmark = pytest.mark.asyncio(loop_scope="module")


class PlantClient(Client):
    async def node(self, name):
        return self.get_node(ua.NodeId(name, await self.get_namespace_index(NAMESPACE)))

    async def read(self, name):
        return await (await self.node(name)).read_data_value(raise_on_bad_status=False)

    async def value(self, name):
        return (await self.read(name)).Value.Value

    async def write(self, name, value, kind):
        await (await self.node(name)).write_value(ua.DataValue(ua.Variant(value, ua.VariantType[kind])))

    async def wait_for(self, name, accept):
        async def accepted():
            return accept(await self.value(name))

        await until(accepted)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def plant():
    async with PlantServer(free_port(), speed=200) as server:
        running = asyncio.create_task(server.run())
        yield server
        running.cancel()
        with suppress(asyncio.CancelledError):
            await running


@pytest_asyncio.fixture(loop_scope="module")
async def client(plant):
    async with PlantClient(plant.url) as connected:
        yield connected
    plant.faults.clear()


async def reachable(plant):
    try:
        async with PlantClient(plant.url, timeout=0.5) as client:
            return bool(await client.value("Phase"))
    except (OSError, ua.UaError):
        return False


async def test_a_batch_plays_with_units_and_wall_clock_times(plant, client):
    assert node_id("Phase") == "nsu=urn:granusense:simulator;s=Phase"
    await client.wait_for("Phase", lambda phase: phase == "spraying")
    assert (await client.value("BatchId")).startswith("SIM-")
    assert await client.value("Truth.lod") == pytest.approx(plant.truth["lod"], abs=1)
    assert len(await client.value("Spectrum")) == 256
    for tag, unit in TAGS.items():
        reading = await client.read(f"Tags.{tag}")
        assert reading.Value.VariantType == ua.VariantType.Float
        assert abs(datetime.now(UTC) - reading.SourceTimestamp) < timedelta(seconds=5)
        units = await (await client.node(f"Tags.{tag}")).get_child("0:EngineeringUnits")
        assert (await units.read_value()).DisplayName.Text == unit


async def test_results_are_writable_and_measurements_are_not(client):
    for field, kind in {"Value": "Float", "Status": "Int16", "Heartbeat": "UInt16", "Model": "Int16"}.items():
        await client.write(f"Results.dv50.{field}", 2, kind)
        assert await client.value(f"Results.dv50.{field}") == 2
    with pytest.raises(ua.uaerrors.BadNotWritable):
        await client.write("Tags.spray_rate", 1.0, "Float")


async def test_there_is_no_admin(plant):
    client = Client(plant.url)
    client.set_user("admin")
    with pytest.raises(ua.uaerrors.BadIdentityTokenRejected):
        await client.connect()


async def test_biased_sensor(plant, client):
    await client.write("Faults.Bias.product_temperature", 100.0, "Float")
    await client.wait_for("Tags.product_temperature", lambda value: value > 100)
    plant.faults.bias_sensor("product_temperature", 0)
    await client.wait_for("Tags.product_temperature", lambda value: value < 100)
    assert await client.value("Faults.Bias.product_temperature") == 0


async def test_dead_sensor(plant, client):
    plant.faults.kill_sensor("spray_rate")
    await client.wait_for("Faults.Dead.spray_rate", bool)
    assert (await client.read("Tags.spray_rate")).StatusCode.name == "BadSensorFailure"
    await client.write("Faults.Dead.spray_rate", False, "Boolean")
    await client.wait_for("Tags.spray_rate", lambda value: value is not None)
    assert (await client.read("Tags.spray_rate")).StatusCode.is_good()


async def test_fouled_probe(client):
    def has_deposit_band(spectrum):
        before, peak, after = np.interp([1630, 1660, 1690], np.linspace(1081, 2122, 256), spectrum)
        return peak - (before + after) / 2 > 0

    for fouled in (True, False):
        await client.write("Faults.FouledProbe", fouled, "Boolean")
        await client.wait_for(
            "Spectrum", lambda spectrum, fouled=fouled: has_deposit_band(spectrum) == fouled
        )


@pytest.mark.parametrize(
    ("name", "value"), [("LostLink", -1.0), ("LostLink", np.inf), ("Bias.spray_rate", np.nan)]
)
async def test_an_impossible_fault_is_refused(client, name, value):
    with pytest.raises(ua.uaerrors.BadOutOfRange):
        await client.write(f"Faults.{name}", value, "Float")
    assert await client.value(f"Faults.{name}") == 0


async def test_a_lost_link_drops_clients_until_it_is_restored(plant, client):
    plant.faults.lose_link()
    with pytest.raises((OSError, ua.UaError)):
        await client.wait_for("Phase", lambda _: False)
    assert not await reachable(plant)
    plant.faults.restore_link()
    await until(lambda: reachable(plant))


async def test_a_link_lost_through_its_node_returns_by_itself(plant, client):
    await client.write("Faults.LostLink", 1.0, "Float")
    with pytest.raises((OSError, ua.UaError)):
        await client.wait_for("Phase", lambda _: False)
    await until(lambda: reachable(plant))


async def test_faults_that_look_fine_are_injected_through_nodes(client):
    tag = "Tags.product_temperature"
    await client.write("Faults.Forced.product_temperature", True, "Boolean")

    async def forced():
        return (await client.read(tag)).StatusCode.value == 0x00960700

    await until(forced)
    held = await client.value(tag)
    await client.write("Faults.Late", 1.0, "Float")

    async def late():
        reading = await client.read(tag)
        assert reading.Value.Value == held
        return reading.SourceTimestamp < datetime.now(UTC) - timedelta(seconds=1)

    await until(late)
    await client.write("Faults.Paused", True, "Boolean")
    await client.write("Faults.BlankBatchId", 30.0, "Float")
    await client.wait_for("Phase", lambda phase: phase in ("paused", "idle"))
    await client.wait_for("BatchId", lambda batch: not batch)
