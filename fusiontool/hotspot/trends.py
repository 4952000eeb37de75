"""Each region's peak over time, and how its highest goes from discharge to discharge."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.guard.readings import Readings
from fusiontool.hotspot.learning.split import discharge_of
from fusiontool.hotspot.recurrence import by_camera
from fusiontool.hotspot.tracking.store import VideoTracks

PEAK_COLUMNS = ["video", "region", "frame", "time", "peak"]
TREND_COLUMNS = ["camera", "region", "discharge", "video", "peak", "frame", "limit", "alarms"]


def peaks_over_time(video: VideoTracks, readings: Readings) -> pd.DataFrame:
    """A row for each region and frame. The first frame has no peak, since that takes two."""
    peaks = readings.peaks.stack().rename_axis(["frame", "region"]).rename("peak").reset_index()
    times = video.frames["time"].to_numpy()[peaks["frame"]]
    return peaks.assign(video=video.name, time=times)[PEAK_COLUMNS]


def region_trends(
    videos: Sequence[VideoTracks], readings: Mapping[str, Readings], config: HotspotConfig
) -> pd.DataFrame:
    """A row for each region and video, with each camera's discharges in their order."""
    rows, names = [], config.train.names
    for camera, own in by_camera(videos, names).items():
        for video in sorted(own, key=lambda video: _by_number(discharge_of(video.name, names))):
            peaks, alarms, _ = readings[video.name]
            for region, values in peaks.items():
                highest = values.max(), values.idxmax() if values.notna().any() else np.nan
                limit, count = config.regions[region].limit, (alarms["region"] == region).sum()
                which = camera, region, discharge_of(video.name, names), video.name
                rows.append((*which, *highest, limit, count))
    table = pd.DataFrame(rows, columns=TREND_COLUMNS).astype({"peak": float, "limit": float})
    return table.sort_values(["camera", "region"], kind="stable", ignore_index=True)


def _by_number(name: str) -> str:
    """A key by which 9999 comes before 10000."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
