"""The whole configuration: its models, then all its servers at once."""

import asyncio

from granusense.config.service import Config
from granusense.opcua.check.models import check_models
from granusense.opcua.check.report import Report
from granusense.opcua.check.server import check_server


async def check_plant(config: Config) -> list[Report]:
    shelf = Report(f"Models in {config.models}")
    models = check_models(config, shelf)
    if not config.lines:
        shelf.note("lines", "there are none, so nothing will be read or written")
    return [shelf, *await asyncio.gather(*(check_server(name, config, models) for name in config.servers))]
