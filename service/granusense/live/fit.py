"""Whether a model can run on a line."""

from collections.abc import Iterator, Mapping

import numpy as np

from granusense.config.line import LineSection
from granusense.errors import UserError
from granusense.files.settings import suggestion
from granusense.live.axis import spread
from granusense.live.intake import Intake
from granusense.model.batch import DEVIATION, BatchModel
from granusense.model.gsm import AnyModel
from granusense.model.inputs import Inputs
from granusense.model.model import Model
from granusense.model.prediction import Cause, Problem
from granusense.model.spectrum import Spectrum
from granusense.model.units import units_conflict


def misfits(model: AnyModel, line: LineSection, running: Mapping[str, AnyModel]) -> Iterator[str]:
    """Every reason, visible in the configuration, why `model` must not join or replace those `running`."""
    yield from _output_misfits(model, line, running)
    if isinstance(model, BatchModel):
        yield from _batch_misfits(model, line)
    elif DEVIATION in line.outputs and model.name in line.outputs[DEVIATION].models:
        yield f'{DEVIATION} is the output of a batch model; calibrate one with method = "tucker3"'
    if isinstance(model, Model) and _is_for_some_phases(model) and not (line.phase or line.ignore_phases):
        yield (
            f"it covers only {', '.join(model.inputs.phases)}, but the line has no phase tag; add phase, "
            "or set ignore_phases = true if its values are used in no other phase"
        )
    for tag in model.inputs.tags:
        if tag.source is None and not line.batch:
            yield f"it needs {tag.name}, the time since the batch began, but the line has no batch tag"
        elif tag.source and tag.source not in line.tags:
            yield f"it needs the tag {tag.source}, which the line lacks; {suggestion(tag.source, line.tags)}"
    configured = {name: tag.unit for name, tag in line.tags.items()}
    yield from (problem.reason for problem in unit_misfits(model.inputs, configured))
    if wanted := model.inputs.spectrum:
        if line.spectrum is None:
            yield "it needs a spectrum, and the line has none"
        elif line.spectrum.axis:
            axis = spread(line.spectrum.axis, line.spectrum.axis.points or 8 * len(wanted.recorded))
            try:
                wanted.align(Spectrum(np.zeros(len(axis)), axis, line.spectrum.signal))
            except UserError as error:
                yield str(error)


def unit_misfits(inputs: Inputs, units: Mapping[str, str | None]) -> Iterator[Problem]:
    for tag in inputs.tags:
        if tag.source and units_conflict(tag.unit, units.get(tag.source)):
            yield _wrong_unit(tag.source, units[tag.source], f"the model was calibrated in {tag.unit}")


def server_unit_misfits(inputs: Inputs, intake: Intake) -> Iterator[Problem]:
    """A model that names no unit is held to the configured one, or else to the first that the server gave."""
    yield from unit_misfits(inputs, intake.server_units)
    for name in (tag.source for tag in inputs.tags if tag.source and not tag.unit):
        unit, configured = intake.server_units.get(name), intake.config.tags[name].unit
        if units_conflict(unit, configured):
            yield _wrong_unit(name, unit, f"the configuration says {configured}")
        elif not configured and units_conflict(unit, first := intake.first_units.get(name)):
            yield _wrong_unit(name, unit, f"was in {first}; if the model is for {unit}, set the tag's unit")


def _wrong_unit(tag: str, unit: str | None, expected: str) -> Problem:
    return Problem(Cause.WRONG_UNIT, f"{tag} is in {unit}, but {expected}", tag)


def _is_for_some_phases(model: Model) -> bool:
    """One that takes all of its data's several phases is as general as one whose data names none."""
    return len(model.inputs.phases) == 1 or bool(model.provenance.recipe.get("model", {}).get("phases"))


def _batch_misfits(model: BatchModel, line: LineSection) -> Iterator[str]:
    if not line.batch:
        yield "it judges whole batches, but the line has no batch tag"
    if model.inputs.phases and not line.phase:
        yield "it aligns batches by phase, but the line has no phase tag"
    if not model.timed:
        yield "its batches had no times, so it cannot follow a running one; give its recipe data.time"
    for tag in model.inputs.tags:
        if tag.derived:
            yield f"a line records only its own tags for a batch model, and {tag.name} is derived"
    for name in model.attributes:
        if name not in line.tags:
            yield f"it needs the tag {name}, which the line lacks; {suggestion(name, line.tags)}"
    for name, output in line.outputs.items():
        # A fallback would pass a batch that this model has flagged, or mix end values with running ones.
        if model.name in output.models and len(output.models) > 1:
            yield f"it judges whole batches, so it must be the only model of {name}"
        if output.end_point and model.name in line.outputs[output.end_point.of].models:
            yield f"it judges whole batches, so the end point {name} cannot follow it"


def _output_misfits(model: AnyModel, line: LineSection, running: Mapping[str, AnyModel]) -> Iterator[str]:
    for name, output in line.outputs.items():
        if model.name not in output.models:
            continue
        unit = model.units.get(name)
        if unit is None:
            yield f"it predicts {', '.join(model.units)}, not {name}"
        # A PLC reads a bare number, so an output's unit must never change under it.
        in_use = [
            output.unit,
            *(running[other].units.get(name) for other in output.models if other in running),
        ]
        if other := next((other for other in in_use if units_conflict(unit, other)), None):
            yield f"it gives {name} in {unit}, but the output is in {other}"
