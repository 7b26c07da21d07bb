"""A model's inputs, taken from the rows of a table."""

from dataclasses import dataclass

import numpy as np

from granusense.chemometrics.arrays import Array, Index
from granusense.errors import UserError
from granusense.files.spectra import table_spectra
from granusense.files.table import Table
from granusense.model.buffer import Buffer
from granusense.model.inputs import HUGE, Inputs, MovingAverage, Samples, SpectrumInput
from granusense.model.prediction import Problem, bad_input
from granusense.model.spectrum import AxisUnit


@dataclass(frozen=True)
class Layout:
    """The columns that say where and when each row was measured."""

    batch: str | None = None
    phase: str | None = None
    time: str | None = None
    whole_batches: bool = False  # the first row of each batch is its start


@dataclass(frozen=True)
class TableSamples:
    samples: Samples
    problems: dict[int, Problem]  # by row, for those that cannot be predicted
    warming_up: set[int]  # those among them that only lack a full window


def read_samples(
    table: Table, inputs: Inputs, layout: Layout, unit: AxisUnit | None = None, signal: str | None = None
) -> TableSamples:
    """A derived tag that has its own column is taken from there; otherwise it is computed as it is live."""
    tags = np.full((len(table), len(inputs.tags)), np.nan)
    spectra = np.empty((len(table), 0))
    problems: dict[int, Problem] = {}
    if inputs.spectrum:
        spectrum = table_spectra(table, unit or inputs.spectrum.recorded.unit, signal)
        try:
            spectra = inputs.spectrum.align(spectrum)
        except UserError as error:
            spectra = np.full((len(table), len(inputs.spectrum.axis)), np.nan)
            problems = dict.fromkeys(range(len(table)), bad_input(str(error)))
    derived = [index for index, tag in enumerate(inputs.tags) if tag.derived and tag.name not in table]
    for index, tag in enumerate(inputs.tags):
        if index not in derived:
            tags[:, index] = table.numbers(tag.name)

    samples, waiting = Samples(tags, spectra), {}
    if derived or (inputs.spectrum and inputs.spectrum.average > 1):
        waiting = _play(table, inputs, layout, samples, derived)
    problems = inputs.problems(samples) | waiting | problems
    if layout.phase:
        for row, phase in enumerate(table.text(layout.phase).tolist()):
            if problem := inputs.phase_problem(phase):
                problems[row] = problem
    return TableSamples(samples, problems, set(waiting))


def _play(
    table: Table, inputs: Inputs, layout: Layout, into: Samples, derived: list[int]
) -> dict[int, Problem]:
    """Fill in derived tags and averaged spectra by playing each batch through the live buffer."""
    if layout.time is None:
        if not derived:
            raise UserError(f"{table.path}: the model averages consecutive spectra; add their time column")
        name = inputs.tags[derived[0]].name
        raise UserError(f'{table.path}: add a column "{name}", or time and batch columns to compute it from')
    times = table.times(layout.time).seconds
    if np.isnan(times).any():
        raise UserError(f"{table.place(int(np.isnan(times).argmax()))}: {layout.time} is empty; fill it in")
    batches = table.text(layout.batch) if layout.batch else np.full(len(table), "")
    windows = [w for index in derived if isinstance(w := inputs.tags[index].derived, MovingAverage)]
    sources = {window.of: table.numbers(window.of) for window in windows}
    order = np.lexsort((times, batches))
    problems: dict[int, Problem] = {}
    for rows in np.split(order, np.flatnonzero(batches[order][1:] != batches[order][:-1]) + 1):
        _check_spacing(table, times[rows], windows)
        buffer = Buffer(sources)
        if layout.whole_batches:
            buffer.record_batch(times[rows[0]], "")
        buffer.record_batch(times[rows[0]], str(batches[rows[0]]))
        for name, values in sources.items():
            for time, value in zip(times[rows].tolist(), values[rows].tolist(), strict=True):
                buffer.tags[name].record(
                    time, value if abs(value) < HUGE else bad_input(f"{name} is missing")
                )
        for row in rows.tolist():
            for index in derived:
                computed = buffer.tag_value(inputs.tags[index], times[row])
                if isinstance(computed, Problem):
                    problems[row] = computed
                else:
                    into.tags[row, index] = computed
        if inputs.spectrum and inputs.spectrum.average > 1:
            problems |= _average_spectra(buffer, inputs.spectrum, into.spectra, times, rows)
    return problems


def _average_spectra(
    buffer: Buffer, wanted: SpectrumInput, spectra: Array, times: Array, rows: Index
) -> dict[int, Problem]:
    problems = {}
    for row in rows[np.isfinite(spectra[rows]).any(axis=1)].tolist():
        buffer.spectra.record(times[row], wanted.aligned(spectra[row].copy()))
        average = buffer.spectrum(wanted, len(buffer.spectra.times) - 1)
        if isinstance(average, Problem):
            problems[row] = average
        else:
            spectra[row] = average.values
    return problems


def _check_spacing(table: Table, times: Array, windows: list[MovingAverage]) -> None:
    spacing = float(np.median(np.diff(times))) if len(times) > 1 else 0
    for window in windows:
        if spacing > window.seconds / 2:
            raise UserError(
                f"{table.path}: rows are {spacing:g} s apart, too few for a {window.seconds:g} s average of "
                f"{window.of}; export the tags more densely, or widen the window"
            )
