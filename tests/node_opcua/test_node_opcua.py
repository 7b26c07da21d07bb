"""The service against a second OPC UA stack, which is stricter than asyncua's server."""

import asyncio
import json
import os
import shutil
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from granusense.config.server import ServerSection
from granusense.opcua import endpoints, pki
from granusense.opcua.session import LinkError, open_session
from tests.support.plc import RESULTS, URI, node
from tests.support.recipes import AXIS, FOUR_TAGS, spectrum_of
from tests.support.service import COMMERCIAL_ROWS, PLANT, configuration, line, serving
from tests.support.waiting import free_port, until

HERE = Path(__file__).parent
LOGIN = {"user": "sensor", "password": "gränulat-17"}


@pytest.fixture(autouse=True)
def _needs_node():
    if not (shutil.which("node") and (HERE / "node_modules/node-opcua").is_dir()):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs Node.js 20, and `npm ci` in tests/node_opcua")


class NodePlc:
    def __init__(self, child, port):
        self.child, self.url = child, f"opc.tcp://127.0.0.1:{port}"

    async def answer(self):
        async with asyncio.timeout(90):
            async for text in self.child.stdout:
                if text.startswith(b"answer "):
                    return json.loads(text.removeprefix(b"answer "))
        raise AssertionError("node-opcua has stopped")

    async def set(self, *changes):
        """What the result nodes hold after these changes, which are made in one burst."""
        self.child.stdin.write(json.dumps(changes).encode() + b"\n")
        return await self.answer()

    async def receives(self, value):
        async def written():
            held = await self.set()
            return held["LodStatus"] == 1 and held["Lod"] == pytest.approx(value) and held["LodBeat"] and held

        return await until(written)


@asynccontextmanager
async def node_plc(folder, values=PLANT, **settings):
    port, results = free_port(), {name: kind.name for name, kind in RESULTS.items()}
    settings |= {"port": port, "folder": str(folder), "uri": URI, "values": values, "results": results}
    child = await asyncio.create_subprocess_exec(
        "node", HERE / "server.js", json.dumps(settings), stdin=PIPE, stdout=PIPE
    )
    try:
        plc = NodePlc(child, port)
        await plc.answer()
        yield plc
    finally:
        if child.returncode is None:
            child.kill()
        await child.communicate()


async def refusal(settings):
    try:
        async with open_session(ServerSection.model_validate(settings)):
            return ""
    except LinkError as error:
        return str(error)


async def commission(plc, folder, monkeypatch):
    """Meets each refusal that an engineer would, and does what it says."""
    assert 'use "encrypt"' in await refusal({"url": plc.url, "security": "none"})
    monkeypatch.setenv("PLC_PASSWORD", "wrong")
    server = {"url": plc.url, "certificates": folder / "pki", "user": LOGIN["user"]}
    server["password"] = {"env": "PLC_PASSWORD"}
    assert "granusense trust" in await refusal(server)
    pki.add_trusted(folder / "pki", (await endpoints.discover(plc.url, 10))[0].ServerCertificate)

    assert f"install {pki.own_identity(folder / 'pki').certificate}" in await refusal(server)
    (rejected,) = (folder / "server/rejected").iterdir()
    rejected.rename(folder / "server/trusted/certs" / rejected.name)

    async def login_is_refused():
        return "refused the login of sensor" in await refusal(server)

    await until(login_is_refused)
    monkeypatch.setenv("PLC_PASSWORD", LOGIN["password"])
    return server


@pytest.mark.parametrize("login", [None, LOGIN], ids=["plain", "encrypted"])
async def test_tags_and_spectra_come_back_as_predictions(
    login, tmp_path, model_files, models, simulated, monkeypatch
):
    fbg1 = line(["lod-nir", "lod-process"], spectrum={"node": node("Spectrum"), "axis": AXIS, "max_age": 60})
    async with node_plc(tmp_path, PLANT | {"Spectrum": [0.0]}, login=login) as plc:
        content = configuration(model_files, plc, fbg1)
        if login:
            content["servers"]["plc"] = await commission(plc, tmp_path, monkeypatch)
        async with serving(tmp_path, content) as api:
            for row in COMMERCIAL_ROWS[:2]:
                await plc.set(row)
                assert (await plc.receives(models["lod-process"].predict(row)["lod"].value))["LodModel"] == 2
            for row in simulated[:2]:
                spectrum = spectrum_of(row)
                await plc.set({"Spectrum": spectrum})
                held = await plc.receives(models["lod-nir"].predict(spectrum=spectrum)["lod"].value)
                assert held["LodModel"] == 1
            await api.shows(status="valid", model="lod-nir")
            assert await api.metric("write_failures_total") == 0
        assert (await plc.set())["LodStatus"] == 0


async def test_small_limits_are_honoured_and_an_overflow_is_counted(tmp_path, model_files, models):
    first, last = COMMERCIAL_ROWS[:2]
    async with (
        node_plc(tmp_path, limit=1, everyChange=True) as plc,
        serving(tmp_path, configuration(model_files, plc)) as api,
    ):
        await plc.receives(models["lod-process"].predict(first)["lod"].value)
        assert await api.metric("queue_overflows_total") == 0
        await plc.set(*({FOUR_TAGS[0]: first[FOUR_TAGS[0]] + step / 1000} for step in range(500)), last)
        await until(lambda: api.metric("queue_overflows_total"))
        await plc.receives(models["lod-process"].predict(last)["lod"].value)
