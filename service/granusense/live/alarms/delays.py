"""On-delay and off-delay: which conditions have lasted."""

from collections.abc import Iterable

from granusense.config.alarms import AlarmsSection
from granusense.live.alarms.alarm import Condition, Finding, Unknown


class Delays:
    def __init__(self, section: AlarmsSection) -> None:
        self.standing: dict[str, Condition] = {}  # by check
        self._section = section
        self._differed: dict[str, float] = {}  # seconds for which a check has found something else
        self._last_look = 0.0

    def look(self, now: float, findings: Iterable[Finding]) -> None:
        """A check that is not among `findings` found nothing wrong."""
        found = {finding.check: finding for finding in findings}
        step, self._last_look = now - self._last_look, now
        for check in dict.fromkeys([*found, *self.standing, *self._differed]):
            finding = found.get(check)
            # The delay pauses and does not restart, or a flickering input could put an alarm off for ever.
            if isinstance(finding, Unknown):
                continue
            if _essence(finding) == _essence(self.standing.get(check)):
                self._differed.pop(check, None)
                continue
            self._differed[check] = self._differed[check] + step if check in self._differed else 0.0
            if self._differed[check] >= self._delay(finding):
                del self._differed[check]
                if finding:
                    self.standing[check] = finding
                else:
                    del self.standing[check]

    def _delay(self, condition: Condition | None) -> float:
        if condition is None:
            return self._section.off_delay
        if condition.gated:
            return self._section.gate_delay
        return self._section.on_delay if condition.kind.from_predictions else self._section.service_delay


def _essence(condition: Condition | None) -> tuple[str, str] | None:
    """The words hold readings, and so change all the time."""
    return (condition.cause, condition.kind) if condition else None
