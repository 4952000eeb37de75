"""Choose the regular grid of a class."""

from collections.abc import Sequence

import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.alignment import TOLERANCE, Aligned
from fusiontool.augment.shots.resample import gaps, typical_step
from fusiontool.augment.shots.shot_class import FEWEST_STEPS
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.progress import log

MOST_VALUES = 200_000_000
# Shots that start and stop this close together, in steps and as a share of the grid, are of one
# length: only their clocks differ.
OFFSET_IN_STEPS, OFFSET_IN_GRIDS = 2.5, 0.02


def data_step(parts: Sequence[Aligned]) -> float:
    """The typical time step of the signals, within the interval to keep."""
    intervals = np.concatenate([np.diff(part.kept_times) for part in parts])
    if not intervals.size:
        raise InputError("data.window holds at most one point of each signal. Widen it.")
    return typical_step(intervals)


def class_grid(
    name: str, shots: Sequence[Sequence[Aligned]], step: float, config: DataConfig, ragged: bool
) -> np.ndarray:
    """A class's times, multiples of `step`: all that any shot has if `ragged`, else all share."""
    parts = [part for parts in shots for part in parts if part.missing < 1]
    starting = (min if ragged else max)(parts, key=lambda part: part.first)
    stopping = (max if ragged else min)(parts, key=lambda part: part.last)
    first, last = np.ceil(starting.first / step - TOLERANCE), stopping.last / step + TOLERANCE
    steps = np.floor(last) - first + 1
    if steps < FEWEST_STEPS:
        raise InputError(
            f"Class '{name}' has fewer than {FEWEST_STEPS} steps of {step:g} s: the "
            f"{starting.owner} starts at {starting.first:g} s, and the {stopping.owner} stops at "
            f"{stopping.last:g} s. Check data.step, data.window and data.time_unit."
        )
    if steps * len(parts) > MOST_VALUES:
        raise InputError(
            f"Class '{name}' would hold {steps * len(parts):.3g} values at a step of {step:g} s; "
            f"the limit is {MOST_VALUES:.0e}. Raise data.step or narrow data.window."
        )
    grid = np.round((first + np.arange(steps)) * step, 12)
    if config.window and np.abs(grid).max() < config.window - 2 * step:
        limiting = starting if config.align == "end" else stopping
        log.warning("Class '%s' is shorter than data.window, as is the %s.", name, limiting.owner)
    is_cut_short = stopping.last < max(part.last for part in parts) - step / 2
    if is_cut_short and config.align == "end" and not ragged:
        log.warning("Class '%s' stops at %g s, as does the %s.", name, grid[-1], stopping.owner)
    for part in () if ragged else parts:
        _check_gaps(part, grid, config)
    return _without_clock_offsets(grid, shots, step) if ragged else grid


def _without_clock_offsets(
    grid: np.ndarray, shots: Sequence[Sequence[Aligned]], step: float
) -> np.ndarray:
    """Cut the grid to what all shots share, if only their clocks make their lengths differ."""
    measured = [[part for part in parts if part.missing < 1] for parts in shots]
    firsts = [min(part.first for part in parts) for parts in measured if parts]
    lasts = [max(part.last for part in parts) for parts in measured if parts]
    offset = min(OFFSET_IN_STEPS * step, OFFSET_IN_GRIDS * np.ptp(grid))
    if max(np.ptp(firsts), np.ptp(lasts)) > max(offset, step / 2):
        return grid
    is_shared = (grid >= max(firsts) - TOLERANCE * step) & (grid <= min(lasts) + TOLERANCE * step)
    return grid[is_shared] if is_shared.sum() >= FEWEST_STEPS else grid


def _check_gaps(part: Aligned, grid: np.ndarray, config: DataConfig) -> None:
    """Refuse a gap in the grid longer than `data.max_gap`, by default a quarter of the grid."""
    limit = config.max_gap or np.ptp(grid) / 4
    for start, stop in gaps(part.trace.time):
        if stop - start > limit and ((grid > start) & (grid < stop)).any():
            raise InputError(
                f"The {part.owner} has a gap of {stop - start:.3g} s from {start:.4g} s, and "
                f"data.max_gap is {limit:.3g} s. Raise that, or leave out the shot or the signal."
            )
