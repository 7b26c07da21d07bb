"""Tags that have stopped measuring, though their quality is good."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import inf, isclose

from granusense.config.line import LineSection
from granusense.live.watch import Holds
from granusense.model.inputs import Inputs
from granusense.model.movement import ANY_PHASE, Movement, Pace
from granusense.model.prediction import Cause, Problem
from granusense.model.units import quantity

# A tag may be read less often than the others, or more coarsely than in the calibration. So it is given this
# many changes of the others, and this many times the longest of its own last holds.
FEWEST_CHANGES = 10
HOLDS_ALLOWED, HOLDS_REMEMBERED = 5, 10


@dataclass(slots=True)
class _Hold:
    """The spell since one tag last changed. It counts changes of any tag, so an outage adds nothing."""

    since: int
    values: Mapping[str, float]  # of all the model's tags, then
    earlier: deque[int]  # the lengths of those before it


class StuckWatch:
    """For one model. A tag with `steady` or `frozen_after` in the configuration is not judged here."""

    def __init__(self, inputs: Inputs, movement: Movement, config: LineSection) -> None:
        self._sources = {tag.name: tag.source for tag in inputs.tags if tag.source}
        self._units = {tag.name: tag.unit for tag in inputs.tags}
        self._judged = {
            name
            for name, source in self._sources.items()
            if not (config.tags[source].steady or config.tags[source].frozen_after)
        }
        # A high-shear model's tags are a formulation and its settings.
        watched = self._judged and not inputs.materials
        self._standstill = movement.standstill if movement.standstill and watched else inf
        self._paces = movement.paces
        self._stage: object = None
        self._last: Mapping[str, float] = {}
        self._holds: dict[str, _Hold] = {}
        self._lengths = {name: deque[int](maxlen=HOLDS_REMEMBERED) for name in self._judged}
        self._changes = 0

    def standstill(self, holds: Holds, now: float) -> Problem | None:
        """Whether all the model's tags have stood still for too long."""
        recently = now - self._standstill
        if recently == -inf or any(holds.since.get(tag, now) >= recently for tag in self._sources.values()):
            return None
        names = ", ".join(dict.fromkeys(self._sources.values()))
        return Problem(
            Cause.TAGS_FROZEN,
            f"the model's tags have not changed for more than {self._standstill:g} s ({names})",
        )

    def stuck(
        self, values: Mapping[str, float], batch: str | None, phase: str | None
    ) -> Iterator[tuple[str, Problem]]:
        """Takes each sample in turn, and gives the plant tags that the process has left behind."""
        paces = self._paces.get((phase or "").strip().casefold(), self._paces.get(ANY_PHASE, {}))
        if (batch, phase) != self._stage:
            self._stage = batch, phase
            self._holds = {
                name: _Hold(self._changes, values, self._lengths[name])
                for name in paces.keys() & self._judged
            }
        self._changes += values != self._last
        self._last = values
        for name, hold in self._holds.items():
            value = values[name]
            if not value or not isclose(value, hold.values[name], rel_tol=1e-12):
                hold.earlier.append(self._changes - hold.since)
                hold.since, hold.values = self._changes, values
            elif self._is_overdue(hold) and _moved(hold.values, values, paces) > paces[name].reach:
                source, shown = self._sources[name], quantity(value, self._units[name])
                yield (
                    source,
                    Problem(
                        Cause.STUCK, f"{source} has not changed from {shown} while the process moved", source
                    ),
                )

    def _is_overdue(self, hold: _Hold) -> bool:
        return self._changes - hold.since >= max(FEWEST_CHANGES, HOLDS_ALLOWED * max(hold.earlier, default=0))


def _moved(before: Mapping[str, float], now: Mapping[str, float], paces: Mapping[str, Pace]) -> float:
    return max(abs(now[name] - before[name]) / pace.step for name, pace in paces.items())
