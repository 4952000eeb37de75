"""The table of classified events: a row per track."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import CLASSES, HOT, HOT_SPOT
from fusiontool.hotspot.guard.regions import Regions
from fusiontool.hotspot.tracking.boxes import CORNERS
from fusiontool.hotspot.tracking.heating import SURE_MIRROR
from fusiontool.hotspot.tracking.store import VideoTracks

PROBABILITY_COLUMNS = [f"p_{name}" for name in CLASSES]
# Below this probability of a hot spot, the model overrules a track's heating.
SURELY_HARMLESS = 0.01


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
    """Insert each track's predicted `label` and probabilities after its video and number."""
    predictions = pd.DataFrame(probabilities, events.index, PROBABILITY_COLUMNS)
    predictions.insert(0, "label", decide(probabilities, threshold))
    return pd.concat([events.iloc[:, :2], predictions, events.iloc[:, 2:]], axis=1)


def with_alarms(
    events: pd.DataFrame, video: VideoTracks, frames: pd.DataFrame, alarms: pd.DataFrame | None
) -> pd.DataFrame:
    """Add one video's `unfamiliar` and `alarm` columns, and relabel the tracks that heated.

    `frames` say where the view was `unfamiliar`, and the limits of heating. A track that heated
    beyond one is a hot spot, unless the view was familiar and the model is sure that it is none.
    What it did before it proved to mirror the plasma does not count. An alarm whose track ends as
    no hot spot is `withdrawn`.
    """
    detections = video.detections.set_index("track")
    there = frames.iloc[detections["frame"]].set_index(detections.index)
    is_mirror = (detections["mirroring"] >= SURE_MIRROR)[::-1].groupby("track").cummax()[::-1]
    is_over = detections["heating"] >= there["heating_limit"]
    is_over |= (detections["heated"] >= there["heated_limit"]) & (detections["heating"] > 0)
    is_over &= ~is_mirror

    def by_track(flags: pd.Series) -> np.ndarray:
        return flags.groupby("track").mean().reindex(events["track"]).to_numpy(float)

    unfamiliar = by_track(there["unfamiliar"]) > 0.5
    has_alarmed = events["track"].isin([] if alarms is None else alarms["track"])
    is_hot = (by_track(is_over) > 0) & ~(events["p_hot_spot"] < SURELY_HARMLESS)
    is_hot |= by_track(is_over & there["unfamiliar"]) > 0
    is_hot |= has_alarmed & unfamiliar & (by_track(is_mirror) == 0)
    labels = events["label"].mask(is_hot, HOT_SPOT)
    alarm = labels.eq(HOT_SPOT).map({True: "raised", False: "withdrawn"}).where(has_alarmed)
    return events.assign(label=labels, unfamiliar=unfamiliar, alarm=alarm)


def with_regions(
    events: pd.DataFrame, video: VideoTracks, regions: Regions, limit_alarms: pd.DataFrame
) -> pd.DataFrame:
    """Add the `region` in which each of a video's tracks was brightest.

    A track that took part in a limit's alarm is a hot spot, whatever the model says.
    """
    detections = video.detections
    brightest = detections.sort_values("peak_level").groupby("track").last().loc[events["track"]]
    events = events.assign(region=regions.names_at(brightest[CORNERS].to_numpy()))
    boxes, by_name = detections[CORNERS].to_numpy(), {each.name: each for each in regions.all}
    for alarm in limit_alarms.fillna({"cleared_frame": np.inf}).itertuples():
        region = by_name[alarm.region]
        is_there = (boxes[:, :2] < (alarm.x1, alarm.y1)) & (boxes[:, 2:] > (alarm.x0, alarm.y0))
        is_over = detections["frame"].between(alarm.frame, alarm.cleared_frame).to_numpy(copy=True)
        is_over &= is_there.all(axis=1)
        if alarm.exceeds == "level":
            is_over &= detections["peak_level"].to_numpy() > region.config.limit
        else:
            is_over &= detections["rise"].to_numpy() > 0
        # Otherwise the light of the whole plasma would count, whose box reaches everywhere.
        is_over[is_over] = [region.holds(box) for box in boxes[is_over].tolist()]
        is_hot = events["track"].isin(detections["track"][is_over])
        events.loc[is_hot, ["label", "alarm"]] = HOT_SPOT, "raised"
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
        heating=("heating", "max"),
        heated=("heated", "max"),
        peak_level=("peak_level", "max"),
    )
    times = video.frames["time"].to_numpy()
    events.insert(0, "video", video.name)
    events = events.assign(start_time=times[events.first_frame], end_time=times[events.last_frame])
    events = events.assign(x_offset=video.offset[0], y_offset=video.offset[1])
    return events.assign(**{name: events.pop(name) for name in ("heating", "heated", "peak_level")})
