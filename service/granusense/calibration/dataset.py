"""The rows that a recipe calibrates and tests on."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from granusense.calibration.recipe import Recipe, SpectrumSection
from granusense.chemometrics.arrays import Array, Index, Mask
from granusense.errors import UserError
from granusense.files.samples import Layout, TableSamples, read_samples, table_spectra
from granusense.files.settings import suggestion
from granusense.files.table import Table, Texts, read_table
from granusense.model.inputs import HUGE, Inputs, Samples, SpectrumInput
from granusense.model.prediction import Status
from granusense.model.spectrum import Axis

MIN_ROWS = 6


@dataclass(frozen=True)
class Dataset:
    inputs: Inputs
    samples: Samples
    Y: Array  # (N, targets)
    batches: Texts | None

    def __len__(self) -> int:
        return len(self.Y)

    def __getitem__(self, rows: Index | Mask) -> "Dataset":
        batches = None if self.batches is None else self.batches[rows]
        return Dataset(self.inputs, self.samples[rows], self.Y[rows], batches)

    def with_tags(self, names: list[str]) -> "Dataset":
        kept = [index for index, tag in enumerate(self.inputs.tags) if tag.name in names]
        inputs = replace(self.inputs, tags=tuple(self.inputs.tags[index] for index in kept))
        return replace(self, inputs=inputs, samples=Samples(self.samples.tags[:, kept], self.samples.spectra))

    def sha256(self) -> str:
        """Of the numbers, so that it does not depend on how the file was saved."""
        return hashlib.sha256(
            np.hstack([self.samples.tags, self.samples.spectra, self.Y]).tobytes()
        ).hexdigest()


@dataclass(frozen=True)
class Data:
    calibration: Dataset
    test: Dataset
    left_out: dict[str, int]  # rows, by reason
    simulated: bool


def load_data(recipe: Recipe) -> Data:
    table, section = read_table(recipe.data.file), recipe.data
    test = _test_rows(table, section.test)
    spectrum = _spectrum_input(table, recipe.spectrum) if recipe.spectrum else None
    inputs = Inputs(recipe.tags.tags(), spectrum, tuple(recipe.model.phases or ()))
    for tag in inputs.tags:
        if tag.source is None and tag.name not in table and not section.whole_batches:
            raise UserError(
                f"{table.path}: {tag.name} counts from the start of the batch; if that is each batch's first "
                "row, set data.whole_batches = true, and otherwise add it as a column"
            )
    read = read_samples(
        table, inputs, Layout(section.batch, section.phase, section.time, section.whole_batches)
    )
    Y = np.column_stack([table.numbers(name) for name in recipe.targets])
    batches = table.text(section.batch) if section.batch else None

    reasons = _reasons_to_leave_out(recipe, table, read, Y, batches)
    used = np.ones(len(table), dtype=bool)
    used[list(reasons)] = False
    left_out = dict(Counter(reasons.values()))
    calibrating = used & ~test
    if section.phase:
        inputs = replace(inputs, phases=_phases(table, section.phase, inputs.phases, calibrating))
    if calibrating.sum() < MIN_ROWS:
        why = "".join(f"; {count} left out: {reason}" for reason, count in left_out.items())
        raise UserError(f"{table.path}: {calibrating.sum()} calibration rows are too few, add more{why}")

    everything = Dataset(inputs, read.samples, Y, batches)
    _refuse_constants(recipe, everything[calibrating])
    simulated = section.simulated or ("source" in table and "simulated" in table.text("source"))
    return Data(everything[calibrating], everything[used & test], left_out, simulated)


def _test_rows(table: Table, wanted: dict[str, list[str]]) -> Mask:
    test = np.full(len(table), bool(wanted))
    for column, values in wanted.items():
        cells = table.text(column)
        folded = np.strings.lower(cells)
        for value in values:
            if value.lower() not in folded:
                hint = suggestion(value, np.unique(cells).tolist())
                raise UserError(f'{table.path}: data.test wants "{value}", but no {column} is that; {hint}')
        test &= np.isin(folded, [value.lower() for value in values])
    return test


def _spectrum_input(table: Table, section: SpectrumSection) -> SpectrumInput:
    recorded = table_spectra(table, section.unit).axis
    assert recorded is not None
    points = np.sort(recorded.points)
    if section.range:
        points = points[(points >= min(section.range)) & (points <= max(section.range))]
    if len(points) < 3:
        raise UserError(
            f"{table.path}: the spectra cover {recorded}; spectrum.range keeps {len(points)} points"
        )
    return SpectrumInput(recorded, Axis(points, section.unit), section.average)


def _reasons_to_leave_out(
    recipe: Recipe, table: Table, read: TableSamples, Y: Array, batches: Texts | None
) -> dict[int, str]:
    """Rows that are no samples by design are counted; a sample with a hole in it is an error."""
    texts = np.column_stack([table.text(name) for name in recipe.targets])
    unsampled, finite = (texts == "").all(axis=1), np.abs(Y) < HUGE
    reasons = {}
    for row in range(len(table)):
        problem = read.problems.get(row)
        if problem and problem.status is Status.OUT_OF_PHASE:
            reasons[row] = "outside the model's phases"
        elif unsampled[row] and recipe.data.time:
            reasons[row] = "no reference value"
        elif problem and row in read.warming_up:
            reasons[row] = problem.reason
        elif hole := (
            (problem and problem.reason)
            or (not finite[row].all() and f"{list(recipe.targets)[finite[row].argmin()]} is not a number")
            or (batches is not None and not batches[row] and "the batch is missing")
        ):
            if recipe.data.incomplete == "refuse":
                raise UserError(f'{table.place(row)}: {hole}; correct it, or set data.incomplete = "drop"')
            reasons[row] = hole
    return reasons


def _phases(table: Table, column: str, wanted: tuple[str, ...], calibrating: Mask) -> tuple[str, ...]:
    phases = table.text(column)
    present = {phase.casefold(): phase for phase in phases[calibrating].tolist() if phase}
    for phase in wanted:
        if phase.casefold() not in present:
            hint = suggestion(phase, np.unique(phases).tolist())
            raise UserError(
                f'{table.path}: model.phases names "{phase}", but no calibration row is in it; {hint}'
            )
    return wanted or tuple(present.values())


def _refuse_constants(recipe: Recipe, data: Dataset) -> None:
    if data.inputs.spectrum and not np.ptp(data.samples.spectra, axis=0).any():
        raise UserError(f"{recipe.data.file}: every calibration row has the same spectrum; check the export")
    names = [*(tag.name for tag in data.inputs.tags), *recipe.targets]
    for name, values in zip(names, np.hstack([data.samples.tags, data.Y]).T, strict=True):
        if np.ptp(values) <= 1e-12 * abs(values[0]):
            raise UserError(
                f"{recipe.data.file}: {name} is {values[0]:g} in every calibration row, so nothing can be "
                "learned about it; remove it from the recipe, or add rows in which it varies"
            )
