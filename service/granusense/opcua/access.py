"""What a node lets this session write, learnt without writing."""

from collections.abc import Sequence

from asyncua import ua

from granusense.opcua.session import Session


async def may_write(session: Session, nodes: Sequence[ua.NodeId]) -> list[bool]:
    """Some servers narrow only one of the two access levels."""
    anyone = await session.read(nodes, ua.AttributeIds.AccessLevel)
    this_user = await session.read(nodes, ua.AttributeIds.UserAccessLevel)
    return [_allows(general) and _allows(own) for general, own in zip(anyone, this_user, strict=True)]


async def are_arrays(session: Session, nodes: Sequence[ua.NodeId]) -> list[bool]:
    ranks = [held(data) for data in await session.read(nodes, ua.AttributeIds.ValueRank)]
    return [isinstance(rank, int) and rank >= ua.ValueRank.OneOrMoreDimensions for rank in ranks]


def held(data: ua.DataValue) -> object:
    return data.Value.Value if data.Value else None


def _allows(data: ua.DataValue) -> bool:
    level = held(data)
    return isinstance(level, int) and bool(level & ua.AccessLevel.CurrentWrite.mask)
