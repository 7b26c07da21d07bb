"""A line's newest spectrum: its length, its axis and its age."""

from collections.abc import Iterator, Sequence

from granusense.config.line import SPECTRUM, SpectrumSection
from granusense.live.axis import NodeAxis
from granusense.model.inputs import Inputs
from granusense.model.model import Model
from granusense.model.prediction import Problem
from granusense.model.spectrum import Spectrum
from granusense.opcua.check.nodes import Found, age_of
from granusense.opcua.check.report import Report
from granusense.opcua.session import Session
from granusense.opcua.values import to_input


async def check_spectrum(
    session: Session,
    place: str,
    found: Found,
    section: SpectrumSection,
    models: Sequence[Model],
    report: Report,
) -> None:
    if not found.has_value:
        report.problem(place, "it is a folder or an object; choose a variable, or `adi` for an ADI stream")
        return
    data = found.data
    bare = to_input(SPECTRUM, data)
    if isinstance(bare, Problem):
        report.problem(place, bare.reason)
        return
    assert isinstance(bare, Spectrum)
    spectrum = _on_configured_axis(bare, section, models)
    if isinstance(spectrum, Problem):
        report.problem(place, spectrum.reason)
    else:
        report.judge(place, _misfits(spectrum, models), f"{len(spectrum.values)} points over {spectrum.axis}")
    _check_age(place, await age_of(session, data), section.max_age, report)


def _on_configured_axis(
    bare: Spectrum, section: SpectrumSection, models: Sequence[Model]
) -> Spectrum | Problem:
    axis = NodeAxis(section.axis)
    for model in models:
        if model.inputs.spectrum:
            axis.expect(model.inputs.spectrum.recorded)
    return axis.attach(bare)


def _misfits(spectrum: Spectrum, models: Sequence[Model]) -> Iterator[str]:
    for model in models:
        if model.inputs.spectrum:
            alone = Inputs((), model.inputs.spectrum)
            sample = alone.sample({}, spectrum)
            if problem := sample if isinstance(sample, Problem) else alone.problems(sample).get(0):
                yield f"{model.name}: {problem.reason}"


def _check_age(place: str, age: float | None, max_age: float, report: Report) -> None:
    if age is None:
        report.note(place, "its timestamp is missing or in the future, so the service will wait for the next")
    elif age > max_age:
        advice = "start the spectrometer, check its clock, or raise max_age"
        report.problem(place, f"it is {age:.0f} s old, and max_age is {max_age:g} s; {advice}")
    else:
        report.ok(place, f"{age:.1f} s old, within max_age")
