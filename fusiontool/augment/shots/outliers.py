"""Find spikes and failed fits in measured values, before resampling smears them."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import label, median_filter

FEWEST_POINTS = 7
SPIKE_IN_TYPICAL_STEPS = 10
# More frequent spikes, such as ELMs in Dα, are the signal and not its faults.
MOST_SPIKES = 0.04
LONGEST_FAILED_RUN = 0.1
GROSS_JUMP_IN_LEVELS = 3


def find_outliers(traces: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Flag the faulty values of one signal in each shot of a class.

    A spike returns to where it came from, which a collapse does not. At a shot's very end the
    two look alike, so there a value is faulty only if most shots end differently.
    """
    flags = [np.zeros(len(values), bool) for values in traces]
    long_enough = [k for k, values in enumerate(traces) if len(values) >= FEWEST_POINTS]
    zeros = {k: _failed_fits(traces[k]) for k in long_enough}
    spikes = {k: _spikes(traces[k][~zeros[k]]) for k in long_enough}
    are_rare = sum(map(np.sum, spikes.values())) <= MOST_SPIKES * sum(map(len, traces)) + 1
    for k in long_enough:
        flags[k][~zeros[k]] = spikes[k] & are_rare
        flags[k] |= zeros[k]
    if 2 * sum(flags[k][-1] for k in long_enough) >= len(long_enough):
        for k in long_enough:
            flags[k][np.flatnonzero(~flags[k])[-1] + 1 :] = False
    return flags


def _failed_fits(values: np.ndarray) -> np.ndarray:
    """Short runs of exact zeros in a signal that otherwise keeps away from zero."""
    is_zero = values == 0
    if not 0 < is_zero.mean() < 0.5:
        return np.zeros(len(values), bool)
    size = np.abs(values[~is_zero])
    runs = label(is_zero)[0]
    is_short = np.bincount(runs)[runs] <= max(LONGEST_FAILED_RUN * len(values), 3)
    return is_zero & is_short & (np.quantile(size, 0.05) > 0.2 * np.median(size))


def _spikes(values: np.ndarray) -> np.ndarray:
    """One or two points far outside both the local jitter and the signal's slow range."""
    trend = median_filter(values, size=5, mode="nearest")
    changes = np.abs(np.diff(values, prepend=values[1]))
    jitter = np.maximum(median_filter(changes, size=11, mode="mirror"), np.median(changes))
    limit = np.maximum(SPIKE_IN_TYPICAL_STEPS * jitter, np.ptp(np.quantile(trend, [0.1, 0.9])))
    found = np.abs(values - trend) > limit
    gross = np.maximum(
        limit, GROSS_JUMP_IN_LEVELS * np.abs(values[1:-1][~found[1:-1]]).max(initial=0)
    )
    for end, neighbour in ((0, 1), (-1, -2)):
        found[end] = abs(values[end] - values[neighbour]) > gross[end] and not found[neighbour]
    return found
