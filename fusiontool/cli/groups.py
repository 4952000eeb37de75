"""The commands under `fusiontool augment` and `fusiontool hotspot`."""

from pathlib import Path
from typing import Annotated

import typer

from fusiontool.cli.run import AsJson, ConfigFile, Group, ModelFolder, Overrides, show

augment = Group("augment", "Turn a few discharges into many synthetic ones.")
augment.add("fit", "Fit a model to each class of shots; writes model.h5.", "shard")
augment.add("sample", "Draw synthetic shots from the model; writes samples.h5.", "shard")
augment.add("evaluate", "Compare the samples with real shots; writes report.html.", "shard")
augment.add("benefit", "Test if samples improve a predictor; writes benefit.html.", "shard")
augment.add("simulate", "Make simulated shots to try the other commands on.")

hotspot = Group("hotspot", "Find, track and classify bright events in video.")
hotspot.add("extract", "Find and track bright events; writes tracks.csv.", "shard")
hotspot.add("review", "Label tracks in a browser; writes review.html.", "model")
hotspot.add("train", "Train with or without labels; writes model/ and report.html.", "shard")
hotspot.add("sweep", "Compare a grid of models; writes sweep.csv and sweep.html.", "shard")
hotspot.add("classify", "Label every track; writes events.csv.", "model", "online", "shard")
hotspot.add("sensitivity", "Test alarms on implanted spots; writes sensitivity.html.", "model")
hotspot.add("export", "Convert the labels to COCO; writes labels.coco.json.")
hotspot.add("simulate", "Render labelled videos to try the other commands on.")

LiveSources = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[[CAMERA=]SOURCE]...",
        help="HDF5 files being written, folders of them, or pipes of raw frames. Default: stdin.",
    ),
]
_Replay = Annotated[bool, typer.Option("--replay", help="Also take files that are finished.")]
_Record = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Keep the events, and video around each alarm.")
]


@hotspot.app.command()
def watch(
    config: ConfigFile,
    source: LiveSources = None,
    model: ModelFolder = None,
    replay: _Replay = False,
    record: _Record = None,
    overrides: Overrides = None,
    _as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
    _force: Annotated[bool, typer.Option("--force", hidden=True)] = False,
) -> None:
    """Raise alarms on live cameras; prints JSON lines."""
    options = {"source": source, "model": model, "replay": replay, "record": record}
    hotspot.call("watch", config, overrides, as_json=True, **options)


@hotspot.app.command()
def fetch(
    _config: Annotated[Path | None, typer.Argument(metavar="[CONFIG]", hidden=True)] = None,
    as_json: AsJson = False,
) -> None:
    """Download the network's weights, for nodes without a network."""
    show("hotspot.stages.fetch:fetch", as_json)
