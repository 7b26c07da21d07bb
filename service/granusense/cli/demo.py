import logging
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from granusense.cli.calibrate import calibrate_into


def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The HTTP port, on 127.0.0.1.")] = 8000,
    speed: Annotated[float, typer.Option(min=0.1, max=1000, help="Simulated seconds in a real one.")] = 30,
    data_dir: Annotated[
        Path | None,
        typer.Option(help="Keep the data, recipes and models here; otherwise they are temporary."),
    ] = None,
) -> None:
    """Run a simulated granulator and the service together."""
    from granusense.app import run_until_signalled
    from granusense.demo.run import run_demo
    from granusense.demo.workspace import missing_recipes
    from granusense.runtime.logs import configure_logs

    configure_logs(logging.WARNING)
    with ExitStack() as stack:
        folder = data_dir or Path(stack.enter_context(TemporaryDirectory(prefix="granusense-demo-")))
        for recipe in missing_recipes(folder):
            typer.echo(f"Calibrating {recipe.stem} on simulated batches", err=True)
            calibrate_into(recipe, folder / "models")
        run_until_signalled(partial(run_demo, folder, port, speed))
