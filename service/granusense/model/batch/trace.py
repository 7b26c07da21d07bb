"""One batch as it was recorded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from granusense.chemometrics.arrays import Array, Mask, runs
from granusense.model.inputs import HUGE


@dataclass(frozen=True, eq=False)
class Trace:
    seconds: Array  # (N,) rising, since the batch began; row numbers where the data has no time
    values: Array  # (N, tags) in the model's order; NaN where missing or of bad quality
    phases: Sequence[str] | None = None  # of each row
    attributes: Mapping[str, float] = field(default_factory=dict)  # constants of the batch

    @cached_property
    def spacing(self) -> float:
        steps = np.diff(self.seconds)
        return float(np.median(steps[steps > 0])) if steps.any() else 1.0

    @cached_property
    def spans(self) -> Array:
        """How long each row's values held."""
        return np.diff(self.seconds, append=self.seconds[-1:] + self.spacing)

    def rows_in(self, phase: str) -> Mask:
        """A model without phases has one, named "", which is the whole batch."""
        if not phase:
            return np.ones(len(self.seconds), dtype=bool)
        rows: Mask = self._phase_keys == phase.casefold()
        return rows

    def readings(self, phase: str, tag: int) -> Array:
        values = self.values[self.rows_in(phase), tag]
        return np.asarray(values[np.abs(values) < HUGE])

    def longest_hold(self, phase: str, tag: int) -> float:
        """For how long the tag kept one value. A flow that is shut off may read zero for any time."""
        rows = self.rows_in(phase)
        values = self.values[:, tag]
        held = (values[1:] == values[:-1]) & (values[1:] != 0) & rows[1:] & rows[:-1]
        return float(np.diff(self.seconds[runs(held)]).max(initial=0))

    def runs_through(self, phases: Sequence[str]) -> bool:
        """In this order, going by their middle rows, so that a stray row does not count."""
        middles = [rows[len(rows) // 2] for p in phases if len(rows := np.flatnonzero(self.rows_in(p)))]
        return middles == sorted(middles)

    @cached_property
    def _phase_keys(self) -> NDArray[np.str_]:
        phases = [""] * len(self.seconds) if self.phases is None else self.phases
        return np.array([phase.strip().casefold() for phase in phases], dtype=str)
