"""The network's inputs: square crops, as they are or with their box moved (thesis, 7.1.2)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fusiontool.hotspot.config import Augmentation
from fusiontool.hotspot.tracking.crops import Patch
from fusiontool.hotspot.tracking.store import VideoTracks


class Jitter(NamedTuple):
    """The largest displacement along each axis, in pixels and in sides, and the largest turn."""

    pixels: float = 0.0
    sides: float = 0.0
    degrees: float = 0.0


JITTERS: dict[Augmentation, Jitter] = {
    "none": Jitter(),
    "RD5": Jitter(pixels=5),
    "RR5": Jitter(degrees=5),
    "RD5+RR5": Jitter(pixels=5, degrees=5),
    "RD10+RR10": Jitter(pixels=10, degrees=10),
    "RD10%+RR5": Jitter(sides=0.1, degrees=5),
}


class TrackCrops(NamedTuple):
    """A track's patches, as squares (crop, row, column) in units of the `full_scale`."""

    patches: list[Patch]
    full_scale: float

    def squares(self, size: int) -> np.ndarray:
        return np.array([p.square(size) for p in self.patches]) / np.float32(self.full_scale)

    def jittered(self, size: int, jitter: Jitter, rng: np.random.Generator) -> np.ndarray:
        squares = []
        for patch in self.patches:
            reach = jitter.pixels + jitter.sides * patch.side
            x, y, degrees = rng.uniform(-1, 1, 3) * [reach, reach, jitter.degrees]
            squares.append(patch.square(size, shift=(x, y), degrees=degrees))
        return np.array(squares) / np.float32(self.full_scale)


def track_crops(videos: Sequence[VideoTracks]) -> Iterator[TrackCrops]:
    for video in videos:
        for patches in video.patches(video.numbers):
            yield TrackCrops(patches, video.full_scale)
