"""Percentiles of one size distribution, such as dv10, dv50 and dv90, must rise."""

import re
from collections.abc import Iterable, Mapping
from itertools import combinations

CROSSED = "would be above"
_PERCENTILE = re.compile(r"(.*?(?:^|[_.-])[dxg][vn]?[_.-]?)(\d{1,2})((?:[_.-].*)?)", re.IGNORECASE)


def ordered_pairs(names: Iterable[str]) -> list[tuple[str, str]]:
    """Each pair of names that differ only in their percentile, the smaller first."""
    found = [(match, name) for name in names if (match := _PERCENTILE.fullmatch(name))]
    keyed = sorted((int(match[2]), (match[1].casefold(), match[3].casefold()), name) for match, name in found)
    return [(one[2], other[2]) for one, other in combinations(keyed, 2) if one[1] == other[1]]


def disorder(pairs: Iterable[tuple[str, str]], values: Mapping[str, float | None]) -> str | None:
    for small, large in pairs:
        if (low := values[small]) is not None and (high := values[large]) is not None and low > high:
            return f"{small} ({low:.4g}) {CROSSED} {large} ({high:.4g})"
    return None
