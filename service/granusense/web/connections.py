"""Keeps the number of connections within bounds."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from granusense.web.problems import problem

IDLE_SECONDS = 10
# So many beyond the limit are told why they are refused. Any more would use up the process's files.
MOST_REFUSED = 100


def limited_to(most: int) -> type[asyncio.Protocol]:
    refusal = problem(503, f"{most} connections are open already; try again, or raise http.max_connections")
    refusal.headers.update({"connection": "close", "retry-after": "1"})

    class Limited(HttpToolsProtocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            if len(self.connections) > most + MOST_REFUSED:
                transport.abort()
            elif len(self.connections) > most:
                self.app = refusal
            self._watch = self.loop.call_later(IDLE_SECONDS, self._close_if_idle, None)

        def connection_lost(self, exc: Exception | None) -> None:
            self._watch.cancel()
            super().connection_lost(exc)

        def handle_websocket_upgrade(self) -> None:
            self._watch.cancel()
            super().handle_websocket_upgrade()

        def _close_if_idle(self, finished: object) -> None:
            """uvicorn would wait for ever for a client that never completes its headers."""
            if self.cycle is finished:
                self.transport.close()
                return
            finished = self.cycle if self.cycle.response_complete else None
            self._watch = self.loop.call_later(IDLE_SECONDS, self._close_if_idle, finished)

    return Limited
