import asyncio

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from granusense.model.spectrum import Spectrum
from granusense.opcua.adi import COUNTER, CYCLE, DATA, RESULT, AdiStream
from tests.support.analyser import CALIBRATION, CLEANING, GRAB_SAMPLE, SAMPLING, add_stream, definition
from tests.support.plc import Plc, node
from tests.support.recipes import AXIS, spectrum_of
from tests.support.service import PLANT, configuration, line, serving

NM = np.linspace(1081, 2122, 256)


def analyser(model_files, plc, **spectrum):
    stream = {"adi": node("Stream"), "max_age": 30, **spectrum}
    return configuration(model_files, plc, line(["lod-nir"], spectrum=stream))


async def test_only_good_samples_are_predicted(model_files, tmp_path, models, simulated):
    spectra = [spectrum_of(row) for row in simulated]
    right = [pytest.approx(models["lod-nir"].predict(spectrum=s)["lod"].value) for s in spectra]
    async with Plc(PLANT) as plc, serving(tmp_path, analyser(model_files, plc)) as api:
        await api.shows(status="bad_input")
        await add_stream(plc, definition("nm", 1081, 2122))
        values = []

        async def scan(number, cycle=SAMPLING, result=1, order=1):
            await plc.set({CYCLE: cycle, DATA: spectra[number][::order], COUNTER: number + 1, RESULT: result})

        with api.service.runners["fbg1"].listening(
            lambda s: values.append(s.outputs["lod"].prediction.value)
        ):
            await scan(0)
            await api.shows(value=right[0])
            await scan(1, CLEANING)
            await scan(2, CALIBRATION)
            await scan(3, result=2)
            assert "did not mark its scan good" in (await api.shows(status="bad_input"))["reason"]
            await scan(4, GRAB_SAMPLE)
            await api.shows(value=right[4])
            await plc.set({"Axis": definition("cm⁻¹", steps=(1e7 / NM[::-1]).tolist())})
            await scan(5, order=-1)
            await api.shows(value=right[5])
        assert list(dict.fromkeys(filter(None, values))) == [right[0], right[4], right[5]]


@pytest.mark.parametrize(
    ("axis", "wanted"),
    [(AXIS, {"status": "valid"}), (None, {"reason": "the stream has no XAxisDefinition; set spectrum.axis"})],
)
async def test_a_stream_without_an_axis(model_files, tmp_path, simulated, axis, wanted):
    async with Plc(PLANT) as plc:
        await add_stream(plc, None)
        await plc.set({CYCLE: SAMPLING, DATA: spectrum_of(simulated[0]), COUNTER: 1, RESULT: 1})
        async with serving(tmp_path, analyser(model_files, plc, axis=axis)) as api:
            await api.shows(**wanted)


@pytest.mark.parametrize("style", ["stamped at its start", "counted at its start", "counted late"])
async def test_a_long_scan_is_used(model_files, tmp_path, models, simulated, style):
    spectrum = spectrum_of(simulated[0])
    async with Plc(PLANT) as plc:
        await add_stream(plc, definition("nm", 1081, 2122))
        await plc.set({CYCLE: SAMPLING, RESULT: 1})
        async with serving(tmp_path, analyser(model_files, plc)) as api:
            await api.shows(status="stale")
            data, count, began = {DATA: spectrum}, {COUNTER: 1}, plc.now()
            await plc.set({"counted at its start": count, "counted late": data}.get(style, {}))
            await asyncio.sleep(2.5)
            await plc.set(data, began if style == "stamped at its start" else None)
            await plc.set(count)
            await api.shows(value=pytest.approx(models["lod-nir"].predict(spectrum=spectrum)["lod"].value))


