"""Write files and folders so that they appear whole or not at all."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fusiontool.runtime.errors import InputError


def prepare_outputs(outputs: Iterable[Path], inputs: Iterable[Path] = ()) -> None:
    """Create the outputs' folders before any work, and refuse to replace an input."""
    sources = [path.resolve() for path in inputs]
    for output in outputs:
        target = output.resolve()
        if clash := next((path for path in sources if path.is_relative_to(target)), None):
            raise InputError(f"The input {clash} would be overwritten. Move it, or set 'output'.")
        try:
            output.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"output: cannot create {output.parent}: {error.strerror}.") from error
        if not os.access(output.parent, os.W_OK):
            raise InputError(f"output: the folder {output.parent} is not writable.")


def require_space(target: Path, size: int, remedy: str) -> None:
    """Refuse an output of `size` bytes that the disk cannot hold."""
    free = shutil.disk_usage(target.parent).free
    if size > free:
        raise InputError(
            f"{target} would take {size / 1e9:.3g} GB, but {free / 1e9:.3g} GB are free. {remedy}"
        )


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path for a file or folder that replaces `target` if the block succeeds."""
    scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.", dir=target.parent))
    try:
        draft = scratch / "new"
        yield draft
        if draft.is_dir() and target.is_dir():
            # A rename cannot replace a folder that has files in it.
            target.rename(scratch / "old")
        draft.replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(target: Path, text: str) -> None:
    with atomic(target) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(target: Path, content: Any) -> None:
    write_text(target, json.dumps(content, indent=2, allow_nan=False) + "\n")
