"""Fill the labelling page with a sheet's tracks and pictures."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from fusiontool.hotspot.classes import CLASSES, NO_HOT_SPOT
from fusiontool.hotspot.events import PROBABILITY_COLUMNS
from fusiontool.hotspot.labels.sheet import LabelSheet
from fusiontool.hotspot.reports.pictures import EventPictures
from fusiontool.hotspot.tracking.boxes import BOX_COLUMNS, CORNERS
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.report.page import Picture, render
from fusiontool.runner.records import Record
from fusiontool.runtime.tables.write import as_cell

CROP_SIDE = 96


def write_review(target: Path, sheet: LabelSheet, destination: str, record: Record) -> None:
    """Write the labelling page. `destination` tells its user what to do with the saved file."""
    objects = [
        {
            "video": as_cell(video),
            "name": as_cell(str(name)),
            "label": CLASSES.index(rows["label"].iloc[0]) if rows["label"].notna().all() else None,
        }
        | {"boxes": _boxes(rows), "key": (video, name)}
        for video, labels in sheet.labels.items()
        for name, rows in labels.groupby("object", sort=False)
    ]
    positions = {each.pop("key"): index for index, each in enumerate(objects)}
    videos: list[dict[str, Any]] = []
    tracks = {}
    for video in sheet.videos:
        if len(events := sheet.tracks[sheet.tracks["video"] == video.name]):
            pictures = EventPictures(video)
            for row, track in _tracks(video, events, pictures, sheet):
                owner = positions.get((video.name, events.at[row, "object"]))
                tracks[row] = {**track, "video": len(videos), "object": owner}
            backdrop = Picture(pictures.overview({}), "").address
            shape = {"shape": video.frame_shape, "backdrop": backdrop}
            videos.append({"name": video.name, "cell": as_cell(video.name), **shape})
    data = {
        "header": ",".join([*BOX_COLUMNS, "label"]),
        "classes": CLASSES,
        "videos": videos,
        "objects": objects,
        "tracks": [tracks[row] for row in sheet.tracks.index],
    }
    render("review.html", target, record, data=data, omitted=sheet.omitted, destination=destination)


def _tracks(
    video: VideoTracks, events: pd.DataFrame, pictures: EventPictures, sheet: LabelSheet
) -> Iterator[tuple[int, dict[str, Any]]]:
    detections = video.detections.groupby("track")
    taken = set(sheet.labels[video.name]["object"]) if video.name in sheet.labels else set()
    for event, patches in zip(
        events.itertuples(), video.patches(events["track"].tolist()), strict=True
    ):
        boxes, name = _boxes(detections.get_group(event.track)), event.track
        while str(name) in taken:
            name += 10 ** len(str(video.numbers.max()))
        has_model = "label" in events
        yield (
            event.Index,
            {
                # Work in the browser follows a track into every later page that has the same one.
                "id": hashlib.sha256(f"{video.name} {boxes}".encode()).hexdigest()[:16],
                "number": int(event.track),
                "name": str(name),
                "boxes": boxes,
                "suggestion": CLASSES.index(event.label) if has_model else None,
                "chances": [
                    round(float(getattr(event, c)), 4) for c in PROBABILITY_COLUMNS if has_model
                ],
                "crops": pictures.crops(patches, CROP_SIDE).address,
                "curve": pictures.light_curve(event.track, NO_HOT_SPOT).address,
            },
        )


def _boxes(rows: pd.DataFrame) -> list[float]:
    """Frame and corners of each row in turn."""
    numbers = rows[["frame", *CORNERS]].to_numpy().ravel()
    return (numbers.astype(int) if (numbers % 1 == 0).all() else numbers).tolist()
