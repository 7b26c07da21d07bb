"""One stream for all lines. It speaks even when nothing changes, so that silence proves a fault."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack, suppress

import orjson
from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from granusense.live.events import LineState
from granusense.runtime import clock
from granusense.runtime.runner import FALLEN_BEHIND, STALL_SECONDS, LineRunner
from granusense.web.lines import BACKLOG

TICK_SECONDS = 0.25


class _Pulse:
    """The tick proves only that the service runs. A line can still be stuck."""

    def __init__(self, runner: LineRunner) -> None:
        self.runner = runner
        self._beat()
        runner.on_period.append(self._beat)

    def _beat(self) -> None:
        self._due = clock.now() + self.runner.config.period + STALL_SECONDS

    @property
    def stalled(self) -> bool:
        return clock.now() > self._due


class _Feed:
    """What one client has yet to hear of one line."""

    def __init__(self, pulse: _Pulse) -> None:
        self.states = deque([pulse.runner.state], BACKLOG)
        self._pulse, self._was_stalled = pulse, False

    def take(self) -> list[LineState]:
        runner, stalled = self._pulse.runner, self._pulse.stalled
        news = list(self.states)
        self.states.clear()
        if stalled:
            news = [runner.line.without_data(FALLEN_BEHIND)]
        elif self._was_stalled:
            news = [runner.state]
        self._was_stalled = stalled
        return news


def stream_routes(runners: Mapping[str, LineRunner]) -> APIRouter:
    router = APIRouter()
    pulses = [_Pulse(runner) for runner in runners.values()]

    @router.websocket("/api/v1/stream")
    async def stream(socket: WebSocket) -> None:
        await socket.accept()
        feeds = [_Feed(pulse) for pulse in pulses]
        with ExitStack() as stack:
            for runner, feed in zip(runners.values(), feeds, strict=True):
                stack.enter_context(runner.listening(feed.states.append))
            stack.callback(asyncio.create_task(_tick(socket, feeds)).cancel)
            while (await socket.receive())["type"] != "websocket.disconnect":
                pass

    return router


async def _tick(socket: WebSocket, feeds: list[_Feed]) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # the latter, when it closed during a send
        while True:
            states = [state.as_json() for feed in feeds for state in feed.take()]
            await socket.send_text(orjson.dumps({"time": time.time(), "states": states}).decode())
            await asyncio.sleep(TICK_SECONDS)
