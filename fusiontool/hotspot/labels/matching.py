"""Carry a label file's objects over to extracted tracks, by overlap in space and time."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import HOT_SPOT
from fusiontool.hotspot.tracking.boxes import CORNERS, covered, overlap
from fusiontool.runtime.jit import compiled

# Generous, because people and detectors draw different boxes around the same glow.
LEAST_OVERLAP = 0.1
GOOD_OVERLAP = 0.3
# Of the frames of the track or of the labelled object, whichever has fewer.
LEAST_SHARED_FRAMES = 0.3
# A part lies inside the labelled box with this share of its area, in this share of its frames.
INSIDE = 0.6


class Matches(NamedTuple):
    """Which tracks and objects match. `tracks` has the object and label of each, by track.

    `objects` gives each labelled object's label, frames and number of tracks; 0 is a miss.
    """

    tracks: pd.DataFrame
    objects: pd.DataFrame


def match_labels(detections: pd.DataFrame, labels: pd.DataFrame) -> Matches:
    """Give each track the labelled object that its boxes overlap best in most frames.

    A hot spot left without a track takes the one in which it merged with another object. A box
    that no track fills, such as one around a row of glints, takes the tracks inside it. An object
    that has exactly a track's boxes, as `hotspot review` saves them, labels that track alone.
    If it has no label, it keeps all other boxes from giving the track one.
    """
    is_labelled = labels["label"].notna()
    cleared, labels = _copied_tracks(detections, labels[~is_labelled]), labels[is_labelled]
    objects = labels.groupby("object").agg(
        label=("label", "first"),
        first_frame=("frame", "min"),
        last_frame=("frame", "max"),
        frames=("frame", "nunique"),
    )
    pairs = _pairs(detections, labels).join(objects, on="object")
    is_copy = (pairs["same"] == pairs["detections"]) & (pairs["same"] == pairs["frames"])
    is_free = ~pairs["object"].isin(pairs["object"][is_copy]) & ~pairs["track"].isin(cleared)
    pairs = pairs[is_copy | is_free]
    enough = LEAST_SHARED_FRAMES * np.minimum(pairs["detections"], pairs["frames"])
    best = _most(pairs[pairs["best"] >= enough], "best", per="track")
    is_left_over = (pairs["label"] == HOT_SPOT) & ~pairs["object"].isin(best["object"])
    merged = _most(pairs[is_left_over & (pairs["good"] >= enough)], "good", per="object")
    is_unfilled = ~pairs["object"].isin(pairs["object"][pairs["good"] >= enough])
    is_part = is_unfilled & (pairs["inside"] >= INSIDE * pairs["detections"])
    parts = _most(pairs[is_part], "inside", per="track")
    tracks = pd.concat([merged, best, parts]).drop_duplicates("track").set_index("track")
    counts = tracks["object"].value_counts().reindex(objects.index, fill_value=0)
    return Matches(tracks[["object", "label"]].sort_index(), objects.assign(tracks=counts))


def _copied_tracks(detections: pd.DataFrame, rows: pd.DataFrame) -> list[int]:
    """The tracks of which `rows` have every box."""
    if rows.empty:
        return []
    pairs = _pairs(detections, rows)
    return pairs["track"][pairs["same"] == pairs["detections"]].tolist()


def _most(pairs: pd.DataFrame, frames: str, per: str) -> pd.DataFrame:
    return pairs.sort_values(frames, ascending=False, kind="stable").drop_duplicates(per)


def _pairs(detections: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """For each track and object that touch, the frames in which they do so in each way."""
    labels = labels.sort_values("frame", kind="stable")
    frames = labels["frame"].to_numpy()
    ranges = [np.searchsorted(frames, detections["frame"], side) for side in ("left", "right")]
    boxes = (np.array(table[CORNERS], dtype=float, order="C") for table in (detections, labels))
    detection, label, overlaps, inside = _touching(*boxes, *ranges).T
    most = pd.Series(overlaps).groupby(detection).transform("max").to_numpy()
    touches = {
        "track": detections["track"].to_numpy()[detection.astype(int)],
        "object": labels["object"].array[label.astype(int)],
        "best": (overlaps == most) & (overlaps > LEAST_OVERLAP),
        "same": overlaps == 1,
        "good": overlaps >= GOOD_OVERLAP,
        "inside": inside >= INSIDE,
    }
    pairs = pd.DataFrame(touches).groupby(["track", "object"], as_index=False).sum()
    return pairs.join(detections["track"].value_counts().rename("detections"), on="track")


@compiled
def _touching(
    boxes: np.ndarray, candidates: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> np.ndarray:
    """Rows of a box's index, a candidate's index, their overlap and the box's covered share."""
    # Memory that is never written to costs nothing.
    found, count = np.empty(((stops - starts).sum(), 4)), 0
    for index in range(len(boxes)):
        for other in range(starts[index], stops[index]):
            shared = overlap(boxes[index], candidates[other])
            if shared > 0:
                found[count, 0], found[count, 1], found[count, 2] = index, other, shared
                found[count, 3] = covered(boxes[index], candidates[other])
                count += 1
    return found[:count]
