"""From a server's timestamps to our steady clock, however wrong the server's clocks are."""

from dataclasses import dataclass
from datetime import datetime
from math import inf

from granusense.model.prediction import Problem, stale

# The mapping holds still within this, so that equal timestamps stay equal across messages.
JITTER = 0.05
# A reading may seem this far in the future, or be this long on its way, on a clock that is right.
EARLY, LATE = 0.5, 5.0
# Beyond this, a delay is a wrong clock: no spectrometer takes so long to report.
WRONG_CLOCK = 300.0


def seconds(stamp: datetime | None) -> float | None:
    """None for a missing timestamp, which some servers send as the year 1601."""
    return stamp.timestamp() if stamp and stamp.year > 1601 else None


class ServerClock:
    """One request is out at a time, so each message was sent between the last arrival and its own."""

    def __init__(self) -> None:
        self._offset = inf
        self._last_arrival = -inf

    def sent(self, published: float, arrival: float) -> float:
        if not self._last_arrival - JITTER <= published + self._offset <= arrival + JITTER:
            self._offset = arrival - published
        self._last_arrival = arrival
        return published + self._offset

    def steady(self, server_time: float) -> float:
        return server_time + self._offset


@dataclass
class _Source:
    behind: float = 0.0  # its clock, against the server's
    newest: float = -inf  # on the server's clock
    changed: bool = False
    suspect: float | None = None  # the lag of its last reading, if that was not believed


class SourceClocks:
    """A gateway passes on timestamps from devices with clocks of their own.

    A change is reported moments after it happens, so a lasting lag between its timestamp and its message is
    the device's clock. Items that show the same lag share one correction, which keeps their order exact.
    """

    def __init__(self) -> None:
        self._sources: dict[int, _Source] = {}

    @property
    def most_ahead(self) -> float:
        """The largest correction in use, with its sign."""
        return -max((source.behind for source in self._sources.values()), key=abs, default=0.0)

    def first(self, item: int, stamp: float, published: float) -> float | None:
        """When the value found on subscribing was set, or None where that cannot be known."""
        source = self._sources[item] = _Source()
        if stamp > published + EARLY:
            source.newest = published
            return None
        source.newest = stamp
        return stamp

    def tag(self, item: int, stamp: float, published: float) -> float | Problem:
        """When a tag changed, on the server's clock."""
        source, lag = self._sources.setdefault(item, _Source()), published - stamp
        if not _on_time(lag, source.behind):
            backwards = stamp + source.behind < source.newest and lag > source.behind
            explained = self._shared(lag) is not None or (not source.changed and lag > WRONG_CLOCK)
            # Alone, it is either an old reading or a clock that was set back. The next one will tell.
            if backwards and not explained and source.suspect is None:
                source.suspect = lag
                return stale(f"is stamped {lag - source.behind:.0f} s in the past, before its last reading")
            self._correct(source, lag)
        return self._accept(source, stamp)

    def spectrum(self, item: int, stamp: float, published: float) -> float:
        """When a spectrum was measured. It may really be old, so a lag is forgiven only on evidence."""
        source, lag = self._sources.setdefault(item, _Source()), published - stamp
        if not _on_time(lag, source.behind):
            repeated = source.suspect is not None and abs(lag - source.suspect) < 1
            if lag < source.behind or self._shared(lag) is not None or (repeated and lag > WRONG_CLOCK):
                self._correct(source, lag)
            else:
                source.suspect = lag
                return stamp + source.behind
        return self._accept(source, stamp)

    def _shared(self, lag: float) -> float | None:
        known = (0.0, *(source.behind for source in self._sources.values()))
        return next((behind for behind in known if _on_time(lag, behind)), None)

    def _correct(self, source: _Source, lag: float) -> None:
        shared = self._shared(lag)
        source.behind = lag if shared is None else shared

    def _accept(self, source: _Source, stamp: float) -> float:
        source.newest = max(source.newest, stamp + source.behind)
        source.changed, source.suspect = True, None
        return stamp + source.behind


def _on_time(lag: float, behind: float) -> bool:
    return -EARLY <= lag - behind <= LATE
