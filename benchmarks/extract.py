"""`hotspot extract` on uncompressed video, against an OpenCV top-hat."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import h5py
import numpy as np

from benchmarks.rows import Row, against, at_rate
from benchmarks.timing import best_times
from benchmarks.videos import EDICAM, FRAMES, frames_of, simulated, stack_of
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.stages.extract import extract

TITLE = "`extract` on 300 frames of 1280 x 1024, reading included"
# Faster than the thesis's 80 px, but it hollows out large spots.
TOP_HAT = np.ones((15, 15), np.uint8)


def measure(folder: Path) -> Iterator[Row]:
    for layout, path in _videos(folder).items():
        config = HotspotConfig(output=folder / "out", videos=[path])
        ours, peer = best_times(partial(extract, config, True), partial(_top_hat, path), rounds=3)
        yield at_rate(layout, FRAMES / ours, 300)
        yield against("The same", ours, "OpenCV's top-hat and components", peer, 1)


def _videos(folder: Path) -> dict[str, Path]:
    (chunked,) = simulated(folder)
    frames = stack_of(chunked)
    with h5py.File(folder / "first.h5", "w") as first, h5py.File(folder / "last.h5", "w") as last:
        first["frames"], last[EDICAM] = frames, frames.transpose(1, 2, 0)
    return {
        "A plain stack": folder / "first.h5",
        "EDICAM, a chunk per frame": chunked,
        "EDICAM, contiguous": folder / "last.h5",
    }


def _top_hat(path: Path) -> None:
    """Detection alone, with no tracking, crops or output. It gets fusiontool's fast reader."""
    for frame in frames_of(path):
        bright = cv2.compare(cv2.morphologyEx(frame, cv2.MORPH_TOPHAT, TOP_HAT), 300, cv2.CMP_GT)
        cv2.connectedComponentsWithStats(bright)
