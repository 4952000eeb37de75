"""An alarm and its end, whatever raised it."""

from math import isnan
from typing import NamedTuple

from fusiontool.hotspot.video.scale import USUAL_FRAME_RATE

NO_TRACK = -1
LIMIT = "limit"


class Moment(NamedTuple):
    """A frame's number, and its time in seconds, which is NaN without a clock."""

    frame: int
    time: float

    @property
    def seconds(self) -> float:
        """The time, or without a clock what it would be at the usual frame rate."""
        return self.frame / USUAL_FRAME_RATE if isnan(self.time) else self.time

    @property
    def stamp(self) -> float | None:
        """The time as it is reported."""
        return None if isnan(self.time) else round(self.time, 6)


class Alarm(NamedTuple):
    """An alarm, with its box and its `peak` in the video's own units.

    The `reason` is `model`, `heating` for what keeps brightening in one place, or `limit`. A limit
    needs no track, and says whether the region `exceeds` its `level` or its `rise`.
    """

    frame: int
    track: int
    x0: int
    y0: int
    x1: int
    y1: int
    time: float | None
    p_hot_spot: float | None
    reason: str
    peak: float
    region: str | None = None
    exceeds: str | None = None

    @property
    def box(self) -> tuple[int, int, int, int]:
        return self.x0, self.y0, self.x1, self.y1


class Cleared(NamedTuple):
    """The end of an `alarm`. `why` is `cooled`, `track_ended` or `source_ended`."""

    alarm: Alarm
    moment: Moment
    why: str


class Lasting:
    """Measures for how long a value has stayed the same."""

    def __init__(self) -> None:
        self._value: object = None
        self._since: float | None = None

    def update(self, value: object, moment: Moment) -> float:
        """Take a frame's `value`, and return the seconds since the first frame that had it."""
        if self._since is None or value != self._value:
            self._value, self._since = value, moment.seconds
        # So that the rounding of a clock cannot cost a frame.
        return 1.001 * (moment.seconds - self._since)
