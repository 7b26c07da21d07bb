from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from granusense.errors import UserError

if TYPE_CHECKING:
    from granusense.config.server import ServerSection


def browse(
    url: Annotated[str, typer.Argument(help="The server, such as opc.tcp://127.0.0.1:4840.")],
    search: Annotated[str, typer.Option(help="Show only nodes with this text in their name or id.")] = "",
    root: Annotated[str, typer.Option(help="Start at this node; i=85 is the Objects folder.")] = "i=85",
    depth: Annotated[int, typer.Option(min=0, max=100, help="Levels to go down.")] = 20,
    limit: Annotated[int, typer.Option(min=1, help="Stop after visiting this many nodes.")] = 10_000,
    security: Annotated[
        Literal["encrypt", "sign", "none"], typer.Option(help="As in the configuration.")
    ] = "encrypt",
    certificates: Annotated[Path, typer.Option(help="The folder of certificates.")] = Path("pki"),
    user: Annotated[str | None, typer.Option(help="Log in as this user.")] = None,
    password_env: Annotated[
        str | None, typer.Option(help="The environment variable that holds the user's password.")
    ] = None,
) -> None:
    """Show a server's nodes with their types, units and values, and ids that are ready to paste."""
    import asyncio

    from granusense.config.nodes import NODE_ID
    from granusense.config.server import ServerSection
    from granusense.files.settings import in_plain_words
    from granusense.runtime.logs import configure_logs

    if not NODE_ID.fullmatch(root):
        raise UserError(f"--root: {root!r} is not a node id; write it like 'nsu=urn:plant;s=Granulator'")
    if (user is None) != (password_env is None):
        raise UserError("--user and --password-env go together; give both or neither")
    login = {"user": user, "password": {"env": password_env}} if user is not None else {}
    with in_plain_words():
        server = ServerSection.model_validate(
            {"url": url, "security": security, "certificates": certificates, **login}
        )
    configure_logs()
    asyncio.run(_show(server, search, root, depth, limit))


async def _show(server: "ServerSection", search: str, root: str, depth: int, limit: int) -> None:
    from granusense.opcua.browse import Walk
    from granusense.opcua.display import printable
    from granusense.opcua.listing import listing, matching
    from granusense.opcua.session import FAULTS, open_session, plain_words

    try:
        async with open_session(server) as session:
            walk = Walk(session, limit)
            if (tree := await walk.tree(root, depth)) is None:
                raise UserError(f"--root: the server has no node {root}; leave it out to see what there is")
            found = matching(session, tree, search)
            lines = await listing(session, found) if found else []
    except FAULTS as error:
        words = printable(plain_words(error))
        if "(it offers no security)" in words:
            words = "it offers no security; enable that on it, or pass --security none"
        raise UserError(f"{server.url}: {words}") from error
    if lines:
        typer.echo("\n".join(lines))
    else:
        typer.echo(f'No node has "{search}" in its name or id.', err=True)
    if walk.cut_short:
        typer.echo(f"Stopped at {limit:,} nodes. Start lower with --root, or raise --limit.", err=True)
