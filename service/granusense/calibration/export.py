"""The joined rows as one clean table, which a recipe or `predict` can read in turn."""

from collections.abc import Iterator

from granusense.calibration.loading import Data
from granusense.files.spectral_table import AVERAGE, SIGNAL, UNIT
from granusense.files.table import column_key


def joined_rows(data: Data, targets: list[str]) -> Iterator[list[object]]:
    """The lab's own columns, the phase, the targets, the tags, and absorbance on the model's axis."""
    table, rows = data.table, data.usable
    numbers = [*targets, *(tag.name for tag in rows.inputs.tags)]
    facts: dict[str, object] = {}
    if spectrum := rows.inputs.spectrum:
        # Whoever reads the table must not convert or average its spectra again.
        signal = spectrum.aligned(rows.samples.spectra).signal
        facts = {UNIT: spectrum.axis.unit, SIGNAL: signal, AVERAGE: spectrum.average}
    taken = set(map(column_key, [*numbers, *facts]))
    carried = {name: table.text(name).tolist() for name in table.columns if column_key(name) not in taken}
    if data.phases and "phase" not in table:
        carried["phase"] = data.phases
    points = rows.inputs.spectrum.axis.points.tolist() if rows.inputs.spectrum else []
    yield [*carried, *facts, *numbers, *points]
    for row, *blocks in zip(rows.rows, rows.Y, rows.samples.tags, rows.samples.spectra, strict=True):
        yield [
            *(cells[row] for cells in carried.values()),
            *facts.values(),
            *(v for block in blocks for v in block.tolist()),
        ]
