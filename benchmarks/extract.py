"""`hotspot extract` on uncompressed 1280 x 1024 video, against an OpenCV top-hat."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import h5py
import numpy as np

from benchmarks.timing import Comparison, best_times
from fusiontool.hotspot.config import HotspotConfig, VideoConfig
from fusiontool.hotspot.stages.extract import extract
from fusiontool.hotspot.stages.simulate import simulate
from fusiontool.hotspot.video.read import open_video
from fusiontool.runtime.parallel import thread_pool

FRAMES = 300
# The thesis's size, and a small one that is faster but hollows out large spots.
TOP_HAT_SIZES = (81, 15)


def compare() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as name:
        for layout, path in _videos(Path(name)).items():
            config = HotspotConfig(output=Path(name) / "out", videos=[path])
            peers = (partial(_top_hat, path, size) for size in TOP_HAT_SIZES)
            ours, *times = best_times(partial(extract, config, True), *peers, rounds=3)
            job = f"`extract`, {FRAMES} frames, {layout} ({FRAMES / ours:.0f} frames/s)"
            for size, peer in zip(TOP_HAT_SIZES, times, strict=True):
                yield Comparison(job, ours, f"OpenCV {size} px top-hat, components", peer, 1)


def _videos(folder: Path) -> dict[str, Path]:
    settings = {"cameras": 1, "discharges": 1, "frames": FRAMES}
    simulate(HotspotConfig(output=folder, seed=7, simulate=settings))
    chunked = next((folder / "simulated").glob("*.h5"))
    frames = np.array([frame.copy() for frame in frames_of(chunked)])
    with h5py.File(folder / "first.h5", "w") as first, h5py.File(folder / "last.h5", "w") as last:
        first["frames"] = frames
        last["ROIP/ROIP1/ROIP1Data"] = frames.transpose(1, 2, 0)
    return {
        "plain stack": folder / "first.h5",
        "EDICAM, a chunk per frame": chunked,
        "EDICAM, contiguous": folder / "last.h5",
    }


def frames_of(path: Path) -> Iterator[np.ndarray]:
    with open_video(path, VideoConfig(), None) as video, thread_pool(None) as pool:
        for block in video.blocks(pool):
            yield from block


def _top_hat(path: Path, size: int) -> None:
    """Detection alone, with no tracking, crops or output. It gets fusiontool's fast reader."""
    kernel = np.ones((size, size), np.uint8)
    for frame in frames_of(path):
        bright = cv2.compare(cv2.morphologyEx(frame, cv2.MORPH_TOPHAT, kernel), 300, cv2.CMP_GT)
        cv2.connectedComponentsWithStats(bright)
