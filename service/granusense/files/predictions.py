"""A model's predictions for the rows of files, laid out as a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf
from pathlib import Path

from granusense.errors import UserError
from granusense.files.historian import is_long
from granusense.files.history import play_history
from granusense.files.instruments import is_instrument_file
from granusense.files.options import FileOptions, HistorianOptions, SpectraOptions
from granusense.files.pairing import play_spectra, stack
from granusense.files.samples import Layout, read_samples
from granusense.files.spectra import read_spectra
from granusense.files.table import Table, column_key, read_table
from granusense.model.buffer import Batch, Buffer
from granusense.model.inputs import Samples
from granusense.model.model import Model
from granusense.model.prediction import Problem, format_time
from granusense.model.spectrum import Spectrum

_EACH_TARGET = {"": "value", "_estimate": "estimate", "_lower": "lower", "_upper": "upper"}
_SHARED = ("status", "reason", "t2", "t2_limit", "q", "q_limit")


@dataclass(frozen=True)
class Rows:
    identities: dict[str, Sequence[object]]  # by column
    samples: Samples
    problems: dict[int, Problem]
    has_phase: bool


def read_rows(
    model: Model, paths: Sequence[Path], options: SpectraOptions, whole_batches: bool
) -> list[Rows]:
    scans = [path for path in paths if is_instrument_file(path)]
    parts = [_scan_rows(model, scans, options)] if scans else []
    for table in (read_table(path, options) for path in paths if not is_instrument_file(path)):
        rows = (
            _history_rows(model, table, options)
            if is_long(table)
            else _table_rows(model, table, options, whole_batches)
        )
        named = {"file": [str(table.path)] * len(rows.samples)} if len(paths) > 1 else {}
        parts.append(Rows({**named, **rows.identities}, rows.samples, rows.problems, rows.has_phase))
    return parts


def prediction_rows(model: Model, parts: list[Rows]) -> Iterator[list[object]]:
    """The header, then a row for each input row."""
    results = [f"{target.name}{suffix}" for target in model.targets for suffix in _EACH_TARGET] + list(
        _SHARED
    )
    carried = list(dict.fromkeys(name for part in parts for name in part.identities))
    # A lab value in the input must never pass for the prediction of the same name.
    taken = {column_key(name): f"{name}_reference" for name in results}
    yield [*(taken.get(column_key(name), name) for name in carried), *results]
    for part in parts:
        identities = [part.identities.get(name) or [""] * len(part.samples) for name in carried]
        for outputs, *identity in zip(
            model.predict_rows(part.samples, part.problems), *identities, strict=True
        ):
            predictions = list(outputs.values())
            values = [getattr(p, field) for p in predictions for field in _EACH_TARGET.values()]
            yield [*identity, *values, *(getattr(predictions[0], field) for field in _SHARED)]


def _table_rows(model: Model, table: Table, options: SpectraOptions, whole_batches: bool) -> Rows:
    """Columns that are not inputs identify the row."""
    named = model.provenance.recipe["data"]
    batch, phase, time = (
        next((name for name in (named.get(role, role), role) if name in table), None)
        for role in ("batch", "phase", "time")
    )
    read = read_samples(
        table, model.inputs, Layout(batch, phase, time, whole_batches), options.unit, options.signal
    )
    inputs = {column_key(tag.name) for tag in model.inputs.tags}
    identities: dict[str, Sequence[object]] = {
        name: table.text(name).tolist() for name in table.columns if column_key(name) not in inputs
    }
    return Rows(identities, read.samples, read.problems, phase is not None)


def _scan_rows(model: Model, paths: list[Path], options: SpectraOptions) -> Rows:
    wanted = model.inputs.spectrum
    if model.inputs.tags or wanted is None:
        raise UserError(f"{paths[0]}: {model.name} needs tags; `granusense join` makes a table that has them")
    measured = read_spectra(paths, options, timed=wanted.average > 1)
    spectra: list[Spectrum | Problem] = [m.spectrum for m in measured]
    if wanted.average > 1:
        buffer = Buffer((), model.provenance.recipe["spectrum"].get("max_age", inf))
        spectra = [buffer.spectrum(wanted, number) for number in play_spectra(measured, buffer)]
    rows = [s if isinstance(s, Problem) else model.inputs.sample({}, s) for s in spectra]
    return Rows({"source": [m.source for m in measured]}, *stack(model.inputs, rows), has_phase=False)


def _history_rows(model: Model, table: Table, given: FileOptions) -> Rows:
    """A row for each moment at which the historian logged anything, with the recipe's names for the tags."""
    if model.inputs.spectrum:
        raise UserError(
            f"{table.path}: {model.name} needs spectra; `granusense join` makes a table that has them"
        )
    recipe = model.provenance.recipe.get("tags", {})
    naming = {
        key: recipe[key]
        for key in ("names", "batch", "phase", "phase_names", "good_quality")
        if key in recipe
    }
    options = HistorianOptions(**naming, **given.model_dump(include=set(FileOptions.model_fields)))
    buffer = Buffer(tag.source for tag in model.inputs.tags if tag.source)
    history = play_history([table], options, model.inputs, buffer)
    moments = history.moments.tolist()
    rows = [buffer.sample(model.inputs, time, None, bool(options.phase)) for time in moments]
    stamps = [format_time(datetime.fromtimestamp(time, UTC)) for time in moments]
    identities: dict[str, Sequence[object]] = {"time": stamps if history.zoned else [s[:-1] for s in stamps]}
    if options.batch:
        identities["batch"] = [b.id if isinstance(b, Batch) else "" for b in map(buffer.batches.at, moments)]
    return Rows(identities, *stack(model.inputs, rows), has_phase=bool(options.phase))
