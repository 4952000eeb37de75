"""Turn the change channel's blobs into detections, and drop those that are no events."""

import numpy as np

from fusiontool.hotspot.config import DetectConfig
from fusiontool.hotspot.tracking.background import BIN
from fusiontool.hotspot.tracking.blobs import (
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
    blobs: np.ndarray, frame: np.ndarray, shift: np.ndarray, config: DetectConfig
) -> np.ndarray:
    """Turn `blobs` into detections in frame pixels, less bad pixels, halos and fragments."""
    # `blobs` come in the reference's pixels, brightest first, and are changed in place.
    blobs[:, RISE] = blobs[:, PEAK] / blobs[:, NOISE]
    blobs[:, CHANGE_ONLY] = 1
    blobs[:, NOISE] /= SMOOTHED_NOISE_RATIO
    _move(blobs, shift, frame.shape)
    blobs = blobs[blobs[:, AREA] >= config.min_area][: config.max_per_frame]
    is_dropped = _are_bad_pixels(frame, blobs) | _are_halos(blobs) | find_fragments(blobs)
    return blobs[~is_dropped]


@compiled
def _move(blobs: np.ndarray, shift: np.ndarray, shape: tuple[int, int]) -> None:
    """Shift blobs from the reference's pixels to the frame's, in place."""
    for blob in blobs:
        for low, high, centre, axis in ((X0, X1, X, 0), (Y0, Y1, Y, 1)):
            side = shape[1 - axis]
            blob[low] = min(max(blob[low] + round(shift[axis]), 0), side - 1)
            blob[high] = min(max(blob[high] + round(shift[axis]), blob[low] + 1), side)
            blob[centre] += shift[axis]


@compiled
def _are_halos(blobs: np.ndarray) -> np.ndarray:
    """Flag the faint changes at the edge of a far brighter one. `blobs` go brightest first."""
    flags = np.zeros(len(blobs), np.bool_)
    for index, faint in enumerate(blobs):
        for bright in blobs[:index]:
            reach = HALO_REACH * max(bright[X1] - bright[X0], bright[Y1] - bright[Y0], 40)
            is_beside = bright[X0] - reach < faint[X] < bright[X1] + reach
            is_beside &= bright[Y0] - reach < faint[Y] < bright[Y1] + reach
            flags[index] |= is_beside and faint[PEAK] < EDGE_RATIO * bright[PEAK]
    return flags


@compiled
def _are_bad_pixels(frame: np.ndarray, blobs: np.ndarray) -> np.ndarray:
    """Flag the changes that one pixel explains, such as a pixel that has begun to blink."""
    flags = np.zeros(len(blobs), np.bool_)
    for index, blob in enumerate(blobs):
        if blob[AREA] <= (3 * BIN) ** 2:
            pixels = frame[int(blob[Y0]) : int(blob[Y1]), int(blob[X0]) : int(blob[X1])]
            ranked = np.sort(pixels.astype(np.float32).ravel())
            # Smoothing leaves a sixth of a lone pixel's height, or less.
            flags[index] = len(ranked) > 1 and ranked[-1] - ranked[-2] > 4 * blob[PEAK]
    return flags
