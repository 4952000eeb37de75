"""When a shot's plasma ends and when its current is flat."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fusiontool.augment.config import LAST_SAMPLE, DataConfig
from fusiontool.augment.shots.columns import (
    COUNTDOWN,
    END_COLUMNS,
    FLAT_TOP_CODE,
    FLAT_TOP_COLUMNS,
    ONSET_COLUMNS,
    names_a_disruption,
)
from fusiontool.augment.shots.countdowns import countdown_end, counts_down
from fusiontool.augment.shots.current import early_end, flat_top, has_true_zero, plasma_end
from fusiontool.augment.shots.layouts.record import time_scale
from fusiontool.augment.shots.shot import Shot, Trace
from fusiontool.augment.shots.side_tables import read_side_table
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.names import match_column
from fusiontool.runtime.progress import log
from fusiontool.runtime.units import SINCE_1970

# A time this many durations after a shot's last sample is in another unit.
MOST_DURATIONS_LATE = 10
# An end before this share of the last sample's time is in another unit too.
EARLIEST_END = 0.002
NO_TIME = (-1, -999, -9999)

Times = tuple[float, ...] | None


class _FoundTimes(NamedTuple):
    """Each shot's `times`, the `column` that gave them, and a `phrase` that names the source."""

    times: Mapping[str, Times]
    column: str = ""
    phrase: str = ""


class Timing(NamedTuple):
    """A shot's interval to keep, `first` to `last`, its `end`, and its alignment point `zero`.

    All are in seconds. `onset`, `disruption` and the `flat_top` from its phase codes may be NaN.
    """

    first: float
    last: float
    end: float
    zero: float
    aligned_on: str
    onset: float
    disruption: float
    flat_top: tuple[float, float]


def time_shots(
    shots: Sequence[Shot], signals: Sequence[str], config: DataConfig
) -> dict[str, Timing]:
    """Apply `data.end`, `data.flat_top`, `data.onset` and `data.align` to each shot."""
    ends = _find("end", shots, config, [END_COLUMNS], _end_in)
    flat_tops = _find("flat_top", shots, config, FLAT_TOP_COLUMNS, _flat_top_in).times
    onsets = _find("onset", shots, config, [ONSET_COLUMNS], _first_non_zero).times
    ends_disrupt = names_a_disruption(ends.column)
    cuts_at_rest = config.end is None and has_true_zero([s.current for s in shots if s.current])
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
        elif np.isfinite(disruption) and config.end != LAST_SAMPLE:
            _plausible((disruption,), span, "The disruption time", shot)
            end, end_kind = disruption, "the disruption time"
        elif cuts_at_rest and shot.current and (end := early_end(shot.current)) is not None:
            end_kind = "the end of the plasma current"
        else:
            end, end_kind = span[1], "the last sample"
        if shot.disrupts and np.isnan(disruption):
            disruption = end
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
        coded = _coded_flat_top(shot.phases) if shot.phases else (np.nan, np.nan)
        last = min(last, end)
        timings[shot.name] = Timing(first, last, end, zero, kind, onset, disruption, coded)
    return timings


def _plausible(times: Times, span: tuple[float, float], source: str, shot: Shot) -> float | None:
    """The first of `times`, checked against the shot's span, or None if there is no such time."""
    # Tables mark that by a negative time.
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
) -> _FoundTimes:
    """The shots' times from whichever source `data.KEY` names."""
    source = getattr(config, key)
    if isinstance(source, Path):
        table, names, found = read_side_table(source, config, columns)
        times = [_seconds(table.numbers(c), table.unit(c), config, source) for c in found]
        known = dict(zip(names, zip(*times, strict=True), strict=True))
        return _FoundTimes(_listed(known, shots, f"data.{key} ({source})"), found[0], f"data.{key}")
    if isinstance(source, dict):
        listed = _listed(source, shots, f"data.{key}", zero_is_none=False)
        return _FoundTimes(listed, "", f"data.{key}")
    if isinstance(source, tuple):
        return _from_columns(source, shots, config)
    if source in (None, LAST_SAMPLE):
        return _FoundTimes({})
    traces = {shot.name: shot.signals[source].measured() for shot in shots}
    is_empty = not any(len(trace.time) for trace in traces.values())
    if is_empty and not match_column(columns[0], [source]):
        raise InputError(f"data.{key}: no shot has a value for '{source}'.")
    if len(columns) == 1 and _holds_times(list(traces.values()), source, columns[0]):
        return _from_columns([source], shots, config)
    if len(columns) == 1 and counts_down(list(traces.values()), config):
        ends = {name: [countdown_end(trace, config)] for name, trace in traces.items()}
        return _FoundTimes(_listed(ends, shots, source), COUNTDOWN, f"'{source}'")
    derived = {shot.name: from_signal(shot.measured(source)) for shot in shots}
    return _FoundTimes(derived, "", f"the end of '{source}'")


