"""What the report says of the data and the search, beyond the summary's figures."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from granusense.calibration.calibrate import Calibration
from granusense.calibration.loading import Data
from granusense.calibration.report.text import number, percent, runs
from granusense.calibration.search import TIE
from granusense.chemometrics.arrays import Array


class Batch(NamedTuple):
    name: str
    calibration_rows: int
    test_rows: int
    ranges: list[str]  # by target


def batches(data: Data) -> list[Batch]:
    names = data.usable.batches
    if names is None:
        return []
    found = []
    for name in dict.fromkeys(names.tolist()):
        rows = names == name
        tested = int(data.is_test[rows].sum())
        found.append(Batch(name, int(rows.sum()) - tested, tested, list(map(span, data.usable.Y[rows].T))))
    return found


def ranges(calibration: Calibration) -> list[tuple[str, ...]]:
    """Each target's and tag's name and unit, and its range in the calibration rows and in the test rows."""
    rows, model = calibration.rows, calibration.model
    test = calibration.data.test.with_tags(calibration.choice.setting.tags)
    labels = [*model.units.items(), *((tag.name, tag.unit or "") for tag in model.inputs.tags)]
    columns = (np.hstack([own.Y, own.samples.tags]).T for own in (rows, test))
    return [(*label, span(one), span(other)) for label, one, other in zip(labels, *columns, strict=True)]


def span(values: Array) -> str:
    return f"{number(values.min(), 4)} to {number(values.max(), 4)}" if len(values) else "–"


def lines_left_out(data: Data) -> dict[str, str]:
    """By reason, every line of the file."""
    listed = {}
    for reason, rows in data.left_out.items():
        stretches = runs(int(data.table.place(row).rpartition(" ")[2]) for row in rows)
        listed[reason] = ", ".join(f"{a}" if a == b else f"{a}–{b}" for a, b in stretches)
    return listed


def selected_regions(calibration: Calibration) -> list[str]:
    points, spectrum = calibration.choice.setting.treatment.features.points, calibration.model.inputs.spectrum
    if points is None or spectrum is None:
        return []
    ends = ([number(spectrum.axis.points[end], 4) for end in stretch] for stretch in runs(points))
    return ["–".join(dict.fromkeys(pair)) for pair in ends]


def why_these_components(calibration: Calibration) -> str:
    choice, section = calibration.choice, calibration.recipe.model
    count, averaged = choice.setting.cell.components, sum(map(len, choice.setting.cells.values()))
    tried = sum(int(np.isfinite(grid.error).sum()) for grid in choice.grids)
    lowest = "lowest RMSECV" + " over all targets" * (len(calibration.model.targets) > 1)
    if section.components:
        why = f"The recipe fixes the number of components at {count}; cross-validation did not choose it."
    elif averaged == 1 and section.method == "auto" and not choice.setting.is_local:
        why = (
            f"Of {tried} settings tried, this is the plain PLS with the {lowest}. No average of the best "
            f"settings beat it by over {percent(TIE - 1)}, so the simpler model was kept."
        )
    else:
        why = f"The number of components, {count}, is that of the setting with the {lowest} of {tried} tried."
    if averaged > 1:
        why += (
            f" As the single best setting is partly luck, the model is the plain mean of the best {averaged}."
            " The first, the lead, also gives T² and Q."
        )
    return why


def recipe_lines(section: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in section.items():
        if isinstance(value, dict) and value:
            yield from recipe_lines(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, json.dumps(value, ensure_ascii=False)
