"""The `fusiontool hotspot` commands."""

from pathlib import Path
from typing import Annotated

import typer

from fusiontool.cli.run import AsJson, ConfigFile, Force, Overrides, add_stage, run_stage

app = typer.Typer(help="Find, track and classify bright events in video.", no_args_is_help=True)

ModelFolder = Annotated[
    Path | None,
    typer.Option("--model", metavar="DIR", help="A trained model. Default: the config's own."),
]

add_stage(app, "hotspot", "extract", "Find and track bright events; writes tracks.csv.")
add_stage(app, "hotspot", "train", "Train on labelled tracks; writes model/ and report.html.")


@app.command()
def classify(
    config: ConfigFile,
    model: ModelFolder = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
    force: Force = False,
) -> None:
    """Label every track; writes events.csv and events.html."""
    run_stage("hotspot", "classify", config, overrides, as_json, force=force, model=model)


add_stage(app, "hotspot", "simulate", "Render labelled videos to try the other commands on.")
