"""A calibrated batch model: a batch's trace in, a verdict and gated predictions out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from math import isfinite
from typing import Any

import numpy as np

from granusense.model.batch.course import Course
from granusense.model.batch.monitor import Finding, Monitor
from granusense.model.batch.nozzle import FACTORS, Nozzle
from granusense.model.batch.quality import Quality, describe, score_names
from granusense.model.batch.trace import Trace
from granusense.model.gates import Target
from granusense.model.inputs import Inputs
from granusense.model.model import Outputs, Provenance
from granusense.model.prediction import Cause, Prediction, Problem, Status
from granusense.model.sizes import disorder, ordered_pairs

DEVIATION = "deviation"  # the distance from good batches, as a share of the limit
_VERDICT = ("status", "reason", "cause", "subject", "t2", "t2_limit", "q", "q_limit")
_EMPTY = Problem(Cause.BATCH_INCOMPLETE, "the batch has no rows")


@dataclass(frozen=True)
class BatchVerdict:
    outputs: Outputs
    course: Course | None


@dataclass(frozen=True, eq=False)
class BatchModel:
    name: str
    inputs: Inputs
    monitor: Monitor
    provenance: Provenance = field(repr=False)
    targets: tuple[Target, ...] = ()
    id: str = ""  # the start of its file's checksum
    qualities: tuple[Quality, ...] = field(default=(), repr=False)  # one for each target
    nozzle: Nozzle | None = None

    @property
    def heavy(self) -> bool:
        return True

    @property
    def timed(self) -> bool:
        return self.monitor.timed

    @property
    def step(self) -> float:
        """Seconds between the cells in which a running batch is judged."""
        return self.monitor.clock.grid.step or 1.0

    @property
    def attributes(self) -> tuple[str, ...]:
        """The constants of a batch that the targets need."""
        computed = {*score_names(self.monitor.tucker.ranks[0]), *FACTORS}
        names = (name for quality in self.qualities for name in quality.inputs if name not in computed)
        return tuple(dict.fromkeys(names))

    @property
    def units(self) -> dict[str, str]:
        return {DEVIATION: ""} | {target.name: target.unit for target in self.targets}

    def withhold(self, problem: Problem, time: datetime | None = None) -> Outputs:
        return {
            name: Prediction.withheld(problem, time, unit, self.name, self.id)
            for name, unit in self.units.items()
        }

    @np.errstate(all="ignore")  # whatever is not finite is refused
    def follow(self, trace: Trace, time: datetime | None = None) -> BatchVerdict:
        """A running batch. Its deviation is the worst so far."""
        if not len(trace.seconds):
            return BatchVerdict(self.withhold(_EMPTY, time), None)
        finding = self.monitor.follow(trace)
        outputs = self.withhold(Problem(Cause.OUT_OF_PHASE, "it is predicted when the batch has ended"), time)
        return BatchVerdict(outputs | {DEVIATION: self._deviation(finding, time)}, finding.course)

    @np.errstate(all="ignore")
    def judge(self, trace: Trace, time: datetime | None = None) -> BatchVerdict:
        """A batch that has ended."""
        if not len(trace.seconds):
            return BatchVerdict(self.withhold(_EMPTY, time), None)
        finding = self.monitor.judge(trace)
        deviation = self._deviation(finding, time)
        return BatchVerdict({DEVIATION: deviation} | self._predict(trace, deviation), finding.course)

    def pool(self, batches: Mapping[str, Outputs], masses: Sequence[float]) -> Outputs:
        """The targets of a lot, from the outputs and masses of its batches."""
        return {
            target.name: quality.pool(
                target, {name: outputs[target.name] for name, outputs in batches.items()}, masses
            )._replace(model=self.name, model_id=self.id)
            for target, quality in zip(self.targets, self.qualities, strict=True)
        }

    def _predict(self, trace: Trace, deviation: Prediction) -> Outputs:
        """Whatever withholds one target, such as an abnormal batch, withholds them all."""
        if deviation.estimate is None or not self.targets:
            return {target.name: deviation._replace(unit=target.unit) for target in self.targets}
        description = describe(trace, self.monitor.scores(trace), self.nozzle, self.monitor.tags)
        own = {t.name: q.predict(t, description) for t, q in zip(self.targets, self.qualities, strict=True)}
        shared: dict[str, Any] = {"time": deviation.time, "model": self.name, "model_id": self.id}
        if deviation.reason:
            shared |= {key: getattr(deviation, key) for key in _VERDICT}
        elif stopped := next((p for p in own.values() if p.reason), None):
            shared |= {key: getattr(stopped, key) for key in _VERDICT}
        elif crossed := disorder(ordered_pairs(own), {name: p.estimate for name, p in own.items()}):
            shared |= {"status": crossed.status, **crossed._asdict()}
        return {name: prediction._replace(**shared) for name, prediction in own.items()}

    def _deviation(self, finding: Finding, time: datetime | None) -> Prediction:
        course, problem, t2, q = finding
        deviation = max(course.worst, ((t2 or 0) / self.monitor.t2_limit) ** 0.5)
        if not isfinite(deviation + (t2 or 0)):
            problem = Problem(Cause.BAD_VALUE, "the inputs give no finite result")
        # What a running batch has been seen to do stands, whatever goes missing later.
        if problem and not (t2 is None and 1 < deviation < np.inf):
            return self.withhold(problem, time)[DEVIATION]
        prediction = Prediction(Status.VALID, None, time, "", self.name, self.id, deviation)
        if deviation > 1:
            prediction = prediction.overruled(course.departure(self.timed))
        if t2 is None:
            return prediction
        return prediction._replace(t2=t2, t2_limit=self.monitor.t2_limit, q=q, q_limit=1.0)
