"""Bring one trace onto a regular grid."""

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from fusiontool.augment.shots.forms import are_jumps, is_continuous
from fusiontool.augment.shots.shot import Trace


def interpolate(time: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Interpolate linearly, but take the nearer value across a jump, so that it stays sharp."""
    result = np.interp(wanted, time, values)
    if len(time) > 2:
        interval = (np.searchsorted(time, wanted) - 1).clip(0, len(time) - 2)
        is_across = are_jumps(np.diff(values) / np.diff(time))[interval]
        result[is_across] = nearest(time, values, wanted[is_across])
    return result


def nearest(time: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return values[np.searchsorted((time[1:] + time[:-1]) / 2, wanted)]


def resample(trace: Trace, grid: np.ndarray, step: float, continuous: bool = True) -> np.ndarray:
    """Interpolate, but average over each step's time bin where the data are denser.

    Picking single points of a fast signal would alias it. Bins narrow towards the trace's ends
    so that they stay centred and a final collapse keeps its depth. A flag or an angle, which is not
    continuous, takes its nearest value.
    """
    time, values, _ = trace
    if not continuous:
        return nearest(time, values, grid)
    result = interpolate(time, values, grid)
    half = np.minimum(step / 2, np.minimum(grid - time[0], time[-1] - grid))
    edges = np.stack([grid - half, grid + half])
    positions = np.interp(edges, time, np.arange(len(time)))
    dense = positions[1] - positions[0] >= 1.5
    if dense.any():
        # Integrating the difference from the first value keeps a constant exact.
        excess = values - values[0]
        edges, before = edges[:, dense], positions[:, dense].astype(int)
        partial = (edges - time[before]) * (excess[before] + np.interp(edges, time, excess)) / 2
        area = np.r_[0, np.cumsum(np.diff(time) * (excess[1:] + excess[:-1]) / 2)][before] + partial
        result[dense] = values[0] + (area[1] - area[0]) / (edges[1] - edges[0])
    changes = np.diff(values)
    is_count = changes.min() == 0 and (values == np.rint(values)).all()
    result = np.rint(result) if is_count else result
    # Rounding must not take a signal that rests at zero below it.
    return result.clip(values.min(), values.max())


def lost_noise(trace: Trace, grid: np.ndarray, step: float) -> np.ndarray:
    """What to add to interpolated values to make them as noisy as the rows that they lie between.

    The sum is the nearest row, moved along the local trend. Where rows are averaged, it is 0.
    """
    time, values, _ = trace
    interval = (np.searchsorted(time, grid) - 1).clip(0, len(time) - 2)
    near = nearest(time, np.arange(len(time)), grid)
    lengths, offsets = np.diff(time), grid - time[near]
    is_between = (np.abs(offsets) > step / 100) & (lengths[interval] > step * 2 / 3)
    if not is_between.any():
        return np.zeros(len(grid))
    slopes = np.diff(values) / lengths
    trend = uniform_filter1d(np.where(are_jumps(slopes), 0, slopes), 5, mode="mirror")[interval]
    low, high = np.sort([values[interval], values[interval + 1]], axis=0)
    moved = np.clip(values[near] + trend * offsets, low, high)
    return is_between * (moved - interpolate(time, values, grid))


def within_spans(spans: np.ndarray, count: int) -> np.ndarray:
    """(member, step): which of `count` steps lie from each member's first to its last."""
    steps = np.arange(count)
    return (steps >= spans[:, :1]) & (steps <= spans[:, 1:])


def bridged(shots: np.ndarray, spans: np.ndarray, longest: float = np.inf) -> np.ndarray:
    """Fill the gaps of up to `longest` steps in `shots` (shot, time, signal).

    Only gaps within each shot's `spans`, its first and last step, are filled. One at either end
    holds the value beside it. A signal that is measured only every few steps may have longer ones.
    """
    result, steps = shots.copy(), np.arange(shots.shape[1])
    is_missing = np.isnan(shots) & within_spans(spans, len(steps))[:, :, None]
    for signal in np.flatnonzero(is_missing.any(axis=(0, 1))):
        series = shots[:, :, signal]
        read = interpolate if is_continuous([v[np.isfinite(v)] for v in series]) else nearest
        for shot in np.flatnonzero(is_missing[:, :, signal].any(axis=1)):
            known, missing = steps[np.isfinite(series[shot])], steps[is_missing[shot, :, signal]]
            if len(known):
                edges = np.r_[spans[shot, 0] - 1, known, spans[shot, 1] + 1]
                limit = max(longest + 1, 3 * np.median(np.diff(known)) if len(known) > 2 else 0)
                missing = missing[np.diff(edges)[np.searchsorted(known, missing)] <= limit]
                result[shot, missing, signal] = read(known, series[shot, known], missing)
    return result


def gaps(time: np.ndarray) -> np.ndarray:
    """The intervals (n, 2) that are far longer than those around them.

    A time base that changes its step, as before a disruption, has no gaps.
    """
    lengths = np.diff(time)
    is_gap = lengths > 3 * median_filter(lengths, size=5, mode="mirror")
    return np.column_stack([time[:-1][is_gap], time[1:][is_gap]])


def is_unmeasured(time: np.ndarray, rows: np.ndarray, grid: np.ndarray, step: float) -> np.ndarray:
    """Which grid points lie in a gap of the data, over half a step from any measurement.

    `time` are the measurements' times, and `rows` those of all rows, measured or not.
    """
    is_gap = np.diff(np.searchsorted(rows, time)) > 1
    is_gap |= np.isin(time[:-1], gaps(time)[:, 0])
    after = np.searchsorted(time, grid)
    edges = np.r_[-np.inf, time, np.inf]
    distance = np.minimum(grid - edges[after], edges[after + 1] - grid)
    return np.r_[True, is_gap, True][after] & (distance > step / 2)


def typical_step(intervals: np.ndarray) -> float:
    """The median interval, freed of the rounding that float32 times carry."""
    median = np.quantile(intervals, 0.5, method="lower")
    return float(f"{intervals[np.abs(intervals / median - 1) < 0.02].mean():.5g}")
