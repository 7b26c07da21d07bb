import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from granusense.errors import UserError


def export(
    config: Annotated[Path, typer.Argument(help="The configuration, a TOML file.")],
    line: Annotated[str, typer.Option(help="The line.")],
    batch: Annotated[str | None, typer.Option(help="Only this batch.")] = None,
    start: Annotated[str | None, typer.Option(help="From this time, such as 2027-01-02T10:00:00Z.")] = None,
    end: Annotated[str | None, typer.Option(help="Up to this time.")] = None,
    parquet: Annotated[bool, typer.Option("--parquet", help="Parquet in place of CSV.")] = False,
) -> None:
    """Write a line's stored predictions to standard output."""
    import asyncio
    from contextlib import closing

    from granusense.config.service import Config
    from granusense.files.settings import read_settings
    from granusense.store import export as exporting
    from granusense.store.database import Database, existing
    from granusense.store.pages import Selection, stored_outputs

    since, until = _seconds("--start", start), _seconds("--end", end)
    if since is not None and until is not None and since >= until:
        raise UserError("--start must be before --end")
    if parquet and sys.stdout.isatty():
        raise UserError("Parquet is not text; send it to a file with `> batch.parquet`")
    selection = Selection(_text(line), batch and _text(batch), since, until)
    kind = exporting.Format.PARQUET if parquet else exporting.Format.CSV

    async def write(database: Database) -> None:
        if not (outputs := await database.read(stored_outputs, selection)):
            what = f'line "{selection.line}"' + ("" if batch is None else f', batch "{selection.batch}"')
            raise UserError(f"the store {database} has no predictions of {what}; check --line and --batch")
        async for chunk in exporting.export(database, selection, outputs, kind):
            sys.stdout.buffer.write(chunk)

    with closing(existing(read_settings(config, Config).store)) as database:
        asyncio.run(write(database))


def _text(argument: str) -> str:
    """Bytes that are not UTF-8 name nothing, and would upset the database's driver."""
    return argument.encode(errors="replace").decode()


def _seconds(option: str, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        if (time := datetime.fromisoformat(text)).tzinfo:
            return time.timestamp()
    except ValueError:
        pass
    raise UserError(f"{option}: write the time with its zone, like 2027-01-02T10:00:00Z")
