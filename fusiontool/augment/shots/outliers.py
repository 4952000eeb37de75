"""Find spikes and failed fits in measured values, before resampling smears them."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import find_objects, label, median_filter

from fusiontool.augment.shots.shot import Trace

FEWEST_POINTS = 7
SPIKE_IN_TYPICAL_STEPS = 10
# More frequent spikes, such as ELMs in Dα, are the signal and not its faults.
MOST_SPIKES = 0.04
# Of a shot's duration for a run of zeros, and of its points for a burst.
LONGEST_FAULT = 0.1
# Of the signal's level. Zeros that follow lower values continue a real collapse.
LEAST_BEFORE_FAILURE = 0.3
BURST_IN_RANGES = 2


def find_outliers(traces: Sequence[Trace]) -> list[np.ndarray]:
    """Flag the faulty values of one signal in each shot of a class."""
    flags = [np.zeros(len(trace.values), bool) for trace in traces]
    usable = [k for k, trace in enumerate(traces) if len(trace.values) >= FEWEST_POINTS]
    for k in usable:
        flags[k] = _failed_fits(traces[k])
    spikes = {k: _spikes(traces[k].values[~flags[k]]) for k in usable}
    if sum(map(np.sum, spikes.values())) <= MOST_SPIKES * sum(map(len, flags)) + 1:
        for k in usable:
            flags[k][~flags[k]] = spikes[k]
    if len(usable) > 1:
        bursts = _bursts([traces[k].values[~flags[k]] for k in usable])
        for k, found in zip(usable, bursts, strict=True):
            flags[k][~flags[k]] = found
    return flags


def _failed_fits(trace: Trace) -> np.ndarray:
    """Sudden, short runs of exact zeros in a signal that otherwise keeps away from zero."""
    time, is_zero, size = trace.time, trace.values == 0, np.abs(trace.values)
    flags = np.zeros(len(time), bool)
    if not 0 < is_zero.mean() < 0.5:
        return flags
    lowest, level = np.quantile(size[~is_zero], [0.1, 0.5])
    for (run,) in find_objects(label(is_zero)[0]) if lowest > 0.2 * level else ():
        is_short = len(time[run]) <= 3 or np.ptp(time[run]) <= LONGEST_FAULT * np.ptp(time)
        is_collapse = run.stop == len(time) and size[run.start - 1] < LEAST_BEFORE_FAILURE * level
        flags[run] = is_short and not is_collapse
    return flags


def _spikes(values: np.ndarray) -> np.ndarray:
    """One or two points far outside the local jitter and the slow range, which then return.

    A collapse does not return, so it equals its running median. The last three points are
    exempt, as signals swing both ways in a quench.
    """
    trend = median_filter(values, size=5, mode="nearest")
    changes = np.abs(np.diff(values, prepend=values[1]))
    jitter = np.maximum(median_filter(changes, size=11, mode="mirror"), np.median(changes))
    limit = np.maximum(SPIKE_IN_TYPICAL_STEPS * jitter, np.ptp(np.quantile(trend, [0.1, 0.9])))
    return (np.abs(values - trend) > limit) & (np.arange(len(values)) < len(values) - 3)


def _bursts(shots: Sequence[np.ndarray]) -> list[np.ndarray]:
    """A few points, anywhere in a shot, far beyond all that most shots reach."""
    low = np.quantile([values.min() for values in shots], 0.5, method="higher")
    high = np.quantile([values.max() for values in shots], 0.5, method="lower")
    margin = BURST_IN_RANGES * max(high - low, abs(low), abs(high))
    beyond = [(values < low - margin) | (values > high + margin) for values in shots]
    return [found & (found.mean() <= LONGEST_FAULT and margin > 0) for found in beyond]
