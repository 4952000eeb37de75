"""COCO with the usual extension for video: `videos`, `video_id`, `frame_id` and `track_id`."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.config import TrackConfig, VideoConfig
from fusiontool.hotspot.tracking.boxes import CORNERS
from fusiontool.hotspot.video.images import frame_files
from fusiontool.hotspot.video.read import open_video
from fusiontool.runtime.errors import InputError

FRAME_KEYS = ("frame_id", "frame_index", "frame")
TRACK_KEYS = ("track_id", "instance_id", "track")


def write_coco(target: Path, videos: Iterable[tuple[str, tuple[int, int], pd.DataFrame]]) -> None:
    """Write COCO from each video's name, frame shape and rows of frame, track, corners, label."""
    coco: dict[str, list[dict[str, Any]]] = {"videos": [], "images": [], "annotations": []}
    images, annotations, tracks = coco["images"], coco["annotations"], 0
    for video, (name, (height, width), rows) in enumerate(videos, 1):
        coco["videos"].append({"id": video, "name": name})
        frames, image_ids = np.unique(rows["frame"], return_inverse=True)
        numbers, track_ids = np.unique(rows["track"], return_inverse=True)
        ids = (image_ids + len(images) + 1).tolist(), (track_ids + tracks + 1).tolist()
        for frame in frames.tolist():
            place = {"file_name": f"{name}/{frame:06d}.png", "video_id": video, "frame_id": frame}
            images.append({"id": len(images) + 1, **place, "width": width, "height": height})
        boxes = rows[CORNERS].to_numpy().tolist()
        for image, track, (x0, y0, x1, y1), label in zip(*ids, boxes, rows["label"], strict=True):
            box = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0), "iscrowd": 0}
            kind: dict[str, Any] = {"category_id": CLASSES.index(label) + 1, "track_id": track}
            # CVAT looks only here.
            kind["attributes"] = {"track_id": track, "keyframe": True}
            annotations.append({"id": len(annotations) + 1, "image_id": image, **kind, **box})
        tracks += len(numbers)
    categories = [{"id": index, "name": name} for index, name in enumerate(CLASSES, 1)]
    info = {"description": "Bright events, written by fusiontool"}
    target.write_text(json.dumps({"info": info, "categories": categories, **coco}) + "\n")


def coco_rows(
    path: Path, coco: Any, videos: Mapping[str, Path], video_of: Callable[[str], str | None]
) -> pd.DataFrame:
    """Return a row per box, linking those without a track. `video_of` finds a text's video."""
    try:
        named = {v["id"]: str(v.get("name", v.get("file_name"))) for v in coco.get("videos", [])}
        locate = _Locator(path, videos, cache(video_of), named)
        images = {image["id"]: image for image in coco["images"]}
        used = {note["image_id"] for note in coco["annotations"]}
        places = _places(images, used, locate)
        words = {category["id"]: str(category["name"]) for category in coco["categories"]}
        notes = []
        for note in coco["annotations"]:
            stated, image = {**(note.get("attributes") or {}), **note}, note["image_id"]
            # -1 marks a box that belongs to no track.
            track = re.sub(r"^-1(\.0)?$", "", str(_first(stated, TRACK_KEYS, "")))
            box = _corners(note["bbox"], float(stated.get("rotation") or 0))
            place = *places[image], _size(images[image])
            notes.append((*place, track, *box, words[note["category_id"]]))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not COCO with boxes: {problem}.") from error
    rows = pd.DataFrame(notes, columns=["video", "frame", "size", "object", *CORNERS, "label"])
    rows = rows.astype(dict.fromkeys(["frame", *CORNERS], float))
    for (_, label), boxes in (
        rows[rows["object"] == ""].dropna(subset=CORNERS).groupby(["video", "label"])
    ):
        rows.loc[boxes.index, "object"] = [f"{label} {number}" for number in _link(boxes)]
    return rows


def _corners(bbox: list[float], degrees: float) -> tuple[float, ...]:
    """The upright box around one that is turned about its centre, as CVAT does."""
    if len(bbox) == 5:
        raise ValueError("a bbox has an angle, whose unit is unknown. Export upright boxes")
    x, y, width, height = map(float, bbox)
    if not degrees:
        return x, y, x + width, y + height
    cos, sin = abs(np.cos(np.radians(degrees))), abs(np.sin(np.radians(degrees)))
    centre = np.array([x + width / 2, y + height / 2])
    half = np.array([width * cos + height * sin, width * sin + height * cos]) / 2
    return tuple(np.round([*(centre - half), *(centre + half)], 6).tolist())


