"""Finds the nodes whose timestamp says when they were read, not when they were measured."""

import asyncio
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from asyncua import ua
from asyncua.ua.ua_binary import variant_to_binary

from granusense.opcua.session import Session

READS = 3  # a device may honestly renew a timestamp between two
PAUSE = 0.02  # longer than a tick of a coarse clock


class Stamping(NamedTuple):
    last: ua.DataValue
    at_each_read: bool


async def probe_stamps(session: Session, nodes: Sequence[ua.NodeId]) -> list[Stamping]:
    rounds = []
    for number in range(READS if nodes else 0):
        await asyncio.sleep(PAUSE if number else 0)
        rounds.append(await session.read(nodes))
    return [
        Stamping(reads[-1], all(restamped(*pair) for pair in pairwise(reads)))
        for reads in zip(*rounds, strict=True)
    ]


def restamped(one: ua.DataValue, other: ua.DataValue) -> bool:
    return one.SourceTimestamp != other.SourceTimestamp and same_value(one, other)


def same_value(one: ua.DataValue, other: ua.DataValue) -> bool:
    """Compared as bytes, where NaN equals NaN."""
    return bool(
        variant_to_binary(one.Value or ua.Variant()) == variant_to_binary(other.Value or ua.Variant())
    )
