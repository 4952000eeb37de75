"""The table of classified events: a row per track."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.tracking.store import VideoTracks

PROBABILITY_COLUMNS = [f"p_{name}" for name in CLASSES]


def event_table(videos: Sequence[VideoTracks], probabilities: np.ndarray) -> pd.DataFrame:
    """`probabilities` has a row for each track of each video, in order."""
    events = pd.concat(map(_describe, videos), ignore_index=True)
    events.insert(2, "label", np.array(CLASSES)[probabilities.argmax(axis=1)])
    for offset, name in enumerate(PROBABILITY_COLUMNS):
        events.insert(3 + offset, name, probabilities[:, offset])
    return events


def _describe(video: VideoTracks) -> pd.DataFrame:
    events = video.detections.groupby("track", as_index=False).agg(
        first_frame=("frame", "min"),
        last_frame=("frame", "max"),
        detections=("frame", "size"),
        x0=("x0", "min"),
        y0=("y0", "min"),
        x1=("x1", "max"),
        y1=("y1", "max"),
        peak=("peak", "max"),
    )
    times = video.frames["time"].to_numpy()
    events.insert(0, "video", video.name)
    return events.assign(start_time=times[events.first_frame], end_time=times[events.last_frame])
