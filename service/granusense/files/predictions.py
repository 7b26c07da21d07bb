"""A model's predictions for the rows of tables, laid out as a table."""

from granusense.files.samples import Layout, read_samples
from granusense.files.table import Table
from granusense.model.model import Model
from granusense.model.spectrum import AxisUnit

_EACH_TARGET = {"": "value", "_estimate": "estimate", "_lower": "lower", "_upper": "upper"}
_SHARED = ("status", "reason", "t2", "t2_limit", "q", "q_limit")


def prediction_rows(
    model: Model, tables: list[Table], unit: AxisUnit | None, whole_batches: bool
) -> list[list[object]]:
    """The header, then a row for each input row. Columns that are not inputs identify the row."""
    results = [f"{target.name}{suffix}" for target in model.targets for suffix in _EACH_TARGET] + list(
        _SHARED
    )
    inputs = {tag.name for tag in model.inputs.tags}
    carried = list(dict.fromkeys(name for table in tables for name in table.columns if name not in inputs))
    several = len(tables) > 1
    # A lab value in the input must never pass for the prediction of the same name.
    header = [f"{name}_reference" if name in results else name for name in carried]
    rows: list[list[object]] = [[*["file"] * several, *header, *results]]
    for table in tables:
        read = read_samples(table, model.inputs, layout_for(model, table, whole_batches), unit)
        identities = [table.text(name).tolist() if name in table else [""] * len(table) for name in carried]
        for outputs, *identity in zip(
            model.predict_rows(read.samples, read.problems), *identities, strict=True
        ):
            predictions = list(outputs.values())
            values = [getattr(p, field) for p in predictions for field in _EACH_TARGET.values()]
            shared = [getattr(predictions[0], field) for field in _SHARED]
            rows.append([*[str(table.path)] * several, *identity, *values, *shared])
    return rows


def layout_for(model: Model, table: Table, whole_batches: bool = False) -> Layout:
    """Batch, phase and time are looked for under the recipe's names for them, or else their own."""
    named = model.provenance.recipe["data"]
    batch, phase, time = (
        next((name for name in (named.get(role, role), role) if name in table), None)
        for role in ("batch", "phase", "time")
    )
    return Layout(batch, phase, time, whole_batches)
