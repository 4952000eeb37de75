"""Tables of events in which each row has its pictures: crops, light curve and place."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import pandas as pd

from fusiontool.hotspot.reports.pictures import BLUE_GREEN_RED, as_picture
from fusiontool.hotspot.reports.portraits import Footage, Portrait
from fusiontool.hotspot.tracking.crops import equispaced
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.report.page import Picture

HEIGHT, CURVE_WIDTH, CROPS_SHOWN = 64, 170, 3
GREY = (170, 170, 170)
PICTURE_COLUMNS = ["Close up", "Light", "In the frame"]
PICTURE_NOTE = (
    "A light curve shows the brightest value at the event's place, shaded for as long as it was "
    "followed. The grey line is the whole frame's mean light."
)


class Gallery:
    """Draws events of the `videos`. `labels` hold the boxes of those that have no track."""

    def __init__(
        self,
        footage: Footage,
        videos: Sequence[VideoTracks],
        labels: Mapping[str, pd.DataFrame] | None = None,
    ) -> None:
        self._footage, self._labels = footage, labels or {}
        self.videos = {video.name: video for video in videos}

    def portraits(self, events: pd.DataFrame) -> dict[int, Portrait]:
        """Portray the rows of `events`, each by its `track` or else by its labelled `object`."""
        found: dict[int, Portrait] = {}
        for name, own in events.groupby("video"):
            video = self.videos[name]
            tracks, labels = video.detections.groupby("track"), self._labels.get(name)
            boxes = {
                event.Index: labels[labels["object"] == event.object]
                if labels is not None and pd.isna(event.track)
                else tracks.get_group(event.track)
                for event in own.itertuples()
            }
            found |= self._footage.of(video, boxes)
        return found

    def pictures(self, name: str, portrait: Portrait, label: str) -> list[Picture]:
        """The cells under `PICTURE_COLUMNS`."""
        video = self.videos[name]
        return [
            close_up(portrait),
            light_curve(portrait, video, label),
            _place(portrait, video, label),
        ]

    def when(self, name: str, frame: int) -> str:
        """A frame's time, or its number if the video has no clock."""
        video = self.videos[name]
        return as_seconds(video.frames["time"].iloc[frame], video) or f"frame {frame}"

    def where(self, name: str, portrait: Portrait) -> str:
        """The middle of an event on the sensor."""
        box = np.median(portrait.life_boxes, axis=0)
        return "x {:.0f}, y {:.0f}".format(*(box[:2] + box[2:]) / 2 + self.videos[name].offset)


def as_seconds(seconds: float, video: VideoTracks) -> str | None:
    """Seconds with enough decimals to tell one frame from the next."""
    if np.isnan(seconds):
        return None
    return f"{seconds:.{max(int(np.ceil(np.log10(video.frame_rate or 1) - 0.01)), 2)}f} s"


def close_up(portrait: Portrait) -> Picture:
    crops = portrait.crops
    shown = [crops[k] for k in equispaced(len(crops), min(len(crops), CROPS_SHOWN))]
    squares = [cv2.resize(each, (HEIGHT, HEIGHT), interpolation=cv2.INTER_AREA) for each in shown]
    for square in squares[:-1]:
        square[:, -2:] = 255
    return as_picture(np.hstack(squares), ".jpg", "crops of the event")


def light_curve(portrait: Portrait, video: VideoTracks, label: str) -> Picture:
    image, frames = np.full((HEIGHT, CURVE_WIDTH, 3), 255, np.uint8), portrait.frames
    x = np.linspace(0, CURVE_WIDTH - 1, len(frames))
    start, stop = np.interp([portrait.first, portrait.last], frames, x).round().astype(int)
    image[:, start : stop + 1] = 240
    overall = video.frames["light"].to_numpy()[frames]
    # A faulty frame must not flatten the rest of a curve.
    curves = (
        (overall, np.quantile(overall, 0.9), GREY),
        (portrait.light, portrait.peak, BLUE_GREEN_RED[label]),
    )
    for values, top, colour in curves:
        y = (HEIGHT - 2) * (1 - np.clip(values / (1.2 * top or 1), 0, 1))
        points = np.rint(16 * np.column_stack([x, y])[np.isfinite(y)]).astype(np.int32)
        cv2.polylines(image, [points] * bool(len(points)), False, colour, 1, cv2.LINE_AA, shift=4)
    return as_picture(image, ".png", "light curve")


def _place(portrait: Portrait, video: VideoTracks, label: str) -> Picture:
    scale = min(HEIGHT / video.frame_shape[0], 2 * HEIGHT / video.frame_shape[1])
    size = [max(round(side * scale), 1) for side in video.frame_shape[::-1]]
    image = cv2.resize(portrait.still, size, interpolation=cv2.INTER_AREA)
    x0, y0, x1, y1 = np.rint(portrait.box_at(portrait.shown) * scale + [-2, -2, 2, 2]).astype(int)
    cv2.rectangle(image, (x0, y0), (x1, y1), BLUE_GREEN_RED[label])
    return as_picture(image, ".jpg", "place in the frame")
