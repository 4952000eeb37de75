"""Fill the labelling page with a sheet's tracks and pictures."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import CLASSES, NO_HOT_SPOT
from fusiontool.hotspot.events import PROBABILITY_COLUMNS
from fusiontool.hotspot.labels.sheet import LabelSheet
from fusiontool.hotspot.reports.gallery import Gallery, close_up, light_curve
from fusiontool.hotspot.reports.pictures import as_picture
from fusiontool.hotspot.reports.portraits import Footage, Portrait
from fusiontool.hotspot.tracking.boxes import BOX_COLUMNS, CORNERS
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.report.page import render
from fusiontool.runner.records import Record
from fusiontool.runtime.tables.write import as_cell

MOST_POINTS = 150


def write_review(
    target: Path, sheet: LabelSheet, footage: Footage, destination: str, record: Record
) -> None:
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
    tracks, stills, gallery = {}, list[str](), Gallery(footage, sheet.videos)
    for video in sheet.videos:
        if len(events := sheet.tracks[sheet.tracks["video"] == video.name]):
            portraits = gallery.portraits(events)
            own = {each.shown: each.still for each in portraits.values()}
            places = {frame: len(stills) + index for index, frame in enumerate(own)}
            stills += [as_picture(image, ".jpg", "").address for image in own.values()]
            for row, track in _tracks(video, events, sheet):
                track |= _portrayed(portraits[row], video, gallery)
                track["still"] = places[portraits[row].shown]
                owner = positions.get((video.name, events.at[row, "object"]))
                tracks[row] = {**track, "video": len(videos), "object": owner}
            shape = {"shape": video.frame_shape, "hasClock": video.frame_rate is not None}
            videos.append({"name": video.name, "cell": as_cell(video.name), **shape})
    data = {
        "header": ",".join([*BOX_COLUMNS, "label"]),
        "classes": CLASSES,
        "videos": videos,
        "objects": objects,
        "stills": stills,
        "tracks": [tracks[row] for row in sheet.tracks.index],
    }
    render("review.html", target, record, data=data, omitted=sheet.omitted, destination=destination)


def _tracks(
    video: VideoTracks, events: pd.DataFrame, sheet: LabelSheet
) -> Iterator[tuple[int, dict[str, Any]]]:
    detections = video.detections.groupby("track")
    taken = set(sheet.labels[video.name]["object"]) if video.name in sheet.labels else set()
    for event in events.itertuples():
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
            },
        )


def _portrayed(portrait: Portrait, video: VideoTracks, gallery: Gallery) -> dict[str, Any]:
    first, last = (gallery.when(video.name, frame) for frame in (portrait.first, portrait.last))
    place = gallery.where(video.name, portrait)
    return {
        "facts": f"From {first} to {last} · {place} · peak {portrait.peak:.5g}",
        "shown": portrait.box_at(portrait.shown).tolist(),
        "crops": close_up(portrait).address,
        "loop": as_picture(np.hstack(portrait.crops), ".jpg", "").address,
        "cropCount": len(portrait.crops),
        "sketch": light_curve(portrait, video, NO_HOT_SPOT).address,
        "curve": _curve(portrait, video),
    }


def _curve(portrait: Portrait, video: VideoTracks) -> dict[str, list[float | None]]:
    """The event's and the plasma's light over time. A long curve keeps each stretch's highest."""
    times = video.frames["time"].fillna(video.frames.index.to_series()).to_numpy()
    starts = np.arange(0, len(portrait.frames), -(-len(portrait.frames) // MOST_POINTS))
    plasma = video.frames["light"].to_numpy()[portrait.frames]

    def rounded(values: np.ndarray, digits: int) -> list[float | None]:
        return [float(f"{v:.{digits}g}") if np.isfinite(v) else None for v in values.tolist()]

    return {
        "times": rounded(times[portrait.frames[starts]], 7),
        "life": rounded(times[[portrait.first, portrait.last]], 7),
        "peak": rounded(np.array([portrait.peak]), 4),
        "light": rounded(np.fmax.reduceat(portrait.light, starts), 4),
        "plasma": rounded(np.fmax.reduceat(plasma, starts), 4),
    }


def _boxes(rows: pd.DataFrame) -> list[float]:
    """Frame and corners of each row in turn."""
    numbers = rows[["frame", *CORNERS]].to_numpy().ravel()
    return (numbers.astype(int) if (numbers % 1 == 0).all() else numbers).tolist()
