from pathlib import Path
from typing import Annotated

import typer

from granusense.cli.shared import os_user

ConfigFile = Annotated[Path, typer.Argument(help="The configuration, a TOML file.")]


def backup(config: ConfigFile, file: Annotated[Path, typer.Argument(help="The new SQLite file.")]) -> None:
    """Copy the whole store into one verified file. The service may be running."""
    from contextlib import closing

    from granusense.config.service import Config
    from granusense.files.settings import read_settings
    from granusense.store.backup import back_up
    from granusense.store.database import existing

    with closing(existing(read_settings(config, Config).store)) as database:
        _report(str(file), back_up(database, file))


def restore(config: ConfigFile, file: Annotated[Path, typer.Argument(help="The backup.")]) -> None:
    """Fill a new, empty store from a backup, before the service starts."""
    from contextlib import closing

    from granusense.config.service import Config
    from granusense.files.settings import read_settings
    from granusense.store import backup
    from granusense.store.database import Database

    with closing(Database(read_settings(config, Config).store)) as database:
        _report(str(database), backup.restore(file, database, os_user()))
    typer.echo(
        "Users, tokens and model versions are as they were at the backup. "
        "Repeat any later revocation or rollback.",
        err=True,
    )


def _report(place: str, rows: dict[str, int]) -> None:
    total, predictions = sum(rows.values()), rows["predictions"]
    typer.echo(f"{place}: {total:,} rows copied and verified, {predictions:,} of them predictions", err=True)
