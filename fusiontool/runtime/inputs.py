"""Find input files and recognise them again in a later run."""

import glob
import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from fusiontool.runtime.errors import InputError, listing

# Hashing a video would take as long as analysing it.
LARGEST_HASHED_FILE = 256 * 2**20


def find_files(
    patterns: Iterable[Path], suffixes: Collection[str], key: str, skip: Collection[Path] = ()
) -> list[Path]:
    """Expand files, folders and globs into a list of files without repeats.

    Folders yield their files with one of `suffixes`. Folders and globs pass over `skip`.
    `key` is the config key that errors name.
    """
    files: list[Path] = []
    for pattern in patterns:
        if pattern.is_file():
            files.append(pattern)
        elif found := [path for path in files_at(pattern, suffixes) if path not in skip]:
            files += found
        elif pattern.is_dir():
            raise InputError(f"{key}: the folder {pattern} holds no {listing(suffixes)} file.")
        else:
            raise InputError(f"{key}: no file found at {pattern}.")
    if not files:
        raise InputError(f"'{key}' is missing: it names the input files.")
    return list(dict.fromkeys(files))


def entries(folder: Path) -> list[Path]:
    """A folder's files and folders, but for hidden ones."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def matches(pattern: Path) -> list[Path]:
    # Brackets in the name of an existing folder are not a pattern.
    root = next(parent for parent in pattern.parents if parent.is_dir())
    found = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    return sorted(root / match for match in found if not Path(match).name.startswith("."))


def files_at(pattern: Path, suffixes: Collection[str]) -> list[Path]:
    if pattern.is_file():
        return [pattern]
    if pattern.is_dir():
        return [p for p in entries(pattern) if p.suffix.lower() in suffixes and p.is_file()]
    return [path for path in matches(pattern) if path.is_file()]


def fingerprint(path: Path) -> str:
    """Return a file's SHA-256, or its size and modification time if it is large.

    A folder is a series of files: those of the suffix that takes the most room.
    """
    try:
        if not path.is_dir():
            return _file_fingerprint(path, LARGEST_HASHED_FILE)
        by_suffix = defaultdict(list)
        for each in filter(Path.is_file, entries(path)):
            by_suffix[each.suffix.lower()].append(each)
        series = max(by_suffix.values(), key=lambda some: sum(f.stat().st_size for f in some))
        largest = LARGEST_HASHED_FILE // len(series)
        lines = [f"{each.name} {_file_fingerprint(each, largest)}" for each in series]
        return "folder:" + hashlib.sha256(os.fsencode("\n".join(lines))).hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _file_fingerprint(path: Path, largest_hashed: int) -> str:
    status = path.stat()
    if status.st_size > largest_hashed:
        return f"size:{status.st_size},modified:{status.st_mtime_ns}"
    # A file that has only just changed may change again within one tick of the clock.
    is_settled = time.time() - status.st_ctime > 2
    digest = _digest if is_settled else _digest.__wrapped__
    return digest(path, status.st_ino, status.st_size, status.st_ctime_ns)


@cache
def _digest(path: Path, *_identity: int) -> str:
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
