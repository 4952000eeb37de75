"""Simulated videos for the other suites."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fusiontool.hotspot.config import HotspotConfig, VideoConfig
from fusiontool.hotspot.stages.simulate import simulate
from fusiontool.hotspot.video.read import open_video
from fusiontool.runtime.parallel import thread_pool

FRAMES, RATE = 300, 100
EDICAM = "ROIP/ROIP1/ROIP1Data"


def simulated(folder: Path, **settings: int) -> list[Path]:
    """By default one EDICAM file of 1280 x 1024. The labels lie beside them."""
    settings = {"cameras": 1, "discharges": 1, "frames": FRAMES} | settings
    simulate(HotspotConfig(output=folder, seed=7, simulate=settings))
    return sorted((folder / "simulated").glob("*.h5"))


def frames_of(path: Path) -> Iterator[np.ndarray]:
    with open_video(path, VideoConfig(), None) as video, thread_pool(None) as pool:
        for batch in video.batches(pool):
            yield from batch


def stack_of(path: Path) -> np.ndarray:
    return np.array([frame.copy() for frame in frames_of(path)])
