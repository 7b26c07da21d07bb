"""Numbers as a reader expects them."""

from collections.abc import Iterable

import numpy as np

MISSING = "–"


def number(value: float | None, digits: int = 3) -> str:
    """Whole digits are never rounded away, and exponents are kept for the extremes."""
    if value is None:
        return MISSING
    whole = 10 ** (digits - 1) <= abs(value) < 1e7
    return (f"{value:.0f}" if whole else f"{value + 0:.{digits}g}").replace("-", "−")


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{number(100 * share)} %"


def runs(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """The first and last of each stretch of consecutive numbers."""
    ordered = np.sort(np.fromiter(numbers, int))
    stretches = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1)
    return [(int(stretch[0]), int(stretch[-1])) for stretch in stretches if len(stretch)]
