"""Align each class's shots in time and put them on one regular grid."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.alignment import TOLERANCE, Aligned, align, check_missing
from fusiontool.augment.shots.columns import is_actuator
from fusiontool.augment.shots.fine_rows import FineRows, fine_times, gather_fine_rows
from fusiontool.augment.shots.forms import is_continuous
from fusiontool.augment.shots.grid import class_grid, data_step
from fusiontool.augment.shots.outliers import find_outliers
from fusiontool.augment.shots.resample import is_unmeasured, lost_noise, resample
from fusiontool.augment.shots.shot import Shot, Trace
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.shots.timing import Timing
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.progress import log


class _Gridded(NamedTuple):
    """One signal of all shots: `values` and `clean` as in `ShotClass`, and what was measured.

    For each shot, `outliers` has the outliers' times, and `trusted` the other measured points.
    """

    values: np.ndarray
    clean: np.ndarray
    outliers: list[np.ndarray]
    trusted: list[Trace]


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
        name: [align(shot, signal, timings[name], config) for signal in signals]
        for name, shot in shots.items()
    }
    for group in members.values():
        check_missing([aligned[shot.name] for shot in group], config, ragged)
    step = config.step or data_step([part for parts in aligned.values() for part in parts])
    return [
        _prepare_class(name, group, signals, aligned, timings, step, config, ragged)
        for name, group in members.items()
    ]


def _prepare_class(
    name: str,
    shots: Sequence[Shot],
    signals: Sequence[str],
    aligned: Mapping[str, Sequence[Aligned]],
    timings: Mapping[str, Timing],
    step: float,
    config: DataConfig,
    ragged: bool,
) -> tuple[ShotClass, dict[str, Any]]:
    names = [shot.name for shot in shots]
    parts, times = [aligned[shot] for shot in names], [timings[shot] for shot in names]
    grid = class_grid(name, parts, step, config, ragged)
    gridded = [_on_grid(one, grid, step) for one in zip(*parts, strict=True)]
    fine, noise = FineRows.none(len(names), len(signals)), None
    if ragged and not config.step:
        rows = [max((fine_times(part.kept_rows, step) for part in own), key=len) for own in parts]
        fine = gather_fine_rows(rows, [signal.trusted for signal in gridded])
        noise = np.stack([_lost_noise(signal, grid, step) for signal in gridded], axis=2)
    prepared = ShotClass(
        name=name,
        shots=names,
        signals=list(signals),
        units=[_units(shots, signal) for signal in signals],
        time=grid,
        values=np.stack([signal.values for signal in gridded], axis=2),
        clean=np.stack([signal.clean for signal in gridded], axis=2),
        onsets=np.array([timing.onset - timing.zero for timing in times]),
        disruptions=_disruptions(times, name in config.disruptive),
        flat_tops=np.array([np.subtract(timing.flat_top, timing.zero) for timing in times]),
        fine=fine,
        lost_noise=noise if noise is not None and noise.any() else None,
        clean_among=partial(_clean_among, dict(zip(names, parts, strict=True)), step),
    )
    account = {
        "aligned_on": listing(dict.fromkeys(timing.aligned_on for timing in times)),
        "time_range": [float(grid[0]), float(grid[-1])],
        "step": step,
        **_count_points([part for own in parts for part in own if part.missing < 1], grid, step),
        "outliers": _name_outliers(names, signals, gridded),
    }
    return prepared, account


def _disruptions(timings: Sequence[Timing], is_declared: bool) -> np.ndarray:
    """Disruption times from the alignment point. If only declared, a shot disrupts at its end."""
    known = np.array([timing.disruption - timing.zero for timing in timings])
    ends = [timing.end - timing.zero if is_declared else np.nan for timing in timings]
    return np.where(np.isnan(known), ends, known)


def _on_grid(parts: Sequence[Aligned], grid: np.ndarray, step: float) -> _Gridded:
    """Resample one signal of all shots, with and without its outliers."""
    values, clean = np.full((2, len(parts), len(grid)), np.nan)
    flags = find_outliers([part.trace for part in parts], is_actuator(parts[0].signal))
    times, kept = [], []
    continuous = is_continuous([part.trace.values for part in parts])
    for index, (part, is_outlier) in enumerate(zip(parts, flags, strict=True)):
        inside = (grid >= part.first - TOLERANCE * step) & (grid <= part.last + TOLERANCE * step)
        time, measured, units = part.trace
        times.append(time[is_outlier & (time >= part.first) & (time <= part.last)])
        kept.append(trusted := Trace(time[~is_outlier], measured[~is_outlier], units))
        if inside.any() and part.missing < 1:
            values[index, inside] = resample(part.trace, grid[inside], step, continuous)
            if len(trusted.time) > 1:
                inside &= ~is_unmeasured(trusted.time, part.rows, grid, step)
                clean[index, inside] = resample(trusted, grid[inside], step, continuous)
    return _Gridded(values, clean, times, kept)


def _lost_noise(signal: _Gridded, grid: np.ndarray, step: float) -> np.ndarray:
    """The `lost_noise` (shot, time) of one signal. It is 0 for a flag or an angle."""
    noise = np.zeros_like(signal.clean)
    if is_continuous([trace.values for trace in signal.trusted]):
        for own, known, trace in zip(noise, np.isfinite(signal.clean), signal.trusted, strict=True):
            if known.any():
                own[known] = lost_noise(trace, grid[known], step)
    return noise


def _clean_among(
    aligned: Mapping[str, Sequence[Aligned]], step: float, shots: list[str], grid: np.ndarray
) -> np.ndarray:
    by_signal = zip(*(aligned[shot] for shot in shots), strict=True)
    return np.stack([_on_grid(parts, grid, step).clean for parts in by_signal], axis=2)


def _name_outliers(
    shots: Sequence[str], signals: Sequence[str], gridded: Sequence[_Gridded]
) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {signal: [] for signal in signals}
    for signal, found in zip(signals, gridded, strict=True):
        for shot, times, rest in zip(shots, found.outliers, found.trusted, strict=True):
            if len(times) and not len(rest.time):
                log.warning(
                    "'%s' of shot %s is dead or in another unit, and left out.", signal, shot
                )
                named[signal].append(f"{shot} throughout")
            else:
                named[signal] += [f"{shot} at {time:.4g} s" for time in times]
    return {signal: found for signal, found in named.items() if found}


def _units(shots: Sequence[Shot], signal: str) -> str:
    stated = {units: shot for shot in shots if (units := shot.signals[signal].units)}
    if len(stated) > 1:
        cases = listing(f"{units} in shot {shot.name}" for units, shot in stated.items())
        raise InputError(f"Signal '{signal}' has different units: {cases}.")
    return next(iter(stated), "")


def _count_points(parts: Sequence[Aligned], grid: np.ndarray, step: float) -> dict[str, int]:
    """Count measured points, those off the grid, and those that share a time bin with another."""
    total = outside = dropped = 0
    for part in parts:
        bins = np.rint((part.trace.time - grid[0]) / step)
        bins = bins[(bins >= 0) & (bins < len(grid))]
        total += part.points
        outside += part.points - len(bins)
        dropped += int(np.count_nonzero(np.diff(bins) == 0))
    return {"points_read": total, "points_outside": outside, "points_dropped": dropped}
