"""One stream for all lines. It speaks even when nothing changes, so that silence proves a fault."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack, suppress

import orjson
from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from granusense.live.events import LineState
from granusense.runtime.runner import LineRunner
from granusense.web.lines import BACKLOG

TICK_SECONDS = 0.25


def stream_routes(runners: Mapping[str, LineRunner]) -> APIRouter:
    router = APIRouter()

    @router.websocket("/api/v1/stream")
    async def stream(socket: WebSocket) -> None:
        await socket.accept()
        # A queue for each line, so that a busy one cannot push out a quiet one's last word.
        queues = [deque([runner.state], BACKLOG) for runner in runners.values()]
        with ExitStack() as stack:
            for runner, queue in zip(runners.values(), queues, strict=True):
                stack.enter_context(runner.listening(queue.append))
            stack.callback(asyncio.create_task(_tick(socket, queues)).cancel)
            while (await socket.receive())["type"] != "websocket.disconnect":
                pass

    return router


async def _tick(socket: WebSocket, queues: list[deque[LineState]]) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # the latter, when it closed during a send
        while True:
            states = [queue.popleft().as_json() for queue in queues for _ in range(len(queue))]
            await socket.send_text(orjson.dumps({"time": time.time(), "states": states}).decode())
            await asyncio.sleep(TICK_SECONDS)
