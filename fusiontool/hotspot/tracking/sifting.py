"""Turn the change channel's regions into detections, and drop those that are no events."""

import numpy as np

from fusiontool.hotspot.config import DetectConfig
from fusiontool.hotspot.tracking.background import BIN
from fusiontool.hotspot.tracking.regions import (
    AREA,
    CHANGE_ONLY,
    EDGE_RATIO,
    NOISE,
    PEAK,
    RISE,
    X0,
    X1,
    Y0,
    Y1,
    X,
    Y,
    find_fragments,
)
from fusiontool.hotspot.tracking.shake import SMOOTHED_NOISE_RATIO
from fusiontool.runtime.jit import compiled

# A halo reaches this share of a change's size beyond its box.
HALO_REACH = 0.35


def sift(
    regions: np.ndarray, frame: np.ndarray, shift: np.ndarray, config: DetectConfig
) -> np.ndarray:
    """Turn `regions` into detections in frame pixels, less bad pixels, halos and fragments."""
    # `regions` come in the reference's pixels, brightest first, and are changed in place.
    regions[:, RISE] = regions[:, PEAK] / regions[:, NOISE]
    regions[:, CHANGE_ONLY] = 1
    regions[:, NOISE] /= SMOOTHED_NOISE_RATIO
    _move(regions, shift, frame.shape)
    regions = regions[regions[:, AREA] >= config.min_area][: config.max_per_frame]
    is_dropped = _are_bad_pixels(frame, regions) | _are_halos(regions) | find_fragments(regions)
    return regions[~is_dropped]


@compiled
def _move(regions: np.ndarray, shift: np.ndarray, shape: tuple[int, int]) -> None:
    """Shift regions from the reference's pixels to the frame's, in place."""
    for region in regions:
        for low, high, centre, axis in ((X0, X1, X, 0), (Y0, Y1, Y, 1)):
            side = shape[1 - axis]
            region[low] = min(max(region[low] + round(shift[axis]), 0), side - 1)
            region[high] = min(max(region[high] + round(shift[axis]), region[low] + 1), side)
            region[centre] += shift[axis]


@compiled
def _are_halos(regions: np.ndarray) -> np.ndarray:
    """Flag the faint changes at the edge of a far brighter one. `regions` go brightest first."""
    flags = np.zeros(len(regions), np.bool_)
    for index, faint in enumerate(regions):
        for bright in regions[:index]:
            reach = HALO_REACH * max(bright[X1] - bright[X0], bright[Y1] - bright[Y0], 40)
            is_beside = bright[X0] - reach < faint[X] < bright[X1] + reach
            is_beside &= bright[Y0] - reach < faint[Y] < bright[Y1] + reach
            flags[index] |= is_beside and faint[PEAK] < EDGE_RATIO * bright[PEAK]
    return flags


@compiled
def _are_bad_pixels(frame: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Flag the changes that one pixel explains, such as a pixel that has begun to blink."""
    flags = np.zeros(len(regions), np.bool_)
    for index, region in enumerate(regions):
        if region[AREA] <= (3 * BIN) ** 2:
            pixels = frame[int(region[Y0]) : int(region[Y1]), int(region[X0]) : int(region[X1])]
            ranked = np.sort(pixels.astype(np.float32).ravel())
            # Smoothing leaves a sixth of a lone pixel's height, or less.
            flags[index] = len(ranked) > 1 and ranked[-1] - ranked[-2] > 4 * region[PEAK]
    return flags