def _places(
    images: Mapping[Any, Any], used: Collection[Any], locate: _Locator
) -> dict[Any, tuple[str, float]]:
    """The video and frame of the `used` images, and of others with a `frame_id`.

    A video counts from 1 if no `frame_id` is 0, and the highest is its number of frames.
    """
    numbered = [key for key, image in images.items() if image.get("frame_id") is not None]
    places, frames = {key: locate(images[key]) for key in (*used, *numbered)}, defaultdict(set)
    for video, frame in map(places.__getitem__, numbered):
        frames[video].add(frame)
    shifted = {v for v, own in frames.items() if min(own) > 0 and max(own) == locate.length_of(v)}
    return {key: (video, frame - (video in shifted)) for key, (video, frame) in places.items()}


def _size(image: Mapping[str, Any]) -> str | None:
    is_stated = image.get("width") and image.get("height")
    return f"{int(image['width'])} x {int(image['height'])}" if is_stated else None


def _first(entry: Mapping[str, Any], keys: Iterable[str], default: Any) -> Any:
    return next((entry[key] for key in keys if entry.get(key) is not None), default)


class _Locator:
    """Finds an image's video and frame: by its keys, or else by its file name."""

    def __init__(
        self,
        path: Path,
        videos: Mapping[str, Path],
        video_of: Callable[[str], str | None],
        named: Mapping[Any, str],
    ) -> None:
        self._path, self._videos, self._video_of, self._named = path, videos, video_of, named
        self._files = cache(lambda folder: {f.name: k for k, f in enumerate(frame_files(folder))})

    def length_of(self, video: str) -> int | None:
        """The video's number of frames, if it is at hand and needs no key of the config."""
        if source := self._videos.get(self._video_of(video) or ""):
            with (
                suppress(InputError),
                open_video(source, VideoConfig(time_unit="s"), None) as found,
            ):
                return found.length
        return None

    def __call__(self, image: Mapping[str, Any]) -> tuple[str, float]:
        file = PurePosixPath(str(image.get("file_name", "")).replace("\\", "/"))
        # Roboflow adds the old suffix and a hash.
        stem = re.sub(r"_[a-z]+\.rf\.[\da-f]+$", "", file.stem)
        numbered = re.fullmatch(r"(.*?)[_ .-]*(?:frame)?[_ .-]*(\d+)", stem, re.IGNORECASE)
        prefix = numbered[1] if numbered else ""
        if (video := self._named.get(image.get("video_id"))) is None:
            own = self._path.stem.removesuffix(".coco")
            texts = [t for t in (file.name, *file.parts[-2::-1], prefix, own) if t]
            fallback = file.parent.name or prefix or own
            video = next(filter(None, map(self._video_of, texts)), fallback)
        # A folder's files may count from 1, or skip dropped frames.
        source = self._videos.get(self._video_of(video) or "")
        if (
            source
            and source.is_dir()
            and "frame_id" not in image
            and file.name in self._files(source)
        ):
            return video, self._files(source)[file.name]
        is_the_video = self._video_of(file.name) is not None
        frame = _first(image, FRAME_KEYS, numbered[2] if numbered and not is_the_video else None)
        if frame is None:
            raise InputError(
                f"{self._path}: the image '{file}' has no frame_id, nor a number in its name."
            )
        # Some tools count `frame_id` from 1, and name the images from 0.
        is_named_lower = numbered and not is_the_video and int(numbered[2]) == float(frame) - 1
        return video, float(frame) - bool(is_named_lower)


def _link(boxes: pd.DataFrame) -> np.ndarray:
    """Number objects by nearness from one labelled frame to the next."""
    corners, frames, limits = boxes[CORNERS].to_numpy(), boxes["frame"].to_numpy(), TrackConfig()
    centres, sizes = (corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]
    numbers, latest = np.arange(len(boxes)), np.zeros(0, int)
    for frame, new in boxes.groupby("frame").indices.items():
        latest = latest[frame - frames[latest] <= limits.max_gap + 1]
        distances = np.linalg.norm(centres[latest, None] - centres[new], axis=2)
        # Only from one frame to the very next can an object have flown.
        flight = np.where(frame - frames[latest] == 1, limits.max_speed, 0)
        reach = np.maximum(flight, sizes[latest].min(axis=1) / 2)[:, None]
        costs = np.where(distances <= reach, np.sqrt(distances), np.sqrt(reach.max(initial=0)) + 1)
        old, found = linear_sum_assignment(costs)
        is_linked = (distances <= reach)[old, found]
        numbers[new[found[is_linked]]] = numbers[latest[old[is_linked]]]
        latest = np.r_[np.delete(latest, old[is_linked]), new]
    return np.unique(numbers, return_inverse=True)[1]
