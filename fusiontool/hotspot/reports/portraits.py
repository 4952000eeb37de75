"""Look at events in their video again: their light in every frame, and frames that show them.

A tracks file knows an event only where it was detected, which need not be all of its life.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.reports.pictures import as_grey
from fusiontool.hotspot.tracking.boxes import CORNERS
from fusiontool.hotspot.tracking.crops import Patch, equispaced
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.hotspot.video.read import open_video
from fusiontool.runtime.jit import compiled
from fusiontool.runtime.parallel import thread_pool

CROPS, CROP_SIDE, STILL_SIDE = 10, 72, 480
# A light curve reaches this share of the event's length beyond either end, and at least so far.
MARGIN, LEAST_MARGIN = 0.3, 25
# Events share a still where each has this share of its highest light.
CLEAR_ENOUGH = 0.7


@dataclass
class Portrait:
    """An event that was seen from the frame `first` to `last`.

    `light` is the brightest value at its place in each of the `frames` around those, in the
    video's units. `boxes` are that place. `crops` span its life, and `still` is the whole frame
    number `shown`, made smaller.
    """

    first: int
    last: int
    frames: np.ndarray
    boxes: np.ndarray
    light: np.ndarray
    shown: int = 0
    still: np.ndarray = field(default_factory=lambda: np.empty(0))
    crops: list[np.ndarray] = field(default_factory=list)

    @classmethod
    def planned(cls, rows: pd.DataFrame, video: VideoTracks) -> Portrait:
        """Between its `rows` the event's box moves evenly, and beyond them it stays."""
        first, last = int(rows["frame"].iloc[0]), int(rows["frame"].iloc[-1])
        margin = max(round(MARGIN * (last - first)), LEAST_MARGIN)
        frames = np.arange(max(first - margin, 0), min(last + margin + 1, len(video.frames)))
        boxes = np.transpose([np.interp(frames, rows["frame"], rows[each]) for each in CORNERS])
        size = np.array(video.frame_shape[::-1])
        low = np.floor(boxes[:, :2]).clip(0, size - 2)
        boxes = np.hstack([low, np.ceil(boxes[:, 2:]).clip(low + 2, size)]).astype(np.int64)
        return cls(first, last, frames, boxes, np.full(len(frames), np.nan))

    def box_at(self, frame: int) -> np.ndarray:
        return self.boxes[frame - self.frames[0]]

    @property
    def peak(self) -> float:
        """The highest light that lasted two frames, which a faulty frame's does not."""
        light = self.light[self._is_within_life]
        return float(np.fmax.reduce(np.minimum(light[1:], light[:-1]) if len(light) > 1 else light))

    @property
    def life_boxes(self) -> np.ndarray:
        return self.boxes[self._is_within_life]

    @property
    def _is_within_life(self) -> np.ndarray:
        return (self.frames >= self.first) & (self.frames <= self.last)


@dataclass(frozen=True)
class Footage:
    """The files of some videos, by name."""

    config: HotspotConfig
    paths: Mapping[str, Path]

    def of[K: Hashable](
        self, video: VideoTracks, events: Mapping[K, pd.DataFrame]
    ) -> dict[K, Portrait]:
        """Portray `events`, each as rows of frame and corners, in one reading of the video."""
        rows = [each.sort_values("frame") for each in events.values()]
        portraits = [Portrait.planned(each, video) for each in rows]
        _choose_stills(portraits, rows)
        stills, crops = defaultdict(list), defaultdict(list)
        for portrait in portraits:
            stills[portrait.shown].append(portrait)
            sides = np.ptp(portrait.life_boxes.reshape(-1, 2, 2), axis=1).max(axis=1)
            side = int(np.quantile(sides, 0.75))
            count = min(CROPS, portrait.last - portrait.first + 1)
            for step in equispaced(portrait.last - portrait.first + 1, count).tolist():
                crops[portrait.first + step].append((portrait, side))
        starts, stops = np.array([each.frames[[0, -1]] for each in portraits]).T
        config = self.config
        with (
            open_video(self.paths[video.name], config.video, config.frame_rate) as source,
            thread_pool(config.jobs) as pool,
        ):
            frames = islice(chain.from_iterable(source.batches(pool)), stops.max() + 1)
            for index, frame in enumerate(frames):
                for k in np.flatnonzero((starts <= index) & (index <= stops)).tolist():
                    step = index - starts[k]
                    portraits[k].light[step] = _brightest(frame, portraits[k].boxes[step])
                for portrait, side in crops.get(index, ()):
                    portrait.crops.append(_crop(frame, portrait.box_at(index), side, video))
                if index in stills:
                    still = _smaller(as_grey(frame, video.full_scale))
                    for portrait in stills[index]:
                        portrait.still = still
        return dict(zip(events, portraits, strict=True))


def _choose_stills(portraits: list[Portrait], rows: list[pd.DataFrame]) -> None:
    """Give each event a frame in which it is clear. Short events choose first, and others share."""
    chosen: list[int] = []
    for portrait, own in sorted(zip(portraits, rows, strict=True), key=lambda pair: len(pair[1])):
        is_clear = own["peak"] >= CLEAR_ENOUGH * own["peak"].max() if "peak" in own else slice(None)
        clear = own["frame"][is_clear].to_numpy(int)
        if len(shared := np.intersect1d(clear, chosen)):
            portrait.shown = int(shared[len(shared) // 2])
        else:
            portrait.shown = int(clear[len(clear) // 2])
            chosen.append(portrait.shown)


def _crop(frame: np.ndarray, box: np.ndarray, side: int, video: VideoTracks) -> np.ndarray:
    """A square around the box. All of an event's have one `side`, so that it is seen to grow."""
    corner = (box[:2] + box[2:] - side) // 2
    patch = Patch.cut(0, frame, np.r_[corner, corner + side])
    return as_grey(patch.square(CROP_SIDE, zoom_out=1.4 + 8 / side), video.full_scale)


def _smaller(image: np.ndarray) -> np.ndarray:
    scale = min(STILL_SIDE / max(image.shape), 1)
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


@compiled
def _brightest(frame: np.ndarray, box: np.ndarray) -> float:
    """The highest second-brightest of any 2 x 2 pixels in a box, which no hot pixel raises."""
    highest = -np.inf
    for y in range(box[1], box[3] - 1):
        upper, lower = frame[y], frame[y + 1]
        for x in range(box[0], box[2] - 1):
            a, b, c, d = upper[x], upper[x + 1], lower[x], lower[x + 1]
            second = max(min(max(a, b), max(c, d)), max(min(a, b), min(c, d)))
            highest = second if second > highest else highest
    return highest if np.isfinite(highest) else np.nan
