"""A stage's hold on its output folder: the lock and the CPU budget."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import BinaryIO

from fusiontool.runtime.config import Experiment
from fusiontool.runtime.outputs import prepare_outputs, remove_drafts
from fusiontool.runtime.parallel import limited_threads
from fusiontool.runtime.progress import log
from fusiontool.runtime.result import Result

LOCK_NAME = ".fusiontool.lock"


def stage[**P](function: Callable[P, Result]) -> Callable[P, Result]:
    """Run a stage within its config's CPU budget, and alone in its folder unless it is a shard."""

    @wraps(function)
    def held(*arguments: P.args, **keywords: P.kwargs) -> Result:
        call = signature(function).bind(*arguments, **keywords)
        config: Experiment = call.arguments["config"]
        if is_shard := bool(call.arguments.get("shard")):
            # A shard is a job of the user's own array already.
            call.arguments["config"] = config.model_copy(update={"executor": "local"})
        with locked(config.output, shared=is_shard), limited_threads(config.jobs):
            return function(*call.args, **call.kwargs)

    return held


@contextmanager
def locked(folder: Path, shared: bool) -> Iterator[None]:
    """Wait for other runs. The system releases the lock of one that is killed."""
    prepare_outputs([path := folder / LOCK_NAME])
    while True:
        with path.open("a+b") as file:
            try:
                if not _lock(file, shared, wait=False):
                    log.info("Waiting for another run that uses %s.", folder)
                    _lock(file, shared, wait=True)
            except OSError:
                log.warning("%s has no locks, so only shards may use it at one time.", folder)
                break
            # The last run to leave removes the file, and a lock on a removed file holds nothing.
            if not _is_at(file, path):
                continue
            try:
                if not shared:
                    remove_drafts(folder)
                yield
                return
            finally:
                if _lock(file, shared=False, wait=False) and _is_at(file, path):
                    path.unlink()
    path.unlink(missing_ok=True)
    yield


def _lock(file: BinaryIO, shared: bool, wait: bool) -> bool:
    if sys.platform == "win32":
        raise OSError("Windows has no flock")
    import fcntl

    try:
        fcntl.flock(
            file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
        )
    except BlockingIOError:
        return False
    return True


def _is_at(file: BinaryIO, path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    return False
