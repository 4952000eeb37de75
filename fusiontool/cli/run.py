"""What all commands share: their options, the call to a stage and the one error path."""

import json
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fusiontool.cli.summary import as_text
from fusiontool.runtime.errors import FusiontoolError
from fusiontool.runtime.shards import Shard

if TYPE_CHECKING:
    from fusiontool.runtime.config import Experiment
    from fusiontool.runtime.result import Result

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="The experiment's YAML file.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key, such as sample.count=50."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]
ShardText = Annotated[
    str | None,
    typer.Option("--shard", metavar="I/N", help="Do one share of the work. A plain run gathers."),
]
Force = Annotated[bool, typer.Option("--force", help="Redo work whose output is current.")]


def add_stage(app: typer.Typer, group: str, name: str, description: str) -> None:
    """Add a command that has only the shared options."""

    @app.command(name, help=description)
    def command(
        config: ConfigFile,
        overrides: Overrides = None,
        as_json: AsJson = False,
        force: Force = False,
    ) -> None:
        run_stage(group, name, config, overrides, as_json, force=force)


def add_sharded_stage(app: typer.Typer, group: str, name: str, description: str) -> None:
    @app.command(name, help=description)
    def command(
        config: ConfigFile,
        overrides: Overrides = None,
        as_json: AsJson = False,
        force: Force = False,
        shard: ShardText = None,
    ) -> None:
        run_stage(group, name, config, overrides, as_json, shard, force=force)


def run_stage(
    group: str,
    name: str,
    path: Path,
    overrides: list[str] | None,
    as_json: bool,
    shard: str | None = None,
    **options: Any,
) -> None:
    """Call the function `name` of `fusiontool.GROUP.stages.NAME` and print its result.

    The stage is imported last, so that help and config errors need neither numba nor torch.
    """
    with reporting_errors(as_json):
        config = _load(group, path, overrides or [])
        options |= {} if shard is None else {"shard": Shard.parse(shard)}
        from fusiontool.runtime.parallel import limited_threads

        # Libraries start their threads when they are loaded.
        with limited_threads(config.jobs):
            stage = getattr(import_module(f"fusiontool.{group}.stages.{name}"), name)
            result: Result = stage(config, **options)
    print_result(result, as_json)


def _load(group: str, path: Path, overrides: list[str]) -> Experiment:
    from fusiontool.runtime.config import load_config

    schema = getattr(import_module(f"fusiontool.{group}.config"), f"{group.title()}Config")
    return load_config(schema, path, overrides)


def print_result(result: Result, as_json: bool) -> None:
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
def reporting_errors(as_json: bool) -> Iterator[None]:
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
