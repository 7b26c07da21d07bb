import json
from pathlib import Path
from typing import Annotated, Any

import typer


def calibrate(
    recipe: Annotated[Path, typer.Argument(help="The recipe, a TOML file.")],
    out: Annotated[Path, typer.Option(help="The folder for <name>.gsm and the report <name>.html.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Build a model and its report from a recipe."""
    figures = calibrate_into(recipe, out)
    for line in figures["account"]:
        typer.echo(line, err=True)
    typer.echo(json.dumps(figures, indent=2) if as_json else _summary(figures))


def calibrate_into(recipe: Path, folder: Path) -> dict[str, Any]:
    from granusense.calibration.calibrate import calibrate
    from granusense.calibration.report import render_report
    from granusense.files.output import write_whole

    calibration = calibrate(recipe)
    model, report = (folder / f"{calibration.model.name}.{suffix}" for suffix in ("gsm", "html"))
    write_whole(report, render_report(calibration).encode())
    write_whole(model, calibration.file)
    return {"model": str(model), "report": str(report), **calibration.figures}


def _summary(figures: dict[str, Any]) -> str:
    lines = [f"{figures['model']} ({figures['method']}, {figures['components']} components)"]
    if figures["simulated"]:
        lines.append("  simulated data: these errors say nothing about a real process")
    if figures["tags"]:
        lines.append(f"  tags: {', '.join(figures['tags'])}")
    for name, target in figures["targets"].items():
        line = f"  {name}: RMSECV {target['rmsecv']:.3g} {target['unit']}"
        if target["rmsep"] is not None:
            line += (
                f", RMSEP {target['rmsep']:.3g} {target['unit']}, {target['valid']:.0%} of test rows valid"
            )
        lines.append(line)
    return "\n".join([*lines, f"  report: {figures['report']}"])
