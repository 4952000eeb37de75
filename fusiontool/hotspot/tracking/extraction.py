"""Stream one video through the detector and the tracker into a tracks file."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import h5py
import numpy as np

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.guard.pixels import peak_in
from fusiontool.hotspot.tracking.blobs import FIELDS
from fusiontool.hotspot.tracking.crops import Patch, Reservoir, is_look
from fusiontool.hotspot.tracking.detector import Detector
from fusiontool.hotspot.tracking.following import Follower, Observation
from fusiontool.hotspot.tracking.store import FRAME, TrackWriter
from fusiontool.hotspot.tracking.tracker import Track
from fusiontool.hotspot.video.scale import Drops, darkest_scene, full_scale
from fusiontool.hotspot.video.video import Video
from fusiontool.runtime.parallel import one_ahead
from fusiontool.runtime.progress import Advance

MOST_PATCHES_HELD = 32


@dataclass
class _History:
    rows: array[float] = field(default_factory=lambda: array("d"))
    patches: Reservoir[Patch] = field(default_factory=lambda: Reservoir(MOST_PATCHES_HELD))
    looks: list[Patch] = field(default_factory=list)


class _Recorder:
    """Remembers the living tracks, and writes out those that end if they were confirmed."""

    def __init__(self, writer: TrackWriter, crops: int) -> None:
        self._writer, self._crops = writer, crops
        self._histories: dict[Track, _History] = defaultdict(_History)

    def remember(self, now: Observation) -> None:
        for track in now.seen:
            history = self._histories[track]
            history.rows.append(now.frame)
            history.rows.frombytes(track.detection.tobytes())
            history.patches.add(patch := Patch.cut(now.frame, now.pixels, track.detection))
            history.rows.append(peak_in(now.pixels, patch.box))
            if is_look(track.hits):
                history.looks.append(patch)

    def close_all(self) -> None:
        self.close(list(self._histories))

    def close(self, tracks: Iterable[Track]) -> None:
        for track in tracks:
            history = self._histories.pop(track)
            if track.number is not None and not track.is_scenery:
                rows = np.frombuffer(history.rows).reshape(-1, 2 + FIELDS)
                crops = history.patches.equispaced(self._crops)
                self._writer.add(track.number, rows, crops, history.looks)


class _Blankness:
    """Whether a video is black or constant throughout, judged by some of its pixels."""

    def __init__(self) -> None:
        self._first: np.ndarray | None = None
        self._frames, self._is_black, self.varies = 0, True, False

    @property
    def name(self) -> str:
        if self._is_black:
            return "black"
        return "" if self.varies or self._frames == 1 else "constant"

    def update(self, frame: np.ndarray) -> None:
        if self.varies and not self._is_black:
            return
        pixels, self._frames = np.nan_to_num(frame[::3, ::3]), self._frames + 1
        self._first = pixels.copy() if self._first is None else self._first
        self.varies |= not np.array_equal(pixels, self._first)
        self._is_black &= bool(np.abs(pixels.mean()) <= darkest_scene(frame.dtype))


def observations(video: Video, config: HotspotConfig, pool: Executor) -> Iterator[Observation]:
    """Yield each frame with its tracks. The `pool` reads and detects ahead of this thread."""
    detect = Detector(config.detect, video.frame_shape, video.offset)
    follow = Follower(detect, config.track)
    detected = (zip(batch, pool.map(detect, batch), strict=True) for batch in video.batches(pool))
    with one_ahead(detected, config.jobs) as batches:
        for frame, events in chain.from_iterable(batches):
            clock = np.nan if video.times is None else video.times[follow.frames]
            yield follow(frame, clock, events)


def extract_video(
    video: Video,
    config: HotspotConfig,
    file: h5py.File,
    pool: Executor,
    advance: Advance = lambda _: None,
    observe: Callable[[Observation], object] | None = None,
) -> dict[str, Any]:
    """Fill `file` with the video's tracks, and return a summary. `observe` gets each frame too."""
    writer = TrackWriter(file, video.pixel_type)
    recorder, frames = _Recorder(writer, config.train.crops), np.zeros(video.length, FRAME)
    most_tracks, overview, blankness, drops = -1, np.empty(0), _Blankness(), Drops()
    for now in observations(video, config, pool):
        if observe:
            observe(now)
        recorder.close(now.ended)
        recorder.remember(now)
        frames[now.frame] = (now.time, now.light, now.capped, *now.shift, *now.view)
        blankness.update(now.pixels)
        drops.before(now.time)
        if (confirmed := len(now.confirmed)) > most_tracks:
            most_tracks, overview = confirmed, now.pixels.copy()
        advance(1)
    recorder.close_all()
    file["frames"], file["overview"] = frames, overview
    file.attrs["frame_shape"] = video.frame_shape
    file.attrs["offset"] = video.offset
    file.attrs["brightest"] = writer.brightest
    file.attrs["full_scale"] = full_scale(overview.dtype, writer.brightest, config.video.bit_depth)
    file.attrs["blank"] = blank = "" if writer.tracks and blankness.varies else blankness.name
    return {
        "frames": video.length,
        "size": "{1} x {0}".format(*video.frame_shape),
        "tracks": writer.tracks,
        "capped_frames": int(frames["capped"].sum()),
        "dropped_frames": drops.count,
        "shows": blank or "a scene",
    }
