"""A recipe's own data and a line's lab samples as one clean table, with a recipe that reads it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from granusense.calibration.loading import Data
from granusense.calibration.recipe import Recipe
from granusense.calibration.recipe.modelling import BATCH_END_SCHEMES
from granusense.chemometrics.arrays import Array
from granusense.errors import UserError
from granusense.files.spectral_table import AVERAGE, SIGNAL, UNIT
from granusense.model.inputs import Inputs, Samples, SpectrumInput
from granusense.model.prediction import format_time
from granusense.model.spectrum import RATIOS

ORIGINAL = "original"
_SPECTRUM_KEYS = ("preprocess", "scale", "select", "weight", "average")


@dataclass(frozen=True)
class Reference:
    """One row: a model's inputs, and the laboratory's value for each target."""

    origin: str
    label: str
    drawn: float | None
    batch: str
    phase: str | None
    sample: Samples
    values: list[float]
    is_test: bool = False


def original_references(data: Data, replaced_origin: str) -> list[Reference]:
    """Less those that an earlier recalibration took from the same line, which may have been corrected."""
    rows, table = data.usable, data.table
    origins = table.text("origin").tolist() if "origin" in table else [ORIGINAL] * len(table)
    return [
        Reference(
            origins[row],
            table.place(row).rpartition(", ")[2],
            None,
            "" if rows.batches is None else str(rows.batches[index]),
            data.phases[row] if data.phases else None,
            rows.samples[index : index + 1],
            rows.Y[index].tolist(),
            bool(data.is_test[index]),
        )
        for index, row in enumerate(rows.rows.tolist())
        if origins[row] != replaced_origin
    ]


def table_rows(recipe: Recipe, inputs: Inputs, references: Sequence[Reference]) -> Iterator[list[object]]:
    wanted = inputs.spectrum
    facts = {UNIT: wanted.axis.unit, SIGNAL: wanted.scaled_signal, AVERAGE: wanted.average} if wanted else {}
    points = wanted.recorded.points_in(wanted.axis.unit).tolist() if wanted else []
    numbers = [*recipe.target_columns.values(), *(tag.name for tag in inputs.tags)]
    yield ["origin", "label", "set", "drawn", "batch", "phase", *facts, *numbers, *points]
    for row in references:
        drawn = row.drawn and format_time(datetime.fromtimestamp(row.drawn, UTC))
        labels = [
            row.origin,
            row.label,
            "test" if row.is_test else "calibration",
            drawn,
            row.batch,
            row.phase,
        ]
        spectrum = _as_recorded(wanted, row.sample.spectra[0]) if wanted else []
        yield [*labels, *facts.values(), *row.values, *row.sample.tags[0].tolist(), *spectrum]


def table_recipe(
    recipe: Recipe, inputs: Inputs, references: Sequence[Reference], table: Path, simulated: bool
) -> dict[str, Any]:
    """The same method and criteria, without what described the original files."""
    if recipe.high_shear:
        raise UserError(
            "a line's samples have no formulations; add the runs to the table and calibrate again"
        )
    given = recipe.stored()
    content: dict[str, Any] = {
        key: given[key] for key in ("name", "targets", "model", "validation", "criteria") if key in given
    }
    if recipe.validation.scheme in BATCH_END_SCHEMES:  # lab samples do not trace a batch to its end
        del content["validation"]
    content["data"] = data = {"file": table.name, "simulated": simulated}
    if recipe.data.batch:
        data["batch"] = "batch"
    if any(row.is_test for row in references):
        data["test"] = {"set": ["test"]}
    if inputs.phases:
        phases = list(inputs.phases)
        if all(row.phase for row in references):  # a phase without samples is not covered any more
            sampled = {str(row.phase).strip().casefold() for row in references if not row.is_test}
            data["phase"], phases = "phase", [phase for phase in phases if phase.casefold() in sampled]
        content["model"] = content.get("model", {}) | {"phases": phases}
    if inputs.tags:
        content["tags"] = {
            k: v for k, v in given["tags"].items() if k in ("columns", "derived", "units", "select")
        }
    if wanted := inputs.spectrum:
        ranges = [[float(part[0]), float(part[-1])] for part in np.split(wanted.axis.points, wanted.breaks)]
        kept = {key: value for key, value in given["spectrum"].items() if key in _SPECTRUM_KEYS}
        content["spectrum"] = {"unit": wanted.axis.unit, "range": ranges, **kept}
        if wanted.average > 1:
            data["time"] = "drawn"
    return content


def _as_recorded(wanted: SpectrumInput, aligned: Array) -> list[float | None]:
    """On the instrument's axis and in its signal, so that the new version accepts what the old one did."""
    values = 10**-aligned * (100 if wanted.percent else 1) if wanted.signal in RATIOS else aligned
    by_point = dict(zip(wanted.axis.points.tolist(), values.tolist(), strict=True))
    return [by_point.get(point) for point in wanted.recorded.points_in(wanted.axis.unit).tolist()]
