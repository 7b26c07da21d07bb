"""Counts attempts, in bounded memory."""

from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

MOST_KEYS = 20_000


@dataclass(slots=True)
class _Window:
    end: float
    attempts: int = 0


class Throttle:
    """Allows each key `most` attempts in the `seconds` that follow its first."""

    def __init__(self, most: int, seconds: float, clock: Callable[[], float] = monotonic) -> None:
        self._most, self._seconds, self._clock = most, seconds, clock
        self._windows: dict[str, _Window] = {}  # oldest first

    def __len__(self) -> int:
        return len(self._windows)

    def wait(self, key: str) -> float:
        """Seconds until the key may try again."""
        window = self._windows.get(key)
        return max(window.end - self._clock(), 0) if window and window.attempts >= self._most else 0

    def count(self, key: str) -> None:
        now, windows = self._clock(), self._windows
        while windows and windows[oldest := next(iter(windows))].end <= now:
            del windows[oldest]
        windows.setdefault(key, _Window(now + self._seconds)).attempts += 1
        if len(windows) > MOST_KEYS:
            del windows[next(iter(windows))]

    def refund(self, key: str) -> None:
        if window := self._windows.get(key):
            window.attempts -= 1
            if not window.attempts:
                del self._windows[key]
