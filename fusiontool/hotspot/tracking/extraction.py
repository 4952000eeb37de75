"""Stream one video through the detector and the tracker into a tracks file."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

import h5py
import numpy as np

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.tracking.crops import Patch, PatchReservoir
from fusiontool.hotspot.tracking.detector import Detector
from fusiontool.hotspot.tracking.regions import FIELDS
from fusiontool.hotspot.tracking.store import FRAME, TrackWriter
from fusiontool.hotspot.tracking.tracker import Track, Tracker
from fusiontool.hotspot.video.blocks import pixel_type
from fusiontool.hotspot.video.read import Video
from fusiontool.runtime.progress import Advance


@dataclass
class _History:
    rows: "array[float]" = field(default_factory=lambda: array("d"))
    patches: PatchReservoir = field(default_factory=PatchReservoir)


class _Recorder:
    """Remembers the living tracks, and writes out those that end if they were confirmed."""

    def __init__(self, writer: TrackWriter, crops: int) -> None:
        self._writer, self._crops = writer, crops
        self._histories: dict[Track, _History] = defaultdict(_History)

    def remember(self, tracks: Iterable[Track], frame: np.ndarray) -> None:
        for track in tracks:
            history = self._histories[track]
            history.rows.append(track.frame)
            history.rows.frombytes(track.detection.tobytes())
            history.patches.add(Patch.cut(track.frame, frame, track.detection))

    def close(self, tracks: Iterable[Track]) -> None:
        for track in tracks:
            history = self._histories.pop(track)
            if track.number is not None:
                rows = np.frombuffer(history.rows).reshape(-1, 1 + FIELDS)
                crops = history.patches.equispaced(self._crops)
                self._writer.add(track.number, rows, crops, history.patches.looks)


def extract_video(
    video: Video, config: HotspotConfig, file: h5py.File, pool: Executor, advance: Advance
) -> dict[str, Any]:
    """Fill `file` with the video's tracks, and return a summary."""
    detect, tracker = Detector(config.detect, video.frame_shape), Tracker(config.track)
    writer = TrackWriter(file, pixel_type(video.dataset))
    recorder = _Recorder(writer, config.train.crops)
    frames = np.zeros(video.length, FRAME)
    frames["time"] = np.nan if video.times is None else video.times
    index, most_tracks, overview = 0, -1, np.empty(0)
    for block in video.blocks(pool):
        for frame, events in zip(block, pool.map(detect, block), strict=True):
            seen, ended = tracker.update(index, events.detections, events.is_fragment)
            recorder.close(ended)
            recorder.remember(seen, frame)
            frames["light"][index], frames["capped"][index] = events.light, events.capped
            if (confirmed := sum(track.number is not None for track in seen)) > most_tracks:
                most_tracks, overview = confirmed, frame.copy()
            index += 1
        advance(len(block))
    recorder.close(tracker.tracks)
    file["frames"], file["overview"] = frames, overview
    file.attrs["frame_shape"] = video.frame_shape
    file.attrs["full_scale"] = _full_scale(video, config.video.bit_depth, writer.brightest)
    capped = int(frames["capped"].sum())
    size = "{1} x {0}".format(*video.frame_shape)
    return {"frames": video.length, "size": size, "tracks": writer.tracks, "capped_frames": capped}


def _full_scale(video: Video, bit_depth: int | None, brightest: float) -> float:
    """The value that counts as white."""
    dtype = video.dataset.dtype
    if bit_depth is None and dtype.kind == "f" and brightest <= 255:
        return 1.0 if brightest <= 1 else 255.0
    holding = next((bits for bits in (12, 14) if brightest < 2**bits), 16)
    return 2.0 ** (bit_depth or (8 if dtype.itemsize == 1 else holding)) - 1
