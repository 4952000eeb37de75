"""Tell the columns that label a shot from those that measure it, by name and content."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.columns import names_a_disruption
from fusiontool.augment.shots.countdowns import countdown_end, counts_down
from fusiontool.augment.shots.shot import Shot, Trace
from fusiontool.augment.shots.timing import disruption_time
from fusiontool.runtime.progress import log


def read_labels(shots: Mapping[str, Shot], config: DataConfig) -> dict[str, Shot]:
    """Move countdowns, disruption times and disruption flags out of the shots' signals.

    Those whose name speaks of a disruption say when a shot disrupts, unless its file did already.
    """
    columns = dict.fromkeys(name for shot in shots.values() for name in shot.signals)
    kinds = {name: _kind(name, shots.values(), config) for name in columns}
    # A countdown comes first, since a quench time may lie a little after the disruption.
    labels = sorted((name for name in kinds if kinds[name]), key=kinds.__getitem__)
    for name in labels:
        if not names_a_disruption(name) and name not in config.time_columns:
            log.warning("'%s' is a countdown, and no signal. data.end can align on it.", name)
        elif name in config.signals:
            log.warning("'%s' is a label, so it is not modelled as a signal.", name)
    return {
        name: _labelled(shot, {label: kinds[label] for label in labels}, config)
        for name, shot in shots.items()
    }


def _kind(name: str, shots: Collection[Shot], config: DataConfig) -> str:
    """Classify a column as "countdown", "fixed time" or "flag", or as "" if it is a signal."""
    traces = [shot.signals[name].measured() for shot in shots if name in shot.signals]
    if counts_down(traces, config):
        return "countdown" if any(_runs_out(trace, config) for trace in traces) else ""
    if not names_a_disruption(name):
        return ""
    if all(np.isin(trace.values, (0, 1)).all() for trace in traces):
        return "flag"
    is_fixed = all(len(np.unique(trace.values[trace.values > 0])) <= 1 for trace in traces)
    return "fixed time" if is_fixed else ""


def _runs_out(countdown: Trace, config: DataConfig) -> bool:
    """Whether it reaches 0 near the shot's end, unlike a signal that falls by 1 per second."""
    end = countdown_end(countdown, config)
    return end is not None and end < countdown.time[-1] + np.ptp(countdown.time)


def _labelled(shot: Shot, kinds: Mapping[str, str], config: DataConfig) -> Shot:
    """The shot with the disruption time or flag that its label columns give."""
    time, disrupts = shot.disruption_time, shot.disrupts
    for name in filter(names_a_disruption, kinds):
        if name not in shot.signals or not len((trace := shot.signals[name].measured()).time):
            continue
        if kinds[name] == "flag":
            disrupts |= bool(trace.values.any())
        elif time is None and kinds[name] == "countdown":
            time = countdown_end(trace, config)
        elif time is None:
            stated = disruption_time(trace, config, f"'{name}' of {shot}")
            # Such a name may also hold how long the quench took.
            time = stated if stated and stated > shot.span[0] + shot.duration / 4 else None
    return replace(shot, disruption_time=time, disrupts=disrupts, label_columns=tuple(kinds))
