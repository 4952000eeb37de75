"""Recognise inputs and outputs again in a later run."""

import hashlib
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from fusiontool.runtime.errors import InputError
from fusiontool.runtime.formats import is_store
from fusiontool.runtime.hdf5 import linked_files
from fusiontool.runtime.inputs import entries

# Hashing a video would take as long as analysing it.
LARGEST_HASHED_FILE = 256 * 2**20
# Ends the checksum of a file that is usable, but may have been edited before it was taken.
EDITED = " edited"


def short_name(*values: object) -> str:
    """Return a digest of any values, short enough for a file's name."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:20]


def fingerprint(path: Path, known: Container[str] = ()) -> str:
    """Return what an input is known by: its SHA-256, or its size and time if it is large.

    An HDF5 file includes the files that it takes data from. One whose plain fingerprint is
    `known` has none, which spares the search. A folder is its numbered files, and a store
    such as Zarr's all of them.
    """
    try:
        if path.is_dir() and is_store(path):
            return series_fingerprint(sorted(filter(Path.is_file, path.rglob("*"))), path)
        if path.is_dir():
            numbered = [f for f in entries(path) if re.search(r"\d", f.stem) and f.is_file()]
            counts = Counter(each.suffix.lower() for each in numbered)
            return series_fingerprint([f for f in numbered if counts[f.suffix.lower()] > 1])
        files, plain = [path], file_fingerprint(path)
        for each in () if plain in known else files:
            if linked := _remembered(linked_files, each):
                files += sorted(set(linked).difference(files))
        return plain if files == [path] else series_fingerprint(files)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error


def series_fingerprint(files: Sequence[Path], root: Path | None = None) -> str:
    largest = LARGEST_HASHED_FILE // max(len(files), 1)
    names = {each: each.relative_to(root or each.parent) for each in files}
    lines = [f"{names[each]} {each.exists() and file_fingerprint(each, largest)}" for each in files]
    return "folder:" + hashlib.sha256(os.fsencode("\n".join(lines))).hexdigest()


def file_fingerprint(path: Path, largest_hashed: int = LARGEST_HASHED_FILE) -> str:
    return _size_and_time(path, largest_hashed) or f"sha256:{_remembered(_hash, path, 'sha256')}"


def checksum(path: Path) -> str:
    """Return what an output is known by: a fast hash, and its size and time if it is large."""
    return f"xxh3:{_remembered(_hash, path, xxh3_128)} {_size_and_time(path)}".strip()


def has_checksum(path: Path, known: str) -> bool:
    """Whether a file is as it was. A large one is read only if its size or time has changed."""
    digest, _, size_and_time = known.partition(" ")
    with suppress(OSError):
        if size_and_time and size_and_time == _size_and_time(path):
            return True
        return bool(known) and checksum(path).split()[0] == digest
    return False


def _size_and_time(path: Path, largest_hashed: int = LARGEST_HASHED_FILE) -> str:
    status = path.stat()
    is_large = status.st_size > largest_hashed
    return f"size:{status.st_size},modified:{status.st_mtime_ns}" if is_large else ""


def _hash(path: Path, algorithm: Any) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def _remembered(read: Callable[..., Any], path: Path, *options: Any) -> Any:
    """Return `read(path, *options)`, reading a file only once while it stays the same."""
    status = path.stat() if path.exists() else None
    # A file that has only just changed may change again within one tick of the clock.
    if status is None or time.time() - status.st_ctime < 2:
        return read(path, *options)
    return _cached(read, (path, *options), status.st_ino, status.st_size, status.st_ctime_ns)


@cache
def _cached(read: Callable[..., Any], arguments: tuple[Any, ...], *_identity: int) -> Any:
    return read(*arguments)
