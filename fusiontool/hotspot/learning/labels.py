"""Read a label file, and carry its labels over to extracted tracks by overlap."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.tracking.boxes import BOX_COLUMNS, CORNERS, overlap
from fusiontool.hotspot.video.read import SUFFIXES
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.jit import compiled
from fusiontool.runtime.names import match_name, normalise
from fusiontool.runtime.progress import log
from fusiontool.runtime.tables import read_table

# Generous, because people and detectors draw different boxes around the same glow.
LEAST_OVERLAP = 0.1
# Of the frames of the track or of the labelled object, whichever has fewer.
LEAST_SHARED_FRAMES = 0.3

_SPELLINGS = {
    spelling: name
    for index, name in enumerate(CLASSES)
    for spelling in (name.replace("_", ""), str(index))
}


def read_labels(path: Path, videos: Collection[str]) -> dict[str, pd.DataFrame]:
    """Return each labelled video's rows, with the columns frame, object, the corners and label."""
    table = read_table(path, [*BOX_COLUMNS, "label"])
    rows = pd.DataFrame({name: table.numbers(name) for name in ("frame", *CORNERS)})
    table.require(np.isfinite(rows.to_numpy()).all(axis=1), "the frame or a corner is empty")
    frames = rows["frame"].to_numpy()
    table.require((frames >= 0) & (frames % 1 == 0), "'frame' is not a whole number from 0")
    has_area = (rows["x1"] > rows["x0"]) & (rows["y1"] > rows["y0"])
    table.require(has_area.to_numpy(), "x1 and y1 must exceed x0 and y0")
    words = pd.Series(table.text("label"))
    labels = words.map({word: _class_of(word) for word in words.unique()})
    if labels.isna().any():
        word = words[labels.isna()].iloc[0]
        table.require(
            labels.notna().to_numpy(), f"the label '{word}' is none of {listing(CLASSES)}"
        )
    rows = rows.assign(frame=frames.astype(int), object=table.text("track"), label=labels)
    written = pd.Series(table.text("video"))
    names = {text: _video_of(text, videos) for text in written.unique()}
    rows["video"] = written.map(names)
    first_label = rows.groupby([written, "object"])["label"].transform("first")
    table.require((rows["label"] == first_label).to_numpy(), "this track had another label before")
    unknown = [text for text, name in names.items() if name is None]
    if len(unknown) == len(names):
        raise InputError(f"{path} labels {listing(unknown)}, but the videos are {listing(videos)}.")
    if unknown:
        log.warning("%s also labels videos that are not in the config: %s.", path, listing(unknown))
    return {str(name): group.drop(columns="video") for name, group in rows.groupby("video")}


def _class_of(word: str) -> str | None:
    return _SPELLINGS.get(normalise(word).replace("_", "").replace("-", ""))


def _video_of(text: str, videos: Collection[str]) -> str | None:
    stem = Path(text).stem if Path(text).suffix.lower() in SUFFIXES else text
    return match_name(text, videos) or match_name(stem, videos)


class Matches(NamedTuple):
    """`tracks` gives the object and label of each track that has one, indexed by track.

    `objects` gives the label of each labelled object and its number of tracks; 0 is a miss.
    """

    tracks: pd.DataFrame
    objects: pd.DataFrame


def match_labels(detections: pd.DataFrame, labels: pd.DataFrame) -> Matches:
    """Give each track the labelled object that its boxes overlap best in most frames."""
    labels = labels.sort_values("frame", kind="stable")
    frames = labels["frame"].to_numpy()
    ranges = [np.searchsorted(frames, detections["frame"], side) for side in ("left", "right")]
    boxes = (np.array(table[CORNERS], dtype=float, order="C") for table in (detections, labels))
    best = _best_overlaps(*boxes, *ranges)
    pairs = pd.DataFrame(
        {"track": detections["track"][best >= 0], "object": labels["object"].array[best[best >= 0]]}
    )
    votes = pairs.value_counts().rename("shared").reset_index()
    objects = labels.groupby("object").agg(label=("label", "first"), frames=("frame", "nunique"))
    shorter = np.minimum(
        detections["track"].value_counts()[votes["track"]].to_numpy(),
        objects["frames"][votes["object"]].to_numpy(),
    )
    votes = votes[votes["shared"] >= LEAST_SHARED_FRAMES * shorter].drop_duplicates("track")
    tracks = votes.set_index("track").join(objects["label"], on="object").sort_index()
    counts = tracks["object"].value_counts().reindex(objects.index, fill_value=0)
    return Matches(tracks[["object", "label"]], objects.assign(tracks=counts))


@compiled
def _best_overlaps(
    boxes: np.ndarray, candidates: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> np.ndarray:
    best = np.full(len(boxes), -1)
    for index in range(len(boxes)):
        most = LEAST_OVERLAP
        for candidate in range(starts[index], stops[index]):
            shared = overlap(boxes[index], candidates[candidate])
            if shared > most:
                most, best[index] = shared, candidate
    return best
