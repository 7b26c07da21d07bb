"""A real Prometheus and Alertmanager on loopback, with the settings that are shipped."""

import asyncio
import json
import os
import shutil
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.waiting import free_port, until

DEPLOY = Path(__file__).parents[2] / "deploy"
EXAMPLES = DEPLOY / "prometheus"


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
    return found


def check(name, *arguments, stdin=None):
    """What the program prints; it must succeed."""
    done = subprocess.run([program(name), *arguments], input=stdin, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def example(name):
    return yaml.safe_load((EXAMPLES / name).read_bytes())


def dashboards():
    return [json.loads(path.read_bytes()) for path in sorted(DEPLOY.glob("grafana/dashboards/*.json"))]


def address(client):
    return client.base_url.netloc.decode()


def alertmanager(folder):
    settings = example("alertmanager.yml")
    settings["receivers"] = [{"name": receiver["name"]} for receiver in settings["receivers"]]  # send nothing
    options = (f"--storage.path={folder / 'alerts'}", "--cluster.listen-address=")
    return _server(program("prometheus-alertmanager", "alertmanager"), folder, settings, options)


def prometheus(folder, manager, jobs):
    settings = example("prometheus.yml") | {"scrape_configs": jobs}
    settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [address(manager)]}]}]}
    shutil.copy(EXAMPLES / "alerts.yml", folder)
    # An alert that fires before the Alertmanager is discovered would otherwise wait for a minute.
    options = (f"--storage.tsdb.path={folder / 'series'}", "--rules.alert.resend-delay=1s")
    return _server(program("prometheus"), folder, settings, options)


async def query(server, expression):
    answer = await server.get("/api/v1/query", params={"query": expression})
    assert answer.is_success, (expression, answer.text)
    return answer.json()["data"]["result"]


@asynccontextmanager
async def _server(executable, folder, settings, options):
    config, listen = folder / f"{Path(executable).name}.yml", f"127.0.0.1:{free_port()}"
    config.write_text(yaml.safe_dump(settings))
    child = await asyncio.create_subprocess_exec(
        executable, f"--config.file={config}", f"--web.listen-address={listen}", "--log.level=warn", *options
    )

    async def ready():
        assert child.returncode is None, f"{executable} has exited"
        try:
            return (await client.get("/-/ready")).is_success
        except httpx.TransportError:
            return False

    try:
        async with httpx.AsyncClient(base_url=f"http://{listen}", trust_env=False, timeout=30) as client:
            await until(ready, 60)
            yield client
    finally:
        if child.returncode is None:
            child.kill()
        await child.wait()
