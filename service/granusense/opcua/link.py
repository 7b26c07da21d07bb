"""The link to one server, kept up for as long as the service runs."""

import asyncio
from collections.abc import Iterable

import structlog

from granusense.config.server import ServerSection
from granusense.live.events import Loss
from granusense.opcua.session import FAULTS, Session, open_session, plain_words
from granusense.opcua.subscription import Subscription
from granusense.runtime.metrics import Metrics
from granusense.runtime.runner import LineRunner

log = structlog.get_logger()

CHECK_EVERY = 0.1
RETRY_AFTER = 0.5


class Link:
    def __init__(
        self, name: str, server: ServerSection, runners: Iterable[LineRunner], metrics: Metrics
    ) -> None:
        self.name = name
        self.session: Session | None = None
        self.trouble: str | None = "it has not answered yet"
        self._server, self._metrics = server, metrics
        self._inputs = [
            (runner, input_name, section.node)
            for runner in runners
            for input_name, section in runner.config.inputs.items()
            if runner.config.sources[input_name] == name
        ]
        metrics.link_up.labels(name).set(0)
        for counter in (metrics.link_losses, metrics.overflows):
            counter.labels(name)

    async def run(self) -> None:
        while True:
            try:
                async with open_session(self._server) as session:
                    if await self._follow(session):
                        continue
            except Exception as error:  # whatever one server does, it must not stop the others' lines
                self._lose(error)
            await asyncio.sleep(RETRY_AFTER)

    async def _follow(self, session: Session) -> bool:
        """Returns when the session fails: True if it had worked a while, so another may follow at once."""
        subscription = Subscription(self.name, session, self._inputs, self._metrics)
        await subscription.start(self._server.interval)
        self.session, self.trouble = session, None
        self._metrics.link_up.labels(self.name).set(1)
        log.info("link up", server=self.name, url=self._server.url)
        retrying, checks = asyncio.create_task(_retry_items(subscription)), 0
        try:
            while True:
                await asyncio.sleep(CHECK_EVERY)
                subscription.check()
                checks += 1
        except FAULTS as error:
            # Said before the session is closed, which takes time on a frozen server.
            self._metrics.link_losses.labels(self.name).inc()
            self._lose(error)
        finally:
            subscription.fault, self.session = "closed", None
            retrying.cancel()
        return checks * CHECK_EVERY > RETRY_AFTER

    def _lose(self, error: Exception) -> None:
        trouble = plain_words(error)
        if trouble != self.trouble:
            log.warning("link lost", server=self.name, url=self._server.url, reason=trouble)
        self.trouble = trouble
        self._metrics.link_up.labels(self.name).set(0)
        for runner in {runner for runner, _, _ in self._inputs}:
            runner.deliver(Loss(self.name, f"the link to {self.name} is down: {trouble}"))


async def _retry_items(subscription: Subscription) -> None:
    try:
        while True:
            await asyncio.sleep(1)
            await subscription.add_missing_items()
    except Exception as error:
        subscription.fault = plain_words(error)
