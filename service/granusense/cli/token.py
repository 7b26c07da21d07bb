import sys
from typing import Annotated

import typer

from granusense.cli.accounts import ConfigFile, Reason, RoleName, os_user, reading, writing

app = typer.Typer(help="Manage the API tokens of systems such as MES and Prometheus.", no_args_is_help=True)

TokenName = Annotated[str, typer.Argument(help="The token's name, in lower case.")]


@app.command()
def create(
    config: ConfigFile,
    name: TokenName,
    role: Annotated[RoleName, typer.Option(help="What its holder may do.")] = "viewer",
    reason: Reason = None,
) -> None:
    """Print a new token. It cannot be shown again."""
    from granusense.store.credentials import create_token
    from granusense.store.users import Role

    with writing(config) as connection:
        secret = create_token(connection, os_user(), name, Role(role), reason)
    typer.echo(secret)


@app.command("list")
def every(config: ConfigFile) -> None:
    """List the tokens, without their secrets, as CSV."""
    from granusense.files.output import write_csv
    from granusense.store.audit import stamp
    from granusense.store.credentials import every_token

    with reading(config) as connection:
        found = every_token(connection)
    rows = [[t.name, t.role, stamp(t.created), t.revoked and stamp(t.revoked)] for t in found]
    write_csv(sys.stdout, [["name", "role", "created", "revoked"], *rows])


@app.command()
def revoke(config: ConfigFile, name: TokenName, reason: Reason = None) -> None:
    """End a token for good."""
    from granusense.store.credentials import revoke_token

    with writing(config) as connection:
        revoke_token(connection, os_user(), name, reason)
    typer.echo(f"revoked {name}", err=True)
