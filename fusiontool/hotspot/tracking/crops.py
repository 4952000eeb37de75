"""Keep a few raw patches around each track while the video streams by."""

from typing import NamedTuple

import cv2
import numpy as np

MOST_PATCHES_HELD = 32
# Room around the square crop, for its surroundings and for moving or turning it.
LEAST_MARGIN, MOST_MARGIN = 32, 64


class Patch(NamedTuple):
    """Raw `pixels` whose top left corner lies at (`left`, `top`), and the event's `box`."""

    frame: int
    left: int
    top: int
    box: tuple[int, int, int, int]
    pixels: np.ndarray

    @classmethod
    def cut(cls, index: int, frame: np.ndarray, detection: np.ndarray) -> "Patch":
        x0, y0, x1, y1 = map(int, detection[:4].tolist())
        side = max(x1 - x0, y1 - y0)
        reach = side // 2 + min(max(side // 2, LEAST_MARGIN), MOST_MARGIN)
        x, y = (x0 + x1) // 2, (y0 + y1) // 2
        left, top = max(x - reach, 0), max(y - reach, 0)
        pixels = frame[top : y + reach, left : x + reach].copy()
        return cls(index, left, top, (x0, y0, x1, y1), pixels)

    def square(self, size: int, zoom_out: float = 1.0) -> np.ndarray:
        """The square around the box (thesis, section 4.2), resized to `size`, as float32 counts.

        Beyond the frame's edge the outermost pixels repeat.
        """
        x0, y0, x1, y1 = self.box
        side = round(zoom_out * max(x1 - x0, y1 - y0))
        centre = ((x0 + x1 - 1) / 2 - self.left, (y0 + y1 - 1) / 2 - self.top)
        pixels = np.nan_to_num(self.pixels.astype(np.float32), posinf=0, neginf=0)
        square = cv2.getRectSubPix(pixels, (side, side), centre)
        method = cv2.INTER_AREA if side > size else cv2.INTER_LINEAR
        return cv2.resize(square, (size, size), interpolation=method)


def equispaced(length: int, count: int) -> np.ndarray:
    """Positions from the first to the last of `length` items. Short sequences repeat some."""
    return np.rint(np.linspace(0, length - 1, count)).astype(int)


def is_look(detections: int) -> bool:
    """Whether the temporal model looks at a track when it has this many: 2, 4, 8 and so on."""
    return detections > 1 and detections.bit_count() == 1


class PatchReservoir:
    """Holds a track's patches, thinning them out evenly as it grows.

    Choices are exact up to 32 detections, and within 1/32 of the track's length beyond.
    `looks` are never thinned: they are what was known of the track while it was young.
    """

    def __init__(self) -> None:
        self._held: dict[int, Patch] = {}
        self._count = 0
        self._stride = 1
        self.looks: list[Patch] = []

    def add(self, patch: Patch) -> None:
        if is_look(self._count + 1):
            self.looks.append(patch)
        if (self._count - 1) % self._stride:
            # That one was held only for being the latest.
            del self._held[self._count - 1]
        if len(self._held) > MOST_PATCHES_HELD:
            self._stride *= 2
            self._held = {k: held for k, held in self._held.items() if k % self._stride == 0}
        self._held[self._count] = patch
        self._count += 1

    def equispaced(self, count: int) -> list[Patch]:
        wanted = equispaced(self._count, count)
        return [self._held[min(self._held, key=lambda k: abs(k - goal))] for goal in wanted]
