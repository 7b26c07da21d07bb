"""Routes for the live lines."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

import orjson
from fastapi import APIRouter, Response, WebSocket, WebSocketDisconnect

from granusense.live.events import LineState
from granusense.runtime.metrics import Metrics
from granusense.runtime.runner import LineRunner
from granusense.web.problems import find, json_response
from granusense.web.schemas import LineAnswer

# A client that falls further behind loses the oldest states, and delays nobody.
BACKLOG = 256


def line_routes(runners: Mapping[str, LineRunner], metrics: Metrics) -> APIRouter:
    router = APIRouter(prefix="/api/v1/lines", tags=["lines"])

    @router.get("", response_model=list[LineAnswer])
    async def every_line() -> Response:
        return json_response([runner.state.as_json() for runner in runners.values()])

    @router.get("/{line}/latest", response_model=LineAnswer)
    async def latest(line: str) -> Response:
        return json_response(find("line", line, runners).state.as_json())

    @router.websocket("/{line}/stream")
    async def stream(socket: WebSocket, line: str) -> None:
        runner = find("line", line, runners)
        await socket.accept()
        states: asyncio.Queue[LineState] = asyncio.Queue(BACKLOG)

        def enqueue(state: LineState) -> None:
            if states.full():
                states.get_nowait()
                metrics.stream_drops.labels(line).inc()
            states.put_nowait(state)

        enqueue(runner.state)
        with runner.listening(enqueue):
            sending = asyncio.create_task(_send(socket, states))
            try:
                while (await socket.receive())["type"] != "websocket.disconnect":
                    pass
            finally:
                sending.cancel()

    return router


async def _send(socket: WebSocket, states: asyncio.Queue[LineState]) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # the latter, when it closed during a send
        while True:
            await socket.send_text(orjson.dumps((await states.get()).as_json()).decode())
