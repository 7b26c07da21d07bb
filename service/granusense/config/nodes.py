"""How the configuration names an OPC UA node."""

import re
from typing import Annotated

from pydantic import AfterValidator

from granusense.files.settings import Section

NODE_ID = re.compile(
    r"(?:nsu=(?P<uri>[^;]+);|ns=(?P<index>\d{1,4});)?"
    r"(?P<id>i=\d{1,9}|s=.+|g=[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|b=[A-Za-z0-9+/=]+)"
)


def _node_id(text: str) -> str:
    if not NODE_ID.fullmatch(text):
        raise ValueError(f'"{text}" is not a node id; write it like "nsu=urn:plant;s=ProductTemp"')
    return text


NodeId = Annotated[str, AfterValidator(_node_id)]


class NodeSection(Section):
    node: NodeId
    server: str | None = None  # None: the line's
