"""When each certificate that the service relies on runs out."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from granusense.config.service import Config
from granusense.opcua import pki

LOOK_EVERY = 10.0


class CertificateWatch(Collector):
    def __init__(self, config: Config) -> None:
        self.expiries: dict[str, datetime] = {}  # by file
        self._config = config

    async def run(self) -> None:
        while True:
            self.expiries = await asyncio.to_thread(self._read)
            await asyncio.sleep(LOOK_EVERY)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        name = "granusense_certificate_expiry_timestamp_seconds"
        family = GaugeMetricFamily(name, "When a certificate expires.", labels=["certificate"])
        for file, expires in self.expiries.items():
            family.add_metric([file], expires.timestamp())
        yield family

    def _read(self) -> dict[str, datetime]:
        expiries = {}
        for path in self._files():
            with suppress(Exception):  # whoever needs a file that cannot be read says so
                expiries[str(path.absolute())] = pki.expiry(path)
        return expiries

    def _files(self) -> Iterator[Path]:
        config = self._config
        if config.http.certificate:
            yield config.http.certificate
        if config.opcua and config.opcua.security != "none":
            yield config.opcua.certificates / "own" / pki.CERTIFICATE
        for server in config.servers.values():
            if server.security != "none":
                yield server.certificates / "own" / pki.CERTIFICATE
                with suppress(OSError):
                    yield from (server.certificates / "trusted").iterdir()
            if server.user_certificate:
                yield server.user_certificate
