"""What the guard finds in a stored video, and the file that keeps it."""

import json
from collections.abc import Iterable
from concurrent.futures import Executor
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.guard.alarm import Alarm, Cleared, Moment
from fusiontool.hotspot.guard.guard import Guard, Sight
from fusiontool.hotspot.video.video import Video
from fusiontool.runtime.hdf5 import open_hdf5, reading

BLIND_COLUMNS = ["why", "first_frame", "last_frame", "start_time", "end_time"]
_TYPES = {"time": float, "p_hot_spot": float, "peak": float, "cleared_frame": float}


class Readings(NamedTuple):
    """Each region's `peaks` by frame, the limits' `alarms`, and the spans that were `blind`."""

    peaks: pd.DataFrame
    alarms: pd.DataFrame
    blind: pd.DataFrame

    @classmethod
    def read(cls, path: Path) -> Readings:
        with open_hdf5(path) as file, reading(path):
            peaks = pd.DataFrame(file["peaks"][()], columns=json.loads(file["regions"][()]))
            blind = pd.DataFrame(json.loads(file["blind"][()]), columns=BLIND_COLUMNS)
            types = {"start_time": float, "end_time": float}
            return cls(peaks, read_alarms(file), blind.astype(types))


def write_readings(file: h5py.File, video: Video, config: HotspotConfig, pool: Executor) -> None:
    """Run the guard over a video, and fill `file` with what `Readings.read` reads."""

    def moment(frame: int) -> Moment:
        return Moment(frame, np.nan if video.times is None else float(video.times[frame]))

    found: list[Sight | Alarm | Cleared] = []
    for index, frame in enumerate(chain.from_iterable(video.batches(pool))):
        if not index:
            guard = Guard(config, video.name, frame, video.offset, video.times is not None)
            peaks = np.empty((video.length, len(guard.limits)), np.float32)
        found += guard(frame, moment(index))
        peaks[index] = [limits.peak for limits in guard.limits.values()]
    sights = [each for each in found if isinstance(each, Sight)]
    lasts = [moment(each.moment.frame - 1) for each in sights[1:]] + [moment(video.length - 1)]
    blind = [
        (why, first.frame, last.frame, first.stamp, last.stamp)
        for (first, why), last in zip(sights, lasts, strict=False)
        if why
    ]
    file["peaks"], file["regions"] = peaks, json.dumps(list(guard.limits))
    file["blind"] = json.dumps(blind)
    write_alarms(file, found)


def write_alarms(file: h5py.File, found: Iterable[object]) -> None:
    """Store the alarms among `found`, each with the frame in which it was cleared."""
    ends: dict[Alarm, int | None] = {}
    for each in found:
        if isinstance(each, Alarm):
            ends[each] = None
        elif isinstance(each, Cleared):
            ends[each.alarm] = each.moment.frame
    file["alarms"] = json.dumps([(*alarm, end) for alarm, end in ends.items()])


def read_alarms(file: h5py.File) -> pd.DataFrame:
    table = pd.DataFrame(json.loads(file["alarms"][()]), columns=[*Alarm._fields, "cleared_frame"])
    texts = dict.fromkeys(("reason", "region", "exceeds"), "")
    types = dict.fromkeys(table, int) | _TYPES | dict.fromkeys(texts, str)
    return table.fillna(texts).astype(types)
