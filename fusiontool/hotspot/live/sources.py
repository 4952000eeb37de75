"""Turn what the user names into live sources: files, pipes, and new files in a folder."""

import io
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from threading import Event
from typing import NamedTuple

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.guard.regions import regions_of
from fusiontool.hotspot.learning.split import name_part
from fusiontool.hotspot.video.folders import Arrivals, identity_of
from fusiontool.hotspot.video.growing import growing_frames
from fusiontool.hotspot.video.piped import Arrival, raw_frames
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.hdf5 import is_open_for_writing
from fusiontool.runtime.progress import log

STDIN = Path("-")
# By this many seconds a file server's clock may be behind.
CLOCK_SLACK = 2.0


class Source(NamedTuple):
    """One camera's `frames`, which come until the source ends or the event is set.

    Its `name` is what a stored video's would be, and holds the camera's. A file that exists
    has an `identity`, which stays when it is renamed.
    """

    camera: str
    name: str
    path: Path
    frames: Callable[[Event], Iterator[Arrival]]
    is_pipe: bool = False
    identity: tuple[int, int] | None = None


class Folder(NamedTuple):
    """A folder whose `new_sources` come until the event is set."""

    path: Path
    new_sources: Callable[[Event], Iterator[Source]]


class Sources:
    """Finds sources. Unless it may `replay`, it takes nothing that was finished before now."""

    def __init__(self, config: HotspotConfig, replay: bool, record: Path | None) -> None:
        self._config, self._replay, self._started = config, replay, time.time()
        self._record = record and record.resolve()
        self._skip = {self._record, config.output.resolve() / "tracks"}

    def named(self, words: Sequence[Path | str]) -> tuple[list[Source], list[Folder]]:
        """Each word is a path or `-` for stdin, perhaps after a camera's name and `=`."""
        sources, folders = [], []
        for word in words:
            found = None if Path(word).exists() else re.fullmatch(r"([\w.-]+)=(.+)", str(word))
            camera, path = (found[1], Path(found[2])) if found else (None, Path(word))
            if path == STDIN or path.is_fifo() or path.is_char_device():
                sources.append(self._pipe(path, camera))
            elif path.resolve() == self._record:
                raise InputError(f"{path} cannot be both watched and recorded in.")
            elif path.is_dir():
                folders.append(self._folder(path, camera))
            elif not path.parent.is_dir():
                raise InputError(f"Cannot wait for {path}: there is no folder {path.parent}.")
            elif path.exists() and not self._replay and not is_open_for_writing(path):
                raise _finished(path)
            else:
                sources.append(self._file(path, camera, path.exists()))
        paths = [source.path for source in sources] + [folder.path for folder in folders]
        for path, count in Counter(map(Path.resolve, paths)).items():
            if count > 1:
                raise InputError(f"The source {path.name} is named twice.")
        for camera, count in Counter(source.camera for source in sources).items():
            if count > 1:
                raise InputError(f"Two sources have the camera '{camera}'. Name each: NAME=PATH.")
        return sources, folders

    def _names(self, stem: str, camera: str | None) -> tuple[str, str]:
        if camera and camera != stem:
            return camera, f"{stem}_{camera}"
        return camera or name_part(stem, "camera", self._config.train.names) or stem, stem

    def _pipe(self, path: Path, camera: str | None) -> Source:
        config, name = self._config, "stdin" if path == STDIN else path.stem
        if not (config.watch.width and config.watch.height):
            raise InputError(
                f"Raw frames from {name} need watch.width and watch.height. To follow an HDF5 "
                "file, name it after the config."
            )

        def frames(_stop: Event) -> Iterator[Arrival]:
            # Opening a named pipe waits for its writer.
            is_stdin = path == STDIN
            with io.FileIO(sys.stdin.fileno() if is_stdin else path, closefd=not is_stdin) as pipe:
                yield from raw_frames(pipe, name, config)

        return Source(*self._names(name, camera), path, frames, is_pipe=True)

    def _file(self, path: Path, camera: str | None, was_there: bool) -> Source:
        def frames(stop: Event) -> Iterator[Arrival]:
            must_grow = was_there and not self._replay
            for index, arrival in enumerate(growing_frames(path, self._config, stop, must_grow)):
                if not index and not self._replay and self._is_old(path):
                    raise _finished(path)
                yield arrival

        return Source(*self._names(path.stem, camera), path, frames, identity=identity_of(path))

    def _is_old(self, path: Path) -> bool:
        """Whether a file that was moved here had been finished before."""
        was_written_before = path.stat().st_mtime < self._started - CLOCK_SLACK
        return was_written_before and not is_open_for_writing(path)

    def _folder(self, folder: Path, camera: str | None) -> Folder:
        files = Arrivals(folder, self._skip)
        there = files.new()
        wanted = [path for path in there if self._replay or is_open_for_writing(path)]
        if len(there) > len(wanted):
            log.info("%s: leaving out %d finished files.", folder, len(there) - len(wanted))

        def source(path: Path, was_there: bool) -> Source:
            # A camera may be named only by the folder that it writes to.
            parts = folder.resolve().name, *path.relative_to(folder).with_suffix("").parts
            named = (name_part(part, "camera", self._config.train.names) for part in parts[::-1])
            own = camera or next(filter(None, named), "/".join(parts))
            name = "_".join([*parts[::-1], *([camera] if camera else [])])
            if self._config.regions and not regions_of(self._config, name):
                log.warning("No region's camera is in the name %s, so it has no limits.", name)
            return self._file(path, camera, was_there)._replace(camera=own, name=name)

        def new_sources(stop: Event) -> Iterator[Source]:
            yield from (source(path, was_there=True) for path in wanted)
            while not stop.wait(files.pause):
                yield from (source(path, was_there=False) for path in files.new())

        return Folder(folder, new_sources)


def _finished(path: Path) -> InputError:
    return InputError(
        f"{path} was finished before `watch` started, so it is not live. Name the next file or its "
        "folder, or give --replay."
    )
