"""Tell a camera that shows nothing from one that shows darkness.

A working sensor has noise, so its pixels change from frame to frame even without plasma.
"""

from math import isnan, isqrt

import numpy as np

from fusiontool.hotspot.guard.alarm import Lasting, Moment
from fusiontool.hotspot.video.scale import darkest_scene, is_full_scale
from fusiontool.runtime.jit import compiled
from fusiontool.runtime.ranks import at_rank

BLIND_AFTER_SECONDS, SEEING_AFTER_SECONDS = 0.15, 0.05
NO_PICTURE = ("black", "saturated")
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
        self._sample, self._step, self._lasting = np.empty(0), 1, Lasting()
        self._dark_frame, self._usual_level, self._top = np.empty(0), np.nan, np.nan
        self.why: str | None = None
        self.fault: str | None = None
        self._fault_before: str | None = None

    @property
    def has_lost_picture(self) -> bool:
        """Whether a camera that has shown a scene was black or saturated in the last two frames."""
        is_lasting = self.fault in NO_PICTURE and self._fault_before in NO_PICTURE
        return is_lasting and not isnan(self._usual_level)

    def look_at(self, frame: np.ndarray) -> None:
        self._fault_before, self.fault = self.fault, self._fault_of(frame)

    def settle(self, moment: Moment, has_blank_region: bool) -> bool:
        """Let a fault that has lasted count, and return whether `why` has changed."""
        fault, before = self.fault or ("black" if has_blank_region else None), self.why
        needed = BLIND_AFTER_SECONDS if fault else SEEING_AFTER_SECONDS
        if self._lasting.update(fault, moment) >= needed:
            self.why = fault
        return self.why != before

    def _fault_of(self, frame: np.ndarray) -> str | None:
        if not self._sample.size:
            # An odd step does not fall in with the sensor's stripes.
            self._step = isqrt(frame.size // SAMPLED_PIXELS) | 1
            self._sample = np.full(frame[:: self._step, :: self._step].size, np.nan, np.float32)
        changing, level, top, at_top = _survey(frame, self._step, self._sample)
        dark, is_flat = darkest_scene(frame.dtype), at_top >= LEAST_SATURATED
        top_before, self._top = self._top, top
        if is_flat and (is_full_scale(top) or top > max(2 * self._usual_level, dark)):
            return "saturated"
        # Whether it goes on to show noise, only the next frame will tell.
        if is_flat and top < top_before / 2:
            return "black"
        if changing > MOST_CHANGING_IF_STILL:
            self._usual_level = self._usual_level if is_flat else level
            return None
        if top > dark:
            return "black" if is_flat and top < self._usual_level / 2 else "frozen"
        # Where the dark level is clipped to zero, only a few pixels show the noise.
        earlier, self._dark_frame = self._dark_frame, np.nan_to_num(frame)
        return "black" if not earlier.size or np.array_equal(earlier, self._dark_frame) else None


@compiled
def _survey(frame: np.ndarray, step: int, sample: np.ndarray) -> tuple[float, float, float, float]:
    """Renew the `sample` of every `step`th pixel each way, with 0 for NaN.

    Return the share of it that changed, its mean, its top value, and the share at that value.
    """
    changed = index = 0
    for y in range(0, frame.shape[0], step):
        for x in range(0, frame.shape[1], step):
            value = np.float32(frame[y, x] if frame[y, x] == frame[y, x] else 0)
            changed += value != sample[index]
            sample[index], index = value, index + 1
    top = at_rank(sample, int((1 - BRIGHTEST_IGNORED) * index))
    return changed / index, sample.mean(), top, np.sum(sample == top) / index
