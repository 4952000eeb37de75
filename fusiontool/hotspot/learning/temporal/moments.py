"""Describe stored tracks as they were known at several moments of their lives."""

from collections.abc import Container, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import pandas as pd

from fusiontool.hotspot.learning.temporal.appearance import FEATURES, Backbone, Impression
from fusiontool.hotspot.learning.temporal.features import feature_matrix
from fusiontool.hotspot.learning.temporal.history import STATE, Histories
from fusiontool.hotspot.tracking.blobs import Detection
from fusiontool.hotspot.tracking.crops import Patch
from fusiontool.hotspot.tracking.store import VideoTracks

# The numbers of detections at which training sees a track: each at first, then ever fewer.
PREFIXES = np.unique(np.rint(1.12 ** np.arange(6, 150)))
# A track that is last seen this close to the video's end was cut off.
END_MARGIN = 3
STATES_PER_BATCH, TRACKS_PER_BATCH = 2048, 32


class Moments(NamedTuple):
    """Tracks' features at several moments of their lives, and after each look.

    `table` and `timing` have a row per moment; `looks` and `appearance` one per look. Both tables
    have the `track`, counted through the videos. A moment has its `frame`, its latest `look` and
    whether it `is_last`. `appearance` is the mean of the track's looks up to that one.
    """

    table: pd.DataFrame
    timing: np.ndarray
    looks: pd.DataFrame
    appearance: np.ndarray

    @classmethod
    def join(cls, parts: Sequence[Moments]) -> Moments:
        tables, looks, tracks, seen = [], [], 0, 0
        for part in parts:
            table = part.table
            tables.append(table.assign(track=table["track"] + tracks, look=table["look"] + seen))
            looks.append(part.looks.assign(track=part.looks["track"] + tracks))
            tracks, seen = tracks + int(table["is_last"].sum()), seen + len(part.looks)
        return cls(
            pd.concat(tables, ignore_index=True),
            np.concatenate([part.timing for part in parts]),
            pd.concat(looks, ignore_index=True),
            np.concatenate([part.appearance for part in parts]),
        )

    def ends(self, tracks: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """The timing and appearance of whole tracks."""
        last = np.flatnonzero(self.table["is_last"])[tracks]
        return self.timing[last], self.appearance[self.table["look"].to_numpy()[last]]


def describe(
    video: VideoTracks,
    backbone: Backbone,
    frame_rate: float | None,
    position: bool,
    young: bool,
    unused: Container[int] = (),
) -> Moments:
    """Describe every track at its end and, if `young`, at `PREFIXES` too.

    Tracks whose numbers are `unused` serve only as the others' context, and have appearance 0.
    """
    table = track_ages(video)
    wanted = table["is_last"] | (young & table["hits"].isin(PREFIXES))
    has_ended = table["is_last"] & (table["frame"] < len(video.frames) - END_MARGIN)
    batches = list(replay(video, wanted.to_numpy(), has_ended.to_numpy(), frame_rate, position))
    rows, timing = (np.concatenate(parts) for parts in zip(*batches, strict=True))
    looks, appearance = _mean_appearance(video, backbone, young, unused)
    table = table[wanted].assign(look=lambda moments: latest_looks(moments, looks))
    return Moments(table.reset_index(drop=True), timing[np.argsort(rows)], looks, appearance)


def track_ages(video: VideoTracks) -> pd.DataFrame:
    """For each detection its track, counted from 0, its frame, and the track's `hits` so far."""
    tracks = video.detections.groupby("track")
    return pd.DataFrame(
        {
            "track": tracks.ngroup(),
            "frame": video.detections["frame"],
            "hits": tracks.cumcount() + 1,
            "is_last": tracks.cumcount(ascending=False) == 0,
        }
    )


def latest_looks(moments: pd.DataFrame, looks: pd.DataFrame) -> np.ndarray:
    """The row of each moment's latest look. Both tables must be sorted by track and frame."""
    known, asked = ((t["track"].to_numpy(np.int64) << 32) + t["frame"] for t in (looks, moments))
    return np.searchsorted(known, asked, side="right") - 1


def model_time(frame: int, seconds: float, frame_rate: float | None) -> float:
    """Time in the model's frames. A video without a clock is taken to run at the model's rate."""
    return float(frame) if frame_rate is None or np.isnan(seconds) else seconds * frame_rate


def replay(
    video: VideoTracks,
    wanted: np.ndarray,
    has_ended: np.ndarray,
    frame_rate: float | None,
    position: bool,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of the `wanted` detections' rows, and their tracks' features at that frame."""
    detections, histories = video.detections, Histories(video.frame_shape)
    values, tracks = detections[list(Detection._fields)].to_numpy(float), detections["track"].values
    is_last = np.append(tracks[1:] != tracks[:-1], True)
    order = np.argsort(detections["frame"].to_numpy(), kind="stable")
    starts = np.searchsorted(detections["frame"].to_numpy()[order], range(1, len(video.frames)))
    times, lights = video.frames[["time", "light"]].to_numpy().T
    frames = zip(np.split(order, starts), times, lights, strict=True)
    rows, states = [order[:0]], [np.zeros(0, STATE)]
    for frame, (here, seconds, light) in enumerate(frames):
        time = model_time(frame, seconds, frame_rate)
        now = histories.update(frame, time, light, tracks[here].tolist(), values[here])
        histories.forget(tracks[here[is_last[here]]].tolist())
        if (keep := wanted[here]).any():
            rows.append(here[keep])
            states.append(now[keep])
        if sum(map(len, rows)) >= STATES_PER_BATCH or frame == len(video.frames) - 1:
            batch, shape = np.concatenate(rows), video.frame_shape if position else None
            yield batch, feature_matrix(np.concatenate(states), has_ended[batch], shape)
            rows, states = rows[:1], states[:1]


def _mean_appearance(
    video: VideoTracks, backbone: Backbone, young: bool, unused: Container[int]
) -> tuple[pd.DataFrame, np.ndarray]:
    """Each track's impression after its last look and, if `young`, after the others too."""
    detections, looks, appearance = video.detections, [], []
    frames, clarity = detections["frame"].to_numpy(), detections["peak"] / detections["noise"]
    rows_of = list(detections.groupby("track").indices.values())
    for track, (patches, features) in enumerate(_features_by_track(video, backbone, unused)):
        rows, impression = rows_of[track], Impression()
        seen = rows[np.searchsorted(frames[rows], [patch.frame for patch in patches])]
        for look, row in zip(features, seen, strict=True):
            impression = impression.after(look, clarity.iat[row])
            if young or row == seen[-1]:
                looks.append((track, frames[row], impression.weight))
                appearance.append(impression.features)
    types = {"track": int, "frame": int, "weight": float}
    table = pd.DataFrame(looks, columns=list(types)).astype(types)
    return table, np.array(appearance, np.float32).reshape(-1, FEATURES)


def _features_by_track(
    video: VideoTracks, backbone: Backbone, unused: Container[int]
) -> Iterator[tuple[list[Patch], np.ndarray]]:
    """Yield each track's looks and their CNN features, holding few tracks' pixels at a time."""
    tracks = zip(video.numbers, video.patches(video.numbers, "looks"), strict=True)
    for batch in batched(tracks, TRACKS_PER_BATCH, strict=False):
        used = [patches for number, patches in batch if number not in unused]
        earlier = [count for patches in used for count in range(len(patches))]
        features = backbone([patch for patches in used for patch in patches], earlier)
        parts = iter(np.split(features, np.cumsum(list(map(len, used)), dtype=int)))
        for number, patches in batch:
            yield patches, np.zeros((len(patches), FEATURES)) if number in unused else next(parts)
