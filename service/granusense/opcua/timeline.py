"""When each reading of an item was measured, and whether an old timestamp is a delay or a wrong clock."""

from bisect import bisect_right
from collections import deque
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from granusense.config.server import OldTimestamps
from granusense.opcua.timing import EARLY, JITTER, LATE, ServerClock

# A reading that is later than this is not the present value.
BACKLOG = 30.0
# A wrong clock keeps its distance within this, while a backlog catches up.
IN_STEP = 1.0
REMEMBERED = 64  # readings, by which a replay is recognised
PROOF = 3  # readings that contradict those, and so show that the clock was set back


class Placed(NamedTuple):
    time: float
    dated: bool = True  # False: it holds as of `time`, but may have been measured at any time before
    doubt: str | None = None  # why it may not be the present value
    ambiguous: bool = False  # `time` is wrong if the lateness is a wrong clock


@dataclass
class _Lateness:
    """An unbroken series of readings that no known clock explains."""

    lag: float = inf  # the least, since they began to keep in step
    since: float = inf  # the stamp at which they did
    contradictions: int = 0
    went_back: bool = False
    # Readings under a stamp that we remember, with the same value and with another.
    matches: int = 0
    clashes: int = 0
    compared: float = -inf  # the last such stamp

    @property
    def replayed(self) -> bool:
        """A coarse value under a coarse stamp may match by chance."""
        return self.matches > 0 and self.clashes < self.matches + PROOF


