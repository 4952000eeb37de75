"""Find the bright events in one frame."""

import time
from typing import NamedTuple

import cv2
import numpy as np

from fusiontool.hotspot.config import DetectConfig
from fusiontool.hotspot.tracking.background import (
    BINNED_NOISE_RATIO,
    bin_frame,
    estimate_background,
)
from fusiontool.hotspot.tracking.regions import AREA, NOISE, find_fragments, find_regions
from fusiontool.runtime.errors import InputError


class FrameEvents(NamedTuple):
    """`detections` has a row of `Detection` fields each. `capped` says that some were dropped.

    `light` is the frame's mean, and `seconds` is the CPU time that detecting took.
    """

    detections: np.ndarray
    is_fragment: np.ndarray
    light: float
    capped: bool
    seconds: float


class Detector:
    """Keeps no state between frames, so threads can share it and take frames in any order."""

    def __init__(self, config: DetectConfig, frame_shape: tuple[int, int]) -> None:
        self._config = config
        self._watched = bin_frame(_watched_pixels(config, frame_shape)) == 1

    def __call__(self, frame: np.ndarray) -> FrameEvents:
        started = time.thread_time()
        config, is_integer = self._config, frame.dtype.kind != "f"
        if not is_integer:
            frame = np.nan_to_num(frame, nan=0, posinf=0, neginf=0)
        binned = bin_frame(frame)
        background = estimate_background(binned, config.background_size, is_integer)
        seed = config.threshold / BINNED_NOISE_RATIO
        regions = find_regions(frame, binned, background, self._watched, seed)
        regions = regions[regions[:, AREA] >= config.min_area]
        regions[:, NOISE] /= BINNED_NOISE_RATIO
        kept = regions[: config.max_per_frame]
        events = (kept, find_fragments(kept), background.light, len(kept) < len(regions))
        return FrameEvents(*events, seconds=time.thread_time() - started)


def _watched_pixels(config: DetectConfig, shape: tuple[int, int]) -> np.ndarray:
    watched = np.ones(shape, np.uint8)
    if config.mask is not None:
        image = cv2.imread(str(config.mask), cv2.IMREAD_ANYDEPTH)
        if image is None:
            raise InputError(f"detect.mask: {config.mask} is not an image, such as a PNG.")
        if image.shape != shape:
            raise InputError(
                f"detect.mask: {config.mask} has {image.shape[1]} x {image.shape[0]} pixels, "
                f"but the frames have {shape[1]} x {shape[0]}."
            )
        watched[image == 0] = 0
    for x0, y0, x1, y1 in config.ignore:
        if x1 <= x0 or y1 <= y0:
            raise InputError(f"detect.ignore: {[x0, y0, x1, y1]} is not [x0, y0, x1, y1].")
        watched[y0:y1, x0:x1] = 0
    if not watched.any():
        raise InputError("detect.mask and detect.ignore leave no pixel to watch.")
    return watched
