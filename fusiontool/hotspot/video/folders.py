"""Notice the HDF5 files that begin in a folder."""

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fusiontool.hotspot.video.growing import OPENING_SECONDS
from fusiontool.hotspot.video.read import HDF5_SUFFIXES
from fusiontool.runtime.hdf5 import is_open_for_writing

LEAST_PAUSE_SECONDS = 0.05
# The share of the time that looking through a large folder may take.
MOST_LOOKING = 0.05


class _State(NamedTuple):
    path: Path
    size: int
    modified: int
    is_streaming: bool
    is_closed: bool


class Arrivals:
    """Looks through a `folder` and all below it, but for hidden names and the folders to `skip`.

    `pause` is the time to wait before looking again.
    """

    def __init__(self, folder: Path, skip: Collection[Path | None]) -> None:
        self._folder, self._skip, self.pause = folder, skip, LEAST_PAUSE_SECONDS
        self._known: dict[tuple[int, int], _State] = {}

    def new(self) -> list[Path]:
        """The files that have appeared or were begun anew. Renaming or growing is neither."""
        started, known, new = time.perf_counter(), {}, []
        for path in self._paths():
            with suppress(FileNotFoundError):
                status = path.stat()
                if (identity := (status.st_dev, status.st_ino)) in known:
                    continue
                before, now = self._known.get(identity), (status.st_size, status.st_mtime_ns)
                if before and before[1:3] == now:
                    known[identity] = before._replace(path=path)
                    continue
                is_streaming = is_open_for_writing(path, swmr=True)
                is_closed = status.st_size > 0 and not is_open_for_writing(path)
                known[identity] = state = _State(path, *now, is_streaming, is_closed)
                if not before or _is_anew(before, state):
                    new.append(path)
        self._known = known
        self.pause = max(LEAST_PAUSE_SECONDS, (time.perf_counter() - started) / MOST_LOOKING)
        return new

    def _paths(self) -> Iterator[Path]:
        for parent, folders, names in self._folder.walk():
            shown = (name for name in sorted(folders) if not name.startswith("."))
            folders[:] = [name for name in shown if (parent / name).resolve() not in self._skip]
            for name in sorted(names):
                if name.lower().endswith(HDF5_SUFFIXES) and not name.startswith("."):
                    yield parent / name


def identity_of(path: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        return (status := path.stat()).st_dev, status.st_ino
    return None


def _is_anew(before: _State, now: _State) -> bool:
    """Whether a changed file holds another video. A new file may get a deleted one's identity."""
    if now.size < before.size:
        return True
    # A file that was only just created is still awaited by the source that it gave.
    was_idle = before.is_closed or now.modified - before.modified > 1e9 * OPENING_SECONDS
    return not before.is_streaming and ((now.is_streaming and was_idle) or now.path != before.path)
