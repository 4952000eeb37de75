"""Shift each signal so that time 0 is its shot's alignment point, and find what it covers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.resample import gaps
from fusiontool.augment.shots.shot import Shot, Trace
from fusiontool.augment.shots.timing import Timing
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.progress import log

# Times stored as float32 miss the grid by about this share of a step.
TOLERANCE = 0.01


@dataclass(frozen=True)
class Aligned:
    """One signal of one shot, with time 0 at the alignment point, up to the end of the plasma.

    `first` and `last` bound the part that is both measured and to be kept, and `missing` is the
    share of the shot's window that it lacks. `rows` are the times of its rows, also the NaN ones.
    """

    signal: str
    owner: str
    trace: Trace
    rows: np.ndarray
    first: float
    last: float
    missing: float
    points: int

    @property
    def kept_times(self) -> np.ndarray:
        return self.trace.time[(self.trace.time >= self.first) & (self.trace.time <= self.last)]

    @property
    def kept_rows(self) -> np.ndarray:
        """The times of the rows to keep. One that rounding put past the end is moved to it."""
        slack = TOLERANCE * np.diff(self.rows, prepend=self.rows[:1])
        is_kept = (self.rows >= self.first) & (self.rows <= self.last + slack)
        return self.rows[is_kept].clip(max=self.last)


def align(shot: Shot, signal: str, timing: Timing, config: DataConfig) -> Aligned:
    """Shift one signal to the shot's alignment point, and cut it at the end of the plasma."""
    owner = f"signal '{signal}' of {shot}"
    rows = shot.signals[signal].time - timing.zero
    time, values, units = shot.signals[signal].measured()
    # Points past the end of the plasma must not leak into the last value by interpolation.
    inside = time <= timing.last + TOLERANCE * np.diff(time, prepend=time[:1])
    trace = Trace(time[inside] - timing.zero, values[inside], units)
    window = config.window or np.inf
    first = max(timing.first - timing.zero, -window if config.align == "end" else 0)
    last = min(timing.last - timing.zero, window)
    if len(rows) and min(rows[-1], last) <= max(rows[0], first):
        raise InputError(
            f"The {owner} runs from {rows[0] + timing.zero:g} to {rows[-1] + timing.zero:g} s, "
            f"outside the interval to keep, {first + timing.zero:g} to {last + timing.zero:g} s. "
            "Check data.window, data.end, data.flat_top and data.time_unit."
        )
    if len(trace.time) < 2:
        return Aligned(signal, owner, trace, rows, 0, -1, 1, len(time))
    start, stop = np.clip(trace.time[[0, -1]], first, last)
    covered = stop - start - np.diff(gaps(trace.time).clip(first, last)).sum()
    missing = 1 - covered / np.ptp(np.clip(rows[[0, -1]], first, last))
    return Aligned(signal, owner, trace, rows, start, stop, missing, len(time))


def check_missing(shots: Sequence[Sequence[Aligned]], config: DataConfig, ragged: bool) -> None:
    """Refuse a signal that all shots lack, or that one shot lacks beyond `data.max_missing`.

    If `ragged`, the second is only a warning.
    """
    for parts in zip(*shots, strict=True):
        if all(part.missing == 1 for part in parts):
            raise InputError(
                f"The {parts[0].owner} is all NaN (100% missing) in the window, and no other shot "
                "of its class has it. Leave out that signal."
            )
        for part in (part for part in parts if part.missing > config.max_missing):
            state = "all NaN (100% missing)" if part.missing == 1 else f"{part.missing:.0%} missing"
            if not ragged:
                raise InputError(
                    f"The {part.owner} is {state}, more than data.max_missing allows. "
                    "Leave out the shot or the signal, or narrow data.window."
                )
            log.warning("The %s is %s.", part.owner, state)
