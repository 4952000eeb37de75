"""MP4, AVI, GIF and their like, through FFmpeg."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path

import av
import cv2
import numpy as np

from fusiontool.hotspot.video.batches import buffers
from fusiontool.hotspot.video.video import Video, check_frame_shape
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.parallel import library_threads

# Left to itself, FFmpeg would also follow a playlist in disguise to other files and hosts.
CONTAINERS = {"format_whitelist": "mov,avi,gif,matroska"}


def open_movie(path: Path, frame_rate: float | None) -> Video:
    """Open a movie. `frame_rate` overrides its own rate, which is often slowed for viewing."""
    with _opened(path) as (container, stream):
        stamps = _stamps(path, container, stream)
        codec = stream.codec_context
        shape, kind = (codec.height, codec.width), codec.format
        if kind is None or stream.time_base is None:
            raise InputError(f"FFmpeg cannot decode the video in {path}.")
        pixel_type = np.dtype("uint8" if kind.components[0].bits <= 8 else "uint16")
        layout = f"{codec.name} in {path.suffix[1:].upper()}"
        times, clock = stamps * float(stream.time_base), "the playback rate"
    check_frame_shape(path, shape)

    def batches(_: Executor) -> Iterator[np.ndarray]:
        with _opened(path) as (container, stream):
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.thread_count = library_threads()
            frames = map(_grey, container.decode(stream))
            for start, batch in buffers(len(stamps), shape, pixel_type):
                for index in range(len(batch)):
                    if (frame := next(frames, None)) is None or frame.shape != shape:
                        raise InputError(f"Cannot decode frame {start + index} of {path}.")
                    batch[index] = frame
                yield batch

    video = (path, layout, len(stamps), shape, pixel_type, batches)
    if path.suffix.lower() == ".gif":
        # Its delays are whole hundredths of a second, and chosen for the eye.
        return Video(*video)
    if frame_rate is not None:
        times, clock = _in_frames(stamps) / frame_rate, "frame_rate"
    return Video(*video, times, clock)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    try:
        with av.open(str(path.absolute()), container_options=CONTAINERS) as container:
            if not container.streams.video:
                raise InputError(f"{path} holds no video.")
            yield container, container.streams.video[0]
    except av.FFmpegError as error:
        raise InputError(f"Cannot read {path} as a movie: {error.strerror}.") from error


def _stamps(
    path: Path, container: av.container.InputContainer, stream: av.VideoStream
) -> np.ndarray:
    """The frames' times from the first, in the stream's ticks. No frame is decoded for them."""
    stamps, packets, last = [], 0, 0
    for packet in filter(lambda packet: packet.size, container.demux(stream)):
        if packet.is_corrupt:
            raise InputError(f"{path} is cut short or damaged at frame {packets}.")
        packets, last = packets + 1, packet.dts or 0
        if not packet.is_discard:
            stamps.append(last if packet.pts is None else packet.pts)
    # AVI counts its dropped frames, which have no packet.
    if (last + 1 if container.format.name == "avi" else packets) < stream.frames:
        raise InputError(f"{path} is cut short: it has {packets} of its {stream.frames} frames.")
    return np.sort(stamps) - min(stamps, default=0)


def _in_frames(stamps: np.ndarray) -> np.ndarray:
    """Each stamp's distance from the first, in usual steps."""
    steps = np.diff(stamps)
    usual = np.median(steps) if len(steps) else 1
    return np.r_[0, np.cumsum(np.maximum(np.rint(steps / max(usual, 1)), 1))][: len(stamps)]


def _grey(frame: av.VideoFrame) -> np.ndarray:
    bits = frame.format.components[0].bits
    if bits > 8:
        # FFmpeg would rescale 12 bits to 16, and so the camera's counts are taken as they are.
        if frame.format.name.startswith("gray") and not frame.format.is_big_endian:
            rows = np.frombuffer(bytes(frame.planes[0]), "<u2").reshape(frame.height, -1)
            return rows[:, : frame.width]
        return frame.to_ndarray(format="gray16le")
    if frame.format.is_rgb or frame.format.has_palette:
        return cv2.cvtColor(frame.to_ndarray(format="rgb24"), cv2.COLOR_RGB2GRAY)
    return frame.to_ndarray(format="gray")
