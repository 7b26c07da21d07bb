"""From a server's timestamps to our steady clock, however wrong the server's clocks are."""

from collections import deque
from datetime import datetime
from math import inf
from typing import NamedTuple

# The mapping holds still within this, so that equal timestamps stay equal across messages.
JITTER = 0.05
# A reading may seem this far in the future, or be this long on its way, on a clock that is right.
EARLY, LATE = 0.5, 5.0
# An item that was on time, and is now this late, is replaying the past.
BACKLOG = 30.0
# A wrong time zone is off by at least half an hour. A smaller lag is taken as a real delay.
WRONG_CLOCK = 29 * 60.0


def seconds(stamp: datetime | None) -> float | None:
    """None for a missing timestamp, which some servers send as the year 1601."""
    return stamp.timestamp() if stamp and stamp.year > 1601 else None


class ServerClock:
    """One request is out at a time, so each message was sent between the last arrival and its own."""

    def __init__(self) -> None:
        self.published = self.sent = -inf  # the latest message, on the server's clock and on ours
        self.since = -inf  # the message before it, on our clock
        self.declared_lag = 0.0  # of the time that the server gives as its own, where that is large
        self._offset = inf
        self._last_arrival = -inf
        self._errors: deque[float] = deque(maxlen=8)

    def receive(self, published: float, arrival: float) -> None:
        if not self._last_arrival - JITTER <= published + self._offset <= arrival + JITTER:
            self._offset = arrival - published
        sent = published + self._offset
        self.since = sent if self.sent == -inf else min(self.sent, sent)
        self.published, self.sent, self._last_arrival = published, sent, arrival

    def declare(self, server_time: float) -> None:
        # Servers refresh it about once a second, so a small lag means nothing.
        lag = self.published - server_time
        self.declared_lag = lag if abs(lag) > LATE else 0.0

    def steady(self, server_time: float) -> float:
        return server_time + self._offset

    def error_behind(self, lag: float, witnessed: bool) -> float:
        """How much of a change's lag is its device's clock. Without evidence, none is.

        A gateway passes on stamps from devices with clocks of their own. Items that show the same error
        share one correction, which keeps their order exact.
        """
        for error in (0.0, *self._errors):
            if -EARLY <= lag - error <= LATE:
                return error
        if lag < 0 or witnessed or abs(lag - self.declared_lag) <= LATE:
            self._errors.appendleft(lag)
            return lag
        return 0.0


class Placed(NamedTuple):
    time: float
    dated: bool = True  # False: it holds as of `time`, but may have been measured at any time before
    doubt: str | None = None  # why it may not be the present value


class Timeline:
    """Places the good readings of one item on our clock."""

    def __init__(self, clock: ServerClock) -> None:
        self.error = 0.0
        self._clock = clock
        self._previous: tuple[float, float] | None = None  # the last stamp and its lag
        self._newest_stamp, self._newest = -inf, Placed(-inf)
        self._seen = self._was_on_time = False

    def place(self, stamp: float | None) -> Placed:
        clock, first, self._seen = self._clock, not self._seen, True
        if stamp is None:
            return Placed(clock.sent, dated=not first)
        if stamp == self._newest_stamp:  # sent again, not measured again
            return self._newest if clock.sent - self._newest.time <= LATE else Placed(clock.sent, dated=False)
        lag = clock.published - stamp
        if first:  # the value found on subscribing may be of any age, so it shows nothing about clocks
            datable = lag >= -EARLY and not clock.declared_lag
            placed = Placed(clock.steady(stamp) if datable else clock.sent, datable)
        else:
            self.error = clock.error_behind(lag, self._witnesses_a_slow_clock(stamp, lag))
            self._was_on_time |= abs(lag) <= LATE
            placed = Placed(clock.steady(stamp + self.error))
        self._previous = stamp, lag
        backwards = min(self._newest_stamp - stamp, self._newest.time - placed.time)
        if backwards > JITTER:
            return placed._replace(doubt=f"is stamped {backwards:.1f} s before its last reading")
        if self._was_on_time and lag - self.error > BACKLOG:
            placed = placed._replace(doubt=f"arrives {lag - self.error:.0f} s late")
        self._newest_stamp, self._newest = stamp, placed
        return placed

    def _witnesses_a_slow_clock(self, stamp: float, lag: float) -> bool:
        """Stamps that keep pace with their messages, at a huge distance. A backlog comes faster than that,
        and follows on from readings that were on time.
        """
        if self._previous is None or lag < WRONG_CLOCK:
            return False
        advance, drift = stamp - self._previous[0], abs(lag - self._previous[1])
        in_step = drift < min(1.0, advance / 2)
        return in_step and (not self._was_on_time or stamp < self._newest_stamp)
