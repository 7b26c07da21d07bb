"""A real OPC UA server on loopback that a test can set, watch and spoil."""

import asyncio
import random
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count, groupby
from time import monotonic
from typing import NamedTuple

import numpy as np
from asyncua import Server, ua

from tests.support.waiting import free_port, until

URI = "urn:test:plant"
T = ua.VariantType
RESULTS = {"Lod": T.Float, "LodStatus": T.Int16, "LodBeat": T.UInt16, "LodModel": T.Byte}
LOW, HIGH, CONSTANT, SEMANTICS_CHANGED = 0x500, 0x600, 0x700, 0x4000  # bits of a status


def node(name):
    return f"nsu={URI};s={name}"


@asynccontextmanager
async def repeating(step, every=0.1):
    """Calls `step` with 0 at once, and then with 1, 2 and so on."""

    async def repeat():
        for number in count(1):
            await asyncio.sleep(every)
            await step(number)

    await step(0)
    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()


def late(plc, values, seconds=1200):
    """These values keep changing a little, and reach the server this long after their timestamps."""

    async def step(number):
        for name, value in values.items():
            changed = (np.array(value) + 1e-7 * number).tolist()
            await plc.put(name, changed, time=plc.now() - timedelta(seconds=seconds))

    return repeating(step)


class Write(NamedTuple):
    session: object  # stands for one connection, and so for one client
    name: str
    value: object
    time: float


