"""A calibrated model: inputs in, gated predictions out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from granusense.chemometrics.arrays import Array
from granusense.errors import UserError
from granusense.model.ensemble import Ensemble, Scored
from granusense.model.envelope import Envelope
from granusense.model.explain import FAR, MISFIT, UNLIKE, Blame
from granusense.model.gates import Gates, Target, interval_widening
from granusense.model.high_shear.materials import Ingredient
from granusense.model.high_shear.process import SETTINGS
from granusense.model.high_shear.run import Run, tag_units, work_out
from granusense.model.inputs import Inputs, Samples
from granusense.model.movement import Movement
from granusense.model.prediction import SPECTRUM, Cause, Prediction, Problem, Status
from granusense.model.sizes import disorder, ordered_pairs
from granusense.model.spectrum import Axis, SignalType, Spectrum
from granusense.model.transfer import Transfer
from granusense.model.units import quantity

Outputs = dict[str, Prediction]
_Numbers = tuple[list[float], list[float], float, float, list[float]]  # estimates, spreads, T², Q, checks
_VALID = Status.VALID  # an enum's attributes are slow to look up

# Above this many multiplications, a prediction is too slow for an event loop.
HEAVY = 1_000_000


@dataclass(frozen=True)
class Provenance:
    recipe: dict[str, Any]
    data_sha256: str
    simulated: bool = False
    transfer: dict[str, Any] | None = None  # the parent model, and the data that adapted it
    row_hashes: Array | None = None  # of the calibration rows, so that none can pass for a validation row


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    targets: tuple[Target, ...]
    inputs: Inputs
    ensemble: Ensemble
    gates: Gates
    provenance: Provenance = field(repr=False)
    id: str = ""  # the start of its file's checksum
    transfer: Transfer | None = field(default=None, repr=False)
    envelope: Envelope | None = field(default=None, repr=False)
    movement: Movement = field(default_factory=Movement, repr=False)

    @property
    def heavy(self) -> bool:
        return self.ensemble.work > HEAVY

    @property
    def calibrated_inputs(self) -> Inputs:
        """As they were before any transfer to another instrument."""
        return self.transfer.original if self.transfer else self.inputs

    @property
    def units(self) -> dict[str, str]:
        return {target.name: target.unit for target in self.targets}

    def predict(
        self,
        tags: Mapping[str, object] | None = None,
        spectrum: ArrayLike | Spectrum | None = None,
        *,
        axis: Axis | None = None,
        signal: SignalType | None = None,
        phase: str | None = None,
        time: datetime | None = None,
    ) -> Outputs:
        """A prediction for each target. Bad input gives a status and a reason, not an exception."""
        if phase is not None and (problem := self.inputs.phase_problem(phase)):
            return self.withhold(problem, time)
        if spectrum is not None and not isinstance(spectrum, Spectrum):
            try:
                spectrum = Spectrum(np.asarray(spectrum, dtype=float), axis, signal)
            except (TypeError, ValueError, OverflowError):
                return self.withhold(
                    Problem(Cause.BAD_VALUE, "the spectrum is not one list of numbers", SPECTRUM), time
                )
        row = self.inputs.row(tags or {}, spectrum)
        return self.withhold(row, time) if isinstance(row, Problem) else self._predict_row(row, time)

    def what_if(
        self,
        formulation: Sequence[Ingredient],
        settings: Mapping[str, float],
        phase: str | None = None,
        time: datetime | None = None,
    ) -> tuple[Run, Outputs]:
        """For a high-shear model. `settings` also holds any tags that the recipe adds."""
        if (materials := self.inputs.materials) is None:
            raise UserError(f"{self.name} has no material table, so it takes no formulation; give its tags")
        derived = tag_units(materials)
        added = self.provenance.recipe.get("tags", {}).get("columns", [])
        known = [*SETTINGS, *added, *(tag.name for tag in self.inputs.tags if tag.name not in derived)]
        if unknown := [name for name in settings if name not in known]:
            raise UserError(
                f"{unknown[0][:100]!r} is no setting; choose from {', '.join(dict.fromkeys(known))}"
            )
        run = work_out(materials, formulation, settings)
        if run.mistake:
            return run, self.withhold(Problem(Cause.BAD_VALUE, run.mistake), time)
        return run, self.predict({**settings, **run.tags}, phase=phase, time=time)

    def predict_rows(
        self, samples: Samples, known: Mapping[int, Problem] | None = None, time: datetime | None = None
    ) -> list[Outputs]:
        """Predictions for every row; `known` holds the rows that are already known to be unusable."""
        if len(samples) == 1 and not known:
            return [self._predict_row(samples[0], time)]
        problems = self.inputs.problems(samples)
        problems.update(known or {})
        if not problems:
            return self._predict(samples, time)
        usable = [row for row in range(len(samples)) if row not in problems]
        predicted = iter(self._predict(samples[usable], time) if usable else ())
        return [
            self.withhold(problems[row], time) if row in problems else next(predicted)
            for row in range(len(samples))
        ]

    def withhold(self, problem: Problem, time: datetime | None = None) -> Outputs:
        return {t.name: Prediction.withheld(problem, time, t.unit, self.name, self.id) for t in self.targets}

    @np.errstate(all="ignore")  # whatever is not finite is refused in the end
    def _predict_row(self, row: Samples, time: datetime | None) -> Outputs:
        if problem := self.inputs.problem(row):
            return self.withhold(problem, time)
        treated, (estimates, spreads, t2, q) = self._score(row)
        checks = [float(check.share_of_limit(treated)) for check in self.gates.checks]
        objection = None if self.inputs.materials is None else self.inputs.objections(row[None]).get(0)
        numbers = estimates.tolist(), spreads.tolist(), float(t2), float(q), checks
        return self._conclude(numbers, objection, treated, ..., time)

    @np.errstate(all="ignore")
    def _predict(self, samples: Samples, time: datetime | None) -> list[Outputs]:
        treated, verdicts = self._score(samples)
        checks = np.column_stack([check.share_of_limit(treated) for check in self.gates.checks])
        objections = self.inputs.objections(samples)
        return [
            self._conclude(numbers, objections.get(row), treated, row, time)
            for row, numbers in enumerate(zip(*(part.tolist() for part in (*verdicts, checks)), strict=True))
        ]

    def _conclude(
        self, numbers: _Numbers, objection: str | None, treated: Samples, row: object, time: datetime | None
    ) -> Outputs:
        """Puts the numbers of `treated[row]` through the gates, unless there is an objection already."""
        estimates, spreads, t2, q, checks = numbers
        if not isfinite(sum(estimates) + t2 + q + sum(checks)):
            return self.withhold(Problem(Cause.BAD_VALUE, "the inputs give no finite result"), time)
        gates = self.gates
        if objection:
            problem: Problem | None = Problem(Cause.IMPLAUSIBLE_ESTIMATE, objection)
        elif gates.stop(t2, q, checks):
            problem = self._blame(treated[row], checks, q).problem()
        else:
            problem = self.objection(estimates, spreads)
        widening, outputs = interval_widening(t2, gates.rows), {}
        diagnostics = (t2, gates.t2_limit, q, gates.q_limit, max(checks), None, None)
        for index, target in enumerate(self.targets):
            estimate = estimates[index]
            error = target.half_width(estimate) * widening
            lower, upper = target.possible(estimate - error), target.possible(estimate + error)
            fields = (_VALID, None, time, target.unit, self.name, self.id, estimate, lower, upper)
            outputs[target.name] = Prediction._make(fields + diagnostics)
        return {name: p.overruled(problem) for name, p in outputs.items()} if problem else outputs

    def objection(self, estimates: list[float], spreads: list[float]) -> Problem | None:
        """What is wrong with the estimates themselves."""
        for index, target in enumerate(self.targets):
            if objection := target.objection(estimates[index]):
                return objection
            if (spread := spreads[index]) > self.gates.spread_limits[index]:
                why = f"the model's settings disagree on {target.name}, by {quantity(spread, target.unit)}"
                return Problem(Cause.IMPLAUSIBLE_ESTIMATE, why, target.name)
        pairs = self._size_pairs
        return disorder(pairs, dict(zip(self.units, estimates, strict=True))) if pairs else None

    @cached_property
    def _size_pairs(self) -> list[tuple[str, str]]:
        return ordered_pairs(self.units)

    @np.errstate(all="ignore")
    def blame(self, sample: Samples) -> Blame | None:
        """Which inputs of one row close a gate, if T², Q or an input check stops it."""
        if self.inputs.problems(sample):
            return None
        treated, verdicts = self._score(sample)
        checks = [float(check.share_of_limit(treated)[0]) for check in self.gates.checks]
        t2, q = float(verdicts.t2[0]), float(verdicts.q[0])
        return self._blame(treated[0], checks, q) if self.gates.stop(t2, q, checks) else None

    def _score(self, samples: Samples) -> tuple[Samples, Scored]:
        return self.transfer.score(self.ensemble, samples) if self.transfer else self.ensemble.score(samples)

    def _blame(self, treated: Samples, checks: list[float], q: float) -> Blame:
        """The input checks speak first: they point at a failed sensor more surely than Q or T²."""
        inputs, tags, nothing = self.calibrated_inputs, treated.tags, np.empty(0)
        if max(checks) > 1:
            check = self.gates.checks[checks.index(max(checks))]
            if check.block == "spectra":
                return Blame(inputs, tags, nothing, check.pca.blame(treated.spectra), None, UNLIKE)
            return Blame(inputs, tags, check.pca.blame(tags), nothing, None, MISFIT if len(tags) > 1 else FAR)
        lead = self.ensemble.lead
        t2_parts, q_parts = lead.regression.contributions(lead.features.columns(treated))
        parts, verdict = (q_parts, MISFIT) if q > self.gates.q_limit else (t2_parts, FAR)
        return Blame(inputs, tags, parts[: len(tags)], parts[len(tags) :], lead.features.points, verdict)
