"""Align each class's shots in time and put them on one regular grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.resample import gaps, resample, typical_step
from fusiontool.augment.shots.shot import Shot, Trace
from fusiontool.augment.shots.timing import Timing, time_shots
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.progress import log

FEWEST_STEPS = 3
MOST_VALUES = 200_000_000
# In steps. Times stored as float32 miss the grid by about this much.
TOLERANCE = 0.01


@dataclass(frozen=True)
class ShotClass:
    """A class's shots on a common grid: `values` (shot, time, signal) in physical units.

    `onsets` are the times at which the shots turn unstable, or NaN.
    """

    name: str
    shots: list[str]
    signals: list[str]
    units: list[str]
    time: np.ndarray
    values: np.ndarray
    onsets: np.ndarray

    @property
    def step(self) -> float:
        return float(self.time[-1] - self.time[0]) / (len(self.time) - 1)


def shared_steps(classes: Sequence[ShotClass]) -> list[np.ndarray]:
    """For each class, the indices of the grid points that all classes have."""
    grids = [np.rint(shots.time / classes[0].step).astype(int) for shots in classes]
    shared = reduce(np.intersect1d, grids)
    return [np.searchsorted(grid, shared) for grid in grids]


@dataclass(frozen=True)
class _Aligned:
    """One signal of one shot, with time 0 at the alignment point.

    `first` and `last` bound the part that is both measured and to be kept.
    """

    owner: str
    trace: Trace
    first: float
    last: float
    points: int

    @property
    def kept_times(self) -> np.ndarray:
        return self.trace.time[(self.trace.time >= self.first) & (self.trace.time <= self.last)]


def prepare(
    members: Mapping[str, Sequence[Shot]], signals: Sequence[str], config: DataConfig
) -> list[tuple[ShotClass, dict[str, Any]]]:
    """Return each class on its grid, with an account of what was done to it."""
    shots = {shot.name: shot for group in members.values() for shot in group}
    timings = time_shots(list(shots.values()), signals, config)
    aligned = {
        name: [_align(shot, signal, timings[name], config) for signal in signals]
        for name, shot in shots.items()
    }
    step = config.step or _data_step([part for parts in aligned.values() for part in parts])
    prepared = []
    for name, group in members.items():
        parts = [part for shot in group for part in aligned[shot.name]]
        grid = _shared_grid(name, parts, step)
        if config.window and np.abs(grid).max() < config.window - 2 * step:
            shortest = min(parts, key=lambda part: max(-part.first, part.last))
            log.warning(
                "Class '%s' is shorter than data.window, as is the %s.", name, shortest.owner
            )
        for part in parts:
            _check_gaps(part, grid, config)
        values = np.array([resample(part.trace, grid, step) for part in parts])
        values = values.reshape(len(group), len(signals), -1).transpose(0, 2, 1).copy()
        names = [shot.name for shot in group]
        units = [_units(group, signal) for signal in signals]
        account = {
            "aligned_on": listing(dict.fromkeys(timings[shot].aligned_on for shot in names)),
            "time_range": [float(grid[0]), float(grid[-1])],
            "step": step,
            **_count_points(parts, grid, step),
        }
        onsets = np.array([timings[shot].onset - timings[shot].zero for shot in names])
        prepared.append(
            (ShotClass(name, names, list(signals), units, grid, values, onsets), account)
        )
    return prepared


def _align(shot: Shot, signal: str, timing: Timing, config: DataConfig) -> _Aligned:
    owner = f"signal '{signal}' of {shot}"
    time, values, units = shot.measured(signal)
    # Points past the end of the plasma must not leak into the last value by interpolation.
    inside = time <= timing.last + TOLERANCE * np.diff(time, prepend=time[0])
    window = config.window or np.inf
    first = max(timing.first - timing.zero, -window if config.align == "end" else 0)
    last = min(timing.last - timing.zero, window)
    recorded = np.ptp(np.clip(shot.signals[signal].time[[0, -1]] - timing.zero, first, last))
    trace = Trace(time[inside] - timing.zero, values[inside], units)
    covered = np.clip(trace.time[[0, -1]], first, last) if inside.any() else np.zeros(2)
    if covered[1] <= covered[0]:
        raise InputError(
            f"The {owner} runs from {time[0]:g} to {time[-1]:g} s, outside the stretch to keep, "
            f"{first + timing.zero:g} to {last + timing.zero:g} s. Check data.window, data.end, "
            "data.flat_top and data.time_unit."
        )
    missing = 1 - (np.ptp(covered) - np.diff(gaps(trace.time).clip(first, last)).sum()) / recorded
    if missing > config.max_missing:
        raise InputError(
            f"The {owner} is {missing:.0%} missing, more than data.max_missing allows. "
            "Leave out the shot or the signal, or narrow data.window."
        )
    return _Aligned(owner, trace, covered[0], covered[1], len(time))


def _data_step(parts: Sequence[_Aligned]) -> float:
    intervals = np.concatenate([np.diff(part.kept_times) for part in parts])
    if not intervals.size:
        raise InputError("data.window holds at most one point of each signal. Widen it.")
    return typical_step(intervals)


def _shared_grid(name: str, parts: Sequence[_Aligned], step: float) -> np.ndarray:
    latest = max(parts, key=lambda part: part.first)
    earliest = min(parts, key=lambda part: part.last)
    first, last = np.ceil(latest.first / step - TOLERANCE), earliest.last / step + TOLERANCE
    steps = np.floor(last) - first + 1
    if steps < FEWEST_STEPS:
        raise InputError(
            f"Class '{name}' shares fewer than {FEWEST_STEPS} steps of {step:g} s: the "
            f"{latest.owner} starts at {latest.first:g} s, and the {earliest.owner} stops at "
            f"{earliest.last:g} s. Check data.step, data.window and data.time_unit."
        )
    if steps * len(parts) > MOST_VALUES:
        raise InputError(
            f"Class '{name}' would hold {steps * len(parts):.3g} values at a step of {step:g} s; "
            f"the limit is {MOST_VALUES:.0e}. Raise data.step or narrow data.window."
        )
    return np.round((first + np.arange(steps)) * step, 12)


def _check_gaps(part: _Aligned, grid: np.ndarray, config: DataConfig) -> None:
    limit = config.max_gap or np.ptp(grid) / 4
    for start, stop in gaps(part.trace.time):
        if stop - start > limit and ((grid > start) & (grid < stop)).any():
            raise InputError(
                f"The {part.owner} has a gap of {stop - start:.3g} s from {start:.4g} s, and "
                f"data.max_gap is {limit:.3g} s. Raise that, or leave out the shot or the signal."
            )


def _units(shots: Sequence[Shot], signal: str) -> str:
    stated = {units: shot for shot in shots if (units := shot.signals[signal].units)}
    if len(stated) > 1:
        cases = listing(f"{units} in shot {shot.name}" for units, shot in stated.items())
        raise InputError(f"Signal '{signal}' has different units: {cases}.")
    return next(iter(stated), "")


def _count_points(parts: Sequence[_Aligned], grid: np.ndarray, step: float) -> dict[str, int]:
    """Count measured points, those off the grid, and those that share a cell with another."""
    total = outside = dropped = 0
    for part in parts:
        cells = np.rint((part.trace.time - grid[0]) / step)
        cells = cells[(cells >= 0) & (cells < len(grid))]
        total += part.points
        outside += part.points - len(cells)
        dropped += int(np.count_nonzero(np.diff(cells) == 0))
    return {"points_read": total, "points_outside": outside, "points_dropped": dropped}
