"""Refuses requests that are too large, or that a foreign web page made the user's browser send."""

from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from granusense.web.problems import problem

MAX_BODY = 8 << 20
_TOO_LARGE = f"a request may hold at most {MAX_BODY >> 20} MiB"


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ip_address(host or "").is_loopback
    return False


class Guard:
    def __init__(self, app: ASGIApp, loopback: bool) -> None:
        self._app, self._loopback = app, loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and (refusal := self._refusal(Headers(scope=scope))):
            await problem(*refusal)(scope, receive, send)
            return
        received = 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY:
                raise HTTPException(413, _TOO_LARGE)
            return message

        await self._app(scope, limited, send)

    def _refusal(self, headers: Headers) -> tuple[int, str] | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            # DNS rebinding reaches a loopback service under a foreign name.
            if self._loopback and not is_loopback(urlsplit(f"//{host}").hostname):
                return 403, "this service listens on loopback, and answers only as localhost or 127.0.0.1"
            if origin and urlsplit(origin).netloc != host:
                return 403, "pages from other sites may not use this service"
            if int(headers.get("content-length", 0)) > MAX_BODY:
                return 413, _TOO_LARGE
        except ValueError:
            return 400, "the Host, Origin or Content-Length header is malformed"
        return None
