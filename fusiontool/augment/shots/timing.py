"""When a shot's plasma ends and when its current is flat."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.records import shot_name
from fusiontool.augment.shots.shot import Shot, Trace
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.hdf5 import SECONDS_PER_UNIT
from fusiontool.runtime.names import match_name

PLASMA_FRACTION_OF_PEAK = 0.1
FLAT_TOP_FRACTION_OF_PLATEAU = 0.9
END_COLUMNS = ("end", "t_end", "end_time", "t_disrupt", "disruption_time", "DownTime")
ONSET_COLUMNS = ("onset", "t_onset", "onset_time", "t_precursor")
FLAT_TOP_COLUMNS = (("flat_top_start", "t_start", "start"), ("flat_top_end", "t_end", "end"))

Lookup = Callable[[Shot], tuple[float, ...] | None]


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
    find_end = lookup("end", config, [END_COLUMNS], lambda trace: (plasma_end(trace),))
    find_flat_top = lookup("flat_top", config, FLAT_TOP_COLUMNS, flat_top)
    find_onset = lookup("onset", config, [ONSET_COLUMNS], _first_non_zero)
    timings = {}
    for shot in shots:
        traces = [shot.signals[name].measured() for name in signals]
        traces = [trace for trace in traces if len(trace.time) > 1] or [shot.measured(signals[0])]
        if (found := find_end(shot)) is not None:
            is_signal = isinstance(config.end, str)
            end, end_kind = found[0], f"the end of '{config.end}'" if is_signal else "data.end"
        elif shot.disruption_time is not None:
            end, end_kind = shot.disruption_time, "the disruption time"
        else:
            end, end_kind = max(trace.time[-1] for trace in traces), "the last sample"
        first, last = find_flat_top(shot) or (-np.inf, np.inf)
        if config.flat_top is not None and not -np.inf < first < last:
            raise InputError(f"data.flat_top gives no start before an end for {shot}.")
        if config.align == "end":
            zero, kind = end, end_kind
        elif config.flat_top is not None:
            zero, kind = first, "the start of the flat-top"
        else:
            zero, kind = min(trace.time[0] for trace in traces), "the first sample"
        (onset,) = find_onset(shot) or (np.nan,)
        disruption = np.nan if shot.disruption_time is None else shot.disruption_time
        timings[shot.name] = Timing(first, min(last, end), end, zero, kind, onset, disruption)
    return timings


def lookup(
    key: str,
    config: DataConfig,
    columns: Sequence[Sequence[str]],
    from_signal: Callable[[Trace], tuple[float, ...] | None],
) -> Lookup:
    """Return the function that gives a shot's times from whichever source `data.KEY` names.

    A side table must have a row for each shot; an empty cell there means that it has no such time.
    """
    source: Mapping[str, Any] | Path | str | None = getattr(config, key)

    @cache
    def side_table(path: Path) -> dict[str, tuple[float, ...]]:
        return _read_side_table(path, config, columns)

    def find(shot: Shot) -> tuple[float, ...] | None:
        if source is None:
            return None
        if isinstance(source, str):
            return from_signal(shot.measured(source))
        known = side_table(source) if isinstance(source, Path) else source
        if shot.name not in known:
            place = f" ({source})" if isinstance(source, Path) else ""
            raise InputError(f"data.{key}{place} has no entry for shot {shot.name}.")
        times = np.atleast_1d(np.array(known[shot.name], dtype=float))
        return tuple(times.tolist()) if np.isfinite(times).all() else None

    return find


def _read_side_table(
    path: Path, config: DataConfig, columns: Sequence[Sequence[str]]
) -> dict[str, tuple[float, ...]]:
    from fusiontool.runtime.tables import read_table

    id_names = (config.shot_column, "shot")
    table = read_table(path, [id_names])
    id_column = table.find(id_names)
    others = [name for name in table.columns if name != id_column]
    values = []
    for names in columns:
        found = [column for name in names if (column := match_name(name, others))]
        if not found and len(others) == len(columns) == 1:
            found = others
        if not found:
            raise InputError(f"{path} needs a column named one of: {listing(names)}.")
        values.append(table.numbers(found[0]) * SECONDS_PER_UNIT[config.time_unit])
    ids = [shot_name(text) for text in table.text(id_column).tolist()]
    is_first = np.isin(np.arange(len(ids)), np.unique(ids, return_index=True)[1])
    table.require(is_first, "this shot already has a row")
    return dict(zip(ids, zip(*values, strict=True), strict=True))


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
