"""From a server's timestamps to our steady clock, however wrong the server's clocks are."""

from dataclasses import dataclass
from datetime import datetime
from math import inf

from granusense.model.prediction import Problem, stale

# The mapping holds still within this, so that equal timestamps stay equal across messages.
JITTER = 0.05
# A reading may seem this far in the future, or be this long on its way, on a clock that is right.
EARLY, LATE = 0.5, 5.0
# A wrong time zone is off by at least half an hour. A smaller lag is taken as a real delay.
WRONG_CLOCK = 29 * 60.0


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
    settled: bool = False  # a change has shown what its clock is
    suspect: float | None = None  # the lag of its last reading, if that was not believed


class SourceClocks:
    """A gateway passes on timestamps from devices with clocks of their own.

    A timestamp in the future is always a wrong clock. One in the past may be a real delay, so it is corrected
    only when it is huge and did not grow. Items with the same lag share a correction, to keep their order.
    """

    def __init__(self) -> None:
        self.server_lag = 0.0  # of the time that the server itself declares
        self._sources: dict[int, _Source] = {}

    def skew(self, publishing_clock: float) -> float:
        """The largest lead of any clock over ours, given that of the clock which stamps the messages."""
        lags = {0.0, self.server_lag, *(source.behind for source in self._sources.values())}
        return max((publishing_clock - lag for lag in lags), key=abs)

    def first(self, item: int, stamp: float, published: float) -> float | None:
        """When the value found on subscribing was set, or None where that cannot be known."""
        if stamp > published + EARLY or abs(self.server_lag) > LATE:
            self._sources[item] = _Source()
            return None
        self._sources[item] = _Source(newest=stamp)
        return stamp

    def tag(self, item: int, stamp: float, published: float) -> float | Problem:
        """When a tag changed, on the server's clock."""
        source, lag = self._sources.setdefault(item, _Source()), published - stamp
        backwards = source.newest - (stamp + source.behind)
        wrong = lag - source.behind > WRONG_CLOCK
        if lag - source.behind < -EARLY or (wrong and (self._seen(lag) or not source.settled)):
            self._correct(source, lag)
        elif backwards > JITTER:
            # Alone, it is either an old reading or a clock that was set back. The next one will tell.
            if source.suspect is None:
                source.suspect = lag
                return stale(f"is stamped {backwards:.3g} s before its last reading")
            if wrong:
                self._correct(source, lag)
        return self._accept(source, stamp)

    def spectrum(self, item: int, stamp: float, published: float) -> float:
        """When a spectrum was measured, on the server's clock."""
        source, lag = self._sources.setdefault(item, _Source()), published - stamp
        if lag - source.behind < -EARLY:
            self._correct(source, lag)
        elif lag - source.behind > WRONG_CLOCK:
            # A backlog comes faster than it was measured, so its lag does not repeat.
            repeated = not source.settled and source.suspect is not None and abs(lag - source.suspect) < 1
            if not (repeated or self._seen(lag)):
                source.suspect = lag
                return stamp + source.behind
            self._correct(source, lag)
        return self._accept(source, stamp)

    def _shared(self, lag: float) -> float | None:
        known = (0.0, *(source.behind for source in self._sources.values()))
        return next((behind for behind in known if -EARLY <= lag - behind <= LATE), None)

    def _seen(self, lag: float) -> bool:
        return self._shared(lag) is not None or abs(lag - self.server_lag) <= LATE

    def _correct(self, source: _Source, lag: float) -> None:
        shared = self._shared(lag)
        source.behind = lag if shared is None else shared

    def _accept(self, source: _Source, stamp: float) -> float:
        source.newest, source.settled, source.suspect = stamp + source.behind, True, None
        return source.newest
