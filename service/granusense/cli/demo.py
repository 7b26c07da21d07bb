import logging
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from granusense.cli.calibrate import calibrate_into
from granusense.errors import UserError


def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The HTTP port.")] = 8000,
    host: Annotated[
        str,
        typer.Option(help="0.0.0.0 in a container. Off loopback, reading needs the login; there is no TLS."),
    ] = "127.0.0.1",
    speed: Annotated[float, typer.Option(min=0.1, max=1000, help="Simulated seconds in a real one.")] = 30,
    data_dir: Annotated[
        Path | None,
        typer.Option(help="Keep the data, recipes and models here; otherwise they are temporary."),
    ] = None,
    fault: Annotated[
        list[str] | None,
        typer.Option(help="Start with a fault, such as low-airflow, which makes the batch abnormal."),
    ] = None,
    prepare_only: Annotated[
        bool, typer.Option("--prepare-only", help="Make the models in --data-dir, and stop.")
    ] = False,
) -> None:
    """Run a simulated granulator and the service together."""
    from granusense.app import run_until_signalled
    from granusense.demo.run import run_demo
    from granusense.demo.workspace import missing_monitor_recipe, missing_recipes
    from granusense.runtime.logs import configure_logs
    from granusense.simulator.faults import Faults

    if prepare_only and data_dir is None:
        raise UserError("--prepare-only would keep nothing; name a folder with --data-dir")
    for description in fault or ():  # a mistyped one is refused before the wait for the models
        Faults().inject(description)
    configure_logs(logging.WARNING)
    with ExitStack() as stack:
        folder = data_dir or Path(stack.enter_context(TemporaryDirectory(prefix="granusense-demo-")))
        for recipe in chain(missing_recipes(folder), missing_monitor_recipe(folder, speed)):
            typer.echo(f"Calibrating {recipe.stem} on simulated batches", err=True)
            calibrate_into(recipe, folder / "models")
        if not prepare_only:
            run_until_signalled(partial(run_demo, folder, host, port, speed, fault or ()))
