"""Write files, with errors that users understand."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fusiontool.runtime.errors import InputError, WriteError


def make_folder(folder: Path) -> None:
    try:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"output: cannot create {folder}: {error.strerror}.") from error
    if not os.access(folder, os.W_OK):
        raise InputError(f"output: the folder {folder} is not writable.")


def refuse_to_overwrite(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse an output that would replace an input, or a folder above one."""
    sources = [path.resolve() for path in inputs]
    taken = {place: source for source in sources for place in (source, *source.parents)}
    for output in outputs:
        if clash := taken.get(output.resolve()):
            raise InputError(f"The input {clash} would be overwritten. Move it, or set 'output'.")


def require_space(target: Path, size: int, remedy: str) -> None:
    """Refuse an output of `size` bytes that the disk cannot hold."""
    free = shutil.disk_usage(target.parent).free
    if size > free:
        raise InputError(
            f"{target} would take {size / 1e9:.3g} GB, but {free / 1e9:.3g} GB are free. {remedy}"
        )


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Turn a full disk inside the block into an error about `target`."""
    try:
        yield
    except OSError as error:
        # Libraries pass on the system's words, but not always its number or the file's name.
        if found := re.search(r"No space left|Disk quota exceeded|File too large", str(error)):
            raise WriteError(f"Cannot write {target}: {found[0].lower()}.") from error
        raise


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path for a file that replaces `target` if the block succeeds."""
    make_folder(target.parent)
    with writing(target), TemporaryDirectory(prefix=".draft-", dir=target.parent) as folder:
        yield (draft := Path(folder, target.name))
        draft.replace(target)


def write_json(target: Path, content: Any) -> None:
    target.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")
