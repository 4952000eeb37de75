"""The commands that need no config: `inspect`, `init` and `examples`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fusiontool.cli.run import AsJson, Overrides, show


class Holds(StrEnum):
    SHOTS = "shots"
    VIDEO = "video"


DataPath = Annotated[
    Path, typer.Argument(metavar="PATH", help="A file, a folder or a quoted glob.")
]
Kind = Annotated[Holds | None, typer.Option(help="What PATH holds. Default: told by its content.")]
Target = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Default: PATH's name with .yaml, here."),
]
Replace = Annotated[bool, typer.Option("--force", help="Replace files that exist.")]


def inspect(
    path: DataPath, kind: Kind = None, overrides: Overrides = None, as_json: AsJson = False
) -> None:
    """Say which shots or videos a file or folder holds."""
    show("start.stages:inspect", as_json, path, overrides or [], kind and kind.value)


def init(
    path: DataPath,
    target: Target = None,
    kind: Kind = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
    force: Replace = False,
) -> None:
    """Write a first config for a file or folder."""
    show("start.stages:init", as_json, path, target, overrides or [], kind and kind.value, force)


def examples(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER")] = Path(),
    as_json: AsJson = False,
    force: Replace = False,
) -> None:
    """Write the example configs and job scripts."""
    show("start.examples:examples", as_json, folder, force)
