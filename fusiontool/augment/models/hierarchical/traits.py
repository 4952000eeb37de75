"""The few numbers in which one shot differs from another: its timing, levels and shapes."""

from typing import NamedTuple

import numpy as np

from fusiontool.augment.models.rules import Rules

# In ranges of the signal. At this distance from the origin a gain acts as a plain shift.
FARTHEST_ORIGIN = 10
NEAREST_ORIGIN = 0.02
# A share of the level. Below it, a signal's logarithm would only follow its noise.
SMALLEST_SHAPE = 1e-3


class Traits(NamedTuple):
    """The timing, levels and shapes of shots or samples, as logarithms or changes of those.

    Attributes
    ----------
    timing : (member, 2)
        The length, and the time from the onset to the end. That is NaN without an onset.
    levels : (member, signal)
        The signal's usual distance from its origin. NaN if it is always off.
    shapes : (member, knot, signal)
        The course around each knot, over the level.
    """

    timing: np.ndarray
    levels: np.ndarray
    shapes: np.ndarray


def find_origins(shots: np.ndarray, rules: Rules) -> np.ndarray:
    """The value of each signal that a change of its level leaves in place.

    That is zero for a signal that keeps to one side of it. For others, such as standardised ones,
    it is the bound of the log-normal distribution with their median and extremes: close to the
    floor of a bursty signal, and far from a symmetric one.
    """
    median, span = np.nanmedian(shots, axis=(0, 1)), rules.highest - rules.lowest
    near, far = np.sort([median - rules.lowest, rules.highest - median], axis=0)
    beyond = near * (near / np.maximum(far - near, 1e-9 * span + 1e-300))
    beyond = beyond.clip(NEAREST_ORIGIN * span, FARTHEST_ORIGIN * span)
    is_floor = median <= (rules.lowest + rules.highest) / 2
    origins = np.where(is_floor, rules.lowest - beyond, rules.highest + beyond)
    return np.where(rules.is_one_sided, 0, origins)


def level_and_shape(sizes: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One shot's log level (signal,) and log shape (knot, signal), with `knots` in steps.

    `sizes` (time, signal) are the distances from the origins. The level is their median with each
    weighted by its size. So it is a current's plateau, and a beam's power while it is on.
    """
    ordered = np.sort(sizes, axis=0)
    below = np.cumsum(ordered, axis=0)
    level = ordered[np.sum(below < below[-1] / 2, axis=0), np.arange(sizes.shape[1])]
    level = np.where(level > 0, level, np.nan)
    # The windows narrow towards the ends, so that they stay centred on their knots.
    half = np.minimum(np.gradient(knots) / 2, np.minimum(knots, knots[-1] - knots))
    starts, stops = np.rint([knots - half, knots + half]).astype(int) + np.array([[0], [1]])
    padded = np.pad(sizes, ((1, 0), (0, 0)))
    sums, counts = np.cumsum(padded, axis=0), np.cumsum(padded > 0, axis=0)
    # The times at which a signal is off say nothing about its shape.
    counts = counts[stops] - counts[starts]
    means = (sums[stops] - sums[starts]) / np.where(counts, counts, np.nan)
    return np.log(level), np.nan_to_num(np.log(np.maximum(means / level, SMALLEST_SHAPE)))


def softly_limited(change: np.ndarray, limit: np.ndarray | float) -> np.ndarray:
    """Limit `change` smoothly to ±`limit`, leaving a small one nearly as it is."""
    return limit * np.tanh(change / np.maximum(limit, 1e-9))
