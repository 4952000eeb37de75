"""MP4, AVI, GIF and their like, through FFmpeg."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import av
import numpy as np

from fusiontool.hotspot.video.batches import buffers, usual_type
from fusiontool.hotspot.video.cine import cine_times
from fusiontool.hotspot.video.video import Video, check_frame_shape, luminance
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.formats import refuse_known_format
from fusiontool.runtime.parallel import library_threads

# Left to itself, FFmpeg would also follow a playlist in disguise to other files and hosts.
CONTAINERS = {"format_whitelist": "mov,avi,gif,matroska,cine"}
# Ticks from which a step is fine enough to be taken as it is.
FINE_STEP = 100
# Where more steps than this share are two ticks and the others one, they are rounded.
MOST_DROPPED = 0.1


def open_movie(path: Path, frame_rate: float | None) -> Video:
    """Open a movie. `frame_rate` overrides its own rate, which is often slowed for viewing."""
    with _opened(path) as (container, stream):
        stamps = _stamps(path, container, stream)
        if stream.codec_context.format is None or stream.time_base is None:
            raise InputError(f"FFmpeg cannot decode the video in {path}.")
        layout = f"{stream.codec_context.name} in {path.suffix[1:].upper()}"
        ticks, counts = _unrounded(stamps, container, stream)
        times, clock = ticks * float(stream.time_base), "the playback rate"
        is_cine, bits = container.format.name == "cine", stream.codec_context.bits_per_coded_sample
    with _opened(path) as (container, stream):
        if (first := next(container.decode(stream), None)) is None:
            raise InputError(f"{path} has no frames.")
        # FFmpeg stretches the counts of an uncompressed movie to 16 bits.
        is_stretched = (
            stream.codec_context.name == "rawvideo"
            and 8 < bits < 16 == first.format.components[0].bits
        )
        grey = partial(_upright_grey, _has_split_counts(first), (16 - bits) * is_stretched)
        shape, pixel_type = grey(first).shape, usual_type(grey(first).dtype)
    check_frame_shape(path, shape)

    def batches(_: Executor) -> Iterator[np.ndarray]:
        with _opened(path) as (container, stream):
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.thread_count = library_threads()
            frames = map(grey, container.decode(stream))
            for start, batch in buffers(len(stamps), shape, pixel_type):
                for index in range(len(batch)):
                    if (frame := next(frames, None)) is None or frame.shape != shape:
                        raise InputError(f"Cannot decode frame {start + index} of {path}.")
                    batch[index] = frame
                yield batch

    video = (path, layout, len(stamps), shape, pixel_type, batches)
    if is_cine and (own := cine_times(path, len(stamps))) is not None:
        return Video(*video, own, "the camera's clock")
    if is_cine or path.suffix.lower() == ".gif":
        # A GIF's delays are whole hundredths of a second, and chosen for the eye.
        return Video(*video)
    if frame_rate is not None:
        times, clock = counts / frame_rate, "frame_rate"
    return Video(*video, times, clock)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    try:
        with av.open(str(path.absolute()), container_options=CONTAINERS) as container:
            if not container.streams.video:
                raise InputError(f"{path} holds no video.")
            yield container, container.streams.video[0]
    except av.FFmpegError as error:
        refuse_known_format(path, "a movie")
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


def _unrounded(
    stamps: np.ndarray, container: av.container.InputContainer, stream: av.VideoStream
) -> tuple[np.ndarray, np.ndarray]:
    """The frames' times in ticks and in frames, without the rounding of a coarse time base.

    Matroska counts milliseconds, so at 600 frames/s its steps are 2, 1, 2 and no frame is dropped.
    """
    if len(steps := np.diff(stamps)) == 0:
        return stamps, np.zeros(len(stamps))
    usual = np.quantile(steps, 0.5, method="lower")
    near = steps[np.abs(steps - usual) <= 1]
    is_counted = container.format.name == "avi" or np.mean(near != usual) < MOST_DROPPED
    periods = [1 if usual == 1 and is_counted else near.mean()]
    if container.format.name.startswith("matroska") and stream.average_rate and stream.time_base:
        periods.insert(0, float(1 / (stream.average_rate * stream.time_base)))
    for period in periods:
        gaps = np.rint(steps / (period or 1)).clip(1)
        counts = np.r_[0, np.cumsum(np.where(steps < period + 0.999, 1, gaps))]
        if usual < FINE_STEP and np.ptp(counts * period - stamps) <= 1.5:
            return counts * period, counts
    return stamps, counts


def _has_split_counts(frame: av.VideoFrame) -> bool:
    """Whether a frame is as librir writes it: no luma, and 16-bit counts in the colour planes."""
    if frame.format.name not in ("yuv444p", "yuvj444p"):
        return False
    # A frame that is merely black has neutral colours.
    return not _plane(frame, 0).any() and not (_plane(frame, 2) == 128).all()


def _upright_grey(has_split_counts: bool, spare_bits: int, frame: av.VideoFrame) -> np.ndarray:
    if has_split_counts:
        return _plane(frame, 1) | _plane(frame, 2).astype(np.uint16) << 8
    grey = _grey(frame) >> spare_bits if spare_bits else _grey(frame)
    return np.rot90(grey, round(frame.rotation / 90))


def _grey(frame: av.VideoFrame) -> np.ndarray:
    kind = frame.format
    if kind.components[0].bits <= 8:
        is_colour = kind.is_rgb or kind.has_palette
        return (
            luminance(frame.to_ndarray(format="rgb24"))
            if is_colour
            else frame.to_ndarray(format="gray")
        )
    # FFmpeg would rescale 10 or 12 bits to 16, so the camera's counts are taken as they are.
    if kind.name.startswith(("gray", "yuv")) and "f" not in kind.name:
        return _plane(frame, 0)
    if kind.name.startswith("gbr") and "f" not in kind.name:
        return luminance(np.dstack([_plane(frame, each) for each in (2, 0, 1)]))
    return frame.to_ndarray(format="gray16le")


def _plane(frame: av.VideoFrame, index: int) -> np.ndarray:
    kind = frame.format
    stored = "u1" if kind.components[0].bits <= 8 else ">u2" if kind.is_big_endian else "<u2"
    # Rows are padded, and may be stored from the bottom up.
    plane = frame.planes[index]
    rows = np.frombuffer(bytes(plane), stored).reshape(frame.height, -1)
    return rows[:: np.sign(plane.line_size), : frame.width]
