"""Tells a share whose clock is off from an archive that is being copied in."""

from granusense.runtime import clock

# Closer together, two files cannot show whether their times advance as ours does.
SEPARATE = 1.0
# Some file systems keep times to two seconds.
SAME_LAG = 2.5


class ShareClock:
    def __init__(self, max_age: float) -> None:
        self._max_age = max_age
        self._behind: float | None = None  # seconds, once successive files have agreed on it
        self._witness: tuple[float, float] | None = None  # an earlier file's time and lag

    def is_recent(self, seen: float, modified: float) -> bool:
        """Whether a file that changed at the steady time `seen` was really written then."""
        lag = clock.to_utc(seen).timestamp() - modified
        self._learn(seen, lag)
        if self._behind is None:
            return lag <= self._max_age
        return abs(lag - self._behind) <= self._max_age

    def _learn(self, seen: float, lag: float) -> None:
        if self._witness:
            earlier, earlier_lag = self._witness
            if seen - earlier < SEPARATE:
                return
            if abs(lag - earlier_lag) <= min(SAME_LAG, (seen - earlier) / 3):
                self._behind = lag
        self._witness = seen, lag
