"""The `[servers.*]` sections."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from granusense.files.settings import Section


def server_url(url: str) -> str:
    parts = urlsplit(url)
    if "@" in parts.netloc:
        raise ValueError("an address ends up in logs, so it may not hold a login")
    if parts.scheme != "opc.tcp" or not parts.hostname or not parts.port:
        raise ValueError(f'"{url}" is not a server address; write it like "opc.tcp://127.0.0.1:4840"')
    return url


class ServerSection(Section):
    url: Annotated[str, AfterValidator(server_url)]
    security: Literal["none"]
    interval: float = Field(0.05, ge=0.001, le=1)  # seconds between the server's samples
