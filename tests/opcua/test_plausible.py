"""Readings that look fine, and are not: by their status, their timestamp or their unit."""

import asyncio
from contextlib import asynccontextmanager
from datetime import datetime, timedelta

import pytest
from asyncua import ua

from granusense.opcua import link
from tests.support.plc import CONSTANT, HIGH, SEMANTICS_CHANGED, Plc, late, node, repeating
from tests.support.recipes import AXIS, FOUR_TAGS, spectrum_of
from tests.support.relay import Relay
from tests.support.service import COMMERCIAL_ROWS, PLANT, configuration, line, serving
from tests.support.waiting import until

TAG = "product_temperature"
NIR = line(["lod-nir"], spectrum={"node": node("Spectrum"), "axis": AXIS, "max_age": 100})


def aging(max_age):
    return line(
        tags={name: node(name) for name in FOUR_TAGS} | {TAG: {"node": node(TAG), "max_age": max_age}}
    )


@pytest.fixture
def service(model_files, tmp_path):
    @asynccontextmanager
    async def service(plc, fbg1=None, **server):
        async with Relay(plc.url) as relay:
            content = configuration(model_files, relay, fbg1)
            content["servers"]["plc"] |= server
            async with serving(tmp_path, content) as api:

                async def reconnect():
                    before = api.service.links["plc"].session
                    await relay.cut()
                    await until(lambda: api.service.links["plc"].session not in (None, before))

                api.reconnect, api.relay = reconnect, relay
                yield api

    return service


async def test_a_constant_set_point_and_a_phase_set_by_hand_are_usable(service):
    async with Plc(PLANT) as plc:
        await plc.put(TAG, PLANT[TAG], CONSTANT)
        await plc.put("Phase", "spraying", ua.StatusCodes.GoodLocalOverride | CONSTANT)
        async with service(plc) as api:
            await api.shows(status="valid")
            await plc.put(TAG, PLANT[TAG], 0x00960700)
            await api.shows(reason=f"{TAG} is not a measurement (GoodLocalOverride)")
            await plc.put(TAG, PLANT[TAG], HIGH)
            await api.shows(reason=f"{TAG} is pinned at its high limit (Good)")
            await plc.put(TAG, PLANT[TAG])
            await plc.put("Phase", "spraying", ua.StatusCodes.GoodNoData)
            await api.shows(reason="the phase is not a measurement (GoodNoData)")


async def test_a_dead_spectrometer_is_not_revived_by_the_time_of_the_read(service, simulated):
    async with Plc(PLANT | {"Spectrum": spectrum_of(simulated[0])}) as plc:
        plc.stamped_at_read = set(plc.values)
        async with service(plc, NIR) as api:
            for _ in range(2):
                await api.shows(reason="no spectrum has arrived yet")
                await api.reconnect()
            await api.shows(reason="no spectrum has arrived yet")
            assert plc.written("Lod") == []
            await plc.set({"Spectrum": spectrum_of(simulated[1])})
            await api.shows(status="valid")


async def test_a_fresh_spectrum_found_on_an_honest_server_is_used(service, simulated):
    async with Plc(PLANT | {"Spectrum": spectrum_of(simulated[0])}) as plc:
        await plc.set(PLANT, plc.now() - timedelta(hours=1))
        async with service(plc, NIR) as api:
            await api.shows(status="valid")


@pytest.mark.parametrize("from_the_start", [True, False])
async def test_max_age_fires_on_a_tag_that_is_stamped_at_each_read(service, monkeypatch, from_the_start):
    monkeypatch.setattr(link, "UNITS_EVERY", 1)
    async with Plc(PLANT) as plc:
        plc.stamped_at_read = {TAG}
        async with service(plc, aging(1)) as api:
            if not from_the_start:
                async with repeating(lambda n: plc.put(TAG, PLANT[TAG] + 1e-6 * n), every=0.005):
                    await api.reconnect()
                    await api.shows(status="valid")
            await api.shows(reason=f"{TAG} has not been updated for more than 1 s")
            await api.reconnect()
            plc.writes.clear()
            await api.shows(reason=f"{TAG} has not been updated for more than 1 s")
            assert plc.written("Lod") == []
            await plc.put(TAG, PLANT[TAG] + 0.01)
            await api.shows(status="valid")


async def test_late_tags_that_change_seldom_are_not_valid_before_their_first_change(service):
    async with Plc(PLANT) as plc:
        await plc.set(COMMERCIAL_ROWS[0], plc.now() - timedelta(minutes=20))
        async with service(plc) as api:
            await until(lambda: says(api, "tags have not changed"))
            assert plc.written("Lod") == []


@pytest.mark.parametrize("seconds", [40, 1200, 7200])
async def test_tags_that_are_late_from_the_start_are_never_valid(service, seconds):
    async with Plc(PLANT) as plc, late(plc, COMMERCIAL_ROWS[0], seconds), service(plc) as api:
        for _ in range(2):
            await until(lambda: says(api, 'old_timestamps = "delay" or "clock"'))
            await api.reconnect()
        await until(lambda: says(api, "late"))
    assert plc.written("Lod") == []


