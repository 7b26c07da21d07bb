"""The HTTP server, as one task among the service's others."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import uvicorn
from fastapi import APIRouter, FastAPI
from fastapi.responses import RedirectResponse

from granusense.config.service import HttpSection
from granusense.errors import UserError
from granusense.web.guard import Guard, is_loopback
from granusense.web.problems import answer_with_problems


class WebServer(uvicorn.Server):
    def __init__(self, http: HttpSection, routers: list[APIRouter]) -> None:
        app = FastAPI(title="granusense", version=version("granusense"), redoc_url=None)
        answer_with_problems(app)
        app.add_middleware(Guard, loopback=is_loopback(http.host))
        for router in routers:
            app.include_router(router)
        app.get("/", include_in_schema=False)(lambda: RedirectResponse("docs"))
        super().__init__(
            uvicorn.Config(
                app,
                log_config=None,
                access_log=False,
                lifespan="off",
                ws_max_size=4096,
                timeout_graceful_shutdown=1,
            )
        )
        ipv6 = ":" in http.host
        try:
            self.socket = socket.create_server(
                (http.host, http.port), family=socket.AF_INET6 if ipv6 else socket.AF_INET
            )
        except OSError as error:
            cause = (error.strerror or "").partition(" (while")[0]
            raise UserError(
                f"cannot listen on {http.host}:{http.port}: {cause}; choose another port"
            ) from error
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{f'[{http.host}]' if ipv6 else http.host}:{self.socket.getsockname()[1]}"

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The service handles them, because the PLC must be told before anything else stops."""
        yield
