"""One frame after the other: the step that stored and live video share."""

import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import NamedTuple

import cv2
import numpy as np

from fusiontool.hotspot.config import TrackConfig
from fusiontool.hotspot.tracking.detector import FrameEvents
from fusiontool.hotspot.tracking.tracker import Track, Tracker
from fusiontool.hotspot.video.scale import Drops
from fusiontool.runtime.parallel import thread_pool


class Observation(NamedTuple):
    """A frame with the tracks `seen` in it and those that `ended` before it.

    `time` is in seconds, or NaN without a clock. `seconds` of CPU went into detecting and tracking.
    """

    frame: int
    time: float
    pixels: np.ndarray
    light: float
    seen: list[Track]
    ended: list[Track]
    seconds: float

    @property
    def confirmed(self) -> list[Track]:
        return [track for track in self.seen if track.number is not None]


class Follower:
    def __init__(self, config: TrackConfig) -> None:
        self.tracker, self.frames, self.drops = Tracker(config), 0, Drops()

    def __call__(self, pixels: np.ndarray, clock: float, events: FrameEvents) -> Observation:
        started = time.thread_time()
        self.tracker.skip(self.drops.before(clock))
        step = self.tracker.update(self.frames, events.detections, events.is_fragment)
        self.frames += 1
        seconds = events.seconds + time.thread_time() - started
        return Observation(self.frames - 1, float(clock), pixels, events.light, *step, seconds)


@contextmanager
def detection_pool(jobs: int | None) -> Iterator[Executor]:
    """Threads that detect in several frames at once. OpenCV adds none of its own."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with thread_pool(jobs) as pool:
            yield pool
    finally:
        cv2.setNumThreads(before)
