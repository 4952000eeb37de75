"""Tell what keeps brightening in one place from what flashes, flies or mirrors the plasma.

This needs no model. Its result is a track's `heating`: the `rise` that it has held.
"""

from collections import deque
from itertools import pairwise
from math import hypot, sqrt
from statistics import median
from typing import NamedTuple

import numpy as np

from fusiontool.hotspot.tracking.blobs import AREA, LENGTH, RISE, X, Y
from fusiontool.hotspot.tracking.change import Step
from fusiontool.hotspot.tracking.light import LARGEST_FLICKER

# From this `heating` on, a track is suspect wherever nothing better is known.
SUSPECT_HEATING = 8.0
# A wandering plasma seldom reaches this.
STRONG_HEATING = 16.0
# A rise is held if it never dips for the short time, or does not fade over the long one.
SHORT_SECONDS, LONG_SECONDS = 0.04, 0.3
SHORT_DETECTIONS, LONG_DETECTIONS = 3, 8
# In e-foldings. An ELM's glow fades faster.
MOST_FADING = 0.08
# Log-odds that a change follows the plasma's light: enough to zero its heating, and to be sure.
LIKELY_MIRROR, SURE_MIRROR = 1.5, 8.0
KEPT_EVIDENCE = 0.97
# Where more light than this lay before, its own flicker could pass for the change's.
MOST_LIGHT_UNDERNEATH = 2.0


class _Sample(NamedTuple):
    time: float
    level: float
    rise: float
    x: float
    y: float


class Heating:
    """Measures one track's heating and mirroring from its recent detections."""

    def __init__(self) -> None:
        self._samples: deque[_Sample] = deque()
        self.mirroring = self._not_before = 0.0
        self.top: tuple[np.ndarray, float] | None = None
        """The detection with the highest excess that was held, and that excess."""
        self.highest = 0.0
        self.suspect_seconds = 0.0

    @property
    def is_steady_mirror(self) -> bool:
        """Whether the change follows the plasma's light, and has finished fading in."""
        samples = self._samples
        if self.mirroring < SURE_MIRROR or not _lasts(samples[-1], samples[0], LONG_SECONDS):
            return False
        is_due = samples[-1].time >= self._not_before
        return is_due and abs(samples[-1].level - samples[0].level) < MOST_FADING

    def postpone(self) -> None:
        """Keep `is_steady_mirror` false for the next `LONG_SECONDS`."""
        self._not_before = self._samples[-1].time + LONG_SECONDS

    def update(self, time: float, detection: np.ndarray, step: Step) -> float:
        """Take a detection that has a `rise`, and return its `heating`."""
        samples, (rise, x, y, area, length) = self._samples, detection[_MEASURES].tolist()
        noise = 2 / (rise * sqrt(max(area / 16, 1)))
        self._weigh_mirroring(step, noise)
        if samples and time - samples[-1].time > max(LONG_SECONDS / 3, 3 * self._pace()):
            samples.clear()
        samples.append(_Sample(time, step.own + (samples[-1].level if samples else 0), rise, x, y))
        while len(samples) > LONG_DETECTIONS and time - samples[1].time >= LONG_SECONDS:
            samples.popleft()
        if self.mirroring > LIKELY_MIRROR:
            return 0.0
        heating = max(self._held_briefly(noise, length), self._held_long(length))
        self.highest = max(self.highest, heating)
        if heating >= SUSPECT_HEATING:
            self.suspect_seconds += time - samples[-2].time
        if heating and (self.top is None or step.excess > self.top[1]):
            self.top = detection, step.excess
        return heating

    def _pace(self) -> float:
        samples = self._samples
        return (samples[-1].time - samples[0].time) / (len(samples) - 1 or np.nan)

    def _weigh_mirroring(self, step: Step, noise: float) -> None:
        """Add the log-likelihood ratio of stepping with the light to not stepping at all."""
        self.mirroring *= KEPT_EVIDENCE
        if abs(step.light) < LARGEST_FLICKER:
            ratio = step.light * (2 * step.own - step.light) / (2 * (noise**2 + 0.02**2))
            self.mirroring += min(max(ratio, -1), step.underneath < MOST_LIGHT_UNDERNEATH)

    def _held_briefly(self, noise: float, length: float) -> float:
        """The least rise of the last `SHORT_SECONDS`, or 0 if the change dipped, faded or moved."""
        recent: list[_Sample] = []
        for sample in reversed(self._samples):
            recent.append(sample)
            if len(recent) >= SHORT_DETECTIONS and _lasts(recent[0], sample, SHORT_SECONDS):
                break
        else:
            return 0.0
        dips = max(earlier.level - later.level for later, earlier in pairwise(recent))
        fading = recent[-1].level - recent[0].level
        if dips > MOST_FADING + noise or fading > MOST_FADING:
            return 0.0
        return min(s.rise for s in recent) * _stays(recent[-1], recent[0], max(3, length / 5))

    def _held_long(self, length: float) -> float:
        """The 20th percentile of the rises over `LONG_SECONDS`, or 0 if they faded or moved."""
        first, last = self._samples[0], self._samples[-1]
        if len(self._samples) < LONG_DETECTIONS or not _lasts(last, first, LONG_SECONDS):
            return 0.0
        rises = [sample.rise for sample in self._samples]
        half = len(rises) // 2
        if median(rises[half:]) < (1 - 2 * MOST_FADING) * median(rises[:half]):
            return 0.0
        return sorted(rises)[len(rises) // 5] * _stays(first, last, max(4, length / 2))


_MEASURES = np.array([RISE, X, Y, AREA, LENGTH])


def _lasts(last: _Sample, first: _Sample, seconds: float) -> bool:
    # Clocks jitter, and stored times are rounded.
    return last.time - first.time >= 0.95 * seconds


def _stays(first: _Sample, last: _Sample, reach: float) -> bool:
    return hypot(last.x - first.x, last.y - first.y) <= reach
