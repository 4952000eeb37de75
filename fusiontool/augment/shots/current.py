"""What the plasma current says about a shot: whether it had a plasma, its flat-top and its end."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.ndimage import median_filter

from fusiontool.augment.shots.shot import Trace

PLASMA_FRACTION_OF_PEAK = 0.1
FLAT_TOP_FRACTION_OF_PLATEAU = 0.9
# A share of the peak. A ramp from a tenth down to zero averages more, and is still plasma.
CURRENT_AT_REST = 0.04
LEAST_POINTS_AT_REST = 3
# An integrator may leave an offset. It varies by less than this share of the peak, over at least
# this share of the rows.
STEADY_OFFSET, LEAST_SHARE_OF_OFFSET = 0.01, 0.1
# A share of the peak. Eddy currents after a quench read less than this in the other direction.
MOST_REVERSED = 0.2
# A glitch is this many times the plasma's peak, in at most this share of the rows.
GLITCH_IN_PEAKS, LONGEST_GLITCH = 3, 0.1


def _magnitude(current: Trace) -> np.ndarray:
    """The current without spikes and glitches, and with its main direction positive."""
    smooth = median_filter(current.values, size=5, mode="nearest")
    is_high = np.abs(smooth) > np.abs(smooth).max() / GLITCH_IN_PEAKS
    # A plasma's current takes several rows to rise.
    rises = np.diff(np.abs(smooth), prepend=0) > np.abs(smooth).max() / 2
    if 0 < is_high.mean() <= LONGEST_GLITCH and rises.any():
        smooth = np.interp(current.time, current.time[~is_high], smooth[~is_high])
    return smooth * np.sign(smooth[np.abs(smooth).argmax()])


def plasma_end(current: Trace) -> float:
    """The last time at which the current has a tenth of its peak."""
    size = _magnitude(current)
    return float(current.time[size >= PLASMA_FRACTION_OF_PEAK * size.max()][-1])


def flat_top(current: Trace) -> tuple[float, float]:
    """The first and last time at which the current has 90% of its plateau.

    The plateau is the median over the time that the current spends above half its peak.
    """
    size = _magnitude(current)
    high = size >= size.max() / 2
    durations = np.gradient(current.time)
    plateau = np.quantile(size[high], 0.5, weights=durations[high], method="inverted_cdf")
    flat = current.time[size >= FLAT_TOP_FRACTION_OF_PLATEAU * plateau]
    return float(flat[0]), float(flat[-1])


def has_true_zero(currents: Sequence[Trace]) -> bool:
    """Whether zero means no plasma. A standardised or non-plasma current crosses it mid-shot."""
    sizes = [_magnitude(current) for current in currents]
    return bool(sizes) and np.mean([s.min() >= -MOST_REVERSED * s.max() for s in sizes]) > 2 / 3


def early_end(current: Trace) -> float | None:
    """The end of the plasma, if the record runs on after it."""
    size, end = _magnitude(current), plasma_end(current)
    after = size[current.time > end]
    if len(after) < LEAST_POINTS_AT_REST:
        return None
    low, middle, high = np.quantile(after, [0.25, 0.5, 0.75]) / size.max()
    is_offset = high - low < STEADY_OFFSET and len(after) > LEAST_SHARE_OF_OFFSET * len(size)
    return end if middle <= CURRENT_AT_REST or is_offset else None


def without_plasma(currents: Mapping[str, Trace]) -> list[str]:
    """The shots whose current stays below a tenth of other shots' peak.

    That is any shot's peak for a current that is only noise about zero. For another it is the peak
    that a quarter of the shots reach, since one of them may be in a smaller unit.
    """
    sizes = {shot: _magnitude(current) for shot, current in currents.items()}
    peaks = [size.max() for size in sizes.values()]
    usual = np.quantile(peaks, 0.75, method="lower" if len(peaks) > 2 else "higher")
    weak = []
    for shot, size in sizes.items():
        is_noise = size.min() <= -size.max() / 3
        if size.max() < PLASMA_FRACTION_OF_PEAK * (max(peaks) if is_noise else usual):
            weak.append(shot)
    return weak if has_true_zero([currents[s] for s in currents if s not in weak]) else []
