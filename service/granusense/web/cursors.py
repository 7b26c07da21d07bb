"""A reader's place as text. It names its list, so that used on another it is refused and skips nothing."""

import math
import struct
import zlib
from contextlib import suppress

from granusense.errors import UserError
from granusense.store.pages import Place

_LAYOUT = struct.Struct(">dq")


def write_cursor(place: Place, *scope: str | None) -> str:
    packed = _LAYOUT.pack(*place)
    return f"{packed.hex()}{zlib.crc32(packed + repr(scope).encode()):08x}"


def read_cursor(cursor: str, *scope: str | None) -> Place:
    with suppress(ValueError, struct.error):
        place = Place(*_LAYOUT.unpack_from(bytes.fromhex(cursor)))
        if math.isfinite(place.at) and cursor == write_cursor(place, *scope):
            return place
    raise UserError("cursor: it is not from this list; pass it unchanged, with the same output and batch")
