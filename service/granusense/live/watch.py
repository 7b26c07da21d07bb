"""How long each tag has held its value, and the limits that the configuration sets on a tag."""

from math import inf

from granusense.config.line import TagSection
from granusense.model.prediction import Cause, Problem
from granusense.model.units import quantity


class Holds:
    """A lost link or a bad reading in between does not make an old value new."""

    def __init__(self) -> None:
        self.since: dict[str, float] = {}
        self._values: dict[str, float] = {}
        self._condemned: dict[str, Problem] = {}

    def note(self, tag: str, value: float, now: float) -> Problem | None:
        """What is known against this value of the tag."""
        if value == self._values.get(tag):
            return self._condemned.get(tag)
        self._values[tag], self.since[tag] = value, now
        self._condemned.pop(tag, None)
        return None

    def condemn(self, tag: str, problem: Problem) -> None:
        self._condemned[tag] = problem


class TagWatch:
    def __init__(self, name: str, section: TagSection) -> None:
        self._name, self._section = name, section
        self._value: float | None = None
        self._updated = self._changed = -inf

    def judge(self, time: float, value: float, dated: bool, until: float) -> float | Problem:
        """A reading, or what stands in for it."""
        if time >= self._updated and (dated or value != self._value):
            if value != self._value:
                # Nobody watched it before the first reading, however old that is.
                self._value, self._changed = value, until if self._value is None else time
            self._updated = time
        low, high = self._section.range or (-inf, inf)
        if not low <= value <= high:
            shown = quantity(value, self._section.unit)
            return Problem(
                Cause.BAD_VALUE,
                f"{self._name} ({shown}) is outside its valid range, {low:g} to {high:g}",
                self._name,
            )
        return self.expired(until) or value

    def expired(self, now: float) -> Problem | None:
        if now - self._updated > (self._section.max_age or inf):
            return Problem(
                Cause.TOO_OLD,
                f"{self._name} has not been updated for more than {self._section.max_age:g} s",
                self._name,
            )
        if now - self._changed > (self._section.frozen_after or inf):
            return Problem(
                Cause.STUCK,
                f"{self._name} has not changed for more than {self._section.frozen_after:g} s",
                self._name,
            )
        return None
