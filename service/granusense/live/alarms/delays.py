"""On-delay and off-delay: which conditions have lasted."""

from collections.abc import Iterable

from granusense.config.alarms import AlarmsSection
from granusense.live.alarms.alarm import Condition, Finding, Unknown
from granusense.live.alarms.kinds import Kind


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
        differing: dict[str, Condition | None] = {}
        for check in dict.fromkeys([*found, *self.standing, *self._differed]):
            finding = found.get(check)
            # The delay pauses and does not restart, or a flickering input could put an alarm off for ever.
            if isinstance(finding, Unknown):
                continue
            if _essence(finding) == _essence(self.standing.get(check)):
                self._differed.pop(check, None)
            else:
                self._differed[check] = self._differed[check] + step if check in self._differed else 0.0
                differing[check] = finding
        for _ in range(2):  # what stands in the first round may bring along others of its cause
            for check, condition in differing.items():
                if check in self._differed and self._differed[check] >= self._delay(condition):
                    self._settle(check, condition)

    def _settle(self, check: str, condition: Condition | None) -> None:
        del self._differed[check]
        if condition:
            self.standing[check] = condition
        else:
            del self.standing[check]

    def _delay(self, condition: Condition | None) -> float:
        section = self._section
        if condition is None:
            return section.off_delay
        if not condition.gated:
            return section.on_delay if condition.kind.from_predictions else section.service_delay
        delay = section.fallback_delay if condition.kind is Kind.FALLBACK else section.gate_delay
        confirmed = any(other.cause == condition.cause for other in self.standing.values())
        return min(delay, section.on_delay) if confirmed else delay


def _essence(condition: Condition | None) -> tuple[str, str] | None:
    """The words hold readings, and so change all the time."""
    return (condition.cause, condition.kind) if condition else None
