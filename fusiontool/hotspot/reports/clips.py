"""A video with its events outlined, as H.264 that browsers and slides play."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import av
import cv2
import numpy as np

from fusiontool.hotspot.classes import NO_HOT_SPOT
from fusiontool.hotspot.reports.pictures import BLUE_GREEN_RED, as_grey
from fusiontool.hotspot.tracking.boxes import CORNERS
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.runtime.progress import Advance

PLAYBACK_RATE = 25
NARROWEST, WIDEST = 640, 1280
WHITE, RED = (255, 255, 255), (60, 60, 255)


def write_clip(
    target: Path,
    frames: Iterable[np.ndarray],
    tracks: VideoTracks,
    labels: Mapping[int, str],
    alarms: Mapping[int, int],
    advance: Advance,
) -> None:
    """Write an MP4 file. `labels` and `alarms` give each track's class and frame of alarm."""
    scale = np.clip(side := max(tracks.frame_shape), NARROWEST, WIDEST) / side
    # H.264 needs even sides.
    height, width = (2 * max(round(each * scale / 2), 1) for each in tracks.frame_shape)
    boxes = np.rint(tracks.detections[CORNERS].to_numpy() * scale + [-2, -2, 2, 2]).astype(int)
    numbers, times = tracks.detections["track"].to_numpy(), tracks.frames["time"].to_numpy()
    by_frame = tracks.detections.groupby("frame").indices
    with av.open(str(target), "w", "mp4") as container:
        stream = container.add_stream("libx264", PLAYBACK_RATE, {"preset": "superfast"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        # The picture would depend on the number of threads.
        codec.thread_count = 1
        for index, frame in enumerate(frames):
            image: np.ndarray = cv2.resize(as_grey(frame, tracks.full_scale), (width, height))
            for row in by_frame.get(index, ()):
                track = numbers[row]
                has_alarmed = index >= alarms.get(track, np.inf)
                _outline(image, boxes[row], track, labels[track], has_alarmed)
            time = "" if np.isnan(times[index]) else f"   {times[index]:.3f} s"
            _write(image, f"frame {index}{time}", (8, 20), WHITE)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
            advance(1)
        container.mux(stream.encode())


def _outline(image: np.ndarray, box: np.ndarray, track: int, label: str, alarmed: bool) -> None:
    x0, y0, x1, y1 = box.tolist()
    colour = RED if alarmed else BLUE_GREEN_RED[label]
    cv2.rectangle(image, (x0, y0), (x1, y1), colour, 1 if label == NO_HOT_SPOT else 2)
    words = [str(track), *([] if label == NO_HOT_SPOT else [label.replace("_", " ")])]
    _write(image, " ".join(words + ["ALARM"] * alarmed), (x0, max(y0 - 5, 12)), colour)


def _write(image: np.ndarray, text: str, corner: tuple[int, int], colour: tuple[int, ...]) -> None:
    cv2.putText(image, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)
