"""The lock that keeps two runs from writing into one folder."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging import DEBUG, WARNING
from pathlib import Path
from typing import BinaryIO

from fusiontool.runtime.outputs import make_folder
from fusiontool.runtime.progress import log

LOCK_NAME = ".fusiontool.lock"


@contextmanager
def locked(folder: Path, shared: bool = False, quiet: bool = False) -> Iterator[bool]:
    """Wait for other runs, and yield whether this one is sure to be alone in the folder.

    Runs that hold a `shared` lock do not wait for each other. The system releases the lock of a
    run that is killed.
    """
    make_folder(folder)
    path, level = folder / LOCK_NAME, DEBUG if quiet else WARNING
    while True:
        with path.open("a+b") as file:
            try:
                if not _lock(file, shared, wait=False):
                    log.log(level, "Waiting for another run that uses %s.", folder)
                    _lock(file, shared, wait=True)
            except OSError:
                log.log(level, "%s has no locks, so only shards may use it at one time.", folder)
                break
            # The last run to leave removes the file, and a lock on a removed file holds nothing.
            if not _is_at(file, path):
                continue
            try:
                yield not shared
                return
            finally:
                if _lock(file, shared=False, wait=False) and _is_at(file, path):
                    path.unlink()
    path.unlink(missing_ok=True)
    yield False


def _lock(file: BinaryIO, shared: bool, wait: bool) -> bool:
    if sys.platform == "win32":
        raise OSError("Windows has no flock")
    import fcntl

    try:
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        fcntl.flock(file, kind | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


def _is_at(file: BinaryIO, path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    return False
