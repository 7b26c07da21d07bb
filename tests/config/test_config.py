import pytest

from tests.support.commands import refusal, write_toml
from tests.support.recipes import AXIS

NODES = {"value": "s=value", "status": "s=status", "heartbeat": "s=beat"}


def config(server=None, write=None, **line):
    outputs = {"lod": {"models": ["lod"], "write": write}}
    return {
        "servers": {"plc": {"url": "opc.tcp://127.0.0.1:4840", "security": "none"} | (server or {})},
        "lines": {"fbg1": {"server": "plc", "tags": {"t": "s=t"}, "outputs": outputs} | line},
    }


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (config(perod=1), 'lines.fbg1: unknown key "perod"; did you mean "period"?'),
        (config(period=0), "lines.fbg1.period: should be greater"),
        (config(tags={"t": "ProductTemp"}), "is not a node id"),
        (config(tags={"t": {"node": "s=t", "server": "pcl"}}), 'there is no server "pcl"'),
        (config(tags={}), "the line has no inputs"),
        (config(spectrum={"node": "s=nir", "axis": AXIS}), "spectrum.max_age: is missing"),
        (config(write=NODES | {"heartbeat": None}), "write.heartbeat: is missing"),
        (config(write=NODES | {"value": "s=t"}), "already an input of lines.fbg1"),
        (config(write=NODES | {"status": "s=value"}), "already lines.fbg1.outputs.lod.write.value"),
        (config({"url": "http://127.0.0.1"}), "is not a server address"),
        (config({"url": "opc.tcp://me:hunter2@127.0.0.1:4840"}), "may not hold a login"),
        (config() | {"store": "postgresql://me:x@hunter2@127.0.0.1/db"}, "as %40"),
        (config() | {"models": "absent"}, "the models folder does not exist"),
    ],
)
def test_mistakes(tmp_path, content, expected):
    said = refusal("serve", write_toml(tmp_path / "service.toml", content))
    assert expected in said
    assert "hunter2" not in said