@pytest.mark.parametrize("steady_for", [0, 3600])
async def test_a_tag_that_comes_back_late_from_an_outage_is_not_taken_for_steady(service, steady_for):
    """We were watching 20 minutes ago, or have seen a later reading, so it is not the present value."""
    async with Plc(PLANT) as plc:
        await plc.set(PLANT, plc.now() - timedelta(seconds=steady_for))
        await plc.put(FOUR_TAGS[0], PLANT[FOUR_TAGS[0]])
        async with service(plc) as api:
            right = (await api.shows(status="valid"))["value"]
            api.relay.flowing.clear()
            await api.shows(status="stale")
            await plc.put(TAG, PLANT[TAG] + 0.1, time=plc.now() - timedelta(minutes=20))
            await api.relay.cut()
            api.relay.flowing.set()
            await until(lambda: says(api, TAG), timeout=8)
            await plc.put(TAG, PLANT[TAG])
            await api.shows(value=right)
    assert len(set(plc.written("Lod"))) == 1


async def says(api, words):
    return words in ((await api.latest())["reason"] or "")


@pytest.mark.parametrize(
    ("told", "max_age", "wanted"),
    [
        ("clock", 5, {"status": "valid"}),
        ("delay", 5, {"reason": f"{TAG} arrives 20 min late"}),
        ("delay", 1500, {"status": "valid"}),
    ],
)
async def test_the_configuration_says_which_it_is(service, told, max_age, wanted):
    async with (
        Plc(PLANT) as plc,
        late(plc, {TAG: PLANT[TAG]}),
        service(plc, aging(max_age), old_timestamps=told) as api,
    ):
        await api.shows(**wanted)


async def test_late_spectra_within_max_age_need_the_same_answer(service, simulated):
    values = {"Spectrum": spectrum_of(simulated[0])}
    async with Plc(PLANT | values) as plc, late(plc, values, 60), service(plc, NIR) as api:
        await until(lambda: says(api, "the spectrum arrives 60 s late, or its clock is slow"))
    assert plc.written("Lod") == []


async def test_a_late_phase_is_not_believed(service):
    async with Plc(PLANT) as plc:
        await plc.put("Phase", "heating", time=plc.now() - timedelta(minutes=30))
        async with service(plc) as api:
            await api.shows(status="out_of_phase")
            await plc.put("Phase", "spraying", time=plc.now() - timedelta(minutes=20))
            await until(lambda: says(api, "the phase arrives 20 min late"))


async def test_a_clock_set_back_is_corrected_for_steady_tags_too_and_after_a_reconnection(service):
    """The tag was last steady 45 s ago, so the span that the clock repeats has been watched."""
    other = FOUR_TAGS[0]
    async with Plc(PLANT) as plc:
        await plc.set(PLANT, plc.now() - timedelta(seconds=45))
        async with service(plc) as api:
            await api.shows(status="valid")
            await plc.put(TAG, PLANT[TAG] + 0.01)
            await plc.put(other, PLANT[other] + 0.01, time=plc.now() - timedelta(seconds=40))
            await api.shows(status="stale")
            async with late(plc, {TAG: PLANT[TAG]}, 40):
                await api.shows(status="valid")
                assert await until(lambda: api.metric("clock_skew_seconds"))
                await api.reconnect()
                await api.shows(status="valid")


async def test_a_spectrometers_clock_set_back_is_corrected_for(service, models, simulated):
    first, second, third = (spectrum_of(row) for row in simulated[:3])
    async with Plc(PLANT | {"Spectrum": first}) as plc:
        await plc.set(plc.values, plc.now() - timedelta(seconds=45))
        async with service(plc, NIR | {"spectrum": NIR["spectrum"] | {"moving_bed": False}}) as api:
            await api.shows(status="valid")
            await plc.set({"Spectrum": second})
            async with late(plc, {"Spectrum": third}, 40):
                right = models["lod-nir"].predict(spectrum=third)["lod"].value
                lod = await api.shows(value=pytest.approx(right, abs=1e-3))
            assert plc.now() - datetime.fromisoformat(lod["time"]) < timedelta(seconds=20)


async def test_a_replay_at_its_own_pace_is_never_valid(service):
    async with Plc(PLANT) as plc, service(plc) as api:
        await api.shows(status="valid")
        recording = []

        async def record(number):
            recording.append((PLANT[TAG] + 1e-3 * number, plc.now()))
            await plc.put(TAG, recording[-1][0], time=recording[-1][1])

        async with repeating(record):
            await asyncio.sleep(7)
        async with repeating(lambda n: plc.put(TAG, recording[n][0], time=recording[n][1])):
            await until(lambda: plc.holds("LodStatus") != 1)
            plc.writes.clear()
            await asyncio.sleep(3.5)
            assert plc.written("Lod") == []


async def test_slow_sampling_keeps_the_link_and_a_freeze_is_still_noticed(service):
    async with Plc(PLANT) as plc:
        plc.sampling = 10
        async with service(plc) as api:
            await api.shows(status="valid")
            for _ in range(2):
                await plc.sampled(ua.ObjectIds.Server_ServerStatus_CurrentTime)
            assert await api.metric("link_losses_total") == 0
            api.relay.flowing.clear()
            await api.shows(status="stale", timeout=4)


async def test_an_announced_unit_is_read_before_its_value_is_used(service, monkeypatch):
    monkeypatch.setattr(link, "UNITS_EVERY", 1000)
    async with Plc(PLANT, units={TAG: "°C"}) as plc, service(plc, line(period=0.01)) as api:
        await until(lambda: plc.written("Lod"))
        session = api.service.links["plc"].session
        units = session.units

        async def slowly(nodes):
            await asyncio.sleep(0.3)
            return await units(nodes)

        monkeypatch.setattr(session, "units", slowly)
        await plc.put_unit(TAG, "°F")
        await plc.put(TAG, PLANT[TAG] + 0.1, SEMANTICS_CHANGED)
        await until(lambda: says(api, "°F"))
    assert len(set(plc.written("Lod"))) == 1
