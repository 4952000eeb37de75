"""Compare a region's peak with its limits, frame by frame."""

from collections import defaultdict, deque
from collections.abc import Iterator
from math import isnan, nan

import cv2
import numpy as np

from fusiontool.hotspot.guard.alarm import LIMIT, NO_TRACK, Alarm, Cleared, Lasting, Moment
from fusiontool.hotspot.guard.health import NO_PICTURE
from fusiontool.hotspot.guard.pixels import NO_VALUE, Box, blank_memory, lasting_peak
from fusiontool.hotspot.guard.regions import Region

# A peak that hovers at its limit would otherwise alarm in every other frame.
CLEAR_AFTER_SECONDS = 0.1


class Limits:
    """Follows one region. `peak` is its latest, and `active` holds its alarms by what they exceed.

    A value counts once it has lasted two frames, which a neutron hit does not.
    """

    def __init__(self, region: Region) -> None:
        self._region, self._memory = region, blank_memory(region.box)
        self._faults: deque[str | None] = deque(maxlen=2)
        self._history: deque[tuple[float, float]] = deque()
        self._states: dict[str, Lasting] = defaultdict(Lasting)
        self.peak, self._has_lost_peak = nan, False
        self._place_of_peak: int | None = None
        self.active: dict[str, Alarm] = {}

    @property
    def is_blank(self) -> bool:
        """Whether the region has a limit, but NaN in place of all pixels or of its hottest ones."""
        return self._region.config.has_limit and self._has_lost_peak

    def __call__(
        self, frame: np.ndarray, moment: Moment, fault: str | None
    ) -> Iterator[Alarm | Cleared]:
        """Yield what begins and ends. A frame without a picture may alarm, but clears nothing."""
        region, config, faults = self._region, self._region.config, self._faults
        image, peak = lasting_peak(frame, region.box, self._memory, region.inside)
        faults.append(fault)
        if len(faults) < 2:
            return
        self.peak = peak if peak > NO_VALUE else nan
        if frame.dtype.kind == "f":
            self._follow_peak(image)
        levels = {"level": config.limit, "rise": self._level_of_rise(moment)}
        for name, level in levels.items():
            if level is None:
                continue
            is_over = self.peak > level
            is_calm = not set(faults) & set(NO_PICTURE) and not is_over and not self._has_lost_peak
            seconds = self._states[name].update(is_calm, moment)
            if is_over and name not in self.active:
                box = self._box_around_peak(image, level)
                alarm = Alarm(moment.frame, NO_TRACK, *box, moment.stamp, None, LIMIT, self.peak)
                self.active[name] = alarm._replace(region=self._region.name, exceeds=name)
                yield self.active[name]
            elif is_calm and name in self.active and seconds >= CLEAR_AFTER_SECONDS:
                yield Cleared(self.active.pop(name), moment, "cooled")

    def _follow_peak(self, image: np.ndarray) -> None:
        """Some cameras give NaN above their range, which would leave only a spot's cooler rim."""
        place = int(image.argmax()) if self._place_of_peak is None else self._place_of_peak
        self._has_lost_peak = bool(image.flat[place] == NO_VALUE)
        if not self._has_lost_peak:
            self._place_of_peak = int(image.argmax())

    def _level_of_rise(self, moment: Moment) -> float | None:
        """The peak above which the region has risen too fast."""
        config, history = self._region.config, self._history
        if config.rise_limit is None:
            return None
        while len(history) > 1 and 1.001 * (moment.time - history[1][0]) >= config.rise_seconds:
            history.popleft()
        time, earlier = history[0] if history else (moment.time, self.peak)
        # The picture's return after a fault is no rise.
        if not any(self._faults) and not isnan(self.peak):
            history.append((moment.time, self.peak))
        return earlier + config.rise_limit * max(moment.time - time, config.rise_seconds)

    def _box_around_peak(self, image: np.ndarray, level: float) -> Box:
        """The box of the pixels over the `level` that hang together with the highest."""
        is_over, place = (image > np.float64(level)).view(np.uint8), cv2.minMaxLoc(image)[3]
        *_, (x, y, width, height) = cv2.floodFill(is_over, None, place, 2, flags=8)
        x, y = x + self._region.box[0], y + self._region.box[1]
        return x, y, x + width, y + height
