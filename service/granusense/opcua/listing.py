"""A browsed tree as lines of text, each ending in an id that is ready to paste."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from asyncua import ua

from granusense.opcua.access import are_arrays, held, may_write
from granusense.opcua.browse import Branch
from granusense.opcua.display import printable, summary, toml_string
from granusense.opcua.session import Session
from granusense.opcua.values import status_name

# One long name must not push every other row's id off the screen.
WIDEST_COLUMN = 44
# Values may be long arrays, and a server limits the size of an answer.
VALUES_PER_REQUEST = 100


class Details(NamedTuple):
    type: str = ""
    value: str = ""
    quality: str = ""
    access: str = ""


def matching(session: Session, branch: Branch, text: str) -> Branch | None:
    """The branches with `text` in their name or id, with what is above and below them."""
    identifier = str(branch.node.Identifier)
    whole_id = session.name(branch.node)
    # Every id holds its namespace, so a word of that would match everything.
    searched = (branch.name, whole_id if "=" in text else identifier)
    if any(text.casefold() in candidate.casefold() for candidate in searched):
        return branch
    children = [found for child in branch.children if (found := matching(session, child, text))]
    return replace(branch, children=children) if children else None


async def listing(session: Session, tree: Branch) -> list[str]:
    branches = list(tree.descend())
    variables = [branch.node for _, branch in branches if branch.is_variable]
    details: dict[ua.NodeId, Details] = {}
    for start in range(0, len(variables), VALUES_PER_REQUEST):
        nodes = variables[start : start + VALUES_PER_REQUEST]
        details.update(zip(nodes, await _details(session, nodes), strict=True))
    rows = [("NAME", "TYPE", "VALUE", "QUALITY", "ACCESS", "ID")]
    for depth, branch in branches:
        name = "  " * depth + printable(branch.name) + "/" * (not branch.is_variable)
        shown = details.get(branch.node) or Details(quality=branch.trouble or "")
        rows.append((name, *shown, toml_string(session.name(branch.node))))
    widths = [min(max(map(len, column)), WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


async def _details(session: Session, nodes: Sequence[ua.NodeId]) -> list[Details]:
    columns = zip(
        await session.read(nodes),
        await session.read(nodes, ua.AttributeIds.DataType),
        await are_arrays(session, nodes),
        await session.units(nodes),
        await may_write(session, nodes),
        strict=True,
    )
    return [
        Details(
            _type_name(data, held(declared)) + "[]" * (is_array or isinstance(held(data), list)),
            f"{summary(data.Value)} {printable(unit or '')}".strip(),
            status_name(data.StatusCode),
            "write" if writable else "read",
        )
        for data, declared, is_array, unit, writable in columns
    ]


def _type_name(data: ua.DataValue, declared: object) -> str:
    """The type on the wire, which is the one that counts: a vendor's REAL is a Float."""
    if held(data) is not None:
        return str(data.Value.VariantType.name)
    if isinstance(declared, ua.NodeId) and declared.NamespaceIndex == 0:
        return str(ua.ObjectIdNames.get(declared.Identifier, "?"))
    return "?"
