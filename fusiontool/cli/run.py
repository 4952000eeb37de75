"""What all commands share: their options, the call to a stage and the one error path."""

import json
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import Parameter, Signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

import typer

from fusiontool.cli.summary import as_text
from fusiontool.runtime.errors import FusiontoolError
from fusiontool.runtime.result import Result
from fusiontool.runtime.shards import Shard

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="The experiment's YAML file.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key, such as sample.count=50."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]
ModelFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A trained model. Default: the config's own.")
]
_Force = Annotated[bool, typer.Option("--force", help="Redo work whose output is current.")]
_Online = Annotated[
    bool, typer.Option("--online", help="Also replay the videos causally; writes alarms.csv.")
]
_Shard = Annotated[
    str | None, typer.Option(metavar="I/N", help="Do one share of the work. A plain run gathers.")
]
# Each parameter's type and default.
PARAMETERS: dict[str, tuple[Any, Any]] = {
    "config": (ConfigFile, Parameter.empty),
    "overrides": (Overrides, None),
    "as_json": (AsJson, False),
    "force": (_Force, False),
    "model": (ModelFolder, None),
    "online": (_Online, False),
    "shard": (_Shard, None),
}


class Group:
    """A pipeline's commands. Each calls the function of its name in `fusiontool.GROUP.stages`."""

    def __init__(self, name: str, description: str) -> None:
        self.name, self.app = name, typer.Typer(name=name, help=description, no_args_is_help=True)

    def add(self, name: str, description: str, *options: str) -> None:
        """Add a command with the usual options, and these further `PARAMETERS`."""

        def command(**given: Any) -> None:
            self.call(name, **given)

        parameters = [
            Parameter(key, Parameter.KEYWORD_ONLY, annotation=kind, default=default)
            for key, (kind, default) in PARAMETERS.items()
            if key in ("config", "overrides", "as_json", "force", *options)
        ]
        command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        self.app.command(name, help=description)(command)

    def call(
        self, name: str, config: Path, overrides: list[str] | None, as_json: bool, **options: Any
    ) -> None:
        """Load the config before the stage, so that its errors need neither numba nor torch."""
        from fusiontool.runtime.config import load_config
        from fusiontool.runtime.parallel import limited_threads

        with _reporting_errors(as_json):
            schema = resolve_name(f"fusiontool.{self.name}.config:{self.name.title()}Config")
            loaded = load_config(schema, config, overrides or [])
            if options.get("shard") is not None:
                options["shard"] = Shard.parse(options["shard"])
        # Libraries start their threads when they are loaded.
        with limited_threads(loaded.jobs):
            show(f"{self.name}.stages.{name}:{name}", as_json, loaded, **options)


def show(function: str, as_json: bool, *arguments: Any, **options: Any) -> None:
    """Import the package's `module:function`, call it, and print its result or its error."""
    with _reporting_errors(as_json):
        result: Result = resolve_name(f"fusiontool.{function}")(*arguments, **options)
    outputs = [str(path) for path in result.outputs]
    if as_json:
        status = {"outputs": outputs, "skipped": result.skipped, "failures": result.failures}
        print(json.dumps({**result.summary, **status}, allow_nan=False))
    else:
        verb = "Already current (--force redoes it)" if result.skipped else "Wrote"
        print("\n".join([*as_text(result.summary), *(f"{verb}: {path}" for path in outputs)]))
    if result.failures:
        raise typer.Exit(1)


@contextmanager
def _reporting_errors(as_json: bool) -> Iterator[None]:
    """Log to stderr, and turn each expected failure into a sentence and an exit code."""
    log, handler = logging.getLogger("fusiontool"), _Stderr()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    # A scheduler's SIGTERM must unwind like Ctrl-C, so that drafts are removed.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except (FusiontoolError, OSError, MemoryError) as error:
        message = str(error) or "Out of memory."
        log.error("Error: %s", message)
        if as_json:
            print(json.dumps({"error": message}))
        raise typer.Exit(getattr(error, "exit_code", 1)) from error
    finally:
        signal.signal(signal.SIGTERM, previous)
        log.removeHandler(handler)


class _Stderr(logging.Handler):
    """Looks up `sys.stderr` for each line, because a progress bar replaces it while it runs."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)
