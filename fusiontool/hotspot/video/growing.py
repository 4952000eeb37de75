"""Frames from an HDF5 file while it is being written."""

import os
import sys
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from statistics import median_low
from threading import Event
from typing import BinaryIO

import h5py
import numpy as np

from fusiontool.hotspot.config import HotspotConfig, VideoConfig
from fusiontool.hotspot.video.clocks import Candidates, Clock, clock_candidates, find_clock
from fusiontool.hotspot.video.piped import Arrival, nominal_time
from fusiontool.hotspot.video.scale import STEPS_REMEMBERED
from fusiontool.hotspot.video.stack import Stack, find_frames
from fusiontool.runtime.errors import FusiontoolError, InputError
from fusiontool.runtime.hdf5 import WRITER_MARK, reading, require_sources, writer_marks
from fusiontool.runtime.progress import log

POLL_SECONDS = 0.001
# A writer that dies leaves its file open. One may open it long before the discharge, though.
PATIENCE_SECONDS, PATIENCE_SECONDS_IF_EMPTY = 10.0, 600.0
# How long a new file may take to become readable, once it has stopped growing.
OPENING_SECONDS = 5.0
# A clock that has not advanced by this frame is unused.
CLOCK_SHOWS_BY = 64
# This many steps are enough to tell whether a clock can be in seconds.
UNIT_SHOWS_BY = 5
NEEDS_SWMR = "Its writer must open it with libver='latest' and set swmr_mode"


def growing_frames(
    path: Path, config: HotspotConfig, stop: Event, must_grow: bool = False
) -> Iterator[Arrival]:
    """Wait for the file, and follow it until its writer closes it or `stop` is set.

    If it `must_grow`, the frames that it has are held back until its writer shows that it lives.
    """
    with reading(path):
        if (file := _open_when_ready(path, stop)) is None:
            return
        with file, path.open("rb", buffering=0) as raw:
            writer = _Writer(raw)
            stack, clocks = _find_stack(path, file, config.video, writer.is_active())
            stamps, done = _Stamps(path, clocks, config), 0
            length, grew = stack.length, time.perf_counter()
            while not stop.is_set():
                # Asked first, so that the frames written just before closing are not lost.
                is_active = writer.is_active()
                stack.dataset.refresh()
                arrived = time.perf_counter()
                if stack.length > length or not is_active:
                    length, grew, must_grow = stack.length, arrived, False
                if not config.watch.give_up:
                    _check_patience(path, arrived - grew, length, must_grow)
                for seconds in stamps.of(range(done, 0 if must_grow else length), is_active):
                    yield Arrival(stack.frame(done), seconds, arrived, stack.offset)
                    done += 1
                if not is_active:
                    # This raises if a writer without SWMR has been at work meanwhile.
                    writer.is_active()
                    return
                stop.wait(POLL_SECONDS)


def _check_patience(path: Path, silence: float, frames: int, is_unread: bool) -> None:
    if silence > (patience := PATIENCE_SECONDS if frames else PATIENCE_SECONDS_IF_EMPTY):
        remedy = " To go through its frames, give --replay." if is_unread and frames else ""
        raise FusiontoolError(
            f"{path} has not grown for {patience:g} s, so its writer is taken for dead.{remedy}"
        )


def _open_when_ready(path: Path, stop: Event) -> h5py.File | None:
    deadline, size = 0.0, -1
    while not stop.is_set():
        if path.exists():
            if size != (size := path.stat().st_size):
                deadline = time.monotonic() + OPENING_SECONDS
            try:
                return h5py.File(path, "r", swmr=True, locking=False)
            except OSError as error:
                if time.monotonic() > deadline:
                    raise OSError(f"{error}. {NEEDS_SWMR}") from error
        stop.wait(POLL_SECONDS)
    return None


class _Writer:
    """Tells whether another process still has the file open for writing."""

    def __init__(self, raw: BinaryIO) -> None:
        self._raw, self._modified = raw, os.fstat(raw.fileno()).st_mtime_ns

    def is_active(self) -> bool:
        """Whether the file is still being written."""
        if (marks := writer_marks(self._raw)) is not None:
            return bool(marks & WRITER_MARK)
        # A writer without SWMR cannot be followed. Raise, or the video would seem to end early.
        if self._holds_lock() or os.fstat(self._raw.fileno()).st_mtime_ns != self._modified:
            raise InputError(f"{self._raw.name} is being written without SWMR. {NEEDS_SWMR}.")
        return False

    def _holds_lock(self) -> bool:
        if sys.platform == "win32":
            return False
        import fcntl

        try:
            fcntl.flock(self._raw, fcntl.LOCK_SH | fcntl.LOCK_NB)
            fcntl.flock(self._raw, fcntl.LOCK_UN)
        except OSError as error:
            # Any other error is from a file system that has no locks.
            return isinstance(error, BlockingIOError)
        return False


def _find_stack(
    path: Path, file: h5py.File, config: VideoConfig, is_growing: bool
) -> tuple[Stack, Candidates]:
    dataset, home = find_frames(path, file, config.dataset)
    clocks = clock_candidates(dataset, home, config)
    if not is_growing:
        require_sources(dataset)
    stack = Stack.of(path, dataset, None if is_growing else find_clock(clocks), config)
    if is_growing and dataset.maxshape[-1 if stack.time_last else 0] == stack.length:
        raise InputError(
            f"{path}: {dataset.name} has a fixed length, so its written frames cannot be told from "
            "the rest. The writer must resize it as frames come."
        )
    return stack, clocks


class _Stamps:
    """Reads the frames' times. A missing one is guessed once the next frame has arrived."""

    def __init__(self, path: Path, candidates: Candidates, config: HotspotConfig) -> None:
        self._path, self._config, self._candidates = path, config, candidates
        self._clock: Clock | None = None
        self._frame, self._latest, self._has_warned = 0, 0.0, False
        self._steps: deque[float] = deque(maxlen=STEPS_REMEMBERED)

    def of(self, frames: range, last_may_wait: bool) -> Iterator[float]:
        """Yield the times of `frames`. If `last_may_wait`, stop at a last frame that lacks one."""
        for dataset, _ in self._candidates if frames else []:
            dataset.refresh()
        for frame in frames:
            is_sought = bool(self._candidates) and self._clock is None and frame < CLOCK_SHOWS_BY
            self._clock = find_clock(self._candidates) if is_sought else self._clock
            found = self._clock.seconds(frame, frame + 1) if self._clock else np.empty(0)
            if len(found) and (found[0] > self._latest or frame == 0):
                if frame:
                    self._steps.append((found[0] - self._latest) / (frame - self._frame))
                if self._clock and len(self._steps) == UNIT_SHOWS_BY:
                    self._clock.check_steps(self._steps)
                self._frame, self._latest = frame, float(found[0])
                yield self._latest
            elif last_may_wait and frame == frames[-1] and (self._clock or is_sought):
                return
            else:
                yield self._guess(frame) if self._clock else nominal_time(frame, self._config)

    def _guess(self, frame: int) -> float:
        if not self._has_warned:
            log.warning(
                "%s: frame %d has no valid time stamp, so its time is guessed.", self._path, frame
            )
        self._has_warned = True
        return self._latest + median_low(self._steps or [0.0]) * (frame - self._frame)
