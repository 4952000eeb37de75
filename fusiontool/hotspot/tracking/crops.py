"""Keep a few raw patches around each track while the video streams by."""

from typing import NamedTuple

import cv2
import numpy as np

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
    def cut(cls, index: int, frame: np.ndarray, detection: np.ndarray) -> Patch:
        x0, y0, x1, y1 = map(int, detection[:4].tolist())
        side = max(x1 - x0, y1 - y0)
        reach = side // 2 + margin(side)
        x, y = (x0 + x1) // 2, (y0 + y1) // 2
        left, top = max(x - reach, 0), max(y - reach, 0)
        pixels = frame[top : y + reach, left : x + reach].copy()
        return cls(index, left, top, (x0, y0, x1, y1), pixels)

    @property
    def side(self) -> int:
        x0, y0, x1, y1 = self.box
        return max(x1 - x0, y1 - y0)

    def square(
        self,
        size: int,
        zoom_out: float = 1.0,
        shift: tuple[float, float] = (0.0, 0.0),
        degrees: float = 0.0,
    ) -> np.ndarray:
        """The square around the box (thesis, section 4.2), resized to `size`, as float32 counts.

        The square can be moved by `shift` (x, y) and turned about its centre, and then shows what
        lies there in the frame. Beyond the frame's edge the outermost pixels repeat.
        """
        x0, y0, x1, y1 = self.box
        side = round(zoom_out * self.side)
        x, y = (x0 + x1 - 1) / 2 - self.left + shift[0], (y0 + y1 - 1) / 2 - self.top + shift[1]
        pixels = self.pixels.astype(np.float32)
        if self.pixels.dtype.kind == "f":
            np.nan_to_num(pixels, copy=False, posinf=0, neginf=0)
        if degrees:
            turn = cv2.getRotationMatrix2D((x, y), degrees, 1)
            turn[:, 2] += (side - 1) / 2 - np.array([x, y])
            square = cv2.warpAffine(pixels, turn, (side, side), borderMode=cv2.BORDER_REPLICATE)
        else:
            square = cv2.getRectSubPix(pixels, (side, side), (x, y))
        method = cv2.INTER_AREA if side > size else cv2.INTER_LINEAR
        return cv2.resize(square, (size, size), interpolation=method)


def margin(side: int) -> int:
    """The pixels that a patch holds on each side of its square."""
    return min(max(side // 2, LEAST_MARGIN), MOST_MARGIN)


def equispaced(length: int, count: int) -> np.ndarray:
    """Positions from the first to the last of `length` items. Short sequences repeat some.

    A single position is the middle.
    """
    if count == 1:
        return np.array([length // 2])
    return np.rint(np.linspace(0, length - 1, count)).astype(int)


def is_look(detections: int) -> bool:
    """Whether the temporal model takes a patch (a *look*) at this many detections: 2, 4, 8..."""
    return detections > 1 and detections.bit_count() == 1


class Reservoir[T]:
    """Holds a track's items, thinning them out evenly as it grows.

    Choices are exact up to `capacity` items, and within 1 / `capacity` of the length beyond.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity, self._stride = capacity, 1
        self._held: list[T] = []
        self.count = 0

    def add(self, item: T) -> None:
        if (self.count - 1) % self._stride:
            # That one was held only for being the latest.
            self._held.pop()
        if len(self._held) > self._capacity:
            self._held, self._stride = self._held[::2], 2 * self._stride
        self._held.append(item)
        self.count += 1

    def equispaced(self, count: int) -> list[T]:
        places = np.minimum(self._stride * np.arange(len(self._held)), self.count - 1)
        distances = np.abs(equispaced(self.count, count)[:, None] - places)
        return [self._held[index] for index in distances.argmin(axis=1)]
