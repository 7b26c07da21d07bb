import sys
from pathlib import Path
from typing import Annotated, Literal

import typer


def predict(
    model: Annotated[Path, typer.Argument(help="A .gsm model file.")],
    files: Annotated[list[Path], typer.Argument(help="Tables with the model's inputs.")],
    unit: Annotated[
        Literal["nm", "cm-1"] | None, typer.Option(help="The unit of the spectral axis, if not the model's.")
    ] = None,
    whole_batches: Annotated[
        bool, typer.Option("--whole-batches", help="Count runtime from the first row of each batch.")
    ] = False,
) -> None:
    """Predict every row of the files, as CSV on standard output."""
    from granusense import load_model
    from granusense.files.output import write_csv
    from granusense.files.predictions import layout_for, prediction_rows
    from granusense.files.table import read_table

    loaded = load_model(model)
    if loaded.provenance.simulated:
        typer.echo(f"{loaded.name} was calibrated on simulated data", err=True)
    tables = [read_table(file) for file in files]
    rows = prediction_rows(loaded, tables, unit, whole_batches)
    if loaded.inputs.phases and not all(layout_for(loaded, table).phase for table in tables):
        phases = " or ".join(loaded.inputs.phases)
        typer.echo(f"there is no phase column, so every row is taken to be from {phases}", err=True)
    write_csv(sys.stdout, rows)
