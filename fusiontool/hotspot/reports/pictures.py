"""Small pictures of events for the reports: crops, light curve and place in the frame.

They are drawn with OpenCV, because a figure per event would take too long.
"""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import ANOMALY, HOT_SPOT, NO_HOT_SPOT
from fusiontool.hotspot.tracking.boxes import CORNERS
from fusiontool.hotspot.tracking.crops import Patch, equispaced
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.report.page import Picture

HEIGHT = 64
MOST_CROPS = 5
CURVE_WIDTH = 170
OVERVIEW_WIDTH = 800
BLUE_GREEN_RED = {HOT_SPOT: (0, 110, 255), ANOMALY: (200, 120, 255), NO_HOT_SPOT: (233, 180, 86)}
LEGEND = "Hot spots are orange, anomalies pink and harmless events blue."


class EventPictures:
    """Draws the events of one video."""

    def __init__(self, video: VideoTracks) -> None:
        self._video = video
        self._tracks = video.detections.groupby("track")
        self._backdrop = as_grey(video.overview(), video.full_scale)
        self._thumbnail = self._resized(HEIGHT / len(self._backdrop))

    def crops(self, patches: Sequence[Patch], side: int = HEIGHT) -> Picture:
        shown = [patches[k] for k in equispaced(len(patches), min(len(patches), MOST_CROPS))]
        squares = [as_grey(p.square(side, zoom_out=1.4), self._video.full_scale) for p in shown]
        for square in squares[:-1]:
            square[:, -2:] = 255
        return _encode(np.hstack(squares), ".jpg", "crops of the event")

    def light_curve(self, track: int, label: str) -> Picture:
        """The event's light over the whole video, and the frame's mean light in grey."""
        image = np.full((HEIGHT, CURVE_WIDTH, 3), 255, np.uint8)
        overall = self._video.frames["light"].to_numpy()
        own = np.zeros(len(overall))
        rows = self._tracks.get_group(track)
        own[rows["frame"]] = rows["flux"]
        x = np.linspace(0, CURVE_WIDTH - 1, len(own))
        for values, colour in ((overall, (190, 190, 190)), (own, BLUE_GREEN_RED[label])):
            # A faulty frame must not flatten the rest of the curve.
            top = 1.15 * np.quantile(values[values > 0], 0.97) if (values > 0).any() else 1
            y = (HEIGHT - 2) * (1 - np.clip(values / top, 0, 1))
            points = np.rint(16 * np.column_stack([x, y])).astype(np.int32)
            cv2.polylines(image, [points], False, colour, 1, cv2.LINE_AA, shift=4)
        return _encode(image, ".png", "light curve")

    def place(self, track: int, label: str) -> Picture:
        thumbnail, scale = self._thumbnail
        _outline(image := thumbnail.copy(), self._tracks.get_group(track), scale, label, margin=2)
        return _encode(image, ".jpg", "place in the frame")

    def overview(self, labels: Mapping[int, str]) -> bytes:
        """Every track on the busiest frame, with hot spots on top."""
        image, scale = self._resized(OVERVIEW_WIDTH / max(self._backdrop.shape))
        for track, label in sorted(labels.items(), key=lambda item: item[1] == HOT_SPOT):
            x, y = _outline(image, self._tracks.get_group(track), scale, label, margin=1)
            font, colour = cv2.FONT_HERSHEY_SIMPLEX, BLUE_GREEN_RED[label]
            cv2.putText(image, str(track), (x, max(y - 3, 12)), font, 0.4, colour, 1, cv2.LINE_AA)
        return _encode(image, ".jpg", "").content

    def _resized(self, scale: float) -> tuple[np.ndarray, float]:
        size = [max(round(side * scale), 1) for side in self._backdrop.shape[1::-1]]
        return cv2.resize(self._backdrop, size, interpolation=cv2.INTER_AREA), scale


def as_grey(counts: np.ndarray, full_scale: float) -> np.ndarray:
    """Turn counts into a grey BGR image. A square root shows both faint and saturated events."""
    level = np.fmax(counts * np.float32(1 / full_scale), 0).astype(np.float32, copy=False)
    grey = cv2.convertScaleAbs(cv2.sqrt(cv2.min(level, 1.0)), alpha=255)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)


def _outline(
    image: np.ndarray, rows: pd.DataFrame, scale: float, label: str, margin: int
) -> tuple[int, int]:
    """Draw a track's median box and, if it leaves that box, its path; return the box's corner."""
    colour = BLUE_GREEN_RED[label]
    box = np.median(rows[CORNERS].to_numpy(), axis=0) * scale
    x0, y0, x1, y1 = np.rint(box + margin * np.array([-1, -1, 1, 1])).astype(int).tolist()
    cv2.rectangle(image, (x0, y0), (x1, y1), colour)
    path = np.rint(rows[["x", "y"]].to_numpy() * scale).astype(np.int32)
    if (np.ptp(path, axis=0) > [x1 - x0, y1 - y0]).any():
        cv2.polylines(image, [np.ascontiguousarray(path)], False, colour, 1, cv2.LINE_AA)
    return x0, y0


def _encode(image: np.ndarray, suffix: str, description: str) -> Picture:
    options = [cv2.IMWRITE_JPEG_QUALITY, 88] if suffix == ".jpg" else []
    return Picture(cv2.imencode(suffix, image, options)[1].tobytes(), description)
