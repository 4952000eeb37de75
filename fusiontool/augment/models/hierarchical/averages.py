"""Averages of shots with missing values."""

import numpy as np


def known_mean(
    values: np.ndarray, axis: int | tuple[int, ...], empty: float = np.nan
) -> np.ndarray:
    """The mean of the finite values, or `empty` where there are none."""
    known = np.isfinite(values)
    counts = known.sum(axis=axis)
    return np.where(
        counts, np.where(known, values, 0).sum(axis=axis) / np.maximum(counts, 1), empty
    )


def without_levels(shots: np.ndarray) -> np.ndarray:
    """Each of `shots` (shot, time, signal) less its own mean over time."""
    return shots - known_mean(shots, 1)[:, None]


def variance_within_shots(shots: np.ndarray) -> np.ndarray:
    """Per signal, the mean square about each shot's own level."""
    return known_mean(without_levels(shots) ** 2, (0, 1), 0)


def common_course(shots: np.ndarray) -> np.ndarray:
    """The mean (time, signal) of `shots`, without a step wherever one of them starts or stops.

    It is the least-squares fit of a course plus an offset per shot.
    """
    course = known_mean(shots, 0)
    for _ in range(0 if np.isfinite(shots).all() else 12):
        offsets = known_mean(shots - course, 1)
        course = known_mean(shots - (offsets - known_mean(offsets, 0))[:, None], 0)
    return course


def filled(course: np.ndarray) -> np.ndarray:
    """Bridge the NaN in (time, signal) by straight lines, and hold the ends. All NaN becomes 0."""
    steps, result = np.arange(len(course)), np.zeros_like(course)
    for signal, values in enumerate(course.T):
        if (known := np.isfinite(values)).any():
            result[:, signal] = np.interp(steps, steps[known], values[known])
    return result


def bin_means(shots: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The means (shot, bin, signal) over the stretches of time from `starts`."""
    counts = np.add.reduceat(np.isfinite(shots), starts, axis=1, dtype=int)
    sums = np.add.reduceat(np.nan_to_num(shots), starts, axis=1)
    return np.where(counts, sums / np.maximum(counts, 1), np.nan)


def even_bins(steps: int, count: int) -> np.ndarray:
    return np.unique(np.linspace(0, steps, count, endpoint=False).astype(int))
