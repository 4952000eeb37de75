"""Bring one trace onto a regular grid."""

import numpy as np
from scipy.ndimage import median_filter

from fusiontool.augment.shots.shot import Trace


def resample(trace: Trace, grid: np.ndarray, step: float) -> np.ndarray:
    """Interpolate linearly, but average over each grid cell where the data are denser.

    Picking single points of a fast signal would alias it. Cells narrow towards the trace's ends
    so that they stay centred and a final collapse keeps its depth.
    """
    time, values, _ = trace
    result = np.interp(grid, time, values)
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
    # Rounding must not take a signal that rests at zero below it.
    return result.clip(values.min(), values.max())


def gaps(time: np.ndarray) -> np.ndarray:
    """The intervals (n, 2) that are far longer than those around them.

    A time base that changes its step, as before a disruption, has no gaps.
    """
    lengths = np.diff(time)
    is_gap = lengths > 3 * median_filter(lengths, size=5, mode="mirror")
    return np.column_stack([time[:-1][is_gap], time[1:][is_gap]])


def in_holes(time: np.ndarray, rows: np.ndarray, grid: np.ndarray, step: float) -> np.ndarray:
    """Which grid points have no measurement in their cell because some are missing there.

    `time` are the measurements' times, and `rows` those of all rows, measured or not.
    """
    is_hole = np.diff(np.searchsorted(rows, time)) > 1
    is_hole |= np.isin(time[:-1], gaps(time)[:, 0])
    after = np.searchsorted(time, grid)
    edges = np.r_[-np.inf, time, np.inf]
    distance = np.minimum(grid - edges[after], edges[after + 1] - grid)
    return np.r_[True, is_hole, True][after] & (distance > step / 2)


def typical_step(intervals: np.ndarray) -> float:
    """The median interval, freed of the rounding that float32 times carry."""
    median = np.quantile(intervals, 0.5, method="lower")
    return float(f"{intervals[np.abs(intervals / median - 1) < 0.02].mean():.5g}")
