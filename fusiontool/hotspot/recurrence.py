"""Where each camera sees hot spots again and again."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.ndimage import find_objects, label

from fusiontool.hotspot.classes import HOT_SPOT
from fusiontool.hotspot.learning.split import discharge_of, name_part
from fusiontool.hotspot.tracking.boxes import CORNERS
from fusiontool.hotspot.tracking.store import VideoTracks

SITE_COLUMNS = ["camera", "site", *CORNERS, "discharges", "of", "seen_in"]


@dataclass(frozen=True)
class CameraMap:
    """One camera's hot spots: `counts` has, per sensor pixel, the discharges with one there.

    `sites` has a row for each connected group of such pixels, the most frequent first.
    """

    camera: str
    videos: Sequence[VideoTracks]
    discharges: int
    counts: np.ndarray
    sites: pd.DataFrame


def camera_maps(
    videos: Sequence[VideoTracks], events: pd.DataFrame, names: str | None
) -> list[CameraMap]:
    """Map each camera's hot spots. The pattern `names` finds camera and discharge in a name."""
    hot = events[events["label"] == HOT_SPOT].groupby("video")["track"].agg(list)
    return [_map(camera, views, hot, names) for camera, views in by_camera(videos, names).items()]


def by_camera(videos: Sequence[VideoTracks], names: str | None) -> dict[str, list[VideoTracks]]:
    """Group videos by the camera in their names, or else by frame size and name less digits."""
    cameras = defaultdict(list)
    for video in videos:
        unnamed = "{} ({} x {})".format(re.sub(r"\d+", "N", video.name), *video.frame_shape[::-1])
        cameras[name_part(video.name, "camera", names) or unnamed].append(video)
    return dict(sorted(cameras.items()))


def _map(
    camera: str, videos: Sequence[VideoTracks], hot: pd.Series, names: str | None
) -> CameraMap:
    boxes: dict[str, list[list[int]]] = defaultdict(list)
    for video in videos:
        rows = video.detections[video.detections["track"].isin(hot.get(video.name, []))]
        usual = rows.groupby("track")[CORNERS].median().to_numpy() + np.tile(video.offset, 2)
        boxes[discharge_of(video.name, names)] += np.rint(usual).astype(int).tolist()
    extents = [np.add(video.frame_shape, video.offset[::-1]) for video in videos]
    shape = np.max(extents, axis=0).tolist()
    counts = np.zeros(shape, np.int32)
    for some in filter(None, boxes.values()):
        covered = np.zeros(shape, bool)
        for x0, y0, x1, y1 in some:
            covered[y0:y1, x0:x1] = True
        counts += covered
    components, seen = label(counts)[0], defaultdict(set)
    for discharge, some in boxes.items():
        for x0, y0, _, _ in some:
            seen[components[y0, x0]].add(discharge)
    found = [
        (x.start, y.start, x.stop, y.stop, len(seen[k]), len(boxes), " ".join(sorted(seen[k])))
        for k, (y, x) in enumerate(find_objects(components), 1)
    ]
    found.sort(key=lambda site: -site[4])
    sites = [(camera, k, *site) for k, site in enumerate(found, 1)]
    return CameraMap(camera, videos, len(boxes), counts, pd.DataFrame(sites, columns=SITE_COLUMNS))
