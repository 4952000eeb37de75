"""Every reader of video, against the plain loop over frames."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import av
import cv2
import h5py
import hdf5plugin
import numpy as np

from benchmarks.rows import Row, against
from benchmarks.timing import best_times
from benchmarks.videos import EDICAM, FRAMES, RATE, frames_of, simulated, stack_of

TITLE = "Reading video of 1280 x 1024, per frame"
ONE_FRAME = (1, 1024, 1280)
# Whether time is last, the dataset's options, and the least ratio.
LAYOUTS = {
    "contiguous, time last": (True, {}, 20),
    "gzip, a chunk per frame": (False, {"chunks": ONE_FRAME, "compression": "gzip"}, 1.8),
    "gzip and shuffle, time last, a chunk per frame": (
        True,
        {"chunks": (1024, 1280, 1), "compression": "gzip", "shuffle": True},
        1.8,
    ),
    "gzip, h5py's own chunks": (False, {"compression": "gzip"}, 1.8),
    "LZF and shuffle": (False, {"chunks": ONE_FRAME, "compression": "lzf", "shuffle": True}, 1.8),
    "Zstandard": (False, {"chunks": ONE_FRAME, **hdf5plugin.Zstd()}, 1.8),
    "Blosc": (False, {"chunks": ONE_FRAME, **hdf5plugin.Blosc()}, 1.8),
}


def measure(folder: Path) -> Iterator[Row]:
    frames = stack_of(simulated(folder)[0])
    for name, (is_time_last, options, least) in LAYOUTS.items():
        with h5py.File(path := folder / "video.h5", "w") as file:
            stack = frames.transpose(1, 2, 0) if is_time_last else frames
            file.create_dataset(EDICAM if is_time_last else "frames", data=stack, **options)
        yield _row(f"HDF5, {name}", path, frames, "h5py", _by_h5py, least)
    (images := folder / "images").mkdir(exist_ok=True)
    for index, frame in enumerate(frames):
        cv2.imwrite(str(images / f"{index:04d}.png"), frame)
    yield _row("A folder of PNG", images, frames, "OpenCV", _by_imread, 1)
    cv2.imwritemulti(str(path := folder / "video.tif"), list(frames))
    yield _row("A TIFF stack, LZW", path, frames, "OpenCV", _by_imreadmulti, 1)
    _write_movie(path := folder / "video.mp4", frames)
    yield _row("H.264", path, None, "OpenCV", _by_capture, 1)


def _row(
    job: str,
    path: Path,
    frames: np.ndarray | None,
    peer_name: str,
    peer: Callable[[Path], None],
    least: float,
) -> Row:
    # Otherwise the disk would be written to, on one of the CPUs, while the file is read.
    os.sync()
    assert frames is None or all(map(np.array_equal, frames_of(path), frames, strict=True))
    ours, theirs = best_times(lambda: deque(frames_of(path), 0), partial(peer, path), rounds=3)
    return against(job, ours / FRAMES, peer_name, theirs / FRAMES, least)


def _by_h5py(path: Path) -> None:
    with h5py.File(path) as file:
        stack = file.get(EDICAM) or file["frames"]
        for index in range(FRAMES):
            stack[np.s_[:, :, index] if EDICAM in file else index]


def _by_imread(folder: Path) -> None:
    for path in sorted(folder.iterdir()):
        cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


def _by_imreadmulti(path: Path) -> None:
    cv2.imreadmulti(str(path), flags=cv2.IMREAD_UNCHANGED)


def _by_capture(path: Path) -> None:
    capture = cv2.VideoCapture(str(path))
    while (frame := capture.read()[1]) is not None:
        cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)


def _write_movie(path: Path, frames: np.ndarray) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "superfast"})
        stream.height, stream.width = frames.shape[1:]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.uint8(frame >> 4), "gray")))
        container.mux(stream.encode())
