"""The finer rows that tables have before a disruption, which a regular grid would average away."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusiontool.augment.shots.forms import is_continuous
from fusiontool.augment.shots.resample import interpolate, nearest
from fusiontool.augment.shots.shot import Trace

# A share of the grid's step.
LONGEST_FINE_STEP = 0.6
FEWEST_ROWS, MOST_ROWS = 3, 2000


class FineRows(NamedTuple):
    """The closely spaced last rows of each shot or sample, padded with NaN to one length.

    `time` (member, row) is in seconds from the alignment point; `values` is (member, row, signal).
    """

    time: np.ndarray
    values: np.ndarray

    @classmethod
    def none(cls, members: int, signals: int) -> FineRows:
        return cls(np.empty((members, 0)), np.empty((members, 0, signals)))


def fine_times(rows: np.ndarray, step: float) -> np.ndarray:
    """The last of a signal's `rows`, from where their steps turn finer than the grid's `step`."""
    coarse = np.flatnonzero(np.diff(rows) > LONGEST_FINE_STEP * step)
    fine = rows[coarse[-1] + 1 :] if len(coarse) else rows[:0]
    return fine[-MOST_ROWS:] if len(fine) >= FEWEST_ROWS else rows[:0]


def gather_fine_rows(times: Sequence[np.ndarray], traces: Sequence[Sequence[Trace]]) -> FineRows:
    """Read each signal's `traces`, one per shot, at the shots' fine `times`."""
    time = np.full((len(times), max(map(len, times))), np.nan)
    values = np.full((*time.shape, len(traces)), np.nan)
    for shot, own in enumerate(times):
        time[shot, : len(own)] = own
    for signal, each in enumerate(traces if time.size else ()):
        read = interpolate if is_continuous([trace.values for trace in each]) else nearest
        for shot, (own, trace) in enumerate(zip(times, each, strict=True)):
            # A signal that stopped before these rows has nothing to say about them.
            if len(own) and len(trace.time) > 1 and trace.time[-1] >= own[0]:
                values[shot, : len(own), signal] = read(trace.time, trace.values, own)
    return FineRows(time, values)
