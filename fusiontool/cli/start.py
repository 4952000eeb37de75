"""The commands that need no config: `inspect`, `init` and `examples`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from fusiontool.cli.run import AsJson, Overrides, print_result, reporting_errors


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
    _run("inspect", path, kind, overrides, as_json)


def init(
    path: DataPath,
    target: Target = None,
    kind: Kind = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
    force: Replace = False,
) -> None:
    """Write a first config for a file or folder."""
    _run("init", path, kind, overrides, as_json, target=target, force=force)


def examples(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER")] = Path(),
    as_json: AsJson = False,
    force: Replace = False,
) -> None:
    """Write the example configs and job scripts."""
    from fusiontool.start.examples import examples

    with reporting_errors(as_json):
        result = examples(folder, force)
    print_result(result, as_json)


def _run(
    name: str,
    path: Path,
    kind: Holds | None,
    overrides: list[str] | None,
    as_json: bool,
    **options: Any,
) -> None:
    from fusiontool.start import stages

    with reporting_errors(as_json):
        call = getattr(stages, name)
        result = call(path, overrides=overrides or [], kind=kind and kind.value, **options)
    print_result(result, as_json)
