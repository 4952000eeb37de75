"""Find spikes and failed fits in measured values, before resampling smears them."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import find_objects, label, median_filter

from fusiontool.augment.shots.forms import is_continuous
from fusiontool.augment.shots.shot import Trace

FEWEST_POINTS = 7
SPIKE_IN_USUAL_CHANGES = 10
# Spikes that recur in a shot, this many and in this share of its points, are ELMs or the like.
FEWEST_RECURRING, LEAST_RECURRING_SHARE = 4, 0.01
# A share of a shot's duration for a run of zeros, and of its points for an excursion.
LONGEST_FAULT = 0.1
# A share of a usual shot's points. With more zeros the signal is being switched.
MOST_FAILED_FITS = 0.08
# A share of the signal's level. Zeros that follow lower values continue a real collapse.
LEAST_BEFORE_FAILURE = 0.3
# How many ranges beyond most shots a value must lie to be a fault: if sudden, and in any case.
SUDDEN_IN_RANGES, ABSURD_IN_RANGES = 2, 20
# A share of all values. If more are negative, the signal really does change sign.
MOST_WRONG_SIGNS = 0.01
LONGEST_BRIEF_RUN = 3
# Units differ by 1000, and a steady signal's size from shot to shot by far less than this.
OTHER_SIZE = 100


def find_outliers(traces: Sequence[Trace], is_actuator: bool = False) -> list[np.ndarray]:
    """Flag the faulty values of one signal in each shot of a class. An actuator's 0 is valid."""
    flags = [np.zeros(len(trace.values), bool) for trace in traces]
    usable = [k for k, trace in enumerate(traces) if len(trace.values) >= FEWEST_POINTS]
    if not usable or not is_continuous([traces[k].values for k in usable]):
        return flags
    zeros = np.median([np.mean(traces[k].values == 0) for k in usable])
    if not is_actuator and zeros <= MOST_FAILED_FITS:
        for k, is_odd in zip(usable, _odd_sizes([traces[k].values for k in usable]), strict=True):
            flags[k] = is_odd | _failed_fits(traces[k])
    usable = [k for k in usable if not flags[k].all()]
    spikes = {k: _spikes(traces[k].values[~flags[k]]) for k in usable}
    if is_actuator:
        spikes = {k: found & (traces[k].values != 0) for k, found in spikes.items()}
    recur = {
        k: found.sum() >= max(FEWEST_RECURRING, LEAST_RECURRING_SHARE * len(found))
        for k, found in spikes.items()
    }
    if 2 * sum(recur.values()) < len(recur):
        for k in (k for k in usable if not recur[k]):
            flags[k][~flags[k]] = spikes[k]
    for rule in (_excursions, _wrong_signs):
        found = rule([traces[k].values[~flags[k]] for k in usable])
        for k, is_fault in zip(usable, found, strict=True):
            flags[k][~flags[k]] = is_fault
    return flags


def _odd_sizes(shots: Sequence[np.ndarray]) -> np.ndarray:
    """Flag the shots in which a signal that is steady in most is dead, or in another unit."""
    lows, sizes = np.transpose([np.quantile(np.abs(values), [0.25, 0.9]) for values in shots])
    usual = np.median(sizes)
    is_usual = (lows > 0.2 * sizes) & (sizes > usual / 5) & (sizes < 5 * usual)
    is_odd = (sizes > OTHER_SIZE * usual) | (sizes < usual / OTHER_SIZE)
    is_steady = is_usual.sum() >= max(2, 0.9 * np.sum(~is_odd), 0.6 * len(shots))
    return is_odd & is_steady


def _wrong_signs(shots: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Flag negative values in a signal that otherwise has none.

    They are faults if they are rare and brief, or if they are one whole number, such as -1, in a
    minority of the shots. A quench may well swing a signal below zero, so they are no faults if
    most shots end that way.
    """
    flags = [values < 0 for values in shots]
    negative = np.concatenate([values[values < 0] for values in shots])
    share = (len(negative) - 1) / sum(map(len, shots))
    if not len(negative) or np.mean([found[-3:].any() for found in flags]) >= 0.5:
        is_fault = False
    elif not np.ptp(negative) and negative[0] % 1 == 0 and share > MOST_WRONG_SIGNS:
        is_fault = 2 * sum(bool(found.any()) for found in flags) < len(flags)
    else:
        runs = (run for found in flags for (run,) in find_objects(label(found)[0]))
        are_brief = all(run.stop - run.start <= LONGEST_BRIEF_RUN for run in runs)
        is_fault = share <= MOST_WRONG_SIGNS and are_brief
    return [found & is_fault for found in flags]


def _failed_fits(trace: Trace) -> np.ndarray:
    """Flag sudden, short runs of exact zeros in a signal that keeps away from zero around them."""
    time, is_zero, size = trace.time, trace.values == 0, np.abs(trace.values)
    flags = np.zeros(len(time), bool)
    if not 0 < is_zero.mean() < 0.5:
        return flags
    lowest, level = np.quantile(size[~is_zero], [0.1, 0.5])
    padded = np.pad(size, 1)
    for (run,) in find_objects(label(is_zero)[0]):
        keeps_off = max(lowest, padded[[run.start, run.stop + 1]].min()) > 0.2 * level
        is_brief = len(time[run]) <= LONGEST_BRIEF_RUN
        is_short = is_brief or np.ptp(time[run]) <= LONGEST_FAULT * np.ptp(time)
        is_collapse = run.stop == len(time) and size[run.start - 1] < LEAST_BEFORE_FAILURE * level
        flags[run] = keeps_off and is_short and not is_collapse
    return flags


def _spikes(values: np.ndarray) -> np.ndarray:
    """Flag one or two points far outside the local noise and the slow range, which then return.

    A collapse does not return, so it equals its running median. The last three points are
    exempt, as signals swing both ways in a quench.
    """
    trend = median_filter(values, size=5, mode="nearest")
    changes = np.abs(np.diff(values, prepend=values[1]))
    usual_change = np.maximum(median_filter(changes, size=11, mode="mirror"), np.median(changes))
    slow_range = np.ptp(np.quantile(trend, [0.1, 0.9]))
    limit = np.maximum(SPIKE_IN_USUAL_CHANGES * usual_change, slow_range)
    return (np.abs(values - trend) > limit) & (np.arange(len(values)) < len(values) - 3)


def _excursions(shots: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Flag short runs of points, anywhere in a shot, far beyond all that most shots reach.

    One that builds up over several steps, as an H-mode or a precursor does, is the plasma's. So is
    one that lasts until the shot ends, unless it is both brief and absurd.
    """
    low = np.quantile([values.min() for values in shots], 0.5, method="higher")
    high = np.quantile([values.max() for values in shots], 0.5, method="lower")
    size, flags = max(high - low, abs(low), abs(high)), []
    for values in shots:
        excess = np.maximum(low - values, values - high)
        found = (excess > SUDDEN_IN_RANGES * size) & (size > 0)
        found &= found.mean() <= LONGEST_FAULT
        for (run,) in find_objects(label(found)[0]) if found.any() else ():
            beside = values[run.start - 1] if run.start else values[run.stop]
            is_sudden = low - size / 2 <= beside <= high + size / 2
            is_absurd = excess[run].max() > ABSURD_IN_RANGES * size
            is_brief = run.stop - run.start < LONGEST_BRIEF_RUN
            is_at_end = run.stop == len(values)
            found[run] = (is_absurd and is_brief) if is_at_end else (is_absurd or is_sudden)
        flags.append(found)
    return flags
