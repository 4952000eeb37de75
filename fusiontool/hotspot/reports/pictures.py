"""Frames as pictures, with events outlined. A figure for each would take too long."""

from collections.abc import Mapping

import cv2
import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import ANOMALY, HOT_SPOT, NO_HOT_SPOT
from fusiontool.hotspot.tracking.boxes import CORNERS
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.report.page import Picture

OVERVIEW_WIDTH, JPEG_QUALITY = 800, 80
BLUE_GREEN_RED = {HOT_SPOT: (0, 110, 255), ANOMALY: (200, 120, 255), NO_HOT_SPOT: (233, 180, 86)}
LEGEND = "Hot spots are orange, anomalies pink and harmless events blue."


def overview(video: VideoTracks, labels: Mapping[int, str]) -> bytes:
    """Every track on the busiest frame, with hot spots on top."""
    scale, tracks = OVERVIEW_WIDTH / max(video.frame_shape), video.detections.groupby("track")
    size = [max(round(side * scale), 1) for side in video.frame_shape[::-1]]
    grey = as_grey(video.overview(), video.full_scale)
    image = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    for track, label in sorted(labels.items(), key=lambda item: item[1] == HOT_SPOT):
        x, y = _outline(image, tracks.get_group(track), scale, label)
        font, colour = cv2.FONT_HERSHEY_SIMPLEX, BLUE_GREEN_RED[label]
        cv2.putText(image, str(track), (x, max(y - 3, 12)), font, 0.4, colour, 1, cv2.LINE_AA)
    return as_picture(image, ".jpg", "").content


def as_grey(counts: np.ndarray, full_scale: float) -> np.ndarray:
    """Turn counts into a grey BGR image. A square root shows both faint and saturated events."""
    level = np.fmax(counts * np.float32(1 / full_scale), 0).astype(np.float32, copy=False)
    grey = cv2.convertScaleAbs(cv2.sqrt(cv2.min(level, 1.0)), alpha=255)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)


def _outline(image: np.ndarray, rows: pd.DataFrame, scale: float, label: str) -> tuple[int, int]:
    """Draw a track's median box and, if it leaves that box, its path; return the box's corner."""
    colour = BLUE_GREEN_RED[label]
    box = np.median(rows[CORNERS].to_numpy(), axis=0) * scale
    x0, y0, x1, y1 = np.rint(box + np.array([-1, -1, 1, 1])).astype(int).tolist()
    cv2.rectangle(image, (x0, y0), (x1, y1), colour)
    path = np.rint(rows[["x", "y"]].to_numpy() * scale).astype(np.int32)
    if (np.ptp(path, axis=0) > [x1 - x0, y1 - y0]).any():
        cv2.polylines(image, [np.ascontiguousarray(path)], False, colour, 1, cv2.LINE_AA)
    return x0, y0


def as_picture(image: np.ndarray, suffix: str, description: str) -> Picture:
    options = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if suffix == ".jpg" else []
    return Picture(cv2.imencode(suffix, image, options)[1].tobytes(), description)
