"""Read a label file."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.tracking.boxes import BOX_COLUMNS, CORNERS
from fusiontool.hotspot.video.read import SUFFIXES
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.names import match_name, normalise
from fusiontool.runtime.progress import log
from fusiontool.runtime.tables import read_table

_SPELLINGS = {
    spelling: name
    for index, name in enumerate(CLASSES)
    for spelling in (name.replace("_", ""), str(index))
}


def read_labels(
    path: Path, videos: Collection[str], required: bool = True
) -> dict[str, pd.DataFrame]:
    """Return each labelled video's rows, with the columns frame, object, the corners and label.

    Unless `required`, the file may be about other videos altogether.
    """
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
    if required and len(unknown) == len(names):
        raise InputError(f"{path} labels {listing(unknown)}, but the videos are {listing(videos)}.")
    if required and unknown:
        log.warning("%s also labels videos that are not in 'videos': %s.", path, listing(unknown))
    return {str(name): group.drop(columns="video") for name, group in rows.groupby("video")}


def _class_of(word: str) -> str | None:
    return _SPELLINGS.get(normalise(word).replace("_", "").replace("-", ""))


def _video_of(text: str, videos: Collection[str]) -> str | None:
    stem = Path(text).stem if Path(text).suffix.lower() in SUFFIXES else text
    return match_name(text, videos) or match_name(stem, videos)
