"""Samples as the rows of a long table: one for each sample and time."""

from collections.abc import Sequence

import numpy as np

from fusiontool.augment.models.drawing import Samples
from fusiontool.augment.shots.shot_class import ShotClass, spans_of
from fusiontool.runtime.fingerprints import short_name

# Above every tokamak's shot numbers, and exact even as floats.
FIRST_SYNTHETIC_SHOT, SHOTS_PER_RANGE, RANGES = 9 * 10**14, 10**8, 8 * 10**7
# In steps, for times that rounding has put just before or after a grid point.
ROUNDING = 1e-3

type Columns = dict[str, np.ndarray]


def first_shot(*origin: object) -> int:
    """Return the first of a range of shot ids that belongs to samples of this `origin` alone."""
    return FIRST_SYNTHETIC_SHOT + int(short_name(*origin), 16) % RANGES * SHOTS_PER_RANGE


def has_domains(classes: Sequence[ShotClass]) -> bool:
    return not all(np.isnan(shots.flat_tops).all() for shots in classes)


def has_passed(time: np.ndarray, moments: np.ndarray, step: float) -> np.ndarray:
    """1 from each moment on. 0 before it, and for a moment that is NaN."""
    return (time >= moments - ROUNDING * step).astype(np.int8)


def coarse_steps(
    shots: ShotClass, start: np.ndarray, end: np.ndarray, fine_time: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's first step on the grid, and the step from which its fine rows take over."""
    # A row just before the first fine one would only repeat it.
    fine_start = np.fmin.reduce(fine_time, axis=1, initial=np.inf) - shots.step / 20
    first = np.searchsorted(shots.time, start)
    return first, np.searchsorted(shots.time, np.minimum(end, fine_start), "right").clip(min=first)


def as_rows(shots: ShotClass, samples: Samples, domains: bool) -> tuple[np.ndarray, Columns]:
    """Return the signals (row, signal) and the labels of each row.

    `shot` counts the samples from 0, and `time` the seconds from each one's start.
    """
    start, end = shots.time[spans_of(samples.values[:, :, :1]).T]
    first, stop = coarse_steps(shots, start, end, samples.fine_time)
    steps = np.arange(len(shots.time))
    coarse = np.where((steps >= first[:, None]) & (steps < stop[:, None]), shots.time, np.nan)
    is_row = np.isfinite(times := np.hstack([coarse, samples.fine_time]))
    on_grid = samples.table_values if samples.table_values.size else samples.values
    sample, time = np.nonzero(is_row)[0], times[is_row]
    onset, domain = samples.onsets[sample], samples.flat_tops[sample].T
    labels = {
        "shot": sample,
        "time": np.round(time - time[np.searchsorted(sample, sample)], 12),
        "time_until_disrupt": np.round(samples.disruptions[sample] - time, 9),
        "phase": np.where(np.isnan(onset), np.nan, has_passed(time, onset, shots.step)),
        "synthetic": np.ones(len(time), np.int8),
    }
    if domains:
        codes = 1 + has_passed(time, domain, shots.step).sum(axis=0)
        labels["time_domain"] = np.where(np.isnan(domain[0]), np.nan, codes)
    if np.isfinite(samples.extrapolated).any():
        labels["extrapolated"] = samples.extrapolated[sample].astype(np.int8)
    return np.concatenate([on_grid, samples.fine_values], axis=1)[is_row], labels