class Plc:
    """Like many real servers, it refuses a write with a timestamp, a status, or the wrong type."""

    def __init__(self, values, results=RESULTS, units=None):
        self.url = f"opc.tcp://127.0.0.1:{free_port()}"
        self.values, self.results, self.units = dict(values), results, units or {}
        self.writes = []  # (name, value) of each accepted write, in order
        self.journal = []  # the same, each as a Write
        self.refused = set()
        self.write_delay = 0
        self.ceilings = {}  # a write above its node's is stored as that, and answered GoodClamped
        self.deferred = {}  # seconds until a node's write lands; it is answered GoodCompletesAsynchronously
        self.stamped_at_read = set()  # nodes that get the time of each read or sample, as on open62541
        self.sampling = 0  # the least seconds between samples, as on an S7-1500; 0 reports every change
        self._tasks, self._samples = set(), Counter()
        self.server = None

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.stop()

    async def start(self, other_namespaces=()):
        self.server = Server()
        await self.server.init()
        self.server.set_endpoint(self.url)
        await self.secure()
        for uri in other_namespaces:
            await self.server.register_namespace(uri)
        self.index = await self.server.register_namespace(URI)
        now = self.now()
        for name, value in self.values.items():
            await self.add(name, value, now)
        for name, kind in self.results.items():
            zero = {T.Boolean: False, T.String: "", T.Float: 0.0, T.Double: 0.0}.get(kind, 0)
            await (await self.add(name, ua.Variant(zero, kind))).set_writable()
        service = self.server.iserver.attribute_service
        self._write, service.write = service.write, self._strict_write
        space, subscriptions = self.server.iserver.aspace, self.server.iserver.subscription_service
        self._read, space.read_attribute_value = space.read_attribute_value, self._stamping_read
        self._monitor, subscriptions.create_monitored_items = (
            subscriptions.create_monitored_items,
            self._sampled,
        )
        await self.server.start()

    async def secure(self):
        self.server.set_security_policy([ua.SecurityPolicyType.NoSecurity])

    async def stop(self):
        for task in self._tasks:
            task.cancel()
        if self.server:
            server, self.server = self.server, None
            await server.stop()

    def now(self):
        return datetime.now(UTC)

    def id(self, name):
        return ua.NodeId(name, self.index)

    async def add(self, name, value, time=None):
        variable = await self.server.nodes.objects.add_variable(self.id(name), name, value)
        if name in self.units:
            unit = ua.EUInformation(DisplayName=ua.LocalizedText(self.units[name]))
            await variable.add_property(self.id(f"{name}.unit"), "0:EngineeringUnits", unit)
        await self.put(name, value, time=time)
        return variable

    async def put(self, name, value, status=ua.StatusCodes.Good, time=None):
        variant = value if isinstance(value, ua.Variant) else ua.Variant(value)
        data = ua.DataValue(variant, ua.StatusCode(status), SourceTimestamp=time or self.now())
        await self.server.write_attribute_value(self.id(name), data)

    async def put_unit(self, name, unit):
        await self.put(f"{name}.unit", ua.EUInformation(DisplayName=ua.LocalizedText(unit)))

    async def set(self, values, time=None):
        """Several values under one timestamp."""
        self.values |= values
        time = time or self.now()
        for name, value in values.items():
            await self.put(name, value, time=time)

    async def sampled(self, name):
        """Returns just after the server's next look at a node."""
        before = self._samples[name]
        await until(lambda: self._samples[name] > before)

    def written(self, name):
        return [value for written, value in self.writes if written == name]

    def writers(self):
        """The sessions in the order in which they wrote. One that came back is listed again."""
        return [session for session, _ in groupby(write.session for write in self.journal)]

    def holds(self, name):
        return self.server.read_attribute_value(self.id(name)).Value.Value

    async def _strict_write(self, parameters, *arguments, **options):
        if all(write.NodeId.Identifier not in self.results for write in parameters.NodesToWrite):
            return await self._write(parameters, *arguments, **options)
        await asyncio.sleep(self.write_delay)
        results = []
        for write in parameters.NodesToWrite:
            name, data = write.NodeId.Identifier, write.Value
            if data.SourceTimestamp or data.ServerTimestamp or data.Encoding & 2:
                results.append(ua.StatusCode(ua.StatusCodes.BadWriteNotSupported))
            elif data.Value.VariantType != self.results[name]:
                results.append(ua.StatusCode(ua.StatusCodes.BadTypeMismatch))
            elif name in self.refused:
                results.append(ua.StatusCode(ua.StatusCodes.BadUserAccessDenied))
            else:
                self.writes.append((name, data.Value.Value))
                # The server works through each connection's requests in a task of its own.
                self.journal.append(Write(asyncio.current_task(), name, data.Value.Value, monotonic()))
                results.append(await self._store(write, *arguments, **options))
        return results

    async def _store(self, write, *arguments, **options):
        name, value = write.NodeId.Identifier, write.Value.Value
        if name in self.ceilings and value.Value > self.ceilings[name]:
            await self.put(name, ua.Variant(self.ceilings[name], value.VariantType))
            return ua.StatusCode(ua.StatusCodes.GoodClamped)
        if name in self.deferred:
            self._spawn(self._land(name, value, self.deferred[name]))
            return ua.StatusCode(ua.StatusCodes.GoodCompletesAsynchronously)
        return (await self._write(ua.WriteParameters([write]), *arguments, **options))[0]

    async def _land(self, name, value, delay):
        await asyncio.sleep(delay)
        await self.put(name, value)

    def _spawn(self, work):
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def _stamping_read(self, node_id, attribute):
        data = self._read(node_id, attribute)
        if attribute == ua.AttributeIds.Value and node_id.Identifier in self.stamped_at_read:
            return replace(data, SourceTimestamp=self.now())
        return data

    async def _sampled(self, parameters, *arguments, **options):
        """asyncua reports each change as it is made. Real servers look at each item now and then."""
        results = await self._monitor(parameters, *arguments, **options)
        subscription = self.server.iserver.subscription_service.subscriptions[parameters.SubscriptionId]
        items = subscription.monitored_item_srv
        for request, result in zip(parameters.ItemsToCreate, results, strict=True):
            node_id = request.ItemToMonitor.NodeId
            if result.StatusCode.is_good() and (self.sampling or node_id.Identifier in self.stamped_at_read):
                interval = max(self.sampling, request.RequestedParameters.SamplingInterval / 1000)
                result.RevisedSamplingInterval = interval * 1000
                handle = items._monitored_items[result.MonitoredItemId].callback_handle
                self.server.iserver.aspace.delete_datachange_callback(handle)
                self._spawn(self._sample(items, handle, node_id, interval))
        return results

    async def _sample(self, items, handle, node_id, interval):
        await asyncio.sleep(
            interval * random.Random(str(node_id.Identifier)).random()
        )  # each at its own moment
        while handle in items._monitored_datachange:
            await items.trigger_datachange(handle, node_id, ua.AttributeIds.Value)
            self._samples[node_id.Identifier] += 1
            await asyncio.sleep(interval)
