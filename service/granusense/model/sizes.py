"""Percentiles of one size distribution, such as dv10, dv50 and dv90, must rise."""

import re
from collections.abc import Iterable, Mapping
from itertools import combinations

from granusense.model.prediction import Cause, Problem

# Such as dv10, sizeDv50, psd90, x10, d_050, Dv0.9 and dv50um; but not lod10 or x1.
_PERCENTILE = re.compile(
    r"(?P<before>.*?(?:dv|dn|psd|(?<![a-z])[dxg])[_.-]?)"
    r"(?:0\.(?P<tenths>[159])|0?(?P<percent>10|16|25|50|75|84|90|95|99))(?P<after>\D.*|)",
    re.IGNORECASE,
)


def ordered_pairs(names: Iterable[str]) -> list[tuple[str, str]]:
    """Each pair of names that differ only in their percentile, the smaller first."""
    keyed = sorted(
        (
            int(found["percent"] or f"{found['tenths']}0"),
            f"{found['before']} {found['after']}".casefold(),
            name,
        )
        for name in names
        if (found := _PERCENTILE.fullmatch(name))
    )
    return [(one[2], other[2]) for one, other in combinations(keyed, 2) if one[1] == other[1]]


def disorder(pairs: Iterable[tuple[str, str]], values: Mapping[str, float | None]) -> Problem | None:
    for small, large in pairs:
        if (low := values[small]) is not None and (high := values[large]) is not None and low > high:
            return Problem(
                Cause.SIZES_CROSS, f"{small} ({low:.4g}) would be above {large} ({high:.4g})", small
            )
    return None
