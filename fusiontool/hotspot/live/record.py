"""Keep a watch's events, and the frames around each alarm as videos.

One thread does all the writing, so that a slow or full disk costs only the record.
"""

import json
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from fusiontool import FORMAT_VERSION
from fusiontool.hotspot.guard.alarm import Moment
from fusiontool.hotspot.live.announcer import Announcer
from fusiontool.hotspot.live.sources import Source
from fusiontool.hotspot.video.stack import OFFSET_ATTRIBUTE
from fusiontool.runtime.errors import InputError, describe
from fusiontool.runtime.hdf5 import create_hdf5

# Of each camera's recent frames, and of all frames that wait for the disk.
MOST_BYTES_REMEMBERED, MOST_BYTES_UNWRITTEN = 2**28, 2**30


class Record:
    """Writes new files in `folder`. `origin` says which model and config were in use."""

    def __init__(
        self, folder: Path, seconds: float, origin: dict[str, Any], announce: Announcer
    ) -> None:
        self.folder, self.seconds, self.origin, self.announce = folder, seconds, origin, announce
        self.log_path = folder / f"events_{_now()}.jsonl"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._log = self.log_path.open("xb", buffering=0)
        except OSError as error:
            raise InputError(f"Cannot record in {folder}: {error.strerror}.") from error
        self._writer, self._lock, self._unwritten = ThreadPoolExecutor(1), Lock(), 0
        self.failures: dict[str, str] = {}
        self.note({"event": "record", "format_version": FORMAT_VERSION, **origin})

    def note(self, event: dict[str, Any]) -> None:
        line = f"{json.dumps(event)}\n".encode()
        self.write(self.log_path, lambda: self._log.write(line))

    def clips_of(self, source: Source) -> Clips:
        return Clips(self, source)

    def write(self, path: Path, action: Callable[[], object], size: int = 0) -> None:
        """Have the writing thread do `action`, which puts `size` bytes into the file at `path`."""

        def attempt() -> None:
            try:
                action()
            except (OSError, RuntimeError) as error:
                self._fail(path, describe(error))
            with self._lock:
                self._unwritten -= size

        with self._lock:
            has_room = not size or self._unwritten < MOST_BYTES_UNWRITTEN
            self._unwritten += size * has_room
        if has_room:
            self._writer.submit(attempt)
        else:
            self._fail(path, "The disk is too slow, so some frames are missing.")

    def flush(self) -> None:
        self._writer.submit(lambda: None).result()

    def close(self) -> None:
        self.flush()
        self._writer.shutdown()
        self._log.close()

    def _fail(self, path: Path, reason: str) -> None:
        if str(path) not in self.failures:
            self.failures[str(path)] = reason
            self.announce("record_failed", file=str(path), error=reason)


class Clips:
    """Cuts one source's clips. Alarms that follow each other closely share one."""

    def __init__(self, record: Record, source: Source) -> None:
        self._record, self._source = record, source
        self._recent: deque[tuple[np.ndarray, Moment]] = deque()
        self._alarm_frames: deque[int] = deque()
        self._clip: _Clip | None = None
        self._until = -np.inf

    def keep_around(self, frame: int) -> None:
        """Any thread may call this, before that frame is added."""
        self._alarm_frames.append(frame)

    def add(self, pixels: np.ndarray, moment: Moment, offset: tuple[int, int]) -> None:
        recent, record = self._recent, self._record
        # A limit's alarm may be for a frame that has yet to come here.
        for frame in [frame for frame in self._alarm_frames.copy() if frame <= moment.frame]:
            self._alarm_frames.remove(frame)
            self._until = moment.seconds + record.seconds
        recent.append((pixels, moment))
        most = max(MOST_BYTES_REMEMBERED // pixels.nbytes, 1)
        while len(recent) > most or moment.seconds - recent[0][1].seconds > 1.001 * record.seconds:
            recent.popleft()
        if moment.seconds > self._until + record.seconds / 1000:
            self.close()
            return
        self._clip = self._clip or _Clip(record, self._source, recent[0][1].frame, offset)
        while recent:
            self._clip.add(*recent.popleft())

    def close(self) -> None:
        if self._clip:
            self._clip.close()
        self._clip = None


class _Clip:
    """A video file that can be read as far as it got, even if the process is killed."""

    def __init__(self, record: Record, source: Source, first: int, offset: tuple[int, int]) -> None:
        self._record, self._opened, self._offset = record, ExitStack(), offset
        self._path = record.folder / f"{source.name}_{_now()}.h5"
        self._which = {"camera": source.camera, "source": str(source.path), "first_frame": first}
        self._file: Any = None

    def add(self, pixels: np.ndarray, moment: Moment) -> None:
        self._record.write(self._path, lambda: self._append(pixels, moment.time), pixels.nbytes)

    def close(self) -> None:
        def close() -> None:
            self._opened.close()
            if self._file is not None:
                self._record.announce("recorded", file=str(self._path), **self._which)

        self._record.write(self._path, close)

    def _append(self, pixels: np.ndarray, time: float) -> None:
        if self._file is None:
            self._create(pixels, has_clock=not np.isnan(time))
        for dataset, value in zip(self._file.values(), (pixels, time), strict=False):
            dataset.resize(len(dataset) + 1, axis=0)
            dataset[-1] = value
        self._file.flush()

    def _create(self, pixels: np.ndarray, has_clock: bool) -> None:
        self._path.touch(exist_ok=False)
        file, size = self._opened.enter_context(create_hdf5(self._path)), pixels.shape
        frames = file.create_dataset(
            "frames", (0, *size), pixels.dtype, maxshape=(None, *size), chunks=(1, *size)
        )
        frames.attrs[OFFSET_ATTRIBUTE] = self._offset
        if has_clock:
            file.create_dataset("time", (0,), float, maxshape=(None,)).attrs["units"] = "s"
        file.attrs.update(self._which, origin=json.dumps(self._record.origin))
        self._file = file


def _now() -> str:
    return datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%f")[:-3] + "Z"
