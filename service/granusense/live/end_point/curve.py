"""The recent part of a drying curve, in bounded memory."""

from dataclasses import dataclass
from math import inf

from granusense.model.prediction import Prediction

SLOTS = 64
# The bed is still warming up in the first part of a phase, and dries by another law.
FORGOTTEN_SHARE = 0.2


@dataclass
class Cell:
    """The means of one model's readings in one slot of time."""

    model: str | None
    time: float
    level: float
    count: int = 1

    def absorb(self, other: "Cell") -> None:
        self.count += other.count
        self.time += (other.time - self.time) * other.count / self.count
        self.level += (other.level - self.level) * other.count / self.count


class Curve:
    """Slots double in width as the phase goes on, so it has no time scale of its own."""

    def __init__(self) -> None:
        self.start, self.end = inf, -inf
        self.latest: dict[str | None, Prediction] = {}  # of each model that has a cell
        self._width = 0.0
        self._cells: dict[tuple[int, str | None], Cell] = {}

    @property
    def cells(self) -> list[Cell]:
        return list(self._cells.values())

    @property
    def span(self) -> float:
        return self.end - self.start

    def add(self, time: float, reading: Prediction) -> None:
        assert reading.value is not None
        self.start, self.end = min(self.start, time), max(self.end, time)
        self._width = self._width or self.span / SLOTS
        while self.span > SLOTS * self._width:
            self._width *= 2
        oldest = self.start + FORGOTTEN_SHARE * self.span
        kept = [cell for cell in self.cells if cell.time >= oldest]
        self._cells = {}
        for cell in (*kept, Cell(reading.model_id, time, reading.value)):
            slot = int((cell.time - self.start) / self._width) if self._width else 0
            if (held := self._cells.setdefault((slot, cell.model), cell)) is not cell:
                held.absorb(cell)
        readings = self.latest | {reading.model_id: reading}
        self.latest = {model: readings[model] for _, model in self._cells}
