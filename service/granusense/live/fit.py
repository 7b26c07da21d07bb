"""Whether a model can run on a line."""

from collections.abc import Iterator, Mapping

import numpy as np

from granusense.config.line import LineSection
from granusense.errors import UserError
from granusense.files.settings import suggestion
from granusense.live.axis import spread
from granusense.model.inputs import Inputs
from granusense.model.model import Model
from granusense.model.spectrum import Spectrum
from granusense.model.units import units_conflict


def misfits(model: Model, line: LineSection, running: Mapping[str, Model]) -> Iterator[str]:
    """Every reason, visible in the configuration, why `model` must not join or replace those `running`."""
    yield from _output_misfits(model, line, running)
    for tag in model.inputs.tags:
        if tag.source is None and not line.batch:
            yield f"it needs {tag.name}, the time since the batch began, but the line has no batch tag"
        elif tag.source and tag.source not in line.tags:
            yield f"it needs the tag {tag.source}, which the line lacks; {suggestion(tag.source, line.tags)}"
    yield from unit_misfits(model.inputs, {name: tag.unit for name, tag in line.tags.items()})
    if wanted := model.inputs.spectrum:
        if line.spectrum is None:
            yield "it needs a spectrum, and the line has none"
        elif line.spectrum.axis:
            axis = spread(line.spectrum.axis, line.spectrum.axis.points or 8 * len(wanted.recorded))
            try:
                wanted.align(Spectrum(np.zeros(len(axis)), axis, line.spectrum.signal))
            except UserError as error:
                yield str(error)


def unit_misfits(inputs: Inputs, units: Mapping[str, str | None]) -> Iterator[str]:
    for tag in inputs.tags:
        if tag.source and units_conflict(tag.unit, units.get(tag.source)):
            yield f"{tag.source} is in {units[tag.source]}, but the model was calibrated in {tag.unit}"


def _output_misfits(model: Model, line: LineSection, running: Mapping[str, Model]) -> Iterator[str]:
    for name, output in line.outputs.items():
        if model.name not in output.models:
            continue
        unit = model.units.get(name)
        if unit is None:
            yield f"it predicts {', '.join(model.units)}, not {name}"
        # A PLC reads a bare number, so an output's unit must never change under it.
        in_use = [output.unit, *(running[other].units[name] for other in output.models if other in running)]
        if other := next((other for other in in_use if units_conflict(unit, other)), None):
            yield f"it gives {name} in {unit}, but the output is in {other}"
