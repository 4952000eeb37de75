"""Recognise what must not be interpolated: flags, angles that wrap around, and jumps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

MOST_LEVELS = 8
LEAST_VALUES_PER_LEVEL = 4
# A jump is this many times as steep as the slopes around it, as about 1 step in 200 of white noise.
JUMP_IN_USUAL_SLOPES = 8


class Circle(NamedTuple):
    """The range of an angle, from `start` to `start + period`."""

    start: float
    period: float

    def wrap(self, angles: np.ndarray) -> np.ndarray:
        return self.start + (angles - self.start) % self.period


CIRCLES = [Circle(-half * period, period) for period in (2 * np.pi, 360) for half in (0.5, 0)]


def levels_of(series: Sequence[np.ndarray]) -> np.ndarray | None:
    """The values of a signal that takes only a few, as a flag does. Otherwise None."""
    if len(np.unique(series[0][:100])) > MOST_LEVELS:
        return None
    values = np.concatenate(series)
    levels = np.unique(values)
    is_few = len(levels) <= min(MOST_LEVELS, len(values) / LEAST_VALUES_PER_LEVEL)
    return levels if is_few else None


def circle_of(series: Sequence[np.ndarray]) -> Circle | None:
    """The range of a signal that is an angle. Otherwise None.

    An angle comes close to both ends of a full turn, and passes from one to the other in one step.
    """
    series = [values for values in series if len(values) > 1]
    if not series:
        return None
    low, high = min(map(np.min, series)), max(map(np.max, series))
    for circle in CIRCLES:
        margins = np.array([low - circle.start, circle.start + circle.period - high])
        # Files round π.
        if (margins > -1e-3 * circle.period).all() and (margins < 0.05 * circle.period).all():
            wraps = sum(np.sum(np.abs(np.diff(v)) > 0.75 * circle.period) for v in series)
            return circle if wraps > 1 else None
    return None


def is_continuous(series: Sequence[np.ndarray]) -> bool:
    """Whether a value halfway between two of the signal's has a meaning."""
    return levels_of(series) is None and circle_of(series) is None


def are_jumps(slopes: np.ndarray) -> np.ndarray:
    """Which of a series' slopes are far steeper than the two on either side."""
    sizes = np.abs(slopes)
    return sizes > JUMP_IN_USUAL_SLOPES * median_filter(sizes, size=5, mode="mirror")
