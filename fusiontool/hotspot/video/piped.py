"""Raw frames as they arrive through a pipe."""

import io
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import numpy as np

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.runtime.errors import InputError

PIPE_BYTES = 2**20


class Arrival(NamedTuple):
    """A frame from a live source. `time` is the video's, in seconds or NaN.

    `arrived` is by `time.perf_counter`. `offset` is its place on the sensor, if the source says so.
    """

    pixels: np.ndarray
    time: float
    arrived: float
    offset: tuple[int, int] = (0, 0)


def nominal_time(frame: int, config: HotspotConfig) -> float:
    return frame / config.frame_rate if config.frame_rate else float("nan")


def raw_frames(stream: io.RawIOBase, name: str, config: HotspotConfig) -> Iterator[Arrival]:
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
                f"{name} ended {len(unfilled)} bytes before the end of frame {frame}. Check "
                "watch.width, watch.height and watch.pixel_type."
            )
        yield Arrival(pixels, nominal_time(frame, config), time.perf_counter())
