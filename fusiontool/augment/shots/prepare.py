"""Align each class's shots in time and put them on one regular grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.fine_rows import FineRows, fine_times, gather_fine_rows
from fusiontool.augment.shots.forms import is_continuous
from fusiontool.augment.shots.outliers import find_outliers
from fusiontool.augment.shots.resample import gaps, in_holes, resample, typical_step
from fusiontool.augment.shots.shot import Shot, Trace
from fusiontool.augment.shots.shot_class import FEWEST_STEPS, ShotClass
from fusiontool.augment.shots.timing import Timing
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.progress import log

MOST_VALUES = 200_000_000
# In steps. Times stored as float32 miss the grid by about this much.
TOLERANCE = 0.01
# Shots that start and stop this close together, in steps and as a share of the grid, are of one
# length: only their clocks differ.
JITTER_IN_STEPS, JITTER_IN_GRIDS = 2.5, 0.02


@dataclass(frozen=True)
class _Aligned:
    """One signal of one shot, with time 0 at the alignment point, up to the end of the plasma.

    `first` and `last` bound the part that is both measured and to be kept, and `missing` is the
    share of the shot's window that it lacks. `rows` are the times of its rows, also the NaN ones.
    """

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


def prepare(
    members: Mapping[str, Sequence[Shot]],
    signals: Sequence[str],
    timings: Mapping[str, Timing],
    config: DataConfig,
    ragged: bool,
) -> list[tuple[ShotClass, dict[str, Any]]]:
    """Return each class on its grid, with an account of what was done to it.

    A `ragged` grid spans all there is, and shots may lack any part of it. Otherwise it spans what
    all shots share.
    """
    shots = {shot.name: shot for group in members.values() for shot in group}
    aligned = {
        name: [_align(shot, signal, timings[name], config) for signal in signals]
        for name, shot in shots.items()
    }
    for group in members.values():
        _check_missing([aligned[shot.name] for shot in group], config, ragged)
    step = config.step or _data_step([part for parts in aligned.values() for part in parts])
    prepared = []
    for name, group in members.items():
        names = [shot.name for shot in group]
        parts = [part for shot in names for part in aligned[shot] if part.missing < 1]
        grid = _grid(name, parts, step, config, ragged)
        if ragged:
            grid = _without_jitter(grid, [aligned[shot] for shot in names], step)
        by_signal = zip(*(aligned[shot] for shot in names), strict=True)
        values, clean, outliers, trusted = zip(
            *(_on_grid(one, grid, step) for one in by_signal), strict=True
        )
        zeros = np.array([timings[shot].zero for shot in names])
        prepared_class = ShotClass(
            name=name,
            shots=names,
            signals=list(signals),
            units=[_units(group, signal) for signal in signals],
            time=grid,
            values=np.stack(values, axis=2),
            clean=np.stack(clean, axis=2),
            onsets=np.array([timings[shot].onset for shot in names]) - zeros,
            disruptions=_disruptions([timings[shot] for shot in names], name in config.disruptive),
            flat_tops=np.array([timings[shot].flat_top for shot in names]) - zeros[:, None],
            fine=_fine_rows(
                [aligned[shot] for shot in names], trusted, step, ragged and not config.step
            ),
            clean_among=partial(_clean_among, {shot: aligned[shot] for shot in names}, step),
        )
        account = {
            "aligned_on": listing(dict.fromkeys(timings[shot].aligned_on for shot in names)),
            "time_range": [float(grid[0]), float(grid[-1])],
            "step": step,
            **_count_points(parts, grid, step),
            "outliers": _name_outliers(names, signals, outliers),
        }
        prepared.append((prepared_class, account))
    return prepared


def _disruptions(timings: Sequence[Timing], is_declared: bool) -> np.ndarray:
    """Times from the alignment point. A shot declared disruptive disrupts at its end."""
    known = np.array([timing.disruption - timing.zero for timing in timings])
    ends = [timing.end - timing.zero if is_declared else np.nan for timing in timings]
    return np.where(np.isnan(known), ends, known)


def _align(shot: Shot, signal: str, timing: Timing, config: DataConfig) -> _Aligned:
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
            f"outside the stretch to keep, {first + timing.zero:g} to {last + timing.zero:g} s. "
            "Check data.window, data.end, data.flat_top and data.time_unit."
        )
    if len(trace.time) < 2:
        return _Aligned(owner, trace, rows, 0, -1, 1, len(time))
    start, stop = np.clip(trace.time[[0, -1]], first, last)
    covered = stop - start - np.diff(gaps(trace.time).clip(first, last)).sum()
    missing = 1 - covered / np.ptp(np.clip(rows[[0, -1]], first, last))
    return _Aligned(owner, trace, rows, start, stop, missing, len(time))


def _check_missing(shots: Sequence[Sequence[_Aligned]], config: DataConfig, ragged: bool) -> None:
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


def _data_step(parts: Sequence[_Aligned]) -> float:
    intervals = np.concatenate([np.diff(part.kept_times) for part in parts])
    if not intervals.size:
        raise InputError("data.window holds at most one point of each signal. Widen it.")
    return typical_step(intervals)


def _grid(
    name: str, parts: Sequence[_Aligned], step: float, config: DataConfig, ragged: bool
) -> np.ndarray:
    opening = (min if ragged else max)(parts, key=lambda part: part.first)
    closing = (max if ragged else min)(parts, key=lambda part: part.last)
    first, last = np.ceil(opening.first / step - TOLERANCE), closing.last / step + TOLERANCE
    steps = np.floor(last) - first + 1
    if steps < FEWEST_STEPS:
        raise InputError(
            f"Class '{name}' has fewer than {FEWEST_STEPS} steps of {step:g} s: the "
            f"{opening.owner} starts at {opening.first:g} s, and the {closing.owner} stops at "
            f"{closing.last:g} s. Check data.step, data.window and data.time_unit."
        )
    if steps * len(parts) > MOST_VALUES:
        raise InputError(
            f"Class '{name}' would hold {steps * len(parts):.3g} values at a step of {step:g} s; "
            f"the limit is {MOST_VALUES:.0e}. Raise data.step or narrow data.window."
        )
    grid = np.round((first + np.arange(steps)) * step, 12)
    if config.window and np.abs(grid).max() < config.window - 2 * step:
        limiting = opening if config.align == "end" else closing
        log.warning("Class '%s' is shorter than data.window, as is the %s.", name, limiting.owner)
    if (
        not ragged
        and closing.last < max(part.last for part in parts) - step / 2
        and config.align == "end"
    ):
        log.warning("Class '%s' stops at %g s, as does the %s.", name, grid[-1], closing.owner)
    for part in () if ragged else parts:
        _check_gaps(part, grid, config)
    return grid


def _without_jitter(
    grid: np.ndarray, shots: Sequence[Sequence[_Aligned]], step: float
) -> np.ndarray:
    """Cut the grid to what all shots share, if they are of one length."""
    measured = [[part for part in parts if part.missing < 1] for parts in shots]
    firsts = [min(part.first for part in parts) for parts in measured if parts]
    lasts = [max(part.last for part in parts) for parts in measured if parts]
    jitter = min(JITTER_IN_STEPS * step, JITTER_IN_GRIDS * np.ptp(grid))
    if max(np.ptp(firsts), np.ptp(lasts)) > max(jitter, step / 2):
        return grid
    is_shared = (grid >= max(firsts) - TOLERANCE * step) & (grid <= min(lasts) + TOLERANCE * step)
    return grid[is_shared] if is_shared.sum() >= FEWEST_STEPS else grid


def _fine_rows(
    shots: Sequence[Sequence[_Aligned]],
    trusted: Sequence[Sequence[Trace]],
    step: float,
    is_wanted: bool,
) -> FineRows:
    def kept_rows(part: _Aligned) -> np.ndarray:
        return part.rows[(part.rows >= part.first) & (part.rows <= part.last)]

    if not is_wanted:
        return FineRows.none(len(shots), len(trusted))
    times = [max((fine_times(kept_rows(part), step) for part in parts), key=len) for parts in shots]
    return gather_fine_rows(times, trusted)


def _on_grid(
    parts: Sequence[_Aligned], grid: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], list[Trace]]:
    """One signal in each shot: as `values`, as `clean`, its outliers' times, and the rest."""
    values, clean = np.full((2, len(parts), len(grid)), np.nan)
    flags, times, kept = find_outliers([part.trace for part in parts]), [], []
    continuous = is_continuous([part.trace.values for part in parts])
    for index, (part, is_outlier) in enumerate(zip(parts, flags, strict=True)):
        inside = (grid >= part.first - TOLERANCE * step) & (grid <= part.last + TOLERANCE * step)
        time, measured, units = part.trace
        times.append(time[is_outlier & (time >= part.first) & (time <= part.last)])
        kept.append(trusted := Trace(time[~is_outlier], measured[~is_outlier], units))
        if inside.any() and part.missing < 1:
            values[index, inside] = resample(part.trace, grid[inside], step, continuous)
            if len(trusted.time) > 1:
                inside &= ~in_holes(trusted.time, part.rows, grid, step)
                clean[index, inside] = resample(trusted, grid[inside], step, continuous)
            else:
                log.warning(
                    "The %s is dead or in another unit: its size is far from the other shots'.",
                    part.owner,
                )
    return values, clean, times, kept


def _clean_among(
    aligned: Mapping[str, Sequence[_Aligned]], step: float, shots: list[str], grid: np.ndarray
) -> np.ndarray:
    by_signal = zip(*(aligned[shot] for shot in shots), strict=True)
    return np.stack([_on_grid(parts, grid, step)[1] for parts in by_signal], axis=2)


def _name_outliers(
    shots: Sequence[str], signals: Sequence[str], times: Sequence[Sequence[np.ndarray]]
) -> dict[str, list[str]]:
    named = {
        signal: [
            f"{shot} at {t:.4g} s" for shot, some in zip(shots, found, strict=True) for t in some
        ]
        for signal, found in zip(signals, times, strict=True)
    }
    return {signal: found for signal, found in named.items() if found}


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