class Timeline:
    """Places the good readings of one item on our clock. What it has learnt outlives a session."""

    def __init__(
        self, clock: ServerClock, old_timestamps: OldTimestamps | None = None, max_age: float = 0.0
    ) -> None:
        self.error = 0.0  # how slow its device's clock is
        self.sampling = 0.0  # seconds between the server's looks at it
        self.found_old = False  # so it is either steady or late, which only its next change can show
        self._clock, self._old_timestamps = clock, old_timestamps
        self._limit = max(BACKLOG, max_age) if old_timestamps == "delay" else BACKLOG
        self._history: deque[tuple[float, int]] = deque(maxlen=REMEMBERED)
        self._newest_stamp, self._newest = -inf, Placed(-inf)
        self._lateness: _Lateness | None = None
        self._doubted: tuple[float, float] | None = None  # the last reading's lag, and when it was sent
        self._seen = self._was_on_time = False
        self._fingerprint: int | None = None  # of the last reading
        self._watched_until = -inf  # the end of the last session

    def resume(self, clock: ServerClock) -> None:
        self._watched_until = max(self._watched_until, self._clock.sent)
        self._clock, self._seen, self.found_old = clock, False, False

    def place(self, stamp: float | None, fingerprint: int = 0) -> Placed:
        """Equal values have equal fingerprints."""
        clock, first, self._seen = self._clock, not self._seen, True
        changed, self._fingerprint = self._fingerprint not in (None, fingerprint), fingerprint
        if stamp is None:
            self._doubted = None
            return Placed(clock.sent, dated=not first)
        lag = clock.published - stamp
        still_late = self._doubted and lag - self.error > self._limit
        if first and not still_late and not (changed and self._was_overdue(stamp)):
            return self._place_found(stamp, lag, fingerprint)
        if stamp == self._newest_stamp and not self._doubted:  # sent again, not measured again
            return self._newest if clock.sent - self._newest.time <= LATE else Placed(clock.sent, dated=False)
        self._learn_error(stamp, lag, fingerprint)
        placed, late = Placed(clock.steady(stamp + self.error)), lag - self.error
        backwards = min(self._newest_stamp - stamp, self._newest.time - placed.time)
        if backwards > JITTER:
            self._doubted = lag, clock.sent
            return placed._replace(doubt=f"is stamped {backwards:.1f} s before its last reading")
        self._doubted = None
        if late > self._limit + self.sampling:
            self._doubted = lag, clock.sent
            placed = self._too_late(placed, late)
        self._newest_stamp, self._newest = stamp, placed
        if not (self._lateness and self._lateness.went_back):
            self._history.append((stamp, fingerprint))
        return placed

    def reconsider(self) -> Placed | None:
        """The last reading, if it was in doubt and another item has since shown that its clock is wrong."""
        if not self._doubted or (self._lateness and self._lateness.replayed):
            return None
        lag, sent = self._doubted
        if not (error := self._known_error(lag)) or error == self.error:
            return None
        self._adopt(error)
        self._doubted, self._newest = None, Placed(sent)
        return self._newest

    def _place_found(self, stamp: float, lag: float, fingerprint: int) -> Placed:
        """The value found on subscribing may be of any age, so an old stamp shows nothing about clocks."""
        clock = self._clock
        datable = lag >= -EARLY and not clock.declared_lag and self.error >= 0
        self.found_old = lag - self.error - clock.declared_lag > BACKLOG and stamp != self._newest_stamp
        self._was_on_time |= self._fits(lag, 0.0)
        self._lateness = self._doubted = None
        self._history.clear()
        self._history.append((stamp, fingerprint))
        self._newest_stamp = stamp
        self._newest = Placed(clock.steady(stamp) if datable else clock.sent, datable)
        return self._newest

    def _was_overdue(self, stamp: float) -> bool:
        """Whether a change with this stamp should have reached the last session, by any known clock."""
        error = max(0.0, self.error, self._clock.declared_lag, *self._clock.errors)
        due = self._clock.steady(stamp + error) + self._limit + self.sampling
        return due < self._watched_until and self._old_timestamps != "clock"

    def _too_late(self, placed: Placed, late: float) -> Placed:
        # A round figure, so that the reason does not change with every reading.
        doubt = f"arrives {late:.0f} s late" if late < 120 else f"arrives {late / 60:.0f} min late"
        if self._old_timestamps:
            return placed._replace(doubt=doubt)
        advice = 'or its clock is slow; say which with the server\'s old_timestamps = "delay" or "clock"'
        went_back = bool(self._lateness and self._lateness.went_back)
        return placed._replace(doubt=f"{doubt}, {advice}", ambiguous=went_back or not self._was_on_time)

    def _fits(self, lag: float, error: float) -> bool:
        return -EARLY <= lag - error <= LATE + self.sampling

    def _known_error(self, lag: float) -> float | None:
        return next((e for e in (0.0, self.error, *self._clock.errors) if self._fits(lag, e)), None)

    def _learn_error(self, stamp: float, lag: float, fingerprint: int) -> None:
        """Without evidence, no part of a lag is put down to the device's clock."""
        known = self._known_error(lag)
        if known in (0.0, self.error):
            if known != self.error and self.error in self._clock.errors:  # that clock has been put right
                self._clock.errors.remove(self.error)
            self._adopt(known)
        elif lag < min(self.error, 0) or abs(lag - self._clock.declared_lag) <= LATE:
            self._adopt(lag if known is None else known)
        else:
            lateness = self._follow_lateness(stamp, lag, fingerprint)
            if not lateness.replayed and (known or self._shows_a_wrong_clock(lateness, stamp)):
                self._adopt(known or lateness.lag)

    def _adopt(self, error: float) -> None:
        if error != self.error:
            self._history.clear()
            if error and error not in self._clock.errors:
                self._clock.errors.appendleft(error)
        self.error, self._lateness, self._was_on_time = error, None, True

    def _follow_lateness(self, stamp: float, lag: float, fingerprint: int) -> _Lateness:
        lateness = self._lateness = self._lateness or _Lateness()
        if abs(lag - lateness.lag) > IN_STEP + self.sampling:
            lateness.lag, lateness.since, lateness.contradictions = lag, stamp, 0
        lateness.lag = min(lateness.lag, lag)
        lateness.went_back |= stamp < self._newest_stamp - JITTER
        if lateness.went_back and (place := bisect_right(self._history, (stamp + 0.001,))):
            around = list(self._history)[place - 1 : place + 1]
            if abs(stamp - around[0][0]) <= 0.001 and stamp != lateness.compared:
                lateness.compared = stamp
                lateness.matches += fingerprint == around[0][1]
                lateness.clashes += fingerprint != around[0][1]
            lateness.contradictions += all(fingerprint != seen for _, seen in around)
        return lateness

    def _shows_a_wrong_clock(self, lateness: _Lateness, stamp: float) -> bool:
        """A replay repeats what we saw. A clock that was set back gives other values for the same times."""
        in_step = stamp - lateness.since >= 2 * (IN_STEP + self.sampling)
        if self._old_timestamps == "clock":
            return in_step or not self._was_on_time
        return in_step and lateness.contradictions >= PROOF and self._was_on_time and self._saw_every_change

    @property
    def _saw_every_change(self) -> bool:
        """Otherwise a replay could hold readings that fell between the server's samples."""
        span = self._history[-1][0] - self._history[0][0]
        return span >= 2 * (self.sampling - 2 * JITTER) * (len(self._history) - 1)
