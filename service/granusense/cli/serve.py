from pathlib import Path
from typing import Annotated

import typer


def serve(config: Annotated[Path, typer.Argument(help="The configuration, a TOML file.")]) -> None:
    """Run the service until it is interrupted."""
    from granusense.app import Service, run_until_signalled
    from granusense.config.service import Config
    from granusense.files.settings import read_settings
    from granusense.runtime.logs import configure_logs

    configure_logs()
    run_until_signalled(Service(read_settings(config, Config)).run)
