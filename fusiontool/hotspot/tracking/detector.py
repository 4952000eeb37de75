"""The frame channel: find what stands out in one frame by itself."""

import time
from typing import NamedTuple

import numpy as np

from fusiontool.hotspot.config import DetectConfig
from fusiontool.hotspot.tracking.background import (
    BINNED_NOISE_RATIO,
    bin_frame,
    estimate_background,
)
from fusiontool.hotspot.tracking.blobs import AREA, NOISE, find_blobs, find_fragments
from fusiontool.hotspot.video.masks import read_mask
from fusiontool.runtime.errors import InputError


class FrameEvents(NamedTuple):
    """What the detector found in a frame: `detections` has a row of `Detection` fields each.

    `light` is the frame's mean, and `least_noise` its pixels' deviation in quiet parts.
    `finite_pixels` has 0 for NaN. `capped` says that some detections were dropped, and `seconds`
    is the CPU time that detecting took.
    """

    detections: np.ndarray
    is_fragment: np.ndarray
    light: float
    least_noise: float
    finite_pixels: np.ndarray
    capped: bool
    seconds: float


class Detector:
    """Finds the bright events in a frame. It keeps no state, so threads can share it in any order.

    `offset` is the place (x, y) of the frames on the sensor. `watched` flags the unmasked bins.
    """

    def __init__(
        self, config: DetectConfig, frame_shape: tuple[int, int], offset: tuple[int, int] = (0, 0)
    ) -> None:
        pixels = watched_pixels(config, frame_shape, offset)
        self.config, self.watched = config, bin_frame(pixels) == 1

    def __call__(self, frame: np.ndarray) -> FrameEvents:
        started, config = time.thread_time(), self.config
        if frame.dtype.kind == "f":
            frame = np.nan_to_num(frame, nan=0, posinf=0, neginf=0)
        binned = bin_frame(frame)
        background = estimate_background(frame, binned, config.background_size)
        seed = config.threshold / BINNED_NOISE_RATIO
        blobs = find_blobs(frame, binned, background, self.watched, seed)
        blobs = blobs[blobs[:, AREA] >= config.min_area]
        blobs[:, NOISE] /= BINNED_NOISE_RATIO
        kept = blobs[: config.max_per_frame]
        return FrameEvents(
            detections=kept,
            is_fragment=find_fragments(kept),
            light=background.light,
            least_noise=background.least_noise,
            finite_pixels=frame,
            capped=len(kept) < len(blobs),
            seconds=time.thread_time() - started,
        )


def watched_pixels(
    config: DetectConfig, shape: tuple[int, int], offset: tuple[int, int]
) -> np.ndarray:
    """1 where neither `detect.mask` nor `detect.ignore` hides a pixel of the frames, else 0."""
    watched, (left, top) = np.ones(shape, np.uint8), offset
    if config.mask is not None:
        watched *= read_mask("detect.mask", config.mask, shape, offset)
    for x0, y0, x1, y1 in config.ignore:
        if x1 <= x0 or y1 <= y0:
            raise InputError(f"detect.ignore: {[x0, y0, x1, y1]} is not [x0, y0, x1, y1].")
        watched[max(y0 - top, 0) : max(y1 - top, 0), max(x0 - left, 0) : max(x1 - left, 0)] = 0
    if not watched.any():
        raise InputError("detect.mask and detect.ignore leave no pixel to watch.")
    return watched