def _listed(
    known: Mapping[str, Any], shots: Sequence[Shot], source: str, zero_is_none: bool = True
) -> dict[str, Times]:
    """Look up each shot's times in `known`. An empty entry, or a lone 0 in a file, gives None."""
    found: dict[str, Times] = {}
    for shot in shots:
        if shot.name not in known:
            raise InputError(f"{source} has no entry for shot {shot.name}.")
        times = np.atleast_1d(np.array(known[shot.name], dtype=float))
        is_given = np.isfinite(times).all() and (times.any() or not zero_is_none)
        found[shot.name] = tuple(times.tolist()) if is_given else None
    return found


def _from_columns(columns: Sequence[str], shots: Sequence[Shot], config: DataConfig) -> _FoundTimes:
    known = {
        shot.name: [
            _stated_time(shot.signals[name].measured(), config, f"'{name}' of {shot}")
            for name in columns
        ]
        for shot in shots
    }
    return _FoundTimes(_listed(known, shots, columns[0]), columns[0], f"'{columns[0]}'")


def _holds_times(traces: Sequence[Trace], name: str, usual_names: tuple[str, ...]) -> bool:
    """Whether a column holds one value per shot, other than a label's zeros and ones."""
    values = [np.unique(trace.values) for trace in traces]
    is_binary = np.isin(np.concatenate(values), (0, 1)).all()
    is_label = is_binary and not match_column(usual_names, [name])
    return max(map(len, values)) <= 1 and not is_label


def _seconds(times: np.ndarray, unit: str, config: DataConfig, owner: object) -> np.ndarray:
    if unit == SINCE_1970:
        raise InputError(f"{owner} has dates. Give the times in seconds on each shot's own clock.")
    return np.where(np.isin(times, NO_TIME), np.nan, times * time_scale(unit, config, owner))


def _stated_time(column: Trace, config: DataConfig, owner: str) -> float | None:
    """The time, in seconds, that a shot's rows repeat."""
    if len(values := np.unique(column.values)) > 1:
        raise InputError(
            f"{owner} should be one time, but runs from {values[0]:g} to {values[-1]:g}."
        )
    return float(_seconds(values, column.units, config, owner)[0]) if len(values) else None


def disruption_time(column: Trace, config: DataConfig, owner: str) -> float | None:
    """The disruption time, from a column that holds it in some rows or counts down to it."""
    if counts_down([column], config):
        return countdown_end(column, config)
    given = column.values > 0
    positive = Trace(column.time[given], column.values[given], column.units)
    return _stated_time(positive, config, owner)


def _end_in(signal: Trace) -> Times:
    """The end of a shot: when a flag is raised for good, or else when a current ends."""
    is_flag = np.isin(signal.values, (0, 1)).all()
    if is_flag and not signal.values[0] and (signal.values[-1] or not signal.values.any()):
        return _first_non_zero(signal)
    return (plasma_end(signal),)


def _flat_top_in(signal: Trace) -> Times:
    """The start and end of the flat-top, from phase codes, a flag or a current."""
    if np.isin(signal.values, (0, 1, 2, 3)).all() and signal.values.max() > 1:
        during = signal.time[signal.values == FLAT_TOP_CODE]
        return (during[0], during[-1]) if len(during) else None
    return flat_top(signal) if signal.values.any() else None


def _coded_flat_top(codes: Trace) -> tuple[float, float]:
    """When the flat-top and the ramp-down start. A phase that never comes starts at infinity."""
    start, end = (codes.time[codes.values >= FLAT_TOP_CODE + k].min(initial=np.inf) for k in (0, 1))
    return start, end


def _first_non_zero(label: Trace) -> tuple[float] | None:
    return (float(label.time[label.values != 0][0]),) if label.values.any() else None
