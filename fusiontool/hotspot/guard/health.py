"""Tell a camera that shows nothing from one that shows darkness.

A working sensor has noise, so its pixels change from frame to frame even without plasma.
"""

from math import isqrt

import numpy as np

from fusiontool.hotspot.guard.alarm import Lasting, Moment
from fusiontool.hotspot.video.scale import darkest_scene, is_full_scale

BLIND_AFTER_SECONDS, SEEING_AFTER_SECONDS = 0.15, 0.05
SAMPLED_PIXELS = 2000
# Shares of the pixels. A burnt-in clock may go on running over a frozen picture.
MOST_CHANGING_IF_STILL, LEAST_SATURATED = 0.01, 0.4
# Neither stuck pixels nor burnt-in text fill more than this share.
BRIGHTEST_IGNORED = 0.03


class Health:
    """Follows one camera. `why` it is blind is `frozen`, `black`, `saturated`, or else None.

    `fault` says the same of the latest frame alone.
    """

    def __init__(self) -> None:
        self._previous, self._lasting = np.empty(0), Lasting()
        self._dark_frame, self._usual_level = np.empty(0), np.nan
        self.why: str | None = None
        self.fault: str | None = None

    def update(self, frame: np.ndarray, moment: Moment) -> bool:
        """Take a frame, and return whether `why` has changed."""
        self.fault, before = self._fault_of(frame), self.why
        needed = BLIND_AFTER_SECONDS if self.fault else SEEING_AFTER_SECONDS
        if self._lasting.update(self.fault, moment) >= needed:
            self.why = self.fault
        return self.why != before

    def _fault_of(self, frame: np.ndarray) -> str | None:
        # An odd step does not fall in with the sensor's stripes.
        step = isqrt(frame.size // SAMPLED_PIXELS) | 1
        pixels = _numbers(frame[::step, ::step]).flatten()
        previous, self._previous = self._previous, pixels
        changing = np.count_nonzero(pixels != previous) if previous.size else pixels.size
        ranked, dark = np.sort(pixels), darkest_scene(frame.dtype)
        shares = 0.5, 1 - BRIGHTEST_IGNORED - LEAST_SATURATED, 1 - BRIGHTEST_IGNORED
        level, plateau, top = (float(ranked[int(share * len(ranked))]) for share in shares)
        is_flat = plateau == top
        if is_flat and (is_full_scale(top) or top > max(2 * self._usual_level, dark)):
            return "saturated"
        if changing > MOST_CHANGING_IF_STILL * pixels.size:
            self._usual_level = self._usual_level if is_flat else level
            return None
        if top > dark:
            return "black" if is_flat and top < self._usual_level / 2 else "frozen"
        # Where the dark level is clipped to zero, only a few pixels show the noise.
        earlier, self._dark_frame = self._dark_frame, _numbers(frame).copy()
        return "black" if not earlier.size or np.array_equal(earlier, self._dark_frame) else None


def _numbers(pixels: np.ndarray) -> np.ndarray:
    return np.nan_to_num(pixels) if pixels.dtype.kind == "f" else pixels
