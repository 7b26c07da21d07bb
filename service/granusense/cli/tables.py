"""The commands that gather data files into one table."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def join(recipe: Annotated[Path, typer.Argument(help="The recipe, a TOML file.")]) -> None:
    """Print the table that a recipe would calibrate on, as CSV, and say what was left out."""
    from granusense.calibration.export import joined_rows
    from granusense.calibration.loading import load_data
    from granusense.calibration.recipe import Recipe
    from granusense.files.output import write_csv
    from granusense.files.settings import read_settings

    settings = read_settings(recipe, Recipe)
    data = load_data(settings)
    for line in data.account():
        typer.echo(line, err=True)
    write_csv(sys.stdout, joined_rows(data, list(settings.target_columns.values())))


def spectra(
    files: Annotated[
        list[Path], typer.Argument(help="OPUS, SPC, JCAMP-DX or x,y files or tables; or folders or globs.")
    ],
    details: Annotated[bool, typer.Option("--details", help="Add time, unit and signal columns.")] = False,
) -> None:
    """Convert instrument files to CSV on standard output: a row a spectrum, with values as stored."""
    from granusense.files.instruments.conversion import csv_rows, read_on_one_axis
    from granusense.files.output import write_csv

    scans = read_on_one_axis(files, timed=details)
    signals = sorted({scan.signal for scan in scans if scan.signal})
    if len(signals) > 1 and not details:
        typer.echo(f"the rows mix {' and '.join(signals)}; --details says which is which", err=True)
    write_csv(sys.stdout, csv_rows(scans, details))