async def test_no_bad_scan_is_valid_when_the_server_samples_once_a_second(
    model_files, tmp_path, models, simulated
):
    spectra = [spectrum_of(row) for row in simulated[:4]]
    right = [pytest.approx(models["lod-nir"].predict(spectrum=s)["lod"].value) for s in spectra]
    plc = Plc(PLANT)
    plc.sampling = 1
    async with plc:
        await add_stream(plc, definition("nm", 1081, 2122))
        await plc.set({CYCLE: SAMPLING, DATA: spectra[0], COUNTER: 1, RESULT: 1})
        async with serving(tmp_path, analyser(model_files, plc)) as api:
            await api.shows(value=right[0])
            for number, result in ((1, 2), (2, 1), (3, 2)):
                await plc.sampled(RESULT)  # so the next result is seen as late as it can be
                await plc.set({DATA: spectra[number], COUNTER: number + 1, RESULT: result})
                await api.shows(**({"value": right[number]} if result == 1 else {"status": "bad_input"}))
                await asyncio.sleep(1.5)
    assert list(dict.fromkeys(plc.written("Lod"))) == [right[0], right[2]]


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(["good", "good", "bad", "cleaning"]), min_size=8, max_size=20),
    st.sampled_from([0.3, 0.6, 0.8, 1.0, 1.3, 2.0, 2.7, 5.0]),
    st.lists(st.integers(0, 19), min_size=4, max_size=4),
    st.booleans(),
)
def test_slow_sampling_passes_only_good_samples(kinds, period, phases, stamped_at_source):
    """The server looks at each parameter once a second, at a moment of its own."""
    stream, passed, seen, kinds = AdiStream(has_configured_axis=True), [], {}, ["good", *kinds]
    stream.interval = 1.0
    for tick in range(round(20 * (period * len(kinds) + 5))):
        now = tick / 20
        number = min(int(now / period), len(kinds) - 1)
        state = {
            DATA: number,
            COUNTER: float(sum(kind != "cleaning" for kind in kinds[: number + 1])),
            RESULT: 2.0 if kinds[number] == "bad" else 1.0,
            CYCLE: CLEANING if kinds[number] == "cleaning" else SAMPLING,
        }
        for (part, value), phase in zip(state.items(), phases, strict=True):
            if (not tick or tick % 20 == phase) and seen.get(part) != value:
                seen[part] = value
                value = Spectrum(np.array([value])) if part == DATA else value
                stream.take(part, number * period if stamped_at_source else now, value)
        passed += [r.value.values[0] for r in stream.readings(now) if isinstance(r.value, Spectrum)]
    assert {kinds[number] for number in passed} <= {"good"}, (kinds, passed)
    if period > 3:
        wanted = {n for n in range(1, len(kinds)) if kinds[n] == "good" and kinds[n - 1] != "cleaning"}
        assert wanted <= set(passed), (kinds, period, phases, stamped_at_source)


SCANS = st.tuples(
    st.sampled_from([SAMPLING, CLEANING, CALIBRATION]),
    st.sampled_from([1.0, 2.0]),
    st.permutations([DATA, COUNTER, RESULT]),
    st.booleans(),
    st.booleans(),
)


@given(st.lists(SCANS, max_size=8))
def test_parameters_may_come_in_any_order_and_in_separate_messages(scans):
    stream, passed, wanted = AdiStream(has_configured_axis=True), [], []
    for number, (cycle, result, order, idles_first, counts_every_cycle) in enumerate(scans, start=1):
        values = {DATA: Spectrum(np.array([number])), COUNTER: float(number), RESULT: result}
        parts = [part for part in order if part != COUNTER or cycle == SAMPLING or counts_every_cycle]
        changes = [(CYCLE, cycle), *[(CYCLE, 0)] * idles_first, *((part, values[part]) for part in parts)]
        for step, (part, value) in enumerate(changes):
            stream.take(part, number + step / 20, value)
            passed += stream.readings(number + step / 20)
        wanted += [number] * (cycle == SAMPLING and result == 1)
    passed += stream.readings(100)
    assert [reading.value.values[0] for reading in passed if isinstance(reading.value, Spectrum)] == wanted


def test_a_scan_is_judged_by_the_cycle_of_its_own_time():
    stream = AdiStream(has_configured_axis=True)
    for change in ((CYCLE, 0, CLEANING), (RESULT, 0, 1.0), (CYCLE, 10, SAMPLING)):
        stream.take(*change)
    passed = list(stream.readings(10))
    stream.take(DATA, 9.9, Spectrum(NM))
    stream.take(COUNTER, 9.9, 1.0)
    assert [*passed, *stream.readings(10.1), *stream.readings(20)] == []


def test_a_late_scan_still_waits_for_its_result():
    stream = AdiStream(has_configured_axis=True)
    for change in ((CYCLE, 0, SAMPLING), (RESULT, 0, 1.0), (DATA, 7, Spectrum(NM)), (COUNTER, 7, 1.0)):
        stream.take(*change)
    passed = list(stream.readings(10))
    stream.take(RESULT, 7, 2.0)
    passed += [*stream.readings(10.05), *stream.readings(11)]
    assert [reading.value.status for reading in passed] == ["bad_input"]
