"""What every WebSocket route does: send JSON until the client leaves."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import orjson
from fastapi import WebSocket, WebSocketDisconnect


async def send_until_closed(socket: WebSocket, messages: AsyncIterator[object]) -> None:
    sending = asyncio.create_task(_send(socket, messages))
    try:
        while (await socket.receive())["type"] != "websocket.disconnect":
            pass
    finally:
        sending.cancel()


async def _send(socket: WebSocket, messages: AsyncIterator[object]) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # the latter, when it closed during a send
        async for message in messages:
            await socket.send_text(orjson.dumps(message).decode())
