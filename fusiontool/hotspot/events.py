"""The table of classified events: a row per track."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import CLASSES, HOT
from fusiontool.hotspot.tracking.store import VideoTracks

PROBABILITY_COLUMNS = [f"p_{name}" for name in CLASSES]


def decide(probabilities: np.ndarray, threshold: float | None) -> np.ndarray:
    """The likeliest class, except that a `threshold` alone decides what is a hot spot."""
    scores = probabilities.copy()
    if threshold is not None:
        scores[:, HOT] = np.where(probabilities[:, HOT] >= threshold, np.inf, -np.inf)
    return np.array(CLASSES)[scores.argmax(axis=1)]


def event_table(videos: Sequence[VideoTracks]) -> pd.DataFrame:
    """Where and when each track of each video was."""
    return pd.concat(map(_describe, videos), ignore_index=True)


def with_labels(
    events: pd.DataFrame, probabilities: np.ndarray, threshold: float | None
) -> pd.DataFrame:
    verdicts = pd.DataFrame(probabilities, events.index, PROBABILITY_COLUMNS)
    verdicts.insert(0, "label", decide(probabilities, threshold))
    return pd.concat([events.iloc[:, :2], verdicts, events.iloc[:, 2:]], axis=1)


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
    events = events.assign(start_time=times[events.first_frame], end_time=times[events.last_frame])
    return events.assign(x_offset=video.offset[0], y_offset=video.offset[1])
