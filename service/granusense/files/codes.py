"""Batch ids, phase numbers and quality codes, which exports often write as if they were measurements."""

import re

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")


def code(text: str) -> str:
    """192.0 is 192. Anything else stays, as 2027.10 is another batch than 2027.1."""
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def same_code(one: str, other: str) -> bool:
    return code(one).casefold() == code(other).casefold()
