"""Timing that stays fair on a busy machine."""

import time
from collections.abc import Callable

from threadpoolctl import threadpool_limits


def best_times(*contenders: Callable[[], object], seconds: float = 2.0, rounds: int = 5) -> list[float]:
    """The best time of each contender, in seconds, on one BLAS thread.

    They take turns, so a slow spell hits them alike. Each turn is a short burst, so that a contender is
    not timed only in the cache that another has left.
    """
    best = [float("inf")] * len(contenders)
    with threadpool_limits(1):
        deadline = time.perf_counter() + seconds
        while rounds > 0 or time.perf_counter() < deadline:
            rounds -= 1
            for place, contender in enumerate(contenders):
                now = time.perf_counter()
                end_of_turn = now + 0.01
                while now < end_of_turn:
                    start = now
                    contender()
                    now = time.perf_counter()
                    best[place] = min(best[place], now - start)
    return best


def beside(seconds: float, peer: float) -> str:
    """A time, and how many times faster than the peer it is."""
    return f"{seconds * 1e3:9.3f} ms {peer / seconds:5.1f}×"
