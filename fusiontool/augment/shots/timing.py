"""When a shot's plasma ends and when its current is flat."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.columns import (
    COUNTDOWN,
    DISRUPTION_COLUMNS,
    END_COLUMNS,
    FLAT_TOP_COLUMNS,
    ONSET_COLUMNS,
)
from fusiontool.augment.shots.layouts.record import time_scale
from fusiontool.augment.shots.shot import Shot, Trace
from fusiontool.augment.shots.side_tables import read_side_table
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.names import match_column
from fusiontool.runtime.progress import log
from fusiontool.runtime.units import SECONDS_PER_UNIT, seconds_per

PLASMA_FRACTION_OF_PEAK = 0.1
FLAT_TOP_FRACTION_OF_PLATEAU = 0.9
# A time this many durations after a shot's last sample is in another unit.
MOST_DURATIONS_LATE = 10
# And so is an end before this share of the last sample's time.
EARLIEST_END = 0.002
NO_TIME = (-1, -999, -9999)

Times = tuple[float, ...] | None


class Found(NamedTuple):
    """The `times` of each shot, the `column` that gave them, and a phrase for that."""

    times: Mapping[str, Times]
    column: str = ""
    phrase: str = ""


class Timing(NamedTuple):
    """The stretch of a shot to keep, its alignment point, and its onset and disruption or NaN."""

    first: float
    last: float
    end: float
    zero: float
    aligned_on: str
    onset: float
    disruption: float


def time_shots(
    shots: Sequence[Shot], signals: Sequence[str], config: DataConfig
) -> dict[str, Timing]:
    """Apply `data.end`, `data.flat_top`, `data.onset` and `data.align` to each shot."""
    ends = _find("end", shots, config, [END_COLUMNS], _end_in)
    flat_tops = _find("flat_top", shots, config, FLAT_TOP_COLUMNS, _flat_top_in).times
    onsets = _find("onset", shots, config, [ONSET_COLUMNS], _first_non_zero).times
    ends_disrupt = match_column((*DISRUPTION_COLUMNS, COUNTDOWN), [ends.column])
    timings = {}
    for shot in shots:
        traces = [shot.signals[name].measured() for name in signals]
        traces = [trace for trace in traces if len(trace.time) > 1] or [shot.measured(signals[0])]
        span = min(trace.time[0] for trace in traces), max(trace.time[-1] for trace in traces)
        disruption = np.nan if shot.disruption_time is None else shot.disruption_time
        if (end := _plausible(ends.times.get(shot.name), span, "data.end", shot)) is not None:
            if 0 < end < EARLIEST_END * span[1]:
                raise _in_another_unit("data.end", end, shot, span)
            end_kind, disruption = ends.phrase, end if ends_disrupt else disruption
        elif np.isfinite(disruption):
            _plausible((disruption,), span, "The disruption time", shot)
            end, end_kind = disruption, "the disruption time"
        else:
            end, end_kind = span[1], "the last sample"
        first, last = flat_tops.get(shot.name) or (-np.inf, np.inf)
        if config.flat_top is not None and not -np.inf < first < last:
            raise InputError(f"data.flat_top gives no start before an end for {shot}.")
        if config.flat_top is not None:
            _plausible((last,), span, "The end of data.flat_top", shot)
        if config.align == "end":
            zero, kind = end, end_kind
        elif config.flat_top is not None:
            zero, kind = first, "the start of the flat-top"
        else:
            zero, kind = span[0], "the first sample"
        onset = _plausible(onsets.get(shot.name), span, "data.onset", shot)
        onset = np.nan if onset is None else onset
        timings[shot.name] = Timing(first, min(last, end), end, zero, kind, onset, disruption)
    return timings


def _plausible(times: Times, span: tuple[float, float], source: str, shot: Shot) -> float | None:
    """Tables mark a shot that has no such time by a negative one."""
    first, last = span
    if times is None or times[0] < min(first, 0):
        return None
    if times[0] > last + MOST_DURATIONS_LATE * (last - first):
        raise _in_another_unit(source, times[0], shot, span)
    if times[0] > last + (last - first):
        log.warning("%s is %g s for %s, whose signals end at %g s.", source, times[0], shot, last)
    return times[0]


def _in_another_unit(source: str, time: float, shot: Shot, span: tuple[float, float]) -> InputError:
    return InputError(
        f"{source} is {time:g} s for {shot}, whose signals end at {span[1]:g} s. State its "
        "unit in the column's name, as in 't_disrupt [ms]', or check data.time_unit."
    )


def _find(
    key: str,
    shots: Sequence[Shot],
    config: DataConfig,
    columns: Sequence[tuple[str, ...]],
    from_signal: Callable[[Trace], Times],
) -> Found:
    """The shots' times from whichever source `data.KEY` names."""
    source = getattr(config, key)
    if isinstance(source, Path):
        table, names, found = read_side_table(source, config, columns)
        times = [_seconds(table.numbers(c), table.header.unit(c), config, source) for c in found]
        known = dict(zip(names, zip(*times, strict=True), strict=True))
        return Found(_listed(known, shots, f"data.{key} ({source})"), found[0], f"data.{key}")
    if isinstance(source, dict):
        return Found(_listed(source, shots, f"data.{key}", zero_is_none=False), "", f"data.{key}")
    if isinstance(source, tuple):
        return _from_columns(source, shots, config)
    if source is None:
        return Found({})
    traces = {shot.name: shot.signals[source].measured() for shot in shots}
    if not any(len(trace.time) for trace in traces.values()) and not match_column(
        columns[0], [source]
    ):
        raise InputError(f"data.{key}: no shot has a value for '{source}'.")
    if len(columns) == 1 and _holds_times(list(traces.values()), source, columns[0]):
        return _from_columns([source], shots, config)
    if len(columns) == 1 and counts_down(list(traces.values()), config):
        ends = {name: [countdown_end(trace, config)] for name, trace in traces.items()}
        return Found(_listed(ends, shots, source), COUNTDOWN, f"'{source}'")
    derived = {shot.name: from_signal(shot.measured(source)) for shot in shots}
    return Found(derived, "", f"the end of '{source}'")


