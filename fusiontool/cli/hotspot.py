"""The `fusiontool hotspot` commands."""

from pathlib import Path
from typing import Annotated

import typer

from fusiontool.cli.run import (
    AsJson,
    ConfigFile,
    Force,
    Overrides,
    ShardText,
    add_sharded_stage,
    add_stage,
    print_result,
    reporting_errors,
    run_stage,
)

app = typer.Typer(help="Find, track and classify bright events in video.", no_args_is_help=True)

ModelFolder = Annotated[
    Path | None,
    typer.Option("--model", metavar="DIR", help="A trained model. Default: the config's own."),
]
Online = Annotated[
    bool, typer.Option("--online", help="Also replay the videos causally; writes alarms.csv.")
]
LiveSource = Annotated[
    Path | None,
    typer.Argument(metavar="[FILE]", help="An HDF5 file being written. Default: raw stdin."),
]

add_sharded_stage(app, "hotspot", "extract", "Find and track bright events; writes tracks.csv.")


@app.command()
def review(
    config: ConfigFile,
    model: ModelFolder = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
    force: Force = False,
) -> None:
    """Label tracks in a browser; writes review.html."""
    run_stage("hotspot", "review", config, overrides, as_json, force=force, model=model)


add_sharded_stage(
    app, "hotspot", "train", "Train with or without labels; writes model/ and report.html."
)
add_sharded_stage(
    app, "hotspot", "sweep", "Compare a grid of models; writes sweep.csv and sweep.html."
)


@app.command()
def classify(
    config: ConfigFile,
    model: ModelFolder = None,
    online: Online = False,
    overrides: Overrides = None,
    as_json: AsJson = False,
    force: Force = False,
    shard: ShardText = None,
) -> None:
    """Label every track; writes events.csv and events.html."""
    options = {"force": force, "model": model, "online": online}
    run_stage("hotspot", "classify", config, overrides, as_json, shard, **options)


@app.command()
def sensitivity(
    config: ConfigFile,
    model: ModelFolder = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
    force: Force = False,
) -> None:
    """Implant hot spots to see what would alarm; writes sensitivity.html."""
    run_stage("hotspot", "sensitivity", config, overrides, as_json, force=force, model=model)


@app.command()
def watch(
    config: ConfigFile,
    source: LiveSource = None,
    model: ModelFolder = None,
    overrides: Overrides = None,
    _as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
    _force: Annotated[bool, typer.Option("--force", hidden=True)] = False,
) -> None:
    """Raise alarms on a live source; prints JSON lines."""
    source = None if source == Path("-") else source
    run_stage("hotspot", "watch", config, overrides, True, source=source, model=model)


@app.command()
def fetch(
    _config: Annotated[Path | None, typer.Argument(metavar="[CONFIG]", hidden=True)] = None,
    as_json: AsJson = False,
) -> None:
    """Download the network's weights, for nodes without a network."""
    from fusiontool.hotspot.stages.fetch import fetch

    with reporting_errors(as_json):
        result = fetch()
    print_result(result, as_json)


add_stage(app, "hotspot", "export", "Convert the labels to COCO; writes labels.coco.json.")
add_stage(app, "hotspot", "simulate", "Render labelled videos to try the other commands on.")
