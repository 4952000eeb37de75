"""Frames as they arrive: from an HDF5 file that is being written, or raw from a pipe."""

import io
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from threading import Event
from typing import NamedTuple

import h5py
import numpy as np

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.video.blocks import read_frame
from fusiontool.hotspot.video.read import (
    Video,
    check_frame_shape,
    clock_candidates,
    find_clock,
    find_frames,
    is_time_last,
)
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.hdf5 import reading

POLL_SECONDS = 0.001
PIPE_BYTES = 2**20
# A clock that has not advanced by this frame is unused.
CLOCK_SHOWS_BY = 4
# How long a new file may take to become readable.
OPENING_SECONDS = 5.0
# In version 3 of the HDF5 superblock, the byte whose lowest bit says that a writer has it open.
FLAGS_OFFSET = 11


class Arrival(NamedTuple):
    """`time` is the video's, in seconds or NaN. `arrived` is by `time.perf_counter`."""

    pixels: np.ndarray
    time: float
    arrived: float


def _nominal_time(frame: int, config: HotspotConfig) -> float:
    return frame / config.frame_rate if config.frame_rate else float("nan")


def raw_frames(stream: io.RawIOBase, config: HotspotConfig) -> Iterator[Arrival]:
    settings = config.watch
    assert settings.height
    assert settings.width
    if sys.platform == "linux":
        import fcntl

        # A larger pipe takes a frame in 3 reads instead of 40. Stdin may be no pipe, though.
        with suppress(OSError):
            fcntl.fcntl(stream.fileno(), fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    for frame in count():
        pixels = np.empty((settings.height, settings.width), np.dtype(settings.pixel_type))
        unfilled = pixels.data.cast("B")
        while unfilled and (size := stream.readinto(unfilled)):
            unfilled = unfilled[size:]
        if len(unfilled) == pixels.nbytes:
            return
        if unfilled:
            raise InputError(
                f"stdin ended {len(unfilled)} bytes before the end of frame {frame}. Check "
                "watch.width, watch.height and watch.pixel_type."
            )
        yield Arrival(pixels, _nominal_time(frame, config), time.perf_counter())


def growing_frames(path: Path, config: HotspotConfig, stop: Event) -> Iterator[Arrival]:
    """Wait for the file, and follow it until its writer closes it or `stop` is set."""
    with ExitStack() as stack, reading(path):
        if (file := _open_when_ready(path, stop)) is None:
            return
        dataset = find_frames(path, stack.enter_context(file), config.video.dataset)
        flags = stack.enter_context(path.open("rb", buffering=0))

        def is_being_written() -> bool:
            flags.seek(file.userblock_size + FLAGS_OFFSET)
            return file.id.get_create_plist().get_version()[0] >= 3 and bool(flags.read(1)[0] & 1)

        yield from _follow(
            _as_video(path, dataset, config, is_being_written()), config, stop, is_being_written
        )


def _open_when_ready(path: Path, stop: Event) -> h5py.File | None:
    deadline = None
    while not stop.is_set():
        if path.exists():
            deadline = deadline or time.monotonic() + OPENING_SECONDS
            try:
                return h5py.File(path, "r", swmr=True, locking=False)
            except OSError as error:
                if time.monotonic() > deadline:
                    raise OSError(f"{error}. Its writer must use SWMR mode") from error
        stop.wait(POLL_SECONDS)
    return None


def _as_video(path: Path, dataset: h5py.Dataset, config: HotspotConfig, is_open: bool) -> Video:
    clock = None if is_open else find_clock(clock_candidates(dataset))
    video = Video(
        path, dataset, is_time_last(dataset, clock and clock.seconds(), config.video), None
    )
    check_frame_shape(video)
    if is_open and dataset.maxshape[-1 if video.time_last else 0] == video.length:
        raise InputError(
            f"{path}: {dataset.name} has a fixed length, so its written frames cannot be told from "
            "the rest. The writer must resize it as frames come."
        )
    return video


def _follow(
    video: Video, config: HotspotConfig, stop: Event, is_being_written: Callable[[], bool]
) -> Iterator[Arrival]:
    candidates, clock, done, latest = clock_candidates(video.dataset), None, 0, 0.0
    stamps = [dataset for dataset, _ in candidates]
    while not stop.is_set():
        # Asked first, so that the frames written just before closing are not lost.
        is_open = is_being_written()
        for dataset in (video.dataset, *stamps):
            dataset.refresh()
        arrived, ready = time.perf_counter(), video.length
        if clock is None and stamps:
            # Which clock is in use shows once it has advanced.
            ready = min(ready, max(each.size for each in stamps)) if is_open else ready
            clock = find_clock(candidates) if done < CLOCK_SHOWS_BY and ready > done else None
        times = [_nominal_time(frame, config) for frame in range(done, ready)]
        if clock:
            # A stamp that is missing or runs backwards has not been written yet.
            found = clock.seconds(done, ready)
            times = found[
                np.minimum.accumulate(np.diff(found, prepend=np.nan_to_num(latest)) >= 0)
            ].tolist()
        for latest in times:
            yield Arrival(read_frame(video.dataset, done, video.time_last), latest, arrived)
            done += 1
        if not is_open and done < video.length:
            raise InputError(f"The clock of {video.path} ends or runs backwards at frame {done}.")
        if not is_open:
            return
        if not times:
            stop.wait(POLL_SECONDS)
