"""Two factors that tell a changed nozzle from a changed feed, since both move flow against pressure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from granusense.model.batch.trace import Trace
from granusense.model.inputs import HUGE
from granusense.model.prediction import Cause, Problem

NOZZLE, VISCOSITY = FACTORS = ("nozzle factor", "viscosity factor")
FEWEST_ROWS = 3


@dataclass(frozen=True)
class Nozzle:
    flow: str  # tags
    pressure: str
    flushing: str  # phases: solvent alone, then the feed
    feeding: str
    exponent: float = 0.5

    def factors(self, trace: Trace, tags: Sequence[str]) -> dict[str, float | Problem]:
        """The solvent is always the same, so its flow shows the state of the nozzle alone."""
        solvent, feed = (self._capacity(trace, tags, phase) for phase in (self.flushing, self.feeding))
        if isinstance(solvent, Problem):
            return dict.fromkeys(FACTORS, solvent)
        return {NOZZLE: solvent, VISCOSITY: feed if isinstance(feed, Problem) else feed / solvent}

    def _capacity(self, trace: Trace, tags: Sequence[str], phase: str) -> float | Problem:
        """Flow over pressureⁿ. The median passes over the switch from one liquid to the other."""
        readings = trace.values[trace.rows_in(phase)][:, [tags.index(self.flow), tags.index(self.pressure)]]
        flow, pressure = readings[((readings > 0) & (readings < HUGE)).all(axis=1)].T
        if len(flow) < max(FEWEST_ROWS, len(readings) / 2):
            return Problem(
                Cause.BATCH_INCOMPLETE,
                f'the phase "{phase}" has too few readings of {self.flow} and {self.pressure}',
            )
        return float(np.median(flow / pressure**self.exponent))
