import json
import sys
from typing import Annotated, Literal

import typer

from granusense.cli.shared import ConfigFile, reading

app = typer.Typer(help="Verify and export the audit trail.", no_args_is_help=True)


@app.command()
def verify(
    config: ConfigFile,
    head: Annotated[str | None, typer.Option(help="An earlier head, which must still be there.")] = None,
) -> None:
    """Check every row, and print the head hash to keep elsewhere. Exits 1 if the trail was altered."""
    from granusense.store import audit

    with reading(config) as connection:
        verdict = audit.verify(connection, head if head is None else head.strip().lower())
    if verdict.fault:
        typer.echo(f"ALTERED: {verdict.fault}; the chain holds for the first {verdict.rows} rows")
        raise typer.Exit(1)
    typer.echo(f"all {verdict.rows} rows are sound; keep this head elsewhere, for --head", err=True)
    typer.echo(verdict.head)


@app.command()
def export(
    config: ConfigFile,
    form: Annotated[
        Literal["csv", "jsonl"],
        typer.Option("--format", help="csv is for reading; jsonl is exactly what was hashed."),
    ] = "csv",
) -> None:
    """Print the whole trail, oldest first."""
    from granusense.files.output import write_csv
    from granusense.store import audit

    with reading(config) as connection:
        if form == "jsonl":
            sys.stdout.writelines(
                f"{json.dumps(e._asdict(), default=repr)}\n" for e in audit.entries(connection)
            )
            return
        rows = ((e.id, audit.stamp(e.time), *e[2:]) for e in audit.entries(connection))
        write_csv(sys.stdout, [audit.Entry._fields])
        write_csv(sys.stdout, ([*map(_as_text, row)] for row in rows))


def _as_text(cell: object) -> object:
    """Stricter than for other tables: here a signed number is text too."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