def _listed(
    known: Mapping[str, Any], shots: Sequence[Shot], source: str, zero_is_none: bool = True
) -> dict[str, Times]:
    """Each shot needs an entry. An empty one, or a lone 0 in a file, means no such time."""
    found: dict[str, Times] = {}
    for shot in shots:
        if shot.name not in known:
            raise InputError(f"{source} has no entry for shot {shot.name}.")
        times = np.atleast_1d(np.array(known[shot.name], dtype=float))
        is_given = np.isfinite(times).all() and (times.any() or not zero_is_none)
        found[shot.name] = tuple(times.tolist()) if is_given else None
    return found


def _from_columns(columns: Sequence[str], shots: Sequence[Shot], config: DataConfig) -> Found:
    known = {
        shot.name: [
            _stated_time(shot.signals[name].measured(), config, f"'{name}' of {shot}")
            for name in columns
        ]
        for shot in shots
    }
    return Found(_listed(known, shots, columns[0]), columns[0], f"'{columns[0]}'")


def _holds_times(traces: Sequence[Trace], name: str, usual_names: tuple[str, ...]) -> bool:
    """One value per shot, unless those are a label's zeros and ones."""
    values = [np.unique(trace.values) for trace in traces]
    is_label = np.isin(np.concatenate(values), (0, 1)).all() and not match_column(
        usual_names, [name]
    )
    return max(map(len, values)) <= 1 and not is_label


def _seconds(times: np.ndarray, unit: str, config: DataConfig, owner: object) -> np.ndarray:
    return np.where(np.isin(times, NO_TIME), np.nan, times * time_scale(unit, config, owner))


def _stated_time(column: Trace, config: DataConfig, owner: str) -> float | None:
    """The time, in seconds, that a shot's rows repeat."""
    if len(values := np.unique(column.values)) > 1:
        raise InputError(
            f"{owner} should be one time, but runs from {values[0]:g} to {values[-1]:g}."
        )
    return float(_seconds(values, column.units, config, owner)[0]) if len(values) else None


def disruption_time(column: Trace, config: DataConfig, owner: str) -> float | None:
    """From a column that holds the time in some rows, or counts down to it."""
    if counts_down([column], config):
        return countdown_end(column, config)
    given = column.values > 0
    return _stated_time(
        Trace(column.time[given], column.values[given], column.units), config, owner
    )


def counts_down(traces: Sequence[Trace], config: DataConfig) -> bool:
    """Whether a column's positive values are the time left until one moment of each shot."""
    moments = [(_moments(trace, config), trace) for trace in traces]
    is_steady = [_is_steady(some, trace) for some, trace in moments if len(some) > 2]
    return bool(is_steady) and all(is_steady)


def countdown_end(countdown: Trace, config: DataConfig) -> float | None:
    moments = _moments(countdown, config)
    return float(np.median(moments)) if len(moments) else None


def _moments(countdown: Trace, config: DataConfig) -> np.ndarray:
    """What each row counts down to. The right unit is the one in which they all agree."""
    # Some tables hold the countdown at 0 after the disruption, and others mark quiet shots by -1.
    before = countdown.values > 0
    stated = seconds_per(countdown.units) or SECONDS_PER_UNIT[config.time_unit]
    tries = [countdown.time[before] + countdown.values[before] * s for s in (stated, 1, 1e-3, 1e-6)]
    return next((some for some in tries if len(some) > 2 and _is_steady(some, countdown)), tries[0])


def _is_steady(moments: np.ndarray, countdown: Trace) -> bool:
    return bool(np.ptp(moments) < 0.01 * np.ptp(countdown.time[countdown.values > 0]))


def _end_in(signal: Trace) -> Times:
    """Where a flag is raised for good, or else where a current ends."""
    is_flag = np.isin(signal.values, (0, 1)).all()
    if is_flag and not signal.values[0] and (signal.values[-1] or not signal.values.any()):
        return _first_non_zero(signal)
    return (plasma_end(signal),)


def _flat_top_in(signal: Trace) -> Times:
    return flat_top(signal) if signal.values.any() else None


def _first_non_zero(label: Trace) -> tuple[float] | None:
    return (float(label.time[label.values != 0][0]),) if label.values.any() else None


def _current_magnitude(current: Trace) -> np.ndarray:
    """The current without single spikes, and with its main direction positive."""
    smooth = median_filter(current.values, size=5, mode="nearest")
    return smooth * np.sign(smooth[np.abs(smooth).argmax()])


def plasma_end(current: Trace) -> float:
    """The last time at which the current has a tenth of its peak."""
    size = _current_magnitude(current)
    return float(current.time[size >= PLASMA_FRACTION_OF_PEAK * size.max()][-1])


def flat_top(current: Trace) -> tuple[float, float]:
    """The first and last time at which the current has 90% of its plateau.

    The plateau is the median over the time that the current spends above half its peak.
    """
    size = _current_magnitude(current)
    high = size >= size.max() / 2
    durations = np.gradient(current.time)
    plateau = np.quantile(size[high], 0.5, weights=durations[high], method="inverted_cdf")
    flat = current.time[size >= FLAT_TOP_FRACTION_OF_PLATEAU * plateau]
    return float(flat[0]), float(flat[-1])
