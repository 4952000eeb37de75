"""Read label files of any kind into one checked table."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.labels.coco import coco_rows
from fusiontool.hotspot.labels.thesis import thesis_rows, without_repeated_boxes
from fusiontool.hotspot.tracking.boxes import BOX_COLUMNS, CORNERS
from fusiontool.hotspot.video.read import SUFFIXES
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.inputs import files_at, find_files
from fusiontool.runtime.names import match_name, normalise, plain_id
from fusiontool.runtime.progress import log
from fusiontool.runtime.tables.read import read_table

SUFFIXES_OF_LABELS = (".csv", ".tsv", ".json")
# `file` and the index say where a row came from. `size` is that of COCO's image, as "W x H".
COLUMNS = ["video", "frame", "object", *CORNERS, "label", "file", "size"]


def label_files(config: HotspotConfig, required: bool = True) -> list[Path]:
    """Find the files that `labels` names. Unless `required`, they need not exist yet."""
    if required and not config.labels:
        raise InputError("'labels' is missing: training needs them. `hotspot review` makes some.")
    patterns = [each for each in config.labels if required or files_at(each, SUFFIXES_OF_LABELS)]
    return find_files(patterns, SUFFIXES_OF_LABELS, "labels") if patterns else []


def read_labels(
    files: Sequence[Path],
    videos: Mapping[str, Path],
    words: Mapping[str, str] | None = None,
    required: bool = True,
) -> dict[str, pd.DataFrame]:
    """Return the rows of each of `videos` that has a label: frame, object, the corners and label.

    `words` are the classes of other label words. Unless `required`, the files may be about other
    videos altogether.
    """
    every = read_all_labels(files, videos, words).items()
    labels = {name: rows for name, rows in every if rows["label"].notna().any()}
    if required and not labels:
        raise InputError(f"There is no label in {listing(files)}.")
    unknown = [name for name in labels if name not in videos]
    if required and len(unknown) == len(labels):
        raise InputError(
            f"{listing(files)} labels {listing(unknown)}, but the videos are {listing(videos)}. "
            "A JSON file that names no video must have its video's name."
        )
    if required and unknown:
        log.warning(
            "%s also labels videos that are not in 'videos': %s.", *map(listing, (files, unknown))
        )
    return {name: rows for name, rows in labels.items() if name in videos}


def read_all_labels(
    files: Sequence[Path], videos: Mapping[str, Path], words: Mapping[str, str] | None = None
) -> dict[str, pd.DataFrame]:
    """Like `read_labels`, with unlabelled videos, and with others under their own names."""
    labels: dict[str, pd.DataFrame] = {}
    sources: dict[str, Path] = {}
    for path in files:
        table = _read_file(path, videos, words or {}).assign(file=path).reindex(columns=COLUMNS)
        for name, rows in table.groupby("video"):
            if name in labels:
                raise InputError(f"Both {sources[name]} and {path} label {name}. Keep one of them.")
            labels[str(name)], sources[name] = rows.drop(columns="video"), path
    return dict(sorted(labels.items()))


def check_fit(rows: pd.DataFrame, video: str, length: int, shape: tuple[int, int]) -> None:
    """Refuse labels that were made for other frames."""
    (height, width), rows = shape, rows.dropna(subset="label")
    size = f"{width} x {height}"
    outside = (rows["frame"] >= length) | (rows["x0"] >= width) | (rows["y0"] >= height)
    if outside.any():
        raise InputError(
            f"{rows['file'].iloc[0]}, data row {outside.idxmax() + 1}: the box lies outside "
            f"{video}, which has {length} frames of {size} pixels. Frames count from 0, and x is "
            "the column."
        )
    if others := set(rows["size"].dropna()) - {size}:
        raise InputError(
            f"{rows['file'].iloc[0]} labels images of {min(others)} pixels, but {video} has {size}."
        )


def _read_file(path: Path, videos: Mapping[str, Path], words: Mapping[str, str]) -> pd.DataFrame:
    if path.suffix.lower() != ".json":
        table = read_table(path, [*BOX_COLUMNS, "label"])
        numbers = {name: table.numbers(name) for name in ("frame", *CORNERS)}
        texts = {"video": table.text("video"), "object": table.ids("track")}
        rows = pd.DataFrame({**numbers, **texts, "label": table.text("label", may_be_empty=True)})
        return _checked(rows, videos, words, table.place)
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {path} as JSON: {error}.") from error
    if isinstance(content, dict) and "annotations" in content:
        rows = coco_rows(path, content, videos, lambda text: _video_of(text, videos))
        return _checked(rows, videos, words, lambda row: f"{path}, annotation {row + 1}")
    rows = _checked(thesis_rows(path, content), videos, words, lambda row: f"{path}, row {row + 1}")
    return without_repeated_boxes(rows)


def _checked(
    rows: pd.DataFrame,
    videos: Collection[str],
    words: Mapping[str, str],
    place: Callable[[int], str],
) -> pd.DataFrame:
    """Validate rows, and resolve their videos and classes."""
    # A track needs its label in one row only, and one without any is unlabelled.

    def require(valid: pd.Series, problem: str) -> None:
        if not valid.all():
            raise InputError(f"{place(int(valid.argmin()))}: {problem}.")

    frames, written = rows["frame"], rows["label"]
    require(np.isfinite(rows[["frame", *CORNERS]]).all(axis=1), "the frame or a corner is empty")
    require((frames >= 0) & (frames % 1 == 0), "'frame' is not a whole number from 0")
    has_area = (rows["x1"] > rows["x0"]) & (rows["y1"] > rows["y0"])
    require(has_area, "x1 and y1 must exceed x0 and y0")
    classes = {_label_key(w): name for k, name in enumerate(CLASSES) for w in (name, str(k))}
    classes |= {"nhs": CLASSES[0], "hs": CLASSES[1], "an": CLASSES[2]}
    classes |= {_label_key(word): name for word, name in words.items()}
    labels = written.map({word: classes.get(_label_key(word)) for word in written.unique()})
    if not (is_known := labels.notna() | (written == "")).all():
        problem = f"the label '{written[~is_known].iloc[0]}' is none of {listing(CLASSES)}"
        require(is_known, f"{problem}. Give it a class under label_names")
    names = rows["video"].map({t: _video_of(t, videos) or t for t in rows["video"].unique()})
    folders = rows["video"].str.replace(r"[^/\\]*$", "", regex=True).replace("", None)
    is_one = folders.isna() | (folders == folders.groupby(names).transform("first"))
    require(is_one, "a video of this name was in another folder before. Rename one of them")
    first = labels.groupby([names, rows["object"]]).transform("first")
    require(labels.isna() | (labels == first), "this track had another label before")
    return rows.assign(video=names, frame=frames.astype(int), label=first)


def _label_key(word: str) -> str:
    return re.sub(r"[_-]|[.,]0$", "", normalise(word))


def _video_of(text: str, videos: Collection[str]) -> str | None:
    name = re.split(r"[/\\]", text)[-1]
    stem = Path(name).stem if Path(name).suffix.lower() in SUFFIXES else name
    if found := match_name(text, videos) or match_name(name, videos) or match_name(stem, videos):
        return found
    # A spreadsheet takes 20181018.040 for a number, and drops its last zero.
    alike = [video for video in videos if _as_number(video) == (_as_number(plain_id(text)) or "")]
    return alike[0] if len(alike) == 1 else None


def _as_number(text: str) -> tuple[str, str] | None:
    found = re.fullmatch(r"0*(\d+)(?:[.,](\d*?)0*)?", text)
    return found and (found[1], found[2] or "")
