"""The subscription of one session: notifications in, deliveries to the lines out."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from asyncua import ua

from granusense.config.line import SPECTRUM, spoken
from granusense.live.events import Delivery, Reading, Unit
from granusense.model.prediction import Problem, bad_input
from granusense.opcua.session import LinkError, Session
from granusense.opcua.timing import ServerClock, SourceClocks, seconds
from granusense.opcua.values import to_input
from granusense.runtime import clock
from granusense.runtime.metrics import Metrics
from granusense.runtime.runner import LineRunner

HEARTBEAT = 0  # the handle of the server's own time
KEEP_ALIVE = 0.25
QUEUE_SIZE = 100
OVERFLOW_BITS = 0x480
GONE = (ua.StatusCodes.BadNodeIdUnknown, ua.StatusCodes.BadNodeIdInvalid)


@dataclass
class Item:
    runner: LineRunner
    input: str
    node: str
    monitored: int | None = None  # the server's id for it
    reported: bool = False
    gone: bool = True
    source_time: float = -inf  # of its newest reading, on the server's clock and on ours
    steady_time: float = -inf


class Subscription:
    def __init__(
        self, server: str, session: Session, inputs: Iterable[tuple[LineRunner, str, str]], metrics: Metrics
    ) -> None:
        self.fault: str | None = None
        self._server, self._session, self._metrics = server, session, metrics
        self._items = {handle: Item(*wanted) for handle, wanted in enumerate(inputs, start=HEARTBEAT + 1)}
        self._runners = {item.runner for item in self._items.values()}
        self._clock, self._sources = ServerClock(), SourceClocks()
        self._id = 0
        self._interval = self._keep_alive = 0.0
        self._next_number: int | None = None
        self._last_message = self._last_change = clock.now()
        self._pending: dict[LineRunner, list[Reading]] = {runner: [] for runner in self._runners}
        self._started = False

    async def start(self, interval: float) -> None:
        services, self._interval = self._session.client.uaclient, interval
        wanted = ua.CreateSubscriptionParameters(interval * 1000, 10_000, _cycles(interval), 0, True)
        granted = await services.create_subscription(wanted, self._on_message)
        self._id, cycle = granted.SubscriptionId, granted.RevisedPublishingInterval / 1000
        self._keep_alive = cycle * granted.RevisedMaxKeepAliveCount
        server_time = ua.NodeId(ua.ObjectIds.Server_ServerStatus_CurrentTime)
        # Some servers report no values until a subscription has something to tell, so this goes first.
        (result,) = await self._monitor([_request(server_time, HEARTBEAT, KEEP_ALIVE, 1)])
        result.StatusCode.check()
        await self.add_missing_items()
        self._started = True
        self._last_message = self._last_change = clock.now()

    def check(self) -> None:
        """Raises unless the server still delivers. Tags may be silent; its clock may not."""
        now = clock.now()
        if self.fault:
            raise LinkError(self.fault)
        if now - self._last_message > self._patience - 1 or now - self._last_change > self._patience:
            raise LinkError("it has gone silent")

    async def add_missing_items(self) -> None:
        """A node may appear late, or be deleted and made again when a PLC program is loaded."""
        missing = {handle: item for handle, item in self._items.items() if item.gone}
        if not missing:
            return
        await self._session.refresh_namespaces()
        await self._forget([item for item in missing.values() if item.monitored is not None])
        nodes = {h: node for h, item in missing.items() if (node := self._session.resolve(item.node))}
        # Units come first, so that no value is ever predicted before its unit could be checked.
        for handle, unit in zip(nodes, await self._session.units(list(nodes.values())), strict=True):
            missing[handle].runner.deliver(Unit(missing[handle].input, unit))
            missing[handle].gone = missing[handle].reported = False
        results = await self._monitor([_request(n, h, self._interval, QUEUE_SIZE) for h, n in nodes.items()])
        outcomes = dict(zip(nodes, results, strict=True))
        for handle, item in missing.items():
            outcome = outcomes.get(handle)
            if outcome and outcome.StatusCode.is_good():
                item.monitored = outcome.MonitoredItemId
                continue
            item.gone = item.reported = True
            why = outcome.StatusCode.name if outcome else "no such namespace"
            problem = bad_input(f"{spoken(item.input)} cannot be read from {item.node} ({why})")
            self._pending[item.runner].append(Reading(item.input, clock.now(), problem))

    @property
    def _patience(self) -> float:
        return max(3.0, 2 * self._keep_alive + 1.5)

    async def _monitor(
        self, requests: list[ua.MonitoredItemCreateRequest]
    ) -> list[ua.MonitoredItemCreateResult]:
        create, both = self._session.client.uaclient.create_monitored_items, ua.TimestampsToReturn.Both
        return await self._session.in_chunks(
            requests,
            lambda chunk: create(ua.CreateMonitoredItemsParameters(self._id, both, chunk)),
        )

    async def _forget(self, items: list[Item]) -> None:
        delete = self._session.client.uaclient.delete_monitored_items
        ids = [item.monitored for item in items]
        for item in items:
            item.monitored = None
        await self._session.in_chunks(
            ids, lambda chunk: delete(ua.DeleteMonitoredItemsParameters(self._id, chunk))
        )

    def _on_message(self, result: ua.PublishResult) -> None:
        """Runs inside asyncua's publish loop, so it only converts and enqueues."""
        if self.fault:
            return
        try:
            self._receive(result)
        except Exception as error:  # asyncua would log it and carry on, with a reading lost
            self.fault = str(error)

    def _receive(self, result: ua.PublishResult) -> None:
        arrival, message = clock.now(), result.NotificationMessage
        changes: list[ua.MonitoredItemNotification] = []
        for notification in message.NotificationData or ():
            if isinstance(notification, ua.StatusChangeNotification):
                raise LinkError("it closed the connection")
            if isinstance(notification, ua.DataChangeNotification):
                changes += notification.MonitoredItems or ()
        self._check_sequence(message)
        published = seconds(message.PublishTime) or time.time()
        sent = self._clock.sent(published, arrival)
        self._last_message = arrival
        if changes:
            self._last_change = arrival
        # Tags first: they show whether the device's clock is wrong before a spectrum is judged by it.
        known = [(self._items[c.ClientHandle], c) for c in changes if c.ClientHandle != HEARTBEAT]
        for item, change in sorted(known, key=lambda pair: pair[0].input == SPECTRUM):
            if reading := self._reading(item, change, published, sent):
                self._pending[item.runner].append(reading)
        skew = published - clock.to_utc(sent).timestamp() + self._sources.most_ahead
        self._metrics.clock_skew.labels(self._server).set(skew)
        # Until the rest has come, a spectrum could be paired with tags that have already changed.
        if self._started and not result.MoreNotifications:
            for runner, readings in self._pending.items():
                runner.deliver(Delivery(self._server, sent, readings, self._patience))
            self._pending = {runner: [] for runner in self._runners}

    def _check_sequence(self, message: ua.NotificationMessage) -> None:
        """A lost message may have held a steady tag's only change. A new session reads everything again."""
        if self._next_number not in (None, message.SequenceNumber) and message.NotificationData:
            raise LinkError("a message from it was lost")
        if message.NotificationData:
            self._next_number = message.SequenceNumber % 0xFFFFFFFF + 1

    def _reading(
        self, item: Item, change: ua.MonitoredItemNotification, published: float, sent: float
    ) -> Reading | None:
        data, first = change.Value, not item.reported
        item.reported = True
        code = data.StatusCode.value if data.StatusCode is not None else 0
        if code & OVERFLOW_BITS == OVERFLOW_BITS:
            self._metrics.overflows.labels(self._server).inc()
        item.gone |= code in GONE
        value, stamp = to_input(item.input, data), seconds(data.SourceTimestamp)
        measured: float | Problem | None
        if isinstance(value, Problem):
            measured = published
        elif stamp is None:
            measured = None if first else published
        elif first:
            measured = self._sources.first(change.ClientHandle, stamp, published)
        elif item.input == SPECTRUM:
            measured = self._sources.spectrum(change.ClientHandle, stamp, published)
        else:
            measured = self._sources.tag(change.ClientHandle, stamp, published)
        if isinstance(measured, Problem):
            return Reading(
                item.input, sent, Problem(measured.status, f"{spoken(item.input)} {measured.reason}")
            )
        if measured is None:  # a tag holds whatever its age, but a spectrum of unknown age is worthless
            return None if item.input == SPECTRUM else Reading(item.input, sent, value)
        steady = self._clock.steady(measured)
        if measured >= item.source_time:  # a correction of the clock must not reorder an item's readings
            steady = max(steady, item.steady_time)
            item.source_time, item.steady_time = measured, steady
        return Reading(item.input, steady, value)


def _cycles(interval: float) -> int:
    return max(1, min(round(KEEP_ALIVE / interval), 5))


def _request(node: ua.NodeId, handle: int, interval: float, queue: int) -> ua.MonitoredItemCreateRequest:
    return ua.MonitoredItemCreateRequest(
        ua.ReadValueId(node, ua.AttributeIds.Value),
        ua.MonitoringMode.Reporting,
        ua.MonitoringParameters(handle, interval * 1000, None, queue, True),
    )
