import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from granusense.cli.shared import PANEL, Dates, Decimal, Encoding, RepeatedHour, Sheet, TimeZone

BATCH_PANEL = "Batch models with targets"


def predict(
    model: Annotated[Path, typer.Argument(help="A .gsm model file.")],
    files: Annotated[list[Path], typer.Argument(help="Tables or instrument files; also folders and globs.")],
    whole_batches: Annotated[
        bool, Option("--whole-batches", help="Count runtime from the first row of each batch.")
    ] = False,
    lots: Annotated[
        bool, Option("--lots", help="A row for each pooled lot.", rich_help_panel=BATCH_PANEL)
    ] = False,
    materials: Annotated[
        Path | None, Option(help="The attributes of each lot of material.", rich_help_panel=BATCH_PANEL)
    ] = None,
    blends: Annotated[
        Path | None, Option(help="The mass of each such lot in each batch.", rich_help_panel=BATCH_PANEL)
    ] = None,
    unit: Annotated[
        Literal["nm", "cm-1"] | None, Option(help="Of an axis that names none.", rich_help_panel=PANEL)
    ] = None,
    signal: Annotated[
        Literal[
            "absorbance",
            "transmittance",
            "reflectance",
            "percent-transmittance",
            "percent-reflectance",
            "fraction-transmittance",
            "fraction-reflectance",
        ]
        | None,
        Option(help="Of spectra that do not say.", rich_help_panel=PANEL),
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    dates: Dates = None,
    time_zone: TimeZone = None,
    repeated_hour: RepeatedHour = None,
) -> None:
    """Predict every row of the files, or every batch for a batch model, as CSV on standard output."""

    from granusense import load_model
    from granusense.errors import UserError
    from granusense.files.batch_predictions import lot_rows, read_blends, read_files, verdict_rows
    from granusense.files.options import SpectraOptions
    from granusense.files.output import write_csv
    from granusense.files.paths import expand
    from granusense.files.predictions import prediction_rows, read_rows
    from granusense.files.settings import in_plain_words
    from granusense.files.spectra import is_data_file
    from granusense.model.batch import BatchModel

    loaded = load_model(model)
    wanted = loaded.inputs.spectrum
    with in_plain_words():
        options = SpectraOptions(
            unit=unit or (wanted.recorded.unit if wanted else "nm"),
            signal=signal,
            sheet=sheet,
            encoding=encoding,
            decimal=decimal,
            dates=dates,
            time_zone=time_zone,
            repeated_hour=repeated_hour,
        )
    paths = expand(files, is_data_file)
    if isinstance(loaded, BatchModel):
        batches = read_files(loaded, paths, options, read_blends(loaded, materials, blends, options))
        notes = [note for file in batches for note in file.notes]
        rows = lot_rows(loaded, batches) if lots else verdict_rows(loaded, batches)
    elif lots or materials or blends:
        raise UserError(f"{model}: --lots, --materials and --blends are for batch models; leave them out")
    else:
        parts = read_rows(loaded, paths, options, whole_batches)
        notes, rows = [note for part in parts for note in part.notes], prediction_rows(loaded, parts)
        if loaded.inputs.phases and not all(part.has_phase for part in parts):
            phases = " or ".join(loaded.inputs.phases)
            notes.append(f"the files give no phase, so every row is taken to be from {phases}")
    if loaded.provenance.simulated:
        notes.append(f"{loaded.name} was calibrated on simulated data")
    for note in dict.fromkeys(notes):
        typer.echo(note, err=True)
    write_csv(sys.stdout, rows)
