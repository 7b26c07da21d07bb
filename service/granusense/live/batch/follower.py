"""One batch model at work on one line."""

from datetime import datetime
from typing import Any, NamedTuple

from granusense.live.batch.course import course_as_json
from granusense.live.batch.tracer import Recording, Tracer
from granusense.live.events import Output
from granusense.live.fit import server_unit_misfits
from granusense.live.intake import Intake
from granusense.live.snapshot import ToUTC
from granusense.model.batch import DEVIATION, BatchModel, BatchVerdict, Course
from granusense.model.buffer import Batch
from granusense.model.inputs import Tag
from granusense.model.model import Outputs
from granusense.model.prediction import BATCH, PHASE, Cause, Prediction, Problem, Status

_IDLE = Problem(Cause.OUT_OF_PHASE, "no batch is running")
_TOO_EARLY = Problem(Cause.OUT_OF_PHASE, "too little has run of the phases that the model covers")


class Opinion(NamedTuple):
    outputs: Outputs
    batch: str | None = None
    final: bool = False
    course: Course | None = None
    tags: tuple[Tag, ...] = ()  # of the course

    def output(self, target: str) -> Output:
        prediction = self.outputs[target]
        position = int(prediction.status is Status.VALID)
        return Output(prediction, position, {}, None, (prediction,), self.batch, self.final)

    def course_as_json(self) -> dict[str, Any] | None:
        return None if self.course is None else course_as_json(self.course, self.tags)


class Follower:
    def __init__(self, model: BatchModel, intake: Intake, tracer: Tracer, to_utc: ToUTC) -> None:
        self.model = model
        self.opinion = Opinion({})
        self._intake, self._tracer, self._to_utc = intake, tracer, to_utc
        self._tags = [tag.name for tag in model.inputs.tags]
        self._context = [BATCH, *[PHASE] * bool(intake.config.phase)]
        self._sources = sorted({intake.sources[name] for name in (*self._tags, *self._context)})
        self._verdict: Opinion | None = None
        self._departure: tuple[Batch, Prediction] | None = None
        self._basis: object = None  # of the opinion

    def conclude(self, ended: Recording) -> Opinion:
        self._verdict = self._assess(ended, final=True)
        return self._verdict

    def evaluate(self, now: float, period_over: bool) -> Opinion:
        """The running batch so far or, until the next begins, the verdict on the last."""
        running, problem = self._tracer.running, self._obstacle(now)
        basis = problem, running, self._intake.buffer.batches.latest
        if period_over or basis != self._basis:
            self._basis = basis
            if problem or running is None:
                latest = self._intake.buffer.batches.latest
                known = latest if isinstance(latest, Batch) or running is None else running.batch
                batch = known.id or None if isinstance(known, Batch) else None
                self.opinion = Opinion(self.model.withhold(problem or _IDLE, self._to_utc(now)), batch)
            elif running.batch.id:
                self.opinion, self._verdict = self._assess(running, final=False), None
            else:
                self.opinion = self._verdict or Opinion(self.model.withhold(_IDLE, self._to_utc(now)))
        return self.opinion

    def _obstacle(self, now: float) -> Problem | None:
        intake = self._intake
        if isinstance(until := intake.complete_until(self._sources, now), Problem):
            return until
        if isinstance(batch := intake.buffer.batches.latest, Problem):
            return batch
        if not self._tracer.is_at(batch):  # another source has yet to report up to the change
            return _TOO_EARLY if batch.id else _IDLE
        if batch.id and PHASE in self._context and isinstance(phase := intake.buffer.phases.latest, Problem):
            return phase
        return None

    def _assess(self, recording: Recording, final: bool) -> Opinion:
        model, batch, time = self.model, recording.batch.id, self._to_utc(recording.until)
        if problem := self._flaw(recording):
            return Opinion(model.withhold(problem, time), batch, final)
        outage = recording.outage(self._tags, model.step)
        trace = recording.trace(self._tags, model.attributes, rows=outage)
        verdict = so_far = model.follow(trace, time)
        if outage is not None or (final and not recording.end_seen):
            unseen = Problem(
                Cause.BATCH_UNSEEN, f"part of batch {batch} was not seen, so it cannot be judged"
            )
            verdict = BatchVerdict(model.withhold(unseen, time), so_far.course)
        elif final:
            verdict = model.judge(trace, time)
        elif so_far.course is None or not len(so_far.course.seconds):
            verdict = BatchVerdict(model.withhold(_TOO_EARLY, time), None)
        verdict = self._uphold(recording.batch, so_far, verdict, time, final)
        return Opinion(verdict.outputs, batch, final, verdict.course, model.inputs.tags)

    def _uphold(
        self, batch: Batch, so_far: BatchVerdict, verdict: BatchVerdict, time: datetime, final: bool
    ) -> BatchVerdict:
        """A departure that the operator was told of is never taken back."""
        if _departs(so_far):
            self._departure = batch, so_far.outputs[DEVIATION]
        if _departs(verdict) or not self._departure or self._departure[0] != batch:
            return verdict
        departure = self._departure[1]._replace(time=time)
        assert departure.problem
        withheld = self.model.withhold(departure.problem, time)
        return BatchVerdict((withheld if final else so_far.outputs) | {DEVIATION: departure}, so_far.course)

    def _flaw(self, recording: Recording) -> Problem | None:
        if not recording.from_start:
            return Problem(
                Cause.BATCH_UNSEEN,
                f"the start of batch {recording.batch.id} was not seen, so it cannot be judged",
            )
        return next(server_unit_misfits(self.model.inputs, self._intake), None)


def _departs(verdict: BatchVerdict) -> bool:
    return verdict.outputs[DEVIATION].status is Status.OUT_OF_MODEL
