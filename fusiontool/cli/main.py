"""The `fusiontool` command."""

import gc
import os
import sys
from typing import Annotated

import typer

from fusiontool import __version__
from fusiontool.cli import groups, start

app = typer.Typer(
    help="Synthetic tokamak discharges and hot-spot detection in reactor video.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(start.inspect)
app.command()(start.init)
app.command()(start.examples)
app.add_typer(groups.augment.app)
app.add_typer(groups.hotspot.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fusiontool {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    # Libraries make a million objects that live to the end. Searching those for garbage, again and
    # again and at exit, would take a quarter of a short command's time.
    gc.set_threshold(100_000)
    # POT would import every array library that is installed, and we only give it NumPy's arrays.
    for library in ("PYTORCH", "JAX", "CUPY", "TENSORFLOW"):
        os.environ.setdefault(f"POT_BACKEND_DISABLE_{library}", "1")
    # torchvision would import this compiler. We compile nothing, and once frozen it reports leaks.
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    try:
        app(prog_name="fusiontool")
    finally:
        gc.freeze()
