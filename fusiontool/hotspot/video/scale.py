"""A video's scales: the value that counts as white, its frame rate and its dropped frames."""

from collections import deque
from math import log2
from statistics import median

import numpy as np

STEPS_REMEMBERED = 15
# Taken for a video without a clock, where a time in seconds is needed.
USUAL_FRAME_RATE = 100.0


def brightest(pixels: np.ndarray) -> float:
    """The pixels' 99.9th percentile. The maximum may be a pixel stuck at 65535."""
    return float(np.nanquantile(pixels.ravel()[::7], 0.999))


def full_scale(
    pixel_type: np.dtype, top: float, bit_depth: int | None, expected: float | None = None
) -> float:
    """The value that counts as white in a video whose brightest pixels reach `top`.

    A 16-bit file does not say how many of its bits the camera used, so an `expected` full scale
    is taken if it holds the pixels.
    """
    if bit_depth is not None:
        return 2.0**bit_depth - 1
    if pixel_type.itemsize == 1 or (pixel_type.kind == "f" and top <= 255):
        return 1.0 if pixel_type.kind == "f" and top <= 1 else 255.0
    known = [expected] if expected is not None and expected > 255 else []
    return next((scale for scale in (*known, 4095.0, 16383.0) if top <= scale), 65535.0)


def is_full_scale(value: float) -> bool:
    """Whether a value is about the highest that some number of bits, from 8 on, can hold."""
    return 250 < value < 2**17 and 0.98 <= (value + 1) / 2 ** round(log2(value)) <= 1


def darkest_scene(pixel_type: np.dtype) -> float:
    """The value up to which a pixel counts as black: 1% of 8 bits, or of 10 in a 16-bit file."""
    return 0.01 * (0 if pixel_type.kind == "f" else 255 if pixel_type.itemsize == 1 else 1023)


def frame_rate(times: np.ndarray) -> float | None:
    """Frames per second at the median step, or None without a clock."""
    steps = np.diff(times)
    return float(f"{1 / np.median(steps[steps > 0]):.6g}") if (steps > 0).any() else None


class Drops:
    """Counts the frames that a camera dropped, from the times of those so far."""

    def __init__(self) -> None:
        self._steps: deque[float] = deque(maxlen=STEPS_REMEMBERED)
        self._time, self.count = float("nan"), 0

    @property
    def usual_step(self) -> float | None:
        """Seconds from frame to frame, or None without a clock."""
        return median(self._steps) if self._steps else None

    def before(self, time: float) -> int:
        """Take the `time` of the next frame, and return how many were dropped just before it."""
        step, self._time, dropped = time - self._time, time, 0
        if step > 0:
            usual = median(self._steps) if len(self._steps) > 1 else step
            # A computer's stamps jitter: a late one is followed by an early one.
            if step > 1.75 * usual and min(self._steps) > 0.75 * usual:
                dropped = round(step / usual) - 1
            self._steps.append(step)
        self.count += dropped
        return dropped
