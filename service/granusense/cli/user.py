import sys
from typing import Annotated

import typer

from granusense.cli.accounts import ConfigFile, Reason, RoleName, os_user, reading, writing

app = typer.Typer(help="Manage the people who may log in.", no_args_is_help=True)

UserName = Annotated[str, typer.Argument(help="The user's name, in lower case.")]


@app.command()
def add(
    config: ConfigFile,
    name: UserName,
    role: Annotated[RoleName, typer.Option(help="What they may do.")] = "viewer",
    reason: Reason = None,
) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    from granusense.store import users

    users.check_name(name)
    password_hash = _new_password_hash()
    with writing(config) as connection:
        users.add(connection, os_user(), name, users.Role(role), password_hash, reason)
    typer.echo(f"added {name} as {role}", err=True)


@app.command("list")
def every(config: ConfigFile) -> None:
    """List the users, as CSV."""
    from granusense.files.output import write_csv
    from granusense.store import audit, users

    with reading(config) as connection:
        found = users.every(connection)
    rows = [[u.name, u.role, "disabled" if u.disabled else "active", audit.stamp(u.created)] for u in found]
    write_csv(sys.stdout, [["name", "role", "state", "created"], *rows])


@app.command()
def disable(config: ConfigFile, name: UserName, reason: Reason = None) -> None:
    """Shut a user out, and end their sessions."""
    from granusense.store import users

    with writing(config) as connection:
        users.set_disabled(connection, os_user(), name, True, reason)
    typer.echo(f"disabled {name}", err=True)


@app.command()
def enable(config: ConfigFile, name: UserName, reason: Reason = None) -> None:
    """Let a disabled user log in again."""
    from granusense.store import users

    with writing(config) as connection:
        users.set_disabled(connection, os_user(), name, False, reason)
    typer.echo(f"enabled {name}", err=True)


@app.command()
def password(config: ConfigFile, name: UserName, reason: Reason = None) -> None:
    """Set a user's password, and end their sessions. It is asked for, or read from standard input."""
    from granusense.store import users

    password_hash = _new_password_hash()
    with writing(config) as connection:
        users.set_password(connection, os_user(), name, password_hash, reason)
    typer.echo(f"changed the password of {name}", err=True)


@app.command()
def role(
    config: ConfigFile,
    name: UserName,
    role: Annotated[RoleName, typer.Argument(help="The new role.")],
    reason: Reason = None,
) -> None:
    """Give a user another role."""
    from granusense.store import users

    with writing(config) as connection:
        users.set_role(connection, os_user(), name, users.Role(role), reason)
    typer.echo(f"{name} is now {role}", err=True)


def _new_password_hash() -> str:
    from granusense.store.passwords import hashed

    if sys.stdin.isatty():
        return hashed(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return hashed(sys.stdin.readline().rstrip("\r\n"))
