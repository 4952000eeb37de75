"""Write files and folders so that they appear whole or not at all."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from fusiontool.runtime.errors import InputError, WriteError

DRAFT_SUFFIX = ".fusiontool-draft"
FOLDERS_WITH_DRAFTS = (
    "tracks",
    ".verdicts",
    "sweep",
    "sweep/*/tracks",
    "sweep/.network-*",
    "clips",
    "maps",
    "simulated",
)

_HELD_BACK: ContextVar[list[tuple[Path, Path]] | None] = ContextVar("held back", default=None)


def prepare_outputs(outputs: Iterable[Path], inputs: Iterable[Path] = ()) -> None:
    """Create the outputs' folders before any work, and refuse to replace an input."""
    # An input is lost if it, or a folder above it, is replaced.
    sources = [path.resolve() for path in inputs]
    taken = {place: source for source in sources for place in (source, *source.parents)}
    for output in outputs:
        if clash := taken.get(output.resolve()):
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
    with ExitStack() as cleanup:
        try:
            scratch = Path(tempfile.mkdtemp(DRAFT_SUFFIX, f".{target.name}.", target.parent))
            cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
            yield scratch / "new"
        except OSError as error:
            # Libraries pass on the system's words, but not always its number or the file's name.
            if found := re.search(r"No space left|Disk quota exceeded|File too large", str(error)):
                raise WriteError(f"Cannot write {target}: {found[0].lower()}.") from error
            raise
        if (held := _HELD_BACK.get()) is None:
            _replace(scratch, target)
        else:
            held.append((scratch, target))
            cleanup.pop_all()


@contextmanager
def together(outdated: Iterable[Path] = ()) -> Iterator[None]:
    """Hold back the block's outputs until all are written. `outdated` files go just before."""
    held: list[tuple[Path, Path]] = []
    token = _HELD_BACK.set(held)
    try:
        yield
        for path in outdated:
            path.unlink(missing_ok=True)
        for scratch, target in held:
            _replace(scratch, target)
    finally:
        _HELD_BACK.reset(token)
        for scratch, _ in held:
            shutil.rmtree(scratch, ignore_errors=True)


def _replace(scratch: Path, target: Path) -> None:
    draft, old = scratch / "new", scratch / "old"
    try:
        if draft.is_dir() and target.is_dir():
            # A rename cannot replace a folder that has files in it.
            target.rename(old)
        draft.replace(target)
    finally:
        _restore(scratch, target)


def _restore(scratch: Path, target: Path) -> None:
    if (scratch / "old").exists() and not target.exists():
        (scratch / "old").rename(target)


def remove_drafts(folder: Path) -> None:
    """Clear up after killed runs, where no other run is at work."""
    for place in (folder, *(each for name in FOLDERS_WITH_DRAFTS for each in folder.glob(name))):
        for scratch in place.glob(f".*.????????{DRAFT_SUFFIX}"):
            _restore(scratch, place / scratch.name[1:].rsplit(".", 2)[0])
            shutil.rmtree(scratch, ignore_errors=True)


def write_text(target: Path, text: str) -> None:
    with atomic(target) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(target: Path, content: Any) -> None:
    write_text(target, json.dumps(content, indent=2, allow_nan=False) + "\n")
